"""Turns bytes into an event and back. Plain events take the derived struct; the model judges all others."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final

import msgspec
from pydantic import ValidationError

from stats.events.event import AnyBlock, Received
from stats.events.event import Event as Event
from stats.events.json_bytes import is_deeper, text_size
from stats.events.message import DEEPEST_JSON, LARGEST_RECORD, RAW_BLOCKS, AgentMessage, Rejected, reason
from stats.times import SMALLEST_MS, epoch_ms

decode_checked: Final[Callable[[bytes], Event]] = msgspec.json.Decoder(Received).decode
"""Decodes what `encode_event` wrote, which needs no further checks."""
decode_checked_lines: Callable[[bytes], list[Event]] = msgspec.json.Decoder(Received).decode_lines
encode_decoded_lines: Final[Callable[[list[Event]], bytes]] = msgspec.json.Encoder().encode_lines
"""Only for events that were decoded here, which hold no content."""

_encode: Final = msgspec.json.Encoder().encode
_SHALLOW: Final = 2 * DEEPEST_JSON  # a level takes two bytes at the least
_TOO_LARGE = f"the record is larger than {LARGEST_RECORD // 2**20} MB"
_TOO_DEEP = f"the JSON is nested more than {DEEPEST_JSON} deep"


def decode_events(raws: Iterable[bytes]) -> list[Event | Rejected]:
    """Each record as an event, or the reason to reject it. An output becomes its size; an int time is milliseconds."""
    events: list[Event | Rejected] = []
    for raw in raws:
        if (size := len(raw)) > LARGEST_RECORD:
            events.append(Rejected(_TOO_LARGE))
            continue
        try:
            event: Any = decode_checked(raw)  # its output is still raw
            if (output := event.output) is not None:
                output_size, size = text_size(bytes(output)), size - len(output)  # text holds no nesting
                if event.output_bytes is None and event.role == "tool_result":
                    event.output_bytes = output_size
                event.output = None
            if isinstance(content := event.content, str):
                event.content = None
            elif content:
                for block in content:
                    if block.type != "tool_call" or block.id is None or block.name is None:
                        event.content = _tool_calls(content)
                        break
            is_plain = (
                (size <= _SHALLOW or not is_deeper(raw, DEEPEST_JSON))
                and (event.tool_call_id is not None or event.role != "tool_result")
                and _settle_time(event)
            )
        except (ValueError, msgspec.DecodeError, RecursionError):
            is_plain = False
        events.append(event if is_plain else _judged_record(raw))
    return events


def decode_event(raw: bytes) -> Event:
    """One record as an event. Raises Rejected."""
    [event] = decode_events((raw,))
    if isinstance(event, Rejected):
        raise event
    return event


def convert_event(message: Mapping[str, Any] | AgentMessage) -> Event:
    """A dict or a model as an event. Raises Rejected."""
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
            output_bytes=result_size(event) if event.role == "tool_result" else event.output_bytes,
        )
    return _encode(event)


def drop_output(event: Event) -> Event:
    """Keeps only the size of a result, so that many events are small however large their records are."""
    if event.output is not None and event.role == "tool_result":
        event.output_bytes = result_size(event)
    event.output = None
    return event


def result_size(event: Event) -> int:
    if (size := event.output_bytes) is not None:
        return size
    output = event.output or ""
    return len(output) if output.isascii() else len(output.encode("utf-8", "surrogatepass"))


def _tool_calls(content: list[AnyBlock]) -> list[AnyBlock]:
    """Raises ValueError at a block that the model has to judge."""
    calls = []
    for block in content:
        if block.type == "tool_call" and block.id is not None and block.name is not None:
            calls.append(block)
        elif block.type == "tool_call" or block.type in RAW_BLOCKS:
            raise ValueError
    return calls


def _settle_time(event: Event) -> bool:
    """Parses the event's time, which is then not parsed again. False if it is not a time."""
    if (time := event.time) is not None and not (isinstance(time, int) and time >= SMALLEST_MS):
        try:
            ms = epoch_ms(time)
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


def _judged_record(raw: bytes) -> Event | Rejected:
    if is_deeper(raw, DEEPEST_JSON):
        return Rejected(_TOO_DEEP)
    try:
        event = _judged(_loads(raw))
    except Rejected as reason:
        return Rejected(*reason.args)  # without the frames, which hold all that was parsed
    # A byte that is not UTF-8 was read as half a surrogate pair, which counts as three.
    if event.output and (mended := raw.decode(errors="surrogateescape").encode(errors="replace")) != raw:
        event.output = _loads(mended)["output"]
    return drop_output(event)


def _loads(raw: bytes) -> Any:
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
