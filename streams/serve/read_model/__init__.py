"""The output topics in DuckDB, from where every query is answered. It can be deleted at any time."""

from streams.serve.read_model.model import ReadModel

__all__ = ["ReadModel"]
