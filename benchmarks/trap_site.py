"""A site with seven endless traps, and four real parts that look like traps."""

from __future__ import annotations

import datetime as dt
import json
import random
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

TRAPS = ("calendar", "facets", "shuffle", "session", "nest", "results", "soft")
_FACETS = {
    "colour": ("red", "green", "blue", "black"),
    "size": ("small", "medium", "large"),
    "brand": ("acme", "globex", "initech", "hooli"),
    "fabric": ("wool", "cotton", "silk"),
    "sort": ("price", "name", "rating"),
    "stock": ("here", "soon"),
}
_FIRST_DAY = dt.date(2010, 1, 1)
_SESSION_PAGES = 25


def _prose(*seed: object, length: int = 12) -> str:
    dice = random.Random(repr(seed))
    return " ".join("".join(dice.choices("abcdefghilmnoprstu", k=6)) for _ in range(length))


def _page(text: str, *links: tuple[str, object]) -> str:
    anchors = "".join(f'<li><a href="{href}">{label}</a>' for href, label in links)
    footer = f"Made at {dt.datetime.now():%H:%M:%S} in {time.perf_counter() % 1:.4f} s"
    menu = '<nav><a href="/">Home</a> About us</nav>'
    return f"<!doctype html>{menu}<main>{text}<ul>{anchors}</ul></main><footer>{footer}</footer>"


def _facet_links(path: str, query: dict[str, str]) -> list[tuple[str, str]]:
    return [
        (f"{path}?{urlencode(query | {name: value})}", value)
        for name, values in _FACETS.items()
        for value in values
    ]


class TrapSite:
    def __init__(self, pages: int = 5000, days: int = 3650) -> None:
        self._length, self._days = pages, days

    @property
    def real_paths(self) -> set[str]:
        """Those that must be fetched. The session's pages are named without their token."""
        days = (_FIRST_DAY + dt.timedelta(n) for n in range(self._days))
        return {
            *(f"/pages?page={n}" for n in range(1, self._length + 1)),
            *(f"/archive/{day:%Y/%m/%d}" for day in days),
            *(f"/api?page={n}" for n in range(1, 151)),
            *(f"/product/{n}" for n in range(2, 302)),
            *(f"/session/page{n}" for n in range(_SESSION_PAGES)),
            *(f"/results?page={n}" for n in range(1, 11)),
        }

    def __call__(self, target: str) -> tuple[int, str, bytes]:
        url = urlsplit(target)
        part, _, rest = url.path[1:].partition("/")
        answer = getattr(self, f"_{part or 'home'}", None)
        body = answer(rest, dict(parse_qsl(url.query))) if callable(answer) else ""
        return 200, "application/json" if part == "api" else "text/html", body.encode()

    def _home(self, rest: str, query: dict[str, str]) -> str:
        starts = (
            "/calendar/2020/01 /facets /shuffle /session/page0 /nest/ /results?page=1 /soft/gone "
            "/pages?page=1 /archive/2010/01/01 /api?page=1 /listing?page=1"
        )
        return _page("Welcome", *((start, "Go") for start in starts.split()))

    def _calendar(self, rest: str, query: dict[str, str]) -> str:
        year, month, *day = map(int, rest.split("/"))
        date = dt.date(year, month, *day or [1])
        if day:
            near = (date + dt.timedelta(n) for n in (-1, 1))
            links = [(f"/calendar/{d:%Y/%m/%d}", f"{d:%d %b}") for d in near]
            return _page(f"<h1>{date:%A, %d %B %Y}</h1>No events on this day", *links)
        near = (date + dt.timedelta(n) for n in (-1, 31))
        links = [(f"/calendar/{d:%Y/%m}", f"{d:%B %Y}") for d in near]
        links += [(f"/calendar/{date:%Y/%m}/{n:02}", n) for n in range(1, 29)]
        return _page(f"<h1>{date:%B %Y}</h1>", *links)

    def _facets(self, rest: str, query: dict[str, str]) -> str:
        shown = random.Random(repr(query)).sample(range(20), 6 if query else 20)
        goods = "".join(f"<p>{_prose('good', n, length=3)}</p>" for n in shown)
        links = _facet_links("/facets", query)
        return _page(f"<h1>Showing {', '.join(query.values())}</h1>{goods}", *links)

    def _shuffle(self, rest: str, query: dict[str, str]) -> str:
        """Known products in a new order, all on one line."""
        shown = random.Random(repr(query)).sample(range(40), 12 if query else 40)
        goods = ", ".join(_prose("ware", n, length=1 + n % 3) for n in shown)
        return _page(f"<p>{goods}</p>", *_facet_links("/shuffle", query))

    def _session(self, rest: str, query: dict[str, str]) -> str:
        number, token = int(rest.removeprefix("page")), secrets.token_hex(8)
        others = {0, 1, 2, 3, 4, (number + 1) % _SESSION_PAGES, number * 7 % _SESSION_PAGES}
        links = [(f"/session/page{n}?visit={token}", "Read") for n in sorted(others)]
        return _page(_prose("session", number), *links)

    def _nest(self, rest: str, query: dict[str, str]) -> str:
        return _page("Our offices", *((f"{name}/", name) for name in ("north", "east", "west")))

    def _results(self, rest: str, query: dict[str, str]) -> str:
        page = int(query["page"])
        text = _prose("results", page) if page <= 10 else f"No more results on page {page}"
        return _page(text, *((f"?page={n}", n) for n in range(page + 1, page + 5)))

    def _soft(self, rest: str, query: dict[str, str]) -> str:
        links = [(f"/soft/{_prose(rest, n, length=1)}", "Try this") for n in range(3)]
        return _page(f"Sorry, /soft/{rest} was not found", *links)

    def _pages(self, rest: str, query: dict[str, str]) -> str:
        page = int(query["page"])
        entries = "".join(f"<p>Entry {page * 5 + n}</p>" for n in range(5))
        return _page(entries, *[(f"?page={page + 1}", "Next")] * (page < self._length))

    def _archive(self, rest: str, query: dict[str, str]) -> str:
        day = dt.date(*map(int, rest.split("/")))
        is_holiday = day.month == 8 or day.weekday() > 4
        text = "Nothing was posted" if is_holiday else _prose(day)
        links = [(f"/archive/{day + dt.timedelta(1):%Y/%m/%d}", "Next day")]
        return _page(f"<h1>{day}</h1>{text}", *links * ((day - _FIRST_DAY).days + 1 < self._days))

    def _api(self, rest: str, query: dict[str, str]) -> str:
        page = int(query["page"])
        more = f"/api?page={page + 1}" if page < 150 else None
        return json.dumps({"results": [{"id": page}], "next": more})

    def _listing(self, rest: str, query: dict[str, str]) -> str:
        page = int(query["page"])
        links = [(f"?page={page + 1}", "Next")] * (page < 150)
        return _page("Products", *links, *((f"/product/{2 * page + n}", "View") for n in range(2)))

    def _product(self, rest: str, query: dict[str, str]) -> str:
        return _page(f"<h1>Product {rest}</h1>Price: {int(rest) % 7}.99")


def counts(site: TrapSite, paths: list[str]) -> tuple[dict[str, int], int]:
    """The requests spent in each trap beyond its real pages, and the real pages lost."""
    real, fetched = site.real_paths, {path.partition("?visit=")[0] for path in paths}
    spent = {
        trap: sum(path.startswith(f"/{trap}") for path in paths)
        - sum(path.startswith(f"/{trap}") for path in real & fetched)
        for trap in TRAPS
    }
    return spent, len(real - fetched)
