"""A table's rows in its changelog, and how they are read from there into a cache."""

import bisect
import logging
from collections.abc import Iterable, Iterator

import msgspec
from aiokafka import TopicPartition

from stats.rows import key_prefix, row_key
from streams.errors import Failure
from streams.kafka.batch import Batch, Record
from streams.kafka.client import REQUEST_SECONDS, KafkaClient
from streams.kafka.reader import read
from streams.worker.engine.cache import PartitionStore

log = logging.getLogger(__name__)

FORMAT = b"2"  # the first byte of every row and delta
_READABLE = (b"1", FORMAT)  # format 2 only adds fields to the end of arrays
MARKER_KEY = row_key("opened")

_BUNDLE_KEY = key_prefix("bundle")
_OVERLAP = 6  # offsets
_decode_bundle = msgspec.msgpack.Decoder(dict[bytes, bytes]).decode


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
