"""The fold in memory, for those who have the events at hand."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stats.claims import claim
from stats.decoder import Event, convert_event
from stats.figures import SessionStats
from stats.fold import Arrival, Fold
from stats.message import AgentMessage, Rejected
from stats.rates import Prices
from stats.rows import MemoryRows
from stats.session import Session
from stats.times import DAY, LATEST, event_time

NO_SESSION = "session: the event has none, and neither has its record a key that can be one"
# Without a clock, a message with no time gets the newest prices. Noon is outside the known off-peak hours.
_NEWEST = LATEST - DAY // 2


class Meter:
    """Many sessions, by the worker's rules."""

    def __init__(self, prices: Prices | None = None) -> None:
        self._rows = MemoryRows()
        self._fold = Fold(prices, self._rows)
        self._sessions: dict[str, Session] = {}

    def fold(self, events: Iterable[Event], now: int) -> None:
        """`now` stands in for the record's timestamp."""
        self._fold.add(self._arrivals(events, now))

    def _arrivals(self, events: Iterable[Event], now: int) -> Iterator[Arrival]:
        for event in events:
            name = event.session
            if not name:
                raise Rejected(NO_SESSION)
            if event.unique and event.id and not (name := claim(event, name, self._rows)):
                continue
            session = self._sessions.get(name) or self._sessions.setdefault(name, Session(name))
            yield session, event, event_time(event.time, now)

    def _settled(self) -> dict[str, Session]:
        for session in self._sessions.values():
            session.settle()
        return self._sessions

    def sessions(self) -> dict[str, SessionStats]:
        return {name: session.tally().stats(session.last_input_tokens) for name, session in self._settled().items()}

    def unpriced_turns(self) -> dict[str | None, int]:
        """By model."""
        turns: dict[str | None, int] = {}
        for session in self._settled().values():
            for held in session.slices.values():
                if held.tally.unpriced_turns:
                    turns[held.model] = turns.get(held.model, 0) + held.tally.unpriced_turns
        return turns


def session_stats(
    messages: Iterable[AgentMessage | Mapping[str, Any]], prices: Prices | None = None, now: int = _NEWEST
) -> SessionStats:
    """The figures of one session. `now`, in epoch milliseconds, is the time of messages that have none."""
    session = Session("")
    events = (message if isinstance(message, AgentMessage) else convert_event(message) for message in messages)
    Fold(prices, MemoryRows()).add((session, event, event_time(event.time, now)) for event in events)
    session.settle()
    return session.tally().stats(session.last_input_tokens)
