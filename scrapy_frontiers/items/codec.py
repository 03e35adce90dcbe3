"""Items as bytes. docs/formats.rst describes the layout."""

from __future__ import annotations

import logging
import pickle
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from itemadapter import ItemAdapter, is_item

from scrapy_frontiers.backends import typed
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.model.arguments import as_text

if TYPE_CHECKING:
    from scrapy_frontiers.config import Config

logger = logging.getLogger(__name__)

# The first byte of a record. A new layout takes new numbers.
_PICKLE_V1, _TYPED_V1 = b"\x02", b"\x03"
_PLAIN: tuple[tuple[type, Callable[[Any], object]], ...] = (
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (Set, set),
    (list, list),
    (tuple, tuple),
)


class ItemCodec:
    def __init__(self, config: Config) -> None:
        self._is_trusted = config.store != "redis" or config.redis_pickle
        self._has_warned = False

    def encode(self, item: object) -> bytes:
        if self._is_trusted:
            with suppress(Exception):  # it holds a lambda or a selector, say
                return _PICKLE_V1 + pickle.dumps(item, protocol=4)
        return _TYPED_V1 + typed.encode(item, self._simplify)

    def decode(self, record: bytes) -> Any:
        if record[:1] == _TYPED_V1:
            return typed.decode(record[1:])
        if record[:1] != _PICKLE_V1:
            raise StoreError("An item has a newer format. Upgrade scrapy-frontiers.")
        if not self._is_trusted:
            raise StoreError(
                "An item was pickled by another worker. If you trust all who can write to this "
                "Redis, set FRONTIER_REDIS_PICKLE=True."
            )
        return pickle.loads(record[1:])

    def _simplify(self, value: Any) -> object:
        """What an exporter would make of it."""
        for cls, plain in _PLAIN:
            if isinstance(value, cls):
                return plain(value)
        if isinstance(value, Mapping):
            return {k if type(k) in typed.SCALARS else str(k): v for k, v in value.items()}
        if is_item(value):
            return dict(ItemAdapter(value))
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "An item holds a %s, which the job keeps as text. %s",
                type(value).__name__,
                "It cannot be pickled."
                if self._is_trusted
                else "To keep such values as they are, set FRONTIER_REDIS_PICKLE=True.",
            )
        return as_text(value)
