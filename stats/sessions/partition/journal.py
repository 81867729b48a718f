"""The journal: the events that were folded since their sessions' rows were last saved.

In a live fleet nearly every event of a commit is of another session, and saving a session costs far more than folding
an event. So such a commit stores only its events, as one entry. Sessions are saved a few at a time, each with the
number of the first entry that its row lacks, and an entry is dropped once no row lacks it. A worker that opens the
partition folds the entries again, at the rates that are stored with them.
"""

from collections import deque
from collections.abc import Iterator

import msgspec

from stats.prices.rates import Prices, Rates
from stats.rows import Rows, encode, row_key
from stats.sessions.corrections.policy import Policy, Void
from stats.sessions.fold import Arrival
from stats.sessions.partition.journal_entry import Entry, LookUp, Noted, decode_entry, decode_noted

MOST_EVENTS = 250_000  # in all entries, which a new owner folds in a second or two
_LARGEST_ENTRY = 2**20
_MOST_ENTRIES = 2_048  # their rows are used in turn
_MOST_RATES = 500
_START_KEY, _END_KEY = row_key("journal", "start"), row_key("journal")
_DROPPED = b"[]"


class RecordedPrices:
    """A price list that remembers its answers. Without a list behind it, it can only repeat them."""

    def __init__(self, prices: Prices | None = None) -> None:
        self._prices = prices
        self.known: dict[LookUp, Rates | None] = {}

    def rates(
        self, model: str, provider: str | None, tier: str | None, time: int, region: str | None = None
    ) -> Rates | None:
        if (look_up := (model, provider, tier, time, region)) not in self.known:
            self.known[look_up] = self._prices.rates(*look_up) if self._prices else None
        return self.known[look_up]


class Journal:
    """The journal of one partition. It holds the entries from `start` up to `end`, whose numbers only rise."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.start, self.end = int(rows.get(_START_KEY) or 0), int(rows.get(_END_KEY) or 0)
        self._noted: list[bytes] = []  # the events of the next entry
        self._noted_size = self._noted_events = self._events = self._stored_rates = 0
        self._sizes: deque[int] = deque()  # the events in each entry

    def entries(self) -> Iterator[tuple[int, list[Noted], Policy, bool]]:
        """Each entry's number, its events, a policy that folds them as they were folded, and its `with_signals`."""
        entries = [decode_entry(self._rows.get(_entry_key(number)) or b"") for number in range(self.start, self.end)]
        prices = RecordedPrices()
        for entry in entries:
            prices.known.update(entry.rates)
        for number, entry in enumerate(entries, self.start):
            policy = Policy(prices, entry.revision, voids=tuple(Void({}, until=end) for end in entry.moments))
            self._sizes.append(0)
            yield number, decode_noted(entry.events), policy, entry.with_signals

    def note(self, arrivals: list[Arrival]) -> bool:
        """Keeps events, which hold no content, for the next entry. Returns False once there are too many.

        Each loses its own session and time, which are not those that count.
        """
        events: list[Noted] = []
        for session, event, time in arrivals:
            event.session = event.time = None
            events.append((session.name, event, time))
        if events:
            self._noted.append(encode(events)[1:-1])
            self._noted_size += len(self._noted[-1])
            self._noted_events += len(events)
        return self._noted_size <= _LARGEST_ENTRY and self._events + self._noted_events <= MOST_EVENTS

    def append(self, policy: Policy, prices: RecordedPrices, *, with_signals: bool) -> bool:
        """Stores the noted events as one entry, if there is room. `prices` is the same from one `clear` to the next."""
        if self.end - self.start >= _MOST_ENTRIES or len(prices.known) > _MOST_RATES:
            return False
        rates = list(prices.known.items())[0 if with_signals else self._stored_rates :]
        events = msgspec.Raw(b"[%b]" % b",".join(self._noted))
        self._rows[_entry_key(self.end)] = encode(Entry(policy.revision, policy.moments, rates, events, with_signals))
        self.end, self._stored_rates = self.end + 1, len(prices.known)
        self._rows[_END_KEY] = b"%d" % self.end
        self._sizes.append(self._noted_events)
        self._events += self._noted_events
        self._noted, self._noted_size, self._noted_events = [], 0, 0
        return True

    def drop_before(self, start: int) -> None:
        """Keep an entry `with_signals`, for its rates, or else `clear` the journal."""
        while self.start < start:
            self._rows[_entry_key(self.start)] = _DROPPED
            self.start, self._events = self.start + 1, self._events - self._sizes.popleft()
            self._rows[_START_KEY] = b"%d" % self.start

    def clear(self) -> None:
        self.drop_before(self.end)
        self._noted = []
        self._noted_size = self._noted_events = self._stored_rates = 0


def _entry_key(number: int) -> bytes:
    return row_key("journal", number % _MOST_ENTRIES)
