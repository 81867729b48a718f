"""The manual's examples of an added agent and of a consumer, and what an extension may not do."""

import asyncio
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from stats.events.decoder import convert_event
from stats.rows import MemoryRows
from streams.errors import Failure
from streams.kafka.outbox import Outbox
from streams.worker.engine.faust_hooks import App
from streams.worker.extension import Extension
from tests.support import ROOT
from tests.support.events import result, turn
from tests.support.manual import examples
from tests.support.processes import eventually, worker
from tests.support.stages import TOPICS
from tests.support.stock_client import Outputs, create_topic, produce
from tests.support.topic_changes import Owner, last_words

AGENT, CONSUMER = examples(ROOT / "docs" / "extending.md", "python")
# Asks for a commit in the middle of a chunk, gives it time, and dies there.
DYING = """            if event.id == "7" and __import__("os").environ.get("DIE"):
                [partition.wake() for partition in app.tables.partitions.values()]
                await __import__("asyncio").sleep(2)
                __import__("os")._exit(9)
"""


def failures(numbers):
    return [result(f"c{n}", id=str(n), session=name, is_error=True) for n in numbers for name in "ab"]


def test_an_added_agent_counts_and_sends_once_through_a_crash(kafka, prefix, tmp_path):
    file, owner, topic = tmp_path / "failures.py", Owner(kafka, prefix), f"{prefix}.events"
    loop = "        async for event in events:\n"
    file.write_text(AGENT.replace("tool-failures", f"{prefix}.warnings").replace(loop, loop + DYING))
    env = {"AGENTTALLY_EXTENSION": str(file)}
    create_topic(kafka, topic, partitions=2)
    produce(kafka, topic, failures(range(4)) * 2, keyed=False)
    with worker(tmp_path, kafka, prefix, env=env | {"DIE": "1"}) as dying, Outputs(kafka, prefix) as outputs:
        outputs.wait_for(16)
        produce(kafka, topic, failures(range(4, 9)))
        assert dying.wait() == 9
        with worker(tmp_path, kafka, prefix, env=env) as running:
            outputs.wait_for(26)
            running.stop()
    sent = sorted((record.key(), json.loads(record.value())["failures"]) for record in owner.records("warnings"))
    assert sent == [(name, count) for name in (b"a", b"b") for count in (3, 6, 9)]
    with worker(tmp_path, kafka, prefix) as lacking:
        assert "the agent count_failures, which this worker lacks" in last_words(lacking)


def test_the_consumer_reads_a_compacted_topic(kafka, prefix, tmp_path):
    owner = Owner(kafka, prefix)
    with worker(tmp_path, kafka, prefix), Outputs(kafka, prefix) as outputs:
        owner.set("stats", "segment.ms", "100")
        owner.set("stats", "min.cleanable.dirty.ratio", "0.01")
        sent = 0

        def is_compacted():
            nonlocal sent
            produce(kafka, f"{prefix}.events", [turn(1, 1, session="a")])
            outputs.wait_for(sent := sent + 1)
            return len(owner.records("stats")) < sent  # each turn has written two

        eventually(is_compacted, 120)
    (file := tmp_path / "client.properties").write_text(f"bootstrap.servers={kafka}\n")
    command = [sys.executable, "-c", CONSUMER, file, f"{prefix}.stats"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    assert printed.splitlines() == [
        f"{key} usage: {sent} turns, {sent} in, {sent} out" for key in ("fleet", "session:a")
    ]


def run(tmp_path, *lines):
    """Gives one event to the agents of an extension with these lines, and returns the rows."""
    (file := tmp_path / "own.py").write_text("\n    ".join(["def extend(app):", *lines]))

    async def deliver():
        app = App(SimpleNamespace(job=SimpleNamespace(topics=TOPICS), end=lambda _: None))
        extension, rows = Extension(file, create_topics=False), MemoryRows()
        extension.add_to(app)
        tasks = [asyncio.create_task(agent.fun(agent.stream())) for agent in app.agents.values()]
        await extension.deliver([convert_event(turn(1, 1, session="s"))], rows, Outbox())
        for task in tasks:
            task.cancel()
        return rows

    return asyncio.run(deliver())


def agent(*body):
    head = ["table = app.Table('t')", "@app.agent(app.events)", "async def own(events):"]
    return [*head, "    async for event in events:", *(f"        {line}" for line in body)]


def test_a_table_is_a_mapping(tmp_path):
    body = ["table.update(a=None, b=[2], c=3)", "del table['b']", "table['seen'] = [dict(table), 'b' in table]"]
    assert run(tmp_path, *agent(*body))[b'["added","t","seen"]'] == b'[[{"a":null,"c":3},false]]'


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["app.agent(app.topic('other'))"], "line 2: an agent reads app.events"),
        (["app.agent(app.events, concurrency=2)"], "takes no options"),
        (["app.agent(app.events)(print)"], "is an `async def`"),
        ([f"app.topic('{TOPICS.stats.name}')"], "the workers' own topics"),
        (["app.Table('t').tumbling(10)"], "no windows"),
        (["app.GlobalTable('t')"], "app.GlobalTable cannot work"),
        (["app.Table('t')['a'] = 1"], "only an agent can use the table t"),
        (["("], "SyntaxError"),
        (agent("events.group_by(len)"), "line 6: an agent's stream can only be looped over"),
        (agent("table[1] = 1"), "a key must be text"),
        (agent("table['a'] = 'x' * 10**6"), "must fit in"),
        (agent("table['a'] = object()"), "objects of type object is unsupported"),
        (agent("table['a']"), "line 6: KeyError"),
        (agent("await own.send(value=1)"), "nothing can be sent"),
        (agent("break"), "the agent own has left its loop"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(tmp_path, lines, words):
    with pytest.raises(Failure) as refused:
        run(tmp_path, *lines)
    assert words in str(refused.value)
    assert "\n" not in str(refused.value)
