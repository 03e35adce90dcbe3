"""The contact details of each of many small sites: python -m benchmarks.small_sites"""

from __future__ import annotations

import argparse
import random
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from scrapy import Request, Spider, signals
from scrapy.exceptions import IgnoreRequest

from benchmarks.server import serving
from benchmarks.spider import SiteSpider, crawl, scheduler

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator

    from scrapy.crawler import Crawler

_CONTACT = (
    *("Contact", "Contact us", "Contact", "Contact us", "Get in touch", "Kontakt"),
    *("Reach us", "Impressum", "Write to us", "Find us", "Contacts", "Enquiries"),
)
_ABOUT = "About", "About us", "About", "Who we are", "Our story", "Company"
_SECTIONS = "Blog", "News", "Products", "Services", "Gallery", "Team", "Jobs", "Events", "Prices"
_LEGAL = "Privacy", "Terms", "Cookies", "Sitemap", "FAQ"
_WORDS = "garden bread timber summer repair wedding offer guide local fresh design contract"
ADDRESS = "mailto:"
_KEYWORDS = re.compile("contact|kontakt|impressum|touch|reach|about", re.IGNORECASE)


class SmallSites:
    """Each has its own names, extensions and markup. They are served as by a proxy."""

    def __init__(self, count: int, seed: int) -> None:
        self.pages: dict[str, str] = {}
        self.with_contact: set[str] = set()
        for number in range(count):
            self._add(str(number), random.Random(f"{seed} {number}"))

    def __call__(self, target: str) -> tuple[int, str, bytes]:
        return 200, "text/html", self.pages[target].encode()

    def _add(self, site: str, dice: random.Random) -> None:
        home = f"http://site{site}.test/"
        ending, is_opaque = dice.choice(["", "/", ".html", ".php"]), dice.random() < 0.15

        def link(name: str, folder: str = "") -> tuple[str, str]:
            slug = f"p{dice.randrange(10**6)}" if is_opaque else name.lower().replace(" ", "-")
            return f"{home}{folder}{slug}{ending}", name

        def title() -> str:
            return " ".join(dice.sample(_WORDS.split(), 3)).capitalize()

        sections = [link(name) for name in dice.sample(_SECTIONS, dice.randint(3, 6))]
        about, contact = link(dice.choice(_ABOUT)), link(dice.choice(_CONTACT))
        menu, footer = [*sections, about], [link(name) for name in dice.sample(_LEGAL, 2)]
        place = dice.choices(["menu", "footer", "about", "none"], [45, 25, 20, 10])[0]
        {"menu": menu, "footer": footer}.get(place, []).append(contact)
        dice.shuffle(menu)
        dice.shuffle(footer)
        bodies = {path: [] for path, _ in [(home, ""), *menu, *footer]}
        for path, name in sections:
            bodies[path] = [link(title(), f"{name.lower()}/") for _ in range(dice.randint(2, 8))]
            bodies |= {article: [] for article, _ in bodies[path]}
        bodies[home] = [bodies[path][0] for path, _ in sections[:3]]
        if place == "about":
            bodies[about[0]], bodies[contact[0]] = [contact], []
        top, bottom = dice.choice(["nav", "header", "div"]), dice.choice(["footer", "div"])
        style = dice.choice(["menu", "nav", "navbar", "links", "top"])
        for path, links in bodies.items():
            address = f'<a href="{ADDRESS}office@site{site}.test">Mail</a>' * (path == contact[0])
            self.pages[path] = (
                f'<html><{top} class="{style}">{_list(menu)}</{top}><main><p>{title()} {site}</p>'
                f"{address}{_list(links)}</main><{bottom}>{_list(footer)}</{bottom}></html>"
            )
        if place != "none":
            self.with_contact.add(site)


def _list(links: list[tuple[str, str]]) -> str:
    return "<ul>" + "".join(f'<li><a href="{path}">{name}</a>' for path, name in links) + "</ul>"


class ContactSpider(SiteSpider):
    allowed_domains = []
    root = ""
    proxy: str
    count: int

    async def start(self) -> AsyncIterator[Request]:
        self.start_clocks()
        for number in range(self.count):
            yield Request(f"http://site{number}.test/", meta={"proxy": self.proxy})

    def parse(self, response: Any) -> Iterator[Any]:
        for link in response.css("a"):
            if link.attrib["href"].startswith(ADDRESS):
                yield {"mail": link.attrib["href"]}
            else:
                yield response.follow(
                    link, meta={"anchor": link.css("::text").get(), "proxy": self.proxy}
                )


class KeywordMiddleware:
    """What a user would write: likely links first, and nothing more from a site that answered."""

    def __init__(self, crawler: Crawler) -> None:
        self._answered: set[str] = set()
        crawler.signals.connect(self._scheduled, signals.request_scheduled)
        crawler.signals.connect(self._scraped, signals.item_scraped)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> KeywordMiddleware:
        return cls(crawler)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        if urlsplit(request.url).hostname in self._answered:
            raise IgnoreRequest

    def _scheduled(self, request: Request) -> None:
        if found := _KEYWORDS.search(f"{request.meta.get('anchor')} {request.url}"):
            request.priority += 10 if found[0].lower() == "about" else 20
        request.priority -= request.meta.get("depth", 0)

    def _scraped(self, response: Any) -> None:
        self._answered.add(urlsplit(response.url).hostname)


ONE_EACH = scheduler("AdaptiveAStar") | {"FRONTIER_MAX_ITEMS_PER_HOST": 1}
CASES = {
    "Keyword middleware": {"DOWNLOADER_MIDDLEWARES": {f"{__spec__.name}.KeywordMiddleware": 50}},
    "Adaptive A*, one item each": ONE_EACH,
    "The same, with a topic": ONE_EACH | {"FRONTIER_TOPIC": "contact address phone email"},
    "The same, with a misleading topic": ONE_EACH | {"FRONTIER_TOPIC": "garden bread wedding"},
}


def run(settings: dict[str, Any], sites: SmallSites, count: int) -> tuple[int, int, int]:
    """The items, the requests to sites that have one, and all requests."""
    with serving(sites) as root:
        # The server is also the proxy, so that each site has a host name of its own.
        result = crawl(settings, f"{__spec__.name}.ContactSpider", proxy=root, count=count)
    spent = [re.search(r"site(\d+)", url)[1] for url in result["paths"]]
    useful = sum(site in sites.with_contact for site in spent)
    return result["stats"].get("item_scraped_count", 0), useful, len(spent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    worlds = [SmallSites(options.sites, seed) for seed in range(options.seeds)]
    wanted = sum(len(sites.with_contact) for sites in worlds)
    for name, settings in CASES.items():
        runs = [
            run(settings | {"FRONTIER_SEED": n}, w, options.sites) for n, w in enumerate(worlds)
        ]
        items, useful, total = map(sum, zip(*runs, strict=True))
        print(
            f"{name:36}{items} of {wanted} items, {useful / wanted:.1f} requests for each site "
            f"that has one, {total / options.seeds:.0f} in all",
            flush=True,
        )


if __name__ == "__main__":
    main()
