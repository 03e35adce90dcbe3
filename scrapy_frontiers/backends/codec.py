"""Requests as bytes. docs/formats.rst describes the layout."""

from __future__ import annotations

import inspect
import logging
import pickle
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec import msgpack
from scrapy import Request, Spider
from scrapy.utils.misc import load_object

from scrapy_frontiers.backends import typed
from scrapy_frontiers.errors import StoreError, UnrestorableError

if TYPE_CHECKING:
    from collections.abc import Callable

logger = logging.getLogger(__name__)

# The first byte of a record. A new layout takes new numbers.
_MSGPACK_V1 = b"\x01"
_PICKLE_V1 = b"\x02"
_TYPED_V1 = b"\x03"

# A field is stored under its position here: add at the end only.
_NAMES = (
    "callback",
    "errback",
    "headers",
    "meta",
    "cb_kwargs",
    "method",
    "body",
    "cookies",
    "encoding",
    "priority",
    "dont_filter",
    "flags",
)
_CALLBACK, _ERRBACK, _HEADERS, _META = range(4)
_CLASS, _REFERER_IS_PARENT, _ONLY_DEPTH = -1, -2, -3
_DEFAULTS = {"method": "GET", "encoding": "utf-8"}
_ORDINARY = [(code, name, _DEFAULTS.get(name)) for code, name in enumerate(_NAMES)][3:]
# Counts and zeros take one byte as integers, and nine as floats.
_SMALL = {float(n): n for n in range(128)}

unpack_values = msgpack.Decoder(tuple[float, ...]).decode


def pack_values(values: tuple[float, ...]) -> bytes:
    return msgpack.encode(list(map(_SMALL.get, values, values)))


class UnstorableError(Exception):
    """The request holds something that cannot leave the process."""


class RequestCodec:
    """Leaves out the URL, which backends keep beside the record, and all defaults."""

    def __init__(self, spider: Spider, *, is_trusted: bool = True, is_shared: bool = False) -> None:
        """Only a trusted backend may hold pickles, or name a module to import."""
        self._is_trusted, self._is_shared = is_trusted, is_shared
        self._spider = spider
        self._method_names: dict[object, str] = {}
        self._has_warned = False

    def encode_if_possible(self, request: Request, parent_url: str) -> bytes | None:
        try:
            return self.encode(request, parent_url)
        except UnstorableError as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    "%s cannot be stored: %s. Such requests still run, but %sif the crawl stops "
                    "first, the pages that yielded them are fetched again on resume. "
                    "No more will be shown.",
                    request,
                    error,
                    "will not be shared with other workers, and " * self._is_shared,
                )
            return None

    def encode(self, request: Request, parent_url: str = "") -> bytes:
        fields: dict[int | str, Any] = {}
        for code, name, default in _ORDINARY:
            value = getattr(request, name)
            if value and value != default:
                fields[code] = value
        if len(meta := fields.get(_META, ())) == 1 and "depth" in meta:
            fields[_ONLY_DEPTH] = fields.pop(_META)["depth"]
        if request.callback is not None:
            fields[_CALLBACK] = self._name_of(request.callback)
        if request.errback is not None:
            fields[_ERRBACK] = self._name_of(request.errback)
        if headers := dict(dict.items(request.headers)):
            if headers.get(b"Referer") == [parent_url.encode()] and parent_url:
                del headers[b"Referer"]
                fields[_REFERER_IS_PARENT] = list(request.headers).index(b"Referer")
            if headers:
                fields[_HEADERS] = headers
        cls: type = type(request)
        if cls is not Request:
            fields[_CLASS] = _path_of(cls)
            fields[_NAMES.index("method")] = request.method  # a subclass has its own default
        for name in _other_attributes(cls):
            fields[name] = getattr(request, name)
        return self._serialize(fields)

    def restore(self, record: bytes, url: str, parent_url: Callable[[], str]) -> Request:
        try:
            return self.decode(record, url, parent_url)
        except StoreError:
            raise
        except Exception as error:
            raise UnrestorableError(url, error) from error

    def decode(self, record: bytes, url: str, parent_url: Callable[[], str]) -> Request:
        if record[:1] == _MSGPACK_V1:
            fields = msgpack.decode(record[1:])
        elif record[:1] == _TYPED_V1:
            fields = typed.decode(record[1:])
        elif record[:1] == _PICKLE_V1:
            if not self._is_trusted:
                raise StoreError(
                    f"The request for {url} was pickled by another worker. If you trust all who "
                    "can write to this Redis, set FRONTIER_REDIS_PICKLE=True."
                )
            fields = pickle.loads(record[1:])
        else:
            raise ValueError(f"unknown request format {record[:1]!r}")
        load = load_object if self._is_trusted else typed.loaded_class
        cls: Any = load(fields.pop(_CLASS)) if _CLASS in fields else Request
        if not issubclass(cls, Request):
            raise TypeError(f"{cls!r} is not a Request class")
        place = fields.pop(_REFERER_IS_PARENT, None)
        if place is not None and (referer := parent_url()):
            headers = list(fields.get(_HEADERS, {}).items())
            headers.insert(place, (b"Referer", [referer.encode()]))
            fields[_HEADERS] = dict(headers)
        if _ONLY_DEPTH in fields:
            fields[_META] = {"depth": fields.pop(_ONLY_DEPTH)}
        for code in (_CALLBACK, _ERRBACK):
            if code in fields:
                fields[code] = self._method(fields[code])
        arguments = {_NAMES[k] if isinstance(k, int) else k: v for k, v in fields.items()}
        if cls is not Request:
            # Spell out Request's defaults, in case the subclass has others.
            blank = Request("data:,")
            arguments = {name: getattr(blank, name) for name in _NAMES} | arguments
            arguments = {k: v for k, v in arguments.items() if k in cls.attributes}
        request: Request = cls(url=url, **arguments)
        return request

    def _method(self, name: str) -> Callable[..., Any]:
        if name.startswith("__") or not inspect.ismethod(method := getattr(self._spider, name)):
            raise TypeError(f"{name!r} is not a callback of the spider")
        return method

    def _serialize(self, fields: dict[int | str, Any]) -> bytes:
        try:
            if _is_plain(fields):
                return _MSGPACK_V1 + typed.pack(fields)
        except (OverflowError, RecursionError, UnicodeError):
            pass  # a huge integer, a cycle or a lone surrogate: pickle takes those
        if not self._is_trusted:
            try:
                return _TYPED_V1 + typed.encode(fields)
            except (TypeError, OverflowError, RecursionError, UnicodeError) as error:
                raise UnstorableError(f"{error}, and FRONTIER_REDIS_PICKLE is not set") from None
        try:
            return _PICKLE_V1 + pickle.dumps(fields, protocol=4)
        except Exception as error:
            raise UnstorableError(f"its meta or cb_kwargs cannot be pickled: {error}") from error

    def _name_of(self, method: Callable[..., Any]) -> str:
        function = getattr(method, "__func__", None)
        if function is not None and function not in self._method_names:
            members = inspect.getmembers(self._spider, inspect.ismethod)
            self._method_names.update({member.__func__: name for name, member in members})
            self._method_names.setdefault(function, "")
        name = self._method_names.get(function)
        owner = getattr(method, "__self__", None)
        if not name or not (owner is self._spider or owner is type(self._spider)):
            raise UnstorableError(f"{method!r} is not a method of the spider")
        return name


def _is_plain(value: Any) -> bool:
    """Whether MessagePack gives back the same types."""
    if type(value) is dict:
        if not typed.SCALARS.issuperset(map(type, value)):
            return False
        value = value.values()
    elif type(value) is not list:
        return False
    return all(type(part) in typed.SCALARS or _is_plain(part) for part in value)


@cache
def _other_attributes(cls: type[Request]) -> list[str]:
    return [name for name in cls.attributes if name != "url" and name not in _NAMES]


@cache
def _path_of(cls: type) -> str:
    path = typed.path_of(cls)
    try:
        if load_object(path) is cls:
            return path
    except (ImportError, NameError):
        pass
    raise UnstorableError(f"its class cannot be imported as {path}")
