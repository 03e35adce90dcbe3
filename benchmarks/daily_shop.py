"""A generated shop that changes from day to day. An item is an element with ``data-sku``."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import parse_qsl

_SYLLABLES = [consonant + vowel for consonant in "bdfklmnprst" for vowel in "aeiou"]


@dataclass
class DailyShop:
    size: int = 120
    per_page: int = 10
    #: Further sort orders of the listing. One whose name begins with "wide" has twice the rows.
    orders: tuple[str, ...] = ()
    listing: str = "/list"
    folder: str = "/p/"
    #: Whether the listings hold the items, so that the products have no pages.
    is_flat: bool = False
    #: Whether the order, and a count of views in each row, differ from day to day.
    is_noisy: bool = False
    day: int = 0
    prices: dict[int, int] = field(default_factory=dict)
    #: A discount shows on a product's own page, and on no listing.
    discounts: dict[int, int] = field(default_factory=dict)
    #: Products that still have a page, and are in no listing, or only in the further orders.
    unlisted: set[int] = field(default_factory=set)
    left_out: set[int] = field(default_factory=set)
    more_links: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.prices = {sku: 10 + sku % 90 for sku in range(self.size)}
        self._sorted: dict[object, list[int]] = {}

    def items(self) -> dict[str, str]:
        return {str(sku): str(p - self.discounts.get(sku, 0)) for sku, p in self.prices.items()}

    def next_day(self, changed: int = 0, new: int = 0, removed: int = 0, hidden: int = 0) -> None:
        self.day += 1
        chosen = iter(
            random.Random(self.day).sample(sorted(self.prices), changed + removed + hidden)
        )
        for _ in range(changed):
            self.prices[next(chosen)] += 1
        for _ in range(removed):
            del self.prices[next(chosen)]
        for _ in range(hidden):
            sku = next(chosen)
            self.discounts[sku] = self.discounts.get(sku, 0) + 1
        self.prices.update(dict.fromkeys(range(self.size, self.size + new), 5))
        self.size += new

    def page(self, url: str) -> str | None:
        """None stands for a 404."""
        path, _, query = url.partition("?")
        if path == "/":
            return _page("Home", _links(self.listing, "/about", *self.more_links))
        if path == self.listing:
            return self._listing(**dict(parse_qsl(query)))
        name, _, view = path.removeprefix(self.folder).partition("/")
        if not (path.startswith(self.folder) and name.isdigit()):
            return _page(path, prose(path)) if path == "/about" else None
        if (sku := int(name)) not in self.prices:
            return None
        if view:
            return _page("Reviews", "No reviews yet." + _links(f"{self.folder}{sku}"))
        return _page(f"Product {sku}", self._item(sku) + prose(sku) + _links(f"{path}/reviews"))

    def _listing(self, sort: str = "", page: str = "1") -> str:
        skus, size = self._skus(sort), self.per_page * (1 + sort.startswith("wide"))
        start, number = (int(page) - 1) * size, int(page)
        rows = "".join(map(self._row, skus[start : start + size]))
        query = f"sort={sort}&" if sort else ""
        pager = [f"{self.listing}?{query}page={number + 1}"] * (start + size < len(skus))
        orders = (f"{self.listing}?sort={order}" for order in self.orders)
        return _page("Products", f"<ul>{rows}</ul>{_links(*pager, *orders)}")

    def _skus(self, sort: str) -> list[int]:
        name = sort, self.day, self.size, len(self.prices), *self.unlisted, None, *self.left_out
        if name not in self._sorted:
            skus = sorted(self.prices.keys() - self.unlisted - (set() if sort else self.left_out))
            if sort or self.is_noisy:
                random.Random(f"{sort} {self.day * self.is_noisy}").shuffle(skus)
            self._sorted[name] = skus
        return self._sorted[name]

    def _row(self, sku: int) -> str:
        if self.is_flat:
            return f"<li>{self._item(sku)}</li>"
        views = f"<i>{sku + 7 * self.day} views</i>" * self.is_noisy
        link = f'<a href="{self.folder}{sku}">Product {sku}</a>'
        return f"<li><h3>{link}</h3><b>{self.prices[sku]}.00</b>{views}</li>"

    def _item(self, sku: int) -> str:
        price = self.prices[sku] - self.discounts.get(sku, 0)
        return f'<p data-sku="{sku}" data-price="{price}">Product {sku} costs {price}.00</p>'


def _page(title: str, body: str) -> str:
    return f'<html><title>{title}</title><body><nav><a href="/">Home</a></nav>{body}</body></html>'


def _links(*urls: str) -> str:
    return "<footer>" + "".join(f'<a href="{url}">more</a>' for url in urls) + "</footer>"


@lru_cache(1000)
def prose(seed: object) -> str:
    dice = random.Random(str(seed))
    return "<p>" + " ".join("".join(dice.choices(_SYLLABLES, k=3)) for _ in range(20)) + "</p>"
