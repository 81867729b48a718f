"""The records of the output topics, which are all that the worker and its readers share."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from stats import SessionStats

FLEET_KEY = b"fleet"
FLEET_PARTITION = 0
SESSION_KEY = b"session:"


class SessionRecord(BaseModel):
    kind: Literal["session"] = "session"
    session: str
    summary: str
    stats: SessionStats
    labels: dict[str, str]
    model: str | None
    first_time: datetime
    last_time: datetime
    events: int
    duplicates: int
    open_calls: int
    unpaired_results: int


class FleetRecord(BaseModel):
    kind: Literal["fleet"] = "fleet"
    summary: str
    stats: SessionStats
    sessions: int
    events: int
    duplicates: int
    rejected: int
    last_time: datetime | None
    generation: str


class SliceRecord(BaseModel):
    """One session's usage in one quarter of an hour, with one model and one set of labels."""

    session: str
    start: datetime
    model: str | None
    labels: dict[str, str]
    stats: SessionStats


class MinuteRecord(BaseModel):
    """The fleet in one minute. A result is in the minute of its own time, which may not be that of its call."""

    start: datetime
    stats: SessionStats


class RejectRecord(BaseModel):
    topic: str
    partition: int
    offset: int
    reason: str
