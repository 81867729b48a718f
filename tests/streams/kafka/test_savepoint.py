"""Cutting logs back to a savepoint, on files in Kafka's format."""

import pytest
from aiokafka.record.memory_records import MemoryRecords

from streams.kafka.embedded import savepoint
from streams.kafka.embedded.savepoint import LogEnd, Savepoint
from streams.kafka.outbox import Queue


def make_log(folder, name, *starts):
    """Each segment has three batches of two records."""
    (partition := folder / "log" / name).mkdir(parents=True)
    (partition / "partition.metadata").write_text("version: 0\ntopic_id: id")
    queue = Queue(transactional=False)
    queue.add(None, b"a")
    queue.add(None, b"b")
    batch = bytes(queue.batches()[0][0].build())
    for start in starts:
        (partition / f"{start:020}.log").write_bytes(b"".join((start + n).to_bytes(8) + batch[8:] for n in (0, 2, 4)))
        for suffix in ("index", "snapshot"):
            (partition / f"{start:020}.{suffix}").touch()
    return partition


def offsets(partition):
    found = []
    for file in sorted(partition.glob("*.log")):
        batches = MemoryRecords(file.read_bytes())
        while batches.has_next():
            found += [record.offset for record in batches.next_batch()]
    return found


@pytest.mark.parametrize("end", range(0, 20, 2))
def test_a_log_keeps_what_is_before_its_end(tmp_path, end):
    partition = make_log(tmp_path, "p.usage-0", 0, 6, 12)
    savepoint.save(tmp_path, Savepoint("p", ["p.usage"], {partition.name: LogEnd("id", end)}))
    for _ in range(2):  # the power may fail again meanwhile
        savepoint.settle(tmp_path, roll_back=True)
        assert offsets(partition) == list(range(end))
    assert max(int(file.stem) for file in partition.glob("0*")) <= end
    assert savepoint.load(tmp_path).was_used


def test_a_newer_topic_is_emptied_and_others_are_left_alone(tmp_path):
    logs = [make_log(tmp_path, name, 0) for name in ("p.usage-0", "p.stats-0", "p.events-0", "p.usage-0.id-delete")]
    savepoint.save(tmp_path, Savepoint("p", ["p.usage", "p.stats"], {"p.usage-0": LogEnd("older", 4)}))
    savepoint.settle(tmp_path, roll_back=True)
    assert [len(offsets(log)) for log in logs] == [0, 0, 6, 6]


def test_nothing_is_cut_after_a_clean_stop(tmp_path):
    partition = make_log(tmp_path, "p.usage-0", 0)
    savepoint.save(tmp_path, Savepoint("p", ["p.usage"], {partition.name: LogEnd("id", 2)}))
    (mark := tmp_path / "log" / ".kafka_cleanshutdown").touch()
    savepoint.settle(tmp_path, roll_back=True)
    mark.unlink()  # as the broker does when it starts
    savepoint.settle(tmp_path, roll_back=True)
    assert (len(offsets(partition)), savepoint.load(tmp_path).was_used) == (6, False)
