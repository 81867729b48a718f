"""Runs the user's file against the worker's app, and hands the counted events to its agents."""

import asyncio
import inspect
import runpy
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from stats.events.decoder import Event, decode_checked, encode_event
from stats.rows import Rows
from streams.errors import Failure, WrongCall
from streams.kafka import admin
from streams.kafka.client import KafkaClient
from streams.kafka.outbox import Outbox
from streams.kafka.topic import Topic
from streams.worker.engine.cache import CacheDamaged
from streams.worker.extension.agents import AddedAgent, CountedEvents
from streams.worker.extension.delivery import Delivery, refusal
from streams.worker.extension.writes import AddedTable, AddedTopic

_Function = Callable[[Any], Awaitable[None]]
_UNSUPPORTED = ("GlobalTable", "SetTable", "SetGlobalTable", "page", "table_route", "channel")


class Extension:
    """What one file adds to one run of the app. An agent that fails ends the worker, with nothing of it committed."""

    def __init__(self, file: Path, *, create_topics: bool) -> None:
        self._file, self._create_topics = file, create_topics
        self._agents: dict[str, AddedAgent] = {}
        self._topics: dict[str, AddedTopic] = {}
        self._failed: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    @property
    def agent_names(self) -> list[str]:
        return sorted(self._agents)

    @property
    def topic_names(self) -> list[str]:
        return list(self._topics)

    def add_to(self, app: Any) -> None:
        """Calls the file's `extend(app)`. Meanwhile the app makes agents, tables and topics of our kinds."""
        self._app, app.events = app, CountedEvents(app, loop=app.loop)
        stand_ins: dict[str, Any] = {name: refusal(f"app.{name} cannot work here") for name in _UNSUPPORTED}
        stand_ins |= {"agent": self._agent, "Table": self._table, "topic": self._topic}
        vars(app).update(stand_ins)
        try:
            runpy.run_path(str(self._file)).get("extend", refusal("it has no function extend(app)"))(app)
        except Exception as error:
            raise self._failure(error) from None
        finally:
            for name in stand_ins:
                del vars(app)[name]

    async def prepare(self, client: KafkaClient, partitions: int) -> None:
        topics = [Topic(name, "what an added agent sends", "for a while", days=7) for name in self._topics]
        await admin.ensure(client, topics, partitions, create=self._create_topics)
        for topic in self._topics.values():
            topic.partitions = client.partitions(topic.name)

    async def deliver(self, events: list[Event], rows: Rows, outbox: Outbox) -> None:
        """Returns once each agent in turn has taken all of them."""
        for agent in self._agents.values():
            done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            copies = [decode_checked(encode_event(event)) for event in events]  # an agent may change its own
            agent.deliveries.put_nowait(Delivery(copies, rows, outbox, done))
            try:
                await asyncio.wait([done, self._failed], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
            finally:
                done.cancel()
            if self._failed.done():
                raise self._failed.result()

    def _agent(self, channel: object = None, **options: object) -> Callable[[_Function], AddedAgent]:
        if channel is not self._app.events or options:
            raise WrongCall("an agent reads app.events, and takes no options: write @app.agent(app.events)")

        def add(function: _Function) -> AddedAgent:
            if not inspect.iscoroutinefunction(function) or (name := function.__name__) in self._agents:
                raise WrongCall("an agent is an `async def` with a name of its own, and does not yield")

            async def run(stream: Any) -> None:
                try:
                    await function(stream)
                    raise WrongCall(f"the agent {name} has left its loop")
                except Exception as error:
                    if not self._failed.done():
                        self._failed.set_result(self._failure(error))
                        self._app.host.end(self._failed.result())

            agent = AddedAgent(run, name=f"added.{name}", app=self._app, channel=channel)
            self._app.agents[agent.name] = self._agents[name] = agent
            return agent

        return add

    def _table(self, name: str, *, default: Callable[[], Any] | None = None, **options: object) -> AddedTable:
        if options.keys() - {"help"}:
            raise WrongCall("a table takes only a name, default= and help=")
        return AddedTable(self._app, name=name, default=default)

    def _topic(self, name: str, *more: str, **options: object) -> AddedTopic:
        ours = self._app.host.job.topics
        if more or options:
            raise WrongCall("a topic takes only its name")
        if name in {topic.name for topic in (*ours.all, *ours.lasting)}:
            raise WrongCall(f"{name} is one of the workers' own topics; an agent reads app.events")
        return self._topics.setdefault(name, AddedTopic(name))

    def _failure(self, error: Exception) -> Exception:
        """One line, which names the last line of the user's file that ran."""
        if isinstance(error, CacheDamaged):  # no fault of that file, and the worker mends it
            return error
        lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(self._file)]
        reason = str(error) if isinstance(error, Failure) else f"{type(error).__name__}: {error}"
        return Failure(f"extension {self._file}{f', line {lines[-1]}' if lines else ''}: {reason}")
