"""The time of each thing that users call: python -m tests.benchmarks.interfaces"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import msgspec
import psutil

from stats import AgentMessage, session_stats
from stats.events.decoder import convert_event
from stats.fleet.delta import Delta
from stats.prices import PriceList
from stats.rows import MemoryRows, encode
from stats.sessions.corrections.policy import Policy
from stats.sessions.fold import Fold
from stats.sessions.partition.session_cache import SessionCache
from stats.sessions.session import new_session
from streams import Client
from streams.clock import clock
from streams.kafka.outbox import Outbox
from streams.settings import Settings
from streams.topics.generation import Meta
from streams.topics.names import Topics
from streams.worker.engine.changelog import FORMAT
from streams.worker.engine.stage import Job
from streams.worker.fleet_stage import FleetStage
from tests.benchmarks import traffic
from tests.benchmarks.bench import cpu_seconds
from tests.support.ports import free_port
from tests.support.processes import COMMAND, Running, eventually
from tests.support.stages import commit

PRICES = PriceList()


def seconds(action, runs=5):
    def once():
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(runs))


def in_memory():
    dicts = list(traffic.events(50_000, live=1, turns=10**9))
    models, structs = [AgentMessage.model_validate(event) for event in dicts], list(map(convert_event, dicts))

    def fold_alone():
        session = new_session("")
        Fold(PRICES, MemoryRows()).add([(session, event, event.time) for event in structs])

    yield "The fold alone", f"{seconds(fold_alone) / len(dicts) * 1e6:.1f} µs an event"
    for name, messages in (("`AgentMessage`s", models), ("dicts", dicts)):
        each = seconds(lambda: session_stats(messages, PRICES)) / len(messages)  # noqa: B023
        yield f"`session_stats` on a list of {name}", f"{each * 1e6:.1f} µs an event"


def fleet_stage():
    """A delta as one of 12 partitions makes it, ten times a second, at 10,000 events a second."""
    cache, records = SessionCache(PRICES, MemoryRows(), 2**30), []
    for number, event in enumerate(map(convert_event, traffic.events(160_000, live=170)), 1):
        cache.fold.add([(cache.touch(event.session), event, event.time)])
        if number % 80 == 0:
            commit(cache)
            records += [_Record(FORMAT + encode(piece)) for piece in Delta.pieces(cache.take_delta(clock()))]

    def fold():
        job = Job(
            Topics.of(Settings()), Meta(events_topic="events", partitions=12), SimpleNamespace(current=Policy(PRICES))
        )
        FleetStage(job, 0, MemoryRows()).fold("deltas", records, Outbox())

    yield "A delta of 80 events in the fleet stage", f"{seconds(fold) / len(records) * 1e6:.0f} µs"


class _Record(msgspec.Struct):
    value: bytes


def command_line():
    run = lambda: subprocess.run([*COMMAND, "--help"], check=True, stdout=subprocess.DEVNULL)  # noqa: E731
    yield "`agenttally --help`", f"{seconds(run) * 1000:.0f} ms"


def running_up(folder):
    listen, kafka_port = f"127.0.0.1:{free_port()}", free_port()
    began, url = time.monotonic(), f"http://{listen}"
    (transcripts := folder / "transcripts").mkdir()
    flags = [transcripts, "--listen", listen, "--kafka-port", kafka_port, "--data-dir", folder / "data"]
    with Running(folder, "up", *flags) as up, httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        eventually(lambda: "Server" in up.stderr and http.get("/readyz").is_success, pause=0.1)
        yield "`up` to a ready page, on a new folder", f"{time.monotonic() - began:.1f} s"

        time.sleep(15)
        before = cpu_seconds(up)
        time.sleep(20)
        process = psutil.Process(up.process.pid)
        megabytes = sum(member.memory_info().rss for member in (process, *process.children(recursive=True))) / 1e6
        yield "All of `up`, idle", f"{(cpu_seconds(up) - before) / 20:.1%} of a core, {megabytes:.0f} MB"

        # On a prefix that no worker counts, so that the server is alone.
        listen, lines = f"127.0.0.1:{free_port()}", list(map(traffic.encoded, traffic.events(300_000)))
        flags = ["--kafka", f"127.0.0.1:{kafka_port}", "--prefix", "posted", "--listen", listen]
        with Running(folder, "serve", *flags, "--data-dir", folder / "served") as serve:
            eventually(lambda: "Server" in serve.stderr and http.post(f"http://{listen}/v1/events", json=[]).is_success)
            began, before = time.monotonic(), cpu_seconds(serve)
            for start in range(0, len(lines), 5000):
                http.post(
                    f"http://{listen}/v1/events", content=b"\n".join(lines[start : start + 5000])
                ).raise_for_status()
            by_clock, by_cpu = len(lines) / (time.monotonic() - began), len(lines) / (cpu_seconds(serve) - before)
            yield "`POST /v1/events`, 5,000 at a time", f"{by_clock:,.0f} events a second; {by_cpu:,.0f} a CPU-second"

            with Client(f"http://{listen}") as client:
                events = iter(list(traffic.events(2000)))
                each = seconds(lambda: client.record("session", next(events)), runs=2000)
            yield "`Client.record`, in the caller's thread", f"{each * 1e6:.0f} µs"
        up.stop()


if __name__ == "__main__":
    print("| What | Measured |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for part in (in_memory(), fleet_stage(), command_line(), running_up(Path(scratch))):
            for what, measured in part:
                print(f"| {what} | {measured} |", file=sys.stdout, flush=True)
