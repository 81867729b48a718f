"""The DuckDB file: whose it is, its transactions, and starting it afresh. Every call blocks."""

import errno
import json
import logging
import os
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import duckdb

from streams.errors import Failure
from streams.folders import claim_folder
from streams.kafka.batch import Batch
from streams.serve.read_model import label_sets, rollups
from streams.serve.read_model.database import Database
from streams.serve.read_model.held import Held, News
from streams.serve.read_model.relabel import Labelling
from streams.serve.read_model.schemas import BadQuery, NotReady
from streams.serve.read_model.tables import FEEDS, SCHEMA, Writing
from streams.serve.read_model.unpacking import Place
from streams.settings.http import Relabel
from streams.topics.people import Person

Answer = TypeVar("Answer")

_LAYOUT = f"3 {duckdb.__version__} {SCHEMA}"  # raise the number when the same tables get another meaning
_QUIET_SECONDS = 120
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "1GB",
    "preserve_insertion_order": False,
    "checkpoint_threshold": "256MB",
}
_BROKEN = (duckdb.IOException, duckdb.FatalException, duckdb.InternalException, duckdb.SerializationException)
# DuckDB gives the system's error only as text.
_SHORTAGES = [os.strerror(code) for code in (errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.EDQUOT, errno.ENOMEM)]

log = logging.getLogger(__name__)


class Store:
    """The read model's database. One thread gives it records, and any may read. Once `is_sound` fails, close it."""

    def __init__(
        self, parent: Path, generation: str | None, rules: Sequence[Relabel], people: Collection[Person] = ()
    ) -> None:
        self.labelling = Labelling(rules, people)  # any thread may replace it, and the next query sees that
        self._applied, self._generation = self.labelling, generation
        self._readers: set[Database] = set()
        self._readers_changed = threading.Condition()
        self._closed = self._damaged = False
        self._folder, self._lock = claim_folder(parent)
        self._file, self._inbox = self._folder / "tally.duckdb", self._folder.resolve() / "inbox.jsonl"
        self._written: dict[int, float] = {}  # when each week that awaits its roll-up was last written
        self._held, self._holding = Held(), threading.Lock()
        self._writing = threading.Lock()  # of `_db`; it is taken before `_holding`
        self._failure: Exception | None = None  # of a write, whose records are then neither held nor stored
        self.offsets: dict[Place, int] = {}  # up to which records are held or stored; replaced, never changed
        self.fleet: str | None = None  # the last record that is stored
        try:
            if not (self._file.exists() and self._resume()):
                self._create()
            self._inode, self._stored_offsets = self._file.stat().st_ino, self.offsets
        except (duckdb.Error, OSError) as error:
            with suppress(duckdb.Error, AttributeError):  # it may not have got as far as connecting
                self._root.close()
            self._lock.release()
            raise Failure(f"cannot keep the read model in {self._folder}: {_first_line(error)}") from None

    def is_sound(self) -> bool:
        try:
            return not (self._damaged or self._failure) and self._file.stat().st_ino == self._inode
        except OSError:
            return False

    def discard(self) -> None:
        self._damaged = True

    def write(self, batches: list[tuple[Place, Batch]]) -> News:
        """Takes records, which the next query sees. They reach the file then, or once they are many or old."""
        news = News()
        for place, batch in batches:
            for records in batch.blocks():
                news.add(place, records)
                with self._holding:
                    self._held.add(place, records)
                    self.offsets = self.offsets | {place: records[-1].offset + 1}
                if self._held.is_full():  # a batch can unpack to thousands of times its size
                    self.flush()
            with self._holding:
                self.offsets = self.offsets | {place: batch.end}
        return news

    def flush(self) -> None:
        """Stores the held records with their offsets, or neither."""
        if self.labelling is not self._applied:
            with self._writing, self._changing():
                if self._failure:
                    raise self._failure
                if (labelling := self.labelling) is not self._applied:
                    label_sets.set_names(self._db, labelling.names)
                    self._relabel(labelling)
        if (wanted := self.offsets) is self._stored_offsets:
            return
        with self._writing:
            if self._failure:
                raise self._failure
            if all(self._stored_offsets.get(place, 0) >= offset for place, offset in wanted.items()):
                return  # another thread has stored them meanwhile
            with self._holding:
                held, self._held, offsets = self._held, Held(), self.offsets
            try:
                self._store(held, offsets)
            except Exception as error:
                self._failure = error
                raise

    def settle(self) -> None:
        """Readies it for queries, once it has caught up."""
        self.flush()
        with self._writing, self._changing():
            for week in rollups.unrolled(self._db):
                rollups.roll_up(self._db, week)
            self._written.clear()
            with suppress(duckdb.TransactionException):  # a query from before is still running
                self._db.execute("CHECKPOINT tally")
            # From now on transactions are small and many, and a long log of them would be slow to replay.
            self._db.execute("SET checkpoint_threshold = '16MB'")

    def look_after(self) -> None:
        """Stores the records that have been held for long. Raises the Failure of a write that a query began."""
        if self._failure or self._held.is_due():
            self.flush()

    def roll_up_quiet_week(self) -> None:
        """Rolls up one week that has had no recent writes. It takes only one, since new records wait meanwhile."""
        with self._writing:
            quiet = time.monotonic() - _QUIET_SECONDS
            if (week := next((week for week, at in self._written.items() if at <= quiet), None)) is not None:
                del self._written[week]
                with self._changing():
                    rollups.roll_up(self._db, week)

    def read(self, question: Callable[[Database], Answer]) -> Answer:
        """All of the question's statements see the same rows, with all records that were taken before this call."""
        try:
            with self._reader() as db:
                try:
                    self.flush()
                except Failure:  # which `look_after` raises too
                    raise NotReady from None
                db.execute("USE tally; BEGIN")
                return question(db)
        except duckdb.OutOfMemoryException:
            raise BadQuery("the answer needs too much memory: ask for a shorter range or fewer groups") from None
        except duckdb.InterruptException:
            raise NotReady from None
        except _BROKEN as error:
            if _is_shortage(error):
                self._failure = Failure(f"cannot query the read model in {self._folder}: {_first_line(error)}")
                raise NotReady from None
            log.warning("the read model is damaged, and is built again: %s", _first_line(error))
            self.discard()
            raise NotReady from None

    def close(self) -> None:
        with self._readers_changed:
            self._closed = True
            while self._readers:
                for reader in self._readers:
                    reader.interrupt()
                self._readers_changed.wait(0.05)
        with suppress(Failure):
            if self.is_sound():
                self.flush()
        with suppress(duckdb.Error):
            self._db.close()
            self._root.close()
        with suppress(OSError):
            if self._damaged and self._file.stat().st_ino == self._inode:
                shutil.rmtree(self._folder)
        self._lock.release()

    def _relabel(self, labelling: Labelling) -> None:
        weeks = label_sets.relabel(self._db.begin(), labelling)
        self._db.commit()
        self._applied = labelling
        self._written |= dict.fromkeys(weeks, time.monotonic())

    def _store(self, held: Held, offsets: dict[Place, int]) -> None:
        writing = Writing(self._db, self._applied, self._inbox)
        with self._changing(), ThreadPoolExecutor(1, "check") as checking:
            self._db.begin()
            feeds = held.by_feed()
            coming = checking.submit(next, feeds, None)
            while chunk := coming.result():
                coming = checking.submit(next, feeds, None)  # Python checks while DuckDB stores
                feed, records = chunk
                FEEDS[feed](writing, records)
            fleet = writing.fleet.decode() if writing.fleet else self.fleet
            self._db.execute("UPDATE state SET offsets = ?, fleet = ?", [json.dumps(list(offsets.items())), fleet])
            self._db.commit()
        self._stored_offsets, self.fleet = offsets, fleet
        self._written |= dict.fromkeys(writing.weeks, time.monotonic())

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, UnicodeDecodeError) as error:
            if not _is_shortage(error):
                self.discard()
            self._failure = Failure(f"cannot write the read model in {self._folder}: {_first_line(error)}")
            raise self._failure from None

    @contextmanager
    def _reader(self) -> Iterator[Database]:
        with self._readers_changed:
            if self._closed:
                raise NotReady
            self._readers.add(db := self._root.cursor())
        try:
            yield db
        finally:
            with self._readers_changed:
                self._readers.remove(db)
                db.close()
                self._readers_changed.notify()

    def _connect(self) -> None:
        self._root = duckdb.connect(config=_CONFIG | {"temp_directory": str(self._folder / "spill")})
        self._db = self._root.cursor()
        label_sets.set_names(self._db, self._applied.names)
        # Small row groups, since the newest is written again at each checkpoint.
        file = str(self._file).replace("'", "''")
        self._db.execute(f"ATTACH '{file}' AS tally (TYPE duckdb, ROW_GROUP_SIZE 32768, STORAGE_VERSION 'latest')")
        self._db.execute("SET allowed_paths = ?", [[str(self._inbox)]])
        self._db.execute("USE tally; SET enable_external_access = false")

    def _resume(self) -> bool:
        try:
            self._connect()
            state = self._db.execute("SELECT layout, generation, offsets, fleet FROM state")
            layout, generation, offsets, fleet = state.fetchall()[0]
            if (layout, generation) == (_LAYOUT, self._generation):
                self._relabel(self._applied)
                self.offsets = {(feed, number): offset for (feed, number), offset in json.loads(offsets)}
                self.fleet = fleet
                return True
        except (duckdb.Error, ValueError, IndexError) as error:
            if _is_shortage(error):
                raise
            log.warning("the read model is damaged, and is built again: %s", _first_line(error))
        with suppress(duckdb.Error):
            self._root.close()
        return False

    def _create(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(mode=0o700)
        self._connect()
        self._db.begin().execute(SCHEMA)
        rollups.create(self._db)
        self._db.execute(
            """CREATE TABLE state AS SELECT ? AS layout, ?::VARCHAR AS generation, '[]' AS offsets,
            NULL::VARCHAR AS fleet""",
            [_LAYOUT, self._generation],
        ).commit()
        self._relabel(self._applied)


def _is_shortage(error: Exception) -> bool:
    """Whether memory, descriptors or disk space ran out. The file is then not at fault, and is only opened again."""
    return isinstance(error, duckdb.OutOfMemoryException) or any(words in str(error) for words in _SHORTAGES)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]
