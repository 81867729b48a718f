"""Keeps one partition of a table going: turn after turn, for as long as it is ours."""

import asyncio
import logging
from typing import TYPE_CHECKING, Protocol

from aiokafka import TopicPartition, errors

from streams.errors import Failure
from streams.kafka.client import TROUBLE, Client, describe
from streams.kafka.cluster import Cluster
from streams.kafka.reader import Batch, Reader
from streams.worker.cache import RowCache
from streams.worker.commit import Superseded, Turn
from streams.worker.cursor import Cursor, Gap, LogLost
from streams.worker.stage import Job
from streams.worker.status import Counts, PartitionStatus, Status

if TYPE_CHECKING:
    from streams.worker.seam import Table

log = logging.getLogger(__name__)

_TIMES_TO_BELIEVE = 3
_LONGEST_PAUSE = 1.0
# Beside what aiokafka calls retriable. A transaction stays busy while its coordinator waits for a frozen broker.
_PASSING = (OSError, errors.ConcurrentTransactions)


class Host(Protocol):
    """What a partition needs of its worker."""

    job: Job
    cluster: Cluster
    reader: Reader
    row_cache: RowCache
    status: Status

    async def is_member(self, client: Client) -> bool:
        """Whether the group confirms that the assignment we have is the current one."""

    def end(self, reason: Exception) -> None: ...


class Partition:
    def __init__(self, host: Host, table: "Table", number: int) -> None:
        self.host, self.table = host, table
        self.changelog = TopicPartition(table.changelog_topic_name, number)
        self.sources = [TopicPartition(topic, number) for topic in table.sources]
        self.shelf = host.row_cache.shelf(table.name, number)
        self.committed: dict[TopicPartition, Cursor] = {}
        self._status = host.status.partitions[table.name, number] = PartitionStatus()
        self._turn: Turn | None = None
        self._failures = 0  # since the last sign of health
        self._last_failure, self._repeats = "", 0
        self._task = asyncio.create_task(self._run())

    async def take(self, source: TopicPartition, batch: Batch | Exception) -> None:
        if self._turn:
            await self._turn.take(source, batch)

    def displace(self) -> None:
        if self._turn:
            self._turn.displace()

    async def close(self, patience: float = 0) -> None:
        """With patience, what is folded is committed first."""
        if patience and self._turn and self._status.open:
            self._turn.finish()
            await asyncio.wait([self._task], timeout=patience)
        self._task.cancel()
        await asyncio.wait([self._task])
        del self.host.status.partitions[self.table.name, self.changelog.partition]

    def opened(self) -> None:
        self._status.open, self._status.trouble = True, None

    def note_cursors(self, cursors: dict[TopicPartition, Cursor]) -> None:
        self._status.committed = {source: cursor.offset for source, cursor in cursors.items()}

    def note_commit(self, cursors: dict[TopicPartition, Cursor], counts: Counts, seconds: float) -> None:
        self.committed = cursors
        self._recover()
        self.note_cursors(cursors)
        self.host.status.add_commit(counts, seconds)

    def note_idle(self) -> None:
        """Open for a while with nothing to commit, which shows as well as a commit that all is in order."""
        self._recover()

    def _recover(self) -> None:
        self._failures, self._repeats, self._last_failure, self._status.stuck = 0, 0, "", None

    async def _run(self) -> None:
        try:
            while True:
                async with Client(self.host.cluster, [topic.name for topic in self.host.job.topics.all]) as client:
                    try:
                        # Without this, a worker that is cut off from the group would keep fencing its successor.
                        if not self._failures or await self.host.is_member(client):
                            self._turn = Turn(self, client)
                            return await self._turn.run()
                    except (Failure, Superseded):
                        raise
                    except Exception as error:
                        await self._judge(error, client)
                await asyncio.sleep(min(_LONGEST_PAUSE, 0.1 * self._failures))
        except Exception as error:
            self.host.end(error)

    async def _judge(self, error: Exception, client: Client) -> None:
        """Count and report a failure. Raises Failure if trying again cannot help."""
        failure, is_bug = describe(error), not isinstance(error, (LogLost, *TROUBLE))
        self._failures += 1
        self._repeats = self._repeats + 1 if failure == self._last_failure else 1
        self.host.status.restarts += self._status.open
        self._turn, self._last_failure, self._status.open, self._status.trouble = None, failure, False, failure
        if self._repeats == 1:
            level = logging.ERROR if is_bug else logging.INFO
            log.log(level, "%s[%d] starts over: %s", *self.changelog, failure, exc_info=error if is_bug else None)
        if self._repeats < _TIMES_TO_BELIEVE:
            return
        if isinstance(error, LogLost):
            if await client.all_agree_on_leader(error.partition):
                raise Failure(f"{error}; {self._way_forward(error)}")
        elif not isinstance(error, _PASSING) and not getattr(error, "retriable", False):
            if self._status.stuck is None:
                log.error("%s[%d] is stuck: %s", *self.changelog, failure)
            self._status.stuck = failure

    def _way_forward(self, error: LogLost) -> str:
        if isinstance(error, Gap) and error.partition.topic == self.host.job.topics.events.name:
            return "`agenttally worker --accept-gap` goes on without them"
        return "`agenttally recount` builds everything again from the events that are there now"
