"""The wall clock, in the unit of every time in `stats`."""

import time


def clock() -> int:
    """Epoch milliseconds."""
    return time.time_ns() // 1_000_000
