"""Dates as servers write them."""

from __future__ import annotations

from datetime import timezone
from email.utils import parsedate_to_datetime


def http_date(value: str) -> float | None:
    try:
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError):
        return None
