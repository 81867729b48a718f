"""The private hooks of Faust and aiokafka that the worker uses, but for those in `group`.

Faust keeps the group, the agents, the tables and the life cycle. These classes replace its
per-message path with one event for each fetch, and its recovery and commit with those of `Partition`.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from faust.types.tuples import ConsumerMessage

from stats.rows import Rows
from streams.kafka.batch import Batch
from streams.kafka.client import TROUBLE
from streams.kafka.topic import Topic
from streams.tasks import stop
from streams.worker.engine.group.assignor import Assignor
from streams.worker.engine.group.member import MemberClient
from streams.worker.engine.group.placement import Role
from streams.worker.engine.partition import Host, Partition
from streams.worker.engine.stage import Job, Stage
from streams.worker.engine.standbys import Standby, keep_standbys

BatchStream: TypeAlias = faust.Stream  # each of its events is one fetch from one partition

_SESSION_SECONDS = 6  # how long a dead worker goes unnoticed; the least that brokers allow by default
_FINISH_SECONDS = 10


class Table(faust.Table):  # type: ignore[misc]
    """A Faust table whose reads and writes go to the partition being folded, and reach Kafka in its transaction."""

    sources: list[str]
    stage: Callable[[Job, int, Rows], Stage]
    data: Any = None

    @property
    def changelog_topic_name(self) -> str:
        return f"{self.app.conf.id}.{self.name}"

    def fed_by(self, topics: list[Topic], stage: Callable[[Job, int, Rows], Stage]) -> Any:
        """The channel of an agent whose batches this stage folds into the table."""
        self.sources, self.stage = [topic.name for topic in topics], stage
        return self.app.topic(*self.sources, schema=Batches(), acks=False)

    async def fold(self, source: TopicPartition, batch: Batch | Exception) -> None:
        """Updates the rows of the batch's partition, unless that has just gone to another worker."""
        if partition := self.app.tables.partitions.get(source):
            await partition.take(source, batch)

    @contextlib.contextmanager
    def at(self, rows: Rows) -> Iterator[None]:
        """Points the table at one partition's rows. Nothing may be awaited inside the block."""
        self.data, self.get, self.seal, self.scan = rows, rows.get, rows.seal, rows.scan
        try:
            yield
        finally:
            self.data = None
            del self.get, self.seal, self.scan

    def on_key_set(self, key: bytes, value: bytes) -> None:
        """Does nothing. Faust would send the row to the changelog at once, outside our transaction."""

    def __bool__(self) -> bool:
        return True


class Tables(faust.tables.TableManager):  # type: ignore[misc]
    """Opens and closes the tables' partitions. Those that stay ours keep running through a rebalance."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.partitions: dict[TopicPartition, Partition] = {}  # by each of their sources
        self.generation = -1
        self._standbys: asyncio.Task[None] | None = None

    async def on_start(self) -> None:
        self._tables_finalized.set()
        self._tables_registered.set()

    async def on_stop(self) -> None:
        await self.app._fetcher.stop()

    async def wait_until_recovery_completed(self) -> bool:
        return False

    async def stop_standbys(self) -> None:
        if self._standbys:
            await stop(self._standbys)

    async def close_partitions(self, keep: set[Any], patience: float) -> None:
        closing = {partition for partition in self.partitions.values() if not keep.issuperset(partition.sources)}
        self.partitions = {source: kept for source, kept in self.partitions.items() if kept not in closing}
        await asyncio.gather(*(partition.close(patience) for partition in closing))

    async def on_rebalance(self, assigned: set[TP], revoked: set[TP], new: set[TP], generation_id: int = 0) -> None:
        await self.stop_standbys()
        await self.close_partitions(assigned, patience=0)
        self.generation = generation_id
        for partition in set(self.partitions.values()):
            partition.pause()  # Faust drops the batches that are under way
        for table in self.values():
            for number in {number for _, number in assigned}:
                sources = [TopicPartition(topic, number) for topic in table.sources]
                if assigned.issuperset(sources) and sources[0] not in self.partitions and not self.app.leaving:
                    self.partitions |= dict.fromkeys(sources, Partition(self.app.host, table, number))
        self.app.consumer.resume_partitions(assigned)
        self.app.flow_control.resume()
        self.app.consumer.resume_flow()
        self.app.on_rebalance_end()
        if not self.app.leaving:
            await self._keep_caches(self.app.host, self.app.assignor.roles)
        await self.app._fetcher.maybe_start()

    async def _keep_caches(self, host: Host, roles: dict[str, Role]) -> None:
        """Starts the standbys, and removes the caches that are neither theirs nor those of our own partitions."""
        standbys = {
            (name, number): Standby(
                TopicPartition(self[name].changelog_topic_name, number),
                host.row_cache.store(name, number),
                is_warm=number in role.warm_standbys,
            )
            for name, role in roles.items()
            for number in role.warm_standbys + role.cold_standbys
        }
        host.status.note_standbys({shard: standby.store.is_warm for shard, standby in standbys.items()})
        host.status.waiting = None
        self._standbys = asyncio.create_task(keep_standbys(host, standbys)) if standbys else None
        await host.row_cache.keep_only({*standbys, *((name, n) for name, role in roles.items() for n in role.owned)})


class Membership(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    """aiokafka's consumer, in Faust's thread, is our member of the group. It fetches nothing."""

    def _create_worker_consumer(self, transport: Any) -> Any:
        request_timeout_ms = (_SESSION_SECONDS + 1) * 1000  # a join is answered when the slowest member has come
        consumer = AIOKafkaConsumer(
            group_id=self.app.conf.id,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            session_timeout_ms=_SESSION_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=_SESSION_SECONDS * 1000,
            request_timeout_ms=request_timeout_ms,
            max_poll_interval_ms=60_000,
            consumer_timeout_ms=60_000,
            retry_backoff_ms=250,
        )
        consumer._client = MemberClient(self.app.host.cluster, request_timeout_ms)  # it makes every connection
        return consumer

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        for source in self._consumer.assignment():
            self._consumer.seek(source, 0)
            self._consumer.pause(source)
        await super().on_partitions_assigned(assigned, generation_id)

    async def on_thread_stop(self) -> None:
        with contextlib.suppress(*TROUBLE):
            async with asyncio.timeout(2):  # leaving the group is a courtesy, and Kafka may be away
                await super().on_thread_stop()

    def on_crash(self, *_: Any, **__: Any) -> None:
        """Faust would print a traceback; the error reaches whoever started the app."""

    def _start_thread(self) -> None:
        with contextlib.suppress(*TROUBLE):  # and so would the thread, if its first connection fails
            super()._start_thread()

    def verify_event_path(self, now: float, tp: TP) -> None:
        pass

    def member_id(self) -> str:
        return str(self._consumer._coordinator.member_id)

    def rejoin(self) -> None:
        self.thread_loop.call_soon_threadsafe(self._consumer._coordinator.request_rejoin)

    async def keep_up(self) -> None:
        """Tells aiokafka that the main loop is alive, and raises what went wrong in the group."""
        await self.call_thread(self._keep_up)

    def _keep_up(self) -> None:
        with self._consumer._subscription.fetch_context():
            self._consumer._coordinator.check_errors()


class Consumer(driver.Consumer):  # type: ignore[misc]
    """Hands Faust whole fetches from our own reader."""

    def _new_consumer_thread(self) -> Membership:
        return Membership(self, loop=self.loop, beacon=self.beacon)

    async def _wait_next_records(self, timeout: float) -> tuple[Any, None]:
        fetched = await self.app.host.reader.poll()
        return {TP(*source): [batch] for source, batch in fetched.items()}, None

    def _to_message(self, tp: TP, batch: Any) -> Any:
        # A constant offset keeps Faust's own bookkeeping of offsets out of the way.
        generation = self.app.consumer_generation_id
        return ConsumerMessage(*tp, 0, 0.0, 0, [], None, batch, None, 0, 0, tp, generation_id=generation)

    def highwater(self, tp: TP) -> int:
        return 0

    def on_buffer_full(self, tp: TP) -> None:
        """A full queue holds up the fetcher, which is all the back pressure that is needed."""

    async def seek_to_committed(self) -> dict[TP, int]:
        return {}  # the cursors in the table decide, not the group's offsets

    def close(self) -> None:
        """Faust would close the member's connections from the wrong thread."""


class Transport(driver.Transport):  # type: ignore[misc]
    Consumer = Consumer


class Batches(faust.Schema):  # type: ignore[misc]
    """A schema that leaves a fetch as it is."""

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class App(faust.App):  # type: ignore[misc]
    """The Faust app, with the parts above in place of Faust's own."""

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
        enable_kafka_producer = False  # each partition has its own
        enable_web = False  # it would show every table to anyone
        enable_sensors = False

    def __init__(self, host: Host) -> None:
        self.host, self.leaving = host, False
        super().__init__(
            host.job.topics.group,
            loop=asyncio.get_running_loop(),
            Table=Table,
            TableManager=Tables,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            PartitionAssignor=Assignor,
            stream_buffer_maxsize=2,
            stream_wait_empty=False,
            broker_commit_interval=3600,
        )

    @property
    def membership(self) -> Membership:
        thread: Membership = self.consumer._thread
        return thread

    def crash_reason(self) -> BaseException | None:
        reason: BaseException | None = self._crash_reason
        return reason

    async def finish_commits(self) -> None:
        self.leaving = True
        await self.tables.stop_standbys()
        await self.tables.close_partitions(keep=set(), patience=_FINISH_SECONDS)

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        """Faust would stop all partitions until the slowest member has joined. Ours go on: a new owner fences them."""

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Faust stores nothing."""
