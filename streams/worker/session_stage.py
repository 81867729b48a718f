"""The session stage: brings each event to its home, folds it there, and publishes sessions and slices."""

import random
from collections.abc import Iterator, Sequence

import msgspec

from stats.events.decoder import Event, decode_checked_lines
from stats.events.message import Rejected
from stats.events.uncounted import ROLE as UNCOUNTED
from stats.events.uncounted import Notice
from stats.rows import Rows, encode, row_key
from stats.sessions.fold import Arrival
from stats.sessions.partition.routing import NO_SESSION, Router
from stats.sessions.partition.session_cache import SessionCache
from stats.sessions.partition.sweep import Sweep
from streams.clock import clock
from streams.errors import Failure
from streams.kafka.batch import Batch, Record
from streams.kafka.outbox import Outbox
from streams.outputs import publish_sessions, publish_slices
from streams.worker.engine.changelog import FORMAT
from streams.worker.engine.stage import TICK, Job, Stage
from streams.worker.forwards import CLAIMED, Forwarder
from streams.worker.health.status import Counts
from streams.worker.intake import Stray, from_events, from_forwards, time_of
from streams.worker.rejects import reject
from streams.worker.replay import REPLAYED, Replay
from streams.worker.uncounted import UncountedList

# In bytes of rows, for all of a worker's partitions together. A session in memory takes about six times its row.
_SESSIONS_BYTES = 64 * 2**20
_SMALLEST_COMMIT_BYTES = 2**20
# While the journal is in use: how often alerting's signals are reported, and the quiet after which they are too.
_SIGNALS_MS, _QUIET_MS = 4000, 400
# Slices go with them. But they cost as much as their sessions' records, so they skip one report for each so many.
_SESSIONS_TO_SKIP, _MOST_SKIPS = 1000, 2
_MOST_MINUTES = 5_000
# The seconds between commits, with which an event is in the fleet's total within half a second. One that is forwarded
# waits for two. So only a partition without forwards can wait longer, which it does when it is busy, or alone.
_USUAL_GAP, _BUSY_GAP, _LONE_GAP = TICK, 2 * TICK, 0.35
_FORWARDS_MS = 10_000  # for how long after its last forward a partition is taken to have them

_AGENTS_KEY = row_key("agents")


class SessionStage(Stage):
    """The working state of one partition of the sessions' table."""

    def __init__(self, job: Job, partition: int, rows: Rows) -> None:
        self._topics, self._partition = job.topics, partition
        self._cache = SessionCache(None, rows)
        self._stages, self._is_alone = job.stages, job.meta.partitions == 1
        self._signals_at = self._quiet_at = self._forwarded_at = self._skips = 0
        self._is_hurried = False
        job.stages.add(self)
        self._cache.room = _SESSIONS_BYTES // len(job.stages)
        self._forwarder = Forwarder(partition, job.meta.partitions)
        self._router = Router(self._cache, rows, self._forwarder)
        self._rows, self._source = rows, job.policy
        self._sweep, self._replay = Sweep(self._cache, rows), Replay(partition, self._cache, rows, self._forwarder)
        self._counted: list[Event] | None = [] if job.added else None
        _note_agents(job.added.agent_names if job.added else [], rows)
        self._uncounted: UncountedList | None = None  # until a notice comes

    def opening(self) -> Iterator[None]:
        yield from self._cache.recover()
        self._adopt()

    def is_full(self) -> bool:
        cache = self._cache
        return cache.unsaved_size > max(cache.room, _SMALLEST_COMMIT_BYTES) or len(cache.fold.minutes) >= _MOST_MINUTES

    def is_whole(self) -> bool:
        return not self._cache.unpublished

    def hurry(self) -> bool:
        self._is_hurried = True
        return self._cache.has_unsaved

    def commit_gap(self) -> float:
        if self._is_alone:
            return _LONE_GAP
        return _BUSY_GAP if self._cache.has_unsaved and not self._has_forwards() else _USUAL_GAP

    def _has_forwards(self) -> bool:
        return 0 <= clock() - self._forwarded_at < _FORWARDS_MS

    def next_step(self) -> float | None:
        return None if self.is_whole() else _QUIET_MS / 4000

    def step(self, outbox: Outbox) -> bool:
        return not 0 < min(self._quiet_at, self._signals_at) - clock() <= _QUIET_MS  # the clock may be set back

    def fold(self, topic: str, records: Sequence[Record], outbox: Outbox) -> int:
        if self._source.current is not self._policy:
            self._adopt()
        strays: list[Stray] = []
        if topic != self._topics.forwards.name:
            self._add(from_events(records, self._router, strays))
            taken = len(records)
        else:
            taken = sum(self._fold_forwards(record, strays) for record in records)
            self._forwarded_at = clock() if taken else self._forwarded_at
        for record, event in strays:
            self._set_aside(topic, record, event, outbox)
        self._forwarder.pack()
        return taken

    def _fold_forwards(self, record: Record, strays: list[Stray]) -> int:
        events, key = decode_checked_lines(record.value or b""), record.key
        if key and key.startswith(REPLAYED):
            self._replay.take_forwards(events, key)
        else:
            self._add(from_forwards(events, record, self._router, strays, claimed=key == CLAIMED))
        return len(events)

    def _add(self, arrivals: list[Arrival]) -> None:
        if self._counted is None:
            self._cache.add(arrivals)
            return
        for session, event, when in arrivals:  # one at a time, to see which of them are no duplicates
            before = session.events
            self._cache.add([(session, event, when)])
            if session.events > before:
                event.session, event.time = session.name, when
                self._counted.append(event)

    def take_counted(self) -> list[Event] | None:
        if (counted := self._counted) is not None:
            self._counted = []
        return counted

    def _set_aside(self, topic: str, record: Record, event: Event | Rejected, outbox: Outbox) -> None:
        """Takes a record that belongs to no session: a notice, or one to reject."""
        if isinstance(event, Rejected) or event.role != UNCOUNTED:
            reason = str(event) if isinstance(event, Rejected) else NO_SESSION
        else:
            try:
                return self._take_notice(topic, record, event)
            except Rejected as error:
                reason = str(error)
        self._cache.delta.rejected += 1
        return reject(outbox, self._topics, topic, self._partition, record.offset, reason)

    def _take_notice(self, topic: str, record: Record, event: Event) -> None:
        notice, time = Notice.of(event), time_of(event, record)
        # Senders write a notice with an empty key, so it is seldom forwarded.
        if not self._forwarder.sent_to_session(event, "", time, None):
            self._uncounted = self._uncounted or UncountedList(self._topics, self._partition, self._rows)
            self._uncounted.add(notice, time, topic, record.offset)

    def is_correcting(self) -> bool:
        return (
            self._source.current is not self._policy or not self._sweep.is_finished or self._replay.offset is not None
        )

    def wanted_events(self) -> int | None:
        return self._replay.offset if self._source.current is self._policy and self._sweep.is_finished else None

    def correct(self, events: Batch | None) -> None:
        if self._source.current is not self._policy:
            self._adopt()
        elif events is None:
            self._sweep.step()
        else:
            self._replay.step(events)

    def _adopt(self) -> None:
        self._policy = self._source.current
        self._sweep.adopt(self._policy)
        self._replay.adopt(self._policy)

    def cut(self, outbox: Outbox) -> Counts:
        cache, now = self._cache, clock()
        cache.room = _SESSIONS_BYTES // len(self._stages)
        publish_sessions(sessions := cache.cut(), outbox.to(self._topics.stats.name, self._partition))
        with_signals = not sessions or not 0 < self._signals_at - now <= _SIGNALS_MS
        if self._is_hurried or not cache.write_journal(with_signals=with_signals):
            self._publish_slices(outbox)
            cache.checkpoint()
            with_signals = True
        elif with_signals and sessions and self._may_skip_slices():
            self._skips += 1
        elif with_signals:
            self._publish_slices(outbox)
            cache.save_oldest()
        if with_signals:
            self._signals_at = now + _about(_SIGNALS_MS)
        self._quiet_at, self._is_hurried = now + _QUIET_MS, False
        for home, key, record in self._forwarder.take_records():
            outbox.to(self._topics.forwards.name, home).add(key, record)
            self._forwarded_at = now
        self._sweep.save()
        self._replay.save()
        if self._uncounted:
            self._uncounted.cut(outbox)
        delta = self._cache.take_delta(now, with_signals=with_signals)
        if delta.events or delta.duplicates or delta.rejected or delta.corrections or delta.counts:
            for piece in delta.pieces():
                outbox.to(self._topics.deltas.name, 0).add(None, FORMAT + encode(piece))
        return Counts(delta.events, delta.duplicates, delta.rejected)

    def _may_skip_slices(self) -> bool:
        """Not with forwards: whoever waits for all events to be published then waits for slices at each hop."""
        most = 0 if self._has_forwards() else min(self._cache.unpublished // _SESSIONS_TO_SKIP, _MOST_SKIPS)
        return self._skips < most

    def _publish_slices(self, outbox: Outbox) -> None:
        publish_slices(self._cache.take_unpublished(), outbox.to(self._topics.usage.name, self._partition))
        self._skips = 0


def _about(most: int) -> int:
    """At random, so that the partitions do not all pause at once."""
    return random.randint(most * 3 // 4, most)


def _note_agents(names: list[str], rows: Rows) -> None:
    """A worker that lacks an agent would leave its events out of that agent's tables, and nothing would show it."""
    known = msgspec.json.decode(rows.get(_AGENTS_KEY) or b"[]", type=list[str])
    if lacking := [name for name in known if name not in names]:
        raise Failure(
            f"these events are also counted by the agent {lacking[0]}, which this worker lacks: "
            "give it the same `extension`, or take the agent away with `agenttally recount`"
        )
    if names != known:
        rows[_AGENTS_KEY] = encode(names)
