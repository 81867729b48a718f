"""How a fetch is unpacked."""

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from streams.kafka.batch import Batch


def fetched(count, value, headers=()):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, 0, 2**30)
    for offset in range(count):
        builder.append(offset, 0, None, value, list(headers))
    return Batch(0, count, count, [MemoryRecords(bytes(builder.build())).next_batch()])


@pytest.mark.parametrize("start", [0, 1, 116, 117, 118, 299, 300])
def test_blocks_hold_each_record_from_the_start_once(start):
    blocks = list(fetched(300, b"x" * 1000).blocks(start))
    assert all(blocks)
    assert [record.offset for block in blocks for record in block] == list(range(start, 300))


@pytest.mark.parametrize(
    ("value", "headers"), [(b"x" * 200_000, []), (None, [("", None)] * 2000)], ids=["value", "headers"]
)
def test_records_that_are_large_in_memory_come_one_at_a_time(value, headers):
    assert [len(block) for block in fetched(5, value, headers).blocks()] == [1] * 5


def test_small_batches_share_a_block():
    packed = [batch for _ in range(20) for batch in fetched(5, b"x").packed]
    assert [len(block) for block in Batch(0, 5, 5, packed).blocks()] == [100]
