"""Reads committed records, a whole fetch at a time. Every consumer of ours uses it.

aiokafka's own reader makes an object of each record, and with `read_committed` it raises on the empty control
batch that compaction leaves behind.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from streams.addresses import Address
from streams.errors import Failure
from streams.kafka.batch import Batch
from streams.kafka.client import TROUBLE, KafkaClient, check
from streams.kafka.wire.unpacking import bounded

START, END = -2, -1

_READ_COMMITTED = 1
_WAIT_MS = 500
_USUAL_GAP = 0.025  # between fetches when caught up, or a trickle of events would cost a fetch each
_SHORTEST_WAIT = 0.125  # a fetch that could wait no longer for records is not worth its cost
_TIMER_ERROR = 0.002
_THROTTLED_SECONDS = 60
_LEADERS_SECONDS = 3  # a deposed leader reports no error: it only has nothing new


class DamagedLog(errors.CorruptRecordException):  # type: ignore[misc]
    """The batch at an offset cannot be read: its bytes have changed on the broker's disk, or on the way."""

    def __init__(self, partition: TopicPartition, offset: int) -> None:
        super().__init__()
        self.partition, self.offset = partition, offset

    def __str__(self) -> str:
        return f"{self.partition.topic}[{self.partition.partition}] is damaged at offset {self.offset}"


def next_tick(after: float, gap: float) -> float:
    """Ticks are the multiples of a gap on the monotonic clock. So all that keep one gap act together."""
    return (after // gap + 1) * gap


class PartitionReader:
    """Follows partitions, with one fetch under way at each leader.

    After a fetch that has brought records, each partition that is caught up rests until its next tick.
    """

    def __init__(self, client: KafkaClient) -> None:
        self.client = client
        self._positions: dict[TopicPartition, int] = {}
        self._fetches: dict[Address, asyncio.Task[None]] = {}
        self._gaps: dict[TopicPartition, float] = {}
        self._due: dict[TopicPartition, float] = {}  # those of a fetch that brought nothing are idle, and not in here
        self._fetched: dict[TopicPartition, Batch | Exception] = {}
        self._news = asyncio.Event()
        self._refresh: asyncio.Task[None] | None = None
        self._refreshed = 0.0

    def seek(self, partition: TopicPartition, offset: int) -> None:
        self.drop(partition)
        self._positions[partition], self._due[partition] = offset, 0
        self.client.topics.add(partition.topic)
        self._news.set()

    def pace(self, partition: TopicPartition, gap: float) -> None:
        """Sets the seconds between its ticks, for a caller that has no use for its records any sooner."""
        self._gaps[partition] = gap

    def drop(self, partition: TopicPartition) -> None:
        for held in (self._positions, self._fetched, self._gaps, self._due):
            held.pop(partition, None)

    def close(self) -> None:
        for task in (*self._fetches.values(), self._refresh):
            if task:
                task.cancel()
        self.client.close()

    async def poll(self) -> dict[TopicPartition, Batch | Exception]:
        """What has come, which may be nothing. A partition that fails is dropped until it is sought again."""
        if not self._fetched:
            self._news.clear()
            self._start_fetches()
            await self._news.wait()
        fetched, self._fetched = self._fetched, {}
        self._start_fetches()
        return fetched

    def _start_fetches(self) -> None:
        wanted: dict[Address, dict[TopicPartition, int]] = defaultdict(dict)
        leaderless = []
        for partition, offset in self._positions.items():
            try:
                wanted[self.client.leader(partition)][partition] = offset
            except errors.KafkaError:
                leaderless.append(partition)
        due = self._positions and time.monotonic() - self._refreshed > _LEADERS_SECONDS
        if (leaderless or due) and self._refresh is None:
            self._refresh = asyncio.create_task(self._find_leaders(leaderless))
        for leader in wanted.keys() - self._fetches.keys():
            self._fetches[leader] = asyncio.create_task(self._fetch(leader, wanted[leader]))

    async def _find_leaders(self, leaderless: list[TopicPartition]) -> None:
        try:
            await self.client.refresh()
            for partition in leaderless:
                self.client.leader(partition)
        except (Failure, *TROUBLE) as error:
            for partition in leaderless:
                self._fail(partition, error)
        self._refresh, self._refreshed = None, time.monotonic()
        self._news.set()

    async def _fetch(self, leader: Address, offsets: dict[TopicPartition, int]) -> None:
        offsets, wait_ms = await self._when_due(offsets)
        try:
            answers = await _fetch(self.client, leader, offsets, wait_ms)
        except Exception as error:
            answers = dict.fromkeys(offsets, error)
        now = time.monotonic() + _TIMER_ERROR
        has_news = any(isinstance(answer, Batch) and answer.end > answer.start for answer in answers.values())
        for partition, answer in answers.items():
            if self._positions.get(partition) != offsets[partition] or partition in self._fetched:
                continue
            if isinstance(answer, Exception):
                self._fail(partition, answer)
                continue
            if answer.end < answer.log_end:
                self._due[partition] = 0
            elif has_news:
                self._due[partition] = next_tick(now, self._gaps.get(partition, _USUAL_GAP))
            else:
                self._due.pop(partition, None)
            if answer.end > answer.start:
                if answer.end < answer.log_end:
                    # The broker fills its answer in the order asked, so one with a backlog goes to the back.
                    del self._positions[partition]
                self._positions[partition], self._fetched[partition] = answer.end, answer
        del self._fetches[leader]
        self._news.set()

    async def _when_due(self, offsets: dict[TopicPartition, int]) -> tuple[dict[TopicPartition, int], int]:
        """Waits until a fetch is due. Returns its partitions, and how long the broker may wait for their records."""
        now, dues = time.monotonic(), {partition: self._due.get(partition) for partition in offsets}
        first = min((due for due in dues.values() if due is not None), default=now)
        if first > now and (first - now <= _SHORTEST_WAIT or None not in dues.values()):
            await asyncio.sleep(first - now)
            now = max(first, time.monotonic())
        resting = {partition: due for partition, due in dues.items() if due and due > now + _TIMER_ERROR}
        wait_ms = min([_WAIT_MS, *(round(1000 * (due - now)) for due in resting.values())])
        return {partition: offset for partition, offset in offsets.items() if partition not in resting}, wait_ms

    def _fail(self, partition: TopicPartition, error: Exception) -> None:
        if self._positions.pop(partition, None) is not None:
            self._fetched[partition] = error
        self._refreshed = 0.0


async def read(client: KafkaClient, partition: TopicPartition, offset: int, wait_ms: int = 0) -> Batch:
    """One fetch from one partition."""
    answer = (await _fetch(client, client.leader(partition), {partition: offset}, wait_ms))[partition]
    if isinstance(answer, Exception):
        raise answer
    return answer


async def log_offset(client: KafkaClient, partition: TopicPartition, which: int) -> int:
    """The log's START, or its END with open transactions included. A deposed leader gives a stale answer."""
    return (await log_offsets(client, [partition], which))[partition]


async def log_offsets(
    client: KafkaClient, partitions: Iterable[TopicPartition], which: int
) -> dict[TopicPartition, int]:
    """With one request for each leader and topic."""
    wanted, offsets = defaultdict(list), {}
    for partition in partitions:
        wanted[client.leader(partition), partition.topic].append((partition.partition, which))
    for (leader, topic), numbers in wanted.items():
        answer = await client.send(leader, OffsetRequest(-1, 0, [(topic, numbers)]))
        for number, code, _, offset, *_ in answer.topics[0][1]:
            check(code, f"describe the topic {topic}")
            offsets[TopicPartition(topic, number)] = offset
    return offsets


async def _fetch(
    client: KafkaClient, leader: Address, offsets: Mapping[TopicPartition, int], wait_ms: int
) -> dict[TopicPartition, Batch | Exception]:
    answers: dict[TopicPartition, Batch | Exception] = {}
    for topic, partitions in await _request(client, leader, offsets, wait_ms):
        for number, code, _, stable_end, *rest in partitions:
            partition = TopicPartition(topic, number)
            # What follows the stable end differs between versions of the answer, but has only one list.
            aborted = next((part for part in rest if isinstance(part, list)), [])
            try:
                check(code, f"read the topic {topic}")
                answers[partition] = _committed(rest[-1] or b"", aborted, offsets[partition], stable_end)
            except errors.CorruptRecordException:
                answers[partition] = DamagedLog(partition, offsets[partition])
            except (Failure, errors.KafkaError) as error:
                answers[partition] = error
    return answers


async def _request(client: KafkaClient, leader: Address, offsets: Mapping[TopicPartition, int], wait_ms: int) -> Any:
    """The topics of the first answer that has any. A broker answers a client over its quota with none."""
    link, first = client.cluster.link, time.monotonic()
    while True:
        size, began = link.fetch_bytes, time.monotonic()
        wanted = [(topic, [(number, offset, size)]) for (topic, number), offset in offsets.items()]
        answer = await client.send(leader, FetchRequest(wait_ms, 1, size, _READ_COMMITTED, wanted), waits=wait_ms > 0)
        check(getattr(answer, "error_code", 0), "fetch records")
        if answer.topics:
            received = sum(len(partition[-1] or b"") for _, partitions in answer.topics for partition in partitions)
            link.note_fetch(size, received, time.monotonic() - began)
            return answer.topics
        link.note_throttled_fetch(size)
        if time.monotonic() - first + answer.throttle_time_ms / 1000 > _THROTTLED_SECONDS:
            raise TimeoutError("Kafka's quota consumer_byte_rate is too low to let the next batch through")


def _committed(data: bytes, aborted: list[tuple[int, int]], start: int, log_end: int) -> Batch:
    batches: Any = MemoryRecords(data)
    coming = sorted(aborted, key=lambda transaction: transaction[1], reverse=True)
    aborting: set[int] = set()
    packed, end, gap, after = [], start, None, 0
    try:
        while batches.has_next():
            batch = batches.next_batch()
            at, after = after, after + 12 + int.from_bytes(data[after + 8 : after + 12])  # its offset, size and rest
            # The checksum leaves out a batch's offset, so that is checked by its order.
            if not batch.validate_crc() or start < end > batch.base_offset:
                raise errors.CorruptRecordException
            if gap is None and batch.base_offset > end:
                gap = end
            while coming and coming[-1][1] < batch.next_offset:
                aborting.add(coming.pop()[0])
            if batch.is_control_batch:
                if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in batch):
                    aborting.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in aborting):
                packed.append(bounded(batch, data, at, after))
            end = max(end, batch.next_offset)
    except errors.CorruptRecordException:
        # What comes before is given first, so that the error names the offset of the damage.
        if (sound := Batch(start, end, log_end, packed, gap).before_gap()).end > start:
            return sound
        raise
    return Batch(start, end, log_end, packed, gap)
