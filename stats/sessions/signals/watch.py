"""What alerting keeps of one session: how it has failed, how fast it spends, and which source it is heard from."""

from typing import Final

from mypy_extensions import mypyc_attr

from stats.sessions.error_runs import ErrorRun
from stats.sessions.signals.label_sets import LabelSet

_KEPT: Final = 0.8  # of the pace, from one minute to the next. So it is the mean of about five


@mypyc_attr(acyclic=True)
class Watch:
    """Part of a session. `row` is what the session's row stores of it, beside the error runs."""

    __slots__ = (
        "error_runs",
        "has_log",
        "label_set",
        "labels",
        "minute",
        "pace",
        "peak",
        "session",
        "spent",
        "telemetry_until",
    )

    def __init__(self, session: str, error_runs: dict[str, ErrorRun], has_log: bool, row: list[int] | None) -> None:
        self.session, self.error_runs, self.has_log = session, error_runs, has_log
        row = row or [0, 0, 0, 0, 0]
        self.telemetry_until = row[0]  # the time up to which its telemetry was heeded
        self.minute, self.spent = row[1], row[2]  # its latest minute with a cost, and the micro-dollars of that
        self.pace = row[3]  # micro-dollars a minute, before that one
        self.peak = row[4]  # the level of its highest pace in that hour
        self.labels: dict[str, str] | None = None  # those that `label_set` was found for
        self.label_set: LabelSet | None = None

    def row(self) -> list[int]:
        return [self.telemetry_until, self.minute, self.spent, self.pace, self.peak]

    def heeds(self, is_log: bool, time: int) -> bool:
        """Whether alerting takes this event. It follows a session's telemetry until there is a log, and never both."""
        if is_log:
            self.has_log = True
            return time > self.telemetry_until
        if not self.has_log:
            self.telemetry_until = max(self.telemetry_until, time)
        return not self.has_log

    def last_pace(self) -> int:
        """The pace at the end of its latest minute."""
        return int(_KEPT * self.pace + (1 - _KEPT) * self.spent)

    def forget_pace(self) -> None:
        self.minute = self.spent = self.pace = self.peak = 0

    def move_on(self, minute: int) -> None:
        self.pace = int(self.last_pace() * _KEPT ** (minute - self.minute - 1))
        self.minute, self.spent = minute, 0
