"""Budgets and delivery on a real broker, with the leader's work run in this process so that its clock can be set."""

import asyncio
import json
import os
import shutil
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest
from aiokafka import errors
from pydantic_core import to_json

from stats.times import DAY
from streams.kafka import admin
from streams.kafka.client import KafkaClient
from streams.kafka.cluster import Cluster
from streams.kafka.outbox import Outbox
from streams.kafka.producer import Producer
from streams.records import AlertRecord
from streams.serve.api.queries import empty_fleet
from streams.serve.notify import alert_delivery, alert_log, budget_checker, messages, recounted
from streams.serve.notify.alert_log import AlertLog
from streams.serve.notify.notifier import Notifier
from streams.serve.notify.silence_checker import SilenceChecker
from streams.serve.notify.target import targets_of
from streams.serve.read_model import ReadModel
from streams.serve.senders.contacts import Contacts
from streams.settings import load_settings
from streams.topics.budgets import BudgetRecord
from streams.topics.generation import Meta, write_meta
from streams.topics.lag import Lag
from streams.topics.names import Topics
from streams.topics.recount import Recount
from streams.topics.shared import Shared
from tests.support.ports import free_port
from tests.support.processes import eventually
from tests.support.receiving import Alertmanager, Receiver
from tests.support.serving import topic_records
from tests.support.stored_outputs import session_record, usage_slice
from tests.support.unreadable_records import BAD_ALERTS, RUBBISH


def spike(name, ended=None, **more):
    now = datetime.now(UTC)
    state = (
        {"state": "firing"} if ended is None else {"state": "resolved", "resolved_at": now - timedelta(minutes=ended)}
    )
    fields = {
        "id": name,
        "kind": "tool_error_spike",
        "started_at": now - timedelta(hours=2),
        "text": name,
        "tool": "a/b",
    }
    return AlertRecord(**fields | state | more)


def hook(receiver, **more):
    return {"kind": "webhook", "url": receiver.url} | more


class Fleet:
    """The output topics, written by hand in the workers' place."""

    def __init__(self, kafka, prefix, folder):
        self._given = {"kafka": kafka, "prefix": prefix, "data_dir": folder}
        self.settings = load_settings(**self._given)
        self.lag = Lag(self.settings)  # set by hand too
        self.topics = topics = Topics.of(self.settings)

        async def begin(client):
            await admin.ensure(client, topics.all, 1, create=True)
            await write_meta(client, topics, Meta(events_topic=topics.events.name, partitions=1))

        self.do(begin)

    def do(self, step):
        async def run():
            async with KafkaClient(Cluster.of(self.settings), [topic.name for topic in self.topics.all]) as client:
                while True:
                    with suppress(errors.KafkaError):  # a new topic's leader takes a moment
                        return await step(client)
                    await asyncio.sleep(0.05)

        return asyncio.run(run())

    def put(self, topic, *pairs):
        async def send(client):
            await admin.ensure(client, [topic], 1, create=True)
            producer, outbox = Producer(client), Outbox(transactional=False)
            for key, value in pairs:
                outbox.to(topic.name, 0).add(key.encode(), value if isinstance(value, bytes) else to_json(value))
            await producer.start()
            await producer.send(outbox)

        self.do(send)

    def raise_alerts(self, *alerts):
        self.put(self.topics.alerts, *((alert.id, alert) for alert in alerts))

    def spend(self, usd, session="s"):
        start = datetime.now(UTC).isoformat()
        self.put(self.topics.usage, usage_slice(session, start, labels={"team": "web"}, micro_usd=usd * 10**6))

    def recount(self):
        self.do(lambda client: Recount(client, self.topics, create=True, say=print).run())

    def alerts(self):
        records = topic_records(self.settings.kafka, self.topics.alerts.name)
        return [AlertRecord.model_validate_json(record.value()) for record in records]

    @contextmanager
    def leader(self, elected=False, **given):
        settings, stop = load_settings(**self._given, **given), threading.Event()
        model = ReadModel(settings)
        silence = SilenceChecker(shared := Shared(settings), Contacts(settings), lambda: True)
        notifier = Notifier(settings, model, self.lag, shared, "http://tally.example", silence)

        async def run():
            jobs = (model.run(), shared.follow(), notifier.run() if elected else notifier.lead())
            tasks = [asyncio.create_task(job) for job in jobs]
            await asyncio.to_thread(stop.wait)
            for task in tasks:
                task.cancel()
            failures.extend(e for e in await asyncio.gather(*tasks, return_exceptions=True) if isinstance(e, Exception))

        failures, thread = [], threading.Thread(target=lambda: asyncio.run(run()))
        thread.start()
        try:
            yield notifier
        finally:
            stop.set()
            thread.join()
            assert not failures


def settled(notifier):
    """Until all that was sent has been noted, so that stopping repeats nothing."""
    eventually(lambda: not any(target.counts["waiting"] for target in notifier._targets))


@pytest.fixture
def fleet(kafka, prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(budget_checker, "rest_between_checks", lambda _: asyncio.sleep(0.05))
    monkeypatch.setattr(alert_delivery, "_LONGEST_PAUSE", 0.2)
    return Fleet(kafka, prefix, tmp_path)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def test_a_target_that_was_down_gets_what_it_missed_and_holds_up_no_other(fleet, receiver, caplog):
    port = free_port()
    notify = [{"kind": "webhook", "url": f"http://user:hidden@127.0.0.1:{port}/hidden"}, hook(receiver)]
    fleet.raise_alerts(spike("before", ended=1), spike("a"))
    with fleet.leader(notify=notify) as notifier:
        eventually(lambda: receiver.heard == [("a", "firing")] and "cannot connect" in caplog.text)
        eventually(lambda: not notifier._targets[1].counts["waiting"])
    # Compaction has left only the last record of the second.
    fleet.raise_alerts(spike("a", ended=0), spike("b", ended=0), spike("unseen", ended=0, history=True), spike("c"))
    with fleet.leader(notify=notify):
        eventually(lambda: receiver.heard[1:] == [("a", "resolved"), ("b", "resolved"), ("c", "firing")])
        with Receiver(port=port) as late:
            eventually(lambda: sorted(late.heard) == receiver.heard)
    assert late.heard.index(("a", "firing")) < late.heard.index(("a", "resolved"))
    assert "hidden" not in caplog.text
    kept = topic_records(fleet.settings.kafka, fleet.topics.deliveries.name)
    assert kept and not any(b"hidden" in record.key() + record.value() for record in kept)


def test_targets_take_their_filters_alerts_spikes_first_and_an_end_goes_where_its_start_went(fleet):
    def fails(team):
        now, figures = datetime.now(UTC).isoformat(), {"micro_usd": 1, "tools": [("a/b", 9, 9, 0)]}
        fleet.put(fleet.topics.usage, usage_slice(team, now, labels={"team": team}, **figures))

    fails("web")
    stuck = [spike(team, kind="session_stuck", session=team) for team in ("web", "data")]
    fleet.raise_alerts(*stuck, spike("outage"))
    with Receiver() as web, Receiver() as data, Receiver() as own:
        others = [hook(data, where="team:data"), hook(own, where=["team:web"], fleet_wide=False)]
        with fleet.leader(notify=[hook(web, where=["team:web"]), *others]) as notifier:
            eventually(lambda: web.heard == [("outage", "firing"), ("web", "firing")] and own.heard)
            assert not data.heard
            fails("data")  # the outage reaches this team later
            eventually(lambda: data.heard == [("outage", "firing"), ("data", "firing")])
            settled(notifier)
        fleet.raise_alerts(*(spike(name, ended=0, kind="session_stuck", session=name) for name in ("web", "data")))
        fleet.raise_alerts(spike("outage", ended=0))
        with fleet.leader(notify=[hook(web, where=["team:data"], alerts=["session_stuck"]), *others]) as notifier:
            eventually(lambda: len(web.heard) == len(data.heard) == 4 and len(own.heard) == 2)
            settled(notifier)
        assert web.heard[2:] == [("outage", "resolved"), ("web", "resolved")]
        assert own.heard == [("web", "firing"), ("web", "resolved")]


def test_an_update_pages_nobody_again_and_keeps_its_labels_but_can_reach_another_team(fleet, receiver):
    narrow, wider = {"where": {"team": "web"}}, {"labels": {"team": "data"}, "update": 1}
    fleet.raise_alerts(spike("a", **narrow))
    with Receiver() as data, Receiver() as manager:
        notify = [hook(receiver), hook(data, where="team:data"), {"kind": "alertmanager", "url": manager.url}]
        with fleet.leader(notify=notify) as notifier:
            eventually(lambda: receiver.heard and manager.taken)
            assert not data.heard
            fleet.raise_alerts(spike("a", **wider))
            eventually(lambda: data.heard)
            settled(notifier)
        fleet.raise_alerts(spike("a", ended=0))
        with fleet.leader(notify=notify):
            eventually(lambda: len(manager.taken) == len(receiver.heard) == len(data.heard) == 2)
    assert receiver.heard == data.heard == [("a", "firing"), ("a", "resolved")]
    began, ended = (json.loads(request.body)[0]["labels"] for request in manager.taken)
    assert began == ended and (ended["where_label"], ended["where_value"]) == ("team", "web")


def test_a_refused_alert_blocks_no_other_and_is_given_up(fleet, monkeypatch):
    monkeypatch.setattr(alert_delivery, "REFUSED_SECONDS", 0)
    monkeypatch.setattr(alert_delivery, "MOST_REFUSALS", 2)
    fleet.raise_alerts(spike("refused"), spike("crashes"), spike("stuck", kind="session_stuck"), spike("fine"))
    with (
        Receiver(lambda body: 400 if b"refused" in body else 500 if b"crashes" in body else 200) as receiver,
        fleet.leader(notify=[hook(receiver, alerts=["tool_error_spike"])]) as notifier,
    ):
        counts = notifier._targets[0].counts
        eventually(lambda: (counts["dropped"], counts["waiting"]) == (1, 1))
        assert receiver.heard == [("fine", "firing")]


def test_a_spike_that_a_recount_raises_under_another_id_pages_once(fleet, receiver):
    notify, again = [hook(receiver)], {"started_at": datetime.now(UTC) - timedelta(hours=1)}
    fleet.raise_alerts(spike("a"), spike("ends", tool="ends"), spike("gone", tool="gone"))
    with fleet.leader(notify=notify) as notifier:
        eventually(lambda: len(receiver.heard) == 3)
        settled(notifier)
    fleet.recount()
    fleet.raise_alerts(spike("a2", **again), spike("ends2", ended=0, tool="ends", history=True, **again))
    with fleet.leader(notify=notify) as notifier:
        eventually(lambda: receiver.heard[3:])
        fleet.raise_alerts(spike("new", tool="gone", started_at=datetime.now(UTC)))
        eventually(lambda: receiver.heard[4:])
        assert receiver.heard[3:] == [("ends", "resolved"), ("new", "firing")]
        settled(notifier)
    fleet.raise_alerts(spike("a2", ended=0, **again), spike("next", **again))
    with fleet.leader(notify=notify) as notifier:
        eventually(lambda: receiver.heard[5:] == [("a", "resolved"), ("next", "firing")])
        settled(notifier)
    assert receiver.alerts[5]["started_at"] == receiver.alerts[0]["started_at"]
    fleet.raise_alerts(spike("last", tool="last"))
    with fleet.leader(notify=notify):
        eventually(lambda: receiver.heard[7:] == [("last", "firing")])


def test_what_a_recount_does_not_raise_again_ends_once_the_workers_have_caught_up(fleet, receiver, monkeypatch):
    monkeypatch.setattr(recounted, "_LOOK_SECONDS", 0.01)
    monkeypatch.setattr(recounted, "_CAUGHT_UP_LOOKS", 3)
    stuck = {"kind": "session_stuck", "session": "s"}
    fleet.raise_alerts(spike("gone"), spike("stuck", **stuck), spike("slow", **stuck))
    fleet.spend(8)
    given = {"budgets": [{"per": "month", "usd": 10}], "notify": [hook(receiver)]}
    with fleet.leader(**given) as notifier:
        eventually(lambda: len(receiver.heard) == 4)
        settled(notifier)
    fleet.recount()
    fleet.lag.events = 1
    with Receiver() as new, fleet.leader(**given | {"notify": [hook(receiver), hook(new)]}) as notifier:
        eventually(lambda: notifier._leads)
        time.sleep(0.3)
        fleet.raise_alerts(spike("slow", **stuck))
        eventually(lambda: new.heard)
        assert len(receiver.heard) == 4
        fleet.lag.events = 0
        eventually(lambda: sorted(receiver.heard[4:]) == [("gone", "resolved"), ("stuck", "resolved")])
        settled(notifier)
        assert new.heard == [("slow", "firing")]
    ending = next(alert for alert in receiver.alerts[4:] if alert["id"] == "stuck")
    assert (ending["resolution"], ending["session"], ending["history"]) == ("recounted", "s", False)
    monkeypatch.setattr(budget_checker, "clock", lambda: alert_log.clock() + 32 * DAY)
    with fleet.leader(**given):
        eventually(lambda: [alert["resolution"] for alert in receiver.alerts[6:]] == ["period_ended"])


def test_the_deliveries_of_the_first_version_are_read_and_their_alerts_end(fleet, receiver, monkeypatch):
    monkeypatch.setattr(recounted, "_CAUGHT_UP_LOOKS", 0)
    (target,) = targets_of(load_settings(prefix=fleet.settings.prefix, notify=[hook(receiver)]), "")
    names, began = ["budget-1-2", "spike-1", "stuck-1", "stuck-2"], "2026-03-01T09:00:00Z"
    told = {"id": "spike-1", "tool": "web", "started_at": began, "generation": "g", "raised_as": "spike-1"}
    fleet.put(
        fleet.topics.deliveries,
        ("targets", {target.fingerprint: dict.fromkeys(target.notify.alerts, 1)}),
        ("generation", ["g", 1]),
        ("spike/spike-1", told | {"is_over": False}),
        (f"{target.fingerprint}/stuck-0", b"resolved"),
        *((f"{target.fingerprint}/{name}", b"firing") for name in names),
    )
    fleet.raise_alerts(spike("stuck-2", kind="session_stuck", session="s"))
    with fleet.leader(notify=[hook(receiver)]) as notifier:
        eventually(lambda: sorted(receiver.heard) == [(name, "resolved") for name in names[:3]])
        settled(notifier)
    assert {alert["kind"] for alert in receiver.alerts} == {"tool_error_spike", "session_stuck", "budget"}
    assert ("web", began) in [(alert["tool"], alert["started_at"]) for alert in receiver.alerts]
    fleet.recount()
    with fleet.leader(notify=[hook(receiver)]):
        eventually(lambda: [(alert["id"], alert["session"]) for alert in receiver.alerts[3:]] == [("stuck-2", "s")])


def test_unreadable_records_hold_up_no_alert(fleet, receiver, caplog):
    keys = ["targets", "generation", "spike/a", "firing/a", "target/a", "other"]
    fleet.put(fleet.topics.deliveries, *((key, value) for key in keys for value in RUBBISH))
    bad = [("bad", value) for value in RUBBISH + BAD_ALERTS]
    fleet.put(fleet.topics.alerts, *bad, ("a", spike("a")))
    with fleet.leader(notify=[hook(receiver)]) as notifier:
        eventually(lambda: receiver.heard, seconds=20)
        fleet.put(fleet.topics.alerts, *bad, ("b", spike("b")))
        eventually(lambda: receiver.heard == [("a", "firing"), ("b", "firing")])
        eventually(lambda: notifier._model.caught_up)
    assert all(f"unreadable records in the {topic} topic" in caplog.text for topic in ("alerts", "deliveries"))


def test_a_socks_proxy_that_cannot_be_used_is_a_failed_attempt(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{free_port()}")
    monkeypatch.setitem(sys.modules, "socksio", None)
    (target,) = targets_of(load_settings(notify=[{"kind": "webhook", "url": "http://hook.invalid"}]), "")
    assert "SOCKS" in asyncio.run(target.send([spike("a")])).reason


def test_the_life_of_budgets(fleet, receiver, monkeypatch):
    team, session = {"label": "team", "per": "month", "usd": 10}, {"per": "session", "usd": 1}
    now = datetime.now(UTC)
    sessions = [("live", now), ("old", now - timedelta(hours=1))]
    fleet.put(fleet.topics.stats, *(session_record(n, last=t.isoformat(), micro_usd=10**6) for n, t in sessions))
    fleet.put(fleet.topics.usage, usage_slice(start="2020-01-01T00:00:00Z", labels={"team": "x"}, micro_usd=10**9))
    fleet.spend(8)

    def heard():
        return [(each["budget"]["value"], each["threshold"], each["resolution"]) for each in receiver.alerts]

    with fleet.leader(budgets=[team, session], notify=[hook(receiver)]) as notifier:
        eventually(lambda: heard() == [("web", 80, None), ("live", 100, None)])
        assert receiver.alerts[0]["text"] == "team web has spent $8.00, which is 80% of its budget of $10.00 a month"
        fleet.spend(3, "another")
        eventually(lambda: heard()[2:] == [("web", 100, None)])
        settled(notifier)
        fleet.recount()
        fleet.spend(11)
        eventually(lambda: [alert.id for alert in fleet.alerts()] == [receiver.alerts[2]["id"]])
    with fleet.leader(budgets=[team | {"usd": 11}], notify=[hook(receiver)]):
        changed = {(*alert, "budget_changed") for alert in [("web", 80), ("web", 100), ("live", 100)]}
        eventually(lambda: set(heard()[3:6]) == changed and heard()[6:] == [("web", 100, None)])
        monkeypatch.setattr(budget_checker, "clock", lambda: alert_log.clock() + 32 * DAY)
        eventually(lambda: heard()[7:] == [("web", 100, "period_ended")])
    assert [alert.state[0] for alert in fleet.alerts()] == list("frrrfr")


def test_removing_the_last_budget_resolves_its_alert(fleet):
    fleet.spend(2)
    with fleet.leader(budgets=[{"per": "month", "usd": 1}]):
        eventually(fleet.alerts)
    with fleet.leader(elected=True):
        eventually(lambda: [alert.resolution for alert in fleet.alerts()] == [None, "budget_changed"])


def test_a_server_that_started_with_no_budget_checks_the_first_that_is_stored(fleet):
    fleet.spend(2)
    with fleet.leader(elected=True) as notifier:
        eventually(lambda: notifier._model.caught_up and notifier._shared.is_loaded)
        asyncio.run(Shared(fleet.settings).write(BudgetRecord(name="a", per="month", usd=1)))
        eventually(lambda: [alert.threshold for alert in fleet.alerts()] == [100])


def test_of_two_that_think_they_lead_only_the_later_can_write(fleet):
    async def both(client):
        earlier, later = AlertLog(client, fleet.topics), AlertLog(client, fleet.topics)
        await earlier.open({}, create=True)
        await earlier.write([spike("a")])
        await later.open({}, create=True)
        with pytest.raises(errors.KafkaError):
            await earlier.write([spike("b")])
        return later.ids

    assert fleet.do(both) == {"a"}
    assert [alert.id for alert in fleet.alerts()] == ["a"]


def test_a_real_alertmanager_shows_keeps_and_clears_an_alert(fleet, tmp_path, monkeypatch):
    if not (program := shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")):
        pytest.skip("Alertmanager is not installed")
    monkeypatch.setattr(alert_delivery, "REPEAT_SECONDS", 0.5)
    monkeypatch.setattr(messages, "_EXPIRY", timedelta(seconds=4))
    with ExitStack() as running:
        manager = running.enter_context(Alertmanager(tmp_path / "manager", program))
        running.enter_context(fleet.leader(notify=[{"kind": "alertmanager", "url": manager.url}]))
        fleet.raise_alerts(spike("a"))
        (shown,) = eventually(manager.active)
        assert (shown["labels"]["alertname"], shown["labels"]["tool"]) == ("tool_error_spike", "a/b")
        assert shown["generatorURL"].startswith("http://tally.example/#/tools/a%2Fb?incident=a&from=")
        time.sleep(4.5)
        eventually(lambda: [each["fingerprint"] for each in manager.active()] == [shown["fingerprint"]], 5)
        monkeypatch.setattr(messages, "_EXPIRY", timedelta(hours=1))  # so only the resolved record can clear it
        eventually(lambda: datetime.fromisoformat(manager.active()[0]["endsAt"]).timestamp() > time.time() + 600)
        fleet.raise_alerts(spike("a", ended=0))
        eventually(lambda: not manager.active())


@pytest.mark.parametrize("per", ["month", "session"])
def test_a_budget_alert_ends_when_a_correction_takes_its_spend_back_and_can_fire_again(fleet, monkeypatch, per):
    monkeypatch.setattr(budget_checker, "FALLEN_SECONDS", 0.2)
    now = datetime.now(UTC).isoformat()

    def spend(usd, corrections):
        total = empty_fleet(None).model_copy(update={"corrections": corrections})
        fleet.put(fleet.topics.stats, session_record("s", now, micro_usd=usd * 10**6), ("fleet", total))
        fleet.put(fleet.topics.usage, usage_slice("s", now, micro_usd=usd * 10**6))

    def told(count):
        eventually(lambda: len(fleet.alerts()) == count)
        return fleet.alerts()[-1]

    with fleet.leader(budgets=[{"per": per, "usd": 100}]):
        spend(500, 0)
        first = told(1)
        spend(5, 1)
        ended = told(2)
        assert (ended.id, ended.state, ended.resolution) == (first.id, "resolved", "corrected")
        spend(500, 2)
        again = told(3)
        assert (again.state, again.threshold, again.id != first.id) == ("firing", 100, True)
