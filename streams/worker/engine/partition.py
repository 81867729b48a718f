"""Keeps one partition of a table going: a new ownership after each failure, for as long as it is ours."""

import asyncio
import logging
from typing import Protocol

from aiokafka import TopicPartition, errors
from msgspec.structs import replace

from streams.errors import Damaged, Failure
from streams.kafka.batch import Batch
from streams.kafka.client import TROUBLE, KafkaClient, describe
from streams.kafka.cluster import Cluster
from streams.kafka.reader import DamagedLog, PartitionReader
from streams.retrying import Backoff
from streams.topics.progress import NO_REVISION, Applied
from streams.worker.engine.cache import CacheDamaged, RowCache
from streams.worker.engine.commit import Assignment, Ownership, Superseded
from streams.worker.engine.cursor import Cursor, Gap, LogLost, Unreadable
from streams.worker.engine.stage import Job, StagedTable
from streams.worker.health.status import Counts, PartitionStatus, WorkerStatus

log = logging.getLogger(__name__)

_TIMES_TO_BELIEVE = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0
# Beside what aiokafka calls retriable. A transaction stays busy while its coordinator waits for a frozen broker.
_PASSING = (OSError, errors.ConcurrentTransactions)


class Host(Protocol):
    """What a partition needs of its worker."""

    job: Job
    cluster: Cluster
    reader: PartitionReader
    row_cache: RowCache
    status: WorkerStatus

    async def is_member(self, client: KafkaClient) -> bool:
        """Whether the group confirms that the assignment we have is the current one."""

    def rebalance(self) -> None:
        """Has the group place the partitions again, since a cache has become warm or was lost."""

    def end(self, reason: Exception) -> None: ...


class Partition:
    """Runs the ownerships of one partition, and listens to them to keep its status."""

    def __init__(self, host: Host, table: StagedTable, number: int) -> None:
        self.host, self.table = host, table
        self.changelog = TopicPartition(table.changelog_topic_name, number)
        self.sources = [TopicPartition(topic, number) for topic in table.sources]
        store = host.row_cache.store(table.name, number)
        self._assignment = Assignment(host.job, table, self.changelog, self.sources, host.reader, store)
        self.published: dict[TopicPartition, Cursor] = {}  # up to which the outputs are whole
        self.applied = Applied(host.job.meta.generation, NO_REVISION)
        self._status = host.status.partitions[table.name, number] = PartitionStatus()
        self._ownership: Ownership | None = None
        self._backoff = Backoff(_FIRST_PAUSE, _LONGEST_PAUSE)  # reset by any sign of health
        self._last_failure, self._repeats = "", 0
        self._task = asyncio.create_task(self._run())

    async def take(self, source: TopicPartition, batch: Batch | Exception) -> None:
        if self._ownership:
            await self._ownership.take(source, batch)

    def wake(self) -> None:
        if self._ownership:
            self._ownership.wake()

    def pause(self) -> None:
        if self._ownership:
            self._ownership.pause()

    async def close(self, patience: float = 0) -> None:
        """With patience, what is folded is committed first."""
        if patience and self._ownership and self._status.open:
            self._ownership.finish()
            await asyncio.wait([self._task], timeout=patience)
        self._task.cancel()
        await asyncio.wait([self._task])
        del self.host.status.partitions[self.table.name, self.changelog.partition]

    def on_reading(self) -> None:
        self._status.note_open()

    def on_restored(self, cursors: dict[TopicPartition, Cursor]) -> None:
        self._assignment.store.is_warm = True
        self._status.committed = {source: cursor.offset for source, cursor in cursors.items()}

    def on_commit(self, cursors: dict[TopicPartition, Cursor], counts: Counts, seconds: float) -> None:
        self._recover()
        self.on_restored(cursors)
        self.host.status.add_commit(counts, seconds)

    def on_published(self, cursors: dict[TopicPartition, Cursor], revision: int | None) -> None:
        self.published, at = cursors, self.applied
        self.applied = replace(at, steps=at.steps + 1) if revision is None else replace(at, revision=revision)

    def on_idle(self) -> None:
        """Staying open for a while shows that all is in order, as a commit does."""
        self._recover()

    def _recover(self) -> None:
        self._backoff.reset()
        self._repeats, self._last_failure, self._status.stuck = 0, "", None

    async def _run(self) -> None:
        job = self.host.job
        topics = [*(topic.name for topic in job.topics.all), *(job.added.topic_names if job.added else ())]
        try:
            while True:
                async with KafkaClient(self.host.cluster, topics) as client:
                    try:
                        # Without this, a worker that is cut off from the group would keep fencing its successor.
                        if not self._backoff.failures or await self.host.is_member(client):
                            self._ownership = Ownership(self._assignment, client, self)
                            return await self._ownership.run()
                    except (Failure, Superseded):
                        raise
                    except Exception as error:
                        await self._judge(error, client)
                await asyncio.sleep(self._backoff.pause())
        except Exception as error:
            self.host.end(error)

    async def _judge(self, error: Exception, client: KafkaClient) -> None:
        """Count and report a failure. Raises Failure if trying again cannot help."""
        is_kafkas, is_damage = isinstance(error, (LogLost, *TROUBLE)), isinstance(error, CacheDamaged)
        failure, is_bug = str(error) if is_damage else describe(error), not (is_kafkas or is_damage)
        self._repeats = self._repeats + 1 if failure == self._last_failure else 1
        self.host.status.restarts += self._status.open
        self._ownership, self._last_failure = None, failure
        self._status.note_failure(failure, is_kafkas=is_kafkas)
        if is_damage:
            self.host.rebalance()  # a standby can go on sooner than the changelog is read
        if self._repeats == 1:
            level = logging.ERROR if is_bug else logging.INFO
            log.log(level, "%s[%d] starts over: %s", *self.changelog, failure, exc_info=error if is_bug else None)
        if self._repeats < _TIMES_TO_BELIEVE:
            return
        if isinstance(error, LogLost | DamagedLog):
            if await client.all_agree_on_leader(error.partition):
                raise self._way_forward(error)
        elif not isinstance(error, _PASSING) and not getattr(error, "retriable", False):
            if self._status.stuck is None:
                log.error("%s[%d] is stuck: %s", *self.changelog, failure)
            self._status.stuck = failure

    def _way_forward(self, error: LogLost | DamagedLog) -> Failure:
        of_events = error.partition.topic == self.host.job.topics.events.name
        if of_events and isinstance(error, Gap) and not isinstance(error, Unreadable):
            return Failure(f"{error}; `agenttally worker --accept-gap` goes on without them")
        if of_events and isinstance(error, Unreadable):
            return Damaged(f"{error}, which `agenttally worker --accept-gap` would pass over", of_events=True)
        return Damaged(str(error), of_events=of_events)
