"""The worker's rate on each shape of traffic, against plain events: python -m tests.benchmarks.shapes [--live]"""

import argparse
import time

from tests.benchmarks import traffic
from tests.benchmarks.bench import Bench, broker, cpu_seconds, peak_megabytes

LIVE_RATE = LIVE_SESSIONS = 10_000
LIBRDKAFKA = {"partitioner": "consistent_random"}
SHAPES = {
    "plain": ({}, {}),
    "times as RFC 3339": ({"rfc_3339": True}, {}),
    "strings as content": ({"text": "Done."}, {}),
    "unknown block types": ({"block": {"type": "citation", "page": 3}}, {}),
    "a shipper's events": ({"shipped": True}, LIBRDKAFKA),
    "forwarded": ({}, LIBRDKAFKA),
    "200,000 live sessions": ({"live": 200_000}, {}),
    "one hot session": ({"live": 1, "turns": 10**9}, {}),
    "500 tools": ({"tools": [f"tool_{number}" for number in range(500)]}, {}),
}


def key(event):
    return event["id"].removesuffix("#result") if event.get("unique") else event["session"]


def rate(kafka, count, shape, producer, workers=1):
    """Events for each second of the workers' CPU and of the clock, start-up apart, and the peak megabytes."""
    with Bench(kafka) as bench:
        started = [bench.start_worker() for _ in range(workers)]
        bench.send(traffic.events(1000, live=100, seed=0))
        bench.catch_up()
        time.sleep(3 if workers > 1 else 0)  # for the group to share out the partitions
        records = [(key(event), traffic.encoded(event)) for event in traffic.events(count, **shape)]
        with bench.held():
            bench.send(records, **producer)
        before = sum(map(cpu_seconds, started))
        seconds = bench.catch_up()
        return count / (sum(map(cpu_seconds, started)) - before), count / seconds, max(map(peak_megabytes, started))


def live_rate(kafka, count, shape, producer, workers=1):
    """The same for a steady stream over many sessions, which a backlog has aged. Its first quarter is not measured."""
    events = traffic.events(2 * count, **{"live": LIVE_SESSIONS} | shape)
    records = [(key(event), traffic.encoded(event)) for event in events]
    with Bench(kafka) as bench:
        started = [bench.start_worker() for _ in range(workers)]
        bench.send(records[:count], **producer)
        bench.catch_up()
        marks = []

        def steadily(began):
            for number, record in enumerate(records[count:]):
                if number == count // 4:
                    marks.append((sum(map(cpu_seconds, started)), time.monotonic()))
                if number % 100 == 0:
                    time.sleep(max(0, began + number / LIVE_RATE - time.monotonic()))
                yield record

        bench.send(steadily(time.monotonic()), **producer)
        cpu, seconds = sum(map(cpu_seconds, started)) - marks[0][0], time.monotonic() - marks[0][1]
        bench.catch_up()
        measured = count - count // 4
        return measured / cpu, measured / seconds, max(map(peak_megabytes, started))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=600_000)
    parser.add_argument("--live", action="store_true", help="a steady stream in place of a backlog")
    parser.add_argument("shapes", nargs="*", help="a word of each shape to run beside the plain one; `two` for workers")
    options = parser.parse_args()
    with broker() as bootstrap:
        print("| Shape | Events a CPU-second | Of the plain rate | Events a second | Peak MB |\n|---|--:|--:|--:|--:|")
        plain = None
        for name, arguments in [*SHAPES.items(), ("plain, two workers", ({}, {}, 2))]:
            if plain is None or not options.shapes or any(word in name for word in options.shapes):
                by_cpu, by_clock, peak = (live_rate if options.live else rate)(bootstrap, options.events, *arguments)
                plain = plain or by_cpu
                print(f"| {name} | {by_cpu:,.0f} | {by_cpu / plain:.2f} | {by_clock:,.0f} | {peak:.0f} |", flush=True)
