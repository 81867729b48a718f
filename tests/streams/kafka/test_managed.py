"""Quotas, a slow link, SASL sessions and a service's rules, on a real broker that is set up so.

The product's waits are cut to a fraction here. `python -m tests.trial.managed` runs whole workers with the real ones.
"""

import asyncio
import random
import time

import pytest
from aiokafka import TopicPartition, errors
from aiokafka.protocol.group import HeartbeatRequest

from streams.errors import Failure
from streams.kafka import admin, client
from streams.kafka.client import KafkaClient, describe
from streams.kafka.cluster import Cluster
from streams.kafka.outbox import Outbox
from streams.kafka.producer import Producer
from streams.kafka.reader import read
from streams.kafka.topic import Topic
from streams.settings import Settings
from streams.worker.engine.group.member import MemberClient
from tests.support.managed_kafka import AUTH, managed_kafka
from tests.support.quotas import set_quotas
from tests.support.topic_changes import Owner

SESSION_SECONDS = 0.8


@pytest.fixture(scope="module")
def broker(jars, tmp_path_factory):
    settings = {"quota.window.num": 2, "transaction.max.timeout.ms": 300_000}
    with managed_kafka(tmp_path_factory.mktemp("managed"), round(SESSION_SECONDS * 1000), settings) as running:
        yield running


@pytest.fixture
def cluster(broker):
    return Cluster.of(Settings(kafka=broker.signed_in, kafka_auth=AUTH))


@pytest.fixture
def proxied(broker):
    yield Cluster(broker.proxied)
    broker.proxy.bytes_a_second, broker.proxy.delays = None, {}


@pytest.fixture
def run(cluster, prefix, monkeypatch):
    """Runs `action(client, partition)` on a new topic, with one second's patience for a request."""

    async def connected(action, keeps, cluster):
        async with KafkaClient(cluster) as patient:
            await admin.ensure(patient, [Topic(prefix, "a test's records", keeps)], 1, create=True)
            await write(patient, TopicPartition(prefix, 0), [b"first"])
        monkeypatch.setattr(client, "REQUEST_SECONDS", 1)
        async with KafkaClient(cluster, [prefix]) as hasty, asyncio.timeout(60):
            await hasty.refresh()
            await action(hasty, TopicPartition(prefix, 0))

    return lambda action, keeps="everything", on=cluster: asyncio.run(connected(action, keeps, on))


def noise(count, size):
    return [random.Random(number).randbytes(size) for number in range(count)]


def outbox_of(partition, values, *, transactional, key=b"key"):
    outbox = Outbox(transactional=transactional)
    for value in values:
        outbox.to(*partition).add(key, value)
    return outbox


async def write(kafka, partition, values, patience=30, key=b"key"):
    writer = Producer(kafka)
    while True:
        try:
            await writer.start()
            break
        except errors.CoordinatorLoadInProgressError:
            continue
    await writer.send(outbox_of(partition, values, transactional=False, key=key), patience)


async def values_from(kafka, partition, offset, count):
    values = []
    while len(values) < count:
        batch = await read(kafka, partition, offset, wait_ms=100)
        values, offset = values + [record.value for record in batch.records()], batch.end
    return values


def test_a_throttled_client_waits_and_goes_on(broker, run):
    """Each pause is longer than a request may take, and than a SASL session lasts."""
    values = noise(3, 300_000)

    async def action(kafka, partition):
        await asyncio.to_thread(set_quotas, broker.direct, producer_byte_rate=250_000, consumer_byte_rate=350_000)
        await write(kafka, partition, values, patience=0)
        assert await values_from(kafka, partition, 1, 3) == values
        assert kafka.cluster.link.fetch_bytes < 1 << 20

    try:
        run(action)
    finally:
        set_quotas(broker.direct)


def test_requests_outlast_their_timeout_on_a_slow_link_but_not_on_a_dead_one(broker, proxied, run):
    values = noise(1, 300_000)

    async def action(kafka, partition):
        broker.proxy.bytes_a_second = 250_000
        await write(kafka, partition, values, patience=0)
        assert await values_from(kafka, partition, 1, 1) == values
        await kafka.refresh()
        broker.proxy.delays = {broker.port: 5}
        with pytest.raises(TimeoutError):
            await read(kafka, partition, 0)

    run(action, on=proxied)


def test_a_commit_that_was_too_slow_gets_more_time(broker, proxied, run, prefix):
    values = noise(1, 300_000)

    async def action(kafka, partition):
        async def commit():
            while True:
                try:
                    await (writer := Producer(kafka, prefix)).start()
                    return await writer.commit(outbox_of(partition, values, transactional=True))
                except (errors.CoordinatorNotAvailableError, errors.NotCoordinatorError):
                    await asyncio.sleep(0.05)

        broker.proxy.bytes_a_second, kafka.cluster.link.transaction_seconds = 250_000, 1
        with pytest.raises(TimeoutError, match="a commit took over 1 s"):
            await commit()
        await commit()
        assert await values_from(kafka, partition, 1, 1) == values

    run(action, on=proxied)


def test_no_request_meets_the_end_of_a_sasl_session(cluster, run):
    async def action(kafka, partition):
        member = MemberClient(cluster, 7000)
        await member.bootstrap()
        try:
            end = time.monotonic() + 2 * SESSION_SECONDS
            while time.monotonic() < end:
                heartbeat = member.send(1, HeartbeatRequest("none", 1, "nobody"))
                await asyncio.gather(heartbeat, read(kafka, partition, 1, 50), read(kafka, partition, 1, 50))
        finally:
            await member.close()

    run(action)


def test_an_error_that_aiokafka_lacks_has_its_code_and_the_brokers_reason(run):
    async def action(kafka, partition):
        with pytest.raises(errors.KafkaError) as refused:
            await write(kafka, partition, [b"value"], key=None)
        assert describe(refused.value).startswith("[Error 87] InvalidRecord: could not write to the topic test-")
        assert "without key" in describe(refused.value)

    run(action, keeps="newest")


def test_a_fast_clock_is_named_as_the_cause(run, monkeypatch):
    async def action(kafka, partition):
        monkeypatch.setattr("streams.kafka.outbox.clock", lambda: round(time.time() + 400 * 86_400) * 1000)
        with pytest.raises(errors.InvalidTimestampError, match="this machine's clock"):
            await write(kafka, partition, [b"value"])

    run(action)


def test_topics_are_made_with_what_the_service_allows(broker, prefix, caplog):
    owner = Owner(broker.direct, prefix)
    assert owner.prepare().state == "ready"
    assert "no segment.bytes" in caplog.text
    kept = {"cleanup.policy": "compact", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "8388608"}
    assert kept.items() <= owner.config("sessions").items()
    with pytest.raises(Failure, match=r"forbidden\.\w+: names must begin with a team"):
        Owner(broker.direct, "forbidden").prepare()
