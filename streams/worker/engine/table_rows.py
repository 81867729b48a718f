"""One partition of a table: its rows as they change, until a commit has stored them."""

import bisect
import heapq
import itertools
from collections.abc import Iterator
from typing import Final

import msgspec

from stats.rows import row_key
from streams.kafka.outbox import Queue
from streams.worker.engine.cache import PartitionStore
from streams.worker.engine.changelog import FORMAT

_BUNDLES_KEY: Final = row_key("bundles")
_BUNDLE_ENTRIES: Final = 2_000  # an entry is a few kilobytes at the most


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
