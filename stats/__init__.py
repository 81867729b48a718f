"""The tally: pure values and folds, with no Kafka, file or clock."""

from stats.figures import Cost, SessionStats, ToolStat
from stats.message import AgentMessage, Rejected
from stats.meter import session_stats
from stats.tally import aggregate
from stats.wording import TOOL_LIST_CAP

__all__ = [
    "TOOL_LIST_CAP",
    "AgentMessage",
    "Cost",
    "Rejected",
    "SessionStats",
    "ToolStat",
    "aggregate",
    "session_stats",
]
