"""Two workers against one, with slow callbacks on a quick site: python -m benchmarks.cores

This module is also the settings and the spider of the crawls.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from scrapy import Request, Spider
from scrapy.http import HtmlResponse, Response

if TYPE_CHECKING:
    from collections.abc import Iterator

SPIDER_MODULES = ["benchmarks.cores"]
DOWNLOAD_HANDLERS = {"http": "benchmarks.cores.Downloads"}
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = COOKIES_ENABLED = False


class Downloads:
    """The site answers in the crawl's own process."""

    lazy = False

    async def download_request(self, request: Request) -> Response:
        pages = int(request.url.partition("?")[2] or 0)
        links = "".join(f'<a href="/p/{n}">Product {n}</a>' for n in range(pages))
        return HtmlResponse(request.url, body=links or request.url, encoding="utf-8")

    async def close(self) -> None:
        pass


class Busy(Spider):
    name = "busy"

    def __init__(self, pages: str, seconds: str) -> None:
        self.start_urls, self._seconds = [f"http://127.0.0.1/?{pages}"], float(seconds)

    def parse(self, response: Response) -> Iterator[Request]:
        return iter(response.follow_all(css="a", callback=self.product))

    def product(self, response: Response) -> Iterator[dict[str, Any]]:
        end = time.process_time() + self._seconds
        while time.process_time() < end:
            pass
        yield {"url": response.url, "worker": os.getpid()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=0.05, help="of each callback")
    parser.add_argument("--concurrency", type=int, default=8, help="of the host")
    options, times = parser.parse_args(), []
    for workers in 1, 2:
        command = [sys.executable, "-m", "scrapy", "frontier", "crawl", "busy", "-o", "-:jsonl"]
        command += [f"--workers={workers}", f"-apages={options.pages}"]
        command += [f"-aseconds={options.seconds}"]
        command += [f"-sCONCURRENT_REQUESTS_PER_DOMAIN={options.concurrency}"]
        began, env = time.monotonic(), os.environ | {"SCRAPY_SETTINGS_MODULE": "benchmarks.cores"}
        lines = subprocess.check_output(command, env=env).splitlines()
        times.append(time.monotonic() - began)
        shares = Counter(json.loads(line)["worker"] for line in lines)
        print(f"{workers} workers: {times[-1]:.1f} s, pages {sorted(shares.values())}", flush=True)
    print(f"Two are {times[0] / times[1]:.2f} times as fast as one.")


if __name__ == "__main__":
    main()
