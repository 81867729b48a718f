"""How far a source has been folded, and the check that its log is still the one that was read."""

from contextlib import suppress

from aiokafka import TopicPartition, errors
from msgspec import Struct, json
from xxhash import xxh3_64_intdigest

from stats.rows import Rows, row_key
from streams.kafka.batch import Record
from streams.kafka.client import KafkaClient
from streams.kafka.holes import hole_at
from streams.kafka.reader import END, START, DamagedLog, log_offset, read

CURSORS_KEY = row_key("cursors")


class Cursor(Struct, frozen=True):
    """The next offset to fold, with a digest of the last record so that another log can be told from this one."""

    offset: int
    last_offset: int = -1
    last_digest: int = 0

    @classmethod
    def after(cls, record: Record) -> "Cursor":
        return cls(record.offset + 1, record.offset, _digest(record))


def saved_cursors(rows: Rows) -> list[Cursor]:
    """The cursors of a partition's last commit, in the order of its table's sources."""
    return json.decode(rows.get(CURSORS_KEY) or b"[]", type=list[Cursor])


class LogLost(Exception):
    """A log does not hold what it should. One such answer may come from a deposed leader, so it proves nothing."""

    def __init__(self, partition: TopicPartition, what: str) -> None:
        super().__init__(f"{partition.topic}[{partition.partition}] {what}")
        self.partition = partition


class Gap(LogLost):
    """Records were deleted from a log before they were counted."""

    def __init__(self, partition: TopicPartition, cursor: int, start: int) -> None:
        super().__init__(partition, f"lost offsets {cursor} to {start - 1} before they were counted")
        self.cursor, self.start = cursor, start


class Unreadable(Gap):
    """Records in the middle of a log are damaged or missing, and were not counted."""

    def __init__(self, partition: TopicPartition, cursor: int, start: int) -> None:
        LogLost.__init__(self, partition, f"is damaged at offsets {cursor} to {start - 1}")
        self.cursor, self.start = cursor, start


async def check_log(client: KafkaClient, source: TopicPartition, cursor: Cursor) -> None:
    """Checks that the log is still the one that the cursor was made from. Raises LogLost."""
    start = await log_offset(client, source, START)
    if cursor.offset < start:
        raise Gap(source, cursor.offset, start)
    remade = LogLost(source, "is not the log that was counted: the topic was made again, or lost records")
    if cursor.offset > (end := await log_offset(client, source, END)):
        raise remade
    if cursor.last_offset >= start:
        with suppress(DamagedLog):  # that record was counted while it was whole
            batch = await read(client, source, cursor.last_offset)
            if batch.end == batch.start:
                raise errors.LeaderNotAvailableError(f"the leader of {source.topic}[{source.partition}] is behind")
            last = next(batch.records(), None)
            if last is None or (last.offset, _digest(last)) != (cursor.last_offset, cursor.last_digest):
                raise remade
            if batch.before_gap().end > cursor.offset:
                return
    if cursor.offset < end and (hole := await hole_at(client, source, cursor.offset)):
        raise Unreadable(source, hole.start, hole.end)


def _digest(record: Record) -> int:
    return xxh3_64_intdigest(b"%d %b" % (record.timestamp, record.value or b""))
