"""The ledger: a row that says what a partition's commits have written, so that a log which lacks any of it shows.

Kafka stores a transaction in several logs, and a power cut or a copy of running files can shorten each at another
place. Two checks find that, and neither looks at events:

- Each output log must reach as far as the last commit left it.
- Queues (the deltas and the forwards) have several writers, so their length says little. Each commit ends its records
  there with a serial number, and the reader follows each writer's numbers. One that is skipped means that the queue
  lost a commit. One that is repeated means that the writer's changelog did, so that it would count events twice.
"""

from collections.abc import Callable, Mapping

import msgspec
from aiokafka import TopicPartition
from msgspec import Struct

from stats.rows import Rows, encode, row_key
from streams.errors import Damaged
from streams.kafka.batch import Record
from streams.kafka.client import KafkaClient
from streams.kafka.outbox import Outbox
from streams.kafka.reader import END, log_offsets
from streams.topics.names import Topics
from streams.worker.engine.cursor import LogLost

SERIAL_KEY = b"serial"
_ROW_KEY = row_key("ledger")


class _Serial(Struct, array_like=True):
    """How many commits of a partition had written to this queue, before the one that holds this record and with it."""

    writer: int
    before: int
    after: int


class _Row(Struct, array_like=True):
    ends: list[tuple[str, int, int]] = []  # by topic and partition, the least that the log's end can be
    sent: list[tuple[str, int, int]] = []  # by topic and partition, the last serial
    heard: dict[int, int] = {}  # by writer, the last serial in the queue that this partition reads


_decode_serial = msgspec.json.Decoder(_Serial).decode


class Ledger:
    """The ledger of one partition of a table. `on_loss` raises the loss, unless losses are to be accepted."""

    def __init__(
        self, topics: Topics, changelog: TopicPartition, rows: Rows, on_loss: Callable[[LogLost], None]
    ) -> None:
        self._topics, self._changelog, self._rows, self._on_loss = topics, changelog, rows, on_loss
        self._queues = {topics.forwards.name, topics.deltas.name}
        self._outputs = {topic.name for topic in topics.derived if not topic.changelog} - self._queues
        row = msgspec.json.decode(rows.get(_ROW_KEY) or b"[]", type=_Row)
        self._ends = {TopicPartition(topic, number): end for topic, number, end in row.ends}
        self._sent = {TopicPartition(topic, number): serial for topic, number, serial in row.sent}
        self._heard, self._changelog_end = row.heard, 0

    async def check_outputs(self, client: KafkaClient) -> None:
        """Call this after the fence and before any commit, which would make a short log long again."""
        for log, end in (await log_offsets(client, self._ends, END)).items():
            if end < self._ends[log]:
                self._on_loss(LogLost(log, "has lost its newest records"))
            self._ends[log] = end

    def last_serials(self) -> Outbox | None:
        """Repeats each queue's last serial, since a loss would otherwise show only with new events."""
        outbox = Outbox()
        for queue, serial in self._sent.items():
            outbox.to(*queue).add(SERIAL_KEY, encode(_Serial(self._changelog.partition, serial, serial)))
        return outbox if self._sent else None

    def without_serials(self, source: TopicPartition, block: list[Record]) -> list[Record]:
        if source.topic not in self._queues:
            return block
        for record in block:
            if record.key == SERIAL_KEY:
                self._hear(source, _decode_serial(record.value or b""))
        return [record for record in block if record.key != SERIAL_KEY]

    def _hear(self, source: TopicPartition, serial: _Serial) -> None:
        if serial.before > (heard := self._heard.get(serial.writer, 0)):
            self._on_loss(LogLost(source, f"has lost records that partition {serial.writer} sent"))
        elif serial.before < heard:
            self._on_loss(
                LogLost(TopicPartition(self._topics.sessions.name, serial.writer), "has lost its newest rows")
            )
        self._heard[serial.writer] = serial.after

    def cut(self, outbox: Outbox) -> None:
        """Call this when the outbox has all of a commit's outputs."""
        for log, records in outbox.counts().items():
            if log.topic in self._queues:
                self._sent[log] = serial = self._sent.get(log, 0) + 1
                outbox.to(*log).add(SERIAL_KEY, encode(_Serial(self._changelog.partition, serial - 1, serial)))
            elif log.topic in self._outputs:
                self._ends[log] = self._ends.get(log, 0) + records + 1  # the transaction's marker has an offset too
        ends, sent = ([(log[0], log[1], n) for log, n in held.items()] for held in (self._ends, self._sent))
        self._rows[_ROW_KEY] = encode(_Row(ends, sent, self._heard))

    def committed(self, ends: Mapping[TopicPartition, int]) -> None:
        """Takes the offset after the last record of each log. A broker whose log is gone still takes writes."""
        for log, end in ends.items():
            if end + 1 < (self._changelog_end if log == self._changelog else self._ends.get(log, 0)):
                raise Damaged(str(LogLost(log, "has lost records while it was being written")))
            if log == self._changelog:
                self._changelog_end = end + 2
            elif log.topic in self._outputs:
                self._ends[log] = end + 1
