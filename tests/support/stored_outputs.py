"""Puts output records straight into a store, as the follower does with what it has fetched."""

import json
from typing import NamedTuple

from streams.kafka.batch import Batch


class Fetched(NamedTuple):
    offset: int
    key: bytes
    value: bytes
    timestamp: int = 0
    headers: tuple = ()


def write(store, **feeds):
    """Each keyword is a feed, with its (key, record) pairs."""
    batches = []
    for feed, pairs in feeds.items():
        start = store.offsets.get((feed, 0), 0)
        records = [Fetched(start + n, key.encode(), json.dumps(value).encode()) for n, (key, value) in enumerate(pairs)]
        batches.append(((feed, 0), Batch(start, start + len(records), start + len(records), [records])))
    store.write(batches)
    store.flush()


def stats(turns=1, tokens=10, micro_usd=None, unpriced=0, tools=(), **counters):
    """Tools are (name, calls, errors, bytes)."""
    listed = [dict(zip(("name", "calls", "errors", "result_bytes"), tool, strict=True)) for tool in tools]
    figures = {"turns": turns, "input_tokens": tokens, "output_tokens": tokens // 2, "cache_read_tokens": tokens // 3}
    figures |= {"cache_write_tokens": tokens // 5, "cache_turns": turns // 2, "last_input_tokens": None}
    figures |= {"tools": sorted(listed, key=lambda tool: (-tool["calls"], tool["name"]))}
    figures |= {"tool_errors": sum(tool["errors"] for tool in listed)} | counters
    return figures if micro_usd is None else figures | {"cost": {"micro_usd": micro_usd, "unpriced_turns": unpriced}}


def usage_slice(session="s", start="2026-03-01T09:00:00Z", model="m", labels=None, **figures):
    record = {"session": session, "start": start, "model": model, "labels": labels or {}}
    return json.dumps(record), record | {"stats": stats(**figures)}


def session_record(session, first="2026-03-01T09:00:00Z", last=None, model="m", labels=None, **figures):
    record = {"kind": "session", "session": session, "summary": "", "stats": stats(**figures), "labels": labels or {}}
    record |= {"model": model, "first_time": first, "last_time": last or first}
    return f"session:{session}", record | {"events": 1, "duplicates": 0, "open_calls": 0, "unpaired_results": 0}
