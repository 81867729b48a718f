"""Writes the records of a session and of a slice, for the worker's topics and for this machine's own history."""

from collections.abc import Callable
from typing import Final, Protocol

from stats.rows import encode, encode_into
from stats.sessions.error_kinds import counted_error_kinds
from stats.sessions.session import Session
from stats.sessions.slices import REMAINDER, TOTAL, Slice
from stats.structs import output_struct
from stats.tally.wording import summary
from stats.times import rfc_3339
from streams.records import SESSION_KEY, CostByKind, PriceBasis, SessionRecord, SliceRecord

# Their times are given as text, which is quicker to make than a datetime.
_Session: Final[Callable[..., SessionRecord]] = output_struct(SessionRecord)
_Slice: Final[Callable[..., SliceRecord]] = output_struct(SliceRecord)
_Basis: Final = output_struct(PriceBasis)
_Kinds: Final[Callable[..., CostByKind]] = output_struct(CostByKind)


class Queue(Protocol):
    """The records that wait to be sent to one topic."""

    def add(self, key: bytes, value: bytearray, /) -> None:
        """Takes a copy of the value."""


def publish_sessions(sessions: list[Session], topic: Queue) -> None:
    text = bytearray()
    for session in sessions:
        encode_into(_session_record(session), text)
        topic.add(SESSION_KEY + session.name.encode(), text)


def publish_slices(sessions: list[Session], topic: Queue) -> None:
    text = bytearray()
    for session in sessions:
        for held in session.changed_slices():
            encode_into(_slice_record(session, held), text)
            topic.add(b"%016x%b" % (held.id, session.name.encode()), text)


def session_record(session: Session) -> bytes:
    return encode(_session_record(session))


def slice_record(session: Session, held: Slice) -> bytes:
    return encode(_slice_record(session, held))


def _session_record(session: Session) -> object:
    stats = session.total.figures(session.last_input_tokens)
    return _Session(
        session=session.name,
        summary=summary(stats),
        stats=stats,
        labels=session.labels,
        model=session.model,
        first_time=rfc_3339(session.first_time),
        last_time=rfc_3339(session.last_time),
        events=session.events,
        duplicates=session.duplicates,
        open_calls=session.open_calls.count + len(session.new_calls),
        unpaired_results=session.waiting_results.count,
        corrections=session.corrections,
    )


def _slice_record(session: Session, held: Slice) -> object:
    stats = held.tally.figures()
    record = _Slice(session=session.name, start=rfc_3339(held.start), model=held.model, labels=held.labels, stats=stats)
    if held.error_kinds:
        record.error_kinds = counted_error_kinds(held)
    # What is set aside is void, or is in the trace of a better source.
    if (trace := held.trace) is not None and held.tally.turns and not (held.set_aside and held.set_aside.turns):
        record.prompts, record.cold_turns = trace.prompts() or None, trace.cold
    if terms := held.terms:
        record.provider, record.tier = terms.provider or None, terms.tier or None
        record.basis = _Basis(
            longer_than=terms.longer_than,
            up_to=terms.up_to,
            region=terms.region or None,
            is_sum=terms.source in (REMAINDER, TOTAL),
            cache_write_1h_tokens=held.tally.cache_write_1h_tokens,
            outside_tokens=held.tally.outside_tokens,
        )
        if held.price and stats.cost:
            record.micro_usd_by_kind = _Kinds(*held.price.micro_usd_by_kind(held.tally))
    return record
