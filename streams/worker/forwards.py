"""Forwards: events on their way to the partition that is the home of their id or their session.

A record holds many of them, one on each line, without content and with their session and time resolved.
"""

from typing import Final

from stats.events.decoder import Event, encode_event
from streams.kafka.outbox import Outbox
from streams.topics.homes import id_home, session_home

CLAIMED: Final = b"claimed"  # the key of events that have been to the home of their id
_RECORD_BYTES: Final = 64_000


class Forwarder:
    """Gathers one partition's forwards until its next commit. Each method returns whether the event has left."""

    def __init__(self, topic: str, partition: int, partitions: int) -> None:
        self._topic, self._partition, self._partitions = topic, partition, partitions
        self._lines: list[dict[bytes | None, list[bytes]]] = [{} for _ in range(partitions)]  # by home and key

    def sent_to_id(self, event: Event, session: str, time: int, key: bytes | None = None) -> bool:
        return self._sent(event, session, time, key, id_home(event.id or "", self._partitions))

    def sent_to_session(self, event: Event, session: str, time: int, key: bytes | None = CLAIMED) -> bool:
        return self._sent(event, session, time, key, session_home(session, self._partitions))

    def _sent(self, event: Event, session: str, time: int, key: bytes | None, home: int) -> bool:
        if home == self._partition:
            return False
        event.session, event.time = session, time
        if (lines := self._lines[home].get(key)) is None:
            lines = self._lines[home][key] = []
        lines.append(encode_event(event))
        return True

    def cut(self, outbox: Outbox) -> None:
        for home, by_key in enumerate(self._lines):
            for key, lines in by_key.items():
                queue, start, size = outbox.to(self._topic, home), 0, 0
                for end, line in enumerate(lines):
                    if size and size + len(line) > _RECORD_BYTES:
                        queue.add(key, b"\n".join(lines[start:end]))
                        start, size = end, 0
                    size += len(line)
                queue.add(key, b"\n".join(lines[start:]))
            by_key.clear()
