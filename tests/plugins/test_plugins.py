"""The add-on beside other plugins. ``tox -e plugins,plugins-splash`` installs them."""

import json
import shutil
from itertools import pairwise
from urllib.parse import urlsplit

import pytest

from tests.server import html, tree

SPIDERS = {"SPIDER_MODULES": "tests.plugins.spiders"}
ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}


@pytest.mark.parametrize("order", ["AdaptiveAStar", "ChangeFilter"])
def test_playwright_never_runs_out_of_tabs(scrapy, site, order):
    pytest.importorskip("scrapy_playwright")
    products = [f"/{n}{query}" for n in range(4) for query in ("", "?from=list")]
    site.pages = {"/": html(*products)}
    site.fallback = lambda hit: html(text=f"All about product {hit.path[1]} of ours")
    flags = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    options = {
        "DOWNLOAD_HANDLERS": {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        "PLAYWRIGHT_LAUNCH_OPTIONS": {"executable_path": shutil.which("chromium"), "args": flags},
        "CONCURRENT_REQUESTS": 2,
        "JOBDIR": "job",
    }
    first, second = (scrapy(order, "browsing", **SPIDERS, **ADDON, **options) for _ in range(2))
    assert {path[:2] for path in first.paths} == {"/", "/0", "/1", "/2", "/3"}
    assert second.paths == []


def test_splash_keeps_the_sites_slot_and_filters_and_resumes(scrapy, site):
    pytest.importorskip("scrapy_splash")
    pages = tree(8)
    pages["/"] = pages.pop("/0")
    site.pages["/render.html"] = lambda hit: pages[urlsplit(json.loads(hit.body)["url"]).path]
    options = {
        "SPIDER_MODULES": "tests.plugins.splash_spiders",
        "SPLASH_URL": site.url("", "localhost"),
        "DOWNLOADER_MIDDLEWARES": {"scrapy_splash.SplashMiddleware": 725},
        "REQUEST_FINGERPRINTER_CLASS": "scrapy_splash.SplashRequestFingerprinter",
        "DOWNLOAD_SLOTS": {"127.0.0.1": {"delay": 0.2, "randomize_delay": False}},
        "FRONTIER_ALLOW": "127.0.0.1",
        "JOBDIR": "job",
    }
    first = scrapy(None, "splashing", FRONTIER_MAX_PAGES_PER_HOST=4, **ADDON, **options)
    assert len(site.hits) == 4
    assert min(later.time - earlier.time for earlier, later in pairwise(site.hits)) > 0.15
    second = scrapy(None, "splashing", **ADDON, **options)
    assert sorted(first.paths + second.paths) == sorted(pages)


def test_poet_injects_page_objects_across_a_resume(scrapy, site):
    pytest.importorskip("scrapy_poet")
    site.pages = {
        path: body.replace("<p>", f"<p>Product {path}") for path, body in tree(30).items()
    }
    options = {"ADDONS": ADDON["ADDONS"] | {"scrapy_poet.Addon": 300}, "JOBDIR": "job", **SPIDERS}
    runs = [scrapy(None, "poetic", FRONTIER_MAX_PAGES=budget, **options) for budget in (10, 0)]
    assert sorted(path for run in runs for path in run.paths) == sorted(site.pages)
