"""The commit: one ownership of one partition, from the fence to the first error.

1. Start the producer. That fences the last owner and settles its open transaction.
2. Commit a marker row, then read the changelog up to that row.
3. Seek to the cursors found there.
4. Cut, with no await: the changed rows, the outputs and the cursors describe one moment.
5. Send them in one transaction.

A failure at any step ends the ownership. Nothing of it is kept but what Kafka has committed, and a commit whose
outcome is unknown is settled by step 1 of the next ownership.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from aiokafka import TopicPartition, errors
from msgspec.structs import replace

from stats.rows import encode
from streams.kafka.batch import Batch, Record
from streams.kafka.client import KafkaClient
from streams.kafka.outbox import Outbox
from streams.kafka.producer import Producer
from streams.kafka.reader import START, DamagedLog, PartitionReader, log_offset, next_tick, read
from streams.topics.generation import read_meta
from streams.worker.engine.cache import PartitionStore
from streams.worker.engine.changelog import FORMAT, MARKER_KEY, restore
from streams.worker.engine.cursor import CURSORS_KEY, Cursor, Gap, LogLost, check_log, saved_cursors
from streams.worker.engine.ledger import Ledger
from streams.worker.engine.stage import Job, Stage, StagedTable
from streams.worker.engine.table_rows import TableRows
from streams.worker.health.status import Counts
from streams.worker.rejects import reject

log = logging.getLogger(__name__)

_BACKLOG_GAP = 1.0
_CORRECTING_GAP = 0.25  # so that live events are still published soon
_IDLE_SECONDS = 5
_STALLED_SECONDS = 1
_OPENING_PAUSE = 0.005  # between the steps of a stage that opens, in which the worker's other partitions count
_DONE = object()
_CHUNK = 1000  # events folded in one go; a commit can come between two chunks
_MOST_CHUNKS = 150  # in one commit


class Superseded(Exception):
    """A recount has begun since this worker read the generation."""


@dataclass(frozen=True)
class Assignment:
    """One partition of a table, with what it is read from and stored in."""

    job: Job
    table: StagedTable
    changelog: TopicPartition
    sources: list[TopicPartition]
    reader: PartitionReader
    store: PartitionStore


class Listener(Protocol):
    """Hears how an ownership is going."""

    def on_restored(self, cursors: dict[TopicPartition, Cursor]) -> None:
        """The table is up to date, and folding goes on from these cursors."""

    def on_reading(self) -> None:
        """The source logs are checked, and are being read."""

    def on_commit(self, cursors: dict[TopicPartition, Cursor], counts: Counts, seconds: float) -> None: ...

    def on_published(self, cursors: dict[TopicPartition, Cursor], revision: int | None) -> None:
        """All outputs up to these cursors are committed, and all that this revision of the policy changes.

        The revision is None while a new policy is only partly applied.
        """

    def on_idle(self) -> None:
        """There has been nothing to commit for a while."""


class Ownership:
    """Folds and commits one partition until it is told to finish, or anything fails."""

    def __init__(self, assignment: Assignment, client: KafkaClient, listener: Listener) -> None:
        self._client, self._listener = client, listener
        self._job, self._table, self._reader = assignment.job, assignment.table, assignment.reader
        self._changelog, self._sources, self._store = assignment.changelog, assignment.sources, assignment.store
        self._producer = Producer(client, self._job.topics.transactional_id(*self._changelog))
        self._rows = TableRows(self._store)
        self._outbox = Outbox()
        self._stage: Stage | None = None
        self._cursors: dict[TopicPartition, Cursor] = {}
        self._log_ends: dict[TopicPartition, int] = {}
        self._taken_at: dict[TopicPartition, float] = {}  # when each source's last batch was folded
        self._is_reading = False  # whether the reader follows the cursors
        self._moved = False  # whether there is anything to commit
        self._chunks = 0  # folded since the last cut
        self._finishing = False
        self._error: Exception | None = None
        self._delivered = asyncio.Event()  # clear while the cursors are ahead of the added agents
        self._delivered.set()
        self._wake, self._room = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        """Runs the five steps, and repeats the last two until `finish` is called."""
        try:
            await self._producer.start()  # 1
            await self._check_generation()
            await self._job.policy.catch_up(self._client)  # the last owner may have known a newer one
            await self._restore(await self._mark())  # 2
            while True:
                if not self._is_reading:
                    await self._seek()  # 3
                began, finishing = time.monotonic(), self._finishing
                if finishing and self._stage and self._stage.hurry():
                    self._moved = True
                await self._commit()  # 4 and 5
                if finishing:
                    return
                await self._pace(began)
        finally:
            self._stage = None
            self.pause()
            self._room.set()

    def finish(self) -> None:
        """Commit what is folded, and end."""
        self._finishing = True
        self._wake.set()

    def wake(self) -> None:
        """The policy has changed."""
        self._wake.set()

    def pause(self) -> None:
        """Stop reading until the logs are checked and sought again: batches may be lost, or a log may have changed."""
        self._is_reading = False
        for source in self._sources:
            self._reader.drop(source)
        self._wake.set()

    async def take(self, source: TopicPartition, batch: Batch | Exception) -> None:
        if not self._is_reading:
            return
        if isinstance(batch, Exception) or batch.start > self._cursors[source].offset:
            if isinstance(batch, Exception) and not getattr(batch, "invalid_metadata", False):
                self._error = None if isinstance(batch, DamagedLog) else batch  # step 3 measures the damage
            self.pause()
            return
        self._log_ends[source] = batch.log_end
        try:
            await self._fold(source, batch.before_gap())
            if batch.gap is not None:
                self.pause()
        except Exception as error:
            self._stage, self._error = None, error  # it may have folded half of a chunk
            self.pause()

    async def _fold(self, source: TopicPartition, batch: Batch) -> None:
        blocks = batch.blocks(self._cursors[source].offset)
        while self._stage and self._is_reading and not self._finishing:
            if self._is_full():
                self._room.clear()
                self._wake.set()
                try:
                    await asyncio.wait_for(self._room.wait(), _STALLED_SECONDS)
                except TimeoutError:
                    self.pause()  # the batches of all other partitions wait behind this one
            elif last := self._fold_chunk(self._stage, source, blocks):
                self._move(source, Cursor.after(last))
                self._chunks += 1
                await self._deliver(self._stage)
                await asyncio.sleep(0)
            else:
                if batch.end > self._cursors[source].offset:
                    self._move(source, replace(self._cursors[source], offset=batch.end))
                self._taken_at[source] = time.monotonic()
                self._wake.set()
                return

    def _fold_chunk(self, stage: Stage, source: TopicPartition, blocks: Iterator[list[Record]]) -> Record | None:
        """Returns the last record, if any was left."""
        last, folded = None, 0
        with self._table.at(self._rows):
            for block in blocks:
                folded += stage.fold(source.topic, self._ledger.without_serials(source, block), self._outbox)
                last = block[-1]
                if folded >= _CHUNK:
                    break
        return last

    async def _deliver(self, stage: Stage) -> None:
        if (added := self._job.added) and (counted := stage.take_counted()) is not None:
            self._delivered.clear()
            try:
                await added.deliver(counted, self._rows, self._outbox)
            except BaseException:
                self._stage = None  # the agents may have taken half of the events
                raise
            finally:
                self._delivered.set()

    def _is_full(self) -> bool:
        return self._moved and (self._chunks >= _MOST_CHUNKS or (self._stage is not None and self._stage.is_full()))

    def _move(self, source: TopicPartition, cursor: Cursor) -> None:
        self._cursors[source], self._moved = cursor, True

    async def _check_generation(self) -> None:
        # After the fence: a recount that begins later fences this producer in its turn.
        if await read_meta(self._client, self._job.topics) != self._job.meta:
            raise Superseded

    async def _mark(self) -> int:
        """Commit a marker row, and return the changelog's end after it.

        The end that a broker reports cannot be trusted: a deposed leader still serves its stale log. That log cannot
        hold the marker.
        """
        outbox = Outbox()
        outbox.to(*self._changelog).add(MARKER_KEY, FORMAT)
        return (await self._producer.commit(outbox))[self._changelog]

    async def _restore(self, end: int) -> None:
        try:
            await restore(self._client, self._changelog, self._store, end)
        except errors.OffsetOutOfRangeError:
            raise LogLost(self._changelog, "has lost rows") from None
        self._ledger = Ledger(self._job.topics, self._changelog, self._rows, self._on_loss)
        await self._ledger.check_outputs(self._client)
        if serials := self._ledger.last_serials():
            await self._producer.commit(serials)
        saved = saved_cursors(self._rows)
        self._cursors = dict(zip(self._sources, saved, strict=False))
        for source in self._sources[len(saved) :]:
            is_events = source.topic == self._job.topics.events.name
            if start := await log_offset(self._client, source, START) if is_events else 0:
                log.warning("%s[%d] begins at offset %d, so what came before is not counted", *source, start)
            self._move(source, Cursor(start))
        self._listener.on_restored(dict(self._cursors))
        self._stage = await self._open_stage()

    async def _open_stage(self) -> Stage:
        with self._table.at(self._rows):
            stage = self._table.stage(self._job, self._changelog.partition, self._table)
        steps = stage.opening()
        while True:
            with self._table.at(self._rows):
                if next(steps, _DONE) is _DONE:
                    return stage
            await asyncio.sleep(_OPENING_PAUSE)

    async def _seek(self) -> None:
        await self._client.refresh()
        for source in self._sources:
            try:
                await check_log(self._client, source, self._cursors[source])
            except Gap as gap:
                if source.topic != self._job.topics.events.name:
                    raise
                self._on_loss(gap)
                self._move(source, Cursor(gap.start))
        for source, cursor in self._cursors.items():
            self._reader.seek(source, cursor.offset)
        self._is_reading = True
        self._listener.on_reading()

    def _on_loss(self, loss: LogLost) -> None:
        """Raises the loss, or lists it in the rejects if the user or a recount has accepted it."""
        offset = loss.cursor if isinstance(loss, Gap) else 0
        if not (isinstance(loss, Gap) and self._job.meta.has_hole(loss.partition.partition, offset)):
            if not self._job.accept_gap:
                raise loss
            log.warning("%s; going on, as --accept-gap asks", loss)
        topic, number = loss.partition
        reject(self._outbox, self._job.topics, topic, number, offset, f"gap: {loss}", self._changelog.partition)
        self._moved = True

    async def _commit(self) -> None:
        while not self._delivered.is_set():
            await self._delivered.wait()
        if (stage := self._stage) is None:
            return  # a fold has failed, and `_pace` raises its error
        began, cursors, outbox = time.monotonic(), dict(self._cursors), None
        if self._moved:
            outbox, self._outbox, self._moved = self._outbox, Outbox(), False
            with self._table.at(self._rows):
                counts = stage.cut(outbox)
                self._table[CURSORS_KEY] = encode([cursors[source] for source in self._sources])
            self._chunks = 0
            self._ledger.cut(outbox)
            self._rows.cut(outbox.to(*self._changelog))
            self._room.set()
            for source in self._sources:
                self._reader.pace(source, stage.commit_gap())
        is_whole, applied = stage.is_whole(), None if stage.is_correcting() else self._job.policy.current.revision

        if outbox is not None:
            ends = await self._producer.commit(outbox)
            self._ledger.committed(ends)
            self._rows.committed(ends[self._changelog])
            self._listener.on_commit(cursors, counts, time.monotonic() - began)
        if is_whole:
            self._listener.on_published(cursors, applied)

    async def _pace(self, began: float) -> None:
        """Commit at once when caught up, as often as the stage allows; gather up to a second's worth when behind."""
        while self._error is None and (stage := self._stage) is not None:
            self._wake.clear()
            if self._finishing or not self._is_reading or self._is_full():
                return
            wait = began + _IDLE_SECONDS - time.monotonic()
            behind = any(self._cursors[source].offset < end for source, end in self._log_ends.items())
            if stage.is_correcting():
                await self._correct(stage)
                if time.monotonic() > began + (_BACKLOG_GAP if behind else _CORRECTING_GAP):
                    return
                continue
            pause = None if self._moved or behind else self._step(stage)
            if self._moved:
                due = began + _BACKLOG_GAP if behind else self._commit_time(began, stage.commit_gap())
                if (wait := due - time.monotonic()) <= 0:
                    return
            elif wait <= 0:
                self._listener.on_idle()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(wait, pause or wait) if wait > 0 else pause):
                    await self._wake.wait()
        raise self._error or AssertionError

    def _commit_time(self, began: float, gap: float) -> float:
        """The reader fetches at each tick, and the commit follows while the sessions are in the processor's cache.

        It waits a while for each source that has lately had records, which would otherwise miss it by a moment.
        """
        tick = next_tick(began, gap)
        is_awaited = any(tick - gap <= taken < tick for taken in self._taken_at.values())
        return tick + gap / 2 if is_awaited else tick

    async def _correct(self, stage: Stage) -> None:
        """One step, after which other partitions and new records get the event loop."""
        events = None
        if (offset := stage.wanted_events()) is not None:
            source = self._sources[0]
            events = await read(self._client, source, max(offset, await log_offset(self._client, source, START)))
        if self._stage is not None and stage.wanted_events() == offset:  # the policy may have changed meanwhile
            with self._table.at(self._rows):
                stage.correct(events)
            self._moved = True
        await asyncio.sleep(0)

    def _step(self, stage: Stage) -> float | None:
        """Step an idle stage on the wall clock. Returns the seconds until it wants that again."""
        if (pause := stage.next_step()) is None:
            return None
        with self._table.at(self._rows):
            self._moved = stage.step(self._outbox)
        return pause
