"""Real crawls of a job that is split into shards."""

import itertools
import json
from collections import Counter

import pytest
from scrapy.settings import Settings

from scrapy_frontiers.cli.jobs import find_job
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.model.placement import Placement
from tests.crawling import ALGORITHMS
from tests.driving import snapshot
from tests.fleet.test_fleet import delivered, start_together
from tests.fleet.webs import url, web
from tests.server import Reply, html, redirect, tree

pytestmark = pytest.mark.once
ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}
SHARDS = 4


@pytest.fixture
def job(redis, any_host):
    return redis.settings | any_host | {"FRONTIER_REDIS_SHARDS": SHARDS}


@pytest.fixture
def fleet(scrapy, redis, job):
    def run(size, order, spider="links", **options):
        workers = start_together(scrapy, redis, size, order, spider, **job | options)
        results = [scrapy.wait(worker) for worker in workers]
        assert [(r.status, r.errors) for r in results] == [(0, [])] * size, [r.log for r in results]
        return results

    return run


@pytest.mark.parametrize("order", ALGORITHMS)
def test_each_algorithm_fetches_each_page_once(scrapy, site, job, order):
    result = scrapy(order, seeds=web(site, 6, 3), FRONTIER_TOPIC="owl", **job)
    assert result.paths == sorted(site.paths) == sorted(site.pages)
    assert result.stats["scheduler/enqueued"] == result.stats["frontier/fetched"] == len(site.pages)


@pytest.mark.parametrize("order", ["OPIC", "AdaptiveAStar"])
def test_workers_share_the_shards(scrapy, site, job, fleet, order):
    results = fleet(3, order, seeds=web(site, 10, 10, seconds=0.02), CONCURRENT_REQUESTS=4)
    assert delivered(scrapy) == sorted(site.paths) == sorted(site.pages)
    assert all(result.items for result in results)
    patterns = scrapy.frontier("patterns", "--json", **job)
    assert patterns["requests"] == len(site.pages)
    assert sum(row["pending"] for row in patterns["patterns"]) == 0
    with find_job(Settings(job), None) as stored:
        values = [node.values for batch in stored.backend.nodes.scan(set(State)) for node in batch]
    assert order != "OPIC" or sum(cash + paid for cash, _, paid in values) == pytest.approx(1)


def test_links_from_other_shards_raise_a_request(scrapy, site, job):
    assert Placement(SHARDS).of_host("shop0.test") != Placement(SHARDS).of_host("shop2.test")
    site.fallback = "text"
    site.pages = {"/0/0": html("/0/a", "/0/b", "/0/c"), "/2/0": html(url(site, 0, "c"))}
    seeds = f"{url(site, 0, 0)},{url(site, 2, 0)}"
    for _ in range(2):
        scrapy("OPIC", seeds=seeds, FRONTIER_MAX_PAGES_PER_HOST=1, **job)
    assert site.paths[2:] == ["/0/c"]


def test_redirects_and_requests_that_cannot_be_stored_cross_shards(scrapy, site, job):
    seed = web(site, 6, 4)
    site.pages["/"] = html(seed, *(url(site, host, "moved") for host in range(6)))
    for host in range(6):
        site.pages[f"/{host}/moved"] = redirect(url(site, host + 1, "target"))
        site.pages[f"/{host + 1}/target"] = html(url(site, host, "after1"))
        site.pages[f"/{host}/after1"] = "text"
    scrapy.kill_at(30, "BreadthFirst", "lambdas", args=["-o", "items.jsonl"], **job)
    scrapy("BreadthFirst", "lambdas", args=["-o", "items.jsonl"], **job)
    assert delivered(scrapy) == sorted(path for path in site.pages if "moved" not in path)


def test_the_budgets_hold_for_all_shards_together(scrapy, site, job, fleet):
    seed = web(site, 8, 12, seconds=0.01)
    results = fleet(2, "BreadthFirst", seeds=seed, FRONTIER_MAX_PAGES=50)
    assert len(site.hits) == len(delivered(scrapy)) == 50
    assert {result.stats["finish_reason"] for result in results} == {"frontier_max_pages"}
    site.forget()
    scrapy("BreadthFirst", seeds=seed, FRONTIER_MAX_PAGES_PER_HOST=2, **job)
    assert max(Counter(hit.host for hit in site.hits).values()) == 2
    site.forget()
    scrapy("BreadthFirst", seeds=seed, FRONTIER_MAX_REQUESTS_PER_RUN=15, **job)
    assert len(site.hits) == 15


def test_revisits_keep_one_pace_and_reach_every_shard(site, fleet):
    pace = {"FRONTIER_PAGES_PER_HOUR": 40 * 3600, "FRONTIER_MIN_REVISIT_INTERVAL": 0.3}
    options = {"FRONTIER_CONTINUOUS": True, "FRONTIER_MAX_PAGES": 110, **pace}
    fleet(2, "ChangeFilter", seeds=web(site, 6, 2), **options)
    assert len(site.hits) == 110
    assert site.hits[-1].time - site.hits[10].time > 85 / 40
    assert len({hit.host for hit in site.hits if hit.number > 1}) == 6


def test_a_hosts_delay_holds_for_all_workers(site, fleet):
    options = {"DOWNLOAD_DELAY": 0.15, "RANDOMIZE_DOWNLOAD_DELAY": False}
    fleet(3, "BreadthFirst", seeds=web(site, 4, 4), **options)
    for host in {hit.host for hit in site.hits}:
        times = [hit.time for hit in site.hits if hit.host == host][1:]
        assert min(b - a for a, b in itertools.pairwise(times)) > 0.08


def test_workers_help_on_one_host(site, fleet):
    site.pages = {"/": html(*(f"/{n}" for n in range(60)))}
    site.fallback = Reply("text", seconds=0.05)
    results = fleet(2, "BreadthFirst", CONCURRENT_REQUESTS=2)
    assert min(len(result.items) for result in results) > 15


def test_a_download_slot_of_the_spiders_own_loses_and_repeats_nothing(scrapy, site, job):
    result = scrapy("BreadthFirst", "pooled", seeds=web(site, 6, 4), **job)
    assert result.paths == sorted(site.pages)
    assert result.log.count("has hosts in several shards") == 1


def test_a_login_reaches_the_subdomains_in_other_shards(site, fleet):
    def private(hit):
        cookies = hit.headers.get("Cookie", "")
        return Reply("text", 200 if "session=1" in cookies else 403, seconds=0.3)

    pages = [site.url(f"/{n}", f"part{n % 8}.shop.test") for n in range(40)]
    cookie = {"Set-Cookie": "session=1; Domain=shop.test; Path=/"}
    site.pages, site.fallback = {"/login": Reply(html(*pages), headers=cookie, seconds=1)}, private
    results = fleet(
        3, "BreadthFirst", seeds=site.url("/login", "login.shop.test"), CONCURRENT_REQUESTS=4
    )
    assert sum(len(result.items) for result in results) == 41
    assert all(result.items for result in results)


def test_the_depth_limit_counts_the_shortest_way(scrapy, site, job, any_host):
    options = {"seeds": web(site, 6, 8), "DEPTH_LIMIT": 4}
    alone = scrapy("BreadthFirst", **options, **any_host).paths
    assert scrapy("DepthFirst", **options, **job).paths == alone


def test_passes_report_what_one_process_would(scrapy, site, job, any_host):
    """Listings on some hosts lead to records on others."""
    prices = dict.fromkeys(range(48), 1)
    seeds = ",".join(url(site, host, "list") for host in range(3))

    def serve():
        site.pages = {}
        for host in range(3):
            rows = (
                f"<li><a href={url(site, 3 + sku % 4, f'p/{sku}')}>Ware {sku}</a> {price}0.99</li>"
                for sku, price in prices.items()
                if sku % 3 == host
            )
            site.pages[f"/{host}/list"] = f"<html><ul>{''.join(rows)}</ul>"
        for sku, price in prices.items():
            page = f"<html><div data-sku={sku} data-price={price}0.99>Ware {sku}</div>"
            site.pages[f"/{3 + sku % 4}/p/{sku}"] = page

    def day(name, where):
        site.forget()
        options = {"FRONTIER_ITEM_KEY": "sku", "FRONTIER_ITEM_IGNORE": "at", "FRONTIER_SEED": 1}
        options |= {"FRONTIER_REVISIT": "changed", "FRONTIER_CHANGES_FILE": f"{name}.jsonl"}
        scrapy("ChangeFilter", "wares", seeds=seeds, **options, **where)
        lines = map(json.loads, (scrapy.folder / f"{name}.jsonl").read_text().splitlines())
        return sorted((line["change"], line["key"]["sku"]) for line in lines), len(site.hits)

    for edits in ({}, {5: 2, 6: 0, 48: 1}, {7: 3, 49: 1}):
        prices = {sku: price for sku, price in (prices | edits).items() if price}
        serve()
        (changes, requests), (alone, _) = day("job", job), day("alone", any_host | {"JOBDIR": "j"})
        assert changes == alone
    assert Counter(kind for kind, _ in changes) == {"new": 50, "changed": 2, "removed": 1}
    assert requests < len(site.pages) / 2
    assert len(scrapy.frontier("items", **job).splitlines()) >= 49


def test_the_commands_reach_every_shard(scrapy, site, redis, job):
    def command(*arguments):
        return scrapy.frontier(*arguments, "--json", **job)

    seed = web(site, 6, 3)
    broken = {path: site.pages[path] for path in site.pages if path.endswith("-2")}
    site.pages |= dict.fromkeys(broken, Reply(status=500))
    options = {"seeds": seed, "RETRY_ENABLED": False, "FRONTIER_RECORD": True, **ADDON, **job}
    scrapy(None, FRONTIER_MAX_PAGES=8, **options)
    status = command("status")
    assert (status["done"] + status["failed"], status["pending"] > 0) == (8, True)
    added = [url(site, host, "added") for host in range(6)]
    site.pages |= {f"/{host}/added": f"<html>added {host}" for host in range(6)}
    command("add", *added)
    command("pause", "shop5.test")
    command("deny", "/*/leaf-1-*")
    site.forget()
    assert scrapy(None, **options).stats["finish_reason"] == "frontier_hosts_retired"
    assert "shop5.test" not in {hit.host for hit in site.hits}
    assert url(site, 5, "added") in scrapy.frontier("top", **job)
    command("unpause", "shop5.test")
    command("undeny", "/*/leaf-1-*")
    scrapy(None, **options)
    site.pages |= broken
    command("retry")
    scrapy(None, **options)
    status = command("status")
    assert (status["done"], status["pending"], status["failed"]) == (len(site.pages), 0, 0)
    assert seed in scrapy.frontier("why", url(site, 5, 2), **job)
    for name in ("hosts", "patterns", "dropped", "failed", "plan", "compare"):
        assert scrapy.frontier(name, **job)
    scrapy.frontier("export", "-o", "graph.graphml", **job)
    assert (scrapy.folder / "graph.graphml").read_text().count("<node ") == len(site.pages)
    scrapy.frontier("report", "-o", "report.html", **job)
    assert "shop5.test" in (scrapy.folder / "report.html").read_text()
    command("reset", "--yes")
    assert redis.client.keys() == []


def test_a_link_from_another_shard_does_not_repeat_an_added_url(scrapy, site, job):
    linking = Reply(html(url(site, 2, "x")), seconds=0.5)
    site.pages = {"/0/0": html("/0/a"), "/0/a": linking, "/2/x": "text"}
    options = {"seeds": url(site, 0, 0), **job}
    scrapy("BreadthFirst", FRONTIER_MAX_PAGES=1, **options)
    scrapy.frontier("add", url(site, 2, "x"), **job)
    scrapy("BreadthFirst", **options)
    assert sorted(site.paths) == sorted(site.pages)


def test_a_job_keeps_its_number_of_shards(scrapy, site, job):
    seed = web(site, 4, 3)
    first = scrapy("AStar", seeds=seed, FRONTIER_MAX_PAGES=9, **job)
    second = scrapy("AStar", seeds=seed, **job | {"FRONTIER_REDIS_SHARDS": 7})
    assert "applies only to a new job. links:frontier keeps its 4" in second.log
    assert sorted(first.paths + second.paths) == sorted(site.pages)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"FRONTIER_REDIS_SHARDS": 257}, "from 1 to 256"),
        ({"FRONTIER_REDIS_KEY": "a}b"}, "FRONTIER_REDIS_KEY cannot contain"),
        ({"SCHEDULER_DUPEFILTER_KEY": "theirs"}, "cannot split the crawl that scrapy-redis"),
    ],
)
def test_a_job_that_cannot_be_split_is_not_begun(scrapy, redis, job, settings, message):
    redis.client.sadd("theirs", "00")
    assert message in scrapy("AStar", check=False, **job | settings).errors[0]
    assert redis.client.keys() == [b"theirs"]


def test_the_items_of_a_worker_that_the_first_shard_has_forgotten_are_delivered(
    scrapy, site, redis, job
):
    """The worker joins, crawls and dies within the time that a failover then takes back."""
    site.pages = {path: Reply(body, seconds=0.05) for path, body in tree(60).items()}
    options = {"seeds": site.url("/0", "shop0.test"), **job}
    scrapy("BreadthFirst", FRONTIER_MAX_PAGES=1, args=["-o", "items0.jsonl"], **options)
    go_back = snapshot(redis, "{links:frontier}:")
    scrapy.kill_at(25, "BreadthFirst", args=["-o", "items1.jsonl"], **options)
    go_back()
    scrapy("BreadthFirst", args=["-o", "items2.jsonl"], **options)
    assert set(delivered(scrapy)) == set(site.pages)
