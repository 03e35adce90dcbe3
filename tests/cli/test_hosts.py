"""What became of each site, and lists of URLs in the encodings that people save."""

import csv

import pytest

from scrapy_frontiers.files import decode_text
from tests.server import Reply, html


def test_each_hosts_outcome(scrapy, site, job, monkeypatch):
    def answer(hit):
        name, is_start = hit.host.partition(".")[0], hit.path.endswith("/")
        if name in ("dead", "closed"):
            return Reply(status=403, seconds=name == "dead")
        links = {"done": ["/item"], "rich": ["/item1", "/item2", "/item3"], "paused": ["/item"]}
        return html(*links.get(name, ()) if is_start else (), text=hit.path)

    monkeypatch.setenv("http_proxy", site.url(""))
    site.fallback = answer
    names = "closed", "dead", "done", "empty", "paused", "rich"
    options = {"seeds": ",".join(f"http://{name}.example/" for name in names), "items": "item"}
    options |= {"DOWNLOAD_TIMEOUT": 0.5, "RETRY_ENABLED": False, "FRONTIER_MAX_ITEMS_PER_HOST": 2}
    scrapy("BreadthFirst", "urls", check=False, FRONTIER_MAX_PAGES=1, **options, **job)
    scrapy.frontier("pause", "paused.example", **job)
    result = scrapy("BreadthFirst", "urls", check=False, **options, **job)
    rows = scrapy.frontier("hosts", "--json", **job)
    assert [(row["requests"], row["items"], row["outcome"]) for row in rows] == [
        (1, 0, "blocked"),
        (1, 0, "unreachable"),
        (2, 1, "done"),
        (1, 0, "no item"),
        (0, 0, "pending"),
        (3, 2, "at its budget"),
    ]
    assert "3 items in the job, from 2 of 6 hosts" in result.log
    scrapy.frontier("hosts", "-o", "hosts.csv", **job)
    with (scrapy.folder / "hosts.csv").open() as file:
        assert [row["host"] for row in csv.DictReader(file)] == [f"{n}.example" for n in names]


@pytest.mark.once
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_is_read_in_its_own_encoding(encoding):
    emoji = "\U0001f468\u200d\U0001f527" * (encoding != "cp1252")
    text = f"Kettle {emoji},https://a.example/café\nPan,https://a.example/niño"
    assert decode_text(text.encode(encoding), "windows-1252") == text
