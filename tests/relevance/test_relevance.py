import random

import pytest
from scrapy.http import HtmlResponse

from scrapy_frontiers.config import Config
from scrapy_frontiers.model.pages import Link, Page
from scrapy_frontiers.relevance.assessor import Assessor
from scrapy_frontiers.relevance.responses import document_of
from tests.server import html

ROOT = "http://example.com"


def assess(topic, body, *paths, **settings):
    document = document_of(HtmlResponse(f"{ROOT}/", body=body, encoding="utf-8"))
    links = [Link(ROOT + path, index, document) for index, path in enumerate(paths)]
    page = Page(f"{ROOT}/", links, document)
    assessor = Assessor(
        Config.from_settings({"FRONTIER_TOPIC": topic, **settings}), score_links=True
    )
    assessor.assess(page)
    assert not assessor.errors
    return page


@pytest.mark.parametrize(
    ("topic", "on_topic", "off_topic"),
    [
        ("nesting birds", "The BIRD nests here", "The car parks here"),
        ("cafe", "Cafés of Paris", "Parks of Paris"),
        ("pasari cuib", "Păsările își fac cuiburile", "Mașinile merg pe drumuri"),
        ("mașină", "Prețul MAŞINILOR", "Prețul caselor"),
        ("птица гнездо", "Гнёзда у ПТИЦ", "Колёса у машин"),
        ("鸟类迁徙", "这些鸟类每年迁徙到南方", "这些汽车每年开到南方"),
        ("the history of the railway", "Railways", "The end of the day"),
    ],
)
def test_inflected_forms_match_in_any_case_and_with_any_accents(topic, on_topic, off_topic):
    assert assess(topic, html(text=on_topic)).relevance > 0.5
    assert assess(topic, html(text=off_topic)).relevance == 0
    good, bad = assess(topic, html(("/1", on_topic), ("/2", off_topic)), "/1", "/2").links
    assert (good.relevance > 0.3, bad.relevance) == (True, 0)


def test_anchor_and_url_count_for_more_than_context():
    body = """<ul><li><a href="/1">birds</a><li><a href="/birds/2">more</a>
        <li>On birds: <a href="/3">more</a><li><a href="/4"><img alt="birds"></a>
        <li><a href="/5">more</a></ul>"""
    links = assess("bird", body, "/1", "/birds/2", "/3", "/4", "/5").links
    anchor, url, context, image, nothing = (link.relevance for link in links)
    assert anchor == url == image > context > nothing == 0


def test_weights_rank_terms():
    body = html(("/1", "owls"), ("/2", "hens"))
    owl, hen = assess({"owl": 1, "hen": 3}, body, "/1", "/2").links
    assert hen.relevance > owl.relevance > 0


def test_scripts_and_styles_are_not_text():
    assert assess("bird", "<script>bird</script><style>.bird{}</style><p>car").relevance == 0


def test_links_are_found_under_the_url_that_scrapy_gives_them():
    dice = random.Random(0)
    pieces = ["a", "B.html", "-", "_", "/", "/", ".", "..", "?", "q=1&r", "é", "%20", " b", "#top"]
    starts = ["", "", "/", "//h.example/", "http://h.example/", "https://H.example:443/"]
    for _ in range(3000):
        href = dice.choice(starts) + "x" + "".join(dice.choices(pieces, k=dice.randint(0, 5)))
        url = dice.choice([f"{ROOT}/", f"{ROOT}:80/a/b.html?c", f"{ROOT}/a/b/", ROOT])
        response = HtmlResponse(url, body=html((href, "found")), encoding="utf-8")
        assert document_of(response).anchor(response.follow(href).url) == "found", (url, href)
