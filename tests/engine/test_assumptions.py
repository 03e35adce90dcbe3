"""What each patch assumes of Scrapy, tested on Scrapy's own scheduler and without a frontier.

If one of these fails on a new Scrapy, the patch no longer means what it did.
"""

import json
import pickle

import pytest

from tests.crawling import LATE_FAILURE, Scrapy
from tests.server import Reply, Site, in_turn, redirect

WITNESS = "tests.engine.witness"


class Events(list):
    def are_in_order(self, *events):
        places = [self.index(event) for event in events]
        return places == sorted(places)

    def after(self, word):
        return sorted(each.removeprefix(f"{word} ") for each in self if each.startswith(word))


def witness(scrapy, patches, **options):
    if patches:
        options |= {"EXTENSIONS": {f"{WITNESS}.Witness": 1000}, "PATCHES": patches}
    result = scrapy(None, "walker", check=False, SPIDER_MODULES=WITNESS, **options)
    lines = (scrapy.folder / "events.jsonl").read_text().splitlines()
    events = Events(map(json.loads, lines))
    events.status = result.status
    return events


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    with Site() as site:
        site.pages = {
            "/": "a unwanted discarded /discarded /moved /flaky /hidden /missing /raises /inliner",
            "/moved": redirect("/target"),
            "/target": "b",
            "/flaky": in_turn(Reply(status=500), "c"),
            "/hidden": "never",
            "/raises": "d /after raise",
            "/after": "",
            "/inliner": "inline",
            "/inline": "",
        }
        pipelines = {f"{WITNESS}.Replacing": 1, f"{WITNESS}.FailingToClose": 2}
        scrapy = Scrapy(tmp_path_factory.mktemp("walk"), site)
        events = witness(scrapy, "requests", ITEM_PIPELINES=pipelines, ROBOTSTXT_OBEY=True)
        site.shutdown()
    return events


def test_each_scheduled_request_is_dequeued_and_downloaded_once(walk):
    assert walk.after("dequeued") == walk.after("scheduled")
    assert [each.split()[0] for each in walk.after("downloaded")] == walk.after("dequeued")


def test_robots_txt_and_inline_downloads_are_not_dequeued(walk):
    assert set(walk.after("sent")) - set(walk.after("dequeued")) == {"/robots.txt", "/inline"}


def test_each_request_finishes_once(walk):
    assert walk.after("finished") == walk.after("sent")


def test_a_page_finishes_after_its_items_and_its_links(walk):
    assert walk.are_in_order("downloaded / as /", "callback /", "scraped A", "finished /")
    assert walk.are_in_order("scheduled /inliner", "finished /")
    assert walk.are_in_order("scraped ERRBACK", "finished /missing")
    assert walk.are_in_order("scraped D", "finished /raises")
    assert walk.are_in_order("finished /inline", "finished /inliner")


@pytest.mark.parametrize(("old", "new"), [("/moved", "/target"), ("/flaky", "/flaky")])
def test_a_redirect_or_a_retry_is_scheduled_at_once(walk, old, new):
    place = walk.index(f"downloaded {old} as {new}")
    assert walk[place + 1] == f"scheduled {new}"


def test_a_hidden_download_reaches_no_callback_and_still_finishes(walk):
    assert "callback /hidden" not in walk
    assert "finished /hidden" in walk


def test_every_output_is_seen_with_its_parent_after_the_spider_middlewares(walk):
    seen = {"a of /", "b of /target", "errback of /missing", "/after of /raises"}
    assert seen <= set(walk.after("output"))
    assert "depth /after 2" in walk


def test_a_discarded_output_goes_no_further(walk):
    assert walk.after("scraped") == ["A", "B", "C", "D", "ERRBACK"]
    assert "scheduled /discarded" not in walk


def test_an_error_after_some_outputs_is_still_the_spiders(walk):
    assert walk.are_in_order("spider_error ValueError", "finished /raises")
    assert walk.are_in_order("scheduled /after", "finished /raises")


def test_each_item_is_paired_with_what_the_pipelines_made_of_it(walk):
    assert walk.after("pipelines") == ["a A", "b B", "c C", "d D", "errback ERRBACK"]
    assert walk.are_in_order("pipelines a A", "scraped A")


def test_an_error_in_closing_a_pipeline_is_seen(walk):
    assert walk.after("closing failed") == ["OSError"]


def test_a_callback_that_closes_the_spider_is_seen_but_sends_no_signal(scrapy, site):
    site.pages = {"/": "close"}
    events = witness(scrapy, "requests")
    assert events.are_in_order("closed /", "finished /")
    assert not events.after("spider_error")


def test_the_engines_start_spans_the_crawl_and_gives_its_exit_status(scrapy, site):
    site.pages = {"/": "a"}
    events = witness(scrapy, "engine")
    assert events.are_in_order("starting", "start yields /", "engine_stopped", "stopped")
    assert events.status == LATE_FAILURE


def test_the_engine_sends_its_signals_through_its_own_attribute(scrapy, site):
    site.pages = {"/": f"/a {site.url('/offsite', 'localhost')}", "/a": ""}
    events = witness(scrapy, "signals")
    assert "empty is hidden" in events
    assert "scheduler_empty" not in events
    assert events.after("dequeued") == ["/", "/a"]


def test_the_shortcut_gets_links_before_the_spider_middlewares(scrapy, site):
    site.pages = {"/": "/first /taken /kept a", "/first": "", "/kept": ""}
    events = witness(scrapy, "shortcut", REFERER_ENABLED=False)  # on 2.13 it wants every link
    assert events.after("offered") == ["/kept of / depth None", "/taken of / depth None"]
    assert events.after("sent") == ["/", "/first", "/kept"]
    assert "scraped a" in events


def test_start_can_be_held_and_its_end_is_seen(scrapy, site):
    site.fallback = ""
    seeds = ["/held", *(f"/{n}" for n in range(150))]
    events = witness(scrapy, "start", seeds=" ".join(seeds))
    assert events.are_in_order("released", "start yields /0", "start yields /149", "start ended")
    assert events.after("callback") == sorted(seeds)
    assert "asked by start" not in events  # the engine's own questions are told apart


def test_checks_run_in_their_places_among_the_downloader_middlewares(scrapy, site):
    site.pages = {
        "/robots.txt": "User-agent: *\nCrawl-delay: 7\nDisallow: /private",
        "/": "/private /forget",
        "/forget": "/deep",
        "/deep": "",
    }
    events = witness(scrapy, "middlewares", ROBOTSTXT_OBEY=True, DEPTH_LIMIT=1)
    assert events.after("delay") == ["/ 7.0", "/deep 7.0", "/forget 7.0"]
    assert events.after("last") == [f"{path} has agent True" for path in events.after("sent")]
    # /private may ask for the second robots.txt while /forget is still on its way.
    assert (site.paths[:2], site.paths[4:]) == (["/robots.txt", "/"], ["/deep"])
    assert sorted(site.paths[2:4]) == ["/forget", "/robots.txt"]
    assert (events.after("limit"), events.after("deep")) == (["1"], ["/deep"])


def test_a_download_slot_gives_its_limits_and_can_skip_its_delay(scrapy, site):
    site.pages = {"/": "/next", "/next": ""}
    # If the delay were not skipped, this crawl would not end. It is longer than any uptime,
    # so the test does not depend on where the downloader's clock starts.
    events = witness(scrapy, "slots", DOWNLOAD_DELAY=10**9, CONCURRENT_REQUESTS_PER_DOMAIN=3)
    assert set(events.after("limits")) == {"127.0.0.1 3 1000000000.0 0.5"}
    assert events.are_in_order("waits True", "waits False", "callback /next")


def test_the_exporter_hears_of_items_only_through_its_handler(scrapy, site):
    site.pages = {"/": "a odd"}
    witness(scrapy, "feeds", FEEDS={"a.csv": {"format": "csv"}})
    assert (scrapy.folder / "a.csv").read_text().split() == ["name", "a"]


def test_each_pipeline_is_seen_to_get_its_items(scrapy, site):
    site.pages = {"/": "a unwanted"}
    pipelines = {f"{WITNESS}.Replacing": 1, f"{WITNESS}.FailingToClose": 2}
    events = witness(scrapy, "pipelines", ITEM_PIPELINES=pipelines)
    assert events.after("found") == ["FailingToClose", "Replacing"]
    assert events.after("given") == ["A", "a", "unwanted"]


def test_feeds_and_the_spiders_state_can_be_taken_while_the_scheduler_opens(scrapy, site):
    site.pages = {"/": "count a"}
    options = {"SCHEDULER": f"{WITNESS}.Early", "JOBDIR": "job"}
    feeds = {"%(name)s-%(time)s-%(batch_id)d.jsonl": {"format": "jsonlines"}}
    events = witness(scrapy, None, FEEDS=feeds, **options)
    assert events.after("taken") == ["walker-1970-01-01T00-00-00+00-00-2.jsonl"]
    assert not list(scrapy.folder.glob("walker*"))
    assert pickle.loads((scrapy.folder / "elsewhere/spider.state").read_bytes()) == {"count": 1}
    assert not (scrapy.folder / "job/spider.state").exists()


def test_a_spider_that_is_abandoned_keeps_its_state(scrapy, site):
    site.pages = {"/": "count"}
    witness(scrapy, None, JOBDIR="job")
    options = {"SCHEDULER": "scrapy_frontiers.AStarScheduler", "FRONTIER_MAX_PAGES": "many"}
    assert witness(scrapy, None, JOBDIR="job", **options).status == 1
    assert pickle.loads((scrapy.folder / "job/spider.state").read_bytes()) == {"count": 1}
