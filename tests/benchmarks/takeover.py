"""How soon a survivor counts the partitions of a killed worker: python -m tests.benchmarks.takeover

Two workers start with empty disks on a long, made-up history. Each restores its share, and then warms its standbys
while it counts a live stream. When all are warm, the one that has the fleet's total is killed.
"""

import argparse
import asyncio
import bisect
import json
import random
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from stats.events.decoder import decode_events
from stats.rows import MemoryRows, encode, sealed_key
from stats.sessions.partition.session_cache import SessionCache
from streams.kafka import producer
from streams.kafka.client import KafkaClient
from streams.kafka.cluster import Cluster
from streams.kafka.outbox import Outbox
from streams.topics.homes import session_home
from streams.worker.engine.table_rows import TableRows
from tests.benchmarks.bench import Bench, broker, peak_megabytes
from tests.support.events import turn
from tests.support.ports import free_port
from tests.support.probes import get, metric
from tests.support.processes import eventually, worker
from tests.support.stock_client import connection
from tests.support.topic_changes import Owner

PARTITIONS = 4
TARGET_SECONDS, PAUSE_SECONDS = 15, 2
TICK_SECONDS = 0.1
SESSIONS_IN_A_COMMIT = 1000


def event(session, id):
    return json.dumps(turn(1200, 80, session=session, id=id, model="sample-large")).encode()


class Counters(MemoryRows):
    """In place of a cache. It keeps only the small rows that number the bundles."""

    def write(self, rows, _offset):
        self.update(row for row in rows if row[1].isdigit())


def write_history(kafka, prefix, sessions, ids_each, partition):
    """Each session has one turn folded and saved as a worker does it. Its other ids are sealed copies of that one."""

    async def write():
        names = [name for n in range(sessions) if session_home(name := f"session-{n}", PARTITIONS) == partition]
        rows, ids = TableRows(Counters()), [f"old-{number}" for number in range(1, ids_each)]
        async with KafkaClient(Cluster(kafka), [f"{prefix}.sessions"]) as client:
            await (writer := producer.Producer(client)).start()
            for first in range(0, len(names), SESSIONS_IN_A_COMMIT):
                cache, outbox = SessionCache(None, rows), Outbox(transactional=False)
                for name in names[first : first + SESSIONS_IN_A_COMMIT]:
                    session, (oldest,) = cache.touch(name), decode_events([event(name, "old-0")])
                    cache.add([(session, oldest, int(time.time() * 1000))])
                    seen, session.has_sealed_ids = encode(session.recall("old-0", rows)), True
                    for id in ids:
                        rows.seal(sealed_key("id", name, id), seen)
                cache.cut()
                cache.take_unpublished()
                cache.checkpoint()
                rows.cut(outbox.to(f"{prefix}.sessions", partition))
                rows.committed(0)
                await writer.send(outbox)

    asyncio.run(write())


class Stream:
    """Live events over all the sessions, and in each tick one for a probe session of each partition.

    A tenth of the live events repeat an old id, so a survivor that lacked rows would count too many.
    """

    def __init__(self, bench, sessions, ids_each, rate):
        self.bench, self._sessions, self._ids_each, self._rate = bench, sessions, ids_each, rate
        names = [f"probe-{number}" for number in range(100)]
        self._probes = [next(n for n in names if session_home(n, PARTITIONS) == home) for home in range(PARTITIONS)]
        self.ticks, self.totals = [], []  # when each was sent, and how many events had been by its end
        self.counted = {place: [] for place in (*range(PARTITIONS), "fleet")}  # when each tick was seen counted there
        self.repeats, self.is_sending, self.is_reading = 0, True, True
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._send, self._read)]
        for thread in self._threads:
            thread.start()

    def close(self):
        self.is_sending = self.is_reading = False
        for thread in self._threads:
            thread.join()

    def _send(self):
        sender, rng = Producer(connection(self.bench.kafka, partitioner="murmur2_random")), random.Random(1)
        while self.is_sending:
            names = [f"session-{rng.randrange(self._sessions)}" for _ in range(int(self._rate * TICK_SECONDS))]
            self.totals.append(self.bench.sent + len(names) + PARTITIONS)
            self.ticks.append(time.monotonic())
            for name in names + self._probes:
                is_repeat = name not in self._probes and rng.random() < 0.1
                id = f"old-{rng.randrange(self._ids_each)}" if is_repeat else f"new-{self.bench.sent}"
                sender.produce(f"{self.bench.prefix}.events", event(name, id), name)
                self.bench.sent, self.repeats = self.bench.sent + 1, self.repeats + is_repeat
            sender.flush()
            time.sleep(max(0, self.ticks[-1] + TICK_SECONDS - time.monotonic()))

    def _read(self):
        config = {"group.id": "probes", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        places = {f"session:{name}".encode(): home for home, name in enumerate(self._probes)} | {b"fleet": "fleet"}
        with closing(Consumer(connection(self.bench.kafka, **config))) as consumer:
            stats = f"{self.bench.prefix}.stats"
            consumer.assign([TopicPartition(stats, number, OFFSET_BEGINNING) for number in range(PARTITIONS)])
            while self.is_reading:
                for message in consumer.consume(1000, 0.02):
                    if (place := places.get(message.key())) is not None:
                        record, seen = json.loads(message.value()), self.counted[place]
                        ticks = record["events"] + record["duplicates"]
                        ticks = bisect.bisect_right(self.totals, ticks) if place == "fleet" else ticks
                        seen += [time.monotonic()] * (ticks - len(seen))

    def wait_for_next_tick(self, seconds):
        """Until a tick that is sent from now on is counted everywhere. Returns its number."""
        tick = len(self.ticks)
        eventually(lambda: all(len(seen) > tick for seen in self.counted.values()), seconds)
        return tick

    def longest_wait(self, places, first, last):
        return max(self.counted[place][tick] - self.ticks[tick] for place in places for tick in range(first, last + 1))


def owned(address, topic):
    return [n for n in range(PARTITIONS) if metric(address, "lag", topic=topic, partition=str(n)) is not None]


def measure(kafka, sessions, ids_each, rate):
    """Prints the figures, and returns whether they meet the targets."""
    with Bench(kafka, PARTITIONS) as bench:
        began = time.monotonic()
        Owner(kafka, bench.prefix).prepare()
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(partial(write_history, kafka, bench.prefix, sessions, ids_each), range(PARTITIONS)))
        print(f"{sessions * ids_each:,} ids in {sessions:,} sessions were written in {time.monotonic() - began:.0f} s")

        began, addresses = time.monotonic(), [f"127.0.0.1:{free_port()}" for _ in range(2)]
        for address in addresses:
            flags = ["--prices", bench.folder / "prices.toml", "--listen", address]
            bench.workers.append(worker(bench.folder, kafka, bench.prefix, *flags))
        eventually(lambda: sum(metric(at, "partitions", state="open") or 0 for at in addresses) > PARTITIONS, 600, 0.5)
        print(f"With no cache, every partition was open after {time.monotonic() - began:.0f} s")

        def is_settled():
            states = [(len(owned(at, f"{bench.prefix}.events")), get(at, "/readyz")[0]) for at in addresses]
            warm = sum(metric(at, "standbys", state="warm") for at in addresses)
            return states == [(PARTITIONS // 2, 200)] * 2 and warm == PARTITIONS + 1

        with closing(Stream(bench, sessions, ids_each, rate)) as stream:
            first = stream.wait_for_next_tick(60)
            eventually(is_settled, 600, 1)
            print(f"Every standby was warm after {time.monotonic() - began:.0f} s")
            time.sleep(5)
            warm = stream.wait_for_next_tick(60)

            victim = next(n for n, at in enumerate(addresses) if owned(at, f"{bench.prefix}.deltas"))
            healthy = owned(addresses[1 - victim], f"{bench.prefix}.events")
            bench.workers[victim].kill()
            killed = time.monotonic()
            after = stream.wait_for_next_tick(600)
            takeover = max(seen[after] for seen in stream.counted.values()) - killed
            time.sleep(3)
            last = stream.wait_for_next_tick(60)
        bench.catch_up(60)
        assert bench.fleet["duplicates"] == stream.repeats, "old ids were counted again"

        warming, taking = stream.longest_wait(range(PARTITIONS), first, warm), stream.longest_wait(healthy, warm, last)
        print(f"The longest wait of an event while standbys warmed: {warming:.2f} s")
        print(f"The survivor counted everything again {takeover:.1f} s after the kill (target {TARGET_SECONDS} s)")
        print(f"The longest wait in its own partitions meanwhile: {taking:.2f} s")
        print(f"Its peak memory: {peak_megabytes(bench.workers[1 - victim]):.0f} MB. The total is exact.")
        return takeover <= TARGET_SECONDS and max(warming, taking) <= PAUSE_SECONDS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=200_000)
    parser.add_argument("--ids-each", type=int, default=100)
    parser.add_argument("--rate", type=int, default=500, help="live events a second")
    options = parser.parse_args()
    with broker(flushes=False) as kafka:
        sys.exit(0 if measure(kafka, options.sessions, options.ids_each, options.rate) else "A target was missed.")
