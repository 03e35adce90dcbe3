"""Finite sites of many ordinary kinds, made from a seed. None has a trap."""

from __future__ import annotations

import json
import random
from itertools import pairwise

_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
_SPELLINGS = (
    "/p/{n}",
    "/product/{name}-{n}",
    "/{region}/{town}/{name}",
    "/item?id={n}",
    "/shop/SK{sku}.html",
    "/index.php?page=product&name={name}",
)
_EXTRAS = "stock carried inline variants offers printing tracking blog locator timetable tags"


def _link(kind: str, url: str, text: object = "More") -> str:
    return f'<a class="{kind}" href="{url.replace("&", "&amp;")}">{text}</a> '


class OrdinarySite:
    """With ``needles``, a few items lie among very many pages that have none."""

    def __init__(self, seed: int, *, most_records: int = 400, needles: bool = False) -> None:
        self._dice = dice = random.Random(seed)
        self._needles = needles
        self._pages: dict[str, str | object] = {}
        #: The identifiers of all that a spider should find.
        self.items: set[str] = set()
        self.extras = dice.sample(_EXTRAS.split(), dice.randint(1, 4))
        if needles:
            self.extras = list({*self.extras, dice.choice(["offers", "variants"]), "printing"})
        self._wording = dice.choice(["prose", "prose", "numbers", "none"])
        self._home: list[str] = []
        count = dice.randint(most_records // (2 if needles else 10), most_records)
        spelling, regions = dice.choice(_SPELLINGS), [self._word() for _ in range(12)]
        self._urls = [
            spelling.format(
                n=n,
                sku=10_000_000 + n,
                name=self._word(5),
                region=dice.choice(regions),
                town=self._word(),
            )
            for n in range(count)
        ]
        self._rare = {kind: self._some(count) for kind in ("variants", "offers")}
        for n, url in enumerate(self._urls):
            self._add_record(n, url)
        dice.choice([self._add_listings, self._add_listings, self._add_api])()
        for extra in {"blog", "locator", "timetable"} & set(self.extras):
            self._dice = random.Random(f"{seed} {extra}")
            getattr(self, f"_add_{extra}")()
        self._add("/", "Welcome" + "".join(sorted(self._home)))

    def __call__(self, target: str) -> tuple[int, str, bytes]:
        page = self._pages.get(target)
        if isinstance(page, str):
            return 200, "text/html", page.encode()
        return 404 if page is None else 200, "application/json", json.dumps(page).encode()

    def _word(self, length: int = 3) -> str:
        return "".join(self._dice.choices(_SYLLABLES, k=length))

    def _prose(self) -> str:
        return f"<p>{' '.join(self._word() for _ in range(15))}</p>"

    def _some(self, count: int) -> set[int]:
        """All, a share, or a share of the later ones."""
        dice = self._dice
        if self._needles:
            return set(dice.sample(range(count), dice.randint(1, 6)))
        share, first = dice.choice([1, 0.5, 0.2, 0.1]), dice.choice([0, 0, count // 2])
        return {n for n in range(first, count) if dice.random() < share}

    def _add(self, url: str, body: str, item: str = "") -> None:
        data = f'<script type="application/ld+json">{{"id": "{item}"}}</script>' * bool(item)
        self.items |= {item} - {""}
        self._pages[url] = f"<html><head>{data}</head><body>{_link('home', '/')}{body}</html>"

    def _add_record(self, n: int, url: str) -> None:
        extras, join = self.extras, "&" if "?" in url else "?"
        text = {"prose": self._prose(), "numbers": f"Product {n}: {n % 9}.99"}.get(
            self._wording, "Our product"
        )
        links = ""
        for kind in ("stock", "carried", "inline"):
            if kind in extras:
                links += _link(kind, f"/api/{kind}?sku={n}")
                self._pages[f"/api/{kind}?sku={n}"] = {"in_stock": n % 7 > 0}
                self.items.add(f"{kind} {n}")
        if "offers" in extras:
            links += _link("record", offers := f"/offers?product=SK{10_000_000 + n}")
            has_offer = n in self._rare["offers"]
            self._add(offers, self._prose() if has_offer else "None yet", f"offer {n}" * has_offer)
        if "printing" in extras:
            links += _link("page", f"/print/{n}") + _link("page", f"/share?product={n}&by=mail")
            self._add(f"/print/{n}", text)
            self._add(f"/share?product={n}&by=mail", "Tell a friend")
        if "tags" in extras:
            links += _link("page", tag := f"/tag/{self._word(1)}x")
            self._pages[tag] = self._pages.get(tag, "<html>Tagged") + _link("record", url)
        aliases = [f"{url}{join}utm_source=related"] * ("tracking" in extras)
        value = f"{40_000_000 + n}" if len(self._urls) % 2 else "large"
        variants = [f"{url}{join}variant={value}"] * ("variants" in extras)
        body = text + links + "".join(_link("record", other) for other in aliases + variants)
        for each in (url, *aliases):
            self._add(each, body, f"record {n}")
        for each in variants:
            self._add(each, body, f"{'variant' if n in self._rare['variants'] else 'record'} {n}")

    def _add_listings(self) -> None:
        dice = self._dice
        size, window = dice.choice([5, 10, 20, 50]), dice.choice([1, 1, 5])
        paging = dice.choice(["{}?page={}", "{}/page/{}"])
        sorts = dice.sample(["price", "name", "newest"], dice.randint(0, 3))
        cuts = {0, len(self._urls), *dice.sample(range(len(self._urls)), dice.randint(0, 8))}
        for start, end in pairwise(sorted(cuts)):
            base, urls = f"/category/{self._word()}", self._urls[start:end]
            self._home.append(_link("page", paging.format(base, 1)))
            pages = range(1, -(-len(urls) // size) + 1)
            for sort in ["", *sorts]:
                shown = dice.sample(urls, len(urls)) if sort else urls
                for page in pages:
                    links = [_link("record", u) for u in shown[(page - 1) * size : page * size]]
                    near = (p for p in pages if abs(p - page) <= window)
                    links += [_link("page", _listing(paging, base, p, sort), p) for p in near]
                    links += [_link("page", _listing(paging, base, 1, s), s) for s in sorts]
                    self._add(_listing(paging, base, page, sort), "".join(links))

    def _add_api(self) -> None:
        size, is_posted = self._dice.choice([2, 10, 25]), self._dice.random() < 0.5
        cursors = [f"{self._dice.getrandbits(48):012x}" for _ in self._urls[::size]]
        urls = [f"/api/list{'#' if is_posted else '?'}cursor={cursor}" for cursor in cursors]
        self._home.append(_link("api", urls[0]))
        for n, (url, following) in enumerate(zip(urls, [*urls[1:], None], strict=True)):
            self._pages[url] = {"records": self._urls[n * size : (n + 1) * size], "next": following}

    def _add_blog(self) -> None:
        """One late post links to a record that no listing has."""
        count = self._dice.randint(30, 200)
        self._home.append(_link("page", "/blog/0"))
        self._add("/special/offer", self._prose(), "special")
        for n in range(count):
            more = (f"/blog/{m}" for m in (2 * n + 1, 2 * n + 2) if m < count)
            rare = _link("record", "/special/offer") * (n == count - 2)
            self._add(f"/blog/{n}", self._prose() + "".join(_link("page", u) for u in more) + rare)

    def _add_locator(self) -> None:
        count, run = self._dice.randint(200, 600), self._dice.randint(10, 40)
        first, separator = self._dice.randint(0, 150), self._dice.choice("?#")
        self._home.append(_link("locator", f"/stores{separator}zip=", count))
        for n in range(count):
            stores = [f"store {n}"] * (n >= first and (n - first) % 200 < run)
            self._pages[f"/stores{separator}zip={n}"] = stores
            self.items.update(stores)

    def _add_timetable(self) -> None:
        self._home.append(_link("timetable", "/slots/0"))
        for n in range(80):
            self._pages[f"/slots/{n}"] = {"quarter": n, "next": f"/slots/{n + 1}" * (n < 79)}
            self.items.add(f"slot {n}")


def _listing(paging: str, base: str, page: int, sort: str) -> str:
    url = paging.format(base, page)
    return f"{url}{'&' if '?' in url else '?'}sort={sort}" if sort else url
