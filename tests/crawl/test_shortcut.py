"""The quick ways for repeated links and plain URLs must change nothing that can be seen."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Request
from scrapy.utils.request import fingerprint

from scrapy_frontiers.model.keys import key_of, page_keys
from tests.server import html

LINKS = 40 * 100
WATCHERS = {
    "nobody": {},
    "signals": {"COUNT_REQUESTS": True},
    "middleware": {"SPIDER_MIDDLEWARES": {"tests.project.parts.LinkCounter": 950}},
    "depth stats": {"DEPTH_STATS_VERBOSE": True},
}


@pytest.mark.parametrize("watcher", WATCHERS)
def test_repeats_are_seen_and_counted_as_under_scrapy(scrapy, site, watcher):
    page = html(*(f"/{n % 40}" for n in range(100)))
    site.pages = {f"/{n}": page for n in range(40)}

    def counts(order):
        stats = scrapy(order, seeds="/0", filter_seeds=1, **WATCHERS[watcher]).stats
        depths = sum(n for name, n in stats.items() if name.startswith("request_depth_count/"))
        seen = (stats.get(f"test/{n}") for n in ("request_scheduled", "request_dropped", "links"))
        return [depths, stats["dupefilter/filtered"], stats["scheduler/enqueued"], *seen]

    stock = counts(None)
    assert stock[1:3] == [LINKS - 39, 40]
    assert counts("AdaptiveAStar") == stock


@given(
    st.sampled_from(["http://a.example", "https://a-b.example:443", "http://A.example:80"])
    | st.sampled_from(["https://127.0.0.1:8080", "http://a.example:443", "http://a.example:080"]),
    st.text("aZ0/./..-_?=&%~;", max_size=12),
)
def test_keys_are_those_of_scrapys_fingerprints(origin, rest):
    request = Request(f"{origin}/{rest}")
    assert page_keys(None)(request) == key_of(fingerprint(request))
