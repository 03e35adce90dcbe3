"""Tell secrets by their names, since a value may look like anything."""

from __future__ import annotations

import re
from functools import lru_cache

HIDDEN = "REDACTED"
_PASSWORD = re.compile(r"(?i)pass(word|wd|wort|phrase|code)|(^|[\W_]|%5B)(pass|pwd?)($|[\W_])")
_SECRET = re.compile(
    r"(?i)secret|credential|token|[cx]srf|jwt|bearer|signature|auth(?!or(?!i[sz]))|cookies?$"
    r"|(api|app|access|private|subscription|licen[cs]e).?key|sess(ion)?.?(id|key)"
)
_KEY = re.compile(r"(?i)(^|[\W_])(key|sig|sid|session|app.?id)$")
#: A token of this kind is a place in a list.
_CURSOR = re.compile(r"(?i)page|next|cursor|continu")
_USER = re.compile(r"(?<=://)[^/?#\s\"<>]*@")
_PARAMETER = re.compile(r"([?&;][\w.%\[\]-]{1,80}=)([^?&#;\s\"<>]+)")


def is_password_name(name: str) -> bool:
    return _PASSWORD.search(name) is not None


@lru_cache(4096)
def is_secret_name(name: str) -> bool:
    return is_password_name(name) or bool(_SECRET.search(name) and not _CURSOR.search(name))


@lru_cache(4096)
def is_key_name(name: str) -> bool:
    """In a URL or a header, a vaguer name such as ``key`` counts too."""
    return is_secret_name(name) or _KEY.search(name) is not None


def redact(text: str) -> str:
    """Take the passwords and keys out of each URL in the text."""

    def hide(match: re.Match[str]) -> str:
        is_shown = not is_key_name(match[1][1:-1]) or match[2] in ("*", "N")
        return match[0] if is_shown else match[1] + HIDDEN

    return _PARAMETER.sub(hide, _USER.sub("", text))
