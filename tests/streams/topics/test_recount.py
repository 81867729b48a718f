"""`recount` on a real broker: it ends with the totals of a fresh run, or changes nothing."""

import os
import pty
import signal
import sys

import pytest
from aiokafka import errors

from streams.errors import Failure
from streams.kafka import admin
from streams.kafka.client import KafkaClient
from streams.kafka.cluster import Cluster
from streams.kafka.outbox import Outbox
from streams.kafka.producer import Producer
from streams.topics import recount
from streams.topics.generation import read_meta
from tests.support import naive
from tests.support.fleet_sample import PRICE_FILE, PRICES, sample
from tests.support.ports import free_port
from tests.support.processes import Running, agenttally, eventually, worker
from tests.support.stock_client import Outputs, produce
from tests.support.topic_changes import Owner, settles_exact

SENT = sample(4, sessions=10, steps=10, long_sessions=0, forks=1)

# The command, killed as the nth call of a function returns.
DYING = """
import os, pkgutil, sys
from streams.cli import main
place, name, nth, *arguments = sys.argv[1:]
holder, calls = pkgutil.resolve_name(place), []
real = getattr(holder, name)
async def dying(*given, **named):
    result = await real(*given, **named)
    calls.append(name)
    if len(calls) == int(nth):
        os.kill(os.getpid(), 9)
    return result
setattr(holder, name, dying)
main(arguments)
"""
STEPS = [
    ("streams.topics.recount", "write_meta", 1),
    ("streams.kafka.producer:Producer", "start", 2),
    ("streams.kafka.admin", "delete_topics", 1),
    ("streams.kafka.admin", "create_topics", 2),
    ("streams.topics.recount:Recount", "_forget_offsets", 1),
]


@pytest.fixture
def owner(kafka, prefix):
    owner = Owner(kafka, prefix)
    owner.create("events")
    return owner


@pytest.fixture
def old_prices(tmp_path):
    file = tmp_path / "old.toml"
    file.write_text(PRICE_FILE.replace('"15"', '"75"'))
    return file


def command(owner, *flags):
    return ["recount", "--kafka", owner.kafka, "--prefix", owner.prefix, *flags]


def run(owner, create=True, from_available=False):
    async def both(client):
        job = recount.Recount(client, owner.topics, create=create, say=print)
        await job.check(from_available=from_available)
        return await job.run()

    return owner.call(both)


def meta(owner):
    return owner.call(lambda client: read_meta(client, owner.topics))


def count(owner, folder, prices, sent):
    with worker(folder, owner.kafka, owner.prefix, "--prices", prices) as running:
        with Outputs(owner.kafka, owner.prefix) as outputs:
            outputs.wait_for(len(sent))
        assert running.stop() == 0
    return outputs.fleet


def test_killed_at_each_step_it_still_prices_history_again(owner, kafka, prefix, prices, old_prices, tmp_path):
    produce(kafka, owner.events, SENT)
    before = count(owner, tmp_path, old_prices, SENT)
    assert before["stats"]["cost"] != naive.count(SENT, PRICES).stats["cost"]
    assert owner.group_offsets("events")
    owner.set("stats", "segment.ms", "7654321")
    owner.set("sessions", "cleanup.policy", "delete")
    owner.set("sessions", "retention.ms", "86400000")

    for step in STEPS:
        with Running(tmp_path, *step, *command(owner, "--yes"), command=[sys.executable, "-c", DYING]) as dying:
            assert dying.wait() == -signal.SIGKILL, dying.stderr
        assert meta(owner).state == "resetting"
        if step[1] == "delete_topics":
            eventually(lambda: "stats" not in owner.all())
            owner.create("stats", partitions=1)  # as a broker does for a reader, if it creates topics unasked
    assert not owner.group_offsets("events")

    with worker(tmp_path, kafka, prefix, "--prices", prices) as running:
        eventually(lambda: "waiting for a recount" in running.stderr)
        assert not owner.records("sessions")
        done = agenttally(*command(owner, "--yes"))
        assert (done.returncode, done.stdout) == (0, ""), done.stderr
        assert "not rebuilt yet" in done.stderr.splitlines()[-1]
        with Outputs(kafka, prefix) as outputs:
            settles_exact(outputs, SENT)
    assert outputs.fleet["generation"] != before["generation"]
    assert owner.config("stats")["segment.ms"] == "7654321"
    assert owner.config("sessions")["cleanup.policy"] == "compact"


def test_after_partitions_were_added_every_event_counts_once(owner, kafka, prefix, prices, tmp_path):
    def part(ids, answered):
        turn = {"role": "assistant", "model": "sample-large", "usage": {"input_tokens": 7, "output_tokens": 3}}
        for session in range(20):
            own = {"session": f"s{session}", "time": "2026-03-01T09:00:00Z"}
            for n in ids:
                yield own | turn | {"id": f"t{n}", "content": [{"type": "tool_call", "id": f"c{n}", "name": "bash"}]}
            yield own | {"role": "tool_result", "tool_call_id": f"c{answered}", "is_error": True, "output_bytes": 5}

    early, late = list(part([0, 1, 2], 0)), list(part([2, 3], 1))
    produce(kafka, owner.events, early)
    count(owner, tmp_path, prices, early)
    owner.grow("events", 3)
    produce(kafka, owner.events, late)
    assert run(owner).partitions == 3
    with worker(tmp_path, kafka, prefix, "--prices", prices), Outputs(kafka, prefix) as outputs:
        settles_exact(outputs, early + late)


def test_a_frozen_worker_wakes_into_the_new_generation(owner, kafka, prefix, prices, tmp_path, monkeypatch):
    half = len(SENT) // 2
    produce(kafka, owner.events, SENT[:half])
    with worker(tmp_path, kafka, prefix, "--prices", prices) as running:
        with Outputs(kafka, prefix) as outputs:
            outputs.wait_for(half)
        before = meta(owner)
        with monkeypatch.context() as impatient:
            impatient.setattr(recount, "_LEAVING_SECONDS", 0.5)
            with pytest.raises(Failure, match="workers are running"):
                run(owner)
        assert meta(owner) == before

        running.process.send_signal(signal.SIGSTOP)
        produce(kafka, owner.events, SENT[half:])
        after = run(owner)
        running.process.send_signal(signal.SIGCONT)
        with Outputs(kafka, prefix) as outputs:
            settles_exact(outputs, SENT)
        assert outputs.fleet["generation"] == after.generation != before.generation


@pytest.mark.parametrize(("table", "partition"), [("sessions", 1), ("fleet", 0)])
def test_the_producers_of_the_old_generation_are_fenced(owner, table, partition):
    owner.prepare()
    owner.delete("events")
    owner.create("events", partitions=1)

    async def commit_across_a_recount(client):
        producer = Producer(client, owner.topics.transactional_id(owner.name(table), partition))
        await producer.start()
        async with KafkaClient(Cluster(owner.kafka)) as other:
            job = recount.Recount(other, owner.topics, create=True, say=print)
            await job.check(from_available=False)
            await job.run()
        outbox = Outbox()
        outbox.to(owner.name("stats"), 0).add(b"stale", b"{}")
        with pytest.raises(errors.KafkaError, match=r"Epoch|Fenced"):
            await producer.commit(outbox)

    owner.call(commit_across_a_recount)


def test_a_topic_that_a_broker_creates_meanwhile_is_replaced(owner, monkeypatch):
    owner.prepare()
    delete, intruders = admin.delete_topics, ["usage"]

    async def delete_then_intrude(client, topics):
        await delete(client, topics)
        if intruders:
            owner.create(intruders.pop(), partitions=1)

    monkeypatch.setattr(admin, "delete_topics", delete_then_intrude)
    assert run(owner) == owner.prepare()
    assert owner.partitions("usage") == 2


def test_it_drops_no_history_unless_told(owner, kafka):
    before = owner.prepare()
    produce(kafka, owner.events, SENT)
    owner.expire("events", 1, 3)
    with pytest.raises(Failure, match=r"events\[1\] begins at offset 3.*--from-available"):
        run(owner)
    assert meta(owner) == before
    assert run(owner, from_available=True).generation != before.generation


def test_topics_that_it_may_not_create_are_left_to_their_owner(owner, kafka):
    before = owner.prepare()
    produce(kafka, owner.name("stats"), [(b"fleet", b"{}")])
    with pytest.raises(Failure, match=f"delete {owner.name('stats')}, create them again"):
        run(owner, create=False)
    assert meta(owner) == before
    assert owner.records("stats")
    owner.delete("stats")
    owner.create("stats")
    assert run(owner, create=False) == owner.prepare(create=False) != before


def test_it_asks_first(owner, tmp_path):
    before = owner.prepare()
    with Running(tmp_path, *command(owner)) as running:
        assert running.wait() == 2
        assert "--yes" in running.stderr
    for answer, code in ((b"\n", 1), (b"y\n", 0)):
        assert meta(owner) == before
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        with Running(tmp_path, *command(owner), stdin=terminal) as running:
            assert running.wait() == code, running.stderr
        os.close(keyboard)
        os.close(terminal)
    assert meta(owner) != before


def test_it_works_on_the_embedded_kafka(jars, tmp_path):
    transcript, prices = tmp_path / "one.jsonl", tmp_path / "prices.toml"
    transcript.write_text('{"role":"assistant","model":"m","usage":{"input_tokens":1000000,"output_tokens":0}}\n')
    place = ["--data-dir", tmp_path / "data", "--kafka-port", free_port()]
    flags = [*place, "--listen", f"127.0.0.1:{free_port()}", "--prices", prices]
    assert "holds no history" in agenttally("recount", "--yes", *place).stderr

    prices.write_text("[models.m]\ninput = 2\noutput = 0\n")
    with Running(tmp_path, "up", transcript, *flags) as up:
        eventually(lambda: "$2.00" in up.stdout)
        refused = agenttally("recount", "--yes", *place)
        assert (refused.returncode, "stop that one" in refused.stderr) == (1, True)
        assert up.stop() == 0

    prices.write_text("[models.m]\ninput = 5\noutput = 0\n")
    assert agenttally("recount", "--yes", *place).returncode == 0
    with Running(tmp_path, "up", "--no-ship", "--accept-gap", *flags) as up:
        eventually(lambda: "$5.00" in up.stdout)
        assert up.stop() == 0


def test_it_deletes_no_topic_that_may_be_someone_elses(owner, kafka, prefix):
    for topic in ("events", "sessions"):
        if topic not in owner.all():
            owner.create(topic)
    produce(kafka, owner.name("sessions"), [(b"cart", b"theirs")])
    result = agenttally("recount", "--yes", "--kafka", kafka, "--prefix", prefix)
    assert result.returncode == 1
    assert "nothing shows that these topics are agenttally's" in result.stderr
    assert [record.value() for record in owner.records("sessions")] == [b"theirs"]


def test_it_does_not_take_another_events_topic_by_mistake(owner, kafka, prefix):
    owner.prepare()
    result = agenttally("recount", "--yes", "--kafka", kafka, "--prefix", prefix, "--events-topic", f"{prefix}.other")
    assert result.returncode == 1
    assert f"pass --events-topic {owner.events}" in result.stderr
