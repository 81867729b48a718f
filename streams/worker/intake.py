"""From Kafka's records to arrivals for the fold: each event with its session and the time that it counts at."""

from collections.abc import Sequence

from stats.events.decoder import Event, decode_events
from stats.events.message import LONGEST_NAME, Rejected
from stats.events.uncounted import ROLE as UNCOUNTED
from stats.sessions.fold import Arrival
from stats.sessions.partition.routing import Router
from stats.times import LATEST, event_time
from streams.clock import clock
from streams.kafka.batch import Record

Stray = tuple[Record, Event | Rejected]  # belongs to no session: a notice, or a record to reject


def from_events(records: Sequence[Record], router: Router, strays: list[Stray]) -> list[Arrival]:
    """The arrivals of this partition. The router sends the others on."""
    arrivals: list[Arrival] = []
    for place, event in enumerate(decode_events([record.value or b"" for record in records])):
        record = records[place]
        if isinstance(event, Rejected) or event.role == UNCOUNTED or not (name := session_of(event, record)):
            strays.append((record, event))
        elif session := router.route(event, name, time := time_of(event, record), arrivals):
            arrivals.append((session, event, time))
    return arrivals


def from_forwards(
    events: list[Event], record: Record, router: Router, strays: list[Stray], *, claimed: bool
) -> list[Arrival]:
    """The same for the events of one record of forwards."""
    arrivals: list[Arrival] = []
    for event in events:
        if event.role == UNCOUNTED or not (name := event.session):
            strays.append((record, event))
        elif session := router.route(event, name, time := forwarded_time(event), arrivals, claimed=claimed):
            arrivals.append((session, event, time))
    return arrivals


def session_of(event: Event, record: Record) -> str | None:
    """The event's own session, or else its record's key."""
    if name := event.session:
        return name
    try:
        name = (record.key or b"").decode()
    except UnicodeDecodeError:
        return None
    return name if len(name) <= LONGEST_NAME else None


def time_of(event: Event, record: Record) -> int:
    stamp = record.timestamp
    return event_time(event.time, stamp if 0 <= stamp <= LATEST else clock())


def forwarded_time(event: Event) -> int:
    time = event.time
    assert isinstance(time, int)
    return time
