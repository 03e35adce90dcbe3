"""Keep the cookie jars in the job, and the same on every worker."""

from __future__ import annotations

import logging
from contextlib import suppress
from functools import lru_cache
from http.cookiejar import Cookie
from typing import TYPE_CHECKING, Any, NamedTuple

from cachetools import LRUCache
from msgspec import Struct, msgpack
from scrapy import Request
from scrapy.utils.httpobj import urlparse_cached

from scrapy_frontiers.backends.codec import RequestCodec, UnstorableError
from scrapy_frontiers.context import Context, CrawlPart, guarded
from scrapy_frontiers.credentials.tokens import fingerprint
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.keys import digest

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.engine.cookies import Jars
    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_PREFIX = "cookie "


class _Stored(Struct, array_like=True):
    """The fields are stored by position."""

    #: The jar's key, in the meta of an encoded request.
    jar: bytes
    domain: str
    path: str
    name: str
    #: The other arguments of ``Cookie``, or None once it is deleted.
    fields: dict[str, Any] | None
    #: The key of the page that has set it.
    page: int | None


class _Domain(NamedTuple):
    jar: Any
    name: str


#: By path and name.
_Changes = dict[tuple[str, str], _Stored]


class Cookies(CrawlPart, PageHandler):
    """A change is first noticed, and is stored when its page is."""

    def __init__(self, context: Context, jars: Jars) -> None:
        super().__init__(context)
        self._jars, self._metadata, self._chain = jars, self.frontier.metadata, self.frontier.chain
        is_trusted = self.config.store != "redis" or self.config.redis_pickle
        self._codec = RequestCodec(context.spider, is_trusted=is_trusted)
        self._encoded_keys: LRUCache[Any, bytes] = LRUCache(1000)
        #: The jars as they were last seen, and the changes that the job does not have yet.
        self._seen: dict[_Domain, dict[tuple[str, str], Cookie]] = {}
        self._unstored: dict[_Domain, _Changes] = {}
        #: By page in progress, the domains whose changes its links may need.
        self._of_pages: dict[int, set[_Domain]] = {}
        #: A login is made with empty jars, so the job's cookies wait until it has ended.
        self._waiting: dict[str, bytes] = {}
        self._has_warned = False

    def start(self) -> None:
        self._jars.watch(self._answered)
        self._metadata.watch_shared(_PREFIX, self._receive)

    def sources(self) -> set[int]:
        """The keys of the pages that have set the job's cookies."""
        stored = (_decode(value) for value in self._metadata.shared(_PREFIX).values())
        return {each.page for each in stored if each.fields and each.page is not None}

    def renew(self, name: str, old: str, new: str) -> None:
        """A start request brings another value than in the last run, and will not be sent.

        ``old`` is the fingerprint of that run's value.
        """
        for key in self._jars:
            for cookie in self._jars.get(key):
                if cookie.name == name and fingerprint(cookie.value or "") == old:
                    cookie.value = new

    def sending(self, visit: Visit) -> None:
        if self._waiting:
            self._catch_up()

    def downloaded(self, visit: Visit, result: object) -> bool:
        if isinstance(result, Request) and not result.meta.get("dont_merge_cookies"):
            result.headers.pop("Cookie", None)  # the jar gives it again, so it need not be stored
        return True

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        self.store_for(visit)

    def store_for(self, visit: Visit) -> None:
        if domains := self._of_pages.pop(visit.node.key, None):
            self._store(domains)

    def checkpoint(self, *, final: bool) -> None:
        """Store the changes that no page in progress has made."""
        if final:  # the project may have changed a jar itself
            known = (_Domain(key, name) for key in self._jars for name in self._jars.domains(key))
            for domain in {*known, *self._seen}:
                self._notice(domain, None)
        if self._unstored:
            self._store(self._unstored.keys() - set().union(*self._of_pages.values()))

    @guarded
    def _answered(self, request: Request) -> None:
        if request.meta.get("dont_merge_cookies"):
            return
        key, visit = request.meta.get("cookiejar"), self.context.visits.get(request)
        for jar in [key] if key in self._jars else self._jars:  # a subclass has keys of its own
            held = self._jars.domains(jar)
            for name in _domains_of(urlparse_cached(request).hostname or ""):
                if name in held or (jar, name) in self._seen:
                    self._notice(domain := _Domain(jar, name), visit)
                    if domain in self._unstored:
                        self._assign(domain, visit)

    def _assign(self, domain: _Domain, visit: Visit | None) -> None:
        if visit is None:  # an inline download, say
            self._store([domain])
        else:
            self._of_pages.setdefault(visit.node.key, set()).add(domain)

    def _notice(self, domain: _Domain, visit: Visit | None) -> None:
        paths = self._jars.domains(domain.jar).get(domain.name, {})
        now = {(path, name): each for path in paths for name, each in paths[path].items()}
        before, self._seen[domain] = self._seen.get(domain, {}), now
        for place in (now.keys() | before.keys()) if now != before else ():
            fields = _fields(now.get(place))
            if fields != _fields(before.get(place)) and (jar := self._encode(domain.jar)):
                change = _Stored(
                    jar, domain.name, *place, fields, visit.node.key if visit else None
                )
                self._unstored.setdefault(domain, {})[place] = change

    def _store(self, domains: Iterable[_Domain]) -> None:
        """Half a login must not replace a whole one."""
        if self._chain.is_running:
            return
        self._catch_up()
        for domain in list(domains):
            for change in self._unstored.pop(domain, {}).values():
                name = digest(repr(domain.jar), change.domain, change.path, change.name)[:24]
                self._metadata.share(_PREFIX + name, msgpack.encode(change), change.domain)

    def _catch_up(self) -> None:
        while self._waiting and not self._chain.is_running:
            self._receive(*self._waiting.popitem())

    def _receive(self, name: str, value: bytes) -> None:
        if self._chain.is_running:
            self._waiting[name] = value
            return
        self._waiting.pop(name, None)
        stored = _decode(value)
        key = self._codec.decode(stored.jar, "data:,", str).meta["cookiejar"]
        domain, place = _Domain(key, stored.domain), (stored.path, stored.name)
        if place in self._unstored.get(domain, ()):
            return  # this worker's own value will be stored later, and so wins
        jar, seen = self._jars.get(key), self._seen.setdefault(domain, {})
        if stored.fields is None:
            seen.pop(place, None)
            with suppress(KeyError):
                jar.clear(stored.domain, *place)
        else:
            seen[place] = cookie = Cookie(
                domain=stored.domain, path=stored.path, name=stored.name, rest={}, **stored.fields
            )
            jar.set_cookie(cookie)

    def _encode(self, key: object) -> bytes:
        """A key can be stored if the requests that use it can. Otherwise this gives nothing."""
        if key not in self._encoded_keys:
            try:
                encoded = self._codec.encode(Request("data:,", meta={"cookiejar": key}))
            except UnstorableError:
                encoded = b""
                if not self._has_warned:
                    self._has_warned = True
                    logger.warning(
                        "The job cannot keep the cookie jar %.80r. Name it by text or a number.",
                        key,
                    )
            self._encoded_keys[key] = encoded
        return self._encoded_keys[key]


_decode = msgpack.Decoder(_Stored).decode
_FIELDS = (
    *("version", "value", "port", "port_specified", "domain_specified", "domain_initial_dot"),
    *("path_specified", "secure", "expires", "discard", "comment", "comment_url"),
)


def _fields(cookie: Cookie | None) -> dict[str, Any] | None:
    if cookie is None:
        return None
    fields = {name: getattr(cookie, name) for name in _FIELDS}
    return fields | {"expires": cookie.expires and max(min(cookie.expires, 1 << 62), 0)}


@lru_cache(4096)
def _domains_of(host: str) -> list[str]:
    """Those for which the host may set a cookie. A host without a dot has ".local" added."""
    labels = host.split(".")
    names = [".".join(labels[start:]) for start in range(len(labels))] + [f"{host}.local", "local"]
    return [*names, *(f".{name}" for name in names)]
