"""Reads the records of the topics that a server follows. One that cannot be read is skipped, or it would stop all."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

from stats.tally.wording import counted
from stats.times import epoch_ms
from streams.kafka.batch import Record
from streams.records import AlertRecord

Content = TypeVar("Content")

# Its id goes into headers and keys, and the whole of it into the deliveries topic. Ours are far below both limits.
_ALERT_ID, _ALERT_BYTES = re.compile(r"[\w-]{1,200}", re.ASCII), 200_000

log = logging.getLogger(__name__)


def readable(
    records: Iterable[Record], read: Callable[[Record, bytes], Content], topic: str | None
) -> Iterator[Content]:
    """What `read` makes of each record and its value, unless it raises ValueError.

    One warning stands for the rest, if there is a `topic` for it to name.
    """
    skipped, first = 0, 0
    for record in records:
        if value := record.value:  # one without only deletes a key
            try:
                content = read(record, value)
            except (ValueError, RecursionError, msgspec.DecodeError):
                skipped, first = skipped + 1, min(first, record.offset) if skipped else record.offset
            else:
                yield content
    if skipped and topic:
        log.warning("skipped %s in %s, from offset %d", counted(skipped, "unreadable record"), topic, first)


def read_alert(value: bytes) -> AlertRecord:
    """A record's value as an alert. Raises ValueError if it is malformed or could not be delivered."""
    alert = AlertRecord.model_validate_json(value)
    if len(value) > _ALERT_BYTES or not _ALERT_ID.fullmatch(alert.id):
        raise ValueError("it could not be delivered")
    for time in (alert.started_at, alert.resolved_at, alert.budget and alert.budget.end):
        if time:
            epoch_ms(time)  # refuses one that has no zone
    return alert
