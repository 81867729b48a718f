"""What a partition sends on to the others."""

import json

from stats.events.decoder import decode_checked_lines, decode_events
from streams.worker.forwards import Forwarder
from tests.support.events import call, result, turn


def forwarded(*blocks):
    """The records that a partition writes for these blocks of events, none of which is at home there."""
    forwarder = Forwarder(1, 1)
    for block in blocks:
        for event in decode_events(json.dumps(message).encode() for message in block):
            assert forwarder.sent_to_session(event, "s", 10**12)
        forwarder.pack()
    return [record for _, _, record in forwarder.take_records()]


def test_blocks_are_joined_or_divided_into_records_of_a_bounded_size():
    sizes, names = [1, 1, 2000, 3, 300, 300, 300], iter(range(10**6))
    records = forwarded(*([turn(id=f"line\n\r\u2028{next(names)}") for _ in range(size)] for size in sizes))
    ids = [event.id for record in records for event in decode_checked_lines(record)]
    assert ids == [f"line\n\r\u2028{number}" for number in range(sum(sizes))]
    assert max(map(len, records)) <= 64_000 < 2 * sum(map(len, records)) / len(records)


def test_a_forward_holds_no_content_whichever_decoder_read_it():
    blocks = [{"type": "text", "text": "SECRET"}, call("c", "t")["content"][0] | {"arguments": "SECRET"}]
    plain = [turn(content=blocks) | {"output": "SECRET"}, result("c", "SECRET"), {"role": "user", "content": "SECRET"}]
    [record] = forwarded(plain, [message | {"id": 7} for message in plain])
    assert b"SECRET" not in record
    events = decode_checked_lines(record)
    assert [(len(event.content or ()), event.output_bytes) for event in events] == [(1, None), (0, 6), (0, None)] * 2
