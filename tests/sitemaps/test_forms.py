"""Sitemaps as sites serve them."""

import gzip

import pytest
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.http import Response

from scrapy_frontiers.sitemaps.files import read_sitemap
from tests.server import html, redirect

URLS = [f"http://a.example/p?shop=1&id={n}" for n in range(3)]
ESCAPED = [url.replace("&", "&amp;") for url in URLS]
XML = '<?xml version="1.0" encoding="UTF-8"?>'


def each(template, urls=ESCAPED):
    return "".join(map(template.format, urls))


def urlset(urls=ESCAPED, first=""):
    return f"<urlset xmlns:x='x'>{first}{each('<url><loc>{}</loc></url>', urls)}</urlset>"


FORMS = {
    "text": "\ufeff" + "\r\n\r\n".join(URLS),
    "rss": f"<rss><channel><link>/</link>{each('<item><link>{}</link></item>')}</channel></rss>",
    "atom": "<feed>"
    + each('<entry><link rel="edit" href="/"/><link href="{}"/></entry>')
    + "</feed>",
    "comment": f"{XML}<!-- <rss> {'licence ' * 900}-->{urlset()}",
    "notice": f"<br><b>Notice</b>: a & b in map.php<br>{XML}{urlset()}",
    "bare ampersands": urlset([URLS[0], *ESCAPED[1:]]),
    "entity": urlset(first="<url><title>&nbsp;&eacute;&unknown;</title></url>"),
    "cdata": urlset([f"<![CDATA[{url}]]>" for url in URLS]),
    "alternates": urlset(
        [], f"<url><loc>{ESCAPED[0]}</loc>" + each('<x:link rel="alternate" href="{}"/>') + "</url>"
    ),
}


@pytest.mark.once
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_urls(form, pack):
    response = Response("http://a.example/map", body=pack(FORMS[form].encode()))
    assert list(read_sitemap(response, Crawler(Spider), is_expected=True).pages) == URLS


@pytest.fixture
def records(site):
    paths = [f"/blog/{n}" for n in range(8)]
    site.pages = {path: html(text=path) for path in paths} | {"/blog/": html(*paths[:4])}
    return paths


def crawl(scrapy, seed="/blog/"):
    return scrapy("BreadthFirst", seeds=seed, items=r"\d", FRONTIER_SITEMAPS=True)


@pytest.mark.parametrize("name", ["/sitemap_index.xml", "/blog/sitemap.xml"])
def test_the_usual_names_are_tried(scrapy, site, records, name):
    site.pages |= {"/sitemap.xml": redirect("/blog/"), name: urlset(map(site.url, records))}
    assert crawl(scrapy).paths == records
    assert "/blog/sitemap.txt" not in site.paths


def test_urls_may_differ_by_www_and_by_their_scheme(scrapy, site, records):
    listed = (site.url(path, "localhost").replace("http://", "https://www.") for path in records)
    site.pages["/sitemap.xml"] = urlset(listed)
    assert crawl(scrapy, site.url("/blog/", "localhost")).paths == records


def test_a_redirect_to_a_file_is_not_followed(scrapy, site, records):
    (file := scrapy.folder / "sitemap.xml").write_text(urlset(map(site.url, records)))
    site.pages["/sitemap.xml"] = redirect(file.as_uri())
    result = crawl(scrapy)
    assert (result.paths, "seems to have no sitemap" in result.log) == (records[:4], True)
