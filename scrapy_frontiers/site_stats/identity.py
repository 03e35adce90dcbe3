"""Tell a new item from one that the job has had before."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote
from uuid import UUID

import msgspec
from cachetools import FIFOCache
from itemadapter import ItemAdapter, is_item
from scrapy import Item
from scrapy.http import Response
from xxhash import xxh3_64_intdigest

from scrapy_frontiers.dates import times_meant_by
from scrapy_frontiers.model.arguments import as_text, spelled_out
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.relevance.responses import document_of

if TYPE_CHECKING:
    from scrapy_frontiers.config import Config

logger = logging.getLogger(__name__)

_RANDOM = re.compile(r"[0-9a-f]{8}(-?)[0-9a-f]{4}\1?4[0-9a-f]{3}\1?[89ab][0-9a-f-]{15,16}")
_RECENT = 30  # seconds
#: Fields that take fewer values than this, such as a status, do not say which item it is.
_TELLING = 5


class ItemIdentity:
    def __init__(self, config: Config) -> None:
        self._key, self._ignored = config.item_key, frozenset(config.item_ignore)
        self._logged: set[str] = set()
        #: The fields that have held the time of the crawl.
        self._clocks: set[str] = set()
        self._variety: FIFOCache[tuple[str, ...], set[int]] = FIFOCache(1000)  # names may be data
        #: The identities that the first items got, before it was known which fields tell items
        #: apart.
        self._first_items: dict[int, int] = {}

    def fields(self, item: object) -> Mapping[str, Any]:
        """Those that count."""
        fields = as_mapping(item)
        return (
            {k: v for k, v in fields.items() if k not in self._ignored} if self._ignored else fields
        )

    def key(self, item: object) -> dict[str, Any] | None:
        """The fields of FRONTIER_ITEM_KEY, or None if it lacks one."""
        fields, key = as_mapping(item), {}
        for name in self._key:
            value = key[name] = fields.get(name)
            if value is None or value == "":
                self._log_once(
                    "",
                    logging.WARNING,
                    f"An item of the type {type(item).__name__} has no field {name}, which "
                    "FRONTIER_ITEM_KEY names. Such items are known by all of their fields, and "
                    "the change filter has no line for them.",
                )
                return None
        return key

    def warn_of_shared_key(self, key: object, url: str) -> None:
        self._log_once(
            " ",
            logging.WARNING,
            f"FRONTIER_ITEM_KEY is not unique: different items have the key {key!r:.200}, as on "
            f"{url}. All reach the feeds, but changes are followed for only one of them. Add the "
            "field that tells them apart.",
        )

    def of(self, item: object, response: object, *, is_alone: bool) -> int:
        """``is_alone`` says that its page has no other item, so that it may be about the page."""
        if self._key and (key := self.key(item)) is not None:
            return hash_of_fields(type(item).__name__, key)
        fields = self.fields(item)
        if not isinstance(response, Response):
            return hash_of_fields(type(item).__name__, fields)
        urls = own_urls(response)
        own = [name for name, value in fields.items() if isinstance(value, str) and value in urls]
        rest = self._lasting({k: v for k, v in fields.items() if k not in own}, response)
        if rest and len(rest) == len(fields):
            return hash_of_fields(type(item).__name__, rest)
        hashed = hash_of_fields(type(item).__name__, rest)
        if not rest:
            return hash_of_fields(response.url, rest)
        if own and is_alone:
            # Two pages with the same price are told apart by their titles.
            is_telling = self._is_telling(tuple(rest), hashed)
            hashed = hash_of_fields(document_of(response).title, rest)
            if not is_telling:
                by_url = hash_of_fields(response.url, rest)
                if len(self._first_items) < 100:
                    self._first_items.setdefault(hashed, by_url)
                return by_url
        for name in own:
            self._log_ignored(name, "the URL of its page")
        return self._first_items.get(hashed, hashed)

    def content(self, item: object, response: object) -> int:
        """The same for an item that is scraped again a moment or a day later."""
        page = response if isinstance(response, Response) else Response("data:,")
        return hash_of_fields(type(item).__name__, self._lasting(self.fields(item), page))

    def _lasting(self, fields: Mapping[str, Any], response: Response) -> dict[str, Any]:
        lasting = {}
        for name, value in fields.items():
            if isinstance(value, Mapping):
                lasting[name] = self._lasting(value, response)
            elif self._is_clock(name, value, response.body):
                self._log_ignored(name, "the time of the crawl")
            elif _looks_random(value) and not _is_shown(value, response):
                self._log_ignored(name, "a random value or a duration")
            else:
                lasting[name] = value
        return lasting

    def _is_clock(self, name: str, value: object, body: bytes = b"") -> bool:
        now = time.time()
        seconds = next((s for s in times_meant_by(value) if -1 < now - s < _RECENT), None)
        if seconds is None or str(value).encode(errors="replace") in body:
            return False
        # A time on a whole minute may be data, such as a departure, even if the crawl began then.
        if seconds % 60 and len(self._clocks) < 100:
            self._clocks.add(name)
        return name in self._clocks

    def _is_telling(self, names: tuple[str, ...], hashed: int) -> bool:
        values = self._variety.setdefault(names, set())
        if len(values) < _TELLING:
            values.add(hashed)
        return len(values) >= _TELLING

    def _log_ignored(self, field: str, content: str) -> None:
        if field not in self._logged:
            self._log_once(
                field,
                logging.INFO,
                f"The item field {field!r} holds {content}, so it does not make an item new. To "
                f"say so yourself, set FRONTIER_ITEM_IGNORE={field}, or FRONTIER_ITEM_KEY.",
            )

    def _log_once(self, subject: str, level: int, message: str) -> None:
        if subject not in self._logged and len(self._logged) < 100:
            self._logged.add(subject)
            logger.log(level, "%s", message)


def hash_of_fields(kind: str, fields: Mapping[str, Any]) -> int:
    try:
        packed = _encode([kind, fields])
    except (TypeError, ValueError, OverflowError):  # keys of mixed types, say
        packed = spelled_out([kind, fields]).encode()
    return xxh3_64_intdigest(packed)


def as_mapping(item: object) -> Mapping[str, Any]:
    return item if isinstance(item, (dict, Item)) else dict(ItemAdapter(item))


def holds_own_url(item: object, response: object) -> bool:
    urls = own_urls(response) if isinstance(response, Response) else ()
    return any(isinstance(value, str) and value in urls for value in as_mapping(item).values())


def _plain(value: object) -> object:
    return dict(ItemAdapter(value)) if is_item(value) else as_text(value)


_encode = msgspec.msgpack.Encoder(enc_hook=_plain, order="deterministic").encode


def own_urls(response: Response) -> set[str]:
    urls = {response.url}
    if (request := response.request) is not None:
        urls |= {request.url, *request.meta.get("redirect_urls", ())}
    urls |= {split(url).target for url in urls}
    return urls | {unquote(url) for url in urls}


def _looks_random(value: object) -> bool:
    if isinstance(value, float):
        return 0 < value < 100 and len(repr(value)) > 15
    return isinstance(value, UUID) or (isinstance(value, str) and bool(_RANDOM.fullmatch(value)))


def _is_shown(value: object, response: Response) -> bool:
    text = str(value)[:8]
    return not response.body or text in response.url or text.encode() in response.body
