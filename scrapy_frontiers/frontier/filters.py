"""``FRONTIER_ALLOW``, ``FRONTIER_DENY``, and what ``scrapy frontier deny`` has added."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.model.drops import Drop, drop_of
from scrapy_frontiers.model.nodes import ROOT, Node

if TYPE_CHECKING:
    from tldextract import TLDExtract

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.backend import Metadata

Matcher = Callable[[str, SplitResult], object]

RULES = Drop.ALLOW, Drop.DENY
#: The counters that are 1 for each denial. Its name, a tab and its entry make a counter's name.
_DENIED = "denied"
_ENCODED_SEPARATOR = re.compile("%(?=2[36]|3[BF])", re.IGNORECASE)
_NAME = re.compile(r"(\*?\.)?((?:[\w-]+\.)*[\w-]+)(?::(\d+))?")


class UrlFilter:
    def __init__(self, config: Config) -> None:
        self._allow = _compile("FRONTIER_ALLOW", config.allow)
        self._deny = _compile("FRONTIER_DENY", config.deny)
        self._own_deny = self._deny
        self._denials: dict[str, str] = {}

    def read_denials(self, metadata: Metadata) -> None:
        if (found := denials(metadata)) != self._denials:
            self._denials = found
            self._deny = self._own_deny + _compile("scrapy frontier deny", found.values())

    def rule_against_queued(self, node: Node) -> Drop | None:
        """The rules may have changed since the node was admitted."""
        return self.rule_against(node.url, seed=bool(node.flags & ROOT))

    def rule_against(self, url: str, *, seed: bool = False) -> Drop | None:
        """The rule that drops the URL, if one does.

        A start request need not be allowed: it is the way in.
        """
        if not (self._allow or self._deny):
            return None
        parts = urlsplit(url)
        if any(matches(url, parts) for matches in self._deny):
            return Drop.DENY
        if self._allow and not seed and not any(matches(url, parts) for matches in self._allow):
            return Drop.ALLOW
        return None


def any_of(source: str, entries: Iterable[str]) -> Callable[[str], bool]:
    """Whether a URL matches one of these entries. An error names their source."""
    matchers = _compile(source, entries)
    return lambda url: any(matches(url, urlsplit(url)) for matches in matchers)


def is_filtered(node: Node) -> bool:
    """Whether the filter has dropped it, so that it is no part of the link graph."""
    return drop_of(node) in RULES


def denials(metadata: Metadata) -> dict[str, str]:
    """What the user typed, and the entry of FRONTIER_DENY that it stands for."""
    return dict(name.partition("\t")[::2] for name in +metadata.counters(_DENIED))


def set_denial(metadata: Metadata, name: str, entry: str | None) -> None:
    for counter, count in list(metadata.counters(_DENIED).items()):
        if counter.partition("\t")[0] == name:
            metadata.increment(_DENIED, counter, -count)
    if entry is not None:
        metadata.increment(_DENIED, f"{name}\t{entry}")


def _compile(setting: str, entries: Iterable[str | re.Pattern[str]]) -> list[Matcher]:
    matchers = []
    for entry in entries:
        try:
            matchers.append(_matcher(entry))
        except (re.error, UnicodeError) as error:
            raise SettingError(
                f"{setting}: {entry!r} is not a domain, a suffix or a regular expression ({error})."
            ) from None
    return matchers


def _matcher(entry: str | re.Pattern[str]) -> Matcher:
    if isinstance(entry, re.Pattern):
        pattern = entry
    elif (name := _NAME.fullmatch(entry)) and ("." in entry or name[3]):
        return _name_matcher(name[2].lower(), name[3], is_suffix=bool(name[1]))
    elif entry.startswith("*"):
        pattern = re.compile(".*".join(map(re.escape, entry[1:].split("*"))) + "$", re.IGNORECASE)
    else:
        pattern = re.compile(entry, re.IGNORECASE)
    return lambda url, _: pattern.search(url) or ("%" in url and pattern.search(_decoded(url)))


def _decoded(url: str) -> str:
    """Separators stay encoded, or a URL in a parameter would look like further parameters."""
    return unquote(_ENCODED_SEPARATOR.sub("%25", url))


def _name_matcher(name: str, port: str | None, *, is_suffix: bool) -> Matcher:
    domain = "." + name.encode("idna").decode()
    # ".pdf" and "login.php" look like domains, but end in no public suffix.
    file_name = None if _public_suffixes()(name).suffix else ("." if is_suffix else "/") + name

    def matches(_: str, parts: SplitResult) -> bool:
        if f".{parts.hostname}".rstrip(".").endswith(domain):
            return port is None or parts.netloc.endswith(f":{port}")
        return file_name is not None and parts.path.lower().endswith(file_name)

    return matches


@cache
def _public_suffixes() -> TLDExtract:
    from tldextract import TLDExtract  # only here: it is slow to load

    return TLDExtract(suffix_list_urls=(), cache_dir=None)  # the bundled list; no download
