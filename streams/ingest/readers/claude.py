"""Claude Code's transcripts: each response, call and result once, however often it is written or copied."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec

from stats.claims import RESULT_ENDING
from stats.decoder import Event, convert_event

from .base import Origin, Reader, Signature, event_id, project_of, time_to_send
from .claude_line import Line, Message, Usage, decode_claude_line

OPEN_CALLS_KEPT = 1000

# Anthropic's call ids are random. A gateway's may be `call_0` in every response.
_RANDOM_CALL_ID = re.compile(r"toolu_\w{20,}")

Fields = dict[str, Any]


class ClaudeReader(Reader, tag="claude-code"):
    title: ClassVar[str] = "Claude Code"

    project: str | None = None
    # The id and output of the turn sent last, so that the lines which only repeat it send nothing.
    last_turn: tuple[str, int] | None = None
    # The gateway's id of each call that awaits its result, under the call's event id, oldest first.
    open_calls: dict[str, str] = msgspec.field(default_factory=dict)

    @staticmethod
    def recognises(signature: Signature) -> bool:
        if signature.type in ("assistant", "user") and signature.message:
            return True
        marks = (signature.session_id, signature.leaf_uuid, signature.snapshot)
        return isinstance(signature.type, str) and any(marks) and not signature.role

    def read(self, line: bytes, origin: Origin) -> list[Event]:
        entry = decode_claude_line(line)
        if self.project is None and entry.cwd:
            self.project = project_of(entry.cwd) or ""
        if entry.message is None or entry.type not in ("assistant", "user"):
            return []
        session = entry.session_id or origin.path.stem
        if entry.type == "user":
            found = self._results(entry.message)
        else:
            name = entry.message.id or entry.request_id or entry.uuid or event_id(session, origin.number, line)
            found = self._response(name, entry, entry.message)
        time = time_to_send(entry.timestamp)
        shared = {"session": session, "unique": True, "time": time, "labels": self._labels(entry)}
        return [convert_event(fields | shared) for fields in found]

    def _labels(self, entry: Line) -> dict[str, str | None]:
        """All of them, nulls included: labels stick to a session, and these events may overtake each other."""
        return {
            "agent": "claude-code",
            "agent_version": entry.version,
            "project": self.project or None,
            "subagent": (entry.agent_id or "sidechain") if entry.is_sidechain else None,
        }

    def _response(self, name: str, entry: Line, message: Message) -> Iterator[Fields]:
        usage = message.usage or Usage()
        # Gateways reuse message ids, and the prompt's counts tell such responses apart.
        response = event_id("turn", name, *usage.prompt())
        model = None if message.model == "<synthetic>" else message.model
        if message.model != "<synthetic>":
            yield from _advisor_turns(name, entry, usage)
            if _is_turn(usage) and self.last_turn != (sent := (response, usage.output_tokens or 0)):
                yield _turn(response, model, usage)
                self.last_turn = sent
        for block in message.blocks("tool_use"):
            call = self._open_call(response, block.id or "", block.name)
            content = [{"type": "tool_call", "id": call, "name": block.name}]
            yield {"role": "assistant", "id": call, "model": model, "content": content}

    def _results(self, message: Message) -> Iterator[Fields]:
        for block in message.blocks("tool_result"):
            call = self._close_call(block.tool_use_id or "")
            if call is not None:
                yield {
                    "role": "tool_result",
                    "id": call + RESULT_ENDING,
                    "tool_call_id": call,
                    "is_error": bool(block.is_error),
                    "output_bytes": block.result_bytes(),
                }

    def _open_call(self, response: str, written_id: str, tool: str | None) -> str:
        """An id that no other call has, so that it pairs with its own result in whatever order they arrive."""
        if _RANDOM_CALL_ID.fullmatch(written_id):
            return event_id("call", written_id)
        call = event_id("call", response, written_id, tool)
        self.open_calls[call] = written_id
        if len(self.open_calls) > OPEN_CALLS_KEPT:
            del self.open_calls[next(iter(self.open_calls))]
        return call

    def _close_call(self, written_id: str) -> str | None:
        if _RANDOM_CALL_ID.fullmatch(written_id):
            return event_id("call", written_id)
        call = next((call for call, written in reversed(self.open_calls.items()) if written == written_id), None)
        if call is not None:
            del self.open_calls[call]
        return call


def _advisor_turns(name: str, entry: Line, usage: Usage) -> Iterator[Fields]:
    advice = (iteration for iteration in usage.iterations or () if iteration.type == "advisor_message")
    for position, iteration in enumerate(advice):
        if _is_turn(iteration):
            # With no model at all, the turn would be priced as the model that asked for the advice.
            model = iteration.model or entry.advisor_model or "(advisor)"
            yield _turn(event_id("advice", name, position, *iteration.prompt()), model, iteration)


def _is_turn(usage: Usage) -> bool:
    return bool(usage.output_tokens) or any(usage.prompt())


def _turn(turn_id: str, model: str | None, usage: Usage) -> Fields:
    return {"role": "assistant", "id": turn_id, "model": model, "tier": usage.tier(), "usage": usage.as_event_usage()}
