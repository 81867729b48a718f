"""Which file is read next: those that have just changed, and between them the rest, oldest first."""

import heapq
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from streams.ingest.files import age, find_files, reading
from streams.ingest.positions import Position
from streams.ingest.problems import Problems
from streams.ingest.trail import Piece, Trail

BATCH = 5000
BATCH_SECONDS = 0.05
# More changes at once are a folder being copied, and no agent at work.
MOST_LIVE_FILES = 64


class Backlog:
    """Its methods wait for the disk, so they are for a thread, and for one at a time."""

    def __init__(
        self, saved: Mapping[bytes, Position], problems: Problems, labels: Mapping[str, str], *, follow: bool
    ) -> None:
        self._saved, self._problems, self._labels, self._follow = saved, problems, labels, follow
        self._trails: dict[str, Trail] = {}
        self._waiting: set[Trail] = set()
        self._undated: list[Trail] = []
        self._oldest: list[tuple[object, int, Trail]] = []
        self._backfill: Iterator[Piece] = iter(())
        self._live: deque[Iterator[Piece]] = deque()
        # The files in hand, and whether each has changed again since.
        self._in_hand: dict[Trail, bool] = {}

    def __len__(self) -> int:
        """The files still to be read."""
        return len(self._waiting) + len(self._in_hand)

    def sweep(self, paths: Iterable[Path]) -> None:
        """Looks at every file, which finds the changes that no notification told of."""
        files = find_files(paths, self._problems)
        self._trails = {real: self._trail(real, path, named) for real, (path, named) in files.items()}
        for trail in self._trails.values():
            if trail in self._in_hand:
                self._in_hand[trail] = True
            elif trail.has_news():
                self._queue(trail)

    def notice(self, files: Mapping[Path, bool]) -> None:
        """Takes files that have changed, each with whether the user named it."""
        changed = set()
        for path, named in files.items():
            real = os.path.realpath(path)
            self._trails[real] = trail = self._trail(real, path, named)
            if trail in self._in_hand:
                self._in_hand[trail] = True
            elif trail.has_news():
                changed.add(trail)
        if len(changed) + len(self._live) > MOST_LIVE_FILES:
            for trail in changed:
                self._queue(trail)
        else:
            in_order = sorted(changed, key=lambda trail: age(trail.path)) if len(changed) > 1 else changed
            self._live.extend(self._take(trail, hasty=True) for trail in in_order)

    def next_batch(self) -> Piece:
        """Each kind of file gets some of every batch, so that neither holds up the other."""
        batch = Piece()
        for step in (self._read_live, self._read_oldest):
            deadline = time.monotonic() + BATCH_SECONDS
            while piece := step():
                batch.events += piece.events
                batch.positions |= piece.positions
                if len(batch.events) >= BATCH or time.monotonic() > deadline:
                    break
        return batch

    def _read_live(self) -> Piece | None:
        if not self._live:
            return None
        pieces = self._live.popleft()
        if piece := next(pieces, None):
            self._live.append(pieces)
        return piece or Piece()

    def _read_oldest(self) -> Piece | None:
        if piece := next(self._backfill, None):
            return piece
        if self._undated:
            trail = self._undated.pop()
            heapq.heappush(self._oldest, (age(trail.path), id(trail), trail))
        elif not self._oldest:
            return None
        elif (trail := heapq.heappop(self._oldest)[-1]) in self._waiting:
            self._backfill = self._take(trail, hasty=False)
        return Piece()

    def _trail(self, real: str, path: Path, named: bool) -> Trail:
        known = self._trails.get(real)
        return known if known and (known.path == path or known.path.exists()) else Trail(path, named, self._saved)

    def _queue(self, trail: Trail) -> None:
        if trail not in self._waiting:
            self._waiting.add(trail)
            self._undated.append(trail)

    def _take(self, trail: Trail, *, hasty: bool) -> Iterator[Piece]:
        self._waiting.discard(trail)
        self._in_hand[trail] = False
        return self._pieces(trail, hasty)

    def _pieces(self, trail: Trail, hasty: bool) -> Iterator[Piece]:
        with reading(trail.path, self._problems, named=trail.named and not self._follow):
            yield from trail.read(self._problems, self._labels, follow=self._follow, hasty=hasty)
        if self._in_hand.pop(trail):
            self._live.append(self._take(trail, hasty=True))
