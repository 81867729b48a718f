"""Ranges and periods in any time zone, as quarter hours since the epoch."""

import functools
import re
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from stats.times import DAY, EARLIEST, LATEST, MINUTE, QUARTER, epoch_ms, moment
from streams.serve.models import BadQuery, Every, RangeQuery

_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_MINUTE = timedelta(minutes=1)


def span(query: RangeQuery, length: int | None = None, now: int = 0) -> tuple[int, int]:
    """`since` and `until` in milliseconds. With a length, a missing `since` is that long before `until`, or now."""
    zone = ZoneInfo(query.tz)
    until = _bound("until", query.until, zone) if query.until else LATEST + DAY
    if not query.since:
        return EARLIEST - DAY if length is None else (until if query.until else now) - length, until
    if (since := _bound("since", query.since, zone)) > until:
        raise BadQuery("since is after until")
    return since, until


def quarters(since: int, until: int) -> tuple[int, int]:
    """A quarter hour is in the range that holds its start, so ranges that meet share none and miss none."""
    return -(-since // QUARTER), -(-until // QUARTER)


@functools.lru_cache(maxsize=200_000)
def period_start(quarter: int, every: Every, tz: str) -> str:
    """The start of the period that holds the start of this quarter hour, written in the zone."""
    zone = ZoneInfo(tz)
    local = _local(quarter * QUARTER, zone)
    if every == "15m":
        return local.isoformat()
    if every == "hour":
        return local.replace(minute=0).isoformat()  # the offset tells the two of a repeated hour apart
    back = {"day": 0, "week": local.weekday(), "month": local.day - 1}[every]
    return _local(_midnight(datetime.fromordinal(local.toordinal() - back), zone), zone).isoformat()


def _bound(name: str, text: str, zone: ZoneInfo) -> int:
    try:
        if _DATE.fullmatch(text):
            return _midnight(datetime.fromisoformat(text), zone)
        # A plus that was not escaped in a URL arrives as a space.
        return epoch_ms(re.sub(r"(?<=\d) (?=\d\d:\d\d$)", "+", text) if "T" in text else text)
    except (ValueError, OverflowError):
        raise BadQuery(f"{name} is neither a date nor an RFC 3339 time with an offset") from None


def _midnight(day: datetime, zone: ZoneInfo) -> int:
    """Where the clocks skip midnight, this is the moment of the change."""
    return EARLIEST + (day.toordinal() - 1) * DAY - _offset(day.replace(tzinfo=zone)) * MINUTE


def _local(ms: int, zone: ZoneInfo) -> datetime:
    # Python has no year 0 or 10000, so at either end the calendar stands still.
    offset = _offset(moment(min(max(ms, EARLIEST + DAY), LATEST - DAY)).astimezone(zone))
    wall = moment(min(max(ms + offset * MINUTE, EARLIEST), LATEST + 1 - MINUTE))
    return wall.replace(tzinfo=timezone(offset * _MINUTE))


def _offset(time: datetime) -> int:
    """In whole minutes, since RFC 3339 cannot write the seconds that zones once had."""
    return (time.utcoffset() or timedelta()) // _MINUTE
