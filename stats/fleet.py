"""The fleet's total, as the sum of what each commit of the session stage gained."""

import heapq
import itertools
from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from stats.rows import Rows, encode, row_key
from stats.signals import Heeded, Hit, Streak
from stats.tally import MOST_TOOLS, OTHER_TOOLS, Tally, ToolCounts
from stats.times import EARLIEST

_MOST_SIGNALS = 500  # of each kind in a delta


class Delta(Struct, array_like=True, gc=False):
    sessions: int = 0
    events: int = 0
    duplicates: int = 0
    rejected: int = 0
    last_time: int = EARLIEST
    # The gain is the sum of these two: what is in no recent minute, and what is.
    tally: Tally = field(default_factory=Tally)
    minutes: dict[int, Tally] = {}
    heeded: list[Heeded] = []
    hits: list[Hit] = []
    streaks: list[Streak] = []

    def pieces(self) -> Iterator["Delta"]:
        """Deltas of a bounded size that add up to this one, which is used up."""
        # Hits go first, so that an alert finds its evidence there.
        for kind in ("hits", "streaks", "heeded"):
            signals = getattr(self, kind)
            while len(signals) > _MOST_SIGNALS:
                yield Delta(**{kind: signals[:_MOST_SIGNALS]})
                del signals[:_MOST_SIGNALS]
        piece, room = self, MOST_TOOLS
        gains, self.tally, self.minutes = [(None, self.tally), *self.minutes.items()], Tally(), {}
        for minute, gain in gains:
            for part in _parts(gain):
                if (room := room - len(part.tools) - 1) < -1:
                    yield piece
                    piece, room = Delta(), MOST_TOOLS - len(part.tools) - 1
                if minute is None:
                    piece.tally = part
                else:
                    piece.minutes[minute] = part
        yield piece


def _parts(tally: Tally) -> Iterator[Tally]:
    """All but the last fill a piece, so no two of them meet in one."""
    tools = iter(tally.tools.items())
    tally.tools = dict(itertools.islice(tools, MOST_TOOLS))
    yield tally
    while more := dict(itertools.islice(tools, MOST_TOOLS)):
        yield Tally(tools=more)


class Fleet:
    """Lists the most called tools. Each of the others has a row, so it comes back with its whole count."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        row = rows.get(row_key("fleet"))
        self.total = Delta() if row is None else msgspec.json.decode(row, type=Delta)

    def add(self, delta: Delta) -> None:
        total, listed = self.total, self.total.tally.tools
        total.sessions += delta.sessions
        total.events += delta.events
        total.duplicates += delta.duplicates
        total.rejected += delta.rejected
        total.last_time = max(total.last_time, delta.last_time)
        for gain in (delta.tally, *delta.minutes.values()):
            if OTHER_TOOLS in listed:
                for name in gain.tools.keys() - listed.keys():
                    if row := self._rows.get(row_key("tool", name)):
                        listed[name] = msgspec.json.decode(row, type=ToolCounts)
                        listed[OTHER_TOOLS].add(listed[name], -1)
            total.tally.add(gain)

    def save(self) -> None:
        tally = self.total.tally
        if len(tally.tools) > MOST_TOOLS:
            ranks = [(-counts.calls, name) for name, counts in tally.tools.items() if name != OTHER_TOOLS]
            for _, name in heapq.nlargest(len(ranks) - MOST_TOOLS, ranks):
                counts = tally.tools.pop(name)
                self._rows[row_key("tool", name)] = encode(counts)
                tally.tool(OTHER_TOOLS).add(counts)
        self._rows[row_key("fleet")] = encode(self.total)
