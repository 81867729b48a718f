"""Many sessions: those in use are in memory, and a cut saves and reports what has changed."""

from collections import OrderedDict
from collections.abc import Iterator

from stats.fleet import Delta
from stats.fold import Fold
from stats.minutes import is_recent
from stats.rates import Prices
from stats.rows import Rows
from stats.session import Session, Slice, load_session
from stats.signals import Heeded, Hit, Watch
from stats.tally import Tally

_NOTHING = Tally()
_CHEAP_TO_LOAD = 40  # bytes of rows for each event of a cut
_SESSION_OVERHEAD = 600  # what an empty session takes in memory, in the measure of a row's bytes


class Ledger:
    """`room` is the size of the rows whose sessions may stay in memory after a cut."""

    def __init__(self, prices: Prices | None, rows: Rows, room: int = 0) -> None:
        self.fold = Fold(prices, rows, for_fleet=True)
        self.touched: dict[str, Session] = {}
        self.touched_size = 0
        self.delta = Delta()
        self._rows, self._room = rows, room
        self._resting: OrderedDict[str, Session] = OrderedDict()

    def holds(self, name: str) -> bool:
        return name in self._resting or name in self.touched

    def touch(self, name: str) -> Session:
        """Call this once between cuts, before anything is folded into the session."""
        if session := self._resting.pop(name, None):
            self._room += session.row_size + _SESSION_OVERHEAD
        else:
            session = load_session(name, self._rows)
        self.touched[name] = session
        self.touched_size += session.row_size + _SESSION_OVERHEAD
        # The cut adds the counts as they are then, which leaves what they gained.
        self.delta.sessions += not session.events
        self.delta.events -= session.events
        self.delta.duplicates -= session.duplicates
        return session

    def cut(self) -> Iterator[tuple[Session, list[Slice]]]:
        """Each touched session with the slices that may have changed. It is saved when the next is asked for."""
        delta, touched = self.delta, self.touched
        delta.events += sum(session.events for session in touched.values())
        # Sessions that leave a few at a time riddle the heap, which slows all that follows. So after a long run of
        # events, beside which loading them again costs little, they all leave.
        stay = self.touched_size > _CHEAP_TO_LOAD * delta.events
        while touched:
            name, session = touched.popitem()
            delta.duplicates += session.duplicates
            delta.last_time = max(delta.last_time, session.last_time)
            session.settle()
            yield session, [held for held in session.slices.values() if held.tally != _NOTHING]
            session.save(self._rows)
            if stay:
                self._resting[name] = session
                self._room -= session.row_size + _SESSION_OVERHEAD
        self.touched_size = 0
        while self._room < 0 and self._resting:
            self._room += self._resting.popitem(last=False)[1].row_size + _SESSION_OVERHEAD

    def take_delta(self, now: int) -> Delta:
        """What the fleet has gained up to the last cut."""
        delta, self.delta = self.delta, Delta()
        for minute, gain in self.fold.take_gains().items():
            for tool, counts in gain.tools.items():
                if counts.heeded_results:
                    delta.heeded.append(Heeded(minute, tool, counts.heeded_results, counts.heeded_errors))
            tally = gain.tally()
            if not is_recent(minute, now):
                delta.tally.add(tally)
            elif tally != _NOTHING:
                delta.minutes[minute] = tally
        watch, self.fold.watch = self.fold.watch or Watch(), Watch()
        delta.hits = [Hit(*hit, errors) for hit, errors in watch.hits.items() if is_recent(hit[0], now)]
        delta.streaks = list(watch.streaks.values())
        return delta
