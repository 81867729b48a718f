"""Turns bytes into an event and back. Plain events take the derived struct; the model judges all others."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic import ValidationError

from stats.message import DEEPEST_JSON, LARGEST_RECORD, AgentMessage, Rejected, reason
from stats.structs import input_struct
from stats.times import SMALLEST_MS, epoch_ms

if TYPE_CHECKING:
    Event = AgentMessage  # it has the same fields, and the fold takes either
else:
    Event = input_struct(AgentMessage)

decode_checked = msgspec.json.Decoder(Event).decode
"""For what `encode_event` wrote."""

_encode = msgspec.json.Encoder().encode
_SHALLOW, _SHALLOW_OBJECTS = 2 * DEEPEST_JSON, 5 * (DEEPEST_JSON - 2)
_TOO_LARGE = f"the record is larger than {LARGEST_RECORD // 2**20} MB"
_TOO_DEEP = f"the JSON is nested more than {DEEPEST_JSON} deep"


def decode_events(raws: Iterable[bytes]) -> list[Event | Rejected]:
    """An event keeps only the size of its output, and a time of its that is an int is in milliseconds."""
    events: list[Event | Rejected] = []
    for raw in raws:
        try:
            if (size := len(raw)) > LARGEST_RECORD:
                raise Rejected(_TOO_LARGE)
            try:
                event = decode_checked(raw)
            except (ValueError, msgspec.DecodeError, RecursionError):
                _check_depth(raw)
                event = _judged(_loads(raw))
            if event.output is not None:
                size -= len(event.output)
                drop_output(event)
            # A level of array takes two bytes and one of object five, and none is in the output.
            if size > _SHALLOW and (size > _SHALLOW_OBJECTS or raw.find(_OPEN) != raw.rfind(_OPEN)):
                _check_depth(raw)
            # The first look only saves a call.
            is_timed = (type(event.time) is int and event.time >= SMALLEST_MS) or _settle_time(event)
            if not is_timed or (event.tool_call_id is None and event.role == "tool_result"):
                event = _judged(_loads(raw))  # which has the reason
            events.append(event)
        except Rejected as reason:
            events.append(Rejected(*reason.args))  # without the frames, which hold what was parsed
    return events


def decode_event(raw: bytes) -> Event:
    """Raises Rejected."""
    [event] = decode_events((raw,))
    if isinstance(event, Rejected):
        raise event
    return event


def convert_event(message: Mapping[str, Any] | AgentMessage) -> Event:
    """Raises Rejected."""
    if isinstance(message, AgentMessage):
        return _from_model(message)
    try:
        event = msgspec.convert(message, Event)
    except (ValueError, msgspec.DecodeError):
        return _judged(message)
    is_whole = event.tool_call_id is not None or event.role != "tool_result"
    return event if is_whole and _settle_time(event) and _is_unicode(event) else _judged(message)


def encode_event(event: Event) -> bytes:
    """The event as JSON, without any content."""
    if event.output is not None or event.content is not None:
        event = msgspec.structs.replace(  # type: ignore[type-var]
            event,
            content=[block for block in event.content or () if block.type == "tool_call"] or None,
            output=None,
            output_bytes=result_size(event) if event.role == "tool_result" else None,
        )
    return _encode(event)


def drop_output(event: Event) -> Event:
    """Keeps only the size of a result, so that many events are small however large their records are."""
    if event.role == "tool_result":
        event.output_bytes = result_size(event)
    event.output = None
    return event


def result_size(event: Event) -> int:
    if event.output_bytes is not None:
        return event.output_bytes
    output = event.output or ""
    return len(output) if output.isascii() else len(output.encode("utf-8", "surrogatepass"))


def _settle_time(event: Event) -> bool:
    """Parses the event's time, which is then not parsed again. False if it is not a time."""
    if event.time is not None and not (type(event.time) is int and event.time >= SMALLEST_MS):
        try:
            ms = epoch_ms(event.time)
        except ValueError:
            return False
        event.time = ms if ms >= SMALLEST_MS else ms / 1000  # a smaller number is in seconds
    return True


def _is_unicode(event: Event) -> bool:
    # Unlike decoded JSON, Python's text can hold half a surrogate pair, which no id or name may.
    try:
        encode_event(event)
    except UnicodeEncodeError:
        return False
    return True


def _check_depth(raw: bytes) -> None:
    if len(raw) - len(raw.replace(b"{", b"").replace(b"[", b"")) <= DEEPEST_JSON:  # quicker than `count`
        return
    # Drop escapes, then all but quotes and brackets, then strings; what is left is the nesting.
    marks = raw.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ONE_BRACKET, _NOT_STRUCTURE)
    depth = 0
    for mark in b"".join(marks.replace(b'""', b"").split(b'"')[::2]):
        depth += 1 if mark == _OPEN else -1
        if depth > DEEPEST_JSON:
            raise Rejected(_TOO_DEEP)


_OPEN = ord("[")
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def _loads(raw: bytes) -> object:
    try:
        # Bytes that are not UTF-8 pass where nothing is read from them, as they do in the struct's decoder.
        return json.loads(raw.decode("utf-8-sig", "surrogateescape"))
    except json.JSONDecodeError as error:
        raise Rejected(f"not JSON: {error.msg.removesuffix(' at')} at character {error.pos}") from None
    except ValueError:
        raise Rejected("a number has too many digits") from None
    except RecursionError:
        raise Rejected(_TOO_DEEP) from None


def _judged(message: object) -> Event:
    if not isinstance(message, Mapping):
        raise Rejected("not a JSON object")
    try:
        event = _from_model(AgentMessage.model_validate(message))
    except ValidationError as error:
        raise Rejected(reason(error)) from None
    # Numeric ids grow as text, 1e308 sixty times, and an event that is forwarded must still fit in a record.
    if event.content and len(encode_event(event)) > LARGEST_RECORD:
        raise Rejected(f"content: with its ids as text, {_TOO_LARGE}")
    return event


def _from_model(message: AgentMessage) -> Event:
    event = msgspec.convert(message, Event, from_attributes=True)
    _settle_time(event)
    return event
