"""Settings as people type them, and the mistakes that they make."""

import codecs
import re
import socket

import pytest

from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.frontier.filters import UrlFilter
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.relevance.goals import read_goal
from tests.crawling import LATE_FAILURE
from tests.server import html


@pytest.mark.parametrize(
    ("name", "typed", "parsed"),
    [
        ("topic", "bird nests", {"bird nests": 1}),
        ("topic", '["bird", "nest"]', {"bird": 1, "nest": 1}),
        ("topic", "{'bird': 2, 'nest': 0.5}", {"bird": 2, "nest": 0.5}),
        ("deny", "a.com, .org,x{1,2}", ("a.com", ".org", "x{1,2}")),
        ("deny", '["a,b"]', ("a,b",)),
        ("goal", "http://a/x,y,http://b/", ("http://a/x,y", "http://b/")),
        ("store", " Memory", "memory"),
        ("backoff", "OFF", False),
        ("max_pages", "1e3", 1000),
        ("min_score", "", None),
    ],
)
def test_values_as_typed(name, typed, parsed):
    assert getattr(Config.from_settings({f"FRONTIER_{name.upper()}": typed}), name) == parsed


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("FRONTIER_TOPIC", '{"bird": "much"}'),
        ("FRONTIER_TOPIC", '{"bird": 1'),
        ("FRONTIER_TOPIC", "?!"),
        ("FRONTIER_MIN_SCORE", "nan"),
        ("FRONTIER_MAX_PAGES", "-1"),
        ("FRONTIER_MAX_PAGES", "1.5"),
        ("FRONTIER_PAGERANK_DAMPING", "1"),
        ("FRONTIER_STORE", "sqlite"),
        ("FRONTIER_BACKOFF", "maybe"),
    ],
)
def test_a_wrong_value_is_named(name, typed):
    with pytest.raises(SettingError, match=name):
        Config.from_settings({name: typed})


@pytest.mark.parametrize(
    ("entry", "matching", "other"),
    [
        ("example.com", "http://www.Example.com/a", "http://notexample.com/example.com"),
        (".com", "http://a.com/", "http://a.org/x.com"),
        ("*.example.com", "http://a.example.com/", "http://example.org/"),
        ("localhost:81", "http://localhost:81/", "http://localhost:82/"),
        (".pdf", "http://a.org/x.PDF?download", "http://a.org/pdf"),
        ("*.pdf", "http://a.org/x.pdf", "http://a.org/x.html"),
        (r"/tag/\d+", "http://a.org/tag/12", "http://a.org/tag/x"),
        ("/păsări/", "http://a.org/p%C4%83s%C4%83ri/", "http://a.org/"),
        ("/list?page=N", "http://a.org/list?page=12", "http://a.org/list?page=12&sort=up"),
        ("/list?sort=*", "http://a.org/List/?sort=up", "http://a.org/list"),
        ("/p/N", "http://a.org/p/7", "http://a.org/p/new"),
        ("/a|b/N", "http://a.org/b/7", "http://a.org/about"),
        ("a.org/help/**", "http://a.org/help/x/y?z", "http://b.org/help/x"),
        ("https://a.org:81/s?**", "http://a.org:81/s?q=1", "http://a.org/s?q=1"),
        ("glob:/tag/*", "http://a.org/tag/owls", "http://a.org/tagline"),
        ("/tag/*", "http://a.org/blog/tag/owls/2", "http://a.org/ta/g"),
        (r"/N\d+", "http://a.org/n12", "http://a.org/12"),
        (re.compile("/A/"), "http://a.org/A/", "http://a.org/a/"),
    ],
)
def test_url_filters(entry, matching, other):
    deny = UrlFilter(Config.from_settings({"FRONTIER_DENY": entry}))
    allow = UrlFilter(Config.from_settings({"FRONTIER_ALLOW": entry}))
    assert (deny.rule_against(matching), deny.rule_against(other)) == (Drop.DENY, None)
    assert (allow.rule_against(matching), allow.rule_against(other)) == (None, Drop.ALLOW)


TEXT = "Păsări\r\nPăsările își fac cuibul în copaci, și cântă dimineața.\r\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        f"<title>Păsări</title><p>{TEXT}".encode("utf-16"),
    ],
)
def test_goal_files_as_saved(tmp_path, data):
    (tmp_path / "goal").write_bytes(data)
    goal = read_goal(str(tmp_path / "goal"))
    assert goal.title == "Păsări"
    assert "își fac cuibul" in goal.text


@pytest.mark.parametrize(
    ("order", "settings", "message"),
    [
        ("AStar", {"FRONTIER_ASTAR_WEIGHT": "heavy"}, "FRONTIER_ASTAR_WEIGHT='heavy'"),
        ("AStarPriorityQueue", {"FRONTIER_DENY": "a(b"}, "FRONTIER_DENY: 'a(b'"),
        ("AStar", {"FRONTIER_GOAL": "nowhere.txt"}, "cannot read the file nowhere.txt"),
        ("AStar", {"FRONTIER_SCORER": "clever"}, "FRONTIER_SCORER='clever'"),
        ("Frontier", {}, "needs FRONTIER_STRATEGY"),
    ],
)
def test_a_mistake_stops_the_crawl_before_any_request(scrapy, site, order, settings, message):
    result = scrapy(order, check=False, **settings)
    assert message in result.errors[0]
    assert (result.status, site.hits) == (1, [])


def test_an_unreachable_goal_stops_the_crawl(scrapy, site):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        refused = f"http://127.0.0.1:{unused.getsockname()[1]}/goal"
        for url in (refused, site.url("/gone")):
            result = scrapy("AStar", check=False, FRONTIER_GOAL=url, RETRY_ENABLED=False)
            assert f"FRONTIER_GOAL: cannot fetch {url}" in result.errors[0]
            assert result.status == LATE_FAILURE
    assert site.paths == ["/gone"]


def test_a_goal_page_steers_the_crawl(scrapy, site):
    site.pages = {
        "/": html(("/cars", "Cars"), ("/trains", "Trains"), ("/birds", "Birds")),
        "/example": html(title="Owl", text="Owls are birds. These birds hunt at night."),
    }
    site.fallback = html()
    scrapy("AStar", FRONTIER_GOAL=site.url("/example"), CONCURRENT_REQUESTS=1)
    assert site.paths[:3] == ["/example", "/", "/birds"]


def test_advice_in_the_log(scrapy, site):
    site.pages = {"/": html()}
    log = scrapy("AStar", FRONTIER_TOPICS="birds", DEPTH_PRIORITY=1).log
    assert "FRONTIER_TOPICS is ignored. Did you mean FRONTIER_TOPIC?" in log
    assert "DEPTH_PRIORITY" in log
    assert log.count("pages that yield items are the goal") == 1


@pytest.mark.parametrize("order", ["BestFirst", "BreadthFirstPriorityQueue"])
def test_every_drop_is_counted_under_its_rule(scrapy, site, order):
    links = [("/in/birds", "birds"), ("/in/cars", "cars"), ("/in/x.pdf", "birds"), "/out/birds"]
    site.pages = {"/": html(*links), "/in/birds": html(text="birds")}
    rules = {"FRONTIER_ALLOW": "/in/", "FRONTIER_DENY": ".pdf", "FRONTIER_MIN_SCORE": 0.1}
    rules["COUNT_REQUESTS"] = True
    stats = scrapy(order, FRONTIER_TOPIC="birds", FRONTIER_PARENT_WEIGHT=0, **rules).stats
    assert site.paths == ["/", "/in/birds"]
    assert [stats[f"frontier/dropped/{rule}"] for rule in ("allow", "deny", "min_score")] == [1] * 3
    assert stats["test/request_dropped"] == 3


@pytest.mark.parametrize("order", ["BestFirst", "BestFirstPriorityQueue"])
def test_a_pruned_link_is_followed_when_better_evidence_comes(scrapy, site, order):
    site.pages = {"/": html("/x", ("/a", "birds")), "/a": html(("/x", "birds")), "/x": html()}
    scrapy(order, FRONTIER_TOPIC="birds", FRONTIER_MIN_SCORE=0.4, FRONTIER_PARENT_WEIGHT=0)
    assert site.paths == ["/", "/a", "/x"]


def test_precision_and_acquisition_rate(scrapy, site):
    site.pages = {"/": html(*(f"/{n}" for n in range(9)))}
    site.fallback = html()
    result = scrapy(
        "BreadthFirst",
        items=r"\d",
        ITEM_PIPELINES={"tests.project.parts.DropOdd": 1},
        FRONTIER_MAX_PAGES=5,
        DOWNLOAD_DELAY=0.2,
        LOGSTATS_INTERVAL=0.3,
    )
    assert result.stats["frontier/precision"] == 2 / 5
    assert result.stats["frontier/acquisition_rate"] == 2 / 10
    assert result.log.count("requests pending on") > 1
    assert "(precision 0.40, acquisition rate 0.20); 5 requests pending on 1 hosts" in result.log
