"""What a worker knows of itself, for probes and metrics."""

from dataclasses import dataclass, field


@dataclass
class PartitionStatus:
    open: bool = False
    lag: dict[str, int] = field(default_factory=dict)  # offsets not yet committed, by source topic
    trouble: str | None = None  # why it is not open
    stuck: str | None = None  # why it fails again and again at one cursor while Kafka is healthy


@dataclass
class Counts:
    """Of what was committed, since the worker started."""

    events: int = 0
    duplicates: int = 0
    rejects: int = 0


@dataclass
class Status:
    waiting: str | None = "starting"  # why it is not working, if it is not
    has_topics: bool = False
    partitions: dict[tuple[str, int], PartitionStatus] = field(default_factory=dict)  # by table and partition
    counts: Counts = field(default_factory=Counts)
    commits: int = 0
    commit_seconds: float = 0.0
    restarts: int = 0

    def add_commit(self, counts: Counts, seconds: float) -> None:
        self.counts.events += counts.events
        self.counts.duplicates += counts.duplicates
        self.counts.rejects += counts.rejects
        self.commits += 1
        self.commit_seconds += seconds
