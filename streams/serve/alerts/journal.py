"""The leading server's view of the alerts and of what each target has been told, and its writes to both."""

import asyncio
import json
from collections.abc import Collection, Sequence

from aiokafka import TopicPartition

from stats.times import DAY, epoch_ms
from streams.clock import clock
from streams.kafka import admin
from streams.kafka.client import Client
from streams.kafka.generation import read_meta
from streams.kafka.producer import Outbox, Producer
from streams.kafka.reader import END, START, Batch, log_offset, read
from streams.kafka.topics import Topics
from streams.records import AlertRecord
from streams.serve.alerts.told_spikes import ToldSpike, ToldSpikes

BACKLOG = DAY  # a target is not told of an incident that it missed, and that ended longer ago

_ROSTER, _GENERATION, _SPIKE = b"targets", b"generation", b"spike/"
_LAST_COMMIT_SECONDS = 2


class NoGeneration(Exception):
    """No worker has run yet, or a recount has begun."""


class Journal:
    """After any error, throw it away."""

    def __init__(self, client: Client, topics: Topics) -> None:
        self.generation: str | None = None
        self.ids: set[str] = set()  # all that the topic holds
        self.recent: dict[str, AlertRecord] = {}  # the newest record of those that a target may yet be told of
        self.firings: dict[str, AlertRecord] = {}  # their firing records, unless compaction came first
        self.told: dict[str, dict[str, str]] = {}  # by alert and target, the last state that it took
        self.since: dict[str, dict[str, int]] = {}  # by target and kind of alert, when it was first configured
        self.listeners: list[asyncio.Event] = []
        self._client, self._topics = client, topics
        self._alerts = TopicPartition(topics.alerts.name, 0)
        self._producer, self._turn = Producer(client, topics.notifier_id), asyncio.Lock()
        self._offset, self._spikes = 0, ToldSpikes()

    async def open(self, targets: dict[str, Collection[str]], *, create: bool) -> None:
        """Fences the last leader before it reads, so nothing is written that this one has not seen."""
        client, topics = self._client, self._topics
        if await admin.missing(client, [topics.meta, topics.alerts]):
            raise NoGeneration
        await self._check_generation()
        await self._producer.start()
        if targets:
            await admin.ensure(client, [topics.deliveries], 1, create=create)
            for batch in await self._read_all(TopicPartition(topics.deliveries.name, 0)):
                self._load_deliveries(batch)
            self.since = {
                target: {kind: self.since.get(target, {}).get(kind, clock()) for kind in kinds}
                for target, kinds in targets.items()
            }
            if self._spikes.generation != self.generation:
                self._spikes.generation, self._spikes.generation_since = self.generation, clock()
            await self._commit(self._with_roster())
        for batch in await self._read_all(self._alerts):
            self._take(batch)
        await self._check_generation()

    async def follow(self) -> None:
        while True:
            batch = await read(self._client, self._alerts, self._offset, wait_ms=2000)
            await self._client.refresh()
            await self._check_generation()
            self._take(batch)

    async def write(self, alerts: Sequence[AlertRecord]) -> None:
        if alerts:
            outbox = Outbox()
            for alert in alerts:
                outbox.to(*self._alerts).add(alert.id.encode(), alert.model_dump_json().encode())
            await self._check_generation()
            await self._commit(outbox)
            self._note(alerts)

    async def note_told(self, target: str, alert: AlertRecord) -> None:
        outbox = self._with_roster()
        outbox.to(self._topics.deliveries.name, 0).add(f"{target}/{alert.id}".encode(), alert.state.encode())
        if alert.kind == "tool_error_spike":
            spike = self._spikes.note(alert).model_dump_json().encode()
            outbox.to(self._topics.deliveries.name, 0).add(_SPIKE + alert.id.encode(), spike)
        await self._commit(outbox)
        self.told.setdefault(alert.id, {})[target] = alert.state

    def _with_roster(self) -> Outbox:
        """It is written each time, so that it does not expire."""
        outbox = Outbox()
        outbox.to(self._topics.deliveries.name, 0).add(_ROSTER, json.dumps(self.since).encode())
        generation = json.dumps([self._spikes.generation, self._spikes.generation_since]).encode()
        outbox.to(self._topics.deliveries.name, 0).add(_GENERATION, generation)
        return outbox

    async def _commit(self, outbox: Outbox) -> None:
        async with self._turn:
            commit = asyncio.create_task(self._producer.commit(outbox))
            try:
                await asyncio.shield(commit)
            finally:  # a transaction that is left open would hold up the topic's readers
                await asyncio.wait_for(commit, _LAST_COMMIT_SECONDS)

    async def _check_generation(self) -> None:
        meta = await read_meta(self._client, self._topics)
        if meta is None or meta.state != "ready" or self.generation not in (None, meta.generation):
            raise NoGeneration
        self.generation = meta.generation

    async def _read_all(self, partition: TopicPartition) -> list[Batch]:
        """Past any open transaction of a worker's, behind which the last leader's records may lie."""
        offset, end = [await log_offset(self._client, partition, which) for which in (START, END)]
        batches = []
        while offset < end:
            batches.append(await read(self._client, partition, offset, wait_ms=500))
            offset = batches[-1].end
        return batches

    def _load_deliveries(self, batch: Batch) -> None:
        for record in batch.records():
            if record.key == _ROSTER:
                self.since = json.loads(record.value or b"{}")
            elif record.key == _GENERATION and record.value:
                self._spikes.generation, self._spikes.generation_since = json.loads(record.value)
            elif record.key and record.value and record.key.startswith(_SPIKE):
                self._spikes.keep(ToldSpike.model_validate_json(record.value))
            elif record.key and record.value:
                target, _, alert = record.key.decode().partition("/")
                self.told.setdefault(alert, {})[target] = record.value.decode()

    def _take(self, batch: Batch) -> None:
        self._offset = batch.end
        if alerts := [AlertRecord.model_validate_json(record.value) for record in batch.records() if record.value]:
            self._note(alerts)

    def _note(self, alerts: Sequence[AlertRecord]) -> None:
        for alert in map(self._spikes.as_told, alerts):
            if alert.state == "resolved":
                self.recent[alert.id] = alert
            elif alert.id not in self.ids:  # this server's own records come by twice
                self.recent[alert.id] = self.firings[alert.id] = alert
            self.ids.add(alert.id)
        oldest = clock() - BACKLOG
        for name, alert in list(self.recent.items()):
            if alert.resolved_at and epoch_ms(alert.resolved_at) < oldest and not self._is_owed(name):
                del self.recent[name]
                self.firings.pop(name, None)
        for listener in self.listeners:
            listener.set()

    def _is_owed(self, name: str) -> bool:
        return any(self.told.get(name, {}).get(target) == "firing" for target in self.since)
