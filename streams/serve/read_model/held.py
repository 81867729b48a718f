"""Records that are fetched and not yet written, and the news in them.

A write to DuckDB takes milliseconds however small it is, and a live session has a new record in every commit. So
records are held until a query needs them, and most have been replaced by then.
"""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import islice

from streams.kafka.batch import Record
from streams.records import FLEET_KEY
from streams.serve.read_model.unpacking import Output, Place, checked, newest_first

MOST_RECORDS, MOST_BYTES = 160_000, 64 << 20
LONGEST_SECONDS = 10
_MOST_NEWS = 100
_LAST_RECORDS = 1000  # among which the changed sessions are looked for


class Held:
    """Records as they were fetched, by partition."""

    def __init__(self) -> None:
        self._records: dict[Place, list[Record]] = defaultdict(list)
        self._count = self._bytes = 0
        self._due = time.monotonic() + LONGEST_SECONDS

    def add(self, place: Place, records: Sequence[Record]) -> None:
        self._records[place] += records
        self._count += len(records)
        self._bytes += sum([len(record.value or b"") + len(record.key or b"") for record in records])

    def is_full(self) -> bool:
        return self._count >= MOST_RECORDS or self._bytes >= MOST_BYTES

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def by_feed(self) -> Iterator[tuple[str, list[Output]]]:
        """The checked records of each feed. It lets go of them as it goes, and so can be called only once."""
        for feed in dict.fromkeys(feed for feed, _ in self._records):
            places = [place for place in self._records if place[0] == feed]
            if outputs := [output for place in places for output in checked(place, self._records.pop(place))]:
                yield feed, outputs


class News:
    """What listeners are told of some records, without waiting for their write. That write warns of unreadable ones."""

    def __init__(self) -> None:
        self.fleet: bytes | None = None
        self._stats: deque[Record] = deque(maxlen=_LAST_RECORDS)
        self._alerts: dict[bytes, bytes] = {}

    def add(self, place: Place, records: Sequence[Record]) -> None:
        if place[0] == "stats":
            self._stats += records
            for fleet in newest_first(place, [record for record in records if record.key == FLEET_KEY], warn=False):
                self.fleet = fleet.value
        elif place[0] == "alerts":
            self._alerts |= {alert.key: alert.value for alert in [*newest_first(place, records, warn=False)][::-1]}
            self._alerts = dict([*self._alerts.items()][-_MOST_NEWS:])

    def sessions(self) -> list[bytes]:
        """The records of the sessions that changed last, oldest first."""
        newest = newest_first(("stats", 0), [record for record in self._stats if record.key != FLEET_KEY], warn=False)
        return [session.value for session in islice(newest, _MOST_NEWS)][::-1]

    def alerts(self) -> list[bytes]:
        return list(self._alerts.values())
