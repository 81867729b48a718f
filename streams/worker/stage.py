"""What the commit asks of a stage, and what a stage is given."""

import time
from dataclasses import dataclass
from typing import Protocol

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

    def fold(self, topic: str, records: list[Record], outbox: Outbox) -> None: ...

    def is_full(self) -> bool:
        """Whether a commit should come before any more records."""

    def cut(self, outbox: Outbox) -> Counts:
        """Write the changed rows to the table, and the outputs to the outbox."""


def clock() -> int:
    """Epoch milliseconds."""
    return time.time_ns() // 1_000_000
