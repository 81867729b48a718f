"""The fold as the worker runs it, in batches and through saved rows, against the naive count and at its limits."""

import json
import random
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stats import SessionStats, aggregate, session_stats
from stats.events.decoder import decode_event
from stats.fleet.total import Fleet
from stats.rows import encode
from stats.sessions.meter import Meter
from stats.structs import output_struct
from streams.records import FleetRecord, RejectRecord, SessionRecord, SliceRecord
from tests.support import fleet_sample, naive
from tests.support.events import PRICES, call, result, turn
from tests.support.stages import NOW, Stages

LARGEST_ROW = 16_500_000


def split(events, rng, longest):
    start = 0
    while start < len(events):
        yield events[start : (start := start + rng.randint(1, longest))]


def agrees(run, events):
    expected = naive.count(events, fleet_sample.PRICES)
    assert run.sessions == expected.sessions
    assert run.fleet.model_dump() == expected.stats
    assert (run.total.sessions, run.total.events) == (len(expected.sessions), expected.events)
    assert run.total.duplicates == expected.duplicates
    for session in run.sessions.values():
        slices = aggregate(map(SessionStats.model_validate, session.slices.values()))
        assert slices.model_dump() == session.stats | {"last_input_tokens": None}
    assert aggregate(SessionStats(**session.stats) for session in run.sessions.values()) == run.fleet


def seal_past(patch, threshold):
    patch.setattr("stats.sessions.session.RECENT_IDS", threshold)
    patch.setattr("stats.sessions.session.RECENT_UNPAIRED", threshold)


@pytest.mark.parametrize("room", [0, 5_000, 10**9])
@pytest.mark.parametrize("threshold", [1, 2, 512])
@pytest.mark.parametrize("longest", [1, 40, 10_000])
def test_any_split_equals_the_naive_count(monkeypatch, room, threshold, longest):
    seal_past(monkeypatch, threshold)
    seed = room + threshold + longest
    events = fleet_sample.sample(seed, sessions=5, long_sessions=0, forks=0)
    agrees(Stages(*split(events, random.Random(seed), longest), room=room), events)


@pytest.mark.parametrize(("turns", "stays"), [(3, True), (40, False)])
def test_a_session_leaves_memory_after_a_long_run_and_goes_on_from_its_row(turns, stays):
    events = [turn(1, id=str(number), session="s", time=NOW) for number in range(turns)]
    run = Stages(events, room=10**9)
    assert bool(run.stages[0]._cache.find("s")) == stays
    run.fold([*events, turn(1, id="new")])
    run.cut()
    assert (run.sessions["s"].events, run.sessions["s"].duplicates) == (turns + 1, turns)


def test_long_sessions_are_sealed_and_stay_exact():
    events = fleet_sample.sample(1, sessions=0, long_sessions=1, forks=0)
    run = Stages(*split(events, random.Random(1), 100))
    agrees(run, events)
    session = run.stages[0]._cache.touch("long-0")
    assert session.has_sealed_ids and session.open_calls.sealed and session.waiting_results.sealed
    assert session_stats(events, PRICES).model_dump() == run.sessions["long-0"].stats


few = st.sampled_from("abc")
crowded = st.builds(
    lambda message, event_id, second: message | {"session": "s", "id": event_id, "time": fleet_sample.clock(second)},
    st.builds(call, few, few)
    | st.builds(result, few, st.text("x", max_size=9), is_error=st.booleans())
    | st.builds(
        lambda output, model: {"role": "assistant", "usage": {"input_tokens": 3, "output_tokens": output}} | model,
        st.integers(0, 9),
        st.sampled_from([{}, *({"model": model} for model in fleet_sample.MODELS)]),
    ),
    few | st.uuids().map(str),
    st.integers(0, 3000),
)


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(st.lists(st.lists(crowded, max_size=6), min_size=3, max_size=12), st.integers(0, 2))
def test_reused_ids_pair_alike_whatever_is_sealed(batches, threshold):
    events = [event for batch in batches for event in batch]
    with pytest.MonkeyPatch.context() as patch:
        seal_past(patch, threshold)
        agrees(Stages(*batches), events)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("partitions", [2, 5])
def test_partitions_that_overtake_each_other_end_with_the_same_figures(seed, partitions):
    rng, events = random.Random(seed), fleet_sample.sample(seed, sessions=3, long_sessions=0, forks=2)
    run, expected = (
        Stages(*split(events, rng, 30), partitions=partitions, rng=rng),
        naive.count(events, fleet_sample.PRICES),
    )
    assert run.fleet.model_dump() == expected.stats
    assert (run.total.events, run.total.duplicates) == (expected.events, expected.duplicates)
    sessions = run.sessions
    assert naive.add_up([session.stats for session in sessions.values()]) == expected.stats
    for name in sessions.keys() - {name for name in sessions if name.startswith("fork-")}:
        assert (sessions[name].stats, sessions[name].slices) == (
            expected.sessions[name].stats,
            expected.sessions[name].slices,
        )


@pytest.mark.parametrize("seed", range(8))
def test_unique_events_in_any_order_give_the_same_figures(seed):
    rng, events = random.Random(seed), fleet_sample.sample(seed, sessions=0, long_sessions=0, forks=2)
    expected = naive.count(events, fleet_sample.PRICES)
    rng.shuffle(events)
    run, meter = Stages(*split(events, rng, 30)), Meter(PRICES)
    assert run.fleet.model_dump() == expected.stats
    assert (run.total.events, run.total.duplicates) == (expected.events, expected.duplicates)
    for name in ("solo-0", "solo-1"):
        assert run.sessions[name].stats == expected.sessions[name].stats
        assert run.sessions[name].slices == expected.sessions[name].slices
    in_order = {name: session.stats for name, session in naive.count(events, fleet_sample.PRICES).sessions.items()}
    meter.fold((decode_event(json.dumps(event).encode()) for event in events), NOW)
    assert {name: stats.model_dump() for name, stats in meter.sessions().items()} == in_order
    assert {name: session.stats for name, session in run.sessions.items()} == in_order


def test_the_latest_turn_sets_the_model_though_it_follows_a_late_one_that_is_spelled_alike():
    turns = [("a", 5), ("b", 1), ("b", 9)]
    run = Stages([turn(1, model=model, time=NOW + at, id=f"t{at}", unique=True) for model, at in turns])
    assert run.sessions["s"].model == "b"


@pytest.mark.parametrize("step", [1, -1])
def test_a_unique_call_and_its_result_meet_whichever_comes_first(step):
    pair = [
        call("c", "t", id="c", session="a", unique=True),
        result("c", "xy", id="c#result", session="b", unique=True),
    ]
    run = Stages(*([event] for event in pair[::step] * 2))
    assert list(run.sessions) == [pair[::step][0]["session"]]
    assert (run.fleet.tools[0].calls, run.fleet.tools[0].result_bytes, run.total.duplicates) == (1, 2, 2)


@pytest.mark.parametrize("seed", range(10))
def test_aggregate_is_associative_and_commutative(seed):
    events = fleet_sample.sample(seed, sessions=8, steps=3, long_sessions=0, forks=0)
    plain = [session.stats for session in naive.count(events, fleet_sample.PRICES).sessions.values()]
    rng, members = random.Random(seed), [SessionStats(**stats) for stats in plain]
    while len(members) > 1:
        rng.shuffle(members)
        members[:2] = [aggregate(members[:2])]
    assert members[0].model_dump() == naive.add_up(plain)


def test_a_session_tallies_tools_past_2000_as_other():
    calls = [call(str(n), f"t{n}", time=n) for n in range(2002)]
    run = Stages(calls[:1500], calls[1500:], [call("x", "t0"), call("y", "new"), result("2001", "abc")])
    tools = run.sessions["s"].stats["tools"]
    assert [tuple(tool.values()) for tool in tools[:2]] == [("(other)", 3, 0, 3), ("t0", 2, 0, 0)]
    assert {tool["name"] for tool in tools[1:]} == {f"t{n}" for n in range(2000)}


def test_the_fleet_lists_its_200_most_called_tools():
    rng = random.Random(0)
    names = [f"t{n}" for n in range(2400)] + [f"t{rng.randrange(2400)}" for _ in range(3000)]
    events = [call("c", name, session=f"s{n % 7}") for n, name in enumerate(names)]
    run = Stages(*split(events, rng, 1200))
    whole = aggregate(SessionStats(**session.stats) for session in run.sessions.values()).tools
    other, *listed = run.fleet.tools
    assert listed == whole[:200]
    assert (other.name, other.calls) == ("(other)", sum(tool.calls for tool in whole[200:]))


def test_past_32_labels_new_names_are_ignored_and_the_event_counts():
    full = {f"k{n}": "v" for n in range(32)}
    first = [turn(labels=full), turn(labels={"new": "v", "k0": "changed"})]
    session = Stages(first).sessions["s"]
    assert (session.labels, session.stats["turns"]) == (full | {"k0": "changed"}, 2)
    labels = Stages(first, [turn(labels={"new": "v", "k1": None})]).sessions["s"].labels
    assert labels.keys() == full.keys() - {"k1"} | {"new"}


def test_sums_pass_64_bits():
    run = Stages([turn(1, 1, model="sample-large")])
    session = run.stages[0]._cache.touch("s")
    for tally in (session.total, *(held.tally for held in session.slices.values()), run.stages[0]._cache.delta.tally):
        tally.input_tokens += 2**70
        tally.micro_usd += 2**70
    run.stages[0]._cache.delta.events += 1  # or no delta is sent
    run.cut()
    run.fold([turn(10**12, id="a")])
    run.cut()
    for stats in (SessionStats(**run.sessions["s"].stats), Fleet(run.fleet_rows).total.tally.stats()):
        assert (stats.input_tokens, stats.cost.micro_usd) == (2**70 + 10**12 + 1, 2**70 + 3 * 10**12 + 18)
        assert SessionStats.model_validate_json(stats.model_dump_json()) == stats


def test_the_largest_rows_and_deltas_fit_in_a_record():
    def wide(n):  # JSON takes six bytes for each of these characters
        return f"{n:012b}".translate({48: 1, 49: 2}).rjust(512, "\3")

    own = {"session": wide(0), "model": wide(0), "provider": wide(0)}
    batch = [turn(labels={wide(n): wide(n) for n in range(32)}, **own)]
    batch += [turn(10**12, 10**12, id=wide(n), time=900, **own) for n in range(512)]
    for quarter in range(2):  # every tool is in the current slice, and in the sum of the sealed ones
        for n in range(2001):
            batch += [call("c", wide(n), time=900 * quarter, **own), result("c", output_bytes=10**12, **own)]
    batch += [call(wide(n), wide(n), time=900, **own) for n in range(64)]
    batch += [result(wide(64 + n), **own) for n in range(64)]
    batch += [call("c", wide(2001 + n), session="b") for n in range(2000)]
    batch += [call("c", "\4" + wide(n)[1:], session="c") for n in range(2000)]
    run = Stages(batch)
    assert 14_000_000 < max(map(len, run.rows[0].values())) < LARGEST_ROW
    assert 6_000_000 < run.largest_delta < LARGEST_ROW
    assert max(map(len, run.fleet_rows.values())) < LARGEST_ROW


@pytest.mark.parametrize("model", [SessionRecord, FleetRecord, SliceRecord, RejectRecord])
@pytest.mark.parametrize("priced", [True, False])
def test_output_structs_encode_as_the_models_do(model, priced):
    run = Stages([turn(5, 1, model="sample-large" if priced else None), call("c", 'é"\n')] if priced else [])
    tally, time = Fleet(run.fleet_rows).total.tally, datetime(2026, 1, 2, 3, 4, 5, 120_000 * priced, tzinfo=UTC)
    known = {"labels": {"é": "\0"} if priced else {}, "model": "m" if priced else None}
    known |= dict.fromkeys(["provider", "tier"], known["model"]) | dict.fromkeys(["basis", "micro_usd_by_kind"])
    known |= dict.fromkeys(["uncounted", "error_kinds", "prompts", "cold_turns"])
    known |= {"start": time, "first_time": time, "last_time": time if priced or model is SessionRecord else None}
    fields = {
        name: known.get(name, "×" if field.annotation is str else 2**70 * priced)
        for name, field in model.model_fields.items()
        if name != "kind"
    }
    quick, checked = (
        fields | ({"stats": stats} if "stats" in fields else {}) for stats in (tally.figures(), tally.stats())
    )
    assert encode(output_struct(model)(**quick)) == model(**checked).model_dump_json().encode()


@given(st.integers(0, 1000))
def test_minutes_add_up_to_the_fleet_however_the_events_are_split(seed):
    events, now = (
        fleet_sample.sample(seed, sessions=5, long_sessions=0, forks=1),
        int(fleet_sample.START.timestamp() * 1000),
    )
    whole, parts = Stages(events, now=now), Stages(*split(events, random.Random(seed), 40), now=now)
    assert aggregate(whole.minutes.values()) == whole.fleet == parts.fleet
    assert parts.minutes == whole.minutes


def test_a_result_is_in_the_minute_of_its_own_time_and_old_events_are_in_none():
    at = [NOW + 60_000 * n for n in range(4)]
    early, late = result("a", is_error=True, time=at[0]), result("b", output_bytes=7, time=at[3])
    old = turn(time=NOW - 25 * 3_600_000)
    run = Stages([early, call("a", "read", time=at[1]), call("b", "read", time=at[1]), old], [late])
    tools = {start: [tuple(tool.model_dump().values()) for tool in stats.tools] for start, stats in run.minutes.items()}
    assert tools == {at[0]: [("read", 0, 1, 0)], at[1]: [("read", 2, 0, 0)], at[3]: [("read", 0, 0, 7)]}
    assert (run.fleet.turns, aggregate(run.minutes.values()).turns) == (1, 0)


def test_a_minute_lists_200_tools_and_loses_no_call():
    calls = [call("c", f"{session}-{n}", session=session, time=NOW) for session in "abc" for n in range(1500)]
    (minute,) = Stages(calls[:10], calls[10:]).minutes.values()
    assert (len(minute.tools), sum(tool.calls for tool in minute.tools)) == (201, 4500)


def test_now_may_have_a_fraction_as_a_clock_gives_it():
    events = [turn(1000, model="sample-large")]
    assert session_stats(events, PRICES, now=NOW + 0.5) == session_stats(events, PRICES, now=NOW)
