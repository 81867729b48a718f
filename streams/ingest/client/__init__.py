"""The Python client: provider responses in, events without content out."""

from .client import Client

__all__ = ["Client"]
