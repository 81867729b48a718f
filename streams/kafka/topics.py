"""The topics under a prefix: their names, the settings that they get, and those that they must not have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from streams.errors import WrongCall
from streams.settings import Settings

EMBEDDED_PARTITIONS = 4  # it flushes every write, and each partition commits on its own

_DAY_MS = 24 * 3600 * 1000
_ROOMY = 20 * 2**20
_LARGE = 17_000_000  # fits the largest event, row and output
_SMALL = 1_000_000


class Shape(NamedTuple):
    """What a topic's owner may have chosen, and a recount keeps."""

    replicas: int
    config: dict[str, str]


@dataclass(frozen=True)
class Topic:
    name: str
    holds: str
    keeps: Literal["everything", "newest", "for a while"]
    single: bool = False  # one partition; the others have as many as the events
    largest: int = _LARGE
    days: int | None = None
    changelog: bool = False  # of a table, whose partitions each have a transactional id
    latecomer: bool = False  # a generation may have begun without it, and then gets it

    def config(self, replicas: int = 3) -> dict[str, str]:
        config: dict[str, object] = {
            "cleanup.policy": "delete",
            "retention.ms": self.days * _DAY_MS if self.days else -1,
            "retention.bytes": -1,
            "max.message.bytes": _ROOMY if self.largest == _LARGE else self.largest,
            "min.insync.replicas": 2 if replicas >= 3 else 1,
            "unclean.leader.election.enable": "false",
            # Only closed segments are compacted or trimmed, so they are kept small.
            "segment.bytes": 64 * 2**20,
        }
        if self.keeps == "newest":
            config |= {"cleanup.policy": "compact,delete" if self.days else "compact", "segment.ms": _DAY_MS}
        return {name: str(value) for name, value in config.items()}

    def fault(self, config: Mapping[str, str | None]) -> str | None:
        """The setting to change, if the topic as it is could lose state or stall a commit."""
        policies = (config.get("cleanup.policy") or "delete").replace(" ", "").split(",")
        if "compact" in policies and self.keeps != "newest":
            return "cleanup.policy=delete, since compaction would drop records that still count"
        if self.keeps != "for a while" and not self.days and "delete" in policies:
            for limit in ("retention.ms", "retention.bytes"):
                if config.get(limit, "-1") != "-1":
                    mend = "cleanup.policy=compact" if self.keeps == "newest" else f"{limit}=-1"
                    return f"{mend}, since its records must not expire"
        if int(config.get("max.message.bytes") or self.largest) < self.largest:
            return f"max.message.bytes={self.largest} or more, to fit its largest record"
        if config.get("unclean.leader.election.enable") == "true":
            return "unclean.leader.election.enable=false, since an unclean election loses committed records"
        return None


@dataclass(frozen=True)
class Topics:
    prefix: str
    events: Topic
    meta: Topic
    stats: Topic
    usage: Topic
    minutes: Topic
    alerts: Topic
    rejects: Topic
    forwards: Topic
    deltas: Topic
    sessions: Topic
    fleet: Topic

    @classmethod
    def of(cls, settings: Settings) -> Self:
        prefix = settings.prefix
        topics = cls(
            prefix,
            events=Topic(settings.events_topic, "the agents' events", "everything"),
            meta=Topic(f"{prefix}.meta", "the generation", "everything", single=True, largest=_SMALL),
            stats=Topic(f"{prefix}.stats", "each session's figures, and the fleet's", "newest"),
            usage=Topic(f"{prefix}.usage", "usage by session, quarter hour, model and labels", "newest"),
            minutes=Topic(
                f"{prefix}.minutes", "the fleet by the minute", "newest", single=True, days=7, latecomer=True
            ),
            alerts=Topic(f"{prefix}.alerts", "alerts", "newest", single=True, largest=_SMALL, latecomer=True),
            rejects=Topic(f"{prefix}.rejects", "why records were refused", "for a while", largest=_SMALL, days=30),
            forwards=Topic(f"{prefix}.forwards", "events on their way to another partition", "everything"),
            deltas=Topic(f"{prefix}.deltas", "what each commit adds to the fleet", "everything", single=True),
            sessions=Topic(f"{prefix}.sessions", "the changelog of the sessions' table", "newest", changelog=True),
            fleet=Topic(f"{prefix}.fleet", "the changelog of the fleet's table", "newest", single=True, changelog=True),
        )
        if sum(topic.name == topics.events.name for topic in (*topics.all, topics.deliveries)) > 1:
            raise WrongCall(f"bad setting events_topic: {topics.events.name} is a topic that the workers write")
        return topics

    @property
    def derived(self) -> list[Topic]:
        """All that can be made again from the events."""
        return [topic for topic in self.all if topic is not self.events and topic is not self.meta]

    @property
    def all(self) -> list[Topic]:
        return [topic for topic in vars(self).values() if isinstance(topic, Topic)]

    @property
    def group(self) -> str:
        return self.prefix

    @property
    def deliveries(self) -> Topic:
        """The servers' own, and only where alerts have targets. It outlives a recount, or they would be sent again."""
        holds = "what each target of alerts has been told"
        return Topic(f"{self.prefix}.deliveries", holds, "newest", single=True, largest=_SMALL, days=90)

    @property
    def notifier_group(self) -> str:
        return self.alerts.name

    @property
    def notifier_id(self) -> str:
        return self.transactional_id(self.alerts.name, 0)

    def transactional_id(self, changelog: str, partition: int) -> str:
        return f"{changelog}-{partition}"
