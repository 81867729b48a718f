"""Runs the app and its background tasks in the caller's event loop."""

import asyncio
import logging
import socket
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from streams.kafka.sender import EventSender
from streams.serve.alerts.notifier import Notifier
from streams.serve.app import build_app
from streams.serve.lag import Lag
from streams.serve.live import LIVE_PATH
from streams.serve.monitoring import Monitoring
from streams.serve.probes import Unready, watch_kafka
from streams.serve.read_model import ReadModel
from streams.settings import Settings

_PATIENCE_SECONDS = 4  # for Kafka: senders get their 503 before they give up, which OTLP's exporters do after 10 s
_LAST_REQUESTS_SECONDS = 10


def address_of(listener: socket.socket, settings: Settings) -> str:
    """Where people find the server."""
    host, port = listener.getsockname()[:2]
    return settings.public_url or (f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")


async def run_server(listener: socket.socket, settings: Settings) -> None:
    """Until it is cancelled or a background task fails. It first answers the requests in hand."""
    logging.getLogger("uvicorn").setLevel(logging.ERROR)  # it warns of every malformed request
    unready: Unready = {}
    model, lag = ReadModel(settings, unready), Lag(settings)
    notifier = Notifier(settings, model, lag, address_of(listener, settings))
    monitoring = Monitoring(settings, model, lag, unready, notifier)
    async with EventSender(settings, _PATIENCE_SECONDS) as sender:
        config = uvicorn.Config(
            build_app(settings, sender, unready, model, monitoring.router),
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=[("X-Content-Type-Options", "nosniff")],
            timeout_keep_alive=75,  # longer than a load balancer's, which would send into a closing connection
            timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
        )
        background = [watch_kafka(settings, unready), model.run(), lag.run(), notifier.run(), *monitoring.jobs()]
        await _serve(_Server(config), listener, background)


async def _serve(server: uvicorn.Server, listener: socket.socket, background: list[Coroutine[Any, Any, None]]) -> None:
    tasks = [asyncio.create_task(job) for job in background]
    serving = asyncio.create_task(server.serve([listener]))
    try:
        done, _ = await asyncio.wait([serving, *tasks], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        server.should_exit = True
        await asyncio.wait([serving])
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the command's, which may have more to stop."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Live streams never end, and closing a stalled one would wait for its reader, so they are cut."""
        for connection in list(self.server_state.connections):
            if (getattr(connection, "scope", None) or {}).get("path") == LIVE_PATH:
                connection.transport.abort()
        await super().shutdown(sockets)
