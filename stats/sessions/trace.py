"""A slice's trace: the few turns that show how large the context was, and where it did not come from the cache.

Turns overtake each other on their way between partitions, so nothing here compares a turn with the one before it.
A trace is the same for any order of its turns, and `stats/explain/` does the comparing.
"""

from typing import Final

from mypy_extensions import mypyc_attr

STEP: Final = 180_000  # milliseconds. A trace keeps the smallest and the largest prompt of each step
SHORTEST_COLD: Final = 5_000  # a turn is cold if its prompt has this many tokens, and under half came from the cache
_SINGLE_COLD: Final = 4  # the first cold turns are kept one by one, and the rest as one sum


@mypyc_attr(acyclic=True)
class Trace:
    """At most 10 prompts and 5 entries for cold turns. Each `at` is in milliseconds from the start of the slice."""

    __slots__ = ("cold", "high", "high_at", "low", "low_at", "others", "step_start")

    def __init__(self) -> None:
        # The step of the last turn is held apart, since most turns change only that one. `high` is 0 if it is empty.
        self.step_start = self.low_at = self.low = self.high_at = self.high = 0
        self.others: list[int] | None = None  # `at` and prompt, in the order of their times
        self.cold: list[int] | None = None  # `at`, turns, prompt, cache reads and cache writes, in that order too

    def add(self, at: int, prompt: int) -> None:
        if not (self.high and self.step_start <= at < self.step_start + STEP):
            self._open_step(at, prompt)
        # Among equal prompts the first and the last are kept, so that a pause shows at its true length.
        if prompt > self.high or (prompt == self.high and at > self.high_at):
            self.high_at, self.high = at, prompt
        if prompt < self.low or (prompt == self.low and at < self.low_at):
            self.low_at, self.low = at, prompt

    def add_cold(self, at: int, prompt: int, read: int, written: int) -> None:
        cold, rest = self.cold or [], 5 * _SINGLE_COLD
        place = min(len(cold), rest)
        while place and (at < cold[place - 5] or (at == cold[place - 5] and prompt < cold[place - 3])):
            place -= 5
        cold[place:place] = [at, 1, prompt, read, written]
        if len(cold) > rest + 5:
            for field in range(rest + 4, rest, -1):
                cold[field] += cold.pop()
            cold[rest] = min(cold[rest], cold.pop())
        self.cold = cold

    def forget(self, prompt: int) -> None:
        """Takes out a turn that was retracted, if it is one of those kept."""
        self.others, self.high = _without(self.prompts(), 2, [prompt]), 0
        self.cold = _without(self.cold or [], 5, [1, prompt])

    def prompts(self) -> list[int]:
        """The `at` and the size of each prompt that is kept, in the order of their times."""
        others = self.others
        if not self.high:
            return others or []
        if self.low_at > self.high_at:
            own = [self.high_at, self.high, self.low_at, self.low]
        elif self.low_at == self.high_at and self.low == self.high:
            own = [self.low_at, self.low]
        else:
            own = [self.low_at, self.low, self.high_at, self.high]
        if not others:
            return own
        place = _place_of(others, self.step_start)
        return others + own if place == len(others) else others[:place] + own + others[place:]

    def _open_step(self, at: int, prompt: int) -> None:
        kept, start = self.prompts(), at // STEP * STEP
        first, end = _place_of(kept, start), _place_of(kept, start + STEP)
        self.others = kept if first == end else kept[:first] + kept[end:]
        self.step_start, self.low_at, self.low, self.high_at, self.high = start, at, prompt, at, prompt
        for place in range(first, end, 2):
            self.add(kept[place], kept[place + 1])

    def row(self) -> tuple[list[int], list[int] | None]:
        return self.prompts(), self.cold

    @staticmethod
    def from_row(row: list[list[int] | None]) -> "Trace":
        trace = Trace()
        trace.others, trace.cold = row[0], row[1]
        return trace

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trace) and self.row() == other.row()

    def __repr__(self) -> str:
        return f"Trace{self.row()}"


def _place_of(prompts: list[int], at: int) -> int:
    """Where the prompts from this time on begin."""
    place = len(prompts)
    while place and prompts[place - 2] >= at:
        place -= 2
    return place


def _without(entries: list[int], width: int, values: list[int]) -> list[int] | None:
    """Leaves out the first entry in which these values follow the time."""
    for place in range(0, len(entries), width):
        if entries[place + 1 : place + 1 + len(values)] == values:
            return entries[:place] + entries[place + width :] or None
    return entries or None
