"""Forwards: events on their way to the partition that is the home of their id or their session.

A record holds many of them, one on each line, without content and with their session and time resolved.
"""

from typing import Final

from stats.events.decoder import Event, encode_decoded_lines
from streams.topics.homes import id_home, session_home

CLAIMED: Final = b"claimed"  # the key of events that have been to the home of their id
_RECORD_BYTES: Final = 64_000


class Forwarder:
    """Gathers one partition's forwards until its next commit. Each `sent_to` returns whether the event has left."""

    def __init__(self, partition: int, partitions: int) -> None:
        self._partition, self._partitions = partition, partitions
        # Both are by home and key.
        self._events: list[dict[bytes | None, list[Event]]] = [{} for _ in range(partitions)]
        self._records: dict[tuple[int, bytes | None], list[bytes]] = {}

    def sent_to_id(self, event: Event, session: str, time: int, key: bytes | None = None) -> bool:
        return self._sent(event, session, time, key, id_home(event.id or "", self._partitions))

    def sent_to_session(self, event: Event, session: str, time: int, key: bytes | None = CLAIMED) -> bool:
        return self._sent(event, session, time, key, session_home(session, self._partitions))

    def _sent(self, event: Event, session: str, time: int, key: bytes | None, home: int) -> bool:
        if home == self._partition:
            return False
        event.session, event.time = session, time
        if (events := self._events[home].get(key)) is None:
            events = self._events[home][key] = []
        events.append(event)
        return True

    def pack(self) -> None:
        """Encodes the events so far. Call it after each block, while they are in the processor's cache."""
        for home, by_key in enumerate(self._events):
            for key, events in by_key.items():
                records, text = self._records.setdefault((home, key), []), encode_decoded_lines(events)
                for lines in [text] if len(text) <= _RECORD_BYTES else text.splitlines(keepends=True):
                    if records and len(records[-1]) + len(lines) <= _RECORD_BYTES:
                        records[-1] += lines
                    else:
                        records.append(lines)
            by_key.clear()

    def take_records(self) -> list[tuple[int, bytes | None, bytes]]:
        """Each with its partition and its key."""
        self.pack()
        gathered, self._records = self._records, {}
        return [(home, key, record) for (home, key), records in gathered.items() for record in records]
