"""What the commit asks of a stage, and what a stage is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol
from weakref import WeakSet

from stats.events.decoder import Event
from stats.rows import Rows
from stats.sessions.corrections.policy import Policy
from streams.kafka.batch import Batch, Record
from streams.kafka.client import KafkaClient
from streams.kafka.outbox import Outbox
from streams.topics.generation import Meta
from streams.topics.names import Topics
from streams.worker.health.status import Counts

TICK = 0.125  # seconds. Stages that commit at multiples of it share their fetches


class PolicySource(Protocol):
    """The fleet's policy, which can change at any time."""

    current: Policy

    async def catch_up(self, client: KafkaClient) -> None: ...


class AddedAgents(Protocol):
    """A user's own agents, which are given the events that the session stage has counted."""

    @property
    def agent_names(self) -> list[str]: ...

    @property
    def topic_names(self) -> list[str]: ...

    async def deliver(self, events: list[Event], rows: Rows, outbox: Outbox) -> None: ...


@dataclass(frozen=True)
class Job:
    """What a worker has been started for: the topics, their generation and the policy."""

    topics: Topics
    meta: Meta
    policy: PolicySource
    accept_gap: bool = False
    added: AddedAgents | None = None
    stages: WeakSet[object] = field(default_factory=WeakSet)  # those that share the worker's memory for sessions


class Stage(ABC):
    """The working state of one partition. It does no I/O, and is thrown away after any error."""

    @abstractmethod
    def fold(self, topic: str, records: Sequence[Record], outbox: Outbox) -> int:
        """Returns how many events or deltas the records held."""

    @abstractmethod
    def is_full(self) -> bool:
        """Whether a commit should come before any more records."""

    @abstractmethod
    def cut(self, outbox: Outbox) -> Counts:
        """Write the changed rows to the table, and the outputs to the outbox."""

    @abstractmethod
    def commit_gap(self) -> float:
        """The seconds to leave between commits while it is caught up."""

    @abstractmethod
    def next_step(self) -> float | None:
        """The seconds to leave between steps on the wall clock, or None while time alone changes nothing."""

    @abstractmethod
    def step(self, outbox: Outbox) -> bool:
        """Called when it is caught up and idle. Returns whether there is anything to commit."""

    def opening(self) -> Iterator[None]:
        """The short steps that it needs before its first records."""
        return iter(())

    def is_whole(self) -> bool:
        """Whether the last cut has published all that was folded. It may have left a part for a later one."""
        return True

    def hurry(self) -> bool:
        """Makes the next cut publish and save all. Returns whether the last one has left anything."""
        return False

    def is_correcting(self) -> bool:
        """Whether a part of the newest policy is still to be applied, by calls of `correct`."""
        return False

    def wanted_events(self) -> int | None:
        """The offset of the old events that the next call of `correct` needs, if it needs any."""
        return None

    def correct(self, events: Batch | None) -> None:
        """Takes one short step."""
        raise NotImplementedError

    def take_counted(self) -> list[Event] | None:
        """The events that it has counted since the last call, if it keeps them for a user's agents."""
        return None


class StagedTable(Rows, Protocol):
    """A table, with the topics that feed it and the stage that folds their records into it."""

    name: str
    sources: list[str]
    stage: Callable[[Job, int, Rows], Stage]

    @property
    def changelog_topic_name(self) -> str: ...

    def at(self, rows: Rows) -> AbstractContextManager[None]:
        """Inside, the table reads and writes these rows, which are those of one partition."""
