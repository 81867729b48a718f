"""Reads the events that format 1 counted once more, so that their turns can be priced. `format_1.py` says why.

It runs after the upgrade, for the turns that were unpriced, and when history is first repriced, for the rest.
A turn travels to its session as it did the first time, under keys that mark it as one that is counted already.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from stats.events.decoder import Event, decode_events
from stats.events.message import Rejected
from stats.rows import Rows, encode, row_key
from stats.sessions.claims import owner_of
from stats.sessions.corrections.format_1 import is_replayed, reprice_turn
from stats.sessions.corrections.policy import Policy
from stats.sessions.partition.session_cache import SessionCache
from stats.sessions.session import Session
from streams.kafka.batch import Batch, Record
from streams.worker.engine.cursor import saved_cursors
from streams.worker.forwards import CLAIMED, Forwarder
from streams.worker.intake import forwarded_time, session_of, time_of

# A replayed event says what it is for, since the worker that gets it may not have heard of the request yet.
REPLAYED, _FOR_HISTORY = b"replayed ", b"history "

_KEY = row_key("replay")
_RECORDS_IN_A_STEP = 5000


class _Place(Struct, array_like=True):
    end: int  # the first offset of the events that format 1 did not count
    offset: int = 0
    history_revision: int = 0  # of the first request to reprice history


class Replay:
    """How far one partition of the events has been read again. It is committed with the changes that it brings."""

    def __init__(self, partition: int, cache: SessionCache, rows: Rows, forwarder: Forwarder) -> None:
        self._partition, self._cache, self._forwarder = partition, cache, forwarder
        self._last: Session | None = None  # a long session has many turns in a row, and is loaded once for them
        self._rows, self._saved = rows, rows.get(_KEY)
        if self._saved:
            self._place = msgspec.json.decode(self._saved, type=_Place)
        else:  # every commit of format 2 has left this row, so any cursor is one of format 1
            self._place = _Place(end=next((cursor.offset for cursor in saved_cursors(rows)), 0))

    @property
    def offset(self) -> int | None:
        """Where it goes on, or None if it has finished."""
        return self._place.offset if self._place.offset < self._place.end else None

    @property
    def is_for_history(self) -> bool:
        return bool(self._place.history_revision)

    def adopt(self, policy: Policy) -> None:
        if policy.history_revision and not self.is_for_history:
            self._place.offset, self._place.history_revision = 0, policy.history_revision

    def step(self, events: Batch) -> None:
        for records in self._blocks(events):
            for record, event in zip(records, decode_events(record.value or b"" for record in records), strict=True):
                if not isinstance(event, Rejected) and is_replayed(event) and (name := session_of(event, record)):
                    if not event.id:
                        event.id, event.unique = f"replayed {self._partition} {record.offset}", False
                    self._reprice(event, name, time_of(event, record), for_history=self.is_for_history, claimed=False)

    def take_forwards(self, events: list[Event], key: bytes) -> None:
        for event in events:
            name, time = event.session or "", forwarded_time(event)
            self._reprice(event, name, time, for_history=_FOR_HISTORY in key, claimed=CLAIMED in key)

    def _reprice(self, event: Event, name: str, time: int, *, for_history: bool, claimed: bool) -> None:
        """Takes a replayed turn towards the session that counted it, or prices it if that is here."""
        key = REPLAYED + _FOR_HISTORY * for_history
        if event.unique and event.id and not claimed:
            if self._forwarder.sent_to_id(event, name, time, key):
                return
            name = owner_of(event.id, self._rows) or name
        if not self._forwarder.sent_to_session(event, name, time, key + CLAIMED):
            self._last = session = self._cache.peek(
                name, self._last if self._last and self._last.name == name else None
            )
            reprice_turn(session, event, time, self._cache.fold.corrections, self._rows, for_history=for_history)
            if session.rebooked:
                self._cache.hold(session)

    def _blocks(self, events: Batch) -> Iterator[list[Record]]:
        """The records of one step."""
        place, count = self._place, 0
        for block in events.blocks():
            yield [record for record in block if record.offset < place.end]
            place.offset, count = block[-1].offset + 1, count + len(block)
            if count >= _RECORDS_IN_A_STEP or place.offset >= place.end:
                return
        place.offset = events.end

    def save(self) -> None:
        self._last = None
        if (row := encode(self._place)) != self._saved:
            self._rows[_KEY] = self._saved = row
