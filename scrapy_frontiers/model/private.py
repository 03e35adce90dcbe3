"""Find the parts of a request that belong to one user or one day, such as tokens."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from scrapy_frontiers.model.redaction import is_key_name, is_password_name, is_secret_name
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from scrapy import Request

_ORDINARY_HEADER = re.compile(
    rb"(?i)accept|content-|sec-|if-|cache-|referer|origin$|user-agent|x-requested-with|upgrade-"
    rb"|connection|pragma|priority|range|dnt$|te$|host$"
)
_PLAIN_META = frozenset({"depth", "link_text", "rule", "is_start_request"})
_DEEPEST = 4  # dicts within meta and cb_kwargs
_FORM_FIELD = re.compile(r"(?:^|[?&;])([\w.%\[\]-]{1,80})=([^&#]+)")
#: A field's name and its value, in a form, JSON, a multipart form and XML.
_FIELDS = (
    _FORM_FIELD,
    re.compile(r'"([\w.-]{1,80})"\s*:\s*"((?:[^"\\]|\\.)+)"'),
    re.compile(r'name="([^"]{1,80})"\r\n\r\n([^\r]+)'),
    re.compile(r"<([\w:]{1,80})>([^<]+)</"),
)


class Place(NamedTuple):
    #: "header", "cookie", "body", "meta", "cb_kwargs" or "url".
    part: str
    name: str

    @property
    def is_secret(self) -> bool:
        """Any header of the spider's own may be daily. A URL is what the job knows a page by."""
        return is_key_name(self.name) if self.part == "header" else self.part != "url"


#: Gives the new value for a place and its value.
Change = Callable[[Place, str], str]


def private_values(request: Request) -> list[tuple[Place, str]]:
    found = []

    def note(place: Place, value: str) -> str:
        found.append((place, value))
        return value

    if not _is_bare(request):
        replace_private(request, note)
    return found


def replace_private(request: Request, change: Change) -> Request:
    """A copy with the changed values, or the request itself if none has changed."""
    headers = {name: _in_header(name, values, change) for name, values in request.headers.items()}
    body = request.body.decode("latin-1")
    for field in _FIELDS if body else ():
        body = _in_text(field, body, "body", is_secret_name, change)
    origin, mark, query = request.url.partition("?")
    plain: dict[str, Any] = {
        "url": origin + mark + _in_text(_FORM_FIELD, query, "url", is_key_name, change),
        "body": body.encode("latin-1"),
        "cookies": _in_cookies(request.cookies, change),
    }
    data = {name: _in_dict(getattr(request, name), name, change) for name in ("meta", "cb_kwargs")}
    is_same = (
        headers == dict(request.headers.items())
        and all(new == getattr(request, name) for name, new in plain.items())
        and all(new is getattr(request, name) for name, new in data.items())
    )
    return request if is_same else request.replace(headers=headers, **plain, **data)


def without_credentials(request: Request) -> Request:
    """For another origin than the one that the spider has made it for."""
    headers = {name: values for name, values in request.headers.items() if _is_ordinary(name)}
    meta = {k: v for k, v in request.meta.items() if k not in ("http_user", "http_pass")}
    return request.replace(headers=headers, meta=meta, cookies={})


def is_login_form(request: Request) -> bool:
    """Whether it posts a form with a password."""
    if not request.body or b"json" in (request.headers.get("Content-Type") or b""):
        return False
    return any(is_password_name(m[1]) for m in _FORM_FIELD.finditer(request.body.decode("latin-1")))


def _is_bare(request: Request) -> bool:
    """Most links are, and this test is quick."""
    return (
        not (request.body or request.cookies or request.cb_kwargs)
        and request.meta.keys() <= _PLAIN_META
        and all(map(_is_ordinary, request.headers))
        and not ("=" in request.url and _has_key(request.url))
    )


def _has_key(url: str) -> bool:
    return any(is_key_name(pair.partition("=")[0]) for pair in split(url).parameters)


@lru_cache(256)
def _is_ordinary(header: bytes) -> bool:
    return _ORDINARY_HEADER.match(header) is not None


def _in_header(name: bytes, values: list[bytes], change: Change) -> list[bytes]:
    if _is_ordinary(name):
        return values
    place = Place("header", name.decode("latin-1"))
    return [change(place, value.decode("latin-1")).encode("latin-1") for value in values]


def _in_text(
    field: re.Pattern[str], text: str, part: str, is_private: Callable[[str], bool], change: Change
) -> str:
    def replace(match: re.Match[str]) -> str:
        if not is_private(match[1]):
            return match[0]
        new = change(Place(part, match[1]), match[2])
        return text[match.start() : match.start(2)] + new + text[match.end(2) : match.end()]

    return field.sub(replace, text)


def _in_cookies(cookies: Any, change: Change) -> Any:
    def new(name: object, value: object) -> object:
        return change(Place("cookie", str(name)), value) if isinstance(value, str) else value

    if isinstance(cookies, dict):
        return {name: new(name, value) for name, value in cookies.items()}
    return [each | {"value": new(each.get("name"), each.get("value"))} for each in cookies]


def _in_dict(data: dict[Any, Any], part: str, change: Change, path: tuple[str, ...] = ()) -> Any:
    """The dict itself if nothing in it changes."""
    changed = {}
    for key, value in data.items():
        names, new = (*path, str(key)), value
        if type(value) is dict and len(names) < _DEEPEST:
            new = _in_dict(value, part, change, names)
        elif isinstance(value, str) and value and _holds_secret(names, value):
            new = change(Place(part, ".".join(names)), value)
        if new is not value and not (isinstance(new, str) and new == value):
            changed[key] = new
    return data | changed if changed else data


def _holds_secret(names: tuple[str, ...], value: str) -> bool:
    if "proxy" in names[-1]:
        return "@" in value
    return any(map(is_secret_name, names))
