"""Makes the cluster ready for a worker: its topics, and a generation."""

import asyncio

from streams.errors import Failure
from streams.kafka import admin
from streams.kafka.client import Client
from streams.kafka.generation import Meta, read_meta, write_meta
from streams.kafka.topics import Topics

_RECOUNT = "`agenttally recount` builds everything again from the events"


async def prepare(client: Client, topics: Topics, partitions: int, *, create: bool) -> Meta:
    """`partitions` is for an events topic that is yet to be made."""
    await admin.ensure(client, [topics.events, topics.meta], partitions, create=create)
    partitions = client.partitions(topics.events.name)
    if (meta := await read_meta(client, topics)) is None:
        await admin.ensure(client, topics.derived, partitions, create=create)
        await admin.refuse_unsafe(client, [topics.meta, *topics.derived], topics.events)
        await write_meta(client, topics, Meta(events_topic=topics.events.name, partitions=partitions))
        return await prepare(client, topics, partitions, create=create)
    if meta.state == "ready":
        await refuse_changed(client, topics, meta)
        await admin.refuse_unsafe(client, [topics.meta, *topics.derived], topics.events)
    return meta


async def refuse_changed(client: Client, topics: Topics, meta: Meta) -> None:
    """Refuse what would make the stored figures wrong."""
    if meta.events_topic != topics.events.name:
        raise Failure(
            f"the prefix {topics.prefix} has counted {meta.events_topic}, not {topics.events.name}; {_RECOUNT}"
        )
    for _ in range(3):  # a broker may not have heard of a new topic yet
        if absent := await admin.missing(client, topics.all):
            problem = f"the topic {absent[0].name} was deleted"
        elif (now := client.partitions(topics.events.name)) != meta.partitions:
            problem = f"the topic {topics.events.name} has {now} partitions, and had {meta.partitions}"
        else:
            return
        await asyncio.sleep(1)
    if topics.meta in absent or await read_meta(client, topics) == meta:  # otherwise a recount is at work
        raise Failure(f"{problem}; {_RECOUNT}")
