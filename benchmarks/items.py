"""The cost of a million keyed items to the change filter: python -m benchmarks.items"""

from __future__ import annotations

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.redis_server import RedisServer
from benchmarks.server import free_port, serving
from benchmarks.spider import SiteSpider, crawl, scheduler, share_one_core

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy.http import Response

_PER_PAGE = 100


def _shop(pages: int, day: int, target: str) -> tuple[int, str, bytes]:
    """Each day has another advert on each page, and another price for one ware in a hundred."""
    if target == "/":
        return 200, "text/html", "".join(f'<a href="/{n}">List</a>' for n in range(pages)).encode()
    skus = range(int(target[1:]) * _PER_PAGE, (int(target[1:]) + 1) * _PER_PAGE)
    rows = (f"<li id={n}><b>Ware {n}</b><i>{n % 90 + day * (n % 100 == 0)}.99</i>" for n in skus)
    return 200, "text/html", f"<p>Advert {day}</p><ul>{''.join(rows)}</ul>".encode()


class ShopSpider(SiteSpider):
    def parse(self, response: Response) -> Iterator[Any]:
        for row in response.css("li"):
            name, price = row.css("b::text").get(), row.css("i::text").get()
            yield {"sku": int(row.attrib["id"]), "name": name, "price": price}
        yield from response.follow_all(css="a")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--redis", action="store_true")
    options = parser.parse_args()
    share_one_core()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, port = Path(name), free_port()
        servers = [RedisServer(folder / f"redis{n}") for n in range(2 * options.redis)]
        for server in servers:
            stack.callback(server.kill)
        jobs = [s.settings for s in servers] or [{"JOBDIR": f"{name}/{n}"} for n in range(2)]
        jobs[1] = jobs[1] | {"FRONTIER_ITEM_KEY": "sku"}

        def run(root: str, job: dict[str, Any]) -> dict[str, Any]:
            settings = scheduler("ChangeFilter") | job
            return crawl(settings, f"{__spec__.name}.ShopSpider", root=root, first="/")

        for day in range(2):
            site = partial(_shop, options.items // _PER_PAGE, day)
            with serving(site, port=port) as root, ThreadPoolExecutor(2) as pool:
                plain, keyed = pool.map(partial(run, root), jobs)
            sizes = [server.client.info()["used_memory"] for server in servers] or [
                (folder / f"{n}/frontier.sqlite3").stat().st_size for n in range(2)
            ]
            print(
                f"Pass {day + 1}: {keyed['stats']['item_scraped_count']} items come out; "
                f"{(sizes[1] - sizes[0]) / options.items:.0f} bytes for each in the store; "
                f"{keyed['cpu'] / plain['cpu']:.2f} of the processor time without a key; "
                f"{keyed['megabytes']:.0f} MB of memory against {plain['megabytes']:.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
