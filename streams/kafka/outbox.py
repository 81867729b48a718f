"""Records on their way to Kafka, which a producer stores together."""

from collections import defaultdict
from typing import Any, Final

from aiokafka import TopicPartition
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from streams.clock import clock

_BATCH_BYTES: Final = 900_000  # before compression; below the 1 MB that a topic takes by default


class Queue:
    """The records for one partition, packed as they are added."""

    def __init__(self, transactional: bool) -> None:
        self._transactional = transactional
        self._now = clock()
        self._full: list[tuple[Any, int]] = []
        self._builder, self._count = self._new_builder(), 0

    def add(self, key: bytes | None, value: bytes | bytearray | None) -> None:
        if self._builder.append(self._count, self._now, key, value, []) is None:
            self._full.append((self._builder, self._count))
            self._builder, self._count = self._new_builder(), 0
            self._builder.append(0, self._now, key, value, [])
        self._count += 1

    def batches(self) -> list[tuple[Any, int]]:
        return [*self._full, (self._builder, self._count)] if self._count else []

    def _new_builder(self) -> Any:
        # Snappy, because aiokafka runs lz4 and gzip at their slowest levels.
        return DefaultRecordBatchBuilder(
            2, DefaultRecordBatch.CODEC_SNAPPY, self._transactional, -1, -1, 0, _BATCH_BYTES
        )


class Outbox:
    """Records that are to be stored together."""

    def __init__(self, *, transactional: bool = True) -> None:
        self._queues: dict[tuple[str, int], Queue] = defaultdict(lambda: Queue(transactional))

    def to(self, topic: str, partition: int) -> Queue:
        return self._queues[topic, partition]

    def counts(self) -> dict[TopicPartition, int]:
        """How many records each partition has so far."""
        return {log: sum(count for _, count in batches) for log, batches in self.batches().items()}

    def batches(self) -> dict[TopicPartition, list[tuple[Any, int]]]:
        return {TopicPartition(*key): batches for key, queue in self._queues.items() if (batches := queue.batches())}
