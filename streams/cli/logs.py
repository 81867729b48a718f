"""The log of a command that keeps running: one line for each entry, as text or JSON, on standard error."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import typer

from streams.errors import Failure
from streams.printable import printable
from streams.settings import Settings


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.log_format == "json" else _Text("%(asctime)s %(levelname)s %(message)s"))
    handler.setLevel(settings.log_level.upper())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("streams").setLevel(handler.level)
    # They log each retry or malformed request, and aiokafka's debug lines hold the password.
    # What matters comes back to us as an error, and is said once.
    for library in ("aiokafka", "faust", "mode", "aiohttp.server", "streams.worker.seam"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)


@contextmanager
def failures_logged(settings: Settings) -> Iterator[None]:
    """Keeps the last line of a JSON log JSON too."""
    try:
        yield
    except Failure as failure:
        if settings.log_format != "json":
            raise
        logging.getLogger(__name__).error("%s", failure)
        raise typer.Exit(failure.exit_code) from None
