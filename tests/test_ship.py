"""The `ship` command, on a real broker."""

import asyncio
import json
import time

import pytest
from confluent_kafka import Consumer, KafkaError, TopicPartition
from streams.kafka.sender import EventSender

from stats.decoder import decode_event
from streams.cli import main
from streams.ingest import shipper
from streams.settings import load_settings
from tests.transcript_samples import CONVERSATIONS, SECRET, events_of, response, total_of, write


@pytest.fixture
def folder(tmp_path):
    for name, lines in CONVERSATIONS.items():
        write(tmp_path / SECRET / f"{name}.jsonl", lines)
    return tmp_path / SECRET


def stored(kafka, topic):
    consumer = Consumer({"bootstrap.servers": kafka, "group.id": topic, "enable.partition.eof": True})
    try:
        unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
        values, deadline = [], time.monotonic() + 30
        while unread:
            assert time.monotonic() < deadline
            record = consumer.poll(1)
            if record is None:
                continue
            if record.error() is None:
                values.append(record.value())
            elif record.error().code() == KafkaError._PARTITION_EOF:
                unread.discard(record.partition())
        return values
    finally:
        consumer.close()


def test_kafka_holds_what_a_dry_run_prints_and_no_content(kafka, prefix, folder, capsys):
    assert main(["ship", str(folder), "--label", "team=a=b", "--dry-run"]) == 0
    printed = capsys.readouterr().out.encode().splitlines()
    assert main(["ship", str(folder), "--label", "team=a=b", "--kafka", kafka, "--prefix", prefix]) == 0
    assert capsys.readouterr().out == ""
    values = stored(kafka, f"{prefix}.events")
    assert sorted(values) == sorted(printed)
    assert SECRET.encode() not in b"".join(values)
    assert {json.loads(value)["labels"]["team"] for value in values} == {"a=b"}
    assert total_of(map(decode_event, values)) == total_of(events_of(folder))


def test_every_batch_is_sent_and_problems_are_told(kafka, prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(shipper, "BATCH", 2)
    file = write(tmp_path / "a.jsonl", [*(response(f"m{number}") for number in range(5)), b"rubbish\n"])
    reported = []

    async def send():
        async with EventSender(load_settings(kafka=kafka, prefix=prefix)) as sender:
            return await shipper.ship([file], sender, report=reported.append)

    assert asyncio.run(send()) == shipper.Shipment(events=5, problems=1)
    assert (len(stored(kafka, f"{prefix}.events")), len(reported)) == (5, 1)


def test_a_missing_file_fails_the_command_but_the_rest_goes(folder, capsys):
    assert main(["ship", str(folder / "gone"), str(folder), "--dry-run"]) == 1
    assert len(capsys.readouterr().out.splitlines()) == len(events_of(folder))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--kafka"),
        (["--dry-run", "--label", "team"], "NAME=VALUE"),
        (["--dry-run", "--label", "team=" + "x" * 513], "--label"),
        (["--dry-run", "--label", "team=\udcff"], "--label"),
    ],
)
def test_a_wrong_call_is_one_line(folder, capsys, arguments, cause):
    assert main(["ship", str(folder), *arguments]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), cause in err) == ("", 1, True)
