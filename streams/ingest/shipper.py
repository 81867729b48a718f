"""Sending the events of transcripts on, in batches, while the event loop stays free."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Queue
from threading import Thread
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
    gathered: Queue[Event | str | Exception | None] = Queue(BATCH)
    news, problems = asyncio.Event(), Problems(lambda message: hand_over(message))

    def hand_over(item: Event | str | Exception | None) -> None:
        gathered.put(item)
        if gathered.qsize() == 1:
            loop.call_soon_threadsafe(news.set)

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            try:
                for event in read_events(paths, problems, labels):
                    hand_over(event)
                hand_over(None)
            except Exception as error:
                hand_over(error)

    # A daemon, since it may be waiting for standard input when the command is stopped.
    Thread(target=read, daemon=True).start()
    sent = 0
    while True:
        if gathered.empty():
            await news.wait()
        news.clear()
        items = [gathered.get() for _ in range(gathered.qsize())]
        if batch := [item for item in items if isinstance(item, Event)]:
            await sender.send(batch)
            sent += len(batch)
        for item in items:
            if isinstance(item, str):
                report(item)
            elif isinstance(item, Exception):
                raise item
            elif item is None:
                return Shipment(sent, problems.count)
