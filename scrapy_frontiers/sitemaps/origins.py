"""How the spider asks each site, so that the crawl's own requests can ask it likewise."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Request

from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from collections.abc import Iterator

_OF_A_SITE = "cookiejar", "dont_merge_cookies", "proxy", "_auth_proxy", "http_user", "http_pass"
_OF_ONE_REQUEST = b"Referer", b"Content-", b"If-", b"Range"


class Origins:
    def __init__(self) -> None:
        #: By origin, a request of the spider's.
        self._examples: dict[str, Request] = {}

    def __contains__(self, url: str) -> bool:
        return split(url).origin in self._examples

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._examples))

    def note(self, request: Request) -> None:
        headers = {k: v for k, v in request.headers.items() if not k.startswith(_OF_ONE_REQUEST)}
        meta = {name: request.meta[name] for name in _OF_A_SITE if name in request.meta}
        origin = split(request.url).origin
        self._examples[origin] = Request(origin, headers=headers, meta=meta)

    def request(self, url: str) -> Request:
        """Credentials go only to the origin that the spider sends them to."""
        example = self._examples.get(split(url).origin)
        return Request(url) if example is None else example.replace(url=url)

    def own_form(self, url: str) -> str:
        """The URL as the spider would write it, if it differs by "www." or its scheme."""
        origin = split(url).origin
        if origin in self._examples:
            return url
        host = origin.partition("://")[2].removeprefix("www.")
        forms = (f"{scheme}://{www}{host}" for scheme in ("https", "http") for www in ("", "www."))
        return next((f + url[len(origin) :] for f in forms if f in self._examples), url)
