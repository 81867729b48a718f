"""The meta topic, which says whether the derived topics are complete, and names their generation.

A generation lasts until a recount, or until the embedded broker goes back to a savepoint. A topic that is deleted and
made again looks the same to a reader, so caches are tied to the generation instead.
"""

import uuid
from typing import Literal

from aiokafka import TopicPartition, errors
from pydantic import BaseModel, Field, ValidationError

from streams.errors import Failure
from streams.kafka.client import KafkaClient
from streams.kafka.holes import Hole
from streams.kafka.outbox import Outbox
from streams.kafka.producer import Producer
from streams.kafka.reader import DamagedLog, read
from streams.kafka.topic import Shape
from streams.topics.names import Topics

_COUNT_DIGITS = 16  # the part of a generation that only a recount changes


class Meta(BaseModel, frozen=True):
    """A record of the meta topic: a generation, and the events topic that it counts."""

    generation: str = Field(default_factory=lambda: uuid.uuid4().hex)
    events_topic: str
    partitions: int
    state: Literal["ready", "resetting"] = "ready"
    # Workers that start together each propose a generation. Only a recount replaces the first.
    recount: bool = False
    topic_ids: dict[str, str] = {}  # of the derived topics, where Kafka has ids
    shapes: dict[str, Shape] = {}  # of the derived topics, while they are being made again
    holes: list[Hole] = []  # damaged parts of the events, which the recount was told to go on without
    lost_at: int = 0  # when events were last found to be lost. Shippers' positions from before then do not apply

    def has_hole(self, partition: int, offset: int) -> bool:
        return any(hole.partition == partition and hole.start <= offset < hole.end for hole in self.holes)


def after_rollback(generation: str) -> str:
    """A new generation for the same figures."""
    return generation[:_COUNT_DIGITS] + uuid.uuid4().hex[_COUNT_DIGITS:]


def count_of(generation: str) -> str:
    """A name that two generations of a prefix share if no recount lies between them."""
    return generation[:_COUNT_DIGITS]


async def read_meta(client: KafkaClient, topics: Topics) -> Meta | None:
    partition, offset = TopicPartition(topics.meta.name, 0), 0
    current = None
    while True:
        try:
            batch = await read(client, partition, offset)
            for record in batch.records():
                meta = Meta.model_validate_json(record.value or b"")
                if current is None or meta.recount:
                    current = meta
        except (errors.OffsetOutOfRangeError, DamagedLog, ValidationError):
            raise Failure(f"the topic {partition.topic} is damaged: delete it, then run `agenttally recount`") from None
        if (offset := batch.end) >= batch.log_end:
            return current


async def write_meta(client: KafkaClient, topics: Topics, meta: Meta) -> None:
    producer, outbox = Producer(client), Outbox(transactional=False)
    outbox.to(topics.meta.name, 0).add(b"meta", meta.model_dump_json().encode())
    await producer.start()
    await producer.send(outbox)
