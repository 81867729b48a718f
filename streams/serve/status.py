"""`/v1/status`: whether the figures are current, and what needs attention."""

from fastapi import APIRouter

from streams.serve.lag import Lag
from streams.serve.models import BadQuery, NotReady, Status, Unpriced
from streams.serve.paced import Paced
from streams.serve.probes import Unready
from streams.serve.queries import NoParameters
from streams.serve.read_model import ReadModel

_KEPT_SECONDS = 10  # sessions stop being active with no record to say so


class StatusWatch:
    def __init__(self, model: ReadModel, lag: Lag, unready: Unready) -> None:
        self._model, self._lag, self._unready = model, lag, unready
        self._findings = Paced(model, self._find, _KEPT_SECONDS)

    async def current(self) -> Status:
        try:
            (active, unpriced), found = await self._findings.get(), True
        except (NotReady, BadQuery):
            active, unpriced, found = 0, [], False
        return Status(
            ready=found and not self._unready,
            kafka="kafka" not in self._unready,
            lag=self._lag.events,
            active_sessions=active,
            unpriced=unpriced,
            generation=self._model.generation,
        )

    async def _find(self) -> tuple[int, list[Unpriced]]:
        return await self._model.active_sessions(), await self._model.unpriced()


def status_router(watch: StatusWatch) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/status")
    async def status(_: NoParameters) -> Status:
        """Whether the figures are current, and what needs attention. It answers while catching up too."""
        return await watch.current()

    return router
