"""One partition of a table: its rows as they change, and their form in the changelog."""

import bisect
import heapq
import itertools
import logging
from collections.abc import Iterable, Iterator

import msgspec
from aiokafka import TopicPartition

from stats.rows import key_prefix, row_key
from streams.errors import Failure
from streams.kafka.batch import Batch, Record
from streams.kafka.client import REQUEST_SECONDS, KafkaClient
from streams.kafka.outbox import Queue
from streams.kafka.reader import read
from streams.worker.engine.cache import PartitionStore

log = logging.getLogger(__name__)

FORMAT = b"2"  # the first byte of every row and delta
_READABLE = (b"1", FORMAT)  # format 2 only adds fields to the end of arrays
MARKER_KEY = row_key("opened")

_BUNDLES_KEY = row_key("bundles")
_BUNDLE_KEY = key_prefix("bundle")
_BUNDLE_ENTRIES = 2_000  # an entry is a few kilobytes at the most
_OVERLAP = 6  # offsets
_decode_bundle = msgspec.msgpack.Decoder(dict[bytes, bytes]).decode


class TableRows:
    """One partition's rows. Reads see the writes since the last cut, then those being committed, then the cache."""

    def __init__(self, store: PartitionStore) -> None:
        self._store = store
        self._written: dict[bytes, bytes] = {}
        self._sealed: dict[bytes, bytes] = {}
        self._committing: dict[bytes, bytes] = {}
        self._committing_keys: list[bytes] | None = None  # in order, once a scan has needed them

    def get(self, key: bytes) -> bytes | None:
        return self._sealed.get(key) or self._written.get(key) or self._committing.get(key) or self._store.get(key)

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._written[key] = value

    def seal(self, key: bytes, value: bytes) -> None:
        self._sealed[key] = value

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        if self._committing_keys is None:
            self._committing_keys = sorted(self._committing)
        keys, start = self._committing_keys, max(prefix, after + b"\0")
        span = keys[bisect.bisect_left(keys, start) : bisect.bisect_left(keys, prefix + b"\xff")]
        newer = {key: self._committing[key] for key in span}
        newer |= {key: value for key, value in self._written.items() if key.startswith(prefix) and key >= start}
        stored = self._store.scan(prefix, start)
        return heapq.merge(sorted(newer.items()), (row for row in stored if row[0] not in newer)) if newer else stored

    def cut(self, changelog: Queue) -> None:
        """Sealed entries go in bundles. Each has a key of its own, so compaction keeps them all, in order."""
        if self._sealed:
            entries, number = iter(self._sealed.items()), int(self.get(_BUNDLES_KEY) or 0)
            while bundle := dict(itertools.islice(entries, _BUNDLE_ENTRIES)):
                changelog.add(row_key("bundle", number), FORMAT + msgspec.msgpack.encode(bundle))
                number += 1
            self._written[_BUNDLES_KEY] = b"%d" % number
        for key, value in self._written.items():
            changelog.add(key, FORMAT + value)
        self._committing, self._written, self._sealed = self._written | self._sealed, {}, {}
        self._committing_keys = None

    def committed(self, offset: int) -> None:
        self._store.write(self._committing.items(), offset)
        self._committing, self._committing_keys = {}, None


async def restore(client: KafkaClient, changelog: TopicPartition, store: PartitionStore, end: int) -> None:
    """Bring the cache up to `end`, reading only what it lacks."""
    store.open()
    if store.offset() >= end:  # the cache was made from another changelog
        log.warning("%s[%d] is shorter than this worker's cache of it, so the cache is dropped", *changelog)
        store.clear()
    reader, empty_fetches = ChangelogReader(changelog, store), 0
    while store.offset() < end:
        batch = await reader.fetch(client, wait_ms=200)
        empty_fetches = 0 if batch.end > batch.start else empty_fetches + 1
        if empty_fetches > REQUEST_SECONDS * 5:
            raise TimeoutError(f"{changelog.topic}[{changelog.partition}] cannot be read up to its marker")


class ChangelogReader:
    """Reads a changelog into a cache, from where that ends.

    It begins a few records early, and compares those with the cache. They differ if the log has lost its tail and grown
    again, and the cache then holds rows that no other worker has.
    """

    def __init__(self, changelog: TopicPartition, store: PartitionStore) -> None:
        self._changelog, self._store = changelog, store
        self._position = max(0, store.offset() - _OVERLAP)
        self._overlap: dict[bytes, bytes] = {}

    async def fetch(self, client: KafkaClient, wait_ms: int = 0) -> Batch:
        """Stores one fetch, a block at a time. Raises CacheDamaged if the cache is not of this log."""
        batch, store = await read(client, self._changelog, self._position, wait_ms), self._store
        for block in batch.blocks():
            known = bisect.bisect_left(block, store.offset(), key=lambda record: record.offset)
            self._overlap.update(_rows(self._changelog, block[:known]))
            if known < len(block):
                await self._load(block[known:], block[-1].offset + 1)
        if batch.end > store.offset():
            await self._load([], batch.end)
        self._position = batch.end
        return batch

    async def _load(self, records: list[Record], offset: int) -> None:
        overlap, self._overlap = self._overlap, {}
        if any(self._store.get(key) != value for key, value in overlap.items()):
            raise self._store.discard("it holds rows that the changelog does not")
        await self._store.load(list(_rows(self._changelog, records)), offset)


def unwrap(topic: str, value: bytes | None) -> bytes:
    if not value or value[:1] not in _READABLE:
        raise Failure(f"the topic {topic} holds a record that this version cannot read: was a newer one run?")
    return value[1:]


def _rows(changelog: TopicPartition, records: Iterable[Record]) -> Iterator[tuple[bytes, bytes]]:
    for record in records:
        key, value = record.key or MARKER_KEY, unwrap(changelog.topic, record.value)
        if key.startswith(_BUNDLE_KEY):
            yield from _decode_bundle(value).items()
        else:
            yield key, value
