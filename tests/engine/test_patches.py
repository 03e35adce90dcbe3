"""The patches are all in one package and one table."""

import ast
import re

import pytest
from scrapy import signals

from scrapy_frontiers.engine.compatibility import patch
from scrapy_frontiers.errors import FrontierError
from tests.crawling import ROOT
from tests.server import html

HERE = "tests.engine.test_patches"


class Inspector:
    """Finds the package's functions and objects among the attributes of Scrapy's objects."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.crawler = crawler
        crawler.signals.connect(self.inspect, signals.spider_idle)
        return self

    def inspect(self):
        found, seen, owners = set(), set(), [self.crawler]
        while owners:
            if id(owner := owners.pop()) in seen:
                continue
            seen.add(id(owner))
            if isinstance(owner, (list, tuple, dict)):
                owners += owner.values() if isinstance(owner, dict) else owner
            elif type(owner).__module__.startswith("scrapy.") and not isinstance(owner, type):
                attributes = getattr(owner, "__dict__", {})
                owners += attributes.values()
                found.update(name for name, value in attributes.items() if is_ours(value))
        self.crawler.stats.set_value("test/patched", sorted(found - {"scheduler", "scheduler_cls"}))


def is_ours(value):
    value = getattr(value, "func", value)
    return str(getattr(value, "__module__", "")).startswith("scrapy_frontiers")


def listed():
    text = (ROOT / "docs/architecture.rst").read_text().partition("Patches to Scrapy\n---")[2]
    cells = re.findall(r"^   \* - (.*)", text.partition("more changes")[0], re.MULTILINE)
    return {plain(name) for name in re.findall(r"\.(\w+)``", " ".join(cells))}


def plain(name):
    return name.removesuffix("_async")


def crawl(scrapy, **settings):
    page = html(*(f"/{n % 20}" for n in range(100)))
    scrapy.site.pages = {f"/{n}": page for n in range(20)}
    extensions = {f"{HERE}.Inspector": 0, "tests.project.parts.Report": 0}
    return scrapy("AStar", seeds="/0", filter_seeds=1, EXTENSIONS=extensions, **settings)


@pytest.mark.once
def test_the_manual_lists_each_patch_and_only_the_engine_package_makes_any():
    made = set()
    for path in (ROOT / "scrapy_frontiers").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in {
                "patch",
                "_wrap_coroutine",
            }:
                assert path.parent.name == "engine"
                if isinstance(name := node.args[1], ast.Constant):
                    made.add(plain(name.value))
    assert made == listed()


def test_a_crawl_has_no_patch_that_is_not_listed(scrapy):
    patched = crawl(scrapy, DEPTH_LIMIT=5, FEEDS={"a.csv": {"format": "csv"}}).stats["test/patched"]
    assert {"_func", "remove_request"} <= set(patched)
    assert set(map(plain, patched)) <= listed()


@pytest.mark.once
def test_a_missing_attribute_is_named():
    with pytest.raises(FrontierError, match="whose Inspector has no lost"):
        patch(Inspector(), "lost", None)
