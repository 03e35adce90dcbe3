"""A seeded shop that evolves from day to day, and may have a fault on any of them."""

from __future__ import annotations

import json
import random
import re
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from benchmarks.daily_shop import prose

#: Whether listings hold the items or link to them, and in which language.
LAYOUTS = "rows", "json rows", "links", "json links", "sitemap"
PAGERS = "?page={n}", "/page/{n}", "?offset={offset}", "/{n}", "/index{n}.html", "?after={cursor}"
#: Where a price stands.
PLACES = "text", "script", "attribute"
EVENTS = "new section", "moves", "renames", "page size", "views", "redesign"
FAULTS = "error", "cut", "blank", "lapse", "ties", "deletion", "insertion", "repeat", "garbled"
_SECTIONS = "boots", "coats", "tents", "packs", "lamps", "maps", "ropes", "stoves"


class Page(NamedTuple):
    body: str
    status: int = 200
    kind: str = "text/html"
    location: str = ""


@dataclass
class Product:
    sku: int
    section: str
    price: int
    slug: str
    changed_on: int = 0


class EvolvingSite:
    def __init__(self, seed: int, size: int = 36, layouts: tuple[str, ...] = LAYOUTS) -> None:
        dice = self.dice = random.Random(f"evolving {seed}")
        self.layout, self.pager = layouts[seed % len(layouts)], dice.choice(PAGERS)
        self.place, self.per_page = dice.choice(PLACES), max(size // dice.randint(8, 14), 3)
        self.sections = list(_SECTIONS[: dice.randint(1, 3)])
        odds = dict.fromkeys(("total", "pinned", "featured", "related", "endless", "sorts"), 0.35)
        self.traits = {trait for trait in odds if dice.random() < odds[trait]}
        #: Whether a product that leaves the listings still has its page.
        self.keeps_pages = self.has_records and dice.random() < 0.4
        self.products: dict[int, Product] = {}
        self._pages: dict[str, Product | str] = {}
        self.day, self._next_sku, self.origin, self._card = 0, 100, "", "li"
        self.fault, self._target, self._requests = "", "", 0
        for _ in range(size):
            self._add()

    @property
    def has_records(self) -> bool:
        return "rows" not in self.layout

    def prices(self) -> dict[int, int]:
        return {sku: product.price for sku, product in self.products.items()}

    def prices_on_pages(self) -> dict[int, int]:
        """With those of the products that have left the listings."""
        return {each.sku: each.price for each in self._pages.values() if isinstance(each, Product)}

    def listing_pages(self) -> int:
        if self.layout == "sitemap":
            return len(self.sections)
        return sum(max(-(-len(self._members(s)) // self.per_page), 1) for s in self.sections)

    def next_day(self, changes: int = 2, event: str = "", fault: str = "") -> int:
        """Return how many records an expert would fetch: the new, changed and renamed ones."""
        dice, self.fault, self._requests = self.dice, fault, 0
        self.day += 1
        self._target = dice.choice(self.sections)
        for product in self._some(changes):
            product.price, product.changed_on = product.price + dice.choice([-35, 70]), self.day
        for _ in range(dice.randint(0, max(changes // 2, 2))):
            self._add()
        for _ in range(dice.randint(0, max(changes // 2, 2))):
            self._remove(self._spare())
        self._undergo(event, changes)
        for section in self.sections if "endless" in self.traits else ():
            # An empty page after a full one cannot be told from a fault.
            if not len(self._members(section)) % self.per_page:
                self._add(section)
        return sum(product.changed_on == self.day for product in self.products.values())

    def answer(self, url: str) -> Page:
        self._requests += 1
        if url.startswith("/login"):
            return self._html('<form><input type="password" name="word"></form>')
        if self.fault == "lapse" and self._requests > 1 + self.listing_pages() // 2:
            return Page("", 302, location=f"/login?next={quote(url)}")
        if url == "/":
            return self._home()
        if (found := self._pages.get(url.removeprefix("/p/"))) is not None:
            page = Page("", 301, location=found) if isinstance(found, str) else self._record(found)
            return self._spoiled(page) if self.fault == "cut" and self.dice.random() < 0.1 else page
        if not (match := re.fullmatch(r"/(c|by-price)/([a-z]+)\D*(\d*)(?:\.html)?", url)):
            return Page("Not found", 404)
        return self._listing(match[1], match[2], match[3])

    def _undergo(self, event: str, changes: int) -> None:
        if event == "new section":
            self.sections.append(_SECTIONS[len(self.sections)])
            for _ in range(2 * changes):
                self._add(self.sections[-1])
        elif event == "moves":
            for _ in range(changes):
                self._spare().section = self.dice.choice(self.sections)
        elif event == "renames":
            for product in self._some(changes):
                old, product.slug, product.changed_on = (
                    product.slug,
                    f"new-{product.slug}",
                    self.day,
                )
                self._pages |= {old: f"/p/{product.slug}", product.slug: product}
        elif event == "page size":
            self.per_page += 1 + self.per_page // 4
        elif event == "views":
            self.traits.add("views")
        elif event == "redesign":
            self._card = "article" if self._card == "li" else "li"

    def _some(self, count: int) -> list[Product]:
        return self.dice.sample(list(self.products.values()), count)

    def _spare(self) -> Product:
        """One whose section it does not leave empty, as that cannot be told from a fault."""
        return self.dice.choice(max(map(self._members, self.sections), key=len))

    def _add(self, section: str = "") -> None:
        sku, self._next_sku = self._next_sku, self._next_sku + 1
        section = section or self.sections[sku % len(self.sections)]
        slug = f"{prose(sku)[3:9]}-{sku}"
        product = Product(sku, section, self.dice.randrange(500, 200_000), slug, self.day)
        self.products[sku] = self._pages[slug] = product

    def _remove(self, product: Product) -> None:
        del self.products[product.sku]
        if not self.keeps_pages:
            del self._pages[product.slug]

    def _members(self, section: str) -> list[Product]:
        return [each for each in reversed(self.products.values()) if each.section == section]

    def _home(self) -> Page:
        links = [f"/c/{section}" for section in self.sections]
        if self.layout == "sitemap":
            entries = "".join(f"<sitemap><loc>{self.origin}{u}</loc></sitemap>" for u in links)
            return Page(f"<sitemapindex>{entries}</sitemapindex>", kind="text/xml")
        if "sorts" in self.traits:
            links += [f"/by-price/{section}" for section in self.sections]
        featured = random.Random(self.day).sample(list(self.products.values()), 3)
        return self._rows(featured if "featured" in self.traits else [], links)

    def _listing(self, order: str, section: str, place: str) -> Page:
        members, size = self._members(section), self.per_page
        is_target = section == self._target and order == "c"
        if self.layout == "sitemap":
            page = Page(f"<urlset>{''.join(map(self._entry, members))}</urlset>", kind="text/xml")
            return self._spoiled(page) if is_target else page
        start = self._start(members, order, place)
        number = start // size + 1
        if is_target and number == 2:
            members, start = self._disturbed(members, start)
        if order != "c":
            members.sort(key=lambda product: product.price)
        elif self.fault == "ties" and "cursor" not in self.pager:
            members.sort(key=lambda product: (-product.sku // 7, self.dice.random()))
        rows, links = members[start : start + size], []
        if rows and (start + size < len(members) or "endless" in self.traits):
            pager = self.pager if order == "c" else PAGERS[0]
            place = pager.format(n=number + 1, offset=start + size, cursor=rows[-1].sku)
            links = [f"/{order}/{section}{place}"]
        pinned = self._members(section)[-1:] if "pinned" in self.traits and rows else []
        page = self._rows(pinned + rows, links, len(members) if "total" in self.traits else None)
        return self._spoiled(page) if is_target and number == 2 else page

    def _start(self, members: list[Product], order: str, place: str) -> int:
        if place and order == "c" and "cursor" in self.pager:
            return sum(product.sku >= int(place) for product in members)
        if order == "c" and "offset" in self.pager:
            return int(place or 0)
        return (int(place or 1) - 1) * self.per_page

    def _disturbed(self, members: list[Product], start: int) -> tuple[list[Product], int]:
        """The first page has been read."""
        if "cursor" in self.pager:
            return members, start
        if self.fault == "deletion":
            self._remove(members[0])
        elif self.fault == "insertion":
            self._add(self._target)
        elif self.fault == "repeat":
            members[start : start + self.per_page] = members[: self.per_page]
            return members, start
        self.fault = "" if self.fault in ("deletion", "insertion") else self.fault
        return self._members(self._target), start

    def _spoiled(self, page: Page) -> Page:
        return {
            "error": Page("Try again", 500),
            "cut": page._replace(body=page.body[: len(page.body) * 2 // 3]),
            "blank": page._replace(body=""),
            "garbled": page._replace(body=re.sub(r"(sku\W+)\d+", r"\1?", page.body, count=1)),
        }.get(self.fault, page)

    def _rows(self, products: list[Product], links: list[str], total: int | None = None) -> Page:
        data = [self._data(product) for product in products]
        if "json" in self.layout:
            body = {"total": total, "products": data, "links": links}
            return Page(json.dumps(body), kind="application/json")
        count = f"<p>{total} products</p>" if total else ""
        pager = "".join(f'<a class="more" href="{link}">more</a>' for link in links)
        cards = "".join(map(self._card_of, products))
        return self._html(f"{count}<ul>{cards}</ul><nav>{pager}</nav>", {"products": data})

    def _data(self, product: Product) -> dict[str, object]:
        data: dict[str, object] = {"sku": product.sku, "price": product.price, "slug": product.slug}
        return data | ({"views": product.sku * self.day} if "views" in self.traits else {})

    def _card_of(self, product: Product) -> str:
        views = f"<i>{product.sku * self.day} views</i>" if "views" in self.traits else ""
        link = f'<a class="product" href="/p/{product.slug}">{product.slug[:-4]}</a>'
        name = link if self.has_records else product.slug
        return f"<{self._card}>{name}{self._offer(product)}{views}</{self._card}>"

    def _offer(self, product: Product) -> str:
        price = {
            "text": f">€{product.price / 100:,.2f}",
            "attribute": f' data-cents="{product.price}">',
        }.get(self.place, ">")
        return f'<b data-sku="{product.sku}"{price}</b>'

    def _entry(self, product: Product) -> str:
        date = f"2020-01-{product.changed_on + 1:02}"
        return f"<url><loc>{self.origin}/p/{product.slug}</loc><lastmod>{date}</lastmod></url>"

    def _record(self, product: Product) -> Page:
        if "json" in self.layout:
            return Page(json.dumps({"product": self._data(product)}), kind="application/json")
        others = self._members(product.section)[:3] if "related" in self.traits else []
        related = "".join(f'<a class="product" href="/p/{o.slug}">also</a>' for o in others)
        body = f"<h1>{product.slug}</h1>{prose(product.sku)}<main>{self._offer(product)}</main>"
        return self._html(body + related, {"product": self._data(product)})

    def _html(self, body: str, data: object = None) -> Page:
        state = json.dumps({"props": data, "buildId": f"{self.dice.getrandbits(40):x}"})
        script = f'<script id="__NEXT_DATA__" type="application/json">{state}</script>'
        return Page(f"<html><body>{body}{script * (self.place == 'script')}</body></html>")
