"""What a user writes to name some URLs: a glob, a domain, a suffix or a regular expression."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.patterns.globs import Glob, parts_of

if TYPE_CHECKING:
    from tldextract import TLDExtract

Matcher = Callable[[str], object]

#: Before a glob, it keeps that from also being read as a regular expression.
ONLY_GLOB = "glob:"
_ENCODED_SEPARATOR = re.compile("%(?=2[36]|3[BF])", re.IGNORECASE)
_NAME = re.compile(r"(\*?\.)?((?:[\w-]+\.)*[\w-]+)(?::(\d+))?")
_HOST = re.compile(r"(?:https?://)?([\w.-]+(?::\d+)?)(?=/)", re.IGNORECASE)
#: Two stars, or an N that stands alone or ends a file's name.
_MARK_OF_A_GLOB = re.compile(r"\*\*|[/=|:]N(?![^/?&|.])|[a-z_-]N\.\w+$")


def any_of(source: str, entries: Iterable[str | re.Pattern[str]]) -> Callable[[str], bool]:
    """Whether a URL matches one of these entries. An error names their source."""
    matchers: list[Matcher] = []
    for entry in entries:
        try:
            matchers += _matchers(entry)
        except (re.error, ValueError) as error:
            raise SettingError(
                f"{source}: {entry!r} is not a domain, a suffix, a plan's pattern or a regular "
                f"expression ({error})."
            ) from None
    return lambda url: any(matches(url) for matches in matchers)


def is_only_glob(entry: str) -> bool:
    """Whether nobody would mean it as a regular expression."""
    with suppress(ValueError):
        return bool(_MARK_OF_A_GLOB.search(entry) and _glob_matcher(entry))
    return False


def _matchers(entry: str | re.Pattern[str]) -> list[Matcher]:
    if isinstance(entry, re.Pattern):
        return [_expression_matcher(entry)]
    if entry.startswith(ONLY_GLOB) or is_only_glob(entry):
        return [_glob_matcher(entry.removeprefix(ONLY_GLOB))]
    if (name := _NAME.fullmatch(entry)) and ("." in entry or name[3]):
        return [_name_matcher(name[2].lower(), name[3], is_suffix=bool(name[1]))]
    if entry.startswith("*"):
        entry = ".*".join(map(re.escape, entry[1:].split("*"))) + "$"
    matchers = [_expression_matcher(re.compile(entry, re.IGNORECASE))]
    with suppress(ValueError):  # it may be meant as a glob too, as /list?sort=* is
        matchers.append(_glob_matcher(entry))
    return matchers


def _glob_matcher(text: str) -> Matcher:
    """Without a host, it holds for all. Raises ValueError."""
    if named := _HOST.match(text.strip()):
        glob = Glob.parse(named[1].lower(), text)
        return lambda url: glob.matches(parts_of(url))
    glob = Glob.parse("", text)
    return lambda url: glob.matches(parts_of(url)._replace(host=""))


def _expression_matcher(pattern: re.Pattern[str]) -> Matcher:
    return lambda url: pattern.search(url) or ("%" in url and pattern.search(_decoded(url)))


def _decoded(url: str) -> str:
    """Separators stay encoded, or a URL in a parameter would look like further parameters."""
    return unquote(_ENCODED_SEPARATOR.sub("%25", url))


def _name_matcher(name: str, port: str | None, *, is_suffix: bool) -> Matcher:
    domain = "." + name.encode("idna").decode()
    # ".pdf" and "login.php" look like domains, but end in no public suffix.
    file_name = None if _public_suffixes()(name).suffix else ("." if is_suffix else "/") + name

    def matches(url: str) -> bool:
        parts = urlsplit(url)
        if f".{parts.hostname}".rstrip(".").endswith(domain):
            return port is None or parts.netloc.endswith(f":{port}")
        return file_name is not None and parts.path.lower().endswith(file_name)

    return matches


@cache
def _public_suffixes() -> TLDExtract:
    from tldextract import TLDExtract  # only here: it is slow to load

    return TLDExtract(suffix_list_urls=(), cache_dir=None)  # the bundled list; no download
