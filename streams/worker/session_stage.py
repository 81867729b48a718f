"""The session stage: brings each event to its home, folds it there, and publishes sessions and slices."""

from collections.abc import Sequence
from typing import Any

from stats.claims import claim
from stats.decoder import Event, decode_checked, decode_events, encode_event
from stats.figures import SessionStats
from stats.ledger import Ledger
from stats.message import LONGEST_NAME, Rejected
from stats.meter import NO_SESSION
from stats.rows import Rows, encode
from stats.session import Session, Slice
from stats.structs import output_struct
from stats.times import LATEST, event_time, moment
from stats.wording import summary
from streams.clock import clock
from streams.kafka.homes import id_home, session_home
from streams.kafka.producer import Outbox
from streams.kafka.reader import Record
from streams.records import SESSION_KEY, SessionRecord, SliceRecord
from streams.worker.changelog import FORMAT
from streams.worker.rejects import reject
from streams.worker.stage import Job
from streams.worker.status import Counts

# In bytes of rows, for all partitions together. A session in memory takes about six times its row.
_RESTING_BYTES = 16 * 2**20
_TOUCHED_BYTES = 16 * 2**20
_MOST_MINUTES = 5_000

_CLAIMED = b"claimed"  # the key of a forwarded event that has been to the home of its id
_Session, _Slice = output_struct(SessionRecord), output_struct(SliceRecord)


class SessionStage:
    def __init__(self, job: Job, partition: int, rows: Rows) -> None:
        self._topics, self._partition, self._partitions = job.topics, partition, job.meta.partitions
        self._rows = rows
        self._ledger = Ledger(job.prices, rows, _RESTING_BYTES // self._partitions)

    def is_full(self) -> bool:
        return (
            self._ledger.touched_size >= _TOUCHED_BYTES // self._partitions
            or len(self._ledger.fold.gains) >= _MOST_MINUTES
        )

    def fold(self, topic: str, records: Sequence[Record], outbox: Outbox) -> None:
        forwarded = topic == self._topics.forwards.name
        values = [record.value or b"" for record in records]
        events = map(decode_checked, values) if forwarded else decode_events(values)
        touched, arrivals = self._ledger.touched, []
        for record, event in zip(records, events, strict=True):
            if type(event) is Rejected or not (name := event.session or _session_of(record.key)):
                self._ledger.delta.rejected += 1
                reason = str(event) if isinstance(event, Rejected) else NO_SESSION
                reject(outbox, self._topics, topic, self._partition, record.offset, reason)
                continue
            when: Any = event.time
            # A forwarded event's time is settled, and most others' need no more than this look.
            if not (forwarded or (type(when) is int and when <= (record.timestamp or 0) <= LATEST)):
                when = event_time(when, _arrival(record.timestamp))
            if event.unique and event.id and not (forwarded and record.key == _CLAIMED):
                name = self._claim(event, name, when, outbox)
                if name is None:
                    continue
            if (session := touched.get(name)) is not None or (session := self._touch(event, name, when, outbox)):
                arrivals.append((session, event, when))
        self._ledger.fold.add(arrivals)

    def _claim(self, event: Event, name: str, when: int, outbox: Outbox) -> str | None:
        if (home := id_home(event.id or "", self._partitions)) != self._partition:
            self._forward(event, name, when, None, home, outbox)
            return None
        owner = claim(event, name, self._rows)
        self._ledger.delta.duplicates += owner is None
        return owner

    def _touch(self, event: Event, name: str, when: int, outbox: Outbox) -> Session | None:
        if self._ledger.holds(name) or (home := session_home(name, self._partitions)) == self._partition:
            return self._ledger.touch(name)
        self._forward(event, name, when, _CLAIMED, home, outbox)
        return None

    def _forward(self, event: Event, name: str, when: int, key: bytes | None, home: int, outbox: Outbox) -> None:
        event.session, event.time = name, when
        outbox.to(self._topics.forwards.name, home).add(key, encode_event(event))

    def cut(self, outbox: Outbox) -> Counts:
        stats = outbox.to(self._topics.stats.name, self._partition)
        usage = outbox.to(self._topics.usage.name, self._partition)
        for session, slices in self._ledger.cut():
            name = session.name.encode()
            tally = session.tally()
            figures = tally.figures(session.last_input_tokens)
            stats.add(SESSION_KEY + name, _session_record(session, figures))
            figures.last_input_tokens = None
            for held in slices:
                record = _slice_record(session, held, figures if held.tally is tally else held.tally.figures())
                usage.add(b"%016x%b" % (held.id, name), record)
        delta = self._ledger.take_delta(clock())
        if delta.events or delta.duplicates or delta.rejected:
            for piece in delta.pieces():
                outbox.to(self._topics.deltas.name, 0).add(None, FORMAT + encode(piece))
        return Counts(delta.events, delta.duplicates, delta.rejected)


def _arrival(timestamp: int | None) -> int:
    return timestamp if timestamp is not None and 0 <= timestamp <= LATEST else clock()


def _session_of(key: bytes | None) -> str | None:
    try:
        name = (key or b"").decode()
    except UnicodeDecodeError:
        return None
    return name if len(name) <= LONGEST_NAME else None


def _session_record(session: Session, stats: SessionStats) -> bytes:
    record = _Session(
        session=session.name,
        summary=summary(stats),
        stats=stats,
        labels=session.labels,
        model=session.model,
        first_time=moment(session.first_time),
        last_time=moment(session.last_time),
        events=session.events,
        duplicates=session.duplicates,
        open_calls=session.open_calls.count(),
        unpaired_results=session.waiting_results.count(),
    )
    return encode(record)


def _slice_record(session: Session, held: Slice, stats: SessionStats) -> bytes:
    return encode(
        _Slice(session=session.name, start=moment(held.start), model=held.model, labels=held.labels, stats=stats)
    )
