"""What counts as a link's row, and which values a row is seen to show."""

import json
from decimal import Decimal

import pytest
from scrapy.http import HtmlResponse

from scrapy_frontiers.changes.rows.notes import rows_in
from scrapy_frontiers.changes.rows.row import Cell, row_of
from scrapy_frontiers.changes.rows.showing import Places
from scrapy_frontiers.changes.rows.terms import add_values, terms_of_row

NAMES = "owl", "fox", "elk", "eel"


def cards(prices):
    return [{"handle": name, "price": price} for name, price in prices.items()]


def links(prices):
    return "".join(f'<li><a href="/p/{name}">{name}</a></li>' for name in prices)


def script(attributes, text):
    return lambda prices, noise: (
        f"{links(prices)}<script {attributes}>{text(prices, noise)}</script>"
    )


def nuxt(prices, noise):
    table = [{"products": 1, "build": 2}, [3 + 3 * n for n in range(len(prices))], noise]
    for name, price in prices.items():
        table += [{"handle": len(table) + 1, "price": len(table) + 2}, name, price]
    return json.dumps(table)


def streamed(prices, noise):
    text = f'1:["$","ul",null,{json.dumps({"build": noise, "cards": cards(prices)})}]'
    pieces = (json.dumps([1, piece]) for piece in (text[:70], text[70:]))
    return "</script><script>".join(f"self.__next_f.push({piece})" for piece in pieces)


def json_ld(prices, noise):
    elements = [
        {"position": noise, "item": {"url": f"http://h/p/{name}", "offers": {"price": price}}}
        for name, price in prices.items()
    ]
    return json.dumps({"@type": "ItemList", "itemListElement": elements})


def lines(form, start="", end=""):
    def page(prices, noise):
        rows = (form.format(f'<a href="/p/{name}">{name}</a>', p) for name, p in prices.items())
        return f"<p>{noise}</p><div>{start}{''.join(rows)}{end}</div>"

    return page


PAGES = {
    "Next.js": script(
        'id="__NEXT_DATA__"',
        lambda p, noise: json.dumps(
            {"props": [c | {"nonce": noise} for c in cards(p)], "buildId": noise}
        ),
    ),
    "React's stream": script("", streamed),
    "Nuxt": script('id="__NUXT_DATA__"', nuxt),
    "Apollo": script(
        "", lambda p, noise: f"s={json.dumps({f'P:{c}': c for c in cards(p)})};n={noise}"
    ),
    "JSON-LD": script('type="application/ld+json"', json_ld),
    "assigned": script("", lambda p, noise: f"go({{at: {noise}, all: {json.dumps(cards(p))}}})"),
    "parsed": script("", lambda p, noise: f"x = JSON.parse({json.dumps(json.dumps(cards(p)))})"),
    "HAL": script(
        "",
        lambda p, noise: json.dumps([{"price": p[n], "links": [{"href": f"/p/{n}"}]} for n in p]),
    ),
    "dl": lines("<dt>{}</dt><dd>{}</dd>", "<dl>", "</dl>"),
    "dl, link last": lines("<dt>Offer</dt><dd>{1}</dd><dd>{0}</dd>", "<dl>", "</dl>"),
    "pre": lines("{}   {}\n", "<pre>Name  Price\n", "</pre>"),
    "pre, link last": lines("{1}   {0}\n", "<pre>Price  Name\n", "</pre>"),
    "br": lines("{} costs {}<br>"),
    "br, link last": lines("{1} for {0}<br>"),
    "flat": lines("<h3>Offer</h3><p>{1}</p>{0}"),
}


@pytest.mark.parametrize("kind", PAGES)
@pytest.mark.parametrize("cheaper", NAMES)
def test_a_price_is_in_its_own_row_and_in_no_other(kind, cheaper):
    def rows(prices, noise):
        response = HtmlResponse("http://h/", body=PAGES[kind](prices, noise), encoding="utf-8")
        found = rows_in(response, [f"http://h/p/{name}" for name in NAMES])
        return [list(map(row_of, found[f"http://h/p/{name}"])) for name in NAMES]

    prices = dict.fromkeys(NAMES, 50)
    pairs = zip(NAMES, rows(prices, 1), rows(prices | {cheaper: 40}, 2), strict=True)
    assert [name for name, before, now in pairs if before != now] == [cheaper]


def shown(cells, values):
    """Of ten records, the fields that each one's row is seen to show."""
    examples = []
    for n in range(10):
        add_values(own := {}, values(n))
        texts = enumerate(cells(n))
        examples.append((terms_of_row(Cell(f"td{at}", t, is_text=True) for at, t in texts), own))
    places = Places(examples)
    return [set(places.shown(*example).fields) for example in examples]


@pytest.mark.parametrize(
    "cells",
    [
        lambda n: [f"$1,2{n}9.50"],
        lambda n: [f"1.2{n}9,50 €"],
        lambda n: [f"was 99, now 1\u202f2{n}9,5 zł"],
        lambda n: [f"CHF 1'2{n}9.50"],
        lambda n: [f"12{n}950"],
        lambda n: [f"12{n}9", ",", "50"],
    ],
)
@pytest.mark.parametrize("price", [float, Decimal, "EUR {}".format, lambda text: [text]])
def test_a_number_is_seen_in_any_format(cells, price):
    assert shown(cells, lambda n: {"price": price(f"12{n}9.50"), "stock": 7}) == [{"price"}] * 10


def test_a_value_that_is_in_a_row_by_chance_is_not_shown():
    assert not any(shown(lambda n: ["Buy 1", f"{n % 3} stars"], lambda n: {"stock": 1 + (n > 7)}))


def test_words_are_seen_in_any_case_and_beside_others():
    values = {"state": "In stock", "maker": "Acme Ltd", "text": None}
    found = shown(lambda n: [f"IN STOCK ({n})", "by Acme Ltd."], lambda n: values)
    assert found == [{"state", "maker"}] * 10
