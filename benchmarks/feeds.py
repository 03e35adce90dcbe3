"""Memory and time of a job with very many items: python -m benchmarks.feeds"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.server import serving
from benchmarks.spider import SiteSpider, crawl, scheduler

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy import Request
    from scrapy.http import Response

_ITEMS_OF_A_PAGE = 100


class PriceList(SiteSpider):
    pages: int

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        page = int(response.url.rpartition("=")[2])
        for sku in range(page * _ITEMS_OF_A_PAGE, (page + 1) * _ITEMS_OF_A_PAGE):
            yield {"sku": sku, "name": f"Product number {sku}", "price": f"{sku % 997}.50"}
        for child in range(2 * page + 1, min(2 * page + 3, self.pages)):
            yield response.follow(f"?page={child}")


def _peak_megabytes(*arguments: str) -> float:
    process = subprocess.Popen([sys.executable, "-m", "scrapy", *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--plain", action="store_true", help="do not use the change filter")
    options = parser.parse_args()
    pages = options.items // _ITEMS_OF_A_PAGE
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as root:
        Path(folder, "list.html").write_text("<p>Prices</p>")
        settings = scheduler("BreadthFirst" if options.plain else "ChangeFilter") | {
            "JOBDIR": f"{folder}/job",
            "FEEDS": {f"{folder}/feed.{name}": {"format": name} for name in ("json", "csv")},
            "FRONTIER_ITEM_KEY": "sku",
            "FRONTIER_CHANGES_FILE": None if options.plain else f"{folder}/changes.jsonl",
        }
        spider = f"{__spec__.name}.PriceList"
        run = crawl(settings, spider, root=root, first="/list.html?page=0", pages=pages)
        times, fifth = run["times"], pages // 5
        early, late = times[2 * fifth] - times[fifth], times[-1] - times[-1 - fifth]
        print(
            f"{run['stats']['item_scraped_count']:,} items: {run['megabytes']:.0f} MB at the peak"
        )
        print(f"The last fifth of the pages takes {late / early:.2f} times as long as the second")
        for action, name in ("items", "items.csv"), ("changes", "again.jsonl"):
            peak = _peak_megabytes(
                "frontier", action, "-o", f"{folder}/{name}", "-s", f"JOBDIR={folder}/job"
            )
            print(f"scrapy frontier {action}: {peak:.0f} MB at the peak", flush=True)


if __name__ == "__main__":
    main()
