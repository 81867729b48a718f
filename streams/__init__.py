"""All of the I/O: Kafka, the worker, the ways in and the commands."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streams.ingest.client import Client

__all__ = ["Client"]


def __getattr__(name: str) -> "type[Client]":
    # Every command imports this package, and none of them needs the client.
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from streams.ingest.client import Client

    return Client
