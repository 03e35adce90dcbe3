"""FRONTIER_SITEMAPS, and the requests that are made for bare URLs."""

import gzip

import pytest

from tests.server import Reply, html, redirect

ON = {"FRONTIER_SITEMAPS": True}
ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}
RECORDS = [f"/entry/{n}" for n in range(100, 160)]


def sitemap(site, paths, root="urlset", lastmod=lambda path: ""):
    tag = "url" if root == "urlset" else "sitemap"
    entries = "".join(
        f"<{tag}><loc>{path if '//' in path else site.url(path)}</loc>"
        f"<lastmod>{lastmod(path)}</lastmod></{tag}>"
        for path in paths
    )
    return f'<?xml version="1.0"?><{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</{root}>'


@pytest.fixture
def archive(site):
    """Six of its records are linked. The rest are in two sitemaps, behind an index."""
    more = [*RECORDS[30:], "/admin/users", "http://elsewhere.invalid/entry/1"]
    site.pages = {
        "/": html(*RECORDS[:6]),
        "/robots.txt": f"User-agent: *\nDisallow: /entry/159\nSitemap: {site.url('/old.xml')}",
        "/old.xml": redirect("/index.xml"),
        "/index.xml": sitemap(site, ["/a.xml", "/b.xml.gz", "/index.xml"], "sitemapindex"),
        "/a.xml": sitemap(site, RECORDS[:30]),
        "/b.xml.gz": Reply(gzip.compress(sitemap(site, more).encode())),
    }
    site.fallback = lambda hit: html(text=f"The story of {hit.path}")


@pytest.mark.parametrize("options", [{}, ADDON])
def test_it_finds_what_no_link_leads_to(scrapy, site, archive, anywhere, options):
    result = scrapy("AdaptiveAStar", items="entry", **ON, **anywhere, **options)
    assert result.paths == RECORDS
    assert len(set(site.paths)) == len(RECORDS) + 6


def test_robots_txt_and_the_filters_apply(scrapy, site, archive):
    options = {"ROBOTSTXT_OBEY": True, "FRONTIER_ALLOW": "/entry/", "FRONTIER_DENY": "/entry/158"}
    assert scrapy("AStar", items="entry", **ON, **options).paths == RECORDS[:-2]


def test_a_crawl_spider_goes_by_its_rules(scrapy, site, archive):
    site.pages["/b.xml.gz"] = sitemap(site, [*RECORDS[30:], "/unlike", "/photo.jpg"])
    assert scrapy("AStar", "stock_crawl", **ON).paths == [*RECORDS, "/unlike"]


def test_a_callback_is_copied_and_data_is_not_guessed(scrapy, site, archive):
    site.pages["/"] = html(*(f"{path}#callback" for path in RECORDS[:3]), "/note/1#argument")
    site.pages["/a.xml"] = sitemap(site, [*RECORDS[:30], "/note/1", "/note/2", "/note/3"])
    result = scrapy("AStar", "passing", items="entry|note", JOBDIR="job", **ON)
    assert result.paths == [*RECORDS, "/note/1"]
    assert "lists 2 more URLs like" in result.log
    assert "carry data of their own" in result.log
    coverage = scrapy.frontier("status", "--json", JOBDIR="job")["coverage"]
    assert (coverage["found"], coverage["remaining"]) == (61, 2)


@pytest.mark.parametrize("link", ["{}?ref=grid", "/go{}"])
def test_a_link_with_a_tag_or_a_redirect_is_a_precedent_too(scrapy, site, archive, link):
    site.pages["/"] = html(*map(link.format, RECORDS[:6]))
    site.pages |= {f"/go{path}": redirect(path, 301) for path in RECORDS}
    paths = scrapy("AStar", items="^/entry", **ON).paths
    assert {path.partition("?")[0] for path in paths} == set(RECORDS)


@pytest.mark.parametrize("robots", [Reply(status=404), "User-agent: *"])
def test_the_usual_place_is_tried(scrapy, site, archive, robots):
    site.pages |= {"/robots.txt": robots, "/sitemap.xml": site.pages["/a.xml"]}
    assert scrapy("AStar", items="entry", **ON).paths == RECORDS[:30]
    site.pages["/sitemap.xml"] = redirect("/")
    result = scrapy("AStar", items="entry", **ON)
    assert (result.paths, result.stats["frontier/failed"]) == (RECORDS[:6], 0)
    assert "WARNING" not in result.log


def test_an_oversized_sitemap_is_refused(scrapy, site, archive):
    site.pages["/b.xml.gz"] = Reply(gzip.compress(sitemap(site, RECORDS * 500).encode()))
    result = scrapy("AStar", items="entry", DOWNLOAD_MAXSIZE=100_000, **ON)
    assert result.paths == RECORDS[:30]
    assert "b.xml.gz as a sitemap" in result.log


def test_the_count_keeps_a_crawl_from_stopping_early(scrapy, site, archive):
    result = scrapy("AdaptiveAStar", items="entry", FRONTIER_COVERAGE=0.8, **ON)
    assert len(result.items) >= 48


def test_without_the_setting_it_is_named_once(scrapy, site, archive):
    seeds = f"/,{site.url('/', 'localhost')}"
    assert scrapy("AStar", seeds=seeds, ROBOTSTXT_OBEY=True).log.count("FRONTIER_SITEMAPS") == 1


def test_a_plan_keeps_the_sitemaps_records(scrapy, site, archive):
    for _ in range(2):
        result = scrapy("AStar", items="entry", FRONTIER_PLAN="plan.json", **ON)
        assert (result.paths, "WARNING" in result.log) == (RECORDS, False)


@pytest.mark.parametrize("spider", ["links", "sitemap"])
def test_dates_save_revisits_but_an_index_hides_nothing(scrapy, site, archive, job, spider):
    def publish(paths, changed=""):
        site.pages["/a.xml"] = sitemap(
            site, paths, lastmod=lambda p: "2099" if p == changed else "2020"
        )
        site.forget()

    site.pages["/index.xml"] = sitemap(site, ["/a.xml"], "sitemapindex", lambda path: "2020-01-01")
    options = {
        "items": "entry",
        "path": "/index.xml",
        "FRONTIER_SITEMAPS": spider == "links",
        "FRONTIER_REVISIT": "changed",
        "FRONTIER_AUDIT": 0,
        **job,
    }
    publish(RECORDS[:20])
    scrapy("ChangeFilter", spider, **options)
    site.pages[RECORDS[3]] = html(text="Edited")
    publish(RECORDS[:21], RECORDS[3])
    assert scrapy("ChangeFilter", spider, **options).paths == [RECORDS[3], RECORDS[20]]
    assert sum("entry" in path for path in site.paths) == 2


@pytest.mark.parametrize("spider", ["stock_crawl", "passing"])
@pytest.mark.parametrize("source", ["urls", "sitemap"])
def test_added_urls_get_the_spiders_callback_and_pass_the_guards(
    scrapy, site, archive, job, spider, source
):
    site.pages["/"] = html(*(f"{path}#callback" for path in RECORDS[:6]))
    site.pages["/b.xml.gz"] = sitemap(site, RECORDS[30:])
    options = ADDON | job | {"items": "entry", "FRONTIER_BLOCK_WAIT": 0}
    scrapy(None, spider, **options)
    site.fallback = html(text="The same page with the same words, whatever is asked for")
    added = [site.url(path) for path in (RECORDS if source == "urls" else ["/index.xml"])]
    scrapy.frontier("add", *added, **job)
    assert scrapy(None, spider, **options).paths == RECORDS[6:]


def test_an_added_sitemap_with_a_callback(scrapy, site, archive):
    scrapy("AStar", "details", JOBDIR="job", items="^$")
    scrapy.frontier("add", "--callback", "parse_details", site.url("/a.xml"), JOBDIR="job")
    result = scrapy("AStar", "details", JOBDIR="job", items="^$")
    assert sorted(item["details"] for item in result.items) == RECORDS[6:30]
