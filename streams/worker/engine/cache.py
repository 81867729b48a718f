"""The committed rows of this worker's partitions, on disk. All of it can be read again from the changelogs.

Each partition has a RocksDB of its own, so that one can be damaged, filled or removed while the others go on.
"""

import asyncio
import contextlib
import errno
import logging
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from rocksdict import BlockBasedOptions, Cache, DBCompressionType, Options, Rdict, WriteBatch, WriteOptions

from streams.errors import Failure
from streams.folders import claim_folder

log = logging.getLogger(__name__)

Shard = tuple[str, int]  # a table's name, and the number of one of its partitions

_OFFSET = b""  # no row has an empty key
_MB = 2**20
_BLOCKS_BYTES = _BUFFERS_BYTES = 64 * _MB  # each for all partitions together
_SCAN_ROWS = 32
_BREATH_SECONDS, _STALL_SECONDS = 0.001, 0.02
_FULL = "free some space there, or move the data folder to a larger disk"
_ADVICE = {errno.ENOSPC: _FULL, errno.EDQUOT: _FULL, errno.EMFILE: "raise the limit with `ulimit -n`"}


class CacheDamaged(Exception):
    """A partition's cache could not be used, and has been thrown away."""

    def __str__(self) -> str:
        return "its cache was damaged, and is being read again"


class RowCache:
    """The caches of one worker, which share its memory."""

    def __init__(self, folder: Path, generation: str, partitions: int = 1) -> None:
        self._generation, self._options = generation, _options(partitions)
        self._stores: dict[Shard, PartitionStore] = {}
        self._loading = asyncio.Lock()
        try:
            self._slot, self._lock = claim_folder(folder)
            self._slot.mkdir(exist_ok=True)
            found = list(self._slot.iterdir())
        except OSError as error:
            raise _want_of_room(folder, error) or Failure(
                f"cannot keep a cache in {folder}: {error.strerror}"
            ) from None
        for path in found:
            match path.name.rsplit(".", 2):
                case [of, table, number] if of == generation and number.isdecimal():
                    self.store(table, int(number)).open()
                case _:
                    shutil.rmtree(path, ignore_errors=True)

    def close(self) -> None:
        for store in self._stores.values():
            store.close()
        self._lock.release()

    def store(self, table: str, partition: int) -> "PartitionStore":
        if (table, partition) not in self._stores:
            folder = self._slot / f"{self._generation}.{table}.{partition}"
            self._stores[table, partition] = PartitionStore(folder, self._options, self._loading)
        return self._stores[table, partition]

    def stores(self) -> dict[Shard, "PartitionStore"]:
        """A copy, so that another thread may look at their offsets."""
        return self._stores.copy()

    async def keep_only(self, shards: Collection[Shard]) -> None:
        for store in [self._stores.pop(shard) for shard in self._stores.keys() - shards]:
            await asyncio.to_thread(store.remove)


class PartitionStore:
    """One partition's rows, and the changelog's offset up to which they are whole."""

    def __init__(self, folder: Path, options: Options, loading: asyncio.Lock) -> None:
        self._folder, self._options, self._loading = folder, options, loading
        self._offset, self._is_lost = 0, False
        self.is_warm = False  # whether it is keeping up with its changelog, as its owner or its standby finds

    def open(self) -> None:
        """Makes a store that was damaged usable again, and empty. Until then it refuses every read and write."""
        self._is_lost = False
        try:
            self._offset = int(self.get(_OFFSET) or 0)
        except CacheDamaged:
            self._is_lost = False

    def get(self, key: bytes) -> bytes | None:
        try:
            return self._db.get(key)
        except Exception as error:  # rocksdict has no classes for its errors
            raise self._explain(error) from None

    def scan(self, prefix: bytes, start: bytes) -> Iterator[tuple[bytes, bytes]]:
        # In pages, since an iterator that a caller has left unfinished would keep the database from closing.
        while page := self._page(prefix, start):
            yield from page
            if len(page) < _SCAN_ROWS:
                return
            start = page[-1][0] + b"\0"

    def offset(self) -> int:
        return self._offset

    def write(self, rows: Iterable[tuple[bytes, bytes]], offset: int, *, wait: bool = True) -> bool:
        """Returns whether it has written. Without `wait` it does not while RocksDB is behind with its own work."""
        batch = WriteBatch(raw_mode=True)
        for key, value in rows:
            batch.put(key, value)
        batch.put(_OFFSET, b"%d" % offset)
        try:
            self._db.write(batch, _write_options(wait))
        except Exception as error:
            if not wait and "Write stall" in str(error):
                return False
            raise self._explain(error) from None
        self._offset = offset
        return True

    async def load(self, rows: Collection[tuple[bytes, bytes]], offset: int) -> None:
        """Writes a few milliseconds' worth of a changelog, and leaves the event loop to the partitions that count.

        A thread would not help, since rocksdict holds the GIL through a write, and through a stall.
        """
        while True:
            async with self._loading:  # one at a time, however many partitions are being read
                is_written = self.write(rows, offset, wait=False)
                await asyncio.sleep(_BREATH_SECONDS)
            if is_written:
                return
            await asyncio.sleep(_STALL_SECONDS)

    def clear(self) -> None:
        self.remove()
        self.open()

    def discard(self, why: str) -> CacheDamaged:
        """Throws a damaged cache away, and returns the error to raise."""
        log.warning("the cache in %s is damaged, so it is read again from Kafka: %s", self._folder, why)
        self.remove()
        return CacheDamaged()

    def remove(self) -> None:
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._offset, self.is_warm = 0, False

    def close(self) -> None:
        self._is_lost = True
        if (db := vars(self).pop("_db", None)) is not None:
            with contextlib.suppress(Exception):  # the changelog has what it cannot save
                db.close()

    @cached_property
    def _db(self) -> Rdict:
        if self._is_lost:
            raise CacheDamaged
        is_new = not self._folder.exists()
        try:
            # Unless the column family is named, rocksdict reopens it with a block cache of its own, of 8 MB.
            return Rdict(str(self._folder), self._options, {"default": self._options})
        except Exception as error:
            if is_new:
                failure = Failure(f"cannot keep a cache in {self._folder.parent}: {error}")
                raise _want_of_room(self._folder.parent, error) or failure from None
            raise

    def _page(self, prefix: bytes, start: bytes) -> list[tuple[bytes, bytes]]:
        try:
            return _read_page(self._db, prefix, start)
        except Exception as error:
            fault = error.with_traceback(None)  # its frames hold the iterator
        raise self._explain(fault) from None

    def _explain(self, error: Exception) -> Exception:
        """What to raise for an error of RocksDB. Unless room is all that it lacks, the cache is thrown away."""
        if isinstance(error, CacheDamaged | Failure):
            return error
        return _want_of_room(self._folder.parent, error) or self.discard(str(error))


def _want_of_room(folder: Path, error: Exception) -> Failure | None:
    for code, advice in _ADVICE.items():
        if (cause := os.strerror(code)) in str(error):
            return Failure(f"cannot write the cache in {folder}: {cause}; {advice}, and start again. Nothing is lost")
    return None


def _read_page(db: Rdict, prefix: bytes, start: bytes) -> list[tuple[bytes, bytes]]:
    rows = db.iter()
    page: list[tuple[bytes, bytes]] = []
    rows.seek(start)
    while len(page) < _SCAN_ROWS and rows.valid() and (key := rows.key()).startswith(prefix):
        page.append((key, rows.value()))
        rows.next()
    rows.status()  # raises if damage has cut the scan short
    return page


def _options(partitions: int) -> Options:
    blocks = BlockBasedOptions()
    blocks.set_block_cache(Cache(_BLOCKS_BYTES))
    blocks.set_bloom_filter(10, False)  # most look-ups are for ids that are new
    blocks.set_cache_index_and_filter_blocks(True)
    buffer = min(max(_BUFFERS_BYTES // partitions, _MB), 32 * _MB)
    options = Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(blocks)
    options.set_write_buffer_size(buffer)
    options.set_max_write_buffer_number(2)
    options.set_max_bytes_for_level_base(8 * buffer)
    options.set_target_file_size_base(16 * _MB)  # a larger file's filter would not fit its shard of the block cache
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    # Most of what is flushed is the journal, which is dropped before it reaches the next level.
    options.set_compression_per_level([DBCompressionType.none(), DBCompressionType.lz4()])
    options.set_max_open_files(128)
    options.set_keep_log_file_num(2)
    options.set_manifest_preallocation_size(0)
    options.set_stats_dump_period_sec(0)
    return options


def _write_options(wait: bool) -> WriteOptions:
    options = WriteOptions()
    # A crash then loses whole writes from the end, each with its offset, and the changelog has those.
    options.disable_wal = True  # type: ignore[assignment, method-assign]  # its stub has it as a method
    options.no_slowdown = not wait
    return options
