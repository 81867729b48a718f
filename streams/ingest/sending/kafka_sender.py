"""Puts events into the events topic, without their content."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from typing import Self

from aiokafka import errors

from stats.events.decoder import Event, encode_event
from streams.errors import Failure, Unavailable
from streams.kafka import admin
from streams.kafka.client import TROUBLE, KafkaClient, describe
from streams.kafka.cluster import Cluster
from streams.kafka.outbox import Outbox
from streams.kafka.producer import Producer
from streams.kafka.topic_ids import topic_ids
from streams.settings import Settings
from streams.topics.generation import read_meta
from streams.topics.homes import id_home, session_home
from streams.topics.names import Topics

_PATIENCE_SECONDS = 20  # outlasts the election of a new leader
_TRICKLE, _FEW_EVENTS = 10, 100  # a trickle is this many writes in a row, each of few events
_LOOK_SECONDS = 1  # between two looks at the topic during a trickle; no cluster is made again in less
_WRITE_BYTES = 4 * 2**20
_FITS_ANY_TOPIC = 2**19
_BETWEEN_PAUSES = 4096  # records, so that the loop's other tasks wait for milliseconds at most


class KafkaUnavailable(Unavailable):
    """Kafka could not be reached, or did not store the events in time. Some may be stored, and a retry may succeed."""


class TooLarge(Failure):
    """The topic does not take one of the events. Others may be stored."""


class Parcel:
    """Events that are sent together. Each is encoded as it is added, so its content is not held."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.records: list[tuple[bool, str, bytes]] = []  # whether the key is an id, the key and the value
        self.size = 0
        self.fits_any_topic = True
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        value = encode_event(event)
        self.records.append(
            (True, event.id, value) if event.unique and event.id else (False, event.session or "", value)
        )
        self.size += len(value)
        if len(value) > _FITS_ANY_TOPIC:
            self.fits_any_topic = False


_Order = tuple[Parcel, asyncio.Future[str | None]]


class EventSender:
    """A sender that writes straight to Kafka. Tasks may send at once: what gathers during a write goes out next.

    It tries again only under the same sequence numbers, which Kafka stores once. What failed is never sent later.
    """

    def __init__(self, settings: Settings, patience: float = _PATIENCE_SECONDS) -> None:
        self._topic = Topics.of(settings).events
        self._create, self._new_partitions = settings.create_topics, settings.partitions
        self._client, self._patience = KafkaClient(Cluster.of(settings)), patience
        self._producer: Producer | None = None
        self._waiting: deque[_Order] = deque()
        self._writer: asyncio.Task[None] | None = None
        self._stream: str | None = None
        self._looked, self._small_writes = 0.0, 0
        self._topics, self._lost_at = Topics.of(settings), 0
        # Apart, since a client that asks about a topic which it may not see gets no answer about any.
        self._meta_client: KafkaClient | None = KafkaClient(self._client.cluster)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._writer:
            self._writer.cancel()
        self._client.close()
        if self._meta_client:
            self._meta_client.close()

    async def send(self, events: Iterable[Event]) -> None:
        """Returns when Kafka has stored all. Each event needs its `session`."""
        await self.store(Parcel(events))

    async def store(self, parcel: Parcel) -> str | None:
        """Returns the `stream_id` of the topic that has stored it."""
        stored: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((parcel, stored))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        stream = await stored
        return f"{stream}.{self._lost_at}" if stream and self._lost_at else stream

    async def stream_id(self) -> str | None:
        """An id that changes if the events topic is made again, or has lost events. None before Kafka 2.8."""
        return await self.store(Parcel())

    async def _write_all(self) -> None:
        while orders := self._next_orders():
            failure = None
            try:
                await self._write([parcel for parcel, _ in orders])
            except Exception as error:
                self._producer, failure = None, self._explained(error)
            if isinstance(failure, KafkaUnavailable):  # the others would only wait as long again
                orders += self._waiting
                self._waiting.clear()
            for _, stored in orders:
                if not stored.done():
                    stored.set_exception(failure) if failure else stored.set_result(self._stream)

    def _next_orders(self) -> list[_Order]:
        """A parcel that the topic may refuse goes alone, so that it fails no other."""
        orders: list[_Order] = []
        size = 0
        while self._waiting and size < _WRITE_BYTES:
            parcel, stored = self._waiting[0]
            if orders and not (parcel.fits_any_topic and orders[0][0].fits_any_topic):
                break
            self._waiting.popleft()
            if not stored.cancelled():
                orders.append((parcel, stored))
                size += parcel.size
        return orders

    async def _write(self, parcels: list[Parcel]) -> None:
        name = self._topic.name
        is_asked = not all(parcel.records for parcel in parcels)  # for the `stream_id`, which must be current
        # In a steady trickle, a look before each write would cost more than the writes.
        is_small = not is_asked and sum(len(parcel.records) for parcel in parcels) < _FEW_EVENTS
        self._small_writes = self._small_writes + 1 if is_small else 0
        is_spared = self._small_writes > _TRICKLE and time.monotonic() < self._looked + _LOOK_SECONDS
        if not ((producer := self._producer) and is_spared):
            async with asyncio.timeout(self._patience):
                self._looked = time.monotonic()
                producer = await self._current_producer()
                if is_asked:
                    await self._look_for_losses()
        partitions, outbox = self._client.partitions(name), Outbox(transactional=False)
        for parcel in parcels:
            for count, (by_id, key, value) in enumerate(parcel.records, 1):
                home = 0 if partitions == 1 else (id_home if by_id else session_home)(key, partitions)
                outbox.to(name, home).add(key.encode(), value)
                if not count % _BETWEEN_PAUSES:
                    await asyncio.sleep(0)
        await producer.send(outbox, self._patience)

    async def _look_for_losses(self) -> None:
        if client := self._meta_client:
            try:
                meta = (
                    None if await admin.missing(client, [self._topics.meta]) else await read_meta(client, self._topics)
                )
            except Failure:  # a producer needs no right to that topic
                client.close()
                self._meta_client = None
            else:
                self._lost_at = meta.lost_at if meta else 0

    async def _current_producer(self) -> Producer:
        """Looks at the topic first: in a cluster that was made again, our producer id is another's."""
        while True:
            try:
                await admin.ensure(self._client, [self._topic], self._new_partitions, create=self._create)
                stream = (await topic_ids(self._client, [self._topic.name])).get(self._topic.name)
                if stream is None and self._stream is not None:
                    raise errors.UnknownTopicOrPartitionError(f"a broker does not know the topic {self._topic.name}")
                break
            except TROUBLE:
                if self._producer is None:  # Kafka was not there before either
                    raise
            await asyncio.sleep(0.2)
        if self._producer is None or stream != self._stream:
            self._producer, self._stream = Producer(self._client), stream
            await self._producer.start()
        return self._producer

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, errors.MessageSizeTooLargeError):
            return TooLarge(f"an event is larger than max.message.bytes of the topic {self._topic.name}")
        if isinstance(error, TROUBLE):
            return KafkaUnavailable(
                f"cannot store events in Kafka at {self._client.cluster.servers}: {describe(error)}"
            )
        return error
