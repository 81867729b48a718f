"""Turns in a row that share a slice, a minute and a price. They are summed as they come, and priced together.

That books the same as pricing each: a turn is booked at what it raises its session's whole micro-dollars by, and
those rises add up to the rise of the whole stretch.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stats.gain import Gain
from stats.message import LARGEST_COUNT
from stats.rates import Rates
from stats.tally import ToolCounts

if TYPE_CHECKING:
    from stats.session import Booking, Session, Slice


@dataclass(slots=True)  # its fields are quicker to set than a struct's
class Stretch:
    terms: tuple[Any, ...]  # the quarter, model, provider, tier and labels
    slice: "Slice"
    slice_id: int
    tools: dict[str, ToolCounts]  # the slice's
    gain: Gain
    first_rates: Rates | None
    rates: Rates | None
    is_tiered: bool
    longer_than: int = 0  # the prompts that `rates` are for
    up_to: int = 0
    mark: int | None = None  # of the session's booking for its turns
    # What the last event said, as against what it meant.
    named: str | None = None
    named_provider: str | None = None
    tier: str | None = None
    labels: dict[str, str] | None = None

    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    uncached_turns: int = 0
    outside_tokens: int = 0  # cached, and left out of the input
    cache_write_1h_tokens: int = 0

    @classmethod
    def begin(cls, terms: tuple[Any, ...], booked: "Slice", rates: Rates | None, gain: Gain) -> "Stretch":
        is_tiered = rates is not None and rates.above is not None
        return cls(terms, booked, booked.id, booked.tally.tools, gain, rates, rates, is_tiered)

    def note_odd_turn(self, uncached: bool, outside_tokens: int, cache_write_1h_tokens: int) -> None:
        self.uncached_turns += uncached
        self.outside_tokens += outside_tokens
        self.cache_write_1h_tokens += cache_write_1h_tokens

    def booking(self) -> "Booking":
        return self.slice_id, None if self.rates is None else self.rates.output

    def move_to_tier(self, session: "Session", prompt: int) -> None:
        """A long prompt moves the whole request to higher rates."""
        self.settle(session)
        rates, longer_than = self.first_rates, -1
        assert rates is not None
        while rates.above is not None and prompt > rates.up_to:
            rates, longer_than = rates.above, rates.up_to
        self.rates, self.mark = rates, None
        self.longer_than, self.up_to = longer_than, 3 * LARGEST_COUNT if rates.above is None else rates.up_to

    def settle(self, session: "Session") -> None:
        """Price and book the turns so far."""
        if not (turns := self.turns):
            return
        prompts, output = self.input_tokens, self.output_tokens
        read, written, rates = self.cache_read_tokens, self.cache_write_tokens, self.rates
        micro_usd = 0
        if rates is not None:
            micro_usd = session.charge(
                (prompts + self.outside_tokens - read - written) * rates.input
                + read * rates.cache_read
                + (written - self.cache_write_1h_tokens) * rates.cache_write
                + self.cache_write_1h_tokens * rates.cache_write_1h
                + output * rates.output
                + turns * rates.request
            )
        for tally in (self.slice.tally, self.gain.turns):
            tally.turns += turns
            tally.input_tokens += prompts
            tally.output_tokens += output
            tally.cache_read_tokens += read
            tally.cache_write_tokens += written
            tally.cache_turns += turns - self.uncached_turns
            if rates is None:
                tally.unpriced_turns += turns
            else:
                tally.charges += turns
                tally.micro_usd += micro_usd
        self.turns = self.input_tokens = self.output_tokens = self.cache_read_tokens = self.cache_write_tokens = 0
        self.uncached_turns = self.outside_tokens = self.cache_write_1h_tokens = 0
