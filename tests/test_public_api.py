"""What users' programs may rely on. Add to these lists, and never take from them."""

import json
from importlib import import_module

import networkx as nx
import pytest

import scrapy_frontiers
from scrapy_frontiers.config import PARSERS, Config
from scrapy_frontiers.jobs.rerank import ranking_of
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.strategies.traversal import ChangeFilter
from tests.crawling import ALGORITHMS
from tests.server import html
from tests.walking import Walk

pytestmark = pytest.mark.once

SCHEDULERS = [f"{name}Scheduler" for name in (*ALGORITHMS, "ChangeFilter", "Frontier")]
QUEUES = [f"{name}PriorityQueue" for name in ALGORITHMS]
GUARDS = ["ChecksumDedupMiddleware", "SpiderTrapMiddleware"]
OTHERS = ["Addon", "FrontierError", "Link", "Page", "Scorer", "Strategy", "Topic", "link_graph"]
NAMES = {
    "": [*SCHEDULERS, *QUEUES, *GUARDS, *OTHERS, "signals"],
    ".schedulers": SCHEDULERS,
    ".pqueues": QUEUES,
    ".signals": ["checkpoint", "page_gone"],
    ".addon": ["Addon"],
    ".middlewares.checksum": GUARDS[:1],
    ".middlewares.traps": GUARDS[1:],
}
SETTINGS = """
TOPIC GOAL LANGUAGE SCORER SEMANTIC_MODEL RELEVANCE_THRESHOLD MIN_SCORE ALLOW DENY MAX_PAGES
MAX_PAGES_PER_HOST MIN_HARVEST HARVEST_WINDOW STRATEGY REFRESH_GROWTH PAGERANK_DAMPING FISH_DEPTH
FISH_WIDTH FISH_BOOST SHARK_DEPTH SHARK_DECAY SHARK_ANCHOR_WEIGHT SHARK_INHERITED_WEIGHT
PARENT_WEIGHT PARENT_SHRINKAGE ASTAR_WEIGHT ASTAR_HOP_COST ADAPTIVE_DISCOUNT ADAPTIVE_EXPLORATION
MODEL SEED STORE RENAMED_FROM RECORD START_CHAIN REDIS_KEY REDIS_SENTINELS REDIS_MASTER
REDIS_SENTINEL_TLS REDIS_SENTINEL_USERNAME REDIS_SENTINEL_PASSWORD REDIS_PICKLE LEASE KEEP_OPEN
CHANGE_SELECTOR REVISIT_ALL_METHODS SITEMAP_TRUST CONTINUOUS PAGES_PER_HOUR MIN_REVISIT_INTERVAL
MAX_REVISIT_INTERVAL POLITENESS OBEY_CRAWL_DELAY OBEY_RETRY_AFTER BACKOFF MAX_CRAWL_DELAY
MAX_RETRY_AFTER CHECKSUM CHECKSUM_IGNORE_LINKS TRAP_MAX_DEPTH TRAP_MAX_PATH_DEPTH TRAP_MAX_REPEATS
TRAP_MAX_URL_LENGTH TRAP_MAX_PARAMETERS TRAP_PATIENCE TRAP_HOSTS WATCH
"""
#: Jobs store these paths.
STRATEGIES = """
traversal.BreadthFirst traversal.DepthFirst traversal.LargeSitesFirst traversal.ChangeFilter
pagerank.PageRank opic.Opic best_first.BestFirst fish.FishSearch fish.SharkSearch astar.AStar
adaptive.AdaptiveAStar adaptive.ChangeFilter
"""
STATUS = """
job spider strategy pending in_flight done failed dropped relevant precision workers
busiest_hosts waiting_hosts
"""


def test_names():
    for module, names in NAMES.items():
        assert set(names) <= set(dir(import_module(f"scrapy_frontiers{module}")))
    assert all(getattr(scrapy_frontiers, name) for name in NAMES[""])


def test_settings_and_meta_keys():
    assert {f"FRONTIER_{name}" for name in SETTINGS.split()} <= set(PARSERS)
    keys = "not_before", "reward", "allow_duplicate", "allow_trap", "force", "change_selector"
    assert [getattr(meta, key.upper()) for key in keys] == [f"frontier_{key}" for key in keys]


def test_the_stored_names_of_strategies_and_rules():
    classes = filter(None, (getattr(scrapy_frontiers, name).strategy for name in SCHEDULERS))
    stored = {json.loads(ranking_of(cls(Config()), Config()))["strategy"][0] for cls in classes}
    stored.add(f"{ChangeFilter.__module__}.{ChangeFilter.__name__}")  # only older jobs have it
    assert stored >= {f"scrapy_frontiers.strategies.{path}" for path in STRATEGIES.split()}
    rules = "allow deny min_score fish_depth shark_depth strategy checksum trap/barren trap/session"
    assert all(Drop(rule) for rule in rules.split())
    old = Reason.unpack("GuardDrop: spider trap (max_depth): it exceeds a limit; see X")
    assert (old.drop.value, old.drop.setting) == ("trap/max_depth", "FRONTIER_TRAP_MAX_DEPTH")


def test_a_users_strategy_may_have_methods_of_any_name():
    class Own(scrapy_frontiers.Strategy):
        memory = config = scores = close = observe = "the user's own"

        def offers(self, page):
            return [-len(link.url) for link in page.links]

    graph = nx.DiGraph([(0, 100), (0, 1)])
    assert [node.key for node in Walk(graph, Own)()] == [0, 1, 100]


def test_stats_and_json(scrapy, site):
    site.pages = {"/": html("/a", "/b", "/no")}
    stats = scrapy("BreadthFirst", JOBDIR="job", FRONTIER_DENY="/no", FRONTIER_MAX_PAGES=2).stats
    names = "fetched relevant precision acquisition_rate pending hosts failed dropped/deny"
    assert {f"frontier/{name}" for name in names.split()} <= set(stats)

    def ask(*arguments):
        return scrapy.frontier(*arguments, "--json", JOBDIR="job")

    assert set(STATUS.split()) <= set(ask("status"))
    assert {"score", "priority", "depth", "url"} <= set(ask("top")[0])
    assert ask("failed") == [{"url": site.url("/a"), "reason": "HTTP status 404"}]
    why = {"url": site.url("/no"), "state": "dropped", "rule": "deny", "setting": "FRONTIER_DENY"}
    assert ask("why", site.url("/no")) == why
    assert {"priority", "score", "score_parts", "path"} <= set(ask("why", site.url("/b")))
    assert (ask("retry"), ask("add", site.url("/c"))) == ({"queued_again": 1}, {"added": 1})
