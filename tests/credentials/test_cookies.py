"""Cookies and logins, in the cases that the generated shops do not have."""

import json
from collections import defaultdict

import pytest
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware

from benchmarks.daily_shop import prose
from tests.server import Reply, html, redirect, tagged

STOCK = "scrapy.downloadermiddlewares.cookies.CookiesMiddleware"
PRODUCTS = [f"/p/{n}" for n in range(12)]


class OneJarForEachHost(CookiesMiddleware):
    def process_request(self, request, **spider):
        request.meta["cookiejar"] = request.url.split("/")[2]
        return super().process_request(request, **spider)


class CookiesElsewhere:
    jars = defaultdict(dict)


def sets(cookie, page):
    return Reply(page, headers={"Set-Cookie": cookie})


def cookies_of(site, prefix="/p/"):
    return {hit.headers.get("Cookie") for hit in site.hits if hit.path.startswith(prefix)}


@pytest.fixture
def shop(site):
    site.pages = {"/": html("/eu"), "/eu": sets("currency=EUR; Path=/", html(*PRODUCTS))}
    site.fallback = lambda hit: html(text=hit.path)


@pytest.mark.once
def test_a_subclass_of_the_middleware_works_and_another_is_named(scrapy, site, shop):
    options = {"DOWNLOADER_MIDDLEWARES": {STOCK: None, f"{__name__}.OneJarForEachHost": 700}}
    for cap in (5, 0):
        scrapy("BreadthFirst", JOBDIR="job", FRONTIER_MAX_PAGES=cap, **options)
    assert cookies_of(site) == {"currency=EUR"}
    other = {STOCK: None, f"{__name__}.CookiesElsewhere": 700}
    log = scrapy("BreadthFirst", JOBDIR="other", DOWNLOADER_MIDDLEWARES=other).log
    assert f"cannot read the cookies of {__name__}.CookiesElsewhere" in log


def test_a_new_round_begins_with_empty_jars(scrapy, site, job):
    site.pages = {"/": sets("a=1", html("/b")), "/b": html()}
    for _ in range(2):
        scrapy("AStar", **job)
    assert [hit.headers.get("Cookie") for hit in site.hits] == [None, "a=1", None]


@pytest.mark.parametrize("spider", ["links", "login"])
def test_a_retry_in_a_finished_job_first_fetches_its_cookies_again(scrapy, site, job, shop, spider):
    site.pages |= {"/login": "form", "/session": redirect("/eu"), "/p/3": Reply(status=500)}
    options = {"args": ["-o", "a.jsonl"], "RETRY_ENABLED": False, **job}
    scrapy("AStar", spider, **options)
    del site.pages["/p/3"]
    scrapy.frontier("retry", **job)
    site.forget()
    scrapy("AStar", spider, **options)
    assert (site.paths[-2:], cookies_of(site)) == (["/eu", "/p/3"], {"currency=EUR"})
    paths = [json.loads(line)["path"] for line in (scrapy.folder / "a.jsonl").open()]
    assert sorted(paths) == sorted(["/"] * (spider == "links") + ["/eu", *PRODUCTS])


def test_a_start_chain_logs_in_afresh_and_keeps_the_other_cookies(scrapy, site, job, shop):
    site.pages["/login"] = "form"
    site.pages["/session"] = lambda hit: sets(f"login={hit.number}", html("/eu"))
    for cap in (6, 0):
        site.hits = []
        scrapy("BreadthFirst", "login", FRONTIER_START_CHAIN=2, FRONTIER_MAX_PAGES=cap, **job)
    assert cookies_of(site, "/login") == {None}
    assert [sorted(each.split("; ")) for each in cookies_of(site)] == [["currency=EUR", "login=2"]]


@pytest.mark.parametrize("revisit", ["all", "changed"])
def test_no_pass_spares_a_page_that_sets_a_cookie(scrapy, site, job, shop, revisit):
    def switch(hit):
        is_spared = "If-None-Match" in hit.headers
        headers = {"Set-Cookie": "currency=EUR; Path=/", "ETag": '"1"'}
        page = html(*PRODUCTS * (not night))
        return Reply(status=304) if is_spared else Reply(page, headers=headers)

    options = {"items": "/p/", "CONCURRENT_REQUESTS": 1, "FRONTIER_REVISIT": revisit, **job}
    for night in range(3):
        site.pages = {"/": tagged(html(*PRODUCTS * bool(night), "/eu")), "/eu": switch}
        assert len(scrapy("ChangeFilter", **options).paths) == 12 * (not night)
    assert (site.paths.count("/eu"), cookies_of(site)) == (3, {"currency=EUR"})


@pytest.mark.parametrize(
    "refusal",
    [redirect("/login?next=x"), Reply(status=401), '<form><input type="password"></form>'],
    ids=["redirect", "status", "form"],
)
def test_a_continuous_crawl_logs_in_again(scrapy, site, anywhere, refusal):
    def private(hit):
        is_in = hit.headers.get("Cookie") == f"login={valid}"
        return html(text=f"{hit.path} {valid * (hit.path == '/p/3')}") if is_in else refusal

    valid, site.fallback = 1, private
    site.pages = {"/login": "form"}
    site.pages["/session"] = lambda hit: sets(f"login={hit.number}", html(*PRODUCTS))
    options = {"FRONTIER_CONTINUOUS": True, "FRONTIER_START_CHAIN": 2, "items": "/p/"}
    options |= {"FRONTIER_PAGES_PER_HOUR": 360_000, "FRONTIER_MIN_REVISIT_INTERVAL": 0.5}
    process = scrapy.start("BreadthFirst", "login", CLOSESPIDER_ITEMCOUNT=13, **options, **anywhere)
    scrapy.until(process, lambda: site.paths.count("/p/3") > 1)
    valid = 2
    result = scrapy.wait(process)
    assert (result.paths, site.paths.count("/session")) == (sorted([*PRODUCTS, "/p/3"]), 2)


@pytest.mark.once
@pytest.mark.parametrize("has_effect", [True, False])
def test_a_cookie_that_changes_other_pages_is_named(scrapy, site, has_effect):
    def product(hit):
        is_changed = int(hit.path[3:]) % 3 == 0
        variant = hit.headers["Cookie"] if has_effect else night * is_changed
        return html(text=f"{prose(hit.path)} {variant}")

    site.fallback = product
    for night in (1, 2):
        is_switched = night == 2 and has_effect
        site.pages["/fr"] = sets(["language=fr; Path=/"] * is_switched, html(*PRODUCTS))
        links = ["/fr"] if is_switched else [*PRODUCTS, "/fr"]
        site.pages["/"] = sets(["language=en", f"visit={night}"][: 2 - has_effect], html(*links))
        log = scrapy("ChangeFilter", JOBDIR="job", CONCURRENT_REQUESTS=1).log
    assert ("The cookie 'language'" in log, "'visit'" in log) == (has_effect, False)
