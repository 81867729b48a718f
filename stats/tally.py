"""Counters that add: the working form of the figures."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Self

from msgspec import Struct

from stats.figures import Cost, SessionStats, ToolStat
from stats.structs import output_struct

MOST_TOOLS = 2_000
OTHER_TOOLS = "(other)"

_Stats, _Cost = output_struct(SessionStats), output_struct(Cost)
_Tool: Callable[[str, int, int, int], ToolStat] = output_struct(ToolStat)
_NAME, _CALLS, _ERRORS = attrgetter("name"), attrgetter("calls"), attrgetter("errors")


class ToolCounts(Struct, array_like=True, gc=False):
    calls: int = 0
    errors: int = 0
    result_bytes: int = 0

    def add(self, other: "ToolCounts", sign: int = 1) -> None:
        self.calls += sign * other.calls
        self.errors += sign * other.errors
        self.result_bytes += sign * other.result_bytes


class Tally(Struct, array_like=True, gc=False):
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_turns: int = 0
    micro_usd: int = 0
    unpriced_turns: int = 0
    charges: int = 0  # how often something was priced, which tells a free model from an unpriced one
    tools: dict[str, ToolCounts] = {}

    def add(self, other: "Tally", sign: int = 1) -> Self:
        """With a sign of -1, takes out what was added before."""
        self.turns += sign * other.turns
        self.input_tokens += sign * other.input_tokens
        self.output_tokens += sign * other.output_tokens
        self.cache_read_tokens += sign * other.cache_read_tokens
        self.cache_write_tokens += sign * other.cache_write_tokens
        self.cache_turns += sign * other.cache_turns
        self.micro_usd += sign * other.micro_usd
        self.unpriced_turns += sign * other.unpriced_turns
        self.charges += sign * other.charges
        tools = self.tools
        for name, counts in other.tools.items():
            if name in tools:
                tools[name].add(counts, sign)
            else:
                tools[name] = ToolCounts(sign * counts.calls, sign * counts.errors, sign * counts.result_bytes)
        return self

    def tool(self, name: str) -> ToolCounts:
        return self.tools.get(name) or self.tools.setdefault(name, ToolCounts())

    def figures(self, last_input_tokens: int | None = None) -> SessionStats:
        """As the struct that is derived from SessionStats: quick to make and to encode, but without methods."""
        tools = [_Tool(name, held.calls, held.errors, held.result_bytes) for name, held in self.tools.items()]
        tools.sort(key=_NAME)
        tools.sort(key=_CALLS, reverse=True)
        return _Stats(
            turns=self.turns,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cache_read_tokens=self.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens,
            cache_turns=self.cache_turns,
            tools=tools,
            tool_errors=sum(map(_ERRORS, tools)),
            last_input_tokens=last_input_tokens,
            cost=_Cost(micro_usd=self.micro_usd, unpriced_turns=self.unpriced_turns) if self.charges else None,
        )

    def stats(self, last_input_tokens: int | None = None) -> SessionStats:
        return SessionStats.model_validate(self.figures(last_input_tokens), from_attributes=True)

    @classmethod
    def of(cls, stats: SessionStats) -> "Tally":
        cost = stats.cost
        tally = cls(
            turns=stats.turns,
            input_tokens=stats.input_tokens,
            output_tokens=stats.output_tokens,
            cache_read_tokens=stats.cache_read_tokens,
            cache_write_tokens=stats.cache_write_tokens,
            cache_turns=stats.cache_turns,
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
