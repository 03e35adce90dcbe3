"""Globs, the file, and the choice of rules on random sites."""

import itertools
import random
import re

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_frontiers.cli.plans import expression_for
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.patterns.globs import Glob, joined, kind_of, parts_of
from scrapy_frontiers.plans.plan import Plan
from scrapy_frontiers.plans.plan_file import format_plan, parse_plan, read_plan
from scrapy_frontiers.plans.revision import Revision
from scrapy_frontiers.plans.routes import Trial, choose_kinds
from scrapy_frontiers.plans.survey import Status, Survey, SurveyedPage
from scrapy_frontiers.plans.words import blank_cursors
from tests.crawling import ROOT

SAMPLE = (ROOT / "tests/formats/plan-2.json").read_text()
WORDS = st.text("abN1é :.|*%-_=,\\^", max_size=5) | st.sampled_from(["a.html", "Talk:Owl", "12"])
URLS = st.builds(
    lambda path, query: "http://h/" + "/".join(path) + "?" + "&".join(map("=".join, query)),
    st.lists(WORDS, max_size=3),
    st.lists(st.tuples(WORDS, WORDS), max_size=2),
)


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("/p/*", "/p/owl /P/12/", "/p /p/a/b /p/a?b=1 /p/a.json /p/Talk:Owl"),
        ("/p/N.html", "/p/12.html", "/p/a.html /p/12"),
        ("/indexN.html", "/index2.html /Index31.html", "/index.html /indexn.html /a2.html"),
        ("/wiki/talk:*", "/wiki/Talk:Owl /wiki/Talk%3AOwl", "/wiki/Owl /wiki/User:Owl"),
        ("/l?sort=a|b&page=N", "/l?page=2&sort=a /l?sort=b;page=3", "/l?sort=a /l?page=2&sort=c"),
        ("/help/**", "/help /help/a/b.pdf?c=d", "/helper"),
        ("/s?q=*&**", "/s?q=a /s?page=2&q=a", "/s?page=2"),
        ("https://h/Sale-*", "/sale-2030", "/sale"),
    ],
)
def test_what_a_pattern_matches(pattern, matching, others):
    glob = Glob.parse("h", pattern)
    for path in matching.split():
        assert glob.matches(parts_of(f"http://h{path}")), path
        assert re.search(expression_for(glob), f"http://h{path}"), path
    for path in others.split():
        assert not glob.matches(parts_of(f"http://h{path}")), path


@given(st.lists(URLS, min_size=1, max_size=6), st.booleans())
def test_a_written_pattern_matches_the_urls_that_it_was_made_of(urls, widens):
    groups = joined(map(kind_of, urls), lambda wide, narrow: widens)
    for url in urls:
        (glob,) = (glob for glob, members in groups.items() if kind_of(url) in members)
        assert Glob.parse("h", str(glob)) == glob
        assert glob.matches(parts_of(url))


def random_site(seed):
    dice = random.Random(seed)
    urls = [f"http://h/{name}/{n}" for name in "abcdefg" for n in range(dice.randint(1, 12))]
    pages = [SurveyedPage(n, url, kind_of(url)) for n, url in enumerate(["http://h/", *urls])]
    chances = {name: dice.choice([0, 0, 0.5, 1]) for name in "abcdefg/"}
    for page in pages:
        page.links = dice.sample(pages, min(dice.choice([1, 2, 3, 8]), len(pages)))
        if dice.random() < chances[(page.url + "/")[9]]:
            page.items = frozenset(dice.sample(range(40), dice.choice([1, 1, 5])))
    return pages


@pytest.mark.parametrize("seed", range(60))
def test_a_plan_reaches_every_item_and_stays_as_it_is(seed):
    pages = random_site(seed)
    text = format_plan(Revision(Survey(pages[:1]), Plan(), set()).without_trials())
    plan = parse_plan(text)
    whole = networkx.DiGraph([(page, link) for page in pages for link in page.links])
    planned = whole.edge_subgraph(
        (page, link)
        for page, link in whole.edges
        if (rule := plan.rule_for(link.url)) and not rule.skips(is_from_items=bool(page.items))
    ).copy()
    planned.add_node(pages[0])
    wanted, found = (
        {item for page in networkx.dfs_tree(graph, pages[0]) for item in page.items}
        for graph in (whole, planned)
    )
    assert found == wanted
    assert format_plan(Revision(Survey(pages[:1]), plan, set()).without_trials()) == text


def choice_on_a_forum(topics_set_aside, views_set_aside):
    """Each of 30 topics is also shown at the URLs of its three posts."""
    start = SurveyedPage(0, "http://h/", kind_of("http://h/"))
    for topic, post in itertools.product(range(30), range(4)):
        url = f"http://h/topic/{topic}" + (f"?post={post}" if post else "")
        start.links.append(page := SurveyedPage(len(start.links) + 1, url, kind_of(url)))
        if topic in (views_set_aside if post else topics_set_aside):
            page.status = Status.SET_ASIDE
        else:
            page.items = frozenset([topic])
    return choose_kinds(Survey([start]), {start: None}, lambda kinds: True)


def test_the_gaps_in_a_pattern_of_records_are_tried_before_their_views_are_followed():
    trial = choice_on_a_forum(topics_set_aside=range(3), views_set_aside=range(25, 30))
    assert isinstance(trial, Trial)
    assert sorted(page.url for page in trial.pages) == [f"http://h/topic/{n}" for n in range(3)]


def test_the_views_of_records_that_have_all_been_fetched_are_not_tried():
    choice = choice_on_a_forum(topics_set_aside=(), views_set_aside=range(25, 30))
    assert choice.kinds == {kind_of("http://h/topic/1")}


def listings(values):
    urls = [f"http://h/list?at={value}" for value in values.split()]
    return [SurveyedPage(n, url, kind_of(url)) for n, url in enumerate(urls)]


@pytest.mark.parametrize("links_back", [False, True])
@pytest.mark.parametrize(
    ("values", "kinds"),
    [("4b0 aqt cao k82", "*"), ("aqt 123 cao 7ka", "*"), ("1 2 last", "N last")],
)
def test_a_chain_is_one_kind_although_some_cursors_look_like_words(values, kinds, links_back):
    pages = listings(values)
    for page, following in itertools.pairwise(pages):
        page.links.append(following)
        following.links += [page] * links_back
    blank_cursors(pages)
    assert {page.kind.parts[-1] for page in pages} == set(kinds.split())


def test_the_entries_of_a_menu_are_not_cursors():
    pages = listings("4x4 vans bikes boats")
    for page in pages:
        page.links = [other for other in pages if other is not page]
    blank_cursors(pages)
    assert [page.kind.parts[-1] for page in pages] == ["*", "vans", "bikes", "boats"]


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.encode(),
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace('"role": "skip"', '"Role": " SKIP"')
        .replace('"shop.', '"https://Shop.')
        .encode(),
    ],
    ids=["format 2", "Windows", "UTF-16", "as typed"],
)
def test_the_file_as_people_save_it(tmp_path, data):
    (tmp_path / "plan.json").write_bytes(data)
    assert format_plan(read_plan(tmp_path / "plan.json")) == SAMPLE


def test_a_plan_of_format_1_keeps_its_rules():
    old = (ROOT / "tests/formats/plan-1.json").read_text()
    assert format_plan(parse_plan(old)).splitlines()[4:] == old.splitlines()[3:]
    assert parse_plan(old).arguments is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "a newer scrapy-frontiers"),
        ('"version": 2,', '"version": 2', "line 3, column 3"),
        ('"role": "items"', '"rol": "items"', r"pattern 1 \('/p/N'\): .* unknown field `rol`"),
        ('"/p/N"', '"^/p/.*"', r"pattern 1 .*expected a path"),
        ('"/p/N"', '"/**/N"', "must stand alone at the end"),
        ('"pages": 40', '"pages": "many"', "host 'shop.example': pattern 1 .*pages"),
        ('"https://shop.example/p', '"/p', "in urls is not a URL of this host"),
        ('"requests"', '"full_crawl"', "'full_crawl' is there twice"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, old, new, message):
    (tmp_path / "plan.json").write_text(SAMPLE.replace(old, new))
    with pytest.raises(SettingError, match=f"plan.json: .*{message}"):
        read_plan(tmp_path / "plan.json")
