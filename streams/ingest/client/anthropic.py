"""Anthropic's Messages."""

from dataclasses import dataclass, field

from streams.ingest.client.reply import Fields, Reply, Result, output_size, part

_PROMPT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_REPORTED = (*_PROMPT, "output_tokens", "cache_creation", "speed", "service_tier")
# The response's own usage leaves these iterations out.
_BILLED_APART = ("advisor_message", "compaction")


@dataclass(slots=True)
class MessagesReply(Reply):
    reported: Fields = field(default_factory=dict)

    def read(self, response: object) -> None:
        self.id, self.model = part(response, "id"), part(response, "model")
        self._read_usage(part(response, "usage"))
        if not isinstance(content := part(response, "content"), str):
            for place, block in enumerate(content or ()):
                self._read_block(place, block)

    def read_chunk(self, chunk: object) -> None:
        match part(chunk, "type"):
            case "message_start":
                self.read(part(chunk, "message"))
            case "content_block_start":
                self._read_block(part(chunk, "index"), part(chunk, "content_block"))
            case "message_delta":
                self._read_usage(part(chunk, "usage"))

    def _read_usage(self, usage: object) -> None:
        # A stream's counts are totals so far. Those that have not changed are left out, or 0 at some gateways.
        reported = self.reported
        for name in _REPORTED:
            if (value := part(usage, name)) or name not in reported:
                reported[name] = value
        self.usage = _usage(reported)
        self.tier = reported["speed"] if reported["speed"] not in (None, "standard") else reported["service_tier"]
        if iterations := part(usage, "iterations"):
            self.side_turns = [
                (part(iteration, "model"), counts)
                for iteration in iterations
                if part(iteration, "type") in _BILLED_APART and (counts := _usage(iteration))
            ]

    def _read_block(self, place: object, block: object) -> None:
        kind = part(block, "type") or ""
        if kind.endswith("tool_use"):
            self.calls[place] = part(block, "id"), part(block, "name")
        elif kind.endswith("tool_result"):
            content = part(block, "content")
            failed = bool(part(block, "is_error")) or str(part(content, "type")).endswith("_error")
            self.results[part(block, "tool_use_id")] = Result(output_size(content), failed)
        elif kind == "fallback":
            self.model = part(part(block, "to"), "model") or self.model


def _usage(usage: object) -> Fields | None:
    uncached, read, written = (part(usage, name) for name in _PROMPT)
    prompt, output = (uncached or 0) + (read or 0) + (written or 0), part(usage, "output_tokens") or 0
    if not prompt and not output:
        return None
    return {
        "input_tokens": prompt,
        "output_tokens": output,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": part(part(usage, "cache_creation"), "ephemeral_1h_input_tokens") or None,
    }
