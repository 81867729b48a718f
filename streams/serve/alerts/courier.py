"""Tells one target each alert that it is owed, at least once."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress

from stats.alert import HISTORY_AFTER
from stats.times import epoch_ms
from streams.clock import clock
from streams.records import AlertRecord
from streams.serve.alerts.journal import BACKLOG, Journal
from streams.serve.alerts.target import Setback, Target

REPEAT_SECONDS = 60  # Alertmanager resolves what it does not hear of again
# A refusal is often a proxy's, while the receiver behind it is away, so it is not final at once.
REFUSED_SECONDS, MOST_REFUSALS = 60, 60

_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.5, 20, 600
_BATCH = 100

log = logging.getLogger(__name__)


class Courier:
    def __init__(self, target: Target, journal: Journal) -> None:
        self._target, self._journal, self._news = target, journal, asyncio.Event()
        self._retry_at: dict[str, float] = {}
        self._refusals: Counter[str] = Counter()
        self._pause, self._trouble = _FIRST_PAUSE, ""
        journal.listeners.append(self._news)

    async def run(self) -> None:
        repeated = time.monotonic() - REPEAT_SECONDS
        try:
            while True:
                self._news.clear()
                if self._target.notify.kind == "alertmanager" and time.monotonic() - repeated >= REPEAT_SECONDS:
                    began = time.monotonic()
                    repeated = began if await self._repeat() else repeated
                owed = [due for alert in self._journal.recent.values() if (due := self._owed(alert))]
                self._target.counts["waiting"] = len(owed)
                # One that has failed goes to the back, so that it holds up no other.
                first = min(owed, key=lambda alert: self._retry_at.get(alert.id, 0), default=None)
                if first and self._retry_at.get(first.id, 0) <= time.monotonic():
                    await self._deliver(first)
                else:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), 1)
        finally:
            self._target.counts["waiting"] = 0

    def _told(self, alert: AlertRecord) -> str | None:
        return self._journal.deliveries.told.get(alert.id, {}).get(self._target.fingerprint)

    def _owed(self, alert: AlertRecord) -> AlertRecord | None:
        told, since = self._told(alert), self._journal.deliveries.since[self._target.fingerprint].get(alert.kind)
        if since is None or told in (alert.state, "resolved"):
            return None
        if told is None and alert.id in self._journal.missing:
            return None  # it may be long over
        if alert.resolved_at is None or told == "firing":
            return alert
        ended, now = epoch_ms(alert.resolved_at), clock()
        if alert.history or ended < max(since, now - BACKLOG):
            return None
        # It missed the whole incident. What is long over is reported, but no longer as firing.
        return self._journal.firings.get(alert.id, alert) if now - ended <= HISTORY_AFTER else alert

    async def _deliver(self, alert: AlertRecord) -> None:
        setback = await self._target.send([alert])
        if setback:
            self._refusals[alert.id] += setback.refused
            self._retry_at[alert.id] = time.monotonic() + REFUSED_SECONDS * setback.refused
        if not setback or self._refusals[alert.id] >= MOST_REFUSALS:
            if setback:
                log.error("gave up sending the alert %s to %s: %s", alert.id, self._target.name, setback.reason)
                self._target.counts["dropped"] += 1
            await self._journal.note_told(self._target.fingerprint, alert)
            self._retry_at.pop(alert.id, None)
            self._refusals.pop(alert.id, None)
        await self._rest(setback)

    async def _repeat(self) -> bool:
        kinds = self._target.notify.alerts
        firing = [
            alert
            for alert in self._journal.recent.values()
            if alert.state == "firing" == self._told(alert) and alert.kind in kinds
        ]
        for start in range(0, len(firing), _BATCH):
            await self._rest(setback := await self._target.send(firing[start : start + _BATCH]))
            if setback and not setback.refused:
                return False
        return True

    async def _rest(self, setback: Setback | None) -> None:
        """An outage is logged when it begins and when it ends."""
        trouble, before = setback.reason if setback else "", self._trouble
        self._trouble = trouble
        if not setback:
            self._pause = _FIRST_PAUSE
            if before:
                log.warning("%s takes alerts again", self._target.name)
            return
        if trouble != before:
            log.warning("cannot send alerts to %s, and will try again: %s", self._target.name, trouble)
        pause = _FIRST_PAUSE if setback.refused else self._pause
        self._pause = min(2 * pause, _LONGEST_PAUSE)
        await asyncio.sleep(max(pause, min(setback.retry_after, _LONGEST_RETRY_AFTER)))
