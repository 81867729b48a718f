"""What the commit asks of a stage, and what a stage is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from stats.rates import Prices
from streams.kafka.generation import Meta
from streams.kafka.producer import Outbox
from streams.kafka.reader import Record
from streams.kafka.topics import Topics
from streams.worker.status import Counts


@dataclass(frozen=True)
class Job:
    topics: Topics
    meta: Meta
    prices: Prices
    accept_gap: bool = False


class Stage(Protocol):
    """The working state of one partition. It does no I/O, and is thrown away after any error."""

    def fold(self, topic: str, records: Sequence[Record], outbox: Outbox) -> None: ...

    def is_full(self) -> bool:
        """Whether a commit should come before any more records."""

    def cut(self, outbox: Outbox) -> Counts:
        """Write the changed rows to the table, and the outputs to the outbox."""


@runtime_checkable
class Clocked(Protocol):
    """A stage that time alone can change."""

    def next_step(self) -> float | None:
        """The seconds to leave between steps, or None while there is nothing to step."""

    def step(self, outbox: Outbox) -> bool:
        """Called when it is caught up and idle. Returns whether there is anything to commit."""
