"""A session's state, and how it is kept in rows of a bounded size."""

from collections.abc import Mapping
from operator import attrgetter
from sys import intern
from typing import Final

from mypy_extensions import mypyc_attr
from xxhash import xxh3_64_intdigest

from stats.events.decoder import Event
from stats.events.message import LARGEST_COUNT, MOST_LABELS
from stats.prices.rates import PARTS_PER_MICRO_USD
from stats.rows import Rows, decoder, encode, key_prefix, row_key, sealed_key
from stats.sessions.price import Price
from stats.sessions.session_row import Booking, SessionRow
from stats.sessions.signals.watch import Watch
from stats.sessions.slices import LOG, TELEMETRY, Slice, Terms
from stats.sessions.trace import Trace
from stats.sessions.turn_pricing import PendingTurns
from stats.sessions.unpaired import Unpaired
from stats.tally.tally import MOST_TOOLS, OTHER_TOOLS, Tally, ToolCounts

# The most that a row holds, since it is written again with every change. More are sealed: moved to rows of their own.
RECENT_IDS = 512
RECENT_UNPAIRED = 64

# Each id is remembered with one number. A turn is stored as `booking_index * BOOKING_STEP + output_tokens`,
# and any other event as its `progress`, which is below zero.
BOOKING_STEP: Final = LARGEST_COUNT + 1
_NOTHING: Final = Tally()


@mypyc_attr(acyclic=True)
class NewCall:
    """A call that has had no result yet, with the counts that the result will be added to."""

    def __init__(self, tool: str, slice_id: int, in_slice: ToolCounts, in_session: ToolCounts) -> None:
        self.tool, self.slice_id, self.in_slice, self.in_session = tool, slice_id, in_slice, in_session


@mypyc_attr(acyclic=True)
class Session:
    """A session in memory: the fields of its row, and the working state that the fold derives from them."""

    def __init__(self, row: SessionRow, row_size: int = 0) -> None:
        self.name, self.events, self.duplicates = row.name, row.events, row.duplicates
        self.first_time, self.last_time, self.turn_time = row.first_time, row.last_time, row.turn_time
        self.labels, self.labels_time, self.model, self.provider = row.labels, row.labels_time, row.model, row.provider
        self.last_input_tokens, self.spare_parts = row.last_input_tokens, row.spare_parts
        self.slices, self.has_sealed_slices = row.slices, row.sealed_slices is not None
        self.ids, self.bookings, self.has_sealed_ids = row.ids, row.bookings, row.has_sealed_ids
        calls, results = row.open_calls or ({}, 0), row.waiting_results or ({}, 0)
        self.open_calls = Unpaired("call", calls[0], calls[1])  # an entry is (tool, slice id)
        self.waiting_results = Unpaired("result", results[0], results[1])  # an entry is (failed, size, time)
        self.error_runs, self.vouched_until, self.corrections = row.error_runs, row.vouched_until, row.corrections
        self.sources = row.sources if row.sources is not None else 1 << source_of_format_1(row.labels)
        self.published_micro_usd, self.may_be_unpriced = row.published_micro_usd, row.may_be_unpriced
        self.continued_by, self.lacks_from = row.continued_by, row.lacks_from
        self.watch = Watch(row.name, row.error_runs, self.sources & 1 << LOG != 0, row.watch)

        self.total = row.sealed_slices or Tally()  # the sum of all slices; `book` keeps it so
        for held in self.slices.values():
            self.total.add(held.tally)
        self.row_size = row_size
        self.is_touched = self.is_unpublished = False  # see `SessionCache`
        self.pending: PendingTurns | None = None
        self.new_calls: dict[str, NewCall] = {}  # by id; they are newer than `open_calls`
        self.last_labels: dict[str, str | None] | None = None  # those of the last event that had any
        self.rebooked: set[int] | None = None  # the slices that a correction has changed since the last cut
        self.is_corrected = False  # since the last cut, by a retraction, a price or a void
        self.stored_slices: dict[int, Slice] | None = None  # as their rows are, once asked for since it was saved

    @property
    def sealed_slices(self) -> Tally | None:
        if not self.has_sealed_slices:
            return None
        sealed = Tally().add(self.total)
        for held in self.slices.values():
            sealed.add(held.tally, -1)
        return sealed

    def book(self, held: Slice, change: Tally) -> None:
        held.tally.add(change)
        self.total.add(change)

    def book_turns(self) -> None:
        """Brings the slices and the total up to date with all that was folded."""
        if (pending := self.pending) is not None and pending.turns:
            self.spare_parts = pending.book(self.total, self.spare_parts, self.watch)

    def charge(self, parts: int) -> int:
        """Adds parts of a micro-dollar to the session's exact cost. Returns how far its whole micro-dollars rose."""
        micro_usd, self.spare_parts = divmod(self.spare_parts + parts, PARTS_PER_MICRO_USD)
        return micro_usd

    def settle(self) -> None:
        """Books the pending turns and lets go of the new calls' counts, so that a slice can be changed or stored."""
        self.book_turns()
        if self.new_calls:
            self.age_calls()

    def age_calls(self) -> None:
        for call_id, call in self.new_calls.items():
            self.open_calls.add(call_id, (call.tool, call.slice_id))
        self.new_calls.clear()

    def new_call(self, name: str, slice_id: int, tally: Tally) -> NewCall:
        """Finds a tool's counts in a slice's tally and in the total. Past MOST_TOOLS, the tool is OTHER_TOOLS."""
        tools = self.total.tools
        if (in_session := tools.get(name)) is None:
            name = intern(name) if len(tools) - (OTHER_TOOLS in tools) < MOST_TOOLS else OTHER_TOOLS
            in_session = self.total.tool(name)
        if (in_slice := tally.tools.get(name)) is None:
            in_slice = tally.tool(intern(name))
        return NewCall(name, slice_id, in_slice, in_session)

    def relabel(self, event: Event, time: int) -> dict[str, str]:
        """The labels that an event with labels of its own is booked under."""
        labels, changes = self.labels, event.labels or {}
        if changes != self.last_labels:
            labels = {name: value for name, value in labels.items() if changes.get(name, value) is not None}
            for name, value in changes.items():
                if value is not None and (name in labels or len(labels) < MOST_LABELS):
                    labels[name] = value
        # Unique events can arrive out of order, so the one with the latest time sets the session's labels.
        if not event.unique or time >= self.labels_time:
            self.labels, self.last_labels, self.labels_time = labels, changes, time
        return labels

    def slice_for(
        self,
        start: int,
        model: str | None,
        labels: dict[str, str],
        terms: Terms,
        price: Price | None,
        revision: int,
        rows: Rows,
    ) -> Slice:
        """The slice for this usage, which is made if there is none.

        A slice has one price. If the price list changes within a quarter of an hour, later turns get a slice with the
        next id.
        """
        slice_id = xxh3_64_intdigest(encode((start, model, sorted(labels.items()), terms)))
        while found := self.slices.get(slice_id) or self.unseal_slice(slice_id, rows):
            if found.price == price:
                return found
            slice_id = (slice_id + 1) % 2**64
        self.sources |= 1 << terms.source
        self.may_be_unpriced |= price is None
        # Sub-agents of one type run side by side under one label, so their prompts would not make one line.
        trace = Trace() if terms.source <= TELEMETRY and "subagent" not in labels else None
        return self.slices.setdefault(
            slice_id, Slice(slice_id, start, model, labels, terms=terms, price=price, revision=revision, trace=trace)
        )

    def slice_by_id(self, slice_id: int, rows: Rows) -> Slice:
        found = self.slices.get(slice_id) or self.unseal_slice(slice_id, rows)
        if found is None:
            raise LookupError("a session refers to a slice that its table does not hold")
        return found

    def all_slices(self, rows: Rows) -> list[Slice]:
        """All slices, oldest first. They are read-only: to change one, get it from `slice_by_id`."""
        if self.stored_slices is None:
            stored = rows.scan(key_prefix("slice", self.name)) if self.has_sealed_slices else ()
            self.stored_slices = {held.id: held for held in (_decode_slice(row) for _, row in stored)}
        return sorted((self.stored_slices | self.slices).values(), key=lambda held: (held.start, held.id))

    def changed_slices(self) -> list[Slice]:
        """Those that may have changed since it was saved. An empty one counts only if a correction has emptied it."""
        return [held for held in self.slices.values() if held.tally != _NOTHING or held.id in (self.rebooked or ())]

    def unseal_slice(self, slice_id: int, rows: Rows) -> Slice | None:
        if not self.has_sealed_slices:
            return None
        if self.stored_slices is not None:
            found = self.stored_slices.get(slice_id)
        else:
            row = rows.get(row_key("slice", self.name, slice_id))
            found = None if row is None else _decode_slice(row)
        if found is not None:
            self.slices[slice_id] = found
        return found

    def mark(self, booking: Booking) -> int:
        """The number to add to a turn's output in `ids`, so that its booking can be found again."""
        if not self.bookings or self.bookings[-1] != booking:
            self.bookings.append(booking)
        return (len(self.bookings) - 1) * BOOKING_STEP

    def recall(self, event_id: str, rows: Rows) -> tuple[int, Booking | None] | None:
        """The largest output and the booking of an id that was seen. Only a turn has a booking."""
        if (seen := self.ids.get(event_id)) is not None:
            return (seen, None) if seen < 0 else (seen % BOOKING_STEP, self.bookings[seen // BOOKING_STEP])
        sealed = rows.get(sealed_key("id", self.name, event_id))
        return None if sealed is None else _decode_seen(sealed)

    def save(self, rows: Rows) -> None:
        self.settle()
        self.rebooked = self.stored_slices = None
        if len(self.slices) > 1:
            self._seal_slices(rows)
        if len(self.ids) > RECENT_IDS or len(self.bookings) > RECENT_IDS:
            for event_id in self.ids:
                rows.seal(sealed_key("id", self.name, event_id), encode(self.recall(event_id, rows)))
            self.ids, self.bookings, self.has_sealed_ids = {}, [], True
            if self.pending is not None:
                self.pending.mark = -1
        for unpaired in (self.open_calls, self.waiting_results):
            if unpaired.count - unpaired.sealed > RECENT_UNPAIRED:
                unpaired.seal(rows, self.name)
        row = rows[row_key("session", self.name)] = encode(_row_of(self))
        self.row_size = len(row)

    def figures_row(self) -> SessionRow:
        """A row with all the slices and no ids: enough to show the session, but not to add events to it."""
        self.settle()
        row = SessionRow(*_row_of(self))
        row.ids, row.bookings = {}, []
        return row

    def _seal_slices(self, rows: Rows) -> None:
        kept = self.pending.slice if self.pending else next(iter(self.slices.values()))
        for held in self.slices.values():
            if held is not kept:
                rows[row_key("slice", self.name, held.id)] = encode(held)
        self.slices, self.has_sealed_slices = {kept.id: kept}, True


def source_of_format_1(labels: Mapping[str, str | None]) -> int:
    """Format 1 kept no source. It counted the spans of these two agents, and could not yet read their logs."""
    return TELEMETRY if labels.get("service.name") in ("opencode", "github-copilot") and "agent" not in labels else LOG


def load_session(name: str, rows: Rows) -> Session:
    row = rows.get(row_key("session", name))
    return new_session(name) if row is None else session_from(row)


def new_session(name: str) -> Session:
    return Session(SessionRow(name, sources=0))


def session_from(row: bytes) -> Session:
    return Session(_decode_session(row), len(row))


_row_of = attrgetter(*SessionRow.__struct_fields__)
_decode_session = decoder(SessionRow)
_decode_slice = decoder(Slice)
_decode_seen = decoder(tuple[int, Booking | None])
