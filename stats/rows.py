"""Where the fold keeps what it does not hold in memory, and the keys of those rows."""

from collections.abc import Callable, Iterable
from operator import methodcaller
from typing import Any, Final, Protocol, TypeVar

import msgspec
from xxhash import xxh3_128_digest

_Value = TypeVar("_Value")

# JSON, because sums can pass the 64 bits of the binary formats. A class of the working state, such as `Tally`, is
# written as its `row()` and read by its `from_row`.
_ENCODER = msgspec.json.Encoder(enc_hook=methodcaller("row"))
encode: Final = _ENCODER.encode
encode_into: Final = _ENCODER.encode_into  # over a buffer's old text, which spares growing a new one step by step


def decoder(kind: type[_Value]) -> Callable[[bytes], _Value]:
    """Reads what `encode` wrote."""
    return msgspec.json.Decoder(kind, dec_hook=_from_row).decode


def _from_row(kind: Any, row: Any) -> Any:
    return kind.from_row(row)


class Rows(Protocol):
    """A store of keys and values: one partition of a table, or a dict."""

    def get(self, key: bytes, /) -> bytes | None: ...

    def __setitem__(self, key: bytes, value: bytes, /) -> None:
        """Store a row that is often rewritten."""

    def seal(self, key: bytes, value: bytes, /) -> None:
        """Store a small entry that is seldom rewritten, so that many of them can share a record."""

    def scan(self, prefix: bytes, after: bytes = b"", /) -> Iterable[tuple[bytes, bytes]]:
        """The rows whose keys begin with the prefix and come after that key, in order. Write nothing meanwhile."""


class MemoryRows(dict[bytes, bytes]):
    seal = dict.__setitem__

    def scan(self, prefix: bytes, after: bytes = b"") -> Iterable[tuple[bytes, bytes]]:
        return sorted(row for row in self.items() if row[0].startswith(prefix) and row[0] > after)


def row_key(kind: str, *parts: str | int) -> bytes:
    return encode((kind, *parts))


def key_prefix(kind: str, *parts: str | int) -> bytes:
    """What the keys with these parts and more begin with."""
    return row_key(kind, *parts)[:-1] + b","


def sealed_key(kind: str, *parts: str | int) -> bytes:
    """A key of 16 bytes. It is a hash because there is one for every event that is remembered."""
    return xxh3_128_digest(encode((kind, *parts)))
