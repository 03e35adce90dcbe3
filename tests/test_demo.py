import re
import subprocess
import sys
from itertools import pairwise

import pytest

from tests.crawling import ROOT
from tests.server import html

pytestmark = pytest.mark.once


def demo(*arguments):
    command = [sys.executable, ROOT / "example_project/demo.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=400).stdout


@pytest.mark.slow
def test_a_star_finds_the_shops_products_sooner_and_the_guards_save_requests(tmp_path):
    output = demo("--report", tmp_path / "report.html")
    stock, ours = map(int, re.search(r"80% of the products +(\d+) +(\d+)", output).groups())
    assert ours < 0.65 * stock
    assert re.search(r"Items at the end +160 +160", output)
    stock, ours = map(int, re.search(r"depth 200 +(\d+) +(\d+)", output).groups())
    assert ours < stock / 3
    assert re.search(r"Duplicate items +[1-9]\d* +0\nProducts +\d+ +160", output)
    requests, pages, found = map(
        int, re.search(r"after (\d+) \D+(\d+), with (\d+)", output).groups()
    )
    assert (requests < pages / 2, found >= 0.85 * 160) == (True, True)
    first, second = map(
        int, re.search(r"took (\d+) requests, and the second (\d+)", output).groups()
    )
    assert second < first / 10
    assert len(re.findall(r"(?m)^(new|changed|removed) .*/product/", output)) == 5
    assert "FRONTIER_DENY = [" in output
    assert "scrapy_frontiers.AdaptiveAStarScheduler" in output
    assert output.endswith(f"{tmp_path / 'report.html'}\n")
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_a_users_site_is_crawled_politely(site):
    site.pages = {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/": html("/cars", ("/private", "owls, owls"), ("/owls", "owls")),
        "/owls": html(title="All about owls"),
    }
    assert "All about owls" in demo("--url", site.url(), "--topic", "owl", "--pages", "2")
    assert site.paths == ["/robots.txt", "/", "/owls"]
    assert min(b.time - a.time for a, b in pairwise(site.hits)) > 0.4
