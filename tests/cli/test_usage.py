"""How ``scrapy frontier`` reads its command line."""

from scrapy_frontiers.cli import actions
from scrapy_frontiers.cli.command import ACTIONS


def test_each_action_has_a_function_and_its_own_help(scrapy):
    overview = scrapy.frontier("--help")
    assert "--spider" in overview
    for name in ACTIONS:
        assert callable(getattr(actions, f"run_{name}"))
        assert f"  {name} " in overview
        assert f"scrapy frontier {name}" in scrapy.frontier(name, "--help")
    assert "--watch" in scrapy.frontier("-h", "status")


def test_options_stand_anywhere(scrapy, site):
    scrapy("BreadthFirst", JOBDIR="job")
    shared = ["--json", "-s", "JOBDIR=job", "--spider", "links", "--nolog", "-L", "INFO"]
    for place in range(4):
        line = [["add"], [site.url(f"/a{place}"), "--callback", "parse"], [site.url(f"/b{place}")]]
        line.insert(place, shared)
        assert scrapy.frontier(*(word for part in line for word in part))["added"] == 2
    assert len(scrapy.frontier("-s", "JOBDIR=job", "top", "-n3", "--json", "-s", "A=1")) == 3


def test_a_mistake_in_usage_is_named(scrapy):
    for line, expected in [
        ("top --watch", "--watch. See scrapy frontier top --help."),
        ("status extra", "extra"),
        ("why", "URL"),
        ("deny", "PATTERN"),
        ("plan one two", "two"),
        ("report", "-o"),
        ("export -o nowhere/graph.csv", "folder"),
    ]:
        (shown,) = scrapy.frontier(*line.split(), status=1).splitlines()
        assert expected in shown
    assert "Choose from crawl, status" in scrapy.frontier(status=2)
    assert "-n" in scrapy.frontier("top", "-n", status=2)
