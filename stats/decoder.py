"""Turns bytes into an event and back. Plain events take the derived struct; the model judges all others."""

import json
from collections.abc import Mapping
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


def decode_event(raw: bytes) -> Event:
    """Raises Rejected."""
    if (size := len(raw)) > LARGEST_RECORD:
        raise Rejected(_TOO_LARGE)
    try:
        event = decode_checked(raw)
    except (ValueError, msgspec.DecodeError, RecursionError):
        _check_depth(raw)
        return _judged(_loads(raw))
    # A level of array takes two bytes and one of object five, and none is in the output, which is most of the rest.
    if size > _SHALLOW and (size := size - len(event.output or "")) > _SHALLOW:  # noqa: SIM102
        if size > _SHALLOW_OBJECTS or raw.find(_OPEN) != raw.rfind(_OPEN):
            _check_depth(raw)
    if type(event.time) is int and event.time >= SMALLEST_MS and (event.tool_call_id or event.role != "tool_result"):
        return event
    return event if _sound(event) else _judged(_loads(raw))


def convert_event(message: Mapping[str, Any] | AgentMessage) -> Event:
    """Raises Rejected."""
    if isinstance(message, AgentMessage):
        return _from_model(message)
    try:
        event = msgspec.convert(message, Event)
    except (ValueError, msgspec.DecodeError):
        return _judged(message)
    return event if _sound(event) and _is_unicode(event) else _judged(message)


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


def result_size(event: Event) -> int:
    if event.output_bytes is not None:
        return event.output_bytes
    output = event.output or ""
    return len(output) if output.isascii() else len(output.encode("utf-8", "surrogatepass"))


def _sound(event: Event) -> bool:
    """Whether the event passes what the model checks beyond types and limits. Its time is parsed only this once."""
    time = event.time
    if time is not None and not (type(time) is int and time >= SMALLEST_MS):
        try:
            if (ms := epoch_ms(time)) >= SMALLEST_MS:  # a smaller one would pass for seconds
                event.time = ms
        except ValueError:
            return False
    return event.tool_call_id is not None or event.role != "tool_result"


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
    _sound(event)
    return event
