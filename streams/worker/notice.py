"""Says once what a worker is waiting for, and once that the wait is over."""

import logging
import time

from aiokafka import errors

from streams.kafka.client import describe
from streams.kafka.cluster import Cluster
from streams.worker.status import Status

log = logging.getLogger(__name__)

_PASSING_SECONDS = 5  # a broker that starts, or a leader that moves, is not worth a word


class Notice:
    def __init__(self, status: Status) -> None:
        self.status = status
        self._since: float | None = None
        self._said: str | None = None

    @property
    def is_given(self) -> bool:
        return self._said is not None

    def trouble(self, cluster: Cluster, error: Exception) -> None:
        answered = isinstance(error, errors.BrokerResponseError)
        self.waiting(f"for Kafka at {cluster.servers}", describe(error), may_pass=answered)

    def waiting(self, what: str, why: str = "", *, may_pass: bool = False) -> None:
        self._since = self._since or time.monotonic()
        if may_pass and time.monotonic() - self._since < _PASSING_SECONDS:
            return
        self.status.waiting = f"waiting {what}{why and ': '}{why}"
        if what != self._said:
            log.warning("%s", self.status.waiting)
            self._said = what

    def working(self) -> None:
        if self._said:
            log.warning("working again")
        self._since = self._said = self.status.waiting = None
