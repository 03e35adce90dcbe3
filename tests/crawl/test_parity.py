"""Run to the end, a scheduler gives the items that Scrapy's own gives."""

import gzip
import json

import pytest

from tests.crawling import ALGORITHMS, COMPLETE, Scrapy
from tests.server import Reply, Site, html, in_turn, redirect, tree

ODD_BODIES = {
    "/binary": Reply(bytes(range(256)), headers={"Content-Type": "application/octet-stream"}),
    "/empty": "",
    "/malformed": "<p><a href='/from-malformed'>x</b></html><a href='#'>\0<table>",
    "/deep": "<div>" * 5000 + "<a href='/from-deep'>x</a>",
    "/json": Reply('{"a": 1}', headers={"Content-Type": "application/json"}),
    "/json-as-html": '{"a": 1}',
    "/cyrillic": Reply(
        html(("/птица", "птица")).encode("cp1251"),
        headers={"Content-Type": "text/html; charset=windows-1251"},
    ),
    "/gzip": Reply(
        gzip.compress(html("/from-gzip").encode()), headers={"Content-Encoding": "gzip"}
    ),
    "/flaky": in_turn(Reply(status=500), html("/from-flaky")),
    "/broken": Reply(status=500),
    "/moved": redirect("/target", 301),
    "/loop": redirect("/loop-back"),
    "/refresh": '<meta http-equiv="refresh" content="0; url=/refreshed">',
}
MEDIA = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}, "FILES_STORE": "files"}


def crawl_everything(scrapy, order, **settings):
    scrapy.site.pages = ODD_BODIES | {
        "/": html(*ODD_BODIES, "/"),
        "/loop-back": redirect("/loop"),
        "/echo": lambda hit: hit.body,
        "/missing": Reply(status=404),
    }
    scrapy.site.fallback = html("/", text="birds")
    result = scrapy(order, "everything", check=False, **MEDIA, **settings)
    assert result.stats["finish_reason"] == "finished", result.log
    assert len(result.errors) == 2, result.log  # the callback that raises, and /broken
    assert scrapy.site.paths.count("/same") == 100
    for item in result.items:
        if "files" in item:
            item.update(files=[file["checksum"] for file in item["files"]], file_urls=None)
    return sorted(json.dumps(item) for item in result.items)


@pytest.fixture(scope="module")
def stock_items(tmp_path_factory):
    with Site() as site:
        items = crawl_everything(Scrapy(tmp_path_factory.mktemp("stock"), site), None)
        site.shutdown()
    assert len(items) > 120
    return items


@pytest.mark.parametrize(
    ("order", "settings"),
    [
        *((name, {}) for name in COMPLETE),
        ("AStar", {"FRONTIER_TOPIC": "birds"}),
        ("AdaptiveAStar", {"FRONTIER_TOPIC": "birds", "JOBDIR": "job"}),
        (None, {"DOWNLOADER_MIDDLEWARES": {"scrapy_frontiers.SpiderTrapMiddleware": 95}}),
        ("OPIC", {"JOBDIR": "job", "CONCURRENT_REQUESTS": 1}),
        ("BestFirstPriorityQueue", {"FRONTIER_TOPIC": "birds"}),
        ("PageRankPriorityQueue", {"JOBDIR": "job"}),
    ],
)
def test_every_kind_of_request_and_response(scrapy, stock_items, order, settings):
    assert crawl_everything(scrapy, order, **settings) == stock_items


@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_priority_queue_resumes_after_a_clean_stop(scrapy, site, name):
    site.pages = tree(120)
    options = {"seeds": "/0", "JOBDIR": "job"}
    first = scrapy(f"{name}PriorityQueue", CLOSESPIDER_PAGECOUNT=20, **options)
    second = scrapy(f"{name}PriorityQueue", **options)
    assert 20 <= len(first.paths) < 120
    assert sorted(first.paths + second.paths) == sorted(site.pages)


@pytest.mark.parametrize("order", ["AdaptiveAStar", "DepthFirstPriorityQueue"])
def test_crawl_spider(scrapy, site, order):
    site.pages = tree(60) | {"/": html("/0")}
    assert scrapy(order, "rules").paths == sorted(tree(60))


@pytest.mark.parametrize("order", ["AStar", "OPICPriorityQueue"])
def test_sitemap_spider(scrapy, site, order):
    site.pages = tree(60)
    entries = "".join(f"<url><loc>{site.url(path)}</loc></url>" for path in tree(60))
    site.pages["/sitemap.xml"] = Reply(
        f"<urlset>{entries}</urlset>", headers={"Content-Type": "application/xml"}
    )
    assert scrapy(order, "sitemap").paths == sorted(tree(60))


@pytest.mark.parametrize("order", ["AStar", "AStarPriorityQueue"])
def test_redirect_back_into_its_own_chain_is_followed(scrapy, site, order):
    site.pages = {
        "/": html("/a"),
        "/a": lambda hit: html() if "Cookie" in hit.headers else redirect("/cookie"),
        "/cookie": redirect("/a", **{"Set-Cookie": "ok=1"}),
    }
    assert scrapy(order).paths == ["/", "/a"]
    assert site.paths == ["/", "/a", "/cookie", "/a"]


@pytest.mark.parametrize("order", ["BreadthFirst", "BreadthFirstPriorityQueue"])
def test_retry_then_redirect_to_a_seen_page_gives_one_callback(scrapy, site, order):
    site.pages = {
        "/": html("/seen", "/flaky"),
        "/seen": html(),
        "/flaky": in_turn(Reply(status=503, headers={"Retry-After": "0"}), redirect("/seen")),
    }
    assert scrapy(order).paths == ["/", "/seen"]
    assert site.paths.count("/flaky") == 2


def test_scrapys_own_counts_and_signals(scrapy, site):
    site.pages = {"/": html("/a", "/b", "/a"), "/a": html("/b", "/c"), "/b": html("/c"), "/c": ""}
    stock, ours = (scrapy(order, COUNT_REQUESTS=True).stats for order in (None, "BestFirst"))
    names = [
        name for name in stock if name.startswith(("scheduler/", "dupefilter/", "test/request"))
    ]
    assert len(names) == 7
    assert {name: ours[name] for name in names} == {name: stock[name] for name in names}


@pytest.mark.parametrize("order", ["BreadthFirst", "BreadthFirstPriorityQueue"])
@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("REQUEST_FINGERPRINTER_CLASS", "tests.project.parts.QueryBlindFingerprinter", 3),
        ("DUPEFILTER_CLASS", "tests.project.parts.QueryBlindFilter", 3),
        ("DUPEFILTER_CLASS", "tests.project.parts.LenientFilter", 6),
        ("DUPEFILTER_CLASS", "scrapy.dupefilters.BaseDupeFilter", 7),
    ],
)
def test_a_projects_own_idea_of_a_duplicate(scrapy, site, order, setting, value, expected):
    site.pages = {"/": html("/a?1", "/a?2", "/a?2", *["/again"] * 3)}
    site.fallback = html()
    assert len(scrapy(order, JOBDIR="job", **{setting: value}).items) == expected
    assert (scrapy.folder / "job/requests.seen").exists() == (
        order.endswith("Queue") and "Base" not in value
    )


def test_shell_parse_and_check_work_and_leave_the_job_alone(scrapy, site):
    site.pages = {"/": html("/a", title="Home"), "/a": html()}
    options = {"JOBDIR": "job", "FRONTIER_DENY": "127.0.0.1", "FRONTIER_TOPIC": "birds"}
    shell = ["shell", site.url(), "-c", "response.css('title::text').get()"]
    assert scrapy("AStar", command=shell, **options).output.strip() == "Home"

    parse = ["parse", site.url(), "--spider", "links", "-d", "2", "--nocolour"]
    assert "{'path': '/a'}" in scrapy("AStar", command=parse, **options).output

    (scrapy.folder / "contracted.py").write_text(
        "import scrapy\n"
        "class Contracted(scrapy.Spider):\n"
        "    name = 'contracted'\n"
        "    def parse(self, response):\n"
        f"        '''@url {site.url()}\n        @returns items 1 1'''\n"
        "        yield {}\n"
    )
    checked = scrapy("AStar", command=["check"], SPIDER_MODULES="contracted", **options)
    assert "Ran 1 contract" in checked.log
    assert not (scrapy.folder / "job/frontier.sqlite3").exists()
