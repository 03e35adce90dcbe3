"""A job gives the items of one plain Scrapy process. STATEFUL_SHOPS sets how many seeds run."""

import json
import os
import random

import pytest

from tests.credentials.stateful_shop import StatefulShop

SEEDS = range(int(os.environ.get("STATEFUL_SHOPS", "3")))
ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}
SECRETS = b"amber-otter-lamp", b"token-of-day", b"visitor"


def as_list(items):
    return sorted(json.dumps(item, sort_keys=True) for item in items)


def feed(scrapy, name):
    return as_list(map(json.loads, (scrapy.folder / name).read_text().splitlines()))


def plain_items(scrapy, shop):
    items = scrapy(None, "shopper", **shop.arguments).items
    assert len(items) == shop.size
    return as_list(items)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_job_that_is_capped_killed_and_spread_over_workers(scrapy, site, redis, seed):
    site.fallback = shop = StatefulShop(seed)
    dice, expected = random.Random(seed), plain_items(scrapy, shop)
    order = dice.choice([None, "BreadthFirst", "DepthFirst", "AStar"])
    for name, job, workers in ("a.jsonl", {"JOBDIR": "job"}, 1), ("b.jsonl", redis.settings, 3):
        options = {"args": ["-o", name], "FRONTIER_LEASE": 1, **job, **({} if order else ADDON)}
        cap, kill = dice.randint(1, 9), dice.randint(1, 9)
        scrapy(order, "shopper", FRONTIER_MAX_REQUESTS_PER_RUN=cap, **options, **shop.arguments)
        shop.day += "token" in shop.traits
        scrapy.kill_at(kill, order, "shopper", **options, **shop.arguments)
        started = [
            scrapy.start(order, "shopper", **options, **shop.arguments) for _ in range(workers)
        ]
        assert [(r.status, r.errors) for r in map(scrapy.wait, started)] == [(0, [])] * workers
        assert feed(scrapy, name) == expected, shop.traits
    stored = b"".join(file.read_bytes() for file in (scrapy.folder / "job").glob("frontier.*"))
    assert not [secret for secret in SECRETS if secret in stored]


@pytest.mark.parametrize("seed", sorted({*SEEDS, 67}))  # that has a sitemap and two jars
def test_the_addon_has_the_items_of_plain_scrapy(scrapy, site, seed):
    site.fallback = shop = StatefulShop(seed)
    options = {"FRONTIER_SITEMAPS": seed % 2, **ADDON, **shop.arguments}
    assert as_list(scrapy(None, "shopper", **options).items) == plain_items(scrapy, shop), (
        shop.traits
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_each_pass_has_the_items_of_its_day(scrapy, site, seed):
    site.fallback = shop = StatefulShop(seed)
    options = {"JOBDIR": "job", "FRONTIER_ITEM_KEY": "sku"}
    scrapy("ChangeFilter", "shopper", **options, **shop.arguments)
    shop.day += 1
    for cap in (12, 0):
        scrapy(
            "ChangeFilter",
            "shopper",
            FRONTIER_MAX_REQUESTS_PER_RUN=cap,
            **options,
            **shop.arguments,
        )
    scrapy.frontier("items", "-o", "a.jsonl", JOBDIR="job")
    assert feed(scrapy, "a.jsonl") == plain_items(scrapy, shop), shop.traits
