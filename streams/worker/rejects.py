"""Lists what was not counted, and why."""

from stats.rows import encode
from stats.structs import output_struct
from streams.kafka.outbox import Outbox
from streams.records import RejectRecord
from streams.topics.names import Topics

_Reject = output_struct(RejectRecord)


def reject(
    outbox: Outbox, topics: Topics, topic: str, partition: int, offset: int, reason: str, to: int | None = None
) -> None:
    """It goes to the partition of the rejects that has the record's number, unless `to` names another."""
    record = _Reject(topic=topic, partition=partition, offset=offset, reason=reason)
    outbox.to(topics.rejects.name, partition if to is None else to).add(None, encode(record))
