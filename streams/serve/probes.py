"""`/healthz` and `/readyz`, and the watch on Kafka that readiness starts from."""

import asyncio
import logging

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from streams.errors import Failure
from streams.kafka import admin
from streams.kafka.client import TROUBLE, Client, describe
from streams.kafka.cluster import Cluster
from streams.kafka.topics import Topics
from streams.settings import Settings

PROBE_PATHS = ("/healthz", "/readyz")

Unready = dict[str, str]
"""Why each part of the server is not ready, by its name. Anyone may read these, so they hold no detail."""

log = logging.getLogger(__name__)


def probes_router(unready: Unready) -> APIRouter:
    router = APIRouter(default_response_class=PlainTextResponse)

    @router.get("/healthz")
    async def health() -> PlainTextResponse:
        """Passes while the server answers, since a restart would not bring Kafka back."""
        return PlainTextResponse("ok\n")

    @router.get("/readyz", responses={503: {"description": "The reasons, one a line"}})
    async def readiness() -> PlainTextResponse:
        """Passes while the server can do its work."""
        return PlainTextResponse("\n".join(unready.values() or ["ok"]) + "\n", 503 if unready else 200)

    return router


async def watch_kafka(settings: Settings, unready: Unready) -> None:
    """Runs until it is cancelled, and logs each outage once."""
    topic, said = Topics.of(settings).events, False
    unready["kafka"] = "waiting for Kafka"
    async with Client(Cluster.of(settings)) as client:
        while True:
            try:
                if await admin.missing(client, [topic]) and not settings.create_topics:
                    raise Failure(f"the topic {topic.name} does not exist, and create_topics is off")
            except (*TROUBLE, Failure) as error:
                unready["kafka"] = "waiting for Kafka"
                if not said:
                    log.warning(
                        "the server answers 503 while waiting for Kafka at %s: %s", settings.kafka, describe(error)
                    )
                said = True
            else:
                unready.pop("kafka", None)
                if said:
                    log.warning("the server has reached Kafka")
                said = False
            await asyncio.sleep(1 if "kafka" in unready else 3)
