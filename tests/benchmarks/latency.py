"""From sending to the fleet's record, and the worker's CPU, at steady rates: python -m tests.benchmarks.latency"""

import argparse
import itertools
import statistics
import time
from collections import deque

from confluent_kafka import Producer

from streams.topics.homes import session_home
from tests.benchmarks import traffic
from tests.benchmarks.bench import Bench, broker, cpu_seconds
from tests.benchmarks.shapes import key as key_of
from tests.support.stock_client import connection

TICK = 0.01


def measure(bench, running, partitions, rate, seconds, shape):
    """A probe is a call of its partition's own tool, so the fleet's count of that tool says which have arrived."""
    names = (f"probe-{number}" for number in itertools.count())
    homes = [next(name for name in names if session_home(name, partitions) == home) for home in range(partitions)]
    counted = {tool["name"]: tool["calls"] for tool in bench.fleet["stats"]["tools"]}
    under_way, waits = {home: deque() for home in homes}, []
    records = [(key_of(event), traffic.encoded(event)) for event in traffic.events(rate * seconds, seed=rate, **shape)]
    config = {"linger.ms": 5, "compression.type": "lz4", "partitioner": "consistent" if shape["shipped"] else "murmur2"}
    producer = Producer(connection(bench.kafka, **config))
    producer.list_topics(topic := f"{bench.prefix}.events", timeout=10)
    began, cpu, sent = time.monotonic(), cpu_seconds(running), 0
    while sent < len(records) or any(under_way.values()) or time.monotonic() < began + seconds:
        due = min(len(records), int((time.monotonic() - began) * rate))
        for number in range(sent, due):
            key, value = records[number]
            if number % max(1, rate // 100) == 0:
                name = homes[number // max(1, rate // 100) % partitions]
                call = {"type": "tool_call", "id": f"{rate}-{number}", "name": name}
                probe = {"session": name, "role": "assistant", "content": [call]}
                probe |= {"id": call["id"], "unique": True} if shape["shipped"] else {}
                key, value = key_of(probe), traffic.encoded(probe)
                under_way[name].append(began + number / rate)
            producer.produce(topic, value, key)
        sent = due
        producer.poll(0)  # or its queue fills with delivery reports
        bench.handled(TICK)
        for tool in bench.fleet["stats"]["tools"]:
            if (name := tool["name"]) in under_way:
                waits += [
                    time.monotonic() - under_way[name].popleft() for _ in range(tool["calls"] - counted.get(name, 0))
                ]
                counted[name] = tool["calls"]
    share = (cpu_seconds(running) - cpu) / (time.monotonic() - began)
    bench.sent += sent
    bench.catch_up()
    cuts = [f"{statistics.quantiles(waits, n=100)[cut] * 1000:.0f}" if waits else "" for cut in (49, 98)]
    print(f"| {rate:,} | {cuts[0]} | {cuts[1]} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", action="store_true", help="a cluster's defaults: 12 partitions, and no flushes")
    parser.add_argument("--partitions", type=int)
    parser.add_argument("--seconds", type=int, default=15)
    parser.add_argument("--sessions", type=int, default=2000, help="live at a time")
    parser.add_argument("--shipped", action="store_true", help="a shipper's events, most of which are forwarded")
    options = parser.parse_args()
    partitions = options.partitions or (12 if options.cluster else 4)
    shape = {"live": options.sessions, "shipped": options.shipped}
    with broker(flushes=not options.cluster) as bootstrap, Bench(bootstrap, partitions) as bench:
        worker = bench.start_worker()
        bench.send(traffic.events(50_000, seed=0))  # so that the broker's code is compiled
        bench.catch_up()
        print("| Events a second | Median, ms | p99, ms | The worker's share of a core |\n|--:|--:|--:|--:|")
        for events_a_second in (10_000, 1_000, 100, 0):
            measure(bench, worker, partitions, events_a_second, options.seconds, shape)
