"""Calls that wait for their result, and results that wait for their call, however many and however old."""

from typing import Any

import msgspec
from mypy_extensions import mypyc_attr

from stats.rows import Rows, encode, sealed_key

Entry = Any  # a tuple, or the list that JSON makes of it


@mypyc_attr(acyclic=True)
class Unpaired:
    """For each call id, a queue of entries. Those that are sealed are older than those that are recent.

    A sealed queue is one row for its bounds and one for each entry, so a step costs the same at any length.
    """

    def __init__(self, side: str, recent: dict[str, list[Entry]], sealed: int) -> None:
        self.side = side  # in the keys of its rows
        self.recent, self.sealed = recent, sealed
        self.count = sealed + sum([len(entries) for entries in recent.values()])

    def row(self) -> tuple[dict[str, list[Entry]], int]:
        return self.recent, self.sealed

    def add(self, call_id: str, entry: Entry) -> None:
        self.count += 1
        if call_id in self.recent:
            self.recent[call_id].append(entry)
        else:
            self.recent[call_id] = [entry]

    def take_newest(self, call_id: str, rows: Rows, session: str) -> Entry | None:
        if entries := self.recent.pop(call_id, None):
            entry = entries.pop()
            self.count -= 1
            if entries:
                self.recent[call_id] = entries
            return entry
        return self._take_sealed(call_id, rows, session, newest=True) if self.sealed else None

    def take_oldest(self, call_id: str, rows: Rows, session: str) -> Entry | None:
        if self.sealed and (entry := self._take_sealed(call_id, rows, session, newest=False)):
            return entry
        if entries := self.recent.get(call_id):
            if len(entries) == 1:
                del self.recent[call_id]
            self.count -= 1
            return entries.pop(0)
        return None

    def seal(self, rows: Rows, session: str) -> None:
        for call_id, entries in self.recent.items():
            key, first, end = self._bounds(call_id, rows, session)
            for place, entry in enumerate(entries, end):
                rows.seal(sealed_key(self.side, session, call_id, place), encode(entry))
            rows.seal(key, encode((first, end + len(entries))))
            self.sealed += len(entries)
        self.recent = {}

    def _take_sealed(self, call_id: str, rows: Rows, session: str, *, newest: bool) -> Entry | None:
        key, first, end = self._bounds(call_id, rows, session)
        if first == end:
            return None
        rows.seal(key, encode((first, end - 1) if newest else (first + 1, end)))
        self.sealed, self.count = self.sealed - 1, self.count - 1
        return msgspec.json.decode(
            rows.get(sealed_key(self.side, session, call_id, end - 1 if newest else first)) or b""
        )

    def _bounds(self, call_id: str, rows: Rows, session: str) -> tuple[bytes, int, int]:
        key = sealed_key(self.side, session, call_id)
        first, end = msgspec.json.decode(rows.get(key) or b"[0,0]")
        return key, first, end
