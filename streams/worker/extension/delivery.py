"""The events that an agent is working on, and where its writes go meanwhile."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple, NoReturn

from stats.events.decoder import Event
from stats.rows import Rows
from streams.errors import WrongCall
from streams.kafka.outbox import Outbox


class Delivery(NamedTuple):
    """Some events of one partition. Its commit waits until `done`."""

    events: list[Event]
    rows: Rows
    outbox: Outbox
    done: asyncio.Future[None]


IN_HAND: ContextVar[Delivery] = ContextVar("delivery")  # each agent is a task, and so has its own


def in_hand(action: str) -> Delivery:
    """Refuses what could not be part of a commit, such as a write from a timer or from a task that came too late."""
    if (delivery := IN_HAND.get(None)) is None or delivery.done.done():
        raise WrongCall(f"only an agent can {action}, inside its loop over app.events")
    return delivery


def refusal(reason: str) -> Callable[..., NoReturn]:
    """A stand-in for a part of Faust that cannot work here."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise WrongCall(reason)

    return refuse
