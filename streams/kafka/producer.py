"""Writes batches of records, each exactly once: on their own, or together in a transaction.

aiokafka's producer is not safe for transactions. It sends an unanswered EndTxn again, and the first can arrive late
and commit half of the next transaction (KAFKA-17754); it commits around a send that failed; and it retries for ever,
while its open transaction holds up every reader. Here a transaction's requests are sent again only when the broker
has answered that it is busy. After any error, throw the producer away.
"""

import asyncio
import contextlib
import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.protocol.produce import ProduceRequest, ProduceRequest_v8
from aiokafka.protocol.transaction import AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest

from streams.addresses import Address
from streams.errors import Failure
from streams.kafka.client import REQUEST_SECONDS, TRANSACTION, TROUBLE, KafkaClient, check
from streams.kafka.link import USUAL_TRANSACTION_SECONDS
from streams.kafka.outbox import Outbox
from streams.retrying import Backoff

_ALL_REPLICAS = -1
_WAIT_MS = REQUEST_SECONDS * 1000
_BUSY = (errors.ConcurrentTransactions.errno, errors.CoordinatorLoadInProgressError.errno)


class _ProduceRequest(ProduceRequest):  # type: ignore[misc]
    """Also speaks version 8, in whose answer a broker says why it refuses a batch."""


_ProduceRequest._CLASSES = (*ProduceRequest._CLASSES, ProduceRequest_v8)


class Producer:
    """Writes outboxes, one at a time. With a `transactional_id` use `commit`, and without one `send`."""

    def __init__(self, client: KafkaClient, transactional_id: str | None = None) -> None:
        self._client, self._name = client, transactional_id
        self._sequences: dict[TopicPartition, int] = defaultdict(int)

    async def start(self) -> None:
        """Fences every earlier producer with this transactional id, and settles its open transaction."""
        await self._client.refresh()
        if self._name is not None:
            self._coordinator = await self._client.coordinator(TRANSACTION, self._name)
        self._seconds = self._client.cluster.link.transaction_seconds
        while True:
            try:
                answer = await self._coordinate(InitProducerIdRequest(self._name, self._seconds * 1000))
                break
            except errors.InvalidTransactionTimeout:  # the broker does not say how long a time it allows
                if self._seconds <= USUAL_TRANSACTION_SECONDS:
                    raise Failure(f"Kafka needs a transaction.max.timeout.ms of {self._seconds} s or more") from None
                self._seconds = max(self._seconds // 2, USUAL_TRANSACTION_SECONDS)
        self._id, self._epoch = answer.producer_id, answer.producer_epoch

    async def send(self, outbox: Outbox, patience: float = math.inf) -> None:
        """Tries each batch again for `patience` seconds. It keeps its sequence number, so it is stored once."""
        await self._produce(outbox.batches(), functools.partial(self._store_in_the_end, patience))

    async def commit(self, outbox: Outbox) -> dict[TopicPartition, int]:
        """Returns the offset after the last record of each partition."""
        batches = outbox.batches()
        await self._client.wait_for_quota()  # not in the open transaction, where it would hold up the readers
        try:
            async with asyncio.timeout(self._seconds) as deadline:
                partitions = [(topic, [partition]) for topic, partition in batches]
                await self._coordinate(AddPartitionsToTxnRequest(self._name, self._id, self._epoch, partitions))
                ends = await self._produce(batches, self._store)
                await self._coordinate(EndTxnRequest(self._name, self._id, self._epoch, True))
        except TimeoutError:
            if not deadline.expired():
                raise
            self._client.cluster.link.note_slow_commit()
            raise TimeoutError(f"a commit took over {self._seconds} s, on a slow link or under a quota") from None
        return ends

    async def _coordinate(self, request: Any) -> Any:
        backoff, deadline = Backoff(0.005, 0.2), time.monotonic() + REQUEST_SECONDS
        while True:
            if self._name is None:
                answer, action = await self._client.ask(request), "write with an idempotent producer"
            else:
                answer = await self._client.send(self._coordinator, request)
                action = f"use the transactional id {self._name}"
            codes = _error_codes(answer, action)
            if not any(code in _BUSY for code, _ in codes) or time.monotonic() > deadline:
                for code, action in sorted(codes, key=lambda error: error[0] == errors.OperationNotAttempted.errno):
                    check(code, action)
                return answer
            await asyncio.sleep(backoff.pause())

    async def _produce(
        self, batches: dict[TopicPartition, list[tuple[Any, int]]], store: Callable[[dict[TopicPartition, bytes]], Any]
    ) -> dict[TopicPartition, int]:
        """In rounds, since a request takes one batch for each partition."""
        ends: dict[TopicPartition, int] = {}
        for turn in range(max(map(len, batches.values()), default=0)):
            due = {partition: queue[turn] for partition, queue in batches.items() if turn < len(queue)}
            starts = await store({partition: self._pack(partition, *batch) for partition, batch in due.items()})
            ends |= {partition: starts[partition] + count for partition, (_, count) in due.items()}
        return ends

    def _pack(self, partition: TopicPartition, builder: Any, count: int) -> bytes:
        builder.set_producer_state(self._id, self._epoch, self._sequences[partition])
        self._sequences[partition] = (self._sequences[partition] + count) % 2**31
        return bytes(builder.build())

    async def _store_in_the_end(
        self, patience: float, batches: dict[TopicPartition, bytes]
    ) -> dict[TopicPartition, int]:
        await self._client.wait_for_quota()
        deadline = time.monotonic() + patience
        while True:
            try:
                return await self._store(batches)
            except TROUBLE as error:
                if not getattr(error, "retriable", True) or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(0.2)
            with contextlib.suppress(*TROUBLE):
                await self._client.refresh()

    async def _store(self, batches: dict[TopicPartition, bytes]) -> dict[TopicPartition, int]:
        by_leader: dict[Address, list[Any]] = defaultdict(list)
        for partition, data in batches.items():
            by_leader[self._client.leader(partition)].append((partition.topic, [(partition.partition, data)]))
        sends = [
            self._client.send(leader, _ProduceRequest(self._name, _ALL_REPLICAS, _WAIT_MS, topics), waits=True)
            for leader, topics in by_leader.items()
        ]
        starts = {}
        for answer in [await sends[0]] if len(sends) == 1 else await asyncio.gather(*sends):
            for topic, partitions in answer.topics:
                for partition, code, offset, *rest in partitions:
                    if code:
                        check(code, f"write to the topic {topic}", _reason(code, rest))
                    starts[TopicPartition(topic, partition)] = offset
        return starts


def _reason(code: int, rest: list[Any]) -> str | None:
    """Why a batch was refused. From version 8, an answer ends with a reason for each bad record, and one for all."""
    if code == errors.InvalidTimestampError.errno:  # its text has the times, and so would differ at each attempt
        return "this machine's clock is too far from the broker's; set the one that is wrong"
    match rest:
        case [*_, [(_, str(reason)), *_], _] | [*_, str(reason)]:
            return reason
    return None


def _error_codes(answer: Any, action: str) -> list[tuple[int, str]]:
    if hasattr(answer, "error_code"):
        return [(answer.error_code, action)]
    by_topic = errors.TopicAuthorizationFailedError.errno
    return [
        (code, f"write to the topic {topic}" if code == by_topic else action)
        for topic, partitions in answer.errors
        for _, code in partitions
    ]
