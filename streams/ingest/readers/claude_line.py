"""The fields of a Claude Code line that the figures need. The decoder skips all others."""

from typing import Any

import msgspec

from stats.message import Rejected
from streams.ingest.readers.base import SIGNATURE
from streams.ingest.readers.lines import Count, decode_line


class CacheWrites(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class Usage(msgspec.Struct, gc=False):
    """The usage of a response, or of one of its iterations, which alone have `type` and `model`."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheWrites | None = None
    speed: str | None = None
    service_tier: str | None = None
    iterations: "list[Usage] | None" = None
    type: str | None = None
    model: str | None = None

    def prompt(self) -> tuple[int, int, int]:
        """The parts of the prompt: uncached, read from the cache, written to it."""
        return self.input_tokens or 0, self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0

    def tier(self) -> str | None:
        for tier in (self.speed, self.service_tier):
            if tier and tier != "standard":
                return tier
        return None

    def as_event_usage(self) -> dict[str, Any]:
        return {
            "input_tokens": sum(self.prompt()),
            "output_tokens": self.output_tokens or 0,
            "cache_read_tokens": self.cache_read_input_tokens,
            "cache_write_tokens": self.cache_creation_input_tokens,
            "cache_write_1h_tokens": self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else None,
        }


class Part(msgspec.Struct, gc=False):
    type: str | None = None
    text: str | None = None


class Block(msgspec.Struct, gc=False):
    type: str | None = None
    id: str | None = None
    name: str | None = None
    tool_use_id: str | None = None
    is_error: bool | None = None
    # The provider's own tools answer with an object.
    content: str | list[Part | str] | dict[str, msgspec.Raw] | None = None

    def result_bytes(self) -> int:
        if isinstance(self.content, str):
            return len(self.content.encode())
        if isinstance(self.content, list):
            texts = (part if isinstance(part, str) else part.type == "text" and part.text for part in self.content)
            return sum(len(text.encode()) for text in texts if text)
        return 0


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    content: str | list[Block | str] | None = None

    def blocks(self, kind: str) -> list[Block]:
        if not isinstance(self.content, list):
            return []
        return [block for block in self.content if isinstance(block, Block) and block.type == kind]


class Line(msgspec.Struct, rename="camel", gc=False):
    type: str | None = None
    uuid: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    cwd: str | None = None
    version: str | None = None
    timestamp: str | int | float | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    advisor_model: str | None = None
    message: Message | None = None


_LINE = msgspec.json.Decoder(Line, strict=False)


def decode_claude_line(raw: bytes) -> Line:
    try:
        return decode_line(_LINE, raw)
    except Rejected:
        # A type of line that counts nothing may give these names any other shape.
        if decode_line(SIGNATURE, raw).type in ("assistant", "user"):
            raise
        return Line()
