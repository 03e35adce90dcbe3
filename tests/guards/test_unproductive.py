"""The trap guard beside a spider that yields items on some pages only."""

import random

import pytest

from tests.server import Reply, html, redirect

ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}
GUARD = {"DOWNLOADER_MIDDLEWARES": {"scrapy_frontiers.SpiderTrapMiddleware": 95}}
EVERYWHERE = pytest.mark.parametrize("order", [None, "BreadthFirst", "AdaptiveAStar"])


def prose(*seed):
    dice = random.Random(repr(seed))
    return " ".join("".join(dice.choices("abcdefghiklmnop", k=7)) for _ in range(9))


def number(hit):
    return int("".join(filter(str.isdigit, hit.path)))


def count(site, part):
    return sum(part in path for path in site.paths)


@EVERYWHERE
def test_pages_with_new_items_and_the_way_to_them_are_kept_whatever_their_text(scrapy, site, order):
    def page(hit):
        if "record" in hit.path:
            return html(text="A record")
        following = [f"/list/{number(hit) + 1}"] * (number(hit) < 120)
        return html(f"/go?to=item&n={number(hit)}", *following)

    site.pages = {"/": html("/list/1"), "/go": lambda hit: redirect(f"/record/{number(hit)}")}
    site.fallback = page
    assert len(scrapy(order, items="^/record", **GUARD).paths) == 120


@EVERYWHERE
@pytest.mark.slow
def test_of_several_views_only_the_one_that_leads_to_items_is_fetched_whole(scrapy, site, order):
    others = "edit", "print", "talk", "source", "export", "watch"

    def wiki(hit):
        query = dict(pair.split("=") for pair in hit.path.partition("?")[2].split(";"))
        name, view = query["id"], query.get("do")
        if "old" in query:
            return html(text=prose(name))
        if view == "history":
            return html(*[f"/wiki?id={name};old={n}" for n in (1, 2)], text="History")
        views = (f"/wiki?id={name};do={each}" for each in (*others, "history"))
        return html(*views, text=prose(name, view))

    # Until the first item, any new text is worth fetching. So the start page links to one.
    articles = [f"/wiki?id=p{n}" for n in range(120)]
    site.pages = {"/": html("/wiki?id=p0;old=1", *articles), "/wiki": wiki}
    result = scrapy(order, items="old=", FRONTIER_TRAP_PATIENCE=10, **GUARD)
    assert len(result.paths) == 240
    assert sum(count(site, view) for view in others) < 120 * len(others) / 2
    assert result.stats["finish_reason"] == "finished"


@pytest.mark.parametrize("order", [None, "BreadthFirst"])
def test_records_behind_a_long_run_of_dead_links_in_their_pattern_are_found(scrapy, site, order):
    """The spider tells a record by the end of its URL, which the pattern does not show."""
    records = [f"/record/{n}0" for n in range(40)]
    dead = [f"/record/{n}1" for n in range(150)]
    links = [*records[:5], *dead, *records[5:]]
    site.pages = {"/": html(*(links if order else reversed(links)))}
    site.pages |= {path: html(text=prose(path)) for path in records}
    site.fallback = lambda hit: html(text="Gone")
    result = scrapy(order, items="^/record/.*0$", CONCURRENT_REQUESTS=1, **GUARD)
    assert sorted(result.paths) == sorted(records)


def commit(n):
    return f"{random.Random(n).getrandbits(160):040x}"


def test_views_without_text_of_their_own_are_only_sampled(scrapy, site):
    def page(hit):
        views = (f"/{view}/{hit.path[8:20]}" for view in ("blame", "raw", "diff"))
        return html(*views, text=prose(hit.path)) if "commit" in hit.path else html(text="A view")

    site.pages, site.fallback = {"/": html(*(f"/commit/{commit(n)}" for n in range(200)))}, page
    assert len(scrapy("AdaptiveAStar", items="^/commit", **GUARD).paths) == 200
    assert all(30 < count(site, view) < 140 for view in ("blame", "raw", "diff"))


def test_a_token_in_every_url_makes_no_page_a_view(scrapy, site):
    paths = [f"/{commit(0)}/{part}/{n}" for part in ("shop", "blog") for n in range(100)]
    site.pages, site.fallback = {"/": html(*paths)}, lambda hit: html(text=prose(hit.path))
    scrapy("AdaptiveAStar", items="shop", **GUARD)
    assert set(site.paths) == {"/", *paths}


def test_one_page_under_endless_parameters_is_cut(scrapy, site):
    def page(hit):
        links = (f"/help?topic={prose(hit.path, n)[:7]}" for n in range(3))
        return html(*links, text="There is no help on this topic.")

    site.pages, site.fallback = {"/": html("/help?topic=all")}, page
    result = scrapy("BreadthFirst", items="^$", CLOSESPIDER_PAGECOUNT=500, **GUARD)
    assert (result.stats["finish_reason"], len(site.hits) <= 60) == ("finished", True)


def test_a_plain_section_without_items_goes_last_and_is_not_cut(scrapy, site):
    def page(hit):
        following = [f"/shop/{number(hit) + 1}"] * ("shop" in hit.path and number(hit) < 60)
        return html(*following, *["/shop/rare-0"] * (hit.path == "/blog/199"), text=prose(hit.path))

    site.pages = {"/": html("/shop/1", *(f"/blog/{n}" for n in range(200))), "/shop/rare-0": html()}
    site.fallback = page
    result = scrapy("BreadthFirst", "priorities", items="shop", CONCURRENT_REQUESTS=1, **GUARD)
    assert len(result.paths) == 61
    assert site.paths.index("/shop/60") < 100
    assert result.stats["test/priorities"] == [0]


def test_the_same_items_in_another_order_end_a_facet_trap(scrapy, site):
    def listing(hit):
        facets = (f"{hit.path}&{name}={value}" for name in "abcdefgh" for value in "xyz")
        wares = random.Random(hit.path).sample(range(30), 30)
        return html(*facets, text="".join(f"<b>{prose(ware)}</b>" for ware in wares))

    site.pages = {"/": html("/shop?all=yes"), "/shop": listing}
    result = scrapy(None, "stamped", CLOSESPIDER_PAGECOUNT=500, **ADDON)
    assert (result.stats["frontier/items/new"], result.stats["finish_reason"]) == (30, "finished")
    assert len(site.hits) <= 80
    for field in ("source", "seen", "run"):
        assert result.log.count(f"FRONTIER_ITEM_IGNORE={field},") == 1


@pytest.mark.parametrize("order", [None, "BreadthFirst"])
def test_responses_without_a_body_are_not_judged_by_it(scrapy, site, order):
    site.pages, site.fallback = {"/": html(*(f"/p/{n}" for n in range(200)))}, Reply("")
    assert len(scrapy(order, **ADDON).paths) == 201


ALIASES = {
    "parameter": "/docs/{}?from=menu",
    "token": "/docs/{};sid=a1b2c3d4e5",
    "slash": "/docs/{}/",
    "doubled": "/docs//{}",
    "case": "/DOCS/{}",
}


@pytest.mark.parametrize("alias", ALIASES.values(), ids=ALIASES)
def test_aliases_are_learned(scrapy, site, alias):
    names = [f"page{n}" for n in range(80)]
    site.pages = {"/": html(*(f"/docs/{name}" for name in names), *map(alias.format, names))}
    site.fallback = lambda hit: html(text=prose(hit.path.lower().split("page")[1][:2].strip("/?;")))
    result = scrapy("BreadthFirst", CONCURRENT_REQUESTS=1, **GUARD)
    assert set(site.paths) >= {f"/docs/{name}" for name in names}
    assert len(site.hits) <= 81 + 8
    assert "such as " + site.url(alias.format("page")).partition("page")[0] in result.log


def test_a_parameter_that_matters_on_some_pages_is_no_alias(scrapy, site):
    paths = [f"/list/{n}{query}" for query in ("", "?page=2", "?lang=de") for n in range(40)]
    site.pages = {"/": html(*paths)}

    def page(hit):
        plain, _, query = hit.path.partition("?")
        differs = int(plain[6:]) > 10 if query == "page=2" else int(plain[6:]) % 2
        return html(text=prose(plain, query if differs else ""))

    site.fallback = page
    scrapy("BreadthFirst", CONCURRENT_REQUESTS=1, **GUARD)
    assert set(site.paths) == {"/", *paths}


def test_dropped_requests_are_summed_up_listed_and_retried(scrapy, site, job):
    site.pages = {"/": html("/empty/1")}
    site.fallback = lambda hit: html(*[f"/empty/{number(hit) + 1}"] * (number(hit) < 100))
    result = scrapy("BreadthFirst", items="^$", **GUARD, **job)
    last = site.url(f"/empty/{len(site.hits)}")
    assert "1 by the rule trap/barren. To allow them, change FRONTIER_TRAP_PATIENCE." in result.log
    assert f"/empty/N', such as {last}" in result.log
    (row,) = scrapy.frontier("dropped", "--json", **job)
    assert (row["rule"], row["dropped"], row["kept"], row["example"]) == ("trap/barren", 1, 1, last)
    assert "Nothing dropped" in scrapy.frontier("retry", "--dropped", "full", status=1, **job)
    retried = scrapy.frontier("retry", "--dropped", row["pattern"], "--json", **job)
    site.forget()
    scrapy("BreadthFirst", items="^$", **GUARD, **job)
    assert (retried, site.url(site.paths[0])) == ({"queued_again": 1}, last)


@pytest.mark.parametrize("is_killed", [False, True])
def test_which_items_are_new_lasts_with_the_job(scrapy, site, job, is_killed):
    site.pages = {"/": html(*(f"/{n}" for n in range(100)))}
    site.fallback = lambda hit: Reply(f"<b>{prose(number(hit) % 10)}</b>", seconds=0.002)
    options = {"CONCURRENT_REQUESTS": 1, "FRONTIER_ITEM_KEY": "name", **job}
    if is_killed:
        scrapy.kill_at(60, "BreadthFirst", "stamped", FRONTIER_LEASE=1, **options)
    else:
        scrapy("BreadthFirst", "stamped", FRONTIER_MAX_PAGES=30, **options)
    stats = scrapy("BreadthFirst", "stamped", **options).stats
    assert (stats["frontier/items/new"], stats["frontier/items/repeated"] >= 30) == (0, True)


@pytest.mark.parametrize("values", [("grid", "reviews"), ("100001", "100002")])
def test_one_value_of_a_parameter_says_nothing_of_another(scrapy, site, values):
    paths = [f"/p/{n}{query}" for query in ("", *(f"?v={v}" for v in values)) for n in range(30)]
    site.pages = {"/": html(*paths)}
    site.fallback = lambda hit: html(text=prose(hit.path.removesuffix(f"?v={values[0]}")))
    scrapy("BreadthFirst", CONCURRENT_REQUESTS=1, **GUARD)
    assert (count(site, values[0]) < 10, count(site, values[1])) == (True, 30)


def test_an_alias_that_is_wrong_for_one_pattern_loses_none_of_its_pages(scrapy, site):
    views = ("", "?at=1700000{0:03}", "?do=print", "?do=print&at=1700000{0:03}")
    paths = [f"/p/{n}{views[view].format(n)}" for view in (0, 2, 3, 1) for n in range(60)]
    site.pages = {"/": html(*paths)}
    site.fallback = lambda hit: html(text=prose(hit.path.partition("&")[0]))
    assert scrapy("BreadthFirst", **GUARD).stats["frontier/dropped/trap/session"] > 0
    assert count(site, "?at=") == 60


def test_an_archiver_gets_each_record_although_a_sibling_showed_its_text_first(scrapy, site):
    def page(hit):
        name = hit.path[-40:]
        return html(*[f"/?a=show&h={name}"] * ("diff" in hit.path), text=prose(name))

    diffs = (f"/?a=diff&h={commit(n)}" for n in range(450))
    site.pages, site.fallback = {"/start": html(*diffs)}, page
    scrapy("BreadthFirst", "urls", seeds="/start", **GUARD)
    assert count(site, "a=show") == 450


def test_records_that_end_before_their_listing_are_no_archive(scrapy, site):
    site.pages = {"/": html(*(f"/p/{n}" for n in range(120)))}
    site.fallback = lambda hit: html(text=hit.path)
    result = scrapy("AdaptiveAStar", "lingering", **GUARD)
    assert (len(result.items), "spider trap" in result.log) == (120, False)
