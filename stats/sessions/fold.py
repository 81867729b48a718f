"""The one fold: what an event adds to its session."""

from bisect import bisect_right
from copy import copy
from typing import Final, TypeVar

from stats.events.decoder import Event, result_size
from stats.events.message import Usage
from stats.prices.rates import Prices
from stats.rows import Rows
from stats.sessions.copies import CLOSED, LASTING_ENDING, NO_USAGE, RUNNING_ENDING, progress
from stats.sessions.corrections.policy import Policy
from stats.sessions.corrections.rebooking import Corrections, tally_of_turn
from stats.sessions.corrections.sources import reconcile
from stats.sessions.error_kinds import note_error_kind
from stats.sessions.minute_delta import MinuteDelta
from stats.sessions.session import NewCall, Session, source_of_format_1
from stats.sessions.session_row import Booking
from stats.sessions.signals.collector import SignalCollector
from stats.sessions.slices import LOG, NAMED_SOURCES, REMAINDER, TELEMETRY, TOTAL, Terms, band_for
from stats.sessions.trace import SHORTEST_COLD
from stats.sessions.turn_pricing import PendingTurns
from stats.tally.tally import Tally, ToolCounts
from stats.times import LATEST, MINUTE, QUARTER

_Wire = TypeVar("_Wire", Event, Usage)
_SUMS: Final = {"remainder": REMAINDER, "total": TOTAL}  # the roles that hold a sum of requests, with their sources

Arrival = tuple[Session, Event, int]  # with the time that the event counts at


class Fold:
    """Adds events to sessions. Each is booked in a slice of its session, and in its minute's delta for the fleet."""

    def __init__(self, prices: Prices | None, rows: Rows, *, for_fleet: bool = False) -> None:
        self.prices, self.rows, self.corrections = prices, rows, Corrections(Policy(prices), rows)
        self.has_written = False  # to the rows, which it may do to take out a call or a result that was sealed
        self.minutes: dict[int, MinuteDelta] = {}  # by their start; the end of a void divides its minute
        self.after = 0  # the last end of a void in the present quarter of an hour
        # What a slice's key takes from the time and the policy. It is the same object for as long as it stays equal.
        self.period: tuple[int, int, Prices | None] | None = None
        self.signals = SignalCollector() if for_fleet else None
        # The delta of the last event's minute. With no fleet nobody reads it, so one serves a quarter of an hour.
        self.minute, self.start, self.end = MinuteDelta(), 0, 0

    def take_minutes(self) -> dict[int, MinuteDelta]:
        """What each minute has gained since the last call. Settle the sessions first."""
        minutes, self.minutes, self.start, self.end = self.minutes, {}, 0, 0
        return minutes

    def adopt(self, policy: Policy) -> None:
        """Drop the touched sessions' pending turns first, as those go on at their old price."""
        self.corrections.policy, self.prices, self.start, self.end = policy, policy.prices, 0, 0

    def settle(self, session: Session) -> None:
        """Brings a session's slices up to date with all that was folded."""
        session.book_turns()
        policy = self.corrections.policy
        if session.sources != 1 << LOG or (policy.voids and policy.may_void(session.name)) or session.rebooked:
            reconcile(session, self.corrections, self.rows)
        if session.rebooked:
            self.corrections.finish(session)

    def add(self, arrivals: list[Arrival]) -> None:
        for session, event, time in arrivals:
            self.add_one(session, event, time)

    def add_one(self, session: Session, event: Event, time: int) -> None:
        if not self.start <= time < self.end:
            self._move_to(time)
        event_id = event.id or ""
        if (
            event_id
            and (event_id in session.ids or session.has_sealed_ids)
            and (seen := session.recall(event_id, self.rows))
        ):
            session.duplicates += 1
            if (usage_alone := self._repeat(session, event, event_id, time, seen[0], seen[1])) is None:
                return
            event = usage_alone
        else:
            session.events += 1
        if time > session.last_time:
            session.last_time = time
        if time < session.first_time:
            session.first_time = time
        labels = session.relabel(event, time) if event.labels else session.labels

        role = event.role
        if role == "assistant":
            self._add_reply(session, event, event_id, time, labels)
            return
        if event_id:
            session.ids[event_id] = CLOSED
        if role == "tool_result":
            self._add_result(session, event, time)
        elif role != "user":
            self._rare_role(session, event, time, labels)

    def _add_reply(self, session: Session, event: Event, event_id: str, time: int, labels: dict[str, str]) -> None:
        pending = session.pending
        if pending is None or not pending.is_for(event, labels):
            pending = self._pending_for(session, event, time, labels)
        elif pending.minute is not self.minute:
            if pending.period is self.period and pending.is_logged:
                session.book_turns()
                pending.minute = self.minute
            else:
                pending = self._pending_for(session, event, time, labels)

        usage = event.usage
        if (error_kind := event.error_kind) is not None:
            session.book(pending.slice, Tally(failed_requests=1))
            self.minute.tally.failed_requests += 1
            usage = usage if usage is not None and (usage.input_tokens or usage.output_tokens) else None
            if (signals := self.minute.signals) is not None:
                is_turn = usage is not None
                signals.failed_request(session.watch, pending.slice, error_kind, time, pending.is_logged, is_turn)
        if usage is not None:
            pending = self._add_turn(session, pending, event, event_id, usage, time, labels)
        elif event_id:
            session.ids[event_id] = NO_USAGE

        if (content := event.content) is not None:
            for block in content:
                if block.type == "tool_call":
                    self._add_call(session, pending, block.id, block.name, event)

    def _add_turn(
        self,
        session: Session,
        pending: PendingTurns,
        event: Event,
        event_id: str,
        usage: Usage,
        time: int,
        labels: dict[str, str],
    ) -> PendingTurns:
        """Returns the pending turns that it went to, which depends on the size of its prompt."""
        prompt, output = usage.input_tokens, usage.output_tokens
        told_read, told_written = usage.cache_read_tokens, usage.cache_write_tokens
        read, written = told_read or 0, told_written or 0
        outside = read + written if read + written > prompt else 0  # the sender left the cached parts out of the input
        if not pending.longer_than < prompt + outside <= pending.up_to:
            pending = self._pending_for(session, event, time, labels)
        pending.turns += 1
        pending.input_tokens += prompt
        pending.output_tokens += output
        pending.cache_read_tokens += read
        pending.cache_write_tokens += written
        tells_of_cache = told_read is not None or told_written is not None
        pending.cache_turns += tells_of_cache
        pending.outside_tokens += outside
        if for_an_hour := usage.cache_write_1h_tokens:
            pending.cache_write_1h_tokens += min(for_an_hour, written)
        pending.web_searches += usage.web_searches or 0
        if (trace := pending.trace) is not None and (whole := prompt + outside):
            trace.add(time - pending.start, whole)
            if tells_of_cache and 2 * read < whole and whole >= SHORTEST_COLD:
                trace.add_cold(time - pending.start, whole, read, written)
        if event_id and (prompt or outside):
            if pending.mark < 0:
                pending.mark = session.mark(pending.booking())
            session.ids[event_id] = pending.mark + output
        elif event_id:
            session.ids[event_id] = session.mark(pending.booking(tally_of_turn(usage, 0))) + output
        # Unique turns can arrive out of order, so the last turn is the latest, or at one time the longer.
        is_later = time > session.turn_time or (
            time == session.turn_time and prompt >= (session.last_input_tokens or 0)
        )
        if is_later or not event.unique:
            session.last_input_tokens, session.turn_time = prompt, time
        return pending

    def _add_call(self, session: Session, pending: PendingTurns, call_id: str, tool: str, event: Event) -> None:
        call = session.new_call(tool, pending.slice_id, pending.booked)
        call.in_slice.calls += 1
        call.in_session.calls += 1
        self.minute.tally.tool(call.tool).calls += 1
        if not (session.waiting_results.count and self._waited(session, call_id, call, event.source)):
            if call_id in session.new_calls:
                session.age_calls()
            session.new_calls[call_id] = call

    def _add_result(self, session: Session, event: Event, time: int) -> None:
        call_id, size = event.tool_call_id or "", result_size(event)
        failed: str | bool = event.error_kind or event.is_error is True
        if call := session.new_calls.pop(call_id, None) or self._older_call(session, call_id, failed, size, time):
            self._result(session, call, failed, size, time, event.source)

    def _move_to(self, time: int) -> None:
        span = MINUTE if self.signals else QUARTER
        start = time // span * span
        self.end, self.after = start + span, 0
        if moments := self.corrections.policy.moments:
            place = bisect_right(moments, time)
            if place and moments[place - 1] > time // QUARTER * QUARTER:
                self.after, start = moments[place - 1], max(start, moments[place - 1])
            self.end = min([self.end, *moments[place : place + 1]])
        if (period := (time // QUARTER * QUARTER, self.after, self.prices)) != self.period:
            self.period = period
        self.start, self.minute = (
            start,
            self.minutes.get(start) or MinuteDelta(self.signals.at(start) if self.signals else None),
        )
        if self.signals:
            self.minutes[start] = self.minute

    def _pending_for(self, session: Session, event: Event, time: int, labels: dict[str, str]) -> PendingTurns:
        """The pending turns of the slice that the event belongs in."""
        is_latest, is_turn = True, event.role == "assistant"
        if model := event.model:
            provider = event.provider
            if is_turn and (is_latest := (not event.unique or time >= session.turn_time)):
                session.model, session.provider = model, provider
        elif event.role in _SUMS:  # it may hold the requests of any of the session's models
            provider = event.provider
        else:
            model, provider = session.model, event.provider or session.provider
        named = NAMED_SOURCES[event.source] if event.source else source_of_format_1(event.labels or {})
        source = _SUMS.get(event.role, named)
        # Calls alone say nothing of requests. Later events of this minute may skip this method.
        if source != LOG and (event.model or event.usage or not is_turn):
            session.vouched_until = max(session.vouched_until, time + MINUTE * (source == TELEMETRY))
        start, prompt = time // QUARTER * QUARTER, _prompt_for_price(session, event)
        prices = self.prices
        key = (self.period, model, provider, event.tier, event.region, source, labels)
        pending = session.pending
        session.book_turns()
        if pending is None or key != pending.key or not pending.longer_than < prompt <= pending.up_to:
            rates = prices.rates(model, provider, event.tier, start, event.region) if model and prices else None
            longer_than, up_to, price = band_for(rates, prompt)
            terms = Terms(longer_than, up_to, provider, event.tier, event.region, source, self.after)
            held = session.slice_for(start, model, labels, terms, price, self.corrections.policy.revision, self.rows)
            session.pending = pending = PendingTurns(key, held, terms, self.minute, self.period)
        pending.minute, pending.period = self.minute, self.period
        # The next event skips this method if it is spelled alike. After a late event of another model it must not,
        # since it may be the one to set the session's model.
        is_current = is_latest or (model == session.model and provider == session.provider)
        pending.labels = labels if is_current and is_turn else None
        pending.named, pending.named_provider, pending.tier = event.model, event.provider, event.tier
        pending.region, pending.source = event.region, event.source
        return pending

    def _rare_role(self, session: Session, event: Event, time: int, labels: dict[str, str]) -> None:
        if event.role == "incomplete":
            held = self._pending_for(session, event, time, labels).slice
            if event.id:
                session.ids[event.id] = session.mark(Booking(held.id, None, Tally(incomplete_requests=1)))
            until = LATEST if (event.id or "").endswith(LASTING_ENDING) else time
            held.incomplete_at = max(until, held.incomplete_at or until)
            session.book(held, Tally(incomplete_requests=1))
            self.minute.tally.incomplete_requests += 1
        elif event.role in _SUMS:
            pending = self._pending_for(session, event, time, labels)
            if event.role == "total" and event.id and event.id.endswith(RUNNING_ENDING):
                session.ids[event.id] = NO_USAGE
                if event.usage is not None:
                    self.corrections.raise_totals(session, pending.slice, event.usage)
            elif event.usage is not None:
                self.minute.tally.add(self.corrections.add_sum(session, pending.slice, event.usage))

    def _older_call(self, session: Session, call_id: str, failed: str | bool, size: int, time: int) -> NewCall | None:
        self.has_written |= session.open_calls.sealed > 0 and call_id not in session.open_calls.recent
        if call := session.open_calls.take_newest(call_id, self.rows, session.name):
            if not (size or failed):  # it adds nothing, and must not list a tool whose calls are all set aside
                return NewCall(call[0], call[1], ToolCounts(), ToolCounts())
            in_slice = session.slice_by_id(call[1], self.rows).tally.tool(call[0])
            return NewCall(call[0], call[1], in_slice, session.total.tool(call[0]))
        session.waiting_results.add(call_id, (failed, size, time))
        return None

    def _waited(self, session: Session, call_id: str, call: NewCall, source: str | None) -> bool:
        """Pairs a call with a result that came before it, which is in the minute of its own time."""
        waiting = session.waiting_results
        sealed = waiting.sealed
        result = waiting.take_oldest(call_id, self.rows, session.name)
        self.has_written |= waiting.sealed != sealed
        if not result:
            return False
        present = self.minute, self.start, self.end, self.after, self.period
        failed, size, time = result
        self._move_to(time)
        self._result(session, call, failed or False, size, time, source)
        self.minute, self.start, self.end, self.after, self.period = present
        return True

    def _result(
        self, session: Session, call: NewCall, failed: str | bool, size: int, time: int, source: str | None
    ) -> None:
        """`failed` is the kind of error, or else whether there was one."""
        name = call.tool
        fleets = self.minute.tally.tool(name)
        call.in_slice.result_bytes += size
        call.in_session.result_bytes += size
        fleets.result_bytes += size
        if failed:
            call.in_slice.errors += 1
            call.in_session.errors += 1
            fleets.errors += 1
            if isinstance(failed, str):
                note_error_kind(session.slice_by_id(call.slice_id, self.rows), name, failed)
        if (signals := self.minute.signals) is not None:
            signals.result(session.watch, session.labels, name, failed, time, source is None)

    def _repeat(
        self, session: Session, event: Event, event_id: str, time: int, seen: int, booking: Booking | None
    ) -> Event | None:
        """Takes a copy of an event that was seen. Returns its usage as an event, if this is the first to have any."""
        if seen == CLOSED:
            return None
        if event.role == "retraction":
            self.has_written = True
            self.corrections.retract(session, event, time, seen, booking)
            return None
        if event.role == "total" and event_id.endswith(RUNNING_ENDING):
            return event
        if event.role != "assistant" or (usage := event.usage) is None:
            return None
        if booking is not None and booking.stub is not None and progress(event) >= 0:
            self.corrections.take_back(session, booking, Tally(output_tokens=seen).add(booking.stub))
            usage = _replace(usage, output_tokens=max(seen, usage.output_tokens))
        elif booking is not None:
            if usage.output_tokens > seen:
                session.ids[event_id] = session.mark(booking) + usage.output_tokens
                self._grow(session, booking, usage.output_tokens - seen)
            return None
        elif event.error_kind is not None and not (usage.input_tokens or usage.output_tokens):
            return None
        return _replace(event, usage=usage, content=None, error_kind=None)

    def _grow(self, session: Session, booking: Booking, output_tokens: int) -> None:
        """Books more output where its turn was booked, and at that price."""
        held, growth = session.slice_by_id(booking.slice_id, self.rows), Tally(output_tokens=output_tokens)
        # The slice may have been repriced since, unless it is of format 1 and has no price of its own.
        if (rate := held.price.output if held.price else None if held.terms else booking.output_rate) is not None:
            session.book_turns()
            growth.micro_usd, growth.charges = session.charge(output_tokens * rate), 1
        session.book(held, growth)
        self.minute.tally.add(growth)


def _replace(original: _Wire, **changes: object) -> _Wire:
    """A changed copy of a struct, or of the model that `session_stats` may be given in its place."""
    changed = copy(original)
    for name, value in changes.items():
        setattr(changed, name, value)
    return changed


def _prompt_for_price(session: Session, event: Event) -> int:
    """An event with no usage takes the size of the last prompt, which keeps a call in the slice of its turn."""
    if (usage := event.usage) is None:
        return session.last_input_tokens or 0
    if event.role in _SUMS:
        return usage.context_tokens or 0
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    return usage.input_tokens + (cached if cached > usage.input_tokens else 0)
