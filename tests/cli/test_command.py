"""``scrapy frontier``, on both stores that last."""

import csv
from functools import partial

import networkx as nx
import pytest
from lxml import html as lxml_html

from scrapy_frontiers import FrontierError, link_graph
from scrapy_frontiers.cli.url_lists import read_urls
from tests.server import Reply, html, in_turn, redirect, tree

JOB = {"JOBDIR": "job"}


@pytest.fixture(params=["sqlite", "redis"])
def job(request):
    return JOB if request.param == "sqlite" else request.getfixturevalue("redis").settings


@pytest.fixture
def frontier(scrapy, job):
    return partial(scrapy.frontier, **job)


@pytest.fixture
def snapshot(request, scrapy, job):
    def files():
        return {p.name: p.read_bytes() for p in scrapy.folder.glob("job/*") if "-shm" not in p.name}

    def writes():
        client = request.getfixturevalue("redis").client
        return client.info()["rdb_changes_since_last_save"]

    return files if job is JOB else writes


def test_looking_at_a_job_changes_nothing(scrapy, site, job, frontier, snapshot):
    site.pages = {
        "/": html(("/owls", "owls"), "/broken", "/secret", ("/dull", "cars")),
        "/owls": html(("/more", "owls"), ("/broken", "owls owls"), ("/less", "cars"), text="owls"),
        "/more": html(("/last", "owls"), text="owls"),
    }
    options = {"FRONTIER_TOPIC": "owls", "FRONTIER_DENY": "secret", "CONCURRENT_REQUESTS": 1}
    scrapy("AStar", FRONTIER_MAX_PAGES=4, **options, **job)
    before = snapshot()
    status = frontier("status", "--json")
    assert [status[name] for name in ("pending", "in_flight", "done", "failed")] == [3, 0, 3, 1]
    assert status["busiest_hosts"] == [{"host": "127.0.0.1", "pending": 3}]
    assert [row["url"] for row in frontier("top", "-n", "2", "--json")] == [
        site.url("/last"),
        site.url("/less"),
    ]
    assert frontier("failed").split()[2:] == [site.url("/broken"), "HTTP", "status", "404"]
    last = frontier("why", site.url("/last#part"), "--json")
    assert (last["state"], last["setting"]) == ("pending", "FRONTIER_MAX_PAGES")
    assert last["path"] == [site.url(path) for path in ("/", "/owls", "/more", "/last")]
    *_, cost, gap, weight = last["score_parts"].values()
    assert last["score"] == pytest.approx(-(cost + weight * gap))
    assert "FRONTIER_DENY" in frontier("why", site.url("/secret"))
    frontier("report", "-o", "report.html")
    assert snapshot() == before


@pytest.mark.once
def test_steering_a_stopped_job(scrapy, site, job, frontier):
    site.pages = {"/": html("/flaky", "/dead"), "/flaky": in_turn(Reply(status=403), "text")}
    site.pages["/extra"] = html("/below")
    scrapy("AdaptiveAStar", **job)
    assert frontier("retry", site.url("/flaky"), "--json") == {"queued_again": 1}
    typed = f"{site.url('/extra')}\n{site.url('/dead')}\n"
    assert frontier("add", "-", "--json", typed=typed) == {"added": 1, "already_known": 1}
    site.hits.clear()
    assert scrapy("AdaptiveAStar", **job).paths == ["/extra", "/flaky"]
    assert sorted(site.paths) == ["/below", "/extra", "/flaky"]
    assert "Nothing was deleted" in frontier("reset", typed="\n", status=1)
    frontier("reset", typed="y\n")
    assert "/" in scrapy("OPIC", **job).paths


def test_a_job_that_runs_and_then_is_killed(scrapy, site, job, frontier):
    site.pages = {"/": html("/hanging", "/busy", "/later"), "/added": "text"}
    site.pages |= {
        "/hanging": Reply(seconds=60),
        "/busy": Reply(status=429, headers={"Retry-After": 99}),
    }
    options = {"CONCURRENT_REQUESTS_PER_DOMAIN": 2, "RETRY_ENABLED": False, "FRONTIER_LEASE": 1}
    crawl = scrapy.start("BreadthFirst", **options, **job)
    scrapy.until(crawl, lambda: len(site.hits) == 3)
    scrapy.until(crawl, lambda: frontier("status", "--json")["waiting_hosts"])
    status = frontier("status", "--json")
    assert (status["in_flight"], len(status["workers"])) == (1, 1)
    frontier("add", site.url("/added", "localhost"))
    scrapy.until(crawl, lambda: frontier("status", "--json")["done"] == 2)
    assert "/added" in site.paths
    assert "Stop it first" in frontier("reset", "--yes", status=1)
    crawl.kill()
    crawl.join()
    while (status := frontier("status", "--json"))["workers"]:
        pass
    assert (status["in_flight"], status["done"] + status["pending"]) == (0, 4)


@pytest.mark.once
def test_why_names_the_rule_that_dropped_a_url(scrapy, site):
    site.pages = {"/": html("/a", "/copy", "/deep", "/private"), "/a": "Same", "/copy": "Same"}
    site.pages["/robots.txt"] = "User-agent: *\nDisallow: /private"
    site.pages["/deep"] = html("/deeper")
    scrapy(
        "BreadthFirst",
        ADDONS={"scrapy_frontiers.Addon": 0},
        ROBOTSTXT_OBEY=True,
        CONCURRENT_REQUESTS=1,
        FRONTIER_TRAP_MAX_DEPTH=1,
        **JOB,
    )
    for path, expected in [
        ("/copy", "frontier_allow_duplicate"),
        ("/deeper", "FRONTIER_TRAP_MAX_DEPTH"),
        ("/private", "ROBOTSTXT_OBEY"),
        ("/nowhere", "allowed_domains"),
    ]:
        assert expected in scrapy.frontier("why", site.url(path), **JOB)


def test_a_mistake_gets_one_line(scrapy, site):
    scrapy("BreadthFirst", **JOB)
    for arguments, settings, expected in [
        (["status"], {}, "JOBDIR="),
        (["status"], {"JOBDIR": "typo"}, "typo holds no job"),
        (["stats"], JOB, "Choose from crawl, status"),
        (["top", "-n", "0"], JOB, "whole number"),
        (["add", "urls.txt"], JOB, "urls.txt"),
        (["export", "-o", "graph.png"], JOB, ".graphml"),
        (["compare"], JOB, "FRONTIER_RECORD"),
    ]:
        (line,) = scrapy.frontier(*arguments, status=1, **settings).splitlines()
        assert expected in line
    assert not (scrapy.folder / "typo").exists()


@pytest.mark.once
def test_the_graph_and_the_report_keep_crawled_text_inert(scrapy, site, job, frontier):
    title = "=cmd|<script>alert(1)</script>\x1b[2J".replace("<", "&lt;")
    site.pages = tree(40) | {"/39": html("/0", "/moved", title=title), "/moved": redirect("/2")}
    scrapy("OPIC", seeds="/0", items="/3", filter_seeds=1, FRONTIER_RECORD=True, **job)
    graph = link_graph(scrapy.folder / "job" if job is JOB else job)
    assert (len(graph), graph.number_of_edges()) == (41, 42)
    assert dict(graph.nodes(data="pagerank")) == pytest.approx(
        nx.pagerank(graph, tol=1e-10), abs=1e-4
    )
    for ending, read in ("graphml", nx.read_graphml), ("gexf", nx.read_gexf):
        frontier("export", "-o", f"graph.{ending}")
        assert set(read(scrapy.folder / f"graph.{ending}").edges) == set(graph.edges)
    frontier("export", "-o", "graph.csv")
    rows = list(csv.DictReader((scrapy.folder / "graph.csv").open()))
    assert {(row["source"], row["target"]) for row in rows} == set(graph.edges)
    assert {row["title"][:5] for row in rows} == {"", "'=cmd"}
    frontier("report", "-o", "report.html", "--spider", "links")
    page = lxml_html.parse(scrapy.folder / "report.html")
    assert len(page.xpath("//polyline")) == 12
    assert not page.xpath("//script|//*[@src or @href]")


@pytest.mark.parametrize("topic", ["", "owls"])
@pytest.mark.once
def test_a_replay_at_concurrency_one_equals_the_real_crawl(scrapy, site, topic):
    site.pages = {
        f"/{n}": html(
            *((f"/{m}", "owls" * (m % 7 == 0)) for m in ((n * k + 1) % 90 for k in (1, 3, 7))),
            text=("cars " if n % 7 else "owls ") * 500,
        )
        for n in range(90)
    }
    targets = [f"/{n}" for n in range(0, 90, 7)]
    options = {"seeds": "/1", "CONCURRENT_REQUESTS": 1, "filter_seeds": 1}
    options["items"] = "^$" if topic else "|".join(f"^{path}$" for path in targets)
    scrapy("DepthFirst", FRONTIER_RECORD=True, **options, **JOB)
    summary = scrapy.frontier("compare", "--json", *(["--topic", topic] if topic else []), **JOB)
    assert (summary["targets"], summary["warnings"]) == (13, [])
    replayed = {row["algorithm"]: row["requests_to_80"] for row in summary["algorithms"]}
    for order in ("PageRank", "BestFirst", "AdaptiveAStar"):
        site.forget()
        scrapy(order, FRONTIER_TOPIC=topic, **options)
        assert replayed[order] == [n for n, path in enumerate(site.paths, 1) if path in targets][10]


@pytest.mark.once
def test_a_replay_stops_where_the_real_crawl_does(scrapy, site):
    gold = [f"/gold/{n}" for n in range(40)]
    site.pages = {"/": html(*gold[:2], *(f"/lead/{n}" for n in range(200)), "/more")}
    site.pages["/more"], site.fallback = html(*gold[2:]), html()
    options = {"items": "gold", "CONCURRENT_REQUESTS": 1}
    scrapy("DepthFirst", FRONTIER_RECORD=True, **options, **JOB)
    rows = scrapy.frontier("compare", "--json", **JOB)["algorithms"]
    stops = {row["algorithm"]: (row["stops_at"], row["found_by_then"]) for row in rows}
    for order in ("BreadthFirst", "DepthFirst", "AdaptiveAStar"):
        site.forget()
        items = scrapy(order, FRONTIER_COVERAGE=0.9, **options).items
        assert stops[order] == (pytest.approx(len(site.hits), abs=3), len(items) / 40)


@pytest.mark.once
def test_a_partial_recording_is_called_so(scrapy, site):
    site.pages = tree(60)
    scrapy(
        "BreadthFirst", seeds="/0", items="/1", FRONTIER_RECORD=True, FRONTIER_MAX_PAGES=20, **JOB
    )
    shown = scrapy.frontier("compare", **JOB)
    assert "favours the algorithm that made it" in shown
    assert 'SCHEDULER = "scrapy_frontiers.' in shown


A, B = "https://a.example/x,y", "https://b.example/"


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("list.txt", f"# mine\r\n\r\n {A} \r\n{B}  # home\r\n{A}".encode("utf-8-sig")),
        ("list.txt", f"{A}\rb.example/\r".encode("utf-16")),
        ("list.csv", f'My pages\nname,url\nÅ,"{A}"\n,\nB,{B}\n'.encode("cp1252")),
        ("list.csv", f"url;note\n{A};one\n{B};two\n".encode()),
        ("list.txt", f"url\tnote\n{A}\tone, two\n{B}\t\n".encode()),
        ("list.json", f'[\n  "{A}",\n  "{B}"\n]'.encode()),
        ("list.csv", f'url,note\n"{A}",one; two\n{B},three\n'.encode()),
        ("list.json", f'["{A}","{B}"]'.encode()),
        (
            "map.xml",
            f"<urlset xmlns='http://x.example'><loc>{A}</loc><loc>{B}</loc></urlset>".encode(),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lists_of_urls_as_people_save_them(tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved)
    assert read_urls([str(tmp_path / name)]) == [A, B]


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "list").write_text(f"{A}\nhtp:/oops\n")
    with pytest.raises(FrontierError, match="line 2"):
        read_urls([str(tmp_path / "list")])
