"""When in doubt, the crawl does what Scrapy would, and its own requests change nothing."""

import pytest

from tests.blocks.test_refusals import RECORDS, WAIT, Shop
from tests.guards.test_unproductive import ADDON
from tests.server import Reply, html, in_turn

CHALLENGE = "<html><script>var puzzle = {}; solve(puzzle);</script></html>"


@pytest.mark.parametrize("way", ["202", "405", "script"])
def test_a_refusal_without_words_is_noticed(scrapy, site, way):
    def answer(hit):
        if len(site.hits) >= 30 and not began:
            began.append(hit.time)
        if not began or hit.time > began[0] + 0.7:
            return page(hit)
        return CHALLENGE.format(len(site.hits)) if way == "script" else Reply(status=int(way))

    Shop(site)
    began, page, site.fallback = [], site.fallback, answer
    assert scrapy(None, "headlines", **ADDON, **WAIT).paths == RECORDS


def test_no_test_asks_for_a_page_that_sets_a_cookie_or_logs_out(scrapy, site):
    site.pages = {
        "/": Reply(html("/sign-out", *RECORDS[:9]), headers={"Set-Cookie": "a=1"}),
        "/sign-out": html(text="Goodbye"),
    }
    site.fallback = Reply(status=403)
    scrapy("BreadthFirst", CONCURRENT_REQUESTS=1, **WAIT)
    assert site.paths == ["/", "/sign-out", *RECORDS[:9]]


def test_the_wait_is_for_all_blocks_between_two_answers(scrapy, site):
    """The start page is refused at each test, and answers after each rest."""
    start = html(*RECORDS, text="Welcome")
    site.pages = {"/": lambda hit: start if hit.number % 2 else Reply(status=403)}
    site.fallback = Reply(status=403)
    result = scrapy("BreadthFirst", check=False, **WAIT)
    assert (result.status, result.stats["frontier/blocks"]) == (1, 2)


@pytest.mark.once
def test_one_refusing_host_of_many_gets_one_rest(scrapy, site, monkeypatch):
    def answer(hit):
        if hit.host == "0.example":
            return html(*RECORDS) if hit.number == 1 and hit.path[-1] == "/" else Reply(status=403)
        return "Only this"

    monkeypatch.setenv("http_proxy", site.url(""))
    site.fallback, seeds = answer, ",".join(f"http://{n}.example/" for n in range(8))
    result = scrapy("BreadthFirst", seeds=seeds, **WAIT | {"FRONTIER_BLOCK_WAIT": 60})
    assert result.stats["frontier/blocked_hosts"] == 1
    assert site.paths.count("http://0.example/") == 3  # its visit, the test, and after the rest


@pytest.mark.parametrize(
    "first", [{"/": Reply(status=503)}, {"/list/0": "One moment"}], ids=["start page", "notice"]
)
def test_the_next_run_asks_for_a_refused_only_request(scrapy, site, job, first):
    Shop(site)
    options = {"filter_seeds": 1, **ADDON, **WAIT, **job}
    site.pages = first
    assert scrapy(None, "headlines", **options).paths == []
    site.pages = {}
    assert scrapy(None, "headlines", **options).paths == RECORDS


def test_the_next_run_asks_for_the_pages_that_a_block_has_failed(scrapy, site, job):
    (shop := Shop(site)).refuse("403", 20, seconds=999)
    options = {"args": ["-O", "a.csv"], **WAIT, "FRONTIER_BLOCK_WAIT": 0, **job}
    assert len(scrapy("BreadthFirst", "headlines", **options).paths) < 20
    shop.refuse(None, 0)
    scrapy("BreadthFirst", "headlines", **options)
    rows = (scrapy.folder / "a.csv").read_text().splitlines()[1:]
    assert (len(rows), "/" in site.paths) == (len(RECORDS), False)


def test_a_robots_txt_that_cannot_be_reached_closes_its_site(scrapy, site):
    rules = "User-agent: *\nDisallow: /private"
    site.pages = {"/robots.txt": in_turn(Reply(seconds=1), rules), "/": html("/private", "/open")}
    site.fallback = "text"
    options = {"ROBOTSTXT_OBEY": True, "DOWNLOAD_TIMEOUT": 0.5, "RETRY_ENABLED": False}
    options |= {"FRONTIER_CONTINUOUS": True, "CLOSESPIDER_ITEMCOUNT": 2}
    assert "cannot be reached" in scrapy("BreadthFirst", check=False, **options).log
    assert site.paths == ["/robots.txt", "/robots.txt", "/", "/open"]
