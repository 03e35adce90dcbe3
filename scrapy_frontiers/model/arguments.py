"""All that a callback is given beside the response, as a digest."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from itemadapter import ItemAdapter, is_item

from scrapy_frontiers.model.keys import digest

if TYPE_CHECKING:
    from scrapy import Request

# What Scrapy, the frontier and common download handlers keep in meta for themselves.
_MACHINERY = re.compile(
    r"frontier_|playwright|zyte_api|(depth|rule|link_text|is_start_request|proxy|cookiejar"
    r"|download_(slot|latency|timeout|maxsize|warnsize)|redirect_(times|ttl|urls|reasons)"
    r"|(max_)?retry_times|auth_origin|cache_timestamp|splash)$"
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DEEPEST = 20


def arguments_of(request: Request) -> bytes:
    """The callback's name, its ``cb_kwargs`` and the spider's own ``meta``. It is stored."""
    callback = getattr(request.callback, "__name__", "parse")
    if (meta := own_meta(request)) or request.cb_kwargs:
        return _digest(callback, request.cb_kwargs, meta)
    return _digest_of_name(callback)


def _digest(callback: str, arguments: object, meta: object) -> bytes:
    return bytes.fromhex(digest(spelled_out([callback, arguments, meta]))[:16])


@lru_cache(1000)
def _digest_of_name(callback: str) -> bytes:
    return _digest(callback, {}, {})


def own_meta(request: Request) -> dict[str, object]:
    return {key: value for key, value in request.meta.items() if _is_own(str(key), value)}


def carries_data(request: Request) -> bool:
    """Whether the spider has put something into it that no URL would show."""
    is_closure = request.callback is not None and not inspect.ismethod(request.callback)
    return bool(request.cb_kwargs or request.method != "GET" or is_closure or own_meta(request))


def _is_own(key: str, value: object) -> bool:
    # Middlewares keep flags under private names. A half-built item there is the spider's.
    return is_item(value) if key.startswith("_") else not _MACHINERY.match(key)


def as_text(value: object) -> str:
    """As ``str``, but never with the object's address."""
    return spelled_out(value) if _ADDRESS.search(text := str(value)) else text


def spelled_out(value: object, depth: int = 0) -> str:
    """The same for equal values in any process, which neither repr nor pickle is."""
    if depth > _DEEPEST or isinstance(value, (str, bytes, int, float)):
        return ascii(value) if depth <= _DEEPEST else ""
    if isinstance(value, (list, tuple)):
        return f"[{','.join(spelled_out(part, depth + 1) for part in value)}]"
    if isinstance(value, (set, frozenset)):
        return f"{{{','.join(sorted(spelled_out(part, depth + 1) for part in value))}}}"
    if isinstance(value, Mapping) or is_item(value):
        fields = value if isinstance(value, Mapping) else ItemAdapter(value)
        return f"{{{','.join(sorted(spelled_out(pair, depth + 1) for pair in fields.items()))}}}"
    if type(value).__repr__ is object.__repr__ and hasattr(value, "__dict__"):
        return spelled_out(vars(value), depth + 1)
    return _ADDRESS.sub("", ascii(value))
