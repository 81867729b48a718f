"""What one fetch has brought from one partition."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Final, Protocol

_BLOCK_BYTES: Final = 128_000  # records take each step together, while they and its code fit in the processor's cache
_PART_BYTES: Final = 100  # what an empty record or header takes in memory


class Record(Protocol):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


@dataclass(frozen=True)
class Batch:
    """The committed records from `start` up to `end`. Markers, aborts and compaction leave gaps between them."""

    start: int
    end: int
    log_end: int  # how far the log could be read at that moment
    packed: list[Iterable[Record]]
    gap: int | None = None  # the first offset that no batch covers: it was compacted away, or else lost

    def before_gap(self) -> "Batch":
        packed: list[Any] = self.packed
        if self.gap is None:
            return self
        return Batch(
            self.start, self.gap, self.log_end, [each for each in packed if each.next_offset <= self.gap], self.gap
        )

    def records(self) -> Iterator[Record]:
        return itertools.chain.from_iterable(self.blocks())

    def blocks(self, start: int = 0) -> Iterator[list[Record]]:
        """Yields the records in blocks, unpacking them as it goes. It can be called only once."""
        start = max(start, self.start)
        block: list[Record] = []
        size = 0
        # A packed batch keeps what it has unpacked, which can be many times its size. So each is let go in turn.
        self.packed.reverse()
        while self.packed:
            for record in self.packed.pop():
                block.append(record)
                size += len(record.value or b"") + _PART_BYTES * (1 + len(record.headers))
                if size > _BLOCK_BYTES:
                    yield from _from(start, block)
                    block, size = [], 0
        yield from _from(start, block)


def _from(start: int, block: list[Record]) -> Iterator[list[Record]]:
    # Kafka sends whole batches, so the first may begin before the offset that was asked for.
    if block and block[-1].offset >= start:
        yield block if block[0].offset >= start else [record for record in block if record.offset >= start]
