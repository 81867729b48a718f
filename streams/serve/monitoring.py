"""Puts together the routes that answer even while catching up, and the tasks behind them."""

from collections.abc import Coroutine
from typing import Any

from fastapi import APIRouter

from streams.serve.alerts.notifier import Notifier
from streams.serve.lag import Lag
from streams.serve.live import Live, live_router
from streams.serve.metrics import metrics_router
from streams.serve.probes import Unready
from streams.serve.read_model import ReadModel
from streams.serve.status import StatusWatch, status_router
from streams.settings import Settings


class Monitoring:
    def __init__(self, settings: Settings, model: ReadModel, lag: Lag, unready: Unready, notifier: Notifier) -> None:
        status = StatusWatch(model, lag, unready)
        self.live = Live(model, status)
        self.router = APIRouter()
        metrics = metrics_router(settings, model, status, notifier)
        for router in (status_router(status), live_router(self.live), metrics):
            self.router.include_router(router)

    def jobs(self) -> list[Coroutine[Any, Any, None]]:
        return [self.live.send_figures(), self.live.send_status()]
