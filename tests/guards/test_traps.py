import pytest

from benchmarks.trap_site import TrapSite, counts
from tests.server import Reply, html

ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}
GUARD = {"DOWNLOADER_MIDDLEWARES": {"scrapy_frontiers.SpiderTrapMiddleware": 95}}
#: Depth first, the order in which responses arrive would decide which pages are fetched.
ONE_BY_ONE = {"CONCURRENT_REQUESTS": 1}


@pytest.mark.parametrize(
    ("order", "settings"),
    [(None, GUARD | ONE_BY_ONE), (None, ADDON), ("BreadthFirst", ADDON | {"JOBDIR": "job"})],
    ids=["stock", "adaptive", "sqlite"],
)
@pytest.mark.once
@pytest.mark.slow
def test_traps_end_and_their_real_lookalikes_are_crawled_whole(scrapy, site, order, settings):
    traps = TrapSite(pages=70, days=280)

    def answer(hit):
        status, kind, body = traps(hit.path)
        return Reply(body, status, {"Content-Type": kind})

    site.fallback = answer
    result = scrapy(order, "passing", REFERER_ENABLED=False, CLOSESPIDER_PAGECOUNT=3000, **settings)
    spent, lost = counts(traps, site.paths)
    assert (result.stats["finish_reason"], lost) == ("finished", 0)
    assert max(spent.values()) <= 60, spent
    assert result.stats["frontier/dropped/trap/session"] > 0
    assert result.log.count("To allow URLs like " + site.url("/soft/").partition("//")[2]) == 1


def test_limits_and_their_overrides(scrapy, site):
    dropped = {
        "max_repeats": "/a/b" * 4,
        "max_path_depth": "".join(f"/{n}" for n in range(21)),
        "max_url_length": "/" + "x" * 300,
        "max_parameters": "/?" + "&".join(f"{n}=" for n in range(31)),
    }
    kept = ["/a/b" * 3, "/2001/01/01/01/01", "/go?to=" + "/a" * 30, "/c/c/c/c"]
    batch = "/questions/" + ";".join(map(str, range(40)))
    elsewhere = site.url("/d/d/d/d", "localhost")
    site.pages = {
        "/": html(*dropped.values(), *kept[:3], batch, "/c/c/c/c#allowed", elsewhere, "/deep")
    }
    site.pages |= {"/deep": html("/deeper"), "/deeper": html("/deepest")}
    site.fallback = html()
    limits = {"FRONTIER_TRAP_MAX_URL_LENGTH": 300, "FRONTIER_TRAP_MAX_DEPTH": 2}
    hosts = {"LocalHost": {"max_repeats": "0"}}
    result = scrapy(None, "passing", FRONTIER_TRAP_HOSTS=hosts, **limits, **GUARD)
    assert set(site.paths[:-4]) == {"/", "/deep", "/deeper", "/d/d/d/d", batch, *kept}
    assert set(site.paths[-4:]) == set(dropped.values())  # the audit's
    for rule in [*dropped, "max_depth"]:
        assert result.stats[f"frontier/dropped/trap/{rule}"] == 1
        assert f"FRONTIER_TRAP_{rule.upper()}" in result.log


@pytest.mark.parametrize("order", [None, "BreadthFirst"])
def test_a_page_that_links_to_ever_more_spellings_of_itself(scrapy, site, order):
    site.pages = {"/": html("/owls", "/tents", "/stoves")}
    site.fallback = lambda hit: html(hit.path + "/", text=f"All about {hit.path.strip('/')} here")
    scrapy(order, items="[a-z]$", **GUARD)
    assert len(site.hits) <= 22


def test_a_wrong_override_is_named(scrapy, site):
    result = scrapy(None, check=False, FRONTIER_TRAP_HOSTS={"a.org": {"deep": 1}}, **GUARD)
    assert "FRONTIER_TRAP_HOSTS: deep=1 for a.org" in result.errors[0]
    assert (result.status, site.hits) == (1, [])


def test_what_a_trap_has_shown_resumes(scrapy, site):
    site.fallback = lambda hit: html(f"/more/{len(site.hits) + 1}", text="Nothing here")
    scrapy("BreadthFirst", JOBDIR="job", FRONTIER_MAX_PAGES=40, **GUARD)
    assert scrapy("BreadthFirst", JOBDIR="job", **GUARD).stats["finish_reason"] == "finished"
    assert 50 < len(site.hits) < 60


def test_a_real_listing_survives_the_end_of_an_empty_one_of_the_same_shape(scrapy, site):
    def listing(hit):
        kind, page = (int(pair.partition("=")[2]) for pair in hit.path.split("&"))
        entries = "".join(f"<p>Entry {page * 5 + n}</p>" for n in range(5) if kind and page != 30)
        return entries + html(*[f"/list?kind={kind}&page={page + 1}"] * (page < 80 or not kind))

    site.pages = {"/": html("/list?kind=0&page=1", "/list?kind=1&page=1"), "/list": listing}
    scrapy("DepthFirst", CONCURRENT_REQUESTS=1, **GUARD)
    assert sum("kind=1" in path for path in site.paths) == 80
    assert sum("kind=0" in path for path in site.paths) < 120


def test_traps_elsewhere_on_the_host_do_not_cut_a_listings_first_products(scrapy, site):
    def endless(hit):
        folder, _, number = hit.path.rpartition("/")
        return html(f"{folder}/{int(number) + 1}")

    products = {f"/product/{name}": html(text=name * 3) for name in "abcdef"}
    site.pages = {"/": html("/a/1", "/b/1", "/c/1", "/d/1", "/list/1"), **products}
    site.pages["/list/1"], site.fallback = html(*products), endless
    scrapy("DepthFirst", CONCURRENT_REQUESTS=1, **GUARD)
    assert set(site.paths) >= set(products)


@pytest.mark.parametrize(
    ("order", "scheduler"),
    [
        (None, "AdaptiveAStarScheduler"),
        ("OPIC", "OPICScheduler"),
        ("OPICPriorityQueue", "r.Scheduler"),
    ],
)
def test_the_addon_respects_the_projects_choices(scrapy, site, order, scheduler):
    site.pages = {"/": html()}
    own = {"scrapy_frontiers.SpiderTrapMiddleware": 1}
    result = scrapy(order, DOWNLOADER_MIDDLEWARES=own, **ADDON)
    assert result.stats["test/scheduler"].endswith(scheduler)
    assert result.log.count("SpiderTrapMiddleware") == 1
    assert result.log.index("SpiderTrapMiddleware") < result.log.index("ChecksumDedupMiddleware")
