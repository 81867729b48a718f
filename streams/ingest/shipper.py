"""Sending the events of transcripts on, in batches, while the event loop stays free."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

from stats.decoder import Event

from .files import read_events
from .problems import Problems

BATCH = 5000


class Sender(Protocol):
    async def send(self, events: Iterable[Event], /) -> object:
        """Returns once all of them are stored."""


@dataclass(frozen=True)
class Shipment:
    events: int
    problems: int


async def ship(
    paths: Iterable[Path],
    sender: Sender,
    *,
    labels: Mapping[str, str] | None = None,
    report: Callable[[str], None],
) -> Shipment:
    """Sends all that the paths hold now. `report` is called on the event loop, with a line for each problem."""
    loop = asyncio.get_running_loop()
    stopped = False

    def tell(message: str) -> None:
        if not stopped:
            loop.call_soon_threadsafe(report, message)

    def take(events: Iterator[Event]) -> list[Event]:
        return list(islice(events, BATCH))

    problems = Problems(tell)
    events = read_events(paths, problems, labels)
    sent = 0
    try:
        while batch := await asyncio.to_thread(take, events):
            await sender.send(batch)
            sent += len(batch)
    finally:
        stopped = True
    return Shipment(sent, problems.count)
