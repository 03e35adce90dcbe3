"""Read and write the jars of Scrapy's cookie middleware."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, cast

from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http.cookies import CookieJar

from scrapy_frontiers.engine.components import first_of

if TYPE_CHECKING:
    from http.cookiejar import Cookie

    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response


class Jars:
    """A jar's key is the ``cookiejar`` in the meta of its requests."""

    def __init__(self, chain: Any, middleware: CookiesMiddleware) -> None:
        self._chain, self._middleware = chain, middleware

    def __contains__(self, key: object) -> bool:
        return key in self._middleware.jars

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._middleware.jars))

    def domains(self, key: object) -> dict[str, dict[str, dict[str, Cookie]]]:
        """The jar's cookies by domain, path and name. Only to be read."""
        jar = self._middleware.jars.get(key)
        return jar._cookies if isinstance(jar, CookieJar) else {}

    def get(self, key: object) -> CookieJar:
        jars = self._middleware.jars
        return jars[key] if isinstance(jars, defaultdict) else jars.setdefault(key, CookieJar())

    def watch(self, answered: Callable[[Request], None]) -> None:
        """Call it as soon as the middleware has taken the cookies of a response."""

        def process_response(
            request: Request, response: Response, spider: object = None
        ) -> Response:
            answered(request)
            return response

        methods = self._chain.methods["process_response"]
        methods.insert(methods.index(self._middleware.process_response) + 1, process_response)


def cookie_jars(crawler: Crawler) -> Jars | None:
    chain = cast("Any", crawler.engine).downloader.middleware
    middleware = first_of(chain.middlewares, CookiesMiddleware)
    return Jars(chain, middleware) if middleware and _is_readable(middleware) else None


def unreadable_cookie_middlewares(crawler: Crawler) -> list[object]:
    middlewares = cast("Any", crawler.engine).downloader.middleware.middlewares
    return [
        each
        for each in middlewares
        if not _is_readable(each)
        and (isinstance(each, CookiesMiddleware) or "cookie" in type(each).__name__.lower())
    ]


def _is_readable(middleware: object) -> bool:
    jars = getattr(middleware, "jars", None)
    if not (isinstance(middleware, CookiesMiddleware) and isinstance(jars, MutableMapping)):
        return False
    factory = getattr(jars, "default_factory", None)
    return factory is None or isinstance(factory(), CookieJar)
