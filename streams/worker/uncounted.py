"""Sums the notices of the whole fleet into one bounded list, and publishes each entry that changes.

All notices are brought to one partition. So the list has one writer, and every server that follows it shows the same.
"""

from collections import Counter

import msgspec
from msgspec import Struct

from stats.events.uncounted import Cause, Notice
from stats.rows import Rows, encode, row_key
from stats.times import DAY, moment
from streams.kafka.outbox import Outbox
from streams.records import UNCOUNTED_DAYS, RejectRecord, UncountedSum
from streams.topics.names import Topics

MOST_ENTRIES = 100


class _Entry(Struct, array_like=True):
    slot: int  # rows cannot be deleted, so a new entry takes the row of one that has left
    notice: Notice
    first_time: int
    last_time: int


class UncountedList:
    """An entry for each sender, unit and reason. It is committed with the notices that it has taken."""

    def __init__(self, topics: Topics, partition: int, rows: Rows) -> None:
        self._topics, self._partition, self._rows = topics, partition, rows
        saved = (rows.get(row_key("uncounted", slot)) for slot in range(MOST_ENTRIES))
        entries = (msgspec.json.decode(row, type=_Entry) for row in saved if row)
        self._entries = {entry.notice.cause: entry for entry in entries}
        self._published = set(self._entries)
        self._changed: dict[Cause, tuple[_Entry, str, int]] = {}  # each with its last notice's topic and offset

    def add(self, notice: Notice, time: int, topic: str, offset: int) -> None:
        if entry := self._entries.get(notice.cause):
            entry.notice.add(notice)
            entry.first_time, entry.last_time = min(entry.first_time, time), max(entry.last_time, time)
        else:
            slot = len(self._entries) if len(self._entries) < MOST_ENTRIES else self._make_room(time, topic, offset)
            entry = self._entries[notice.cause] = _Entry(slot, notice, time, time)
        self._changed[notice.cause] = entry, topic, offset

    def cut(self, outbox: Outbox) -> None:
        if not self._changed:
            return
        for cause, (entry, topic, offset) in self._changed.items():
            notice = entry.notice
            if cause in self._entries:
                self._rows[row_key("uncounted", entry.slot)] = encode(entry)
            total = UncountedSum(
                sender=notice.sender,
                unit=notice.unit,
                count=notice.count if cause in self._entries else 0,
                attributes=notice.attributes.split(),
                first_time=moment(entry.first_time),
                last_time=moment(entry.last_time),
            )
            record = RejectRecord(
                topic=topic, partition=self._partition, offset=offset, reason=notice.reason, uncounted=total
            )
            outbox.to(self._topics.rejects.name, self._partition).add(None, record.model_dump_json().encode())
        self._changed, self._published = {}, set(self._entries)

    def _make_room(self, now: int, topic: str, offset: int) -> int:
        """Returns the slot of an entry that has expired, or else of the oldest of the commonest sender or reason.

        So a flood of senders or of reasons pushes out its own entries, and no others.
        """
        senders, reasons = Counter(cause[0] for cause in self._entries), Counter(cause[2] for cause in self._entries)

        def rank(cause: Cause) -> tuple[bool, int, int, Cause]:
            age = now - self._entries[cause].last_time
            return age > UNCOUNTED_DAYS * DAY, max(senders[cause[0]], reasons[cause[2]]), age, cause

        entry = self._entries.pop(cause := max(self._entries, key=rank))
        self._changed.pop(cause, None)
        if cause in self._published:
            self._changed[cause] = entry, topic, offset
        return entry.slot
