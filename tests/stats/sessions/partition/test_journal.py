"""Commits that store only their events lose nothing, wherever the worker crashes."""

import random

import pytest

from stats.alerts.alerting import Alerting
from stats.prices import PriceList
from stats.rows import key_prefix
from stats.sessions.corrections.policy import Policy
from stats.sessions.partition import journal, session_cache
from stats.sessions.partition.journal import Journal
from streams.worker import session_stage
from tests.support import fleet_sample, naive
from tests.support.events import call, result, turn
from tests.support.stages import NOW, Stages


@pytest.fixture(autouse=True)
def every_cut_is_live(monkeypatch):
    monkeypatch.setattr("stats.sessions.partition.session_cache._FEWEST_LIVE_SESSIONS", 1)


def journal_length(run):
    journal = Journal(run.rows[0])
    return journal.end - journal.start


@pytest.mark.parametrize("threshold", [1, 512])
@pytest.mark.parametrize("seed", range(6))
def test_crashes_between_checkpoints_end_equal_to_the_naive_count(seed, threshold, monkeypatch):
    monkeypatch.setattr(journal, "_MOST_ENTRIES", 32)  # so that their rows are used again
    monkeypatch.setattr("stats.sessions.session.RECENT_IDS", threshold)
    monkeypatch.setattr("stats.sessions.session.RECENT_UNPAIRED", threshold)
    rng, events = random.Random(seed), fleet_sample.sample(seed, sessions=6, long_sessions=0, forks=0)
    run, recovered = Stages(room=10**9), 0
    for start in range(0, len(events), 5):
        run.fold(events[start : start + 5])
        run.cut()
        run.now += rng.choice([100, 100, 100, 3000])
        if rng.random() < 0.3:
            recovered += journal_length(run)
            run.restart()
    run.drain()
    expected = naive.count(events, fleet_sample.PRICES)
    assert (run.sessions, run.fleet.model_dump()) == (expected.sessions, expected.stats)
    assert (run.total.sessions, run.total.events) == (len(expected.sessions), expected.events)
    assert recovered > 0 == journal_length(run)


def test_the_journal_is_folded_again_at_its_own_prices():
    def policy(rate, revision):
        return Policy(PriceList.from_toml(f"[models.m]\ninput = {rate}\noutput = 0", defaults=False), revision)

    run, event = Stages(room=10**9, policy=policy(1, 0)), turn(100, model="m", time=NOW)
    for _ in range(3):
        run.fold([event])
        run.cut()
    assert journal_length(run) == 2
    run.source.current = policy(7, 1)
    run.restart()
    assert run.opening_steps == [2]  # so that it does not hold up the worker's other partitions
    run.send([event])
    assert run.sessions["s"].stats["cost"] == run.total.stats["cost"] == {"micro_usd": 1000, "unpriced_turns": 0}


def steady_traffic(run, sessions, commits):
    """Each commit has a turn of every session. Returns the most sessions that one saved, and the longest journal."""
    saved = longest = 0
    for _ in range(commits):
        before = dict(run.rows[0].scan(key_prefix("session")))
        run.fold([turn(100, session=f"s{number}", model="m", time=NOW) for number in range(sessions)])
        run.cut()
        run.now += 4000
        changed = sum(before.get(key, row) != row for key, row in run.rows[0].scan(key_prefix("session")))
        saved, longest = max(saved, changed), max(longest, journal_length(run))
    return saved, longest


def test_sessions_are_saved_a_few_at_a_time_and_the_journal_stays_short():
    run = Stages(room=10**9)
    assert steady_traffic(run, sessions=32, commits=50) == (2, 15)
    kept = [row for _, row in run.rows[0].scan(key_prefix("journal")) if b"s31" in row]
    assert len(kept) == 15


def test_more_are_saved_at_a_time_when_the_journal_would_fill_up(monkeypatch):
    monkeypatch.setattr(session_cache, "MOST_EVENTS", 32 * 8)
    assert steady_traffic(Stages(room=10**9), sessions=32, commits=30) == (7, 4)


@pytest.mark.parametrize("sessions", [1, 32])
def test_a_new_owner_folds_only_what_each_row_lacks_at_rates_that_dropped_entries_looked_up(sessions):
    run = Stages(room=10**9, prices=PriceList.from_toml("[models.m]\ninput = 1\noutput = 0", defaults=False))
    steady_traffic(run, sessions, commits=20)
    run.fold([turn(100, session=f"s{number}", model="m", time=NOW) for number in range(sessions)])
    run.now -= 3999
    run.cut()
    assert Journal(run.rows[0]).start > 1
    run.restart()
    run.send([turn(100, session=f"s{number}", model="m", time=NOW) for number in range(sessions)])
    assert {(each.stats["turns"], each.stats["cost"]["micro_usd"]) for each in run.sessions.values()} == {(22, 2200)}


def test_a_lull_publishes_the_slices_and_does_not_save_all_sessions_at_once(monkeypatch):
    monkeypatch.setattr(session_cache, "_MOST_SAVED_IN_A_LULL", 10)
    run = Stages(room=10**9)
    for _ in range(2):
        run.fold([turn(session=f"s{number}") for number in range(32)])
        run.cut()
    run.cut()
    assert [held["stats"]["turns"] for held in run.slices] == [2] * 32
    assert len(run.stages[0]._cache.in_use()) == 30


@pytest.mark.parametrize("crash_after", range(1, 9))
def test_a_crowded_partition_reports_signals_on_time_and_slices_less_often(crash_after, monkeypatch):
    heard, turns = [], []
    monkeypatch.setattr(Alerting, "add", lambda _, delta, now: heard.extend(delta.counts))
    monkeypatch.setattr(session_stage, "_SESSIONS_TO_SKIP", 10)
    run = Stages(room=10**9)
    for number in range(1, 9):
        run.fold([turn(session=f"s{each}", time=NOW) for each in range(32)])
        run.cut()
        run.now += 4000
        assert sum(counts.numbers[0] for counts in heard if counts.kind == "requests") == 32 * number
        turns += {held["stats"]["turns"] for held in run.slices}
        if number == crash_after:
            assert turns == [1, 1, 1, 4, 4, 4, 7, 7][:number]
            run.restart()
    run.drain()
    assert [held["stats"]["turns"] for held in run.slices] == [8] * 32


def test_a_busy_partition_commits_half_as_often_unless_events_are_forwarded(monkeypatch):
    monkeypatch.setattr(session_stage, "clock", lambda: NOW)
    run, names = Stages(room=10**9, partitions=2), [f"s{number}" for number in range(10)]
    for _ in range(2):
        run.fold([turn(session=name) for name in names])
        run.cut()
    assert [stage.commit_gap() for stage in run.stages] == [0.25, 0.25]
    for batch in ([turn(session=name, id=name * 2, unique=True) for name in names], []):
        run.fold([*batch, *(turn(session=name) for name in names)])
        run.cut()
    assert [(stage._cache.has_unsaved, stage.commit_gap()) for stage in run.stages] == [(True, 0.125)] * 2


def test_a_partition_with_forwards_skips_no_slices(monkeypatch):
    monkeypatch.setattr(session_stage, "_SESSIONS_TO_SKIP", 1)
    run = Stages(room=10**9, partitions=2)
    for number in range(1, 5):
        run.fold([turn(session=f"s{each}", id=f"{each}-{number}", unique=True) for each in range(32)])
        run.cut()
        run.now += 4000
        assert all(stage.is_whole() for stage in run.stages)


def test_the_journal_holds_no_content():
    run = Stages(room=10**9)
    for _ in range(2):
        blocks = [
            {"type": "text", "text": "SECRET"},
            {"type": "tool_call", "id": "c", "name": "t", "arguments": "SECRET"},
        ]
        run.fold(
            [
                turn(content=blocks) | {"output": "SECRET"},
                {"role": "tool_result", "tool_call_id": "c", "output": "SECRET"},
            ]
        )
        run.fold([{"role": "user", "content": "SECRET", "output": "SECRET"}])
        run.cut()
    assert journal_length(run) == 1
    assert not any(b"SECRET" in row for row in run.rows[0].values())


@pytest.mark.parametrize("crash_after", range(1, 9))
def test_alerting_hears_of_each_result_once_though_slices_go_out_between_checkpoints(crash_after, monkeypatch):
    heard = []
    monkeypatch.setattr(Alerting, "add", lambda _, delta, now: heard.extend(delta.counts))
    run = Stages(room=10**9)
    for number in range(1, 10):
        run.fold([call(str(number), "t", time=NOW), result(str(number), time=NOW)])
        run.cut()
        run.now += 1500
        if number == crash_after:
            assert Journal(run.rows[0]).end == number - 1
            run.restart()
    run.drain()
    assert sum(counts.numbers[0] for counts in heard if counts.kind == "tool") == 9


def test_sessions_in_the_journal_share_the_room_with_those_that_rest():
    run, names = Stages(room=10_000), [f"s{number}" for number in range(20)]
    for batch in (names[:10], names[10:]):
        run.fold([turn(session=name) for name in batch])
        run.cut()
    assert journal_length(run) == 1
    kept = [name for name in names if run.stages[0]._cache.find(name)]
    assert 10 < len(kept) < 20
    assert kept == names[-len(kept) :]


@pytest.mark.parametrize(("later", "is_due"), [(100, False), (400, True), (-3_600_000, True)])
def test_slices_are_due_after_a_quiet_or_when_the_clock_is_set_back(later, is_due, monkeypatch):
    run = Stages([turn()], room=10**9)
    run.fold([turn()])
    run.cut()
    monkeypatch.setattr(session_stage, "clock", lambda: NOW + later)
    assert (run.stages[0].is_whole(), run.stages[0].step(run)) == (False, is_due)
