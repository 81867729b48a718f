"""When a reader fetches."""

import asyncio
import time

from aiokafka import TopicPartition

from streams.kafka import reader as module
from streams.kafka.reader import PartitionReader
from tests.support.stock_client import create_topic, produce
from tests.support.topic_changes import Owner

NEVER = 10**9  # a gap whose next tick does not come during a test


def follow(kafka, prefix, scenario):
    """Runs `scenario(reader, send, take)`. `take` gives the keys of the next batches, or None after its seconds."""
    for topic in "ab":
        create_topic(kafka, f"{prefix}.{topic}", 1)

    async def send(topic, key):
        await asyncio.to_thread(produce, kafka, f"{prefix}.{topic}", [(key, b"")])

    async def run(client):
        reader = PartitionReader(client)

        async def take(seconds=30):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                if fetched := await reader.poll():
                    return [record.key for batch in fetched.values() for record in batch.records()]
            return None

        try:
            await scenario(reader, send, take)
        finally:
            reader.close()

    Owner(kafka, prefix).call(run)


def test_a_partition_rests_until_its_tick_and_holds_up_no_other(kafka, prefix, monkeypatch):
    fetches, fetch = [], module._fetch
    monkeypatch.setattr(module, "_fetch", lambda *request: fetches.append(request) or fetch(*request))
    paced, other = TopicPartition(f"{prefix}.a", 0), TopicPartition(f"{prefix}.b", 0)

    async def scenario(reader, send, take):
        reader.seek(paced, 0)
        reader.seek(other, 0)
        reader.pace(paced, NEVER)
        await send("a", b"first")
        assert await take() == [b"first"]
        await send("a", b"waits")
        await send("b", b"passes")
        assert await take() == [b"passes"]
        fetches.clear()
        assert await take(1) is None
        assert 0 < len(fetches) < 10  # the idle one waits at the broker
        reader.seek(paced, 1)
        assert await take() == [b"waits"]

    follow(kafka, prefix, scenario)
