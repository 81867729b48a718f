"""Keeps a store in step with the output topics of the current generation."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from aiokafka import TopicPartition

from streams.errors import Failure
from streams.folders import data_folder
from streams.kafka.batch import Batch
from streams.kafka.client import TROUBLE, KafkaClient, describe
from streams.kafka.cluster import Cluster
from streams.kafka.reader import END, START, DamagedLog, PartitionReader, log_offset
from streams.records import AlertRecord, FleetRecord, SessionRecord
from streams.retrying import Backoff, OutageLog
from streams.serve.read_model.relabel import Labelling, relabelled_session
from streams.serve.read_model.tables import FEEDS
from streams.serve.read_model.unpacking import Place
from streams.settings import Settings
from streams.tasks import until_one_ends
from streams.topics.generation import read_meta
from streams.topics.names import Topics

if TYPE_CHECKING:
    from streams.serve.read_model.store import Store

Result = TypeVar("Result")

_LOOK_SECONDS = 2.5  # a recount is noticed sooner, since it deletes the topics
_TAKE_SECONDS = 0.05  # between two lots, once it has caught up, since a query may make a transaction of each
_GATHER_SECONDS = 0.02  # the partitions of one commit become readable one after another
_MOST_RECORDS, _MOST_BATCHES = 150_000, 128

log = logging.getLogger(__name__)


class Audience(Protocol):
    """Hears when the store can be asked, and what has been given to it."""

    wants_sessions: Callable[[], bool]
    failing_since: float | None  # on the monotonic clock, while every attempt to read on has failed

    @property
    def knows_people(self) -> bool: ...
    @property
    def labelling(self) -> Labelling: ...
    def on_ready(self, store: "Store", generation: str | None) -> None: ...
    def on_stored(self, fleet: FleetRecord | None, changed: list[SessionRecord], alerts: list[AlertRecord]) -> None: ...
    def on_read(self, offsets: dict[TopicPartition, int]) -> None: ...
    def on_damaged(self, generation: str | None, finding: str) -> None: ...
    def on_unready(self) -> None: ...


class _Outputs(NamedTuple):
    generation: str | None  # none until a worker has run
    partitions: dict[TopicPartition, Place]


class Follower:
    """Reads the output topics into the store, and tells its audience what has changed."""

    def __init__(self, settings: Settings, audience: Audience) -> None:
        self._settings, self._audience = settings, audience
        self._topics = Topics.of(settings)
        self._feeds = {getattr(self._topics, feed).name: feed for feed in FEEDS}
        self._thread = ThreadPoolExecutor(1, "read-model")
        self._store: Store | None = None
        self._generation: str | None = None
        self._ready = False
        self._backoff = Backoff(0.5, 30)

    async def run(self) -> None:
        """Until it is cancelled. While Kafka is away, what was read stays on show."""
        outage = OutageLog(log.error)
        try:
            while True:
                try:
                    async with KafkaClient(
                        Cluster.of(self._settings), [self._topics.meta.name, *self._feeds]
                    ) as client:
                        await self._follow(client)
                except TROUBLE as error:
                    self._audience.failing_since = self._audience.failing_since or time.monotonic()
                    if isinstance(error, DamagedLog):
                        self._audience.on_damaged(self._generation, str(error))
                    log.info("the read model is waiting for Kafka: %s", describe(error))
                    await asyncio.sleep(0.5)
                except Failure as error:
                    self._withdraw()
                    outage.failing(str(error))
                    await asyncio.sleep(self._backoff.pause())
        finally:
            await self._close()
            self._thread.shutdown(wait=False)

    async def _follow(self, client: KafkaClient) -> None:
        """Returns when the topics or the file are no longer those that it began with."""
        outputs = await self._look(client)
        # Without the people, usage would show under the teams that they had when they sent it.
        if outputs is None or not self._audience.knows_people:
            self._withdraw()
            await asyncio.sleep(0.25)
            return
        if self._store and not (self._generation == outputs.generation and self._store.is_sound()):
            await self._close()
        self._generation = outputs.generation
        store = await self._in_thread(self._open)
        reader, behind, starts = PartitionReader(client), {}, {}
        for partition, place in outputs.partitions.items():
            start, end = await log_offset(client, partition, START), await log_offset(client, partition, END)
            if (offset := max(start, store.offsets.get(place, 0))) > end:
                if await client.all_agree_on_leader(partition):
                    store.discard()  # it holds records that Kafka has lost
                await asyncio.sleep(0.25)
                return
            reader.seek(partition, offset)
            starts[partition] = offset
            if offset < end:
                behind[place] = end
        if not behind:
            self._audience.failing_since = None
        if sum(end - store.offsets.get(place, 0) for place, end in behind.items()) > _MOST_RECORDS:
            self._withdraw()
        arrived: asyncio.Queue[tuple[Place, Batch]] = asyncio.Queue()
        taken = asyncio.Event()

        def tell_offsets() -> None:
            places = outputs.partitions
            self._audience.on_read({at: max(start, store.offsets.get(places[at], 0)) for at, start in starts.items()})

        tell_offsets()
        try:
            await until_one_ends(
                self._fetch(reader, outputs, arrived, taken),
                self._write(store, behind, arrived, taken, tell_offsets),
                self._watch(client, store, outputs),
            )
        finally:
            reader.close()

    async def _look(self, client: KafkaClient) -> _Outputs | None:
        """The current generation and its output partitions. None while the topics are being made."""
        await client.refresh()
        meta = await read_meta(client, self._topics) if client.partitions(self._topics.meta.name) else None
        if meta is None:
            return _Outputs(None, {})
        counts = {topic: client.partitions(topic) for topic in self._feeds}
        if meta.state != "ready" or not (counts[self._topics.stats.name] and counts[self._topics.usage.name]):
            return None
        places = {TopicPartition(topic, n): (self._feeds[topic], n) for topic in counts for n in range(counts[topic])}
        return _Outputs(meta.generation, places)

    async def _watch(self, client: KafkaClient, store: "Store", outputs: _Outputs) -> None:
        def tend() -> None:
            store.look_after()
            if self._ready:
                store.roll_up_quiet_week()

        while store.is_sound() and await self._look(client) == outputs:
            await asyncio.sleep(_LOOK_SECONDS if outputs.generation else 0.25)
            await self._in_thread(tend)

    async def _fetch(
        self,
        reader: PartitionReader,
        outputs: _Outputs,
        arrived: asyncio.Queue[tuple[Place, Batch]],
        taken: asyncio.Event,
    ) -> None:
        """Reads ahead while the last lot is being stored."""
        waiting = 0
        while True:
            fetched = await reader.poll()
            if arrived.empty():
                waiting = 0
            for partition, batch in fetched.items():
                if isinstance(batch, Exception):
                    raise batch
                arrived.put_nowait((outputs.partitions[partition], batch))
                waiting += batch.end - batch.start
            if waiting >= _MOST_RECORDS or arrived.qsize() >= _MOST_BATCHES:
                taken.clear()
                await taken.wait()

    async def _write(
        self,
        store: "Store",
        behind: dict[Place, int],
        arrived: asyncio.Queue[tuple[Place, Batch]],
        taken: asyncio.Event,
        tell_offsets: Callable[[], None],
    ) -> None:
        began = 0.0
        while True:
            if not self._ready and all(store.offsets.get(place, 0) >= end for place, end in behind.items()):
                await self._in_thread(store.settle)
                self._ready = True
                self._backoff.reset()
                self._audience.on_ready(store, self._generation)
            batches = [await arrived.get()]
            if self._ready:
                await asyncio.sleep(max(_GATHER_SECONDS, began + _TAKE_SECONDS - time.monotonic()))
            batches += [arrived.get_nowait() for _ in range(arrived.qsize())]
            taken.set()
            self._audience.failing_since = None
            began = time.monotonic()
            writing = asyncio.ensure_future(self._in_thread(lambda: self._store_batches(store, batches)))  # noqa: B023
            try:
                await asyncio.shield(writing)
            finally:  # the store takes them all the same, and that must not go untold
                news = await writing
                if self._ready:
                    self._audience.on_stored(*news)
                tell_offsets()

    def _store_batches(
        self, store: "Store", batches: list[tuple[Place, Batch]]
    ) -> tuple[FleetRecord | None, list[SessionRecord], list[AlertRecord]]:
        news = store.write(batches)
        fleet = FleetRecord.model_validate_json(news.fleet) if news.fleet else None
        changed = news.sessions() if self._ready and self._audience.wants_sessions() else []
        sessions = [relabelled_session(record, self._audience.labelling) for record in changed]
        return fleet, sessions, [AlertRecord.model_validate_json(record) for record in news.alerts()]

    def _open(self) -> "Store":
        from streams.serve.read_model.store import Store  # DuckDB is slow to import

        if self._store is None:
            folder = data_folder(self._settings.data_dir) / "read-model" / f"{self._settings.prefix}.d"
            self._store = Store(folder, self._generation, self._settings.relabel, self._audience.labelling.people)
        return self._store

    async def _close(self) -> None:
        def close() -> None:
            store, self._store = self._store, None
            if store:
                store.close()

        self._withdraw()
        await self._in_thread(close)

    def _withdraw(self) -> None:
        self._ready = False
        self._audience.on_unready()

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
