"""Every parser of the package's own, on whatever a server, a file or a user may give it."""

import gzip
import math
from contextlib import suppress
from itertools import product
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.responsetypes import responsetypes
from scrapy.statscollectors import MemoryStatsCollector
from scrapy.utils.request import RequestFingerprinter

from scrapy_frontiers.changes import checksums
from scrapy_frontiers.changes.checksums import Method
from scrapy_frontiers.cli.url_lists import read_urls
from scrapy_frontiers.config import PARSERS, Config
from scrapy_frontiers.dates import http_date, latest_time
from scrapy_frontiers.errors import FrontierError, SettingError
from scrapy_frontiers.frontier.filters import UrlFilter
from scrapy_frontiers.learning.features import Paths, describe
from scrapy_frontiers.middlewares.checksum import ChecksumDedupMiddleware
from scrapy_frontiers.middlewares.traps import SpiderTrapMiddleware
from scrapy_frontiers.model import events
from scrapy_frontiers.model.drops import Drop, GuardDrop, Reason
from scrapy_frontiers.model.pages import Link, Page
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.relevance import signatures
from scrapy_frontiers.relevance.assessor import Assessor
from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.site_stats.tracker import Step, Tracker
from scrapy_frontiers.sitemaps.files import read_sitemap
from tests.server import Reply, html

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore::DeprecationWarning:scrapy")]

PIECES = (
    *("<a href=", "<base href=", "<script>", "<!--", "<title>", "<li class=", "<html lang=", ">"),
    *('"', "'", "//[", "http://", "/", "..", "?", "&", ";", "=", "#", "%", "%ff", ":", "\0", "\n"),
    *(
        "{",
        "}",
        "[",
        "]",
        ",",
        "null",
        "1e999",
        '"\\ud800"',
        "²",
        "٣",
        "İ",
        "€ 1",
        "&#0;",
        "9" * 30,
    ),
    *("2024-03-05", "T10:20", "+99:99", "Z", "Tue, 05 Mar ", "GMT", "*", "(", ".", "a", " "),
)
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)
BODY = TEXT.map(str.encode) | st.binary(max_size=60)
TYPES = st.sampled_from(
    ["text/html", "text/html; charset=utf-16", "application/json", "text/xml", "text/csv", "x/y"]
)


@st.composite
def responses(draw):
    url, body = "http://a.example/" + draw(TEXT), draw(BODY)
    headers = Headers({"Content-Type": draw(TYPES)})
    request = Request(url)
    cls = responsetypes.from_args(headers=headers)
    return cls(request.url, headers=headers, body=body, request=request)


@settings(max_examples=200)
@given(responses())
def test_readers_of_responses(response):
    document = document_of(response)
    links = [Link(url, 0, document) for url in [response.url, *document.targets] if url]
    page = Page(response.url, links, document)
    assessor = Assessor(Config(topic={"owl": 1.0}), score_links=True)
    assessor.assess(page)
    assert assessor.errors == 0
    assert all(describe(page, link, b"", Paths()) for link in links)


@settings(max_examples=100)
@given(responses())
def test_a_checksum_is_the_same_for_a_copy_and_differs_after_an_edit(response):
    copy, edited = response.replace(), response.replace(body=b"<p>Edited</p>")
    for method, query in product((Method.BYTES, Method.TEXT), (None, "a", "//a")):
        own, of_copy, of_edited = (
            checksums.of_content(each, query, method) for each in (response, copy, edited)
        )
        assert own == of_copy != of_edited


@settings(max_examples=200)
@given(TEXT)
def test_the_visible_text_is_what_xpath_finds(body):
    root = document_of(HtmlResponse("http://a.example/", body=body, encoding="utf-8")).root
    hidden = " or ".join(f"ancestor::{tag}" for tag in ("script", "style", "template", "noscript"))
    for element in root.iter("html", "body", "a", "li"):
        if not element.xpath(hidden):
            expected = " ".join(element.xpath(f".//text()[not({hidden})]"))
            assert signatures.text_of(element).split() == expected.split()


def test_the_text_of_a_very_deep_page():
    page = HtmlResponse("http://a.example/", body=b"<p>Top</p>" + b"<div>" * 5000 + b"Bottom")
    assert document_of(page).text.split() == page.xpath("//text()").getall()


@given(TEXT, st.sampled_from(["€ 5", "12.50", "7 USD"]))
def test_a_price_is_part_of_a_pages_identity_and_white_space_is_not(text, price):
    root = document_of(HtmlResponse("http://a.example/", body=b"<h1>Owl</h1>")).root
    assert signatures.identity(root, text) != signatures.identity(root, f"{text} and {price}")
    assert signatures.simhash(text) == signatures.simhash(f" {text}\n".replace(" ", "  "))


@given(TEXT)
def test_a_url_is_split_as_urlsplit_does(rest):
    url = Request(f"http://User@A.example:81/{rest}").url
    parts, expected = split(url), urlsplit(url)
    assert parts.host == "a.example:81"
    assert parts.target.partition("?")[::2] == (expected.path, expected.query)
    assert parts.target.startswith(parts.path)
    assert all(parameter in parts.target for parameter in parts.parameters)


@settings(max_examples=150)
@given(responses(), st.sampled_from(["body", "text", "near"]))
def test_guards(response, mode):
    crawler = Crawler(Spider, {"FRONTIER_CHECKSUM": mode})
    crawler.request_fingerprinter = RequestFingerprinter()
    crawler.stats = MemoryStatsCollector(crawler)
    guards = ChecksumDedupMiddleware(crawler), SpiderTrapMiddleware(crawler)
    request, tracker = response.request, Tracker(crawler, Config())
    step = Step(1, request.url, None, is_sample=False)
    watcher = SimpleNamespace(tracker=tracker, steps={request: step})
    crawler.signals.send_catch_log(events.standalone_opened, standalone=watcher)
    with suppress(GuardDrop):
        guards[1].process_request(request)
    assert all(guard.process_response(request, response) is response for guard in guards)
    tracker.note_response(request, response)
    tracker.finish(request, step, {}.get)
    assert tracker.site_stats.total.requests == 1
    assert not crawler.stats.get_value("frontier/unreadable")


@given(TEXT)
def test_dates(text):
    assert all(time is None or math.isfinite(time) for time in (latest_time(text), http_date(text)))


@given(TEXT)
def test_entries_of_a_sitemap(text):
    body = f"<urlset><url><loc>{text}</loc><lastmod>2020</lastmod></url><url><loc>http://a/</loc><lastmod>2020</lastmod></url></urlset>"
    found = read_sitemap(
        Response("http://a/", body=body.encode()), Crawler(Spider), is_expected=True
    ).pages
    assert all(url.startswith("http") and when > 1.6e9 for url, when in found.items() if when)


@settings(max_examples=600)
@given(st.sampled_from(sorted(PARSERS)), TEXT)
def test_settings(name, value):
    try:
        UrlFilter(Config.from_settings({name: value})).rule_against("http://a.example/x")
    except SettingError as error:
        assert name in str(error)


@settings(max_examples=300)
@given(st.sampled_from(["list.txt", "list.csv"]), BODY)
def test_lists_of_urls(tmp_path_factory, name, data):
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(data)
    try:
        assert all(url.startswith("http") for url in read_urls([str(path)]))
    except FrontierError as error:
        assert name in str(error) or "is not a URL" in str(error)


@given(TEXT)
def test_reasons(message):
    for drop in (None, *Drop):
        reason = Reason.unpack(Reason(drop, f"Error: {message}").pack())
        assert (reason.drop, reason.message[:6]) == (drop, "Error:")


def test_no_response_stops_a_crawl(scrapy, site, job):
    sitemap = b"<urlset><url><loc>http://a/</loc><lastmod>2020</lastmod></url></urlset>"
    bodies = {
        "/damaged.gz": gzip.compress(sitemap * 50)[:20] + b"\xff" * 40,
        "/notice.xml": b"Notice: Undefined index in /var/www\n" + sitemap,
        "/quoted.json": b'{"example": "<urlset></urlset>"}',
    }
    headers = {"Content-Type": "application/octet-stream"}
    site.pages = {path: Reply(body, headers=headers) for path, body in bodies.items()}
    site.pages["/"] = html(*bodies)
    options = {"ADDONS": {"scrapy_frontiers.Addon": 0}, "FRONTIER_RECORD": True, **job}
    first = scrapy("ChangeFilter", **options)
    assert first.paths == sorted(site.pages)
    assert first.stats["frontier/unreadable"] > 0
    assert first.log.count("WARNING: Cannot read") == 1
    assert scrapy("ChangeFilter", **options).changes == {"unchanged": 4}
