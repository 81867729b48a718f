"""What is stored of a session: its row."""

from typing import Any

from msgspec import Struct

from stats.sessions.error_runs import ErrorRun
from stats.sessions.slices import Slice
from stats.tally.tally import Tally
from stats.times import EARLIEST, LATEST


class Booking(Struct, array_like=True, frozen=True, omit_defaults=True, gc=False):
    """Where a turn was booked, so that a later copy of it can be booked there too."""

    slice_id: int
    output_rate: int | None  # None if it was unpriced
    # Set for an `incomplete` and a turn with no prompt, which a later copy may replace: what it added, but for output.
    stub: Tally | None = None


class SessionRow(Struct, array_like=True, gc=False):
    """The stored state of a session. It is written as an array, so a new field goes last. `Session` has each too."""

    name: str
    events: int = 0
    duplicates: int = 0
    first_time: int = LATEST
    last_time: int = EARLIEST
    labels: dict[str, str] = {}
    labels_time: int = EARLIEST
    model: str | None = None
    provider: str | None = None
    last_input_tokens: int | None = None
    turn_time: int = EARLIEST
    spare_parts: int = 0  # the money that does not yet make a whole micro-dollar
    # The session's tally is the sum of these two.
    slices: dict[int, Slice] = {}
    sealed_slices: Tally | None = None
    ids: dict[str, int] = {}
    bookings: list[Booking] = []
    has_sealed_ids: bool = False
    # Each is the `recent` and the `sealed` of an `Unpaired`.
    open_calls: tuple[dict[str, list[Any]], int] | None = None
    waiting_results: tuple[dict[str, list[Any]], int] | None = None
    error_runs: dict[str, ErrorRun] = {}  # by tool
    sources: int | None = None  # a bit for each source that has a slice; None in format 1
    vouched_until: int = EARLIEST  # the time up to which a source other than the log has reported
    corrections: int = 0  # the commits that corrected its figures, which may then have fallen
    published_micro_usd: int = 0
    may_be_unpriced: bool = False  # whether a slice may lack a price, so that a sweep has to look at them
    watch: list[int] | None = None  # the row of its `Watch`
    continued_by: str = ""  # in a shared session, the id of the person who went on with it after enrolling
    lacks_from: int = 0  # the first entry of its partition's journal whose events this row may lack
