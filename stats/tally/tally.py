"""The tally: the working form of the figures, which is quick to add and is stored in rows."""

from collections.abc import Callable, Iterable
from sys import intern
from typing import Any, Final

from mypy_extensions import mypyc_attr

from stats.structs import output_struct
from stats.tally.fields import COUNTERS, Cost, ToolStat
from stats.tally.figures import SessionStats

MOST_TOOLS: Final = 2_000
OTHER_TOOLS: Final = "(other)"

# `charges` is how often something was priced, which tells a free model from an unpriced one.
MONEY: Final = ("micro_usd", "unpriced_turns", "charges")
SUMS: Final[tuple[str, ...]] = (*COUNTERS, *MONEY)
"""The whole numbers of a tally that its figures are made from."""
# With what else a price depends on. `outside_tokens` are cached tokens that their sender left out of the input.
NUMBERS: Final[tuple[str, ...]] = (*SUMS, "cache_write_1h_tokens", "outside_tokens")
TOOL_NUMBERS: Final = ("calls", "errors", "result_bytes")

_Stats: Final = output_struct(SessionStats)
_Cost: Final = output_struct(Cost)
_Tool: Final[Callable[[str, int, int, int], ToolStat]] = output_struct(ToolStat)


@mypyc_attr(acyclic=True)
class ToolCounts:
    """One tool's part of a tally."""

    __slots__ = TOOL_NUMBERS

    def __init__(self, calls: int = 0, errors: int = 0, result_bytes: int = 0) -> None:
        self.calls, self.errors, self.result_bytes = calls, errors, result_bytes

    def add(self, other: "ToolCounts", sign: int = 1) -> None:
        self.calls += sign * other.calls
        self.errors += sign * other.errors
        self.result_bytes += sign * other.result_bytes

    def row(self) -> tuple[int, int, int]:
        return self.calls, self.errors, self.result_bytes

    @staticmethod
    def from_row(row: list[int]) -> "ToolCounts":
        return ToolCounts(row[0], row[1], row[2])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ToolCounts) and self.row() == other.row()

    def __repr__(self) -> str:
        return f"ToolCounts{self.row()}"


@mypyc_attr(acyclic=True)
class Tally:
    """The counters, the money and the tools of any part of the usage.

    Its numbers are spelled out, since a compiled class then holds them in place. They are in the order of its row,
    so a new one goes last.
    """

    __slots__ = (*NUMBERS, "tools")

    def __init__(
        self,
        turns: int = 0,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
        cache_turns: int = 0,
        micro_usd: int = 0,
        unpriced_turns: int = 0,
        charges: int = 0,
        tools: dict[str, ToolCounts] | None = None,
        cache_write_1h_tokens: int = 0,
        outside_tokens: int = 0,
        failed_requests: int = 0,
        web_searches: int = 0,
        incomplete_requests: int = 0,
    ) -> None:
        self.turns, self.input_tokens, self.output_tokens = turns, input_tokens, output_tokens
        self.cache_read_tokens, self.cache_write_tokens = cache_read_tokens, cache_write_tokens
        self.cache_turns, self.micro_usd, self.unpriced_turns = cache_turns, micro_usd, unpriced_turns
        self.charges, self.tools = charges, {} if tools is None else tools
        self.cache_write_1h_tokens, self.outside_tokens = cache_write_1h_tokens, outside_tokens
        self.failed_requests, self.web_searches = failed_requests, web_searches
        self.incomplete_requests = incomplete_requests

    def add_numbers(self, other: "Tally", sign: int = 1) -> None:
        """Adds all but the tools."""
        self.turns += sign * other.turns
        self.input_tokens += sign * other.input_tokens
        self.output_tokens += sign * other.output_tokens
        self.cache_read_tokens += sign * other.cache_read_tokens
        self.cache_write_tokens += sign * other.cache_write_tokens
        self.cache_turns += sign * other.cache_turns
        self.micro_usd += sign * other.micro_usd
        self.unpriced_turns += sign * other.unpriced_turns
        self.charges += sign * other.charges
        self.cache_write_1h_tokens += sign * other.cache_write_1h_tokens
        self.outside_tokens += sign * other.outside_tokens
        self.failed_requests += sign * other.failed_requests
        self.web_searches += sign * other.web_searches
        self.incomplete_requests += sign * other.incomplete_requests

    def add(self, other: "Tally", sign: int = 1) -> "Tally":
        """Returns this tally. With a sign of -1, it takes out what was added before."""
        self.add_numbers(other, sign)
        tools = self.tools
        for name, counts in other.tools.items():
            if (held := tools.get(name)) is not None:
                held.add(counts, sign)
                if not (held.calls or held.errors or held.result_bytes):
                    del tools[name]
            elif counts.calls or counts.errors or counts.result_bytes:
                tools[name] = ToolCounts(sign * counts.calls, sign * counts.errors, sign * counts.result_bytes)
        return self

    def tool(self, name: str) -> ToolCounts:
        if (counts := self.tools.get(name)) is None:
            counts = self.tools[name] = ToolCounts()
        return counts

    def row(self) -> list[Any]:
        tools = {name: counts.row() for name, counts in self.tools.items()}
        return [
            self.turns, self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens,
            self.cache_turns, self.micro_usd, self.unpriced_turns, self.charges, tools, self.cache_write_1h_tokens,
            self.outside_tokens, self.failed_requests, self.web_searches, self.incomplete_requests,
        ]  # fmt: skip

    @staticmethod
    def from_row(row: list[Any]) -> "Tally":
        tally = Tally(*row)
        stored: dict[str, Any] = tally.tools
        tally.tools = {intern(name): ToolCounts.from_row(counts) for name, counts in stored.items()}
        return tally

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tally) and self.turns == other.turns and self.row() == other.row()

    def __repr__(self) -> str:
        return f"Tally{tuple(self.row())}"

    def rank_tools(self) -> int:
        """Puts `tools` in order, the most called first, and returns their errors. An event seldom changes the order."""
        errors, calls, is_ranked = 0, 0, True
        before: str | None = None
        for name, counts in self.tools.items():
            if before is not None and (counts.calls > calls or (counts.calls == calls and name < before)):
                is_ranked = False
            errors, calls, before = errors + counts.errors, counts.calls, name
        if not is_ranked:
            ranked = sorted([(-counts.calls, name, counts) for name, counts in self.tools.items()])
            self.tools = {name: counts for _, name, counts in ranked}
        return errors

    def figures(self, last_input_tokens: int | None = None) -> SessionStats:
        """The figures as a struct with the fields of SessionStats: quick to make and to encode, but without methods."""
        errors = self.rank_tools()
        return _Stats(
            turns=self.turns,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cache_read_tokens=self.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens,
            cache_turns=self.cache_turns,
            failed_requests=self.failed_requests,
            web_searches=self.web_searches,
            incomplete_requests=self.incomplete_requests,
            tools=[_Tool(name, held.calls, held.errors, held.result_bytes) for name, held in self.tools.items()],
            tool_errors=errors,
            last_input_tokens=last_input_tokens,
            cost=_Cost(micro_usd=self.micro_usd, unpriced_turns=self.unpriced_turns) if self.charges else None,
        )

    def stats(self, last_input_tokens: int | None = None) -> SessionStats:
        return SessionStats.model_validate(self.figures(last_input_tokens), from_attributes=True)

    @staticmethod
    def of(stats: SessionStats) -> "Tally":
        cost = stats.cost
        tally = Tally(
            **{name: getattr(stats, name) for name in COUNTERS},
            micro_usd=cost.micro_usd if cost else 0,
            unpriced_turns=cost.unpriced_turns if cost else stats.turns,
            charges=1 if cost else 0,
        )
        for tool in stats.tools:
            tally.tool(tool.name).add(ToolCounts(tool.calls, tool.errors, tool.result_bytes))
        return tally


def aggregate(members: Iterable[SessionStats]) -> SessionStats:
    """The sum of the members. A member without a cost gives all its turns as unpriced."""
    total = Tally()
    for member in members:
        total.add(Tally.of(member))
    return total.stats()
