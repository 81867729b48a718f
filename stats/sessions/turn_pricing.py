"""Where turns are priced. Turns in a row that share a slice and a minute are summed, and priced together.

That books the same as pricing each. A turn is booked at the rise of its session's whole micro-dollars, and those rises
add up to the rise for all of the turns.
"""

from typing import Any

from mypy_extensions import mypyc_attr

from stats.events.decoder import Event
from stats.prices.rates import PARTS_PER_MICRO_USD
from stats.sessions.minute_delta import MinuteDelta
from stats.sessions.session_row import Booking
from stats.sessions.signals.watch import Watch
from stats.sessions.slices import LOG, Slice, Terms
from stats.tally.tally import Tally


@mypyc_attr(acyclic=True)
class PendingTurns(Tally):
    """Turns that are summed, and that are in no other tally until `book` prices them."""

    def __init__(self, key: tuple[Any, ...], held: Slice, terms: Terms, minute: MinuteDelta, period: object) -> None:
        super().__init__()
        self.key = key  # all that selects the slice, but for the band
        self.slice, self.minute, self.period = held, minute, period
        # Of the slice, which then need not be fetched from memory for each event.
        self.slice_id, self.booked, self.price = held.id, held.tally, held.price
        self.start, self.trace = held.start, held.trace
        self.longer_than, self.up_to, self.is_logged = terms.longer_than, terms.up_to, terms.source == LOG
        self.mark = -1  # from `Session.mark`, for the ids of these turns
        # As the last event spelled them, before defaults were applied.
        self.named: str | None = None
        self.named_provider: str | None = None
        self.tier: str | None = None
        self.region: str | None = None
        self.source: str | None = None
        self.labels: dict[str, str] | None = None

    def is_for(self, event: Event, labels: dict[str, str]) -> bool:
        """Whether the event spells all that selects a slice as the last one did."""
        return (
            self.labels is labels
            and self.named == event.model
            and self.named_provider == event.provider
            and self.tier == event.tier
            and self.region == event.region
            and self.source == event.source
        )

    def booking(self, stub: Tally | None = None) -> Booking:
        return Booking(self.slice_id, None if self.price is None else self.price.output, stub)

    def book(self, total: Tally, spare_parts: int, watch: Watch) -> int:
        """Prices the turns, and moves them to their slice, their minute and their session's total.

        It takes and returns the session's parts that do not yet make a whole micro-dollar.
        """
        if (price := self.price) is None:
            self.unpriced_turns = self.turns
        else:
            parts = spare_parts + price.of(self)
            self.micro_usd, spare_parts = parts // PARTS_PER_MICRO_USD, parts % PARTS_PER_MICRO_USD
            self.charges = self.turns
        if (signals := self.minute.signals) is not None:
            signals.turns(watch, self.slice, self, self.is_logged)
        self.booked.add_numbers(self)
        self.minute.tally.add_numbers(self)
        total.add_numbers(self)
        self.add_numbers(self, -1)
        return spare_parts
