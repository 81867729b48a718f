"""Puts events into the events topic, without their content."""

import asyncio
from collections.abc import Iterable
from typing import Self

from aiokafka import errors

from stats.decoder import Event, encode_event
from streams.errors import Away, Failure
from streams.kafka import admin
from streams.kafka.client import TROUBLE, Client, describe
from streams.kafka.cluster import Cluster
from streams.kafka.homes import id_home, session_home
from streams.kafka.producer import Outbox, Producer
from streams.kafka.topics import PARTITIONS, Topics
from streams.settings import Settings

_PATIENCE_SECONDS = 20  # outlasts the election of a new leader


class KafkaAway(Away):
    """Kafka could not be reached, or did not store the events in time. Some may be stored. It may pass."""


class EventSender:
    """Any number of tasks may send at once; what gathers during one write goes out in the next."""

    def __init__(self, settings: Settings, partitions: int = PARTITIONS) -> None:
        self._topic, self._create, self._new_partitions = Topics.of(settings).events, settings.create_topics, partitions
        self._client = Client(Cluster.of(settings))
        self._producer: Producer | None = None
        self._waiting: list[tuple[list[Event], asyncio.Future[None]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._writer:
            self._writer.cancel()
        self._client.close()

    async def send(self, events: Iterable[Event]) -> None:
        """Returns when Kafka has stored all. Each event needs its `session`."""
        stored = asyncio.get_running_loop().create_future()
        self._waiting.append((list(events), stored))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        await stored

    async def _write_all(self) -> None:
        while self._waiting:
            waiting, self._waiting = self._waiting, []
            failure = None
            try:
                await self._write([event for events, _ in waiting for event in events])
            except Exception as error:
                self._producer, failure = None, self._explained(error)
            for _, stored in waiting:
                if not stored.done():
                    stored.set_exception(failure) if failure else stored.set_result(None)

    async def _write(self, events: list[Event]) -> None:
        name = self._topic.name
        async with asyncio.timeout(_PATIENCE_SECONDS):
            if self._producer is None:
                await admin.ensure(self._client, [self._topic], self._new_partitions, create=self._create)
                self._producer = Producer(self._client)
                await self._producer.start()
            partitions, outbox = self._client.partitions(name), Outbox(transactional=False)
            for event in events:
                if event.unique and event.id:
                    key, home = event.id, id_home(event.id, partitions)
                else:
                    key = event.session or ""
                    home = session_home(key, partitions)
                outbox.to(name, home).add(key.encode(), encode_event(event))
            await self._producer.send(outbox)

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, errors.MessageSizeTooLargeError):
            return Failure(f"an event is larger than max.message.bytes of the topic {self._topic.name}")
        if isinstance(error, TROUBLE):
            return KafkaAway(f"cannot store events in Kafka at {self._client.cluster.servers}: {describe(error)}")
        return error
