"""Learn which parts of a host's URLs are session tokens: they change, and the page does not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.middlewares.memory import Memory
    from scrapy_frontiers.middlewares.novelty import Content

# A parameter's long value, or a long path segment with a digit, but not a date.
_CANDIDATE = re.compile(
    r"[?&;]([^=&;#]+)=(?!\d{4}-\d\d)([^&;?#]{6,})|(?<!/)/(?=[^/?#;]*\d)(\w{8,})(?=/)"
)
_PAGES_TO_BE_SURE = 3


class Sessions:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def repeated_token(self, url: str, host: str) -> str | None:
        """The name of the token, if the URL has been requested before under another.

        Call it for each request.
        """
        if not has_candidates(url):
            return None
        token, is_again = None, not self._memory.add(f"requested {url}")
        for name, rest, _ in _variants(url):
            tally = self._memory.tally(f"{host} token {name}")
            is_token = tally.repeats >= _PAGES_TO_BE_SURE + 10 * tally.distinct
            if not self._memory.add(f"requested without {rest}") and is_token and not is_again:
                token = name
        return token

    def record(self, url: str, host: str, content: Content) -> None:
        memory = self._memory
        for name, rest, values in _variants(url):
            signature = content.signature(without=values)
            is_first_url = memory.add(f"fetched without {rest}")
            is_other_page = memory.add(f"fetched without {rest} {signature}")
            if is_first_url:
                continue
            tally = memory.change(f"{host} token {name}")
            if is_other_page:
                tally.distinct += 1
            else:
                # One page that repeats may be an error page. Several must.
                tally.repeats += memory.add(f"{host} token {name} {signature}")


def has_candidates(url: str) -> bool:
    return _CANDIDATE.search(url) is not None


def _variants(url: str) -> Iterator[tuple[str, str, str]]:
    """Each candidate and, if there are several, all at once: the name, the rest, the value."""
    url = url.partition("#")[0]
    matches = list(_CANDIDATE.finditer(url))
    names = [match[1] or f"segment {url.count('/', 0, match.start()) - 1}" for match in matches]
    values = [match[2] or match[3] for match in matches]
    for match, name, value in zip(matches, names, values, strict=True):
        yield name, f"{name} {url[: match.start()]} {url[match.end() :]}", value
    if len(matches) > 1:
        yield " and ".join(names), f"{names} {_CANDIDATE.sub(' ', url)}", " ".join(values)
