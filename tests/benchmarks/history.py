"""Times `up` from its start until a history of transcripts is in the page's figures: python -m tests.benchmarks.history

`--beside FOLDER` also runs the source in that folder, such as an older version's.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

import streams
from tests.benchmarks.transcripts import write_history
from tests.support.ports import free_port
from tests.support.processes import Running, eventually

OWN = Path(streams.__file__).parents[1]  # which may be the compiled product


def calls_in(history):
    """Each call's result is its last line, so the history is whole once all results are."""
    return sum(file.read_bytes().count(b'"type":"tool_result"') for file in history.rglob("*.jsonl"))


def cpu_seconds(process):
    """Of Python and of the JVM. A process that has ended is in its parent's figures."""
    seconds = {False: 0, True: 0}
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds[member.name() == "java"] += sum(member.cpu_times()[:4])
    return seconds.values()


def run(source, history, calls):
    port = free_port()
    with tempfile.TemporaryDirectory() as name, httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:

        def whole():
            with suppress(httpx.TransportError):
                fleet = http.get("/v1/fleet").json()
                if fleet.get("events", 0) >= 3 * calls:  # a turn, a call and a result
                    return http.get("/v1/usage").json().get("total") == fleet["stats"] and fleet["stats"]
            return None

        flags = ["--data-dir", Path(name, "data"), "--kafka-port", free_port(), "--listen", f"127.0.0.1:{port}"]
        command, began = [sys.executable, "-P", "-m", "streams.cli"], time.monotonic()
        env = os.environ | {"PYTHONPATH": str(source)}
        with Running(Path(name), "up", history, *flags, command=command, env=env) as up:
            stats = eventually(whole, 3000, pause=0.25)
            seconds, (python, jvm) = time.monotonic() - began, cpu_seconds(psutil.Process(up.process.pid))
            up.stop()
    assert stats["turns"] == sum(tool["calls"] for tool in stats["tools"]) == calls
    print(f"| {source} | {seconds:.1f} | {python:.1f} | {jvm:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--beside", type=Path, action="append", default=[])
    parser.add_argument("--keep", type=Path, help="a folder for the history, which is used as it is if it exists")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not (history := options.keep or Path(scratch, "history")).exists():
            write_history(history, options.megabytes * 10**6)
        print(f"{(calls := calls_in(history)):,} turns\n")
        print("| Source | Seconds | Python's CPU | The JVM's |\n|---|--:|--:|--:|")
        for source in (OWN, *options.beside):
            run(source, history, calls)


if __name__ == "__main__":
    main()
