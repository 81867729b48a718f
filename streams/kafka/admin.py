"""Creates the topics that are missing, and refuses those that are unsafe."""

import asyncio
from collections.abc import Sequence

from aiokafka import TopicPartition, errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import CreateTopicsRequest, DeleteRecordsRequest, DescribeConfigsRequest

from streams.errors import Failure
from streams.kafka.client import REQUEST_SECONDS, Client, check
from streams.kafka.topics import Topic

_WAIT_MS = (REQUEST_SECONDS - 1) * 1000
_REFUSALS = (errors.InvalidConfigurationError, errors.PolicyViolationError, errors.InvalidTopicError)


async def missing(client: Client, topics: Sequence[Topic]) -> list[Topic]:
    client.topics.update(topic.name for topic in topics)
    await client.refresh()
    return [topic for topic in topics if not client.partitions(topic.name)]


async def ensure(client: Client, topics: Sequence[Topic], partitions: int, *, create: bool) -> None:
    """Afterwards the client knows the topics. Those that exist are left as they are."""
    if not (absent := await missing(client, topics)):
        return
    if not create:
        raise Failure(f"the topic {absent[0].name} does not exist, and create_topics is off")
    replicas = min(3, len(client.brokers))
    plans: list[tuple[object, ...]] = [
        (topic.name, 1 if topic.single else partitions, replicas, [], list(topic.config(replicas).items()))
        for topic in absent
    ]
    answer = await client.send(
        client.controller or client.brokers[min(client.brokers)], CreateTopicsRequest(plans, _WAIT_MS, False)
    )
    for name, code, reason in answer.topic_errors:
        if errors.for_code(code) in _REFUSALS:
            raise Failure(f"Kafka refuses to create the topic {name}: {reason}")
        if code != errors.TopicAlreadyExistsError.errno:
            check(code, f"create the topic {name}")
    async with asyncio.timeout(REQUEST_SECONDS):
        while await missing(client, topics):
            await asyncio.sleep(0.05)


async def refuse_unsafe(client: Client, topics: Sequence[Topic], events: Topic) -> None:
    partitions = client.partitions(events.name)
    resources = [(ConfigResourceType.TOPIC, topic.name, None) for topic in (*topics, events)]
    configs = {}
    for code, _, _, name, entries in (await client.ask(DescribeConfigsRequest(resources))).resources:
        check(code, f"describe the settings of the topic {name}")
        configs[name] = {entry[0]: entry[1] for entry in entries}
    # How long events are kept is their owner's choice. But they share keys, so compaction would drop most of them.
    if "compact" in configs[events.name].get("cleanup.policy", ""):
        raise Failure(f"the topic {events.name} needs {events.fault(configs[events.name])}")
    for topic in topics:
        has, needs = client.partitions(topic.name), 1 if topic.single else partitions
        if has != needs:
            raise Failure(f"the topic {topic.name} has {has} partitions and needs {needs}")
        if fault := topic.fault(configs[topic.name]):
            raise Failure(f"the topic {topic.name} needs {fault}")


async def trim(client: Client, partition: TopicPartition, before: int) -> None:
    request = DeleteRecordsRequest([(partition.topic, [(partition.partition, before)])], _WAIT_MS)
    answer = await client.send(client.leader(partition), request)
    check(answer.topics[0][1][0][2], f"delete records of the topic {partition.topic}")
