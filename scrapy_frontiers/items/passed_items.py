"""Keep a pipeline from dropping an item as a repeat, when the store has lost its first time."""

from __future__ import annotations

import pickle
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from cachetools import TTLCache
from scrapy.exceptions import DropItem

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.engine.hooks import wrap_pipelines
from scrapy_frontiers.model.hooks import PageHandler

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.visits import Visit

_KEPT_BYTES, _BYTES_FOR_AN_ENTRY, _KEPT_SECONDS = 32 << 20, 400, 3600


class _Origin(NamedTuple):
    page: int
    content: int
    #: The backend's count, without the setback that has cost this visit its lease.
    setbacks: int


class _Passed(NamedTuple):
    setbacks: int
    pickled: bytes

    def size(self) -> int:
        return len(self.pickled) + _BYTES_FOR_AN_ENTRY


class PassedItems(CrawlPart):
    """What the pipelines made of the latest items. They remember more than the store may."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        #: By the ``id`` of each item of a page in progress.
        self.origins: dict[int, _Origin] = {}
        self._passed: TTLCache[tuple[int, int], _Passed] = TTLCache(
            _KEPT_BYTES, _KEPT_SECONDS, getsizeof=_Passed.size
        )
        wrap_pipelines(context.crawler, self._process)

    def handler(self) -> PageHandler:
        return _PageOrigins(self)

    async def _process(
        self, process: Callable[..., Awaitable[object]], item: object, *spider: object
    ) -> object:
        if (origin := self.origins.pop(id(item), None)) is None:
            return await process(item, *spider)
        name = origin.page, origin.content
        try:
            result = await process(item, *spider)
        except DropItem:
            earlier = self._passed.get(name)
            if earlier is None or earlier.setbacks >= origin.setbacks:
                raise
            result = pickle.loads(earlier.pickled)
        with suppress(Exception):  # it cannot be pickled, or is too large
            self._passed[name] = _Passed(origin.setbacks, pickle.dumps(result))
        return result


class _PageOrigins(CrawlPart, PageHandler):
    def __init__(self, passed: PassedItems) -> None:
        super().__init__(passed.context)
        self._origins = passed.origins
        self._response: object = None
        self._own: dict[int, _Origin] = {}

    def downloaded(self, visit: Visit, result: object) -> bool:
        self._response = result
        return True

    def item(self, visit: Visit, item: object) -> bool:
        setbacks = self.frontier.backend.setbacks - (not self.frontier.dispatcher.holds(visit.node))
        with suppress(Exception):  # it contains itself, say
            content = self.context.tracker.identity.content(item, self._response)
            origin = _Origin(visit.node.key, content, setbacks)
            self._origins[id(item)] = self._own[id(item)] = origin
        return True

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        """Some items never reach the pipelines, and their ids may have been used again."""
        for key, origin in self._own.items():
            if self._origins.get(key) is origin:
                del self._origins[key]
