"""Plain messages: a file of events, one a line."""

from typing import ClassVar

from stats.decoder import Event, decode_event
from streams.ingest.readers.base import Origin, Reader, Signature, event_id, time_to_send


class PlainReader(Reader, tag="plain"):
    title: ClassVar[str] = "plain messages"
    skips_unknown_lines: ClassVar[bool] = False

    @staticmethod
    def recognises(signature: Signature) -> bool:
        return bool(signature.role)

    def read(self, line: bytes, origin: Origin) -> list[Event]:
        event = decode_event(line)
        event.session = event.session or origin.path.stem
        event.id = event.id or event_id(origin.path.name, origin.number, line)
        event.time = time_to_send(event.time)
        return [event]
