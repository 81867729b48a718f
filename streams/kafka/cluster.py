"""Where Kafka is, and how to connect to it."""

from dataclasses import dataclass, field
from typing import Any, Self

from streams.errors import WrongCall
from streams.settings import Settings


@dataclass(frozen=True)
class Cluster:
    servers: str
    security: dict[str, Any] = field(default_factory=dict, repr=False)  # aiokafka's arguments, for every connection

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if settings.kafka is None:
            raise WrongCall("no Kafka is given: pass --kafka HOST:PORT, or set AGENTTALLY_KAFKA")
        return cls(settings.kafka)
