"""The sets of labels that alerting counts by. Sessions with the same watched labels share one."""

from collections.abc import Iterable
from typing import Final

from mypy_extensions import mypyc_attr

from stats.fleet.signals import MOST_VALUES, MOST_WATCHED_LABELS, Place

_MOST_REMEMBERED: Final = 20_000  # label sets
_NO_LABELS: Final = ("model", "session")  # everywhere else, these names mean the event's own fields


@mypyc_attr(acyclic=True)
class LabelSet:
    """Labels that are counted together. It is hashed by identity, which makes it a cheap key."""

    __slots__ = ("is_current", "pairs")

    def __init__(self, pairs: tuple[tuple[str, str], ...]) -> None:
        self.pairs = pairs
        self.is_current = True  # until its sessions have to look theirs up again


class LabelSets:
    """Finds a session's label set, and leaves a label out for the rest of the hour once it has too many values."""

    __slots__ = ("_by_pairs", "_dropped", "_hour", "_places", "empty")

    def __init__(self) -> None:
        self.empty = LabelSet(())
        self._by_pairs: dict[tuple[tuple[str, str], ...], LabelSet] = {}
        self._places: dict[str, dict[str, Place]] = {}  # those of this hour, by label and value
        self._dropped: set[str] = set(_NO_LABELS)
        self._hour = 0

    def of(self, labels: dict[str, str]) -> LabelSet:
        dropped = self._dropped
        pairs = tuple([pair for pair in labels.items() if pair[0] not in dropped])
        if (watched := self._by_pairs.get(pairs)) is None:
            watched = self._by_pairs[pairs] = LabelSet(pairs)
        return watched

    def review(self, in_use: Iterable[LabelSet], hour: int) -> list[str]:
        """Notes the values that are in use, and returns the labels that have just got too many."""
        places, dropped, was_dropped = self._places, self._dropped, set(self._dropped)
        if hour != self._hour:
            # A label that tells places apart keeps its room, so that a flood of new names cannot crowd it out.
            places = self._places = {label: {} for label, values in places.items() if len(values) > 1}
            dropped, self._hour = set(_NO_LABELS), hour
        wide = []
        for watched in in_use:
            for label, value in watched.pairs:
                if label in dropped or not value or (label not in places and len(places) >= MOST_WATCHED_LABELS):
                    continue
                if value not in (values := places.setdefault(label, {})):
                    values[value] = Place.of(label, value)
                    if len(values) > MOST_VALUES:
                        values.clear()
                        dropped.add(label)
                        wide.append(label)
        if dropped != was_dropped or len(self._by_pairs) > _MOST_REMEMBERED:
            for watched in self._by_pairs.values():
                watched.is_current = False
            self._by_pairs = {}
        self._dropped = dropped
        return wide

    def places(self, watched: LabelSet) -> list[Place]:
        """Call `review` first."""
        known = self._places
        return [known[label][value] for label, value in watched.pairs if label in known and value in known[label]]
