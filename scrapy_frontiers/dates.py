"""Dates as servers write them."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime
from functools import partial

from dateutil import parser

_CLOCK = re.compile(r"(?=.*\d{4}).{4,24}\d\d:\d\d.{0,18}")
_UNIX_TIME = re.compile(r"\d{10}(?:\d{3})?(?:\.\d+)?")
_LONGEST_STAMP = 48
_END_OF_A_YEAR = datetime(2000, 12, 31, 23, 59, 59)
_LATEST_ZONE = timezone(timedelta(hours=-12))


def http_date(value: str) -> float | None:
    try:
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError):
        return None


def latest_time(text: str) -> float | None:
    """The last moment that a date can mean: a day stands for its end, in the last time zone."""
    if not re.match(r"\s*[0-9]{4}", text):  # 01/02/2024 could be either of two days
        return http_date(text)
    try:
        date = parser.parse(text, default=_END_OF_A_YEAR, tzinfos=lambda _, offset: offset)
        return date.replace(microsecond=0, tzinfo=date.tzinfo or _LATEST_ZONE).timestamp() + 1
    except (ValueError, ArithmeticError):
        return None


def typed_time(text: str) -> float:
    """A date as a user types it, in local time unless it names a zone. Raises ValueError."""
    today = datetime.combine(datetime.now(), datetime.min.time())
    start = today.replace(month=1, day=1) if re.search("[0-9]{4}", text) else today
    try:
        readings = {
            parser.parse(text, default=start, dayfirst=dayfirst).timestamp()
            for dayfirst in ([False] if re.match(r"\s*[0-9]{4}", text) else [False, True])
        }
    except (ValueError, ArithmeticError):
        raise ValueError(
            f"{text!r} is not a date. Write it as 2026-03-31 or 2026-03-31T18:00"
        ) from None
    if len(readings) > 1:
        raise ValueError(f"{text!r} could be either of two days. Put the year first")
    return readings.pop()


def times_meant_by(value: object) -> list[float]:
    """The Unix times that it may stand for. Without a zone, it is in UTC or in local time."""
    if isinstance(value, str) and len(value) <= _LONGEST_STAMP:
        with suppress(ValueError, OverflowError):
            if _UNIX_TIME.fullmatch(value):
                value = float(value)
            elif _CLOCK.fullmatch(value) and value[-1:] != "/":
                parse = partial(parser.parse, value, tzinfos=_offset_only)
                # 03.04. may be in March or in April.
                return times_meant_by(parse()) + times_meant_by(parse(dayfirst=True))
    if isinstance(value, datetime) and 1971 < value.year < 9999:
        return [value.timestamp(), value.replace(tzinfo=value.tzinfo or timezone.utc).timestamp()]
    if isinstance(value, (int, float)) and 1e9 < value < 1e19:
        return [value / unit for unit in (1, 1e3, 1e6, 1e9)]
    return []


def _offset_only(name: str | None, offset: int | None) -> int | None:
    """The name of a zone, such as IST, may mean several."""
    return offset
