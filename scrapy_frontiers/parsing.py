"""Parsers for setting values, as written in settings.py or typed after ``-s``.

Each raises ValueError with a phrase that completes "SETTING=value: ...".
"""

from __future__ import annotations

import ast
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, TypeVar
from urllib.parse import urlsplit

from parsel import Selector

T = TypeVar("T")

# A comma that is not inside brackets, where a regular expression may need it.
_LIST_COMMA = re.compile(r",(?![^(\[{]*[)\]}])")
_URL = re.compile(r"https?://", re.IGNORECASE)


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in {"1", "true", "yes", "on", "0", "false", "no", "off"}:
        raise ValueError("expected True or False")
    return word in {"1", "true", "yes", "on"}


def number(low: float = -math.inf, high: float = math.inf) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        try:
            result = float(str(value))
        except ValueError:
            raise ValueError("expected a number, such as 0.5") from None
        if not math.isfinite(result):
            raise ValueError("expected a finite number")
        if not low <= result <= high:
            bounds = f"from {low:g} to {high:g}" if high < math.inf else f"{low:g} or more"
            raise ValueError(f"expected a number, {bounds}")
        return result

    return parse


def integer(low: int = 0, high: float = math.inf) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        try:
            result = number(low, high)(value)
        except ValueError:
            result = math.nan
        if not result.is_integer():
            limits = f"{low} or more" if high == math.inf else f"from {low} to {high}"
            raise ValueError(f"expected a whole number, {limits}")
        return int(result)

    return parse


def choice(*names: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        name = str(value).strip().lower()
        if name not in names:
            raise ValueError(f"expected one of {', '.join(names)}")
        return name

    return parse


def text(value: Any) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise ValueError("expected text")
    return str(value).strip()


def selector(value: Any) -> str:
    query, empty = text(value), Selector(text="<p></p>")
    for select in (empty.xpath,) if is_xpath(query) else (empty.css, Selector(text="{}").jmespath):
        with suppress(Exception):  # each language has errors of its own
            select(query)
            return query
    raise ValueError("expected CSS, JMESPath, or XPath that begins with /")


def is_xpath(query: str) -> bool:
    return query.startswith(("/", "(", "./"))


def component(value: Any) -> str | type:
    return value if isinstance(value, type) else text(value)


def _structure(value: Any) -> Any:
    """Read a list or a dict that was typed as JSON or as Python."""
    if not isinstance(value, str) or not re.match(r"""\s*(\{|\[\s*["'\]])""", value):
        return value
    try:
        return json.loads(value)
    except ValueError as error:
        try:
            return ast.literal_eval(value.strip())
        except (ValueError, SyntaxError):
            raise ValueError(f"this looks like JSON, but is not valid: {error}") from None


def _entries(value: Any, split: Callable[[str], Iterable[str]]) -> list[Any]:
    value = _structure(value)
    if isinstance(value, str):
        return [entry for entry in split(value) if entry.strip()]
    if isinstance(value, (list, tuple, set, frozenset)):
        return sorted(value, key=str) if isinstance(value, (set, frozenset)) else list(value)
    return [value]


def patterns(value: Any) -> tuple[str | re.Pattern[str], ...]:
    entries = _entries(value, _LIST_COMMA.split)
    result = tuple(entry if isinstance(entry, re.Pattern) else text(entry) for entry in entries)
    if "" in result:
        raise ValueError("an entry is empty")
    return result


def names(value: Any) -> tuple[str, ...]:
    result = tuple(map(text, _entries(value, re.compile("[,;]").split)))
    if "" in result:
        raise ValueError("an entry is empty")
    return result


def sentinels(value: Any) -> tuple[tuple[str, int], ...]:
    addresses = []
    for entry in _entries(value, lambda whole: whole.split(",")):
        address = ":".join(map(str, entry)) if isinstance(entry, (list, tuple)) else text(entry)
        if not (match := re.fullmatch(r"\[?([\w.-]+|[\w:]+(?=\]))\]?(?::(\d+))?", address)):
            raise ValueError("expected host:port, host:port, ...")
        addresses.append((match[1], int(match[2] or 26379)))
    return tuple(addresses)


def is_url(source: str) -> bool:
    return bool(_URL.match(source))


def _split_sources(value: str) -> list[str]:
    """Split at commas, except those that belong to a URL or a file's name."""
    if os.path.isfile(value):
        return [value]
    sources: list[str] = []
    for part in value.split(","):
        starts_anew = not part or part[0] in " /" or is_url(part) or os.path.isfile(part)
        if sources and is_url(sources[-1].strip()) and not starts_anew:
            sources[-1] += f",{part}"
        else:
            sources.append(part)
    return sources


def sources(value: Any) -> tuple[str, ...]:
    return tuple(text(entry) for entry in _entries(value, _split_sources))


def path(value: Any) -> Path:
    return Path(text(value)).expanduser()


def file_template(value: Any) -> str:
    name = str(value) if isinstance(value, PurePath) else text(value)
    if "://" in name and not name.startswith("file:"):
        raise ValueError("expected a local file")
    return name


def weighted_terms(value: Any) -> dict[str, float]:
    value = _structure(value)
    if isinstance(value, Mapping):
        weights = {}
        for term, weight in value.items():
            try:
                weights[str(term)] = number(0)(weight)
            except ValueError as error:
                raise ValueError(f"for the weight of {term!r}, {error}") from None
    else:
        weights = {text(term): 1.0 for term in _entries(value, lambda whole: [whole])}
    terms = {term: w for term, w in weights.items() if w and re.search(r"[^\W_]", term)}
    if weights and not terms:
        raise ValueError("expected at least one word with a weight above 0")
    return terms


def by_host(value: Any) -> dict[str, Mapping[str, object]]:
    value = _structure(value)
    if not isinstance(value, Mapping) or not all(isinstance(v, Mapping) for v in value.values()):
        raise ValueError('expected a dict such as {"example.com": {"max_depth": 50}}')
    hosts = (urlsplit(host if "//" in host else f"//{host}").hostname for host in map(str, value))
    return {(host or "").lstrip("*."): v for host, v in zip(hosts, value.values(), strict=True)}
