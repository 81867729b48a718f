"""Records that someone else wrote to the output topics: the server skips them, and serves the rest."""

import json
from contextlib import closing

import pytest

from streams.kafka.batch import Batch
from streams.serve.read_model.store import Store
from tests.support.stored_outputs import Fetched, session_record, stats, usage_slice
from tests.support.unreadable_records import ALERT, BAD_ALERTS, RUBBISH, WHEN

SOUND = {
    "stats": ("sessions", session_record("s")[1]),
    "usage": ("slices", usage_slice()[1]),
    "minutes": ("minutes", {"start": WHEN, "stats": stats()}),
    "alerts": ("alerts", ALERT),
    "rejects": ("rejects", {"topic": "t", "partition": 0, "offset": 0, "reason": "r"}),
}


def fetched(feed, pairs):
    records = [Fetched(offset, key, value) for offset, (key, value) in enumerate(pairs)]
    return [((feed, 0), Batch(0, len(records), len(records), [records]))]


@pytest.mark.parametrize("feed", SOUND)
def test_the_read_model_skips_them_with_one_warning(feed, tmp_path, caplog):
    table, record = SOUND[feed]
    bad = [(key, value) for key in (b"k", b"fleet", None) for value in RUBBISH + BAD_ALERTS]
    with closing(Store(tmp_path, "g", ())) as store:
        store.write(fetched(feed, [(b"k", json.dumps(record, indent=1).encode()), (b"k", None), *bad]))
        assert store.read(lambda db: db.execute(f"SELECT count(*) FROM {table}").fetchall()) == [(1,)]
        assert (store.fleet, store.offsets) == (None, {(feed, 0): len(bad) + 2})
    assert caplog.messages == [f"skipped 27 unreadable records in partition 0 of the {feed} topic, from offset 2"]
