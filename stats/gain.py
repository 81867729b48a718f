"""What the fleet gains in one minute, while it is being folded."""

from collections import defaultdict
from dataclasses import dataclass

from stats.tally import Tally, ToolCounts


@dataclass(slots=True)  # its fields are quicker to set than a struct's
class ToolGain:
    calls: int = 0
    errors: int = 0
    result_bytes: int = 0
    # What alerting heeds of them.
    heeded_results: int = 0
    heeded_errors: int = 0


class Gain:
    __slots__ = ("tools", "turns")

    def __init__(self) -> None:
        self.turns = Tally()  # without tools
        self.tools: defaultdict[str, ToolGain] = defaultdict(ToolGain)

    def tally(self) -> Tally:
        tools = {name: ToolCounts(gain.calls, gain.errors, gain.result_bytes) for name, gain in self.tools.items()}
        return Tally(tools=tools).add(self.turns)
