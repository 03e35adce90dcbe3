"""Tokens are today's, go only where they belong, and are not kept or shown."""

import stat

import pytest
from scrapy import FormRequest, Request
from scrapy.http import JsonRequest

from scrapy_frontiers.credentials.tokens import without_secrets
from scrapy_frontiers.model.private import is_login_form, private_values
from scrapy_frontiers.model.redaction import redact
from tests.server import Reply, html, tagged, tree

PRODUCTS = [f"/p/{n}" for n in range(6)]


def stored(scrapy, request):
    if "redis" not in request.fixturenames:
        return b"".join(file.read_bytes() for file in (scrapy.folder / "job").glob("frontier.*"))
    (server := request.getfixturevalue("redis").client).config_set("rdbcompression", "no")
    return b"".join(map(server.dump, server.keys()))


@pytest.fixture
def api(site):
    def guard(page):
        def answer(hit):
            is_valid = hit.headers.get("Authorization") == f"Bearer {site.token}"
            return tagged(page())(hit) if is_valid else Reply(status=401)

        return answer

    site.token, site.listed = "of-monday", PRODUCTS
    site.pages = {path: guard(lambda p=path: html(text=p + site.token[-6:])) for path in PRODUCTS}
    site.pages["/"] = guard(lambda: html(*site.listed))
    site.guard = guard
    return site


@pytest.mark.parametrize("key", [{}, {"FRONTIER_ITEM_KEY": "path"}], ids=["pages", "items"])
def test_revisits_have_todays_token_also_where_nothing_links(scrapy, api, job, key, request):
    for day, first in ("monday", 0), ("friday", 0), ("sunday", 2):
        api.token, api.listed = f"of-{day}", PRODUCTS[first:]
        api.forget()
        scrapy("ChangeFilter", "bearer", token=api.token, items="/p/", **job, **key)
        assert sorted(api.paths) == ["/", *PRODUCTS]
        assert {hit.headers["Authorization"] for hit in api.hits} == {f"Bearer {api.token}"}
        assert {hit.headers["X-Day"] for hit in api.hits} == {api.token[3:6]}
        assert api.token.encode() not in stored(scrapy, request)


def test_a_failed_request_loses_its_token_at_the_end_and_a_retry_has_todays(
    scrapy, api, job, request
):
    page, api.pages["/p/3"] = api.pages["/p/3"], Reply(status=500)
    scrapy("AStar", "bearer", token=api.token, RETRY_ENABLED=False, **job)
    assert api.token.encode() not in stored(scrapy, request)
    api.pages["/p/3"], api.token = page, "of-friday"
    scrapy.frontier("retry", **job)
    assert scrapy("AStar", "bearer", token=api.token, **job).paths == ["/p/3"]


def test_a_stopped_job_has_no_secret_of_a_request_that_is_done(scrapy, site, job, request):
    site.pages = tree(30)
    scrapy("AStar", "secretive", session="of-monday", FRONTIER_MAX_PAGES=3, **job)
    assert b"hunter2" not in stored(scrapy, request)
    site.forget()
    scrapy("AStar", "secretive", session="of-friday", FRONTIER_IGNORE_ARGUMENTS="session", **job)
    assert {hit.headers["Cookie"] for hit in site.hits} == {"visitor=of-friday"}


def test_a_sitemap_gets_the_spiders_headers_only_on_its_own_origin(scrapy, api):
    def sitemap(*paths):
        return (
            "<urlset>" + "".join(f"<url><loc>{api.url(p)}</loc></url>" for p in paths) + "</urlset>"
        )

    api.listed, elsewhere = PRODUCTS[:3], api.url("/cdn.xml", "localhost")
    api.pages["/robots.txt"] = api.guard(lambda: f"Sitemap: /own.xml\nSitemap: {elsewhere}")
    api.pages |= {
        "/own.xml": api.guard(lambda: sitemap(*PRODUCTS[:5])),
        "/cdn.xml": sitemap("/p/5"),
    }
    result = scrapy("BreadthFirst", "bearer", token=api.token, items="/p/", FRONTIER_SITEMAPS=True)
    assert result.paths == PRODUCTS
    assert [hit.path for hit in api.hits if "Authorization" not in hit.headers] == ["/cdn.xml"]


def test_a_sitemap_waits_for_the_login(scrapy, site):
    site.pages = {
        "/login": "form",
        "/session": Reply(html(*PRODUCTS), headers={"Set-Cookie": "a=1"}),
    }
    scrapy("BreadthFirst", "login", FRONTIER_SITEMAPS=True)
    assert [hit.headers.get("Cookie") for hit in site.hits if "robots" in hit.path] == ["a=1"]


@pytest.mark.once
def test_files_are_private_and_show_no_key(scrapy, site):
    def mode(name):
        return stat.S_IMODE((scrapy.folder / name).stat().st_mode)

    site.pages = {"/": html(*(f"{p}?api_key=4f9c2e7a&password=amber-otter" for p in PRODUCTS))}
    site.fallback = lambda hit: html(text=hit.path[:4])
    (scrapy.folder / "plan.json").touch(0o640)
    seeds = "/," + site.url("/p/0").replace("//", "//bob:hunter2@")  # Scrapy cannot fetch it
    scrapy("AStar", "wordy", seeds=seeds, check=False, JOBDIR="job", FRONTIER_PLAN="plan.json")
    scrapy.frontier("report", "-o", "report.html", JOBDIR="job")
    scrapy.frontier("export", "-o", "graph.csv", JOBDIR="job")
    for name in ("plan.json", "report.html", "graph.csv"):
        text = (scrapy.folder / name).read_text()
        assert "password=" in text
        assert not [word for word in ("4f9c2e7a", "amber", "hunter2") if word in text], name
    assert (mode("plan.json"), mode("job")) == (0o640, 0o700)
    assert not [path for path in (scrapy.folder / "job").iterdir() if mode(path) & 0o077]


@pytest.mark.once
@pytest.mark.parametrize(
    "made",
    [
        FormRequest("http://a/", formdata={"user[password]": "hunter2", "q": "tents"}),
        JsonRequest("http://a/", data={"auth": {"apiKey": "hunter2"}, "q": "tents"}),
        Request("http://a/", method="POST", body="<wsse:Password>hunter2</wsse:Password>tents"),
        Request("http://a/", cookies=[{"name": "tents", "value": "hunter2"}]),
        Request("http://a/", meta={"proxy": "http://b:hunter2@c", "kind": "tents"}),
        Request("http://a/", cb_kwargs={"extra": {"access_token": "hunter2", "author": "tents"}}),
        Request("http://a/", headers={"X-Shop-Key": "hunter2", "X-Section": "tents"}),
    ],
)
def test_a_secret_is_removed_wherever_it_is_and_nothing_else(made):
    text = repr(without_secrets(made).to_dict())
    assert ("hunter2" in text, "tents" in text) == (False, True)
    assert is_login_form(made) == (type(made) is FormRequest)


@pytest.mark.once
def test_a_cursor_is_no_secret():
    url = "http://a/?pageToken=abc&author=owl&passengers=2"
    assert (private_values(Request(url)), redact(url)) == ([], url)
    assert (
        redact("at http://a/b;jsessionid=1?key=x y")
        == "at http://a/b;jsessionid=REDACTED?key=REDACTED y"
    )
