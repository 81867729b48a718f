"""The fleet stage: adds up the session stage's deltas, and publishes the fleet's total and its minutes."""

import msgspec

from stats.fleet import Delta, Fleet
from stats.minutes import Minutes
from stats.rows import Rows, encode
from stats.structs import output_struct
from stats.times import moment
from stats.wording import summary
from streams.kafka.producer import Outbox
from streams.kafka.reader import Record
from streams.records import FLEET_KEY, FLEET_PARTITION, FleetRecord, MinuteRecord
from streams.worker.changelog import unwrap
from streams.worker.stage import Job, clock
from streams.worker.status import Counts

_MOST_TOOLS_BETWEEN_CUTS = 20_000

_Fleet, _Minute = output_struct(FleetRecord), output_struct(MinuteRecord)
_decode_delta = msgspec.json.Decoder(Delta).decode


class FleetStage:
    def __init__(self, job: Job, partition: int, rows: Rows) -> None:
        self._job, self._fleet, self._minutes = job, Fleet(rows), Minutes(rows)

    def is_full(self) -> bool:
        tallies = (self._fleet.total.tally, *self._minutes.changed.values())
        return sum(len(tally.tools) for tally in tallies) > _MOST_TOOLS_BETWEEN_CUTS

    def fold(self, topic: str, records: list[Record], outbox: Outbox) -> None:
        now = clock()
        for record in records:
            delta = _decode_delta(unwrap(topic, record.value))
            self._fleet.add(delta)
            self._minutes.add(delta.minutes, now)

    def cut(self, outbox: Outbox) -> Counts:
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
            last_time=moment(total.last_time) if total.events else None,
            generation=self._job.meta.generation,
        )
        outbox.to(self._job.topics.stats.name, FLEET_PARTITION).add(FLEET_KEY, encode(record))
        return Counts()
