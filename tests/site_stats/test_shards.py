"""The statistics of a job with shards, against those of one process that sees every entry."""

import random

import pytest

from scrapy_frontiers.backends.redis import journal
from scrapy_frontiers.patterns.outlines import outline
from scrapy_frontiers.site_stats import storage
from scrapy_frontiers.site_stats.counts import Outcome
from scrapy_frontiers.site_stats.curve import Curve
from scrapy_frontiers.site_stats.entries import Entry
from scrapy_frontiers.site_stats.hashes import pack
from scrapy_frontiers.site_stats.site_stats import SiteStats
from scrapy_frontiers.site_stats.storage import SiteStatsStorage, read_site_stats
from tests.driving import open_redis

pytestmark = pytest.mark.once
SHARDS = 4
URLS = [f"http://shop{host}.test/{folder}/1" for host in range(12) for folder in ("a", "b")]


class Worker:
    def __init__(self, redis, own):
        self.backend, self.site_stats = open_redis(redis, shards=SHARDS), SiteStats()
        self.take_role(own)
        self.storage = SiteStatsStorage(self.site_stats, self.backend)

    def take_role(self, own, helped=()):
        self.backend.shards.led, self.backend.shards.followed = own, {*own, *helped}

    def enter(self, url, link, item):
        entry = Entry(page=Outcome(outline(url), url, 1, 1), items=pack([item]))
        entry.pending = [(outline(link), 1)]
        self.site_stats.items.add(item)
        self.site_stats.apply(entry)
        with self.backend.shards.through(self.backend.placement.of_url(url)):
            self.storage.write(entry)
        return entry

    def turn(self, *, is_leader, final=False):
        self.storage.save(final=final)
        self.backend.seal()
        self.backend.sync()
        self.backend.look(range(SHARDS))
        self.storage.keep_up(is_leader=is_leader)


def figures(site_stats):
    rows = {str(p): (c.requests, c.new_items, c.pending) for p, c in site_stats.pattern_counts()}
    return rows, site_stats.total.requests, site_stats.curves.items.now


@pytest.mark.parametrize("seed", range(6))
def test_every_entry_counts_once_while_the_roles_change(redis, monkeypatch, seed):
    for module in (storage, journal):
        monkeypatch.setattr(module, "MOST_NEWS", 5)
    monkeypatch.setattr(storage, "_SHARE_OF_TIME", 1e9)
    dice, oracle, items = random.Random(seed), SiteStats(), []
    workers = [Worker(redis, range(rank, SHARDS, 2)) for rank in range(2)]
    for _ in range(300):
        worker, step = dice.choice(workers), dice.random()
        if step < 0.6:
            items.append(dice.getrandbits(64))
            oracle.apply(worker.enter(dice.choice(URLS), dice.choice(URLS), items[-1]))
        elif step < 0.9:
            worker.turn(is_leader=worker is workers[0], final=dice.random() < 0.4)
        elif step < 0.95:
            worker.backend.commit()
        else:
            dice.shuffle(workers)
            for rank, each in enumerate(workers):
                each.take_role(range(rank, SHARDS, 2), helped=[dice.randrange(SHARDS)])
    for worker in workers:
        worker.backend.commit()
    for worker in workers:
        worker.turn(is_leader=False)
        worker.storage.catch_up()
    stored = read_site_stats(open_redis(redis))
    for site_stats in (stored, *(worker.site_stats for worker in workers)):
        assert figures(site_stats) == figures(oracle)
        assert all(item in site_stats.items for item in items)


def test_the_leader_learns_of_other_shards_without_reading_their_pages(redis, monkeypatch):
    monkeypatch.setattr(storage, "_SHARE_OF_TIME", 1e9)
    leader, other = Worker(redis, [0]), Worker(redis, [1, 2, 3])
    urls = [url for url in URLS if leader.backend.placement.of_url(url)]
    read = []
    leader.site_stats.remember = read.append
    for number, url in enumerate(urls):
        other.enter(url, url, number)
    other.turn(is_leader=False)
    other.turn(is_leader=False, final=True)
    for _ in range(SHARDS):
        leader.turn(is_leader=True)
    assert figures(leader.site_stats) == figures(other.site_stats)
    assert (leader.site_stats.total.requests, read) == (len(urls), [])


def test_the_curves_of_shards_are_joined_in_the_order_of_time(monkeypatch):
    whole, early, late = Curve(), Curve(), Curve()
    for second in range(2000):
        monkeypatch.setattr("time.time", lambda second=second: second)
        for curve in (whole, early if second < 1000 else late):
            curve.add(found=int(second >= 1000 or second < 100), links=1)
    merged = Curve.merged([late, early])
    assert merged.now == whole.now
    assert len(merged.points) > 0.8 * len(whole.points)
    assert all(p.found == min(p.requests, 100) + max(p.requests - 1000, 0) for p in merged.points)
    assert Curve.merged([whole]) == whole
