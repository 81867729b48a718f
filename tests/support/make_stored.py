"""Keeps what this version stores, as a new archive: python -m tests.support.make_stored NAME

An archive is the embedded broker's log after part of a sample fleet, with all of the sample's events beside it. Its
sessions have sealed rows and calls that are still open, its last events are only in the journal, and some deltas have
not yet reached the fleet stage.
"""

import json
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from streams.kafka.embedded import EmbeddedKafka
from tests.support import DATA
from tests.support.fleet_sample import PRICE_FILE, sample
from tests.support.ports import free_port
from tests.support.processes import eventually, worker
from tests.support.stock_client import Outputs, create_topic, produce
from tests.support.topic_changes import Owner

PREFIX = "agenttally"
# A worker that has no fleet stage, and saves no session after its first commit.
UNFINISHED = """
import sys
from stats.sessions.partition import session_cache
from streams import cli
from streams.worker import fleet_stage, session_stage
fleet_stage.FleetStage.fold = None
session_cache._FEWEST_LIVE_SESSIONS, session_cache._MOST_LIVE_EVENTS_EACH = 1, 10**9
session_stage._SIGNALS_MS = session_stage._QUIET_MS = 10**9
sys.exit(cli.main())
"""


def make(archive, folder):
    events = sample(7, sessions=12, long_sessions=1, forks=2)
    cut, end = len(events) * 7 // 10, len(events) * 8 // 10
    counted, pending, unsent = events[:cut], events[cut:end], events[end:]
    (folder / "events.json").write_text(json.dumps({"stored": counted + pending, "unsent": unsent}))
    prices = folder / "prices.toml"
    prices.write_text(PRICE_FILE)
    with EmbeddedKafka(folder / "kafka", free_port()) as broker:
        kafka, owner = broker.bootstrap, Owner(broker.bootstrap, PREFIX)
        create_topic(kafka, f"{PREFIX}.events", 2)
        produce(kafka, f"{PREFIX}.events", counted)
        with worker(folder, kafka, PREFIX, "--prices", prices) as running, Outputs(kafka, PREFIX) as outputs:
            outputs.wait_for(len(counted))
            running.stop()
            with worker(folder, kafka, PREFIX, "--prices", prices, command=[sys.executable, "-c", UNFINISHED]) as later:
                for part in (pending[:-20], pending[-20:-10], pending[-10:]):
                    before = len(owner.records("deltas"))
                    produce(kafka, f"{PREFIX}.events", part)
                    eventually(lambda before=before: len(owner.records("deltas")) > before)
                    time.sleep(3)  # for the other partition and the forwards
                later.kill()
        rows = {row.key(): row.value() for row in owner.records("sessions")}
        assert any(key.startswith(b'["journal",') and len(row) > 100 for key, row in rows.items()), "no journal"
    with tarfile.open(archive, "x:xz") as tar:
        for path in ("kafka/log", "events.json", "prices.toml"):
            tar.add(
                folder / path, path, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(DATA / "stored" / f"{sys.argv[1]}.tar.xz", Path(scratch))
