"""Stored requests come back field for field."""

import dataclasses
import datetime as dt
import decimal

import pytest
import scrapy
from scrapy.http import JsonRequest

from scrapy_frontiers.backends.codec import RequestCodec, UnstorableError

URL, PARENT = "http://example.com/a?b=1#c", "http://example.com/"


class Product(scrapy.Item):
    name = scrapy.Field()


@dataclasses.dataclass
class Price:
    amount: decimal.Decimal


class Signed(scrapy.Request):
    attributes = (*scrapy.Request.attributes, "signature")

    def __init__(self, *args, signature=None, priority=5, **kwargs):
        super().__init__(*args, priority=priority, **kwargs)
        self.signature = signature


class Shop(scrapy.Spider):
    name = "shop"

    def product(self, response):
        pass

    def failed(self, failure):
        pass


spider = Shop()


@pytest.mark.parametrize(
    "original",
    [
        scrapy.Request(URL),
        scrapy.Request(URL, headers={"A": ["1", "2"], "Referer": PARENT, "Z": b"\xff"}),
        scrapy.Request(
            URL,
            spider.product,
            "PUT",
            {"Referer": "http://elsewhere.example/"},
            "é",
            [{"name": "a", "value": "b"}],
            {"depth": 2, 1: None, "big": 2**70, "lone": "\ud800"},
            "latin-1",
            -3,
            True,
            spider.failed,
            ["flag"],
            {"pair": (1, 2), "set": {3}},
        ),
        scrapy.Request(URL, meta={"item": Product(name="x"), "day": dt.date(2020, 1, 2)}),
        scrapy.Request(URL, cb_kwargs={"price": Price(decimal.Decimal("1.50"))}),
        scrapy.FormRequest(URL, formdata={"a": "b"}),
        scrapy.FormRequest(URL, method="GET", formdata={"a": "b"}),
        JsonRequest(URL, data={"a": [1]}, dumps_kwargs={"indent": 1}),
        Signed(URL, signature=b"abc", priority=0),
    ],
)
def test_round_trip(original):
    codec = RequestCodec(spider)
    restored = codec.decode(codec.encode(original, PARENT), original.url, lambda: PARENT)
    assert type(restored) is type(original)
    assert restored.to_dict(spider=spider) == original.to_dict(spider=spider)
    assert list(restored.headers) == list(original.headers)


@pytest.mark.parametrize(
    "fields",
    [
        {"callback": lambda response: None},
        {"callback": Shop().product},
        {"meta": {"selector": scrapy.Selector(text="<p>")}},
    ],
)
def test_what_cannot_be_stored_says_so(fields):
    codec = RequestCodec(spider)
    codec.encode(scrapy.Request(URL, spider.product))
    with pytest.raises(UnstorableError):
        codec.encode(scrapy.Request(URL, **fields))
