"""One partition's sessions in memory. A cut reports those that have changed, which are saved then or later."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice
from math import ceil
from typing import Final

from stats.fleet.delta import Delta
from stats.fleet.minutes import is_recent, take_from_minutes
from stats.prices.rates import Prices
from stats.rows import Rows
from stats.sessions.corrections.policy import Policy
from stats.sessions.fold import Arrival, Fold
from stats.sessions.partition.journal import MOST_EVENTS, Journal, RecordedPrices
from stats.sessions.session import Session, load_session
from stats.tally.tally import Tally
from stats.times import MINUTE, QUARTER

_NOTHING = Tally()
_CHEAP_TO_LOAD = 40  # bytes of rows for each event of a cut
_SESSION_OVERHEAD: Final = 600  # what an empty session takes in memory, in the measure of a row's bytes
# A cut is live if it has many sessions with few events each. The cuts after it then use the journal.
_FEWEST_LIVE_SESSIONS, _MOST_LIVE_EVENTS_EACH = 20, 8
_MOST_SAVED_IN_A_LULL = 500  # more would hold up the events that follow it, so the journal stays in use
# While the journal is in use, a share of the unsaved sessions is saved each time that slices are published: at least
# this one, and more if the journal would otherwise fill up before each has had its turn.
_SMALLEST_SHARE: Final = 1 / 16


class SessionCache:
    """Loads sessions for the fold, and keeps some in memory: up to `room` bytes, as measured by their rows.

    A session that has changed is touched until the next cut, unpublished until its slices are taken, and unsaved until
    its turn comes or there is a checkpoint. Then it is resting. Only resting sessions can leave memory.
    """

    def __init__(self, prices: Prices | None, rows: Rows, room: int = 0, *, for_fleet: bool = True) -> None:
        self.fold = Fold(prices, rows, for_fleet=for_fleet)
        self.unsaved_size = 0
        self.room = room
        self.delta = Delta()
        self._rows, self._journal = rows, Journal(rows)
        self._touched: list[Session] = []
        self._unpublished: list[Session] = []
        self._unsaved: dict[str, Session] = {}  # in the order of their first change
        self._resting: OrderedDict[str, Session] = OrderedDict()
        self._resting_size = 0
        # What the touched sessions had counted before. `cut` takes these from their new counts, for the delta.
        self._new_sessions = self._old_events = self._old_duplicates = 0
        self._recorded: RecordedPrices | None = None  # while the journal is in use: the rates since the last checkpoint
        self._is_live = self._may_stay = False
        self._events_since_saving = 0

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    @property
    def unpublished(self) -> int:
        return len(self._unpublished)

    def find(self, name: str) -> Session | None:
        """The session, if it is in memory."""
        return self._unsaved.get(name) or self._resting.get(name)

    def adopt(self, policy: Policy) -> None:
        """Counts by this policy from now on. The next cut is a checkpoint."""
        for session in self.in_use():
            session.settle()
            session.pending = None
        self.fold.adopt(policy)
        self._recorded = None

    def in_use(self) -> list[Session]:
        """The sessions that have changed since they were saved, new ones included."""
        return list(self._unsaved.values())

    def peek(self, name: str, stored: Session | None = None) -> Session:
        """A session, for a correction that may not change it. `stored` spares reading its row."""
        return self.find(name) or stored or load_session(name, self._rows)

    def hold(self, session: Session) -> None:
        """Has the next cut save a session that `peek` gave, and that a correction has changed."""
        if not session.is_touched:
            self.note_change(session)
            self.unsaved_size += _SESSION_OVERHEAD * len(session.rebooked or ())

    def touch(self, name: str) -> Session:
        return self.note_change(self.peek(name))

    def note_change(self, session: Session) -> Session:
        """Call this before anything is folded into the session."""
        if session.is_touched:
            return session
        if not session.is_unpublished:
            if session.name not in self._unsaved:
                if self._resting.pop(session.name, None) is not None:
                    self._resting_size -= _size(session)
                self._unsaved[session.name], session.lacks_from = session, self._journal.end
                self.unsaved_size += _size(session)
            self._unpublished.append(session)
        self._touched.append(session)
        session.is_touched = session.is_unpublished = True
        self._new_sessions += not session.events
        self._old_events += session.events
        self._old_duplicates += session.duplicates
        return session

    def add(self, arrivals: list[Arrival]) -> None:
        """Folds events into touched sessions."""
        self.fold.add(arrivals)
        self._events_since_saving += len(arrivals)
        if self._recorded is not None and not self._journal.note(arrivals):
            self._recorded = None

    def cut(self) -> list[Session]:
        """The touched sessions, brought up to date. Then call `write_journal`, or else `checkpoint`."""
        delta, touched, self._touched = self.delta, self._touched, []
        events, duplicates, last_time = -self._old_events, -self._old_duplicates, delta.last_time
        for session in touched:
            self.fold.settle(session)
            events, duplicates = events + session.events, duplicates + session.duplicates
            last_time = max(last_time, session.last_time)
            if session.is_corrected or session.total.micro_usd < session.published_micro_usd:
                session.corrections, session.is_corrected = session.corrections + 1, False
                delta.corrections += 1
                self._recorded = None
            if session.rebooked:  # the journal holds only events, so it cannot bring a correction back
                self._recorded = None
            session.published_micro_usd, session.is_touched = session.total.micro_usd, False
        delta.sessions += self._new_sessions
        delta.events += events
        delta.duplicates += duplicates
        delta.last_time = last_time
        self._new_sessions = self._old_events = self._old_duplicates = 0
        is_wide = len(touched) >= _FEWEST_LIVE_SESSIONS and events <= _MOST_LIVE_EVENTS_EACH * len(touched)
        self._is_live = is_wide or len(self._unsaved) - len(touched) > _MOST_SAVED_IN_A_LULL
        # Freeing a few sessions at a time fragments the heap, which slows all later work. So all are freed after a
        # cut with many events for each, where loading them again costs little by comparison.
        self._may_stay = self.unsaved_size > _CHEAP_TO_LOAD * events
        return touched

    def write_journal(self, *, with_signals: bool) -> bool:
        """Stores the cut's events in place of its sessions, if that is possible and pays. Returns whether it did."""
        if self._recorded is None or self.fold.has_written or not self._is_live or self.unsaved_size > self.room:
            return False
        self._make_room()
        return self._journal.append(self.fold.corrections.policy, self._recorded, with_signals=with_signals)

    def take_unpublished(self) -> list[Session]:
        """The sessions whose slices are due. Call it after a cut, and always before a checkpoint."""
        sessions, self._unpublished = self._unpublished, []
        for session in sessions:
            session.is_unpublished = False
        return sessions

    def save_oldest(self) -> None:
        """Saves the sessions whose turn it is. Call it only in a commit that has all slices and signals so far.

        A new owner does not fold their events again, so it could not publish what else those have changed.
        """
        share = max(_SMALLEST_SHARE, self._events_since_saving / (0.6 * MOST_EVENTS))
        self._save(max(_FEWEST_LIVE_SESSIONS, ceil(share * len(self._unsaved))), may_stay=True)
        oldest = next(iter(self._unsaved.values()), None)
        self._journal.drop_before(self._journal.end - 1 if oldest is None else oldest.lacks_from)

    def checkpoint(self) -> None:
        """Saves all unsaved sessions, and empties the journal."""
        self._save(len(self._unsaved), may_stay=self._may_stay)
        self._journal.clear()
        self.unsaved_size, self.fold.has_written = 0, False
        # With a new `prices` object, each session looks its rates up again, so the journal records all that it needs.
        prices = self.fold.corrections.policy.prices
        self._recorded = RecordedPrices(prices) if self._is_live else None
        self.fold.prices = self._recorded or prices

    def _save(self, count: int, *, may_stay: bool) -> None:
        for session in list(islice(self._unsaved.values(), count)):
            del self._unsaved[session.name]
            self.unsaved_size -= _size(session)
            session.lacks_from = self._journal.end
            session.save(self._rows)
            if may_stay:
                self._resting[session.name] = session
                self._resting_size += _size(session)
        self._events_since_saving = 0
        self._make_room()

    def _make_room(self) -> None:
        """Lets the sessions go that have rested longest. The unsaved ones, which must fit, share the room with them."""
        while self._resting and self._resting_size + self.unsaved_size > self.room:
            self._resting_size -= _size(self._resting.popitem(last=False)[1])

    def recover(self) -> Iterator[None]:
        """Folds the journal again, an entry at each step. Run it to its end before anything else.

        The journal's sessions and deltas are published, and perhaps its slices and signals.
        """
        policy = self.fold.corrections.policy
        lacks_from: dict[str, int] = {}  # as the rows have it
        for number, events, then, with_signals in self._journal.entries():
            self.fold.adopt(then)
            for name, event, time in events:
                session = None
                if name not in lacks_from:
                    session = load_session(name, self._rows)
                    lacks_from[name] = session.lacks_from
                if number >= lacks_from[name]:
                    self.fold.add_one(self.note_change(self.peek(name, session)), event, time)
            for session in self._touched:
                session.book_turns()
                session.published_micro_usd, session.is_touched = session.total.micro_usd, False
            self._touched = []
            self.fold.take_minutes()
            if with_signals and self.fold.signals:
                self.fold.signals.forget()
            yield
        self.fold.adopt(policy)
        self._new_sessions = self._old_events = self._old_duplicates = 0

    def take_delta(self, now: int, *, with_signals: bool = True) -> Delta:
        """What the fleet has gained up to the last cut."""
        delta, self.delta = self.delta, Delta()
        minutes: dict[int, Tally] = {}
        for start, gained in self.fold.take_minutes().items():
            minute = start // MINUTE
            minutes[minute] = gained.tally.add(minutes[minute]) if minute in minutes else gained.tally
        for start, change in self.fold.corrections.changes.items():
            if not is_recent((start + QUARTER) // MINUTE, now):
                delta.tally.add(change)
            elif (left := take_from_minutes(change, start, minutes)) != _NOTHING:
                delta.quarters[start] = left
        self.fold.corrections.changes.clear()
        for minute, tally in minutes.items():
            if not is_recent(minute, now):
                delta.tally.add(tally)
            elif tally != _NOTHING:
                delta.minutes[minute] = tally
        if self.fold.signals and with_signals:
            self.fold.signals.report(delta, now)
        return delta


def _size(session: Session) -> int:
    return session.row_size + _SESSION_OVERHEAD
