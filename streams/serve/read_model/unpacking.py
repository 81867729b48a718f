"""Checks the records of the output topics, and keeps only the newest of each key."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
from pydantic import BaseModel

from stats.rows import encode
from stats.structs import output_struct
from streams.kafka.batch import Record
from streams.records import FLEET_KEY, FleetRecord, MinuteRecord, RejectRecord, SessionRecord, SliceRecord
from streams.serve.read_model.readable import read_alert, readable

Place = tuple[str, int]  # a feed, and one of its topic's partitions

_COMPACTED = ("stats", "usage", "minutes")  # where a record replaces the last one of its key


class Output(msgspec.Struct, gc=False):
    """A record of an output topic. Its value is encoded again, as one line that DuckDB and pydantic both read."""

    key: bytes
    value: bytes
    timestamp: int


def checked(place: Place, records: Sequence[Record]) -> list[Output]:
    """One partition's readable records, in order. Those that a later one replaces are not even decoded."""
    return list(newest_first(place, records))[::-1]


def newest_first(place: Place, records: Sequence[Record], *, warn: bool = True) -> Iterator[Output]:
    feed, number = place
    replaced: set[bytes | None] = set()
    wanted = (record for record in reversed(records) if record.key not in replaced)
    for output in readable(wanted, _READERS[feed], f"partition {number} of the {feed} topic" if warn else None):
        if feed in _COMPACTED:
            replaced.add(output.key)
        yield output


def _reader(model: type[BaseModel]) -> Callable[[Record, bytes], Output]:
    decode = msgspec.json.Decoder(output_struct(model)).decode
    return lambda record, value: Output(record.key or b"", encode(decode(value)), record.timestamp)


def _alert(record: Record, value: bytes) -> Output:
    alert = read_alert(value)
    return Output(alert.id.encode(), alert.model_dump_json().encode(), record.timestamp)


_fleet, _session = _reader(FleetRecord), _reader(SessionRecord)
_READERS: dict[str, Callable[[Record, bytes], Output]] = {
    "stats": lambda record, value: (_fleet if record.key == FLEET_KEY else _session)(record, value),
    "usage": _reader(SliceRecord),
    "minutes": _reader(MinuteRecord),
    "alerts": _alert,
    "rejects": _reader(RejectRecord),
}
