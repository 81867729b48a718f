"""What a sender of events is, and one that waits out any outage."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol, TypeVar

from stats.decoder import Event
from streams.errors import Away

T = TypeVar("T")

EVENTS_PATH = "/v1/events"
STREAM_HEADER = "Agenttally-Stream"  # in a server's answer, the `stream_id` of the topic behind it

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 5
LONGEST_RETRY_AFTER = 300


class Sender(Protocol):
    async def send(self, events: Iterable[Event], /) -> None:
        """Returns once all of them are stored. Raises Away for what may pass."""

    async def stream_id(self) -> str | None:
        """What tells the events topic from every other, an earlier one of its name included. None if unknown."""


class Persistent:
    """Tries again for ever, and says so once an outage. The events need ids, since some may be sent twice."""

    def __init__(self, sender: Sender, report: Callable[[str], None]) -> None:
        self._sender, self._report = sender, report
        self._away = False

    async def send(self, events: Iterable[Event]) -> None:
        batch = list(events)
        await self._persist(lambda: self._sender.send(batch))

    async def stream_id(self) -> str | None:
        return await self._persist(self._sender.stream_id)

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        pause = FIRST_PAUSE
        while True:
            try:
                outcome = await attempt()
            except Away as away:
                if not self._away:
                    self._report(f"{away}; trying again until it is back")
                self._away = True
                # At random, so that a fleet of shippers does not come back all at once.
                await asyncio.sleep(max(min(away.retry_after, LONGEST_RETRY_AFTER), pause * random.uniform(0.5, 1)))
                pause = min(2 * pause, LONGEST_PAUSE)
            else:
                if self._away:
                    self._report("events can be stored again")
                self._away = False
                return outcome
