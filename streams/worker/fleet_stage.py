"""The fleet stage: adds up the session stage's deltas, and publishes the fleet's total, minutes and alerts."""

import logging
from collections.abc import Sequence

from msgspec.structs import asdict

from stats.alerts.alert import Alert
from stats.alerts.alerting import STEP, Alerting
from stats.alerts.wording import text
from stats.fleet.delta import Delta
from stats.fleet.minutes import FleetMinutes
from stats.fleet.total import Fleet
from stats.rows import Rows, decoder, encode
from stats.structs import output_struct
from stats.tally.wording import summary
from stats.times import DAY, moment
from streams.clock import clock
from streams.kafka.batch import Record
from streams.kafka.outbox import Outbox
from streams.printable import printable
from streams.records import FLEET_KEY, FLEET_PARTITION, AlertRecord, FleetRecord, MinuteRecord
from streams.worker.engine.changelog import unwrap
from streams.worker.engine.stage import TICK, Job, Stage
from streams.worker.health.status import Counts

log = logging.getLogger(__name__)

_MOST_TOOLS_BETWEEN_CUTS = 20_000

_AHEAD = "usage is booked on %s, as its events say, but this machine's clock says %s: check both clocks"

_Fleet, _Minute = output_struct(FleetRecord), output_struct(MinuteRecord)
_decode_delta = decoder(Delta)


class FleetStage(Stage):
    """The working state of the fleet's table."""

    def __init__(self, job: Job, partition: int, rows: Rows) -> None:
        self._job, self._fleet, self._minutes = job, Fleet(rows), FleetMinutes(rows)
        self._alerting = Alerting(rows, clock())
        self._has_warned = False

    def is_full(self) -> bool:
        tallies = (self._fleet.total.tally, *self._minutes.changed.values())
        return sum(len(tally.tools) for tally in tallies) + len(self._alerting.touched) > _MOST_TOOLS_BETWEEN_CUTS

    def fold(self, topic: str, records: Sequence[Record], outbox: Outbox) -> int:
        now = clock()
        for record in records:
            delta = _decode_delta(unwrap(topic, record.value))
            if delta.last_time > now + DAY and not self._has_warned:
                self._has_warned = True
                log.warning(_AHEAD, moment(delta.last_time).date(), moment(now).date())
            self._fleet.add(delta)
            self._minutes.add(delta.minutes, now)
            self._minutes.correct(delta.quarters, now)
            self._alerting.add(delta, now)
        return len(records)

    def commit_gap(self) -> float:
        return TICK if self._job.meta.partitions > 1 else TICK / 5  # a lone partition sends few deltas

    def next_step(self) -> float | None:
        return STEP / 1000 if self._alerting.is_open else None

    def step(self, outbox: Outbox) -> bool:
        alerts = self._alerting.step(clock())
        for alert in alerts:
            outbox.to(self._job.topics.alerts.name, 0).add(alert.id.encode(), _alert_record(alert))
        return bool(alerts) or self._alerting.has_opened_or_closed()

    def cut(self, outbox: Outbox) -> Counts:
        self.step(outbox)
        self._alerting.save()
        for start, tally in self._minutes.cut():
            minute = _Minute(start=moment(start), stats=tally.figures())
            outbox.to(self._job.topics.minutes.name, 0).add(encode(minute.start).strip(b'"'), encode(minute))
        self._fleet.save()
        total = self._fleet.total
        stats = total.tally.figures()
        record = _Fleet(
            summary=summary(stats),
            stats=stats,
            sessions=total.sessions,
            events=total.events,
            duplicates=total.duplicates,
            rejected=total.rejected,
            last_time=moment(min(total.last_time, clock())) if total.events else None,
            generation=self._job.meta.generation,
            corrections=total.corrections,
        )
        outbox.to(self._job.topics.stats.name, FLEET_PARTITION).add(FLEET_KEY, encode(record))
        return Counts()


def _alert_record(alert: Alert) -> bytes:
    """The record has the alert's fields, but for its times and its pairs."""
    times = {"started_at": alert.started, "ended_at": alert.ended, "resolved_at": alert.resolved}
    fields = asdict(alert) | {name: None if time is None else moment(time) for name, time in times.items()}
    fields |= {
        "state": "firing" if alert.resolved is None else "resolved",
        "text": printable(text(alert)),
        "recovering": alert.recovering,
        "error_kinds": [{"kind": kind, "errors": errors} for kind, errors in alert.error_kinds],
        "places": [asdict(place) for place in alert.places],
        "minutes": [asdict(minute) | {"start": moment(minute.start)} for minute in alert.minutes],
    }
    if alert.worst_sessions is not None:
        fields["worst_sessions"] = [{"session": name, "errors": errors} for name, errors in alert.worst_sessions]
    return AlertRecord.model_validate(fields).model_dump_json().encode()
