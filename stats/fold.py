"""The one fold: what an event adds to its session."""

from sys import intern

from stats.decoder import Event, result_size
from stats.message import Usage
from stats.rates import PARTS_PER_MICRO_USD, Prices, Rates
from stats.rows import Rows
from stats.session import NOT_A_TURN, Booking, Session, Slice
from stats.signals import Watch
from stats.tally import Tally
from stats.times import EARLIEST, LATEST, MINUTE, QUARTER


class Fold:
    """Books each event twice: in a slice of its session, and in the gain of its minute, which goes to the fleet."""

    __slots__ = ("gain", "gains", "minute_end", "minute_start", "prices", "rows", "watch")

    def __init__(self, prices: Prices | None, rows: Rows, *, for_fleet: bool = False) -> None:
        self.prices, self.rows = prices, rows
        self.gains: dict[int, Tally] = {}
        self.watch = Watch() if for_fleet else None
        # The gain of the last event's minute. With no fleet, all of time shares one that nobody reads.
        self.gain = Tally()
        self.minute_start, self.minute_end = (0, 0) if for_fleet else (EARLIEST, LATEST + 1)

    def take_gains(self) -> dict[int, Tally]:
        gains, self.gains, self.minute_start, self.minute_end = self.gains, {}, 0, 0
        return gains

    def add(self, session: Session, event: Event, time: int) -> None:
        if not self.minute_start <= time < self.minute_end:
            self._turn_to(time)
        if event_id := event.id:
            if (event_id in session.ids or session.has_sealed_ids) and (seen := session.recall(event_id, self.rows)):
                return self._repeat(session, event, event_id, *seen)
            session.ids[event_id] = NOT_A_TURN
        session.events += 1
        if time > session.last_time:
            session.last_time = time
        if time < session.first_time:
            session.first_time = time

        labels = session.labels
        if changes := event.labels:
            if changes != session.last_labels:
                labels = session.labels_with(changes)
            # Unique events overtake each other, so the latest speaks for the session, not the last.
            if not event.unique or time >= session.labels_time:
                session.labels, session.last_labels, session.labels_time = labels, changes, time

        role = event.role
        if role == "tool_result":
            call_id, size = event.tool_call_id or "", event.output_bytes or result_size(event)
            if call := session.open_calls.take_newest(call_id, self.rows, session.name):
                booked = session.slices.get(call[1]) or self._slice(session, call[1])
                self._result(session, booked, call[0], event.is_error, size, time)
            else:
                session.waiting_results.add(call_id, (event.is_error, size, time))
        elif role == "assistant":
            self._response(session, event, time, labels)
        return None

    def _turn_to(self, time: int) -> None:
        if not self.minute_start <= time < self.minute_end:
            minute = time // MINUTE
            self.gain = self.gains.get(minute) or self.gains.setdefault(minute, Tally())
            self.minute_start, self.minute_end = minute * MINUTE, (minute + 1) * MINUTE

    def _response(self, session: Session, event: Event, time: int, labels: dict[str, str]) -> None:
        usage = event.usage
        latest = not event.unique or time >= session.turn_time
        if model := event.model:
            provider = event.provider
            if latest:
                session.model, session.provider = model, provider
        else:
            model, provider = session.model, event.provider or session.provider
        terms = (time // QUARTER, model, provider, event.tier, labels)
        if terms != session.terms:
            start = terms[0] * QUARTER
            session.terms, session.booking_mark = terms, None
            session.slice = session.slice_for(start, model, labels, self.rows)
            session.rates = self.prices.rates(model, provider, event.tier, start) if model and self.prices else None

        if usage is not None:
            self._turn(session, event.id, usage)
            if latest:
                # Of two unique turns at one time the longer prompt is the later, in whichever order they come.
                tied = event.unique and time == session.turn_time
                if not tied or usage.input_tokens > (session.last_input_tokens or 0):
                    session.last_input_tokens = usage.input_tokens
                session.turn_time = time
        for block in event.content or ():
            if block.type == "tool_call":
                self._call(session, block.id, intern(block.name), time)

    def _turn(self, session: Session, event_id: str | None, usage: Usage) -> None:
        prompt, output = usage.input_tokens, usage.output_tokens
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        cached = read is not None or written is not None
        read, written = read or 0, written or 0
        uncached = prompt - read - written
        if uncached < 0:  # the sender left the cached parts out of the input
            uncached = prompt

        micro_usd = 0
        rates: Rates | None = session.rates
        if rates is not None:
            while rates.above is not None and uncached + read + written > rates.up_to:
                rates = rates.above
            parts = uncached * rates.input + output * rates.output + read * rates.cache_read
            parts += written * rates.cache_write + rates.request
            if usage.cache_write_1h_tokens:
                parts += min(usage.cache_write_1h_tokens, written) * (rates.cache_write_1h - rates.cache_write)
            micro_usd, session.spare_parts = divmod(session.spare_parts + parts, PARTS_PER_MICRO_USD)

        booked: Slice = session.slice
        booked.changed = True
        for tally in (booked.tally, self.gain):
            tally.turns += 1
            tally.input_tokens += prompt
            tally.output_tokens += output
            if cached:
                tally.cache_turns += 1
                tally.cache_read_tokens += read
                tally.cache_write_tokens += written
            if rates is None:
                tally.unpriced_turns += 1
            else:
                tally.charges += 1
                tally.micro_usd += micro_usd

        if event_id:
            mark = session.booking_mark if rates is session.rates else None
            if mark is None:
                mark = session.mark((booked.id, None if rates is None else rates.output))
                if rates is session.rates:
                    session.booking_mark = mark
            session.ids[event_id] = mark + output

    def _repeat(self, session: Session, event: Event, event_id: str, largest: int, booking: Booking | None) -> None:
        """Drop a duplicate, but book a turn's growth where the turn was booked, and at its price."""
        session.duplicates += 1
        output = turn_output(event)
        if booking is None or output <= largest:
            return
        session.ids[event_id] = session.mark(booking) + output
        growth, rate = Tally(output_tokens=output - largest), booking[1]
        if rate is not None:
            parts = session.spare_parts + growth.output_tokens * rate
            growth.micro_usd, session.spare_parts = divmod(parts, PARTS_PER_MICRO_USD)
            growth.charges = 1
        booked = self._slice(session, booking[0])
        booked.changed = True
        booked.tally.add(growth)
        self.gain.add(growth)

    def _call(self, session: Session, call_id: str, name: str, time: int) -> None:
        booked: Slice = session.slice
        counts = booked.tally.tools.get(name)
        if counts is None:
            name = session.tool_name(name)
            counts = booked.tally.tool(name)
        booked.changed = True
        counts.calls += 1
        (self.gain.tools.get(name) or self.gain.tool(name)).calls += 1
        waiting = session.waiting_results
        if (call_id in waiting.recent or waiting.sealed) and (
            result := waiting.take_oldest(call_id, self.rows, session.name)
        ):
            self._turn_to(result[2])  # a result is in the minute of its own time
            self._result(session, booked, name, *result)
            self._turn_to(time)
        else:
            session.open_calls.add(call_id, (name, booked.id))

    def _result(self, session: Session, booked: Slice, name: str, is_error: bool | None, size: int, time: int) -> None:
        booked.changed = True
        own, fleets = booked.tally.tools[name], self.gain.tools.get(name) or self.gain.tool(name)
        own.result_bytes += size
        fleets.result_bytes += size
        if is_error:
            own.errors += 1
            fleets.errors += 1
        elif (run := session.error_runs.get(name)) is None or not run.wary:
            fleets.heeded_results += 1
            return
        if self.watch and self.watch.heeds(session.error_runs, session.name, name, is_error, time):
            fleets.heeded_results += 1
            fleets.heeded_errors += bool(is_error)

    def _slice(self, session: Session, slice_id: int) -> Slice:
        found = session.slices.get(slice_id) or session.unseal_slice(slice_id, self.rows)
        if found is None:
            raise LookupError("a session refers to a slice that its table does not hold")
        return found


def turn_output(event: Event) -> int:
    return event.usage.output_tokens if event.usage is not None and event.role == "assistant" else NOT_A_TURN
