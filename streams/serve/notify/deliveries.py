"""The records of the deliveries topic: what each target has been told. It outlives a recount."""

from collections.abc import Collection, Iterator
from typing import Literal

import msgspec

from stats.rows import encode
from stats.times import moment
from streams.clock import clock
from streams.kafka.batch import Batch, Record
from streams.records import AlertRecord
from streams.serve.notify.told_spikes import RENAMED_KINDS, ToldSpike, ToldSpikes
from streams.serve.read_model.readable import read_alert, readable

Entry = tuple[bytes, bytes]  # a key and its value

_ROSTER, _GENERATION, _SPIKE, _FIRING = b"targets", b"generation", b"spike/", b"firing/"


class Deliveries:
    """What each target has been told, as loaded from the deliveries topic."""

    def __init__(self) -> None:
        self.told: dict[str, dict[str, str]] = {}  # by alert and target, the last state that it took
        self.since: dict[str, dict[str, int]] = {}  # by target and subscription, when it was first configured
        self.firings: dict[str, AlertRecord] = {}  # as they were first sent; version 0.1.0 kept none
        self.spikes = ToldSpikes()
        self._told_at: dict[str, int] = {}

    def load(self, batch: Batch) -> None:
        for _ in readable(batch.records(), self._load, "the deliveries topic"):
            pass

    def begin(self, targets: dict[str, Collection[str]], generation: str | None) -> None:
        """Notes the present targets and generation. Call it once the whole topic is loaded."""
        self.since = {
            target: {kind: self.since.get(target, {}).get(kind, clock()) for kind in kinds}
            for target, kinds in targets.items()
        }
        if self.spikes.generation != generation:
            self.spikes.generation, self.spikes.generation_since = generation, clock()
        self.firings = {name: alert for name, alert in self.firings.items() if self.is_open(name)}

    def is_open(self, name: str) -> bool:
        """Whether a target has yet to hear of its end."""
        return any(self.told.get(name, {}).get(target) == "firing" for target in self.since)

    def outline(self, name: str) -> AlertRecord:
        """The little that is known of an alert whose firing record was not kept."""
        spike = self.spikes.find(name)
        kind: Literal["budget", "session_stuck"] = "budget" if name.startswith("budget-") else "session_stuck"
        return AlertRecord(
            id=name,
            kind="tool_error_spike" if spike else kind,
            state="firing",
            started_at=spike.started_at if spike else moment(self._told_at[name]),
            text=f"The alert {name}",
            tool=spike.tool if spike else None,
        )

    def roster(self) -> Iterator[Entry]:
        """The records of the targets and the generation. They are written each time, so that they do not expire."""
        yield _ROSTER, encode(self.since)
        yield _GENERATION, encode([self.spikes.generation, self.spikes.generation_since])

    def telling(self, target: str, alert: AlertRecord) -> Iterator[Entry]:
        yield f"{target}/{alert.id}".encode(), alert.state.encode()
        if alert.kind in RENAMED_KINDS:
            yield _SPIKE + alert.id.encode(), self.spikes.note(alert).model_dump_json().encode()
        if alert.state == "firing":
            yield firing_entry(self.firings.get(alert.id, alert))

    def _load(self, record: Record, value: bytes) -> None:
        key = record.key or b""
        if key == _ROSTER:
            self.since = msgspec.json.decode(value, type=dict[str, dict[str, int]])
        elif key == _GENERATION:
            generation: tuple[str | None, int] = msgspec.json.decode(value, type=tuple[str | None, int])
            self.spikes.generation, self.spikes.generation_since = generation
        elif key.startswith(_SPIKE):
            self.spikes.keep(ToldSpike.model_validate_json(value))
        elif key.startswith(_FIRING):
            alert = read_alert(value)
            self.firings[alert.id] = alert
        else:
            target, name = key.decode().split("/", 1)
            if value not in (b"firing", b"resolved"):
                raise ValueError("it is not a state")
            self.told.setdefault(name, {})[target] = value.decode()
            self._told_at.setdefault(name, min(record.timestamp, clock()))


def firing_entry(alert: AlertRecord) -> Entry:
    """A copy of a firing alert, so that it can be resolved after a recount has emptied the alerts topic."""
    return _FIRING + alert.id.encode(), alert.model_dump_json().encode()
