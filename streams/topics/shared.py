"""The shared topic: what all workers and servers of a fleet must agree on, such as its prices.

It is compacted, so it holds the newest record of each key. A kind of record is a subclass of `SharedRecord`.
"""

import asyncio
import logging
from collections.abc import Callable, Collection
from typing import ClassVar, TypeVar, cast

from aiokafka import TopicPartition, errors
from pydantic import BaseModel, ValidationError

from streams.clock import clock
from streams.errors import Failure, Unavailable
from streams.kafka import admin
from streams.kafka.batch import Batch
from streams.kafka.client import TROUBLE, KafkaClient, describe
from streams.kafka.cluster import Cluster
from streams.kafka.outbox import Outbox
from streams.kafka.producer import Producer
from streams.kafka.reader import END, START, log_offset, read
from streams.kafka.topic import Topic
from streams.retrying import Backoff, OutageLog
from streams.settings import Settings
from streams.topics.names import Topics

_WAIT_MS = 3000
_PATIENCE_SECONDS = 20

log = logging.getLogger(__name__)


class SharedRecord(BaseModel, frozen=True):
    """A record's key is its kind and its `name`. `Shared.write` sets its `revision`."""

    kind: ClassVar[str]

    name: str = ""
    revision: int = 0  # when it was written, in epoch milliseconds; always above that of any earlier record
    by: str = ""  # who wrote it


Kind = TypeVar("Kind", bound=SharedRecord)


class Shared:
    """The records of the shared topic, kept up to date by `follow`. It keeps none of the kinds that it `skips`.

    Another `topic` of such records has revisions of its own.
    """

    def __init__(self, settings: Settings, skips: Collection[str] = (), topic: Topic | None = None) -> None:
        self._skips = skips
        self._settings, self._topic = settings, topic or Topics.of(settings).shared
        self._partition = TopicPartition(self._topic.name, 0)
        self._values: dict[str, dict[str, bytes]] = {}  # by kind and name
        self._parsed: dict[str, dict[str, SharedRecord]] = {}
        self._offset = self._revision = 0
        self._overtaken: set[int] = set()  # the revisions that were stored after a higher one
        self._writing = asyncio.Lock()
        self.is_loaded = False
        self.listeners: list[Callable[[], None]] = []

    def all(self, model: type[Kind]) -> dict[str, Kind]:
        """The records of one kind, by name. The same dict is returned until one of them changes."""
        if model.kind not in self._parsed:
            try:
                values = self._values.get(model.kind, {})
                self._parsed[model.kind] = {name: model.model_validate_json(value) for name, value in values.items()}
            except ValidationError:
                raise self._unreadable() from None
        return cast(dict[str, Kind], self._parsed[model.kind])

    def get(self, model: type[Kind], name: str = "") -> Kind | None:
        return self.all(model).get(name)

    def stored(self) -> list[tuple[str, bytes]]:
        """The kind and the JSON of every record."""
        return [(kind, value) for kind, values in self._values.items() for value in values.values()]

    async def follow(self) -> None:
        """Runs until it is cancelled. While Kafka is away, what was read still holds."""
        backoff, refusal = Backoff(0.2, 2), OutageLog(log.error)
        async with self._client() as client:
            while True:
                try:
                    await self.catch_up(client)
                    refusal.over()
                    while client.partitions(self._topic.name):
                        self._take(await read(client, self._partition, self._offset, wait_ms=_WAIT_MS))
                        await client.refresh()  # a deposed leader reports no error
                        backoff.reset()
                except TROUBLE as error:
                    log.info("%s is waiting for Kafka: %s", self._topic.name, describe(error))
                except Failure as failure:
                    if client.brokers:  # whoever signs in to Kafka next reports a refusal to sign in
                        refusal.failing(str(failure))
                await asyncio.sleep(backoff.pause())

    async def catch_up(self, client: KafkaClient) -> None:
        """Reads all that has been written so far. A topic that does not exist yet holds nothing."""
        if not await admin.missing(client, [self._topic]):
            start, end = [await log_offset(client, self._partition, which) for which in (START, END)]
            if self._offset > end and await client.all_agree_on_leader(self._partition):
                log.warning("%s has lost records, so it is read again", self._topic.name)
                self._values, self._parsed, self._offset = {}, {}, 0
            self._offset = max(self._offset, start)
            while self._offset < end:
                batch = await read(client, self._partition, self._offset, wait_ms=_WAIT_MS)
                if batch.end == batch.start:
                    raise errors.LeaderNotAvailableError(f"the leader of {self._topic.name} is behind")
                self._take(batch)
        self.is_loaded = True

    async def refresh(self) -> None:
        """Like `catch_up`, on a connection of its own. Raises Unavailable."""
        await self.write()

    async def write(self, *records: SharedRecord, deleting: Collection[SharedRecord] = ()) -> int:
        """Returns the records' revision, once they can be read here. Raises Unavailable, and may have written them."""
        try:
            async with self._writing, asyncio.timeout(_PATIENCE_SECONDS), self._client() as client:
                await self.catch_up(client)
                revision = max(clock(), self._revision + 1)
                while records or deleting:
                    await admin.ensure(client, [self._topic], 1, create=self._settings.create_topics)
                    producer, outbox = Producer(client), Outbox(transactional=False)
                    for record in records:
                        value = record.model_copy(update={"revision": revision}).model_dump_json()
                        outbox.to(*self._partition).add(f"{record.kind}/{record.name}".encode(), value.encode())
                    for record in deleting:
                        outbox.to(*self._partition).add(f"{record.kind}/{record.name}".encode(), None)
                    await producer.start()
                    await producer.send(outbox)
                    await self.catch_up(client)
                    if revision not in self._overtaken:
                        break
                    # Another writer was quicker. Workers notice a change only if it raises the highest revision.
                    revision = max(clock(), self._revision + 1)
        except TROUBLE as error:
            raise Unavailable(f"cannot reach the topic {self._topic.name}: {describe(error)}") from None
        return revision

    def _client(self) -> KafkaClient:
        return KafkaClient(Cluster.of(self._settings), [self._topic.name])

    def _take(self, batch: Batch) -> None:
        changed = False
        for record in batch.records():
            if record.offset >= self._offset:  # another task may have read it meanwhile
                kind, _, name = (record.key or b"").decode(errors="replace").partition("/")
                if kind in self._skips:
                    continue
                if record.value:
                    try:
                        revision = SharedRecord.model_validate_json(record.value).revision
                    except ValidationError:
                        log.warning("skipped an unreadable record in %s, at offset %d", self._topic.name, record.offset)
                        continue
                    if revision < self._revision:
                        self._overtaken.add(revision)
                    self._revision = max(self._revision, revision)
                    self._values.setdefault(kind, {})[name] = record.value
                else:
                    self._values.get(kind, {}).pop(name, None)
                self._parsed.pop(kind, None)
                changed = True
        self._offset = max(self._offset, batch.end)
        for listener in self.listeners if changed else ():
            listener()

    def _unreadable(self) -> Failure:
        return Failure(
            f"the topic {self._topic.name} holds a record that this version cannot read: was a newer one run?"
        )
