"""What the session stage tells the fleet stage for alerting, and the state of a session that it comes from."""

from msgspec import Struct

from stats.times import MINUTE

# Each tool of a session has an allowance of errors. While it is used up, that session's results are not heeded, so
# one runaway session cannot fire an alert for the fleet.
ALLOWANCE = 4
REFILL = 10 * MINUTE
STUCK_AFTER = 10  # failed results in a row

_MOST_RUNS = 64  # in a session; the one that failed longest ago makes room


class Heeded(Struct, array_like=True, gc=False):
    """A tool's results in one minute, of any age, without those of sessions that had used up their allowance."""

    minute: int
    tool: str
    results: int
    errors: int


class Hit(Struct, array_like=True, gc=False):
    """One session's failed results in a recent minute, heeded or not."""

    minute: int
    tool: str
    session: str
    errors: int


class Streak(Struct, array_like=True, gc=False):
    """Failed results in a row, at least STUCK_AFTER of them. `time` is that of the last, or of the success after it."""

    session: str
    tool: str
    started: int
    errors: int
    time: int
    ended: bool


class ErrorRun(Struct, array_like=True, gc=False):
    """How one tool of one session has failed lately."""

    full_at: int  # when its allowance is whole again
    started: int = 0
    streak: int = 0
    wary: bool = True  # whether the next success needs a look


class Watch:
    """Gathers the hits and streaks between two cuts."""

    def __init__(self) -> None:
        self.hits: dict[tuple[int, str, str], int] = {}
        self.streaks: dict[tuple[str, str, int], Streak] = {}

    def heeds(self, runs: dict[str, ErrorRun], session: str, tool: str, is_error: bool | None, time: int) -> bool:
        """Takes a result that failed, or one whose run is wary."""
        run = runs[tool] = runs.pop(tool) if tool in runs else ErrorRun(time)
        if len(runs) > _MOST_RUNS:
            del runs[next(iter(runs))]
        heeded = run.full_at - time <= (ALLOWANCE - 1) * REFILL
        if is_error:
            hit = (time // MINUTE, tool, session)
            self.hits[hit] = self.hits.get(hit, 0) + 1
            if heeded:
                run.full_at = max(run.full_at, time) + REFILL
            if not run.streak:
                run.started = time
            run.streak += 1
        if run.streak >= STUCK_AFTER:
            self.streaks[session, tool, run.started] = Streak(
                session, tool, run.started, run.streak, time, not is_error
            )
        if not is_error:
            run.streak = 0
        run.wary = bool(is_error) or not heeded
        return heeded
