"""A session's state, and how it is kept in rows of a bounded size."""

from sys import intern
from typing import Any

import msgspec
from msgspec import Struct, field
from xxhash import xxh3_64_intdigest

from stats.decoder import Event
from stats.message import LARGEST_COUNT, MOST_LABELS
from stats.rates import PARTS_PER_MICRO_USD
from stats.rows import Rows, encode, row_key, sealed_key
from stats.signals import ErrorRun
from stats.tally import MOST_TOOLS, OTHER_TOOLS, Tally, ToolCounts
from stats.times import EARLIEST, LATEST
from stats.unpaired import OpenCalls, WaitingResults

# Past these, what is recent is sealed. They bound the row, which is written again with every change.
RECENT_IDS = 512
RECENT_UNPAIRED = 64

# What is remembered of an id is one number. For a turn it is the largest output, plus this step for each
# place that its booking has in `Session.bookings`.
BOOKING_STEP = LARGEST_COUNT + 1
NOT_A_TURN = -1

Booking = tuple[int, int | None]  # a turn's slice, and the rate of its output if it was priced


class Slice(Struct, array_like=True, gc=False):
    """A session's usage in one quarter of an hour, with one model and one set of labels."""

    id: int
    start: int
    model: str | None
    labels: dict[str, str]
    tally: Tally = field(default_factory=Tally)


class SessionRow(Struct, array_like=True, gc=False):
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
    # The session's tally is the sum of these two, so that an event is added to its slice alone.
    slices: dict[int, Slice] = {}
    sealed_slices: Tally | None = None
    ids: dict[str, int] = {}
    bookings: list[Booking] = []
    has_sealed_ids: bool = False
    open_calls: OpenCalls = field(default_factory=OpenCalls)
    waiting_results: WaitingResults = field(default_factory=WaitingResults)
    error_runs: dict[str, ErrorRun] = {}  # by tool


class Session(SessionRow, array_like=True, gc=False):
    """The row, with what the fold has worked out from it and need not save."""

    last_labels: Any = None  # those of the last event that had any
    stretch: Any = None  # a Stretch, whose turns are not in a tally until it is settled
    new_calls: dict[Any, Any] = {}  # (tool, slice, its counts) by id: open calls that are newer than `open_calls`
    tool_names: set[str] | None = None
    has_waiting: bool = True  # whether any result may be waiting
    row_size: int = 0

    def settle(self) -> None:
        """Brings the row up to date with all that was folded."""
        if self.stretch is not None:
            self.stretch.settle(self)
        if self.new_calls:
            self.age_calls()

    def age_calls(self) -> None:
        for call_id, (tool, slice_id, _) in self.new_calls.items():
            self.open_calls.add(call_id, (tool, slice_id))
        self.new_calls.clear()

    def charge(self, parts: int) -> int:
        """The whole micro-dollars by which this raises the session's cost."""
        micro_usd, self.spare_parts = divmod(self.spare_parts + parts, PARTS_PER_MICRO_USD)
        return micro_usd

    def tally(self) -> Tally:
        """Of a settled session."""
        if self.sealed_slices is None and len(self.slices) == 1:
            return next(iter(self.slices.values())).tally
        total = Tally().add(self.sealed_slices) if self.sealed_slices else Tally()
        for held in self.slices.values():
            total.add(held.tally)
        return total

    def relabel(self, event: Event, time: int) -> dict[str, str]:
        """The labels that an event with labels of its own is booked under."""
        labels, changes = self.labels, event.labels or {}
        if changes != self.last_labels:
            labels = {name: value for name, value in labels.items() if changes.get(name, value) is not None}
            for name, value in changes.items():
                if value is not None and (name in labels or len(labels) < MOST_LABELS):
                    labels[name] = value
        # Unique events overtake each other, so the latest speaks for the session, not the last.
        if not event.unique or time >= self.labels_time:
            self.labels, self.last_labels, self.labels_time = labels, changes, time
        return labels

    def first_call(self, name: str, tally: Tally) -> tuple[str, ToolCounts]:
        """The name under which a tool that is new to a slice's tally is tallied, and its counts there."""
        if (names := self.tool_names) is None:
            names = self.tool_names = set(self.tally().tools) - {OTHER_TOOLS}
        name = intern(name)
        if len(names) >= MOST_TOOLS and name not in names:
            name = OTHER_TOOLS
        elif name != OTHER_TOOLS:
            names.add(name)
        return name, tally.tool(name)

    def slice_for(self, start: int, model: str | None, labels: dict[str, str], rows: Rows) -> Slice:
        slice_id = xxh3_64_intdigest(encode((start, model, sorted(labels.items()))))
        found = self.slices.get(slice_id) or self.unseal_slice(slice_id, rows)
        return found or self.slices.setdefault(slice_id, Slice(slice_id, start, model, labels))

    def unseal_slice(self, slice_id: int, rows: Rows) -> Slice | None:
        if self.sealed_slices is None or (row := rows.get(row_key("slice", self.name, slice_id))) is None:
            return None
        found = self.slices[slice_id] = _decode_slice(row)
        self.sealed_slices.add(found.tally, -1)
        return found

    def mark(self, booking: Booking) -> int:
        """What to add to a turn's output, to remember where it was booked."""
        if not self.bookings or self.bookings[-1] != booking:
            self.bookings.append(booking)
        return (len(self.bookings) - 1) * BOOKING_STEP

    def recall(self, event_id: str, rows: Rows) -> tuple[int, Booking | None] | None:
        """The largest output and the booking of an id that was seen. Only a turn has a booking."""
        if (seen := self.ids.get(event_id)) is not None:
            return (seen, None) if seen == NOT_A_TURN else (seen % BOOKING_STEP, self.bookings[seen // BOOKING_STEP])
        sealed = rows.get(sealed_key("id", self.name, event_id))
        return None if sealed is None else _decode_seen(sealed)

    def save(self, rows: Rows) -> None:
        if len(self.slices) > 1:
            self._seal_slices(rows)
        if len(self.ids) > RECENT_IDS or len(self.bookings) > RECENT_IDS:
            for event_id in self.ids:
                rows.seal(sealed_key("id", self.name, event_id), encode(self.recall(event_id, rows)))
            self.ids, self.bookings, self.has_sealed_ids = {}, [], True
            if self.stretch is not None:
                self.stretch.mark = None
        for unpaired in (self.open_calls, self.waiting_results):
            if unpaired.recent and unpaired.count() - unpaired.sealed > RECENT_UNPAIRED:
                unpaired.seal(rows, self.name)
        row = rows[row_key("session", self.name)] = encode(msgspec.structs.astuple(self)[:_ROW_FIELDS])
        self.row_size = len(row)

    def _seal_slices(self, rows: Rows) -> None:
        kept = self.stretch.slice if self.stretch else next(iter(self.slices.values()))
        self.sealed_slices = self.sealed_slices or Tally()
        for held in self.slices.values():
            if held is not kept:
                rows[row_key("slice", self.name, held.id)] = encode(held)
                self.sealed_slices.add(held.tally)
        self.slices = {kept.id: kept}


def load_session(name: str, rows: Rows) -> Session:
    row = rows.get(row_key("session", name))
    if row is None:
        return Session(name)
    session = _decode_session(row)
    session.row_size = len(row)
    return session


_ROW_FIELDS = len(SessionRow.__struct_fields__)
_decode_session = msgspec.json.Decoder(Session).decode
_decode_slice = msgspec.json.Decoder(Slice).decode
_decode_seen = msgspec.json.Decoder(tuple[int, Booking | None]).decode
