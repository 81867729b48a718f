"""Sends the made-up fleet: its history at once, and the rest as its time comes."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from stats.decoder import Event
from streams.ingest.demo.fleet import Fleet, time_of

_BATCH = 5000
_STEP_MS = 200


async def play(send: Callable[[list[Event]], Awaitable[None]]) -> None:
    """Until it is cancelled."""
    now = _now()
    due: list[Event] = []
    for event in Fleet(now).events():
        while len(due) >= _BATCH or time_of(event) > now:
            if due:
                await send(due)
                due = []
            if time_of(event) > (now := _now()):
                await asyncio.sleep(_STEP_MS / 1000)
                now = _now()
        due.append(event)


def _now() -> int:
    return time.time_ns() // 10**6
