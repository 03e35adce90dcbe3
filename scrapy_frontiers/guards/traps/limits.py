"""The fixed limits on a request's depth and URL, with their overrides for each host."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from scrapy.utils.httpobj import urlparse_cached

from scrapy_frontiers.config import PARSERS, Config
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.model.drops import Drop

if TYPE_CHECKING:
    from scrapy import Request

_PREFIX = "FRONTIER_TRAP_"


class TrapLimits:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._by_host = {
            host: replace(config, **dict(_override(host, *entry) for entry in overrides.items()))
            for host, overrides in config.trap_hosts.items()
        }

    def of(self, netloc: str) -> Config:
        """The settings for the host, or else for the nearest domain above it."""
        host = (urlsplit(f"//{netloc}").hostname or "") if self._by_host else ""
        while host and host not in self._by_host:
            host = host.partition(".")[2]
        return self._by_host.get(host, self._config)

    def patience(self, netloc: str) -> int:
        return self.of(netloc).trap_patience

    def exceeded(self, request: Request) -> Drop | None:
        url = urlparse_cached(request)
        config = self.of(url.netloc)
        segments = [segment for segment in url.path.split("/") if segment]
        # A path that repeats several segments repeats each of them. Numbers are left out, since
        # dates and map tiles repeat them.
        names = Counter(segment for segment in segments if not segment.isdigit())
        measures = {
            "max_depth": request.meta.get("depth", 0),
            "max_url_length": len(request.url),
            "max_repeats": max(names.values(), default=0),
            "max_path_depth": len(segments),
            "max_parameters": len(list(filter(None, url.query.split("&")))),
        }
        for name, measure in measures.items():
            if 0 < getattr(config, f"trap_{name}") < measure:
                return Drop(f"trap/{name}")
        return None


def _override(host: str, name: str, value: object) -> tuple[str, Any]:
    known = [key.removeprefix(_PREFIX) for key in PARSERS if key.startswith(_PREFIX)]
    known.remove("HOSTS")
    short = str(name).upper().removeprefix(_PREFIX)
    try:
        if short not in known:
            raise ValueError(f"expected one of {', '.join(known).lower()}")
        return f"trap_{short.lower()}", PARSERS[_PREFIX + short](value)
    except ValueError as error:
        raise SettingError(f"{_PREFIX}HOSTS: {name}={value!r} for {host}: {error}.") from None
