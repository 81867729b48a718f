"""The fleet stage: adds up the session stage's deltas, and publishes the fleet's total."""

import msgspec

from stats.fleet import Delta, Fleet
from stats.rows import Rows, encode
from stats.structs import output_struct
from stats.times import moment
from stats.wording import summary
from streams.kafka.producer import Outbox
from streams.kafka.reader import Record
from streams.records import FLEET_KEY, FLEET_PARTITION, FleetRecord
from streams.worker.changelog import unwrap
from streams.worker.stage import Job
from streams.worker.status import Counts

_MOST_TOOLS_BETWEEN_CUTS = 20_000

_Fleet = output_struct(FleetRecord)
_decode_delta = msgspec.json.Decoder(Delta).decode


class FleetStage:
    def __init__(self, job: Job, partition: int, rows: Rows) -> None:
        self._job, self._fleet = job, Fleet(rows)

    def is_full(self) -> bool:
        return len(self._fleet.total.tally.tools) > _MOST_TOOLS_BETWEEN_CUTS

    def fold(self, topic: str, records: list[Record], outbox: Outbox) -> None:
        for record in records:
            self._fleet.add(_decode_delta(unwrap(topic, record.value)))

    def cut(self, outbox: Outbox) -> Counts:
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
