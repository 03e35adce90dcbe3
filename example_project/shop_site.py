"""A generated shop, most of whose pages are not products. Run this file to serve it."""

import argparse
import random
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DEPARTMENTS = ("tents", "boots", "stoves", "lamps")
_LISTINGS = 4
_PER_LISTING = 10
PRODUCTS = len(DEPARTMENTS) * _LISTINGS * _PER_LISTING
_POSTS = 450
_THREADS = 170
_WORDS = (
    "autumn camp coast dawn forest frost hill journey lake map meadow night path peak rain "
    "ridge river snow spring storm summer trail valley weekend wind winter"
)


def _page(title: str, body: str) -> str:
    menu = _links("menu", [("/", "Home"), ("/blog/", "Blog"), ("/forum/", "Forum")])
    return f"<!doctype html><title>{title}</title><nav>{menu}</nav><h1>{title}</h1>{body}"


def _links(kind: str, links: Iterable[tuple[str, str]]) -> str:
    entries = "".join(f'<li><a href="{path}">{text}</a></li>' for path, text in links)
    return f'<ul class="{kind}">{entries}</ul>'


def build(*, traps: bool) -> dict[str, str]:
    dice = random.Random(0)

    def phrase(length: int) -> str:
        return " ".join(dice.choices(_WORDS.split(), k=length)).capitalize()

    posts = [(f"/blog/{n}", phrase(3)) for n in range(_POSTS)]
    threads = [(f"/forum/{n}", phrase(4)) for n in range(_THREADS)]
    departments = [(f"/shop/{name}?page=1", name.title()) for name in DEPARTMENTS]
    about = _links("footer", [("/about", "About us")])
    pages = {
        "/": _page("Outdoor goods", _links("posts", [("/shop/", "Shop"), *posts[:20]]) + about),
        "/about": _page("About us", _links("more", [("/contact", "Write to us")])),
        "/contact": _page("Contact", '<p class="email">hello@shop.example</p>'),
        "/shop/": _page("Shop", _links("departments", departments)),
        "/blog/": _page("Blog", _links("posts", posts[:40])),
        "/forum/": _page("Forum", _links("threads", threads[:40])),
    }
    if traps:
        pages["/"] += _links("more", [("/events/2030/1", "Events"), ("/search?page=1", "Search")])
    for group in (posts, threads):
        for number, (path, title) in enumerate(group):
            related = [group[(number + 1) % len(group)], *dice.sample(group, 4)]
            pages[path] = _page(title, f"<p>{phrase(60)}.</p>{_links('related', related)}")
    for name in DEPARTMENTS:
        for listing in range(1, _LISTINGS + 1):
            products = [
                (f"/product/{name}-{listing}{n}", f"{phrase(2)} {name}")
                for n in range(_PER_LISTING)
            ]
            rows = []
            for path, title in products:
                price = f"{dice.randint(9, 400)}.00"
                text = f'<p class="price">{price}</p><p>{phrase(30)}.</p>'
                related = dice.sample(posts, 2) + [(f"/print{path}", "Print")] * traps
                pages[path] = _page(title, text + _links("related", related))
                rows.append(f'<li><a href="{path}">{title}</a> <b>{price}</b></li>')
            more = [(f"/shop/{name}?page={listing + 1}", "Next")] if listing < _LISTINGS else []
            body = f'<ul class="products">{"".join(rows)}</ul>' + _links("pager", more)
            pages[f"/shop/{name}?page={listing}"] = _page(name.title(), body)
    return pages


def change_overnight(pages: dict[str, str]) -> None:
    """Three prices change, and a new product takes the place of an old one."""
    for name, page, number in ("tents", 1, 0), ("boots", 2, 5), ("lamps", 4, 9):
        path, listing = f"/product/{name}-{page}{number}", f"/shop/{name}?page={page}"
        pages[path] = pages[path].replace(".00<", ".50<")
        pages[listing] = re.sub(f'({path}".*?)\\.00<', r"\1.50<", pages[listing], count=1)
    listing, old, new = "/shop/stoves?page=1", "/product/stoves-10", "/product/stoves-new"
    del pages[old]
    pages[new] = _page("Pocket stove", '<p class="price">25.00</p>')
    pages[listing] = pages[listing].replace(old, new)


def _extra(path: str, pages: dict[str, str]) -> str:
    """Mirrors of the real pages, an endless calendar and an endless search."""
    if path.startswith("/print/"):
        return pages.get(path.removeprefix("/print"), "")
    if match := re.fullmatch(r"/events/(\d+)/(\d+)", path):
        month = int(match[1]) * 12 + int(match[2]) - 1
        near = [
            (f"/events/{n // 12}/{n % 12 + 1}", "More") for n in (month - 1, month + 1) if n > 0
        ]
        return _page(f"Events in {match[1]}-{match[2]}", "No events." + _links("pager", near))
    if match := re.fullmatch(r"/search\?page=(\d+)", path):
        more = [(f"/search?page={int(match[1]) + 1}", "Next")]
        return _page("Search", "No more results." + _links("pager", more))
    return ""


class Shop(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, port: int = 0, *, traps: bool = False) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.pages = build(traps=traps)
        self.requested: list[str] = []

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Shop

    def do_GET(self) -> None:
        self.server.requested.append(self.path)
        pages = self.server.pages
        body = (pages.get(self.path) or _extra(self.path, pages)).encode()
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: object) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traps", action="store_true", help="add endless sections and mirrors")
    parser.add_argument("--next-day", action="store_true", help="change a few products")
    options = parser.parse_args()
    shop = Shop(8000, traps=options.traps)
    if options.next_day:
        change_overnight(shop.pages)
    print(f"Serving {shop.url}", flush=True)
    with suppress(KeyboardInterrupt):
        shop.serve_forever()
