"""Small made-up transcripts in each format, and ways to read them."""

import json

from stats import aggregate
from stats.meter import Meter
from streams.ingest.files import read_events
from streams.ingest.problems import Problems
from streams.prices import load_prices

MODEL = "claude-sonnet-4-5"
SECRET = "PLANTED-7f3a"
CWD = f"/home/{SECRET}/shop"
NOW = 1_800_000_000_000
PRICES = load_prices(None)


def toolu(number):
    return f"toolu_01{number:022}"


def claude_line(kind, message, session="s1", minute=0, **fields):
    time = f"2026-03-01T09:{minute:02}:00.000Z"
    shared = {"sessionId": session, "cwd": CWD, "version": "2.1.0", "gitBranch": SECRET, "timestamp": time}
    return {"type": kind, **shared, "message": {"role": kind, **message}, **fields}


def response(name, tokens=(10, 5), call=None, tool="Bash", model=MODEL, usage=None, **fields):
    block = {"type": "text", "text": SECRET}
    if call:
        block = {"type": "tool_use", "id": call, "name": tool, "input": {"command": SECRET}}
    counts = {"input_tokens": tokens[0], "output_tokens": tokens[1], **(usage or {})}
    return claude_line("assistant", {"id": name, "model": model, "content": [block], "usage": counts}, **fields)


def result(call, content=SECRET, error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": call, "content": content, "is_error": error}
    return claude_line("user", {"content": [block]}, **fields)


def message(tokens=(10, 5), **fields):
    return {"role": "assistant", "usage": {"input_tokens": tokens[0], "output_tokens": tokens[1]}, **fields}


def wcode_header(session="s1"):
    return {"type": "header", "version": 1, "id": session, "cwd": CWD, "created": "2026-03-01T09:00:00Z"}


def wcode_entry(entry_id, body):
    return {"type": "message", "id": entry_id, "parent_id": None, "message": body}


MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": SECRET}]},
    message(
        model=MODEL,
        content=[
            {"type": "thinking", "text": SECRET},
            {"type": "tool_call", "id": "c1", "name": "Bash", "arguments": {"command": SECRET}},
        ],
    ),
    {"role": "tool_result", "tool_call_id": "c1", "name": "Bash", "output": SECRET + "é", "is_error": True},
    message((20, 7), model=MODEL, content=SECRET),
]

# One conversation in every format: 2 turns, 30 in, 12 out, and a failed call of Bash with 14 bytes.
CONVERSATIONS = {
    "claude-code": [
        {"type": "summary", "summary": SECRET, "leafUuid": "u0"},
        claude_line("user", {"content": SECRET}),
        response("m1", (10, 1)),
        response("m1", (10, 5), call="c1"),
        result("c1", SECRET + "é", error=True, toolUseResult={"stdout": SECRET}),
        response("m2", (20, 7)),
    ],
    "wcode": [wcode_header(), *(wcode_entry(f"e{number}", body) for number, body in enumerate(MESSAGES))],
    "plain": MESSAGES,
}


def jsonl(lines):
    return b"".join(line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n" for line in lines)


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jsonl(lines))
    return path


def read(*paths, labels=None):
    """The events, what was reported, and how much of that counts as a failure."""
    reported = []
    problems = Problems(reported.append)
    return list(read_events(paths, problems, labels)), reported, problems.count


def events_of(*paths):
    events, reported, _ = read(*paths)
    assert reported == []
    return events


def sessions_of(events):
    meter = Meter(PRICES)
    meter.fold(events, NOW)
    return meter.sessions()


def total_of(events):
    return aggregate(sessions_of(events).values())


def tools_of(stats):
    return {tool.name: (tool.calls, tool.errors, tool.result_bytes) for tool in stats.tools}
