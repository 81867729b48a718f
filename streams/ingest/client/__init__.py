"""The Python client: provider responses in, events without content out."""

from streams.ingest.client.client import Client

__all__ = ["Client"]
