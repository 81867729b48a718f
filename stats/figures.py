"""The published figures of a session, a slice or the fleet."""

from pydantic import BaseModel, ConfigDict, Field

from stats import wording


class _Figures(BaseModel):
    model_config = ConfigDict(defer_build=True)


class ToolStat(_Figures):
    name: str
    calls: int = 0
    errors: int = 0
    result_bytes: int = 0


class Cost(_Figures):
    micro_usd: int = 0
    unpriced_turns: int = 0


class SessionStats(_Figures):
    """`tools` has the most called first. `cost` is absent until something is priced."""

    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_turns: int = 0
    tools: list[ToolStat] = []
    tool_errors: int = 0
    last_input_tokens: int | None = None
    cost: Cost | None = Field(None, exclude_if=lambda cost: cost is None)

    def summary(self) -> str:
        return wording.summary(self)

    def cache_hit_pct(self) -> int | None:
        return wording.cache_hit_pct(self)

    def tool_error_pct(self) -> int | None:
        return wording.percent(self.tool_errors, sum(tool.calls for tool in self.tools))
