"""Time and memory with more sessions than memory, and with a very long one: python -m tests.benchmarks.scale"""

import argparse
import signal

from tests.benchmarks.bench import Bench, broker, cpu_seconds, peak_megabytes

USAGE = {"input_tokens": 1200, "output_tokens": 80, "cache_read_tokens": 1000}


def turn(session, number):
    call = {"type": "tool_call", "id": f"call-{number}", "name": ("read", "bash", "edit")[number % 3]}
    event = {"session": session, "id": f"turn-{number}", "role": "assistant", "model": "sample-large"}
    return event | {"usage": USAGE, "content": [call]}


def result(session, number, is_error=False):
    event = {"session": session, "id": f"result-{number}", "role": "tool_result", "tool_call_id": f"call-{number}"}
    return event | {"is_error": is_error, "output_bytes": 100}


def many_sessions(kafka, count):
    with Bench(kafka) as bench:
        names = [f"session-{number:012}" for number in range(count)]
        bench.send(event for name in names for event in (turn(name, 0), result(name, 0), turn(name, 1)))
        running = bench.start_worker()
        seconds = bench.catch_up()
        cpu, peak = cpu_seconds(running), peak_megabytes(running)
        restarts = []
        for errors, how in enumerate((signal.SIGTERM, signal.SIGKILL), 1):
            running.stop(how)
            # The oldest sessions, some in each partition, get the results that they have been waiting for.
            bench.send(result(name, 1, is_error=True) for name in names[20 * (errors - 1) : 20 * errors])
            running = bench.start_worker()
            restarts.append(bench.catch_up())
            assert (bench.fleet["sessions"], bench.fleet["stats"]["tool_errors"]) == (count, 20 * errors)
        print(f"| {count:,} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} | {restarts[0]:.1f} | {restarts[1]:.1f} |")


def long_session(kafka):
    def cost(events):
        before, sent = cpu_seconds(running), bench.sent
        with bench.held():
            bench.send(events)
        bench.catch_up()
        return (cpu_seconds(running) - before) / (bench.sent - sent) * 1e6

    def steps(names, numbers):
        return (make(name, number) for name in names for number in numbers for make in (turn, result))

    with Bench(kafka) as bench:
        running, short = bench.start_worker(), [f"short-{number}" for number in range(200)]
        bench.send(steps(short, range(300)))
        bench.catch_up()
        early = cost(steps(short, range(300, 700)))
        bench.send(steps(["long"], range(460_000)))
        bench.catch_up()
        late = cost(steps(["long"], range(460_000, 540_000)))
    print(f"\nCPU for each event: {early:.1f} µs around a session's thousandth, {late:.1f} µs around its millionth")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", nargs="*", type=int, default=[100_000, 1_000_000])
    sizes = parser.parse_args().sessions
    with broker() as bootstrap:
        print("| Sessions | Seconds | CPU seconds | Peak MB | Restart after SIGTERM, s | After kill -9, s |")
        print("|--:|--:|--:|--:|--:|--:|")
        for size in sizes:
            many_sessions(bootstrap, size)
        long_session(bootstrap)
