"""Records wait in memory for a query, which must not be able to tell."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pytest

from streams.errors import Failure
from streams.kafka.batch import Batch
from streams.serve.api.queries import empty_fleet
from streams.serve.read_model import held, tables
from streams.serve.read_model.schemas import NotReady
from streams.serve.read_model.store import Store
from tests.support.stored_outputs import Fetched, session_record, usage_slice
from tests.support.unreadable_records import ALERT


def give(store, feed, pairs):
    start = store.offsets.get((feed, 0), 0)
    records = [Fetched(start + n, key.encode(), json.dumps(value).encode()) for n, (key, value) in enumerate(pairs)]
    end = start + len(records)
    return store.write([((feed, 0), Batch(start, end, end, [[record] for record in records]))])


def slices(db):
    return dict(db.execute("SELECT session, turns FROM slices").fetchall())


def stored(store):
    """What the file holds, without the write that a query begins with."""
    with store._reader() as db:
        db.execute("USE tally")
        return slices(db), json.loads(db.execute("SELECT offsets FROM state").fetchall()[0][0])


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path, "g", ())) as store:
        yield store


def test_records_are_stored_for_a_query_or_once_they_are_old(store, monkeypatch):
    give(store, "usage", [usage_slice("a", turns=1), usage_slice("a", turns=2)])
    store.look_after()
    assert stored(store) == ({}, [])
    monkeypatch.setattr(held, "LONGEST_SECONDS", 0)
    assert store.read(slices) == {"a": 2}
    give(store, "usage", [usage_slice("b")])
    store.look_after()
    assert stored(store) == ({"a": 2, "b": 1}, [[["usage", 0], 3]])


@pytest.mark.parametrize(("limit", "size"), [("MOST_RECORDS", 2), ("MOST_BYTES", 600)])
def test_a_large_batch_is_stored_in_parts_each_with_its_offset(store, monkeypatch, limit, size):
    monkeypatch.setattr(held, limit, size)
    monkeypatch.setattr("streams.kafka.batch._BLOCK_BYTES", 0)
    give(store, "usage", [usage_slice(name) for name in "abc"])
    assert stored(store) == ({"a": 1, "b": 1}, [[["usage", 0], 2]])


def test_each_query_sees_all_that_came_before_it_while_others_write(store):
    rng, turns, asked = random.Random(1), {}, []
    with ThreadPoolExecutor(3) as threads:
        for number in range(1, 25):
            turns[name := rng.choice("abcd")] = number
            give(store, "usage", [usage_slice(name, turns=number)])
            asked.append((dict(turns), threads.submit(store.read, slices)))
            if number % 6 == 0:
                asked[-3][1].result()
    for before, answer in asked:
        assert all(answer.result()[name] >= number for name, number in before.items())
    assert store.read(slices) == turns


def test_news_need_no_write(store):
    fleets = [empty_fleet("g").model_dump(mode="json") | {"events": count} for count in (1, 2)]
    sessions = [session_record(name, turns=turns) for turns, name in enumerate("aba", 1)]
    news = give(store, "stats", [*(("fleet", fleet) for fleet in fleets), *sessions, ("fleet", "rubbish")])
    changed = [json.loads(record) for record in news.sessions()]
    assert json.loads(news.fleet)["events"] == 2
    assert [(record["session"], record["stats"]["turns"]) for record in changed] == [("b", 2), ("a", 3)]
    assert [json.loads(alert)["id"] for alert in give(store, "alerts", [("k", ALERT)] * 2).alerts()] == [ALERT["id"]]
    assert stored(store) == ({}, [])


def test_no_query_is_answered_without_the_records_of_a_write_that_failed(tmp_path, monkeypatch):
    def run_out(*_):
        raise duckdb.OutOfMemoryException("out of memory")

    with closing(Store(tmp_path, "g", ())) as store:
        give(store, "usage", [usage_slice("a")])
        assert store.read(slices) == {"a": 1}
        give(store, "usage", [usage_slice("b")])
        with monkeypatch.context() as patch, pytest.raises(NotReady):
            patch.setitem(tables.FEEDS, "usage", run_out)
            store.read(slices)
        give(store, "usage", [usage_slice("c")])
        with pytest.raises(NotReady):
            store.read(slices)
        with pytest.raises(Failure, match="out of memory"):
            store.look_after()
        assert not store.is_sound()
    with closing(Store(tmp_path, "g", ())) as store:
        assert (store.read(slices), store.offsets) == ({"a": 1}, {("usage", 0): 1})
