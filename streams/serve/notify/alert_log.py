"""The leading server's view of the alerts and of what each target has been told, and its writes to both."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence

from aiokafka import TopicPartition

from stats.times import DAY, epoch_ms
from streams.clock import clock
from streams.kafka import admin
from streams.kafka.batch import Batch
from streams.kafka.client import KafkaClient
from streams.kafka.outbox import Outbox
from streams.kafka.producer import Producer
from streams.kafka.reader import END, START, log_offset, read
from streams.records import AlertRecord
from streams.serve.notify.deliveries import Deliveries, Entry, firing_entry
from streams.serve.read_model.queries.alert_labels import named_alert, relabelled_alert
from streams.serve.read_model.readable import read_alert, readable
from streams.serve.read_model.relabel import Labelling
from streams.topics.generation import read_meta
from streams.topics.names import Topics

BACKLOG = DAY  # a target is not told of an incident that it missed, and that ended longer ago

_LAST_COMMIT_SECONDS = 2


class NoGeneration(Exception):
    """No worker has run yet, or a recount has begun."""


class AlertLog:
    """The recent alerts and their deliveries, read from and written to Kafka. After any error, throw it away."""

    def __init__(self, client: KafkaClient, topics: Topics, labelling: Callable[[], Labelling] = Labelling) -> None:
        self.generation: str | None = None
        self.ids: set[str] = set()  # all that the topic holds
        self.withdrawn: set[str] = set()  # those of them that a correction or a changed budget has ended
        self.recent: dict[str, AlertRecord] = {}  # the newest record of those that a target may yet be told of
        self.firings: dict[str, AlertRecord] = {}  # their firing records, unless compaction came first
        self.missing: dict[str, AlertRecord] = {}  # told as firing, and not in the topic since a recount
        self.deliveries = Deliveries()
        self.listeners: list[asyncio.Event] = []
        self._client, self._topics, self._labelling = client, topics, labelling
        self._alerts = TopicPartition(topics.alerts.name, 0)
        self._producer, self._lock = Producer(client, topics.notifier_id), asyncio.Lock()
        self._offset = 0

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
                self.deliveries.load(batch)
            self.deliveries.begin(targets, self.generation)
        for batch in await self._read_all(self._alerts):
            self._take(batch)
        await self._check_generation()
        if targets:
            await self._note_deliveries(self._recall())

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

    def is_taken(self, name: str) -> bool:
        """One that was firing before a recount gets its id again, so that no target is told twice."""
        return name in self.ids or (name in self.deliveries.told and not self.deliveries.is_open(name))

    def tell(self, resolved: Iterable[AlertRecord]) -> None:
        """Queues resolved alerts for the targets, without writing them to the alerts topic.

        There, one could overwrite a firing record that a worker writes at that moment.
        """
        self.recent |= {alert.id: alert for alert in resolved}
        self._wake()

    def named(self, alert: AlertRecord) -> AlertRecord:
        """One of the alerts here, with people's names. Those are for a target, and never for Kafka."""
        return named_alert(alert, self._labelling())

    async def note_told(self, target: str, alert: AlertRecord) -> None:
        await self._note_deliveries(self.deliveries.telling(target, alert))
        self.deliveries.told.setdefault(alert.id, {})[target] = alert.state

    def _recall(self) -> list[Entry]:
        """Takes up what the targets know as firing, and returns the firing records that are yet to be kept."""
        unkept = []
        for name in filter(self.deliveries.is_open, self.deliveries.told):
            kept = self.deliveries.firings.get(name)
            if name in self.ids:
                if not kept and (firing := self.firings.get(name)):
                    unkept.append(firing_entry(firing))
            elif kept:
                self.recent[name] = self.missing[name] = kept
            else:  # not in `recent`: Alertmanager would take it for another alert
                self.missing[name] = self.deliveries.outline(name)
        return unkept

    async def _note_deliveries(self, entries: Iterable[Entry]) -> None:
        outbox = Outbox()
        for key, value in (*self.deliveries.roster(), *entries):
            outbox.to(self._topics.deliveries.name, 0).add(key, value)
        await self._commit(outbox)

    async def _commit(self, outbox: Outbox) -> None:
        async with self._lock:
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
        """Reads to the log's end, and waits for any open transaction of a worker's.

        The last leader's records may lie behind that transaction.
        """
        offset, end = [await log_offset(self._client, partition, which) for which in (START, END)]
        batches = []
        while offset < end:
            batches.append(await read(self._client, partition, offset, wait_ms=500))
            offset = batches[-1].end
        return batches

    def _take(self, batch: Batch) -> None:
        self._offset = batch.end
        if alerts := list(readable(batch.records(), lambda _, value: read_alert(value), "the alerts topic")):
            self._note(alerts)

    def _note(self, alerts: Sequence[AlertRecord]) -> None:
        for alert in map(
            self.deliveries.spikes.as_told, (relabelled_alert(each, self._labelling()) for each in alerts)
        ):
            if alert.state == "resolved":
                self.recent[alert.id] = alert
            elif alert.id not in self.ids:  # this server's own records come by twice
                self.recent[alert.id] = self.firings[alert.id] = alert
            elif (last := self.recent.get(alert.id)) and last.state == "firing" and alert.update:
                self.recent[alert.id] = alert  # it pages nobody, but its place may now reach another target
            self.ids.add(alert.id)
            if alert.resolution in ("corrected", "budget_changed"):
                self.withdrawn.add(alert.id)
            self.missing.pop(alert.id, None)
        oldest = clock() - BACKLOG
        for name, alert in list(self.recent.items()):
            if alert.resolved_at and epoch_ms(alert.resolved_at) < oldest and not self.deliveries.is_open(name):
                del self.recent[name]
                self.firings.pop(name, None)
                self.deliveries.firings.pop(name, None)
        self._wake()

    def _wake(self) -> None:
        for listener in self.listeners:
            listener.set()
