"""Crawl an application through a proxy that refuses: python -m benchmarks.blocks -- COMMAND ...

The command is as for ``benchmarks.apps``. Its line must also have "fields": for each field of a
record, a CSS selector.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import HtmlResponse, Response

from benchmarks.apps import ADDON, application
from benchmarks.refusing import WAYS, RefusingProxy
from benchmarks.spider import SiteSpider, crawl, scheduler

if TYPE_CHECKING:
    from collections.abc import Iterator


class RecordSpider(SiteSpider):
    """Follows only the records and the listing, and takes whatever a record's URL answers."""

    listing: str
    fields: dict[str, str]

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        if not isinstance(response, HtmlResponse):
            return
        if record := re.search(self.records, self.path_of(response)):
            texts = {k: response.css(css).xpath("string()").get() for k, css in self.fields.items()}
            if any(texts.values()) and "Unusual traffic" not in texts.values():
                self.found.setdefault(record[1], len(self.paths))
            yield {"record": record[1], **texts}
        for url in map(response.urljoin, response.css("a::attr(href)").getall()):
            path = url.removeprefix(self.root).partition("#")[0]
            if re.search(self.records, path) or re.search(self.listing, path):
                yield Request(self.root + path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="+")
    parser.add_argument("--listing", required=True, help="a regular expression for its paths")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", default=os.devnull, help="a file for the crawls' logs")
    options = parser.parse_args()
    dice = random.Random(options.seed)
    with application(options.command) as app, tempfile.TemporaryDirectory() as folder:
        url, (task, *_) = urlsplit(app["url"]), app["tasks"].values()
        proxy, changes = RefusingProxy(url.port), Path(folder, "changes.jsonl")
        arguments = {"root": proxy.root, "first": url.path, "listing": options.listing}
        arguments |= {"records": task["pattern"], "fields": app["fields"]}
        daily = ADDON | scheduler("ChangeFilter") | {"JOBDIR": f"{folder}/job"}
        daily |= {"FRONTIER_ITEM_KEY": "record", "FRONTIER_CHANGES_FILE": str(changes)}

        def run(settings: dict[str, Any], way: str = "", usual: int = 2) -> dict[str, Any]:
            changes.write_text("")
            proxy.refuse(way, dice.randint(2, usual) * bool(way), dice.uniform(1, 8))
            result = crawl(
                settings | {"LOG_FILE": options.log, "LOG_LEVEL": "INFO"},
                f"{__spec__.name}.RecordSpider",
                **arguments,
            )
            lines = list(map(json.loads, changes.read_text().splitlines()))
            return result | {"requests": proxy.requests, "lines": lines}

        usual, _, usual_pass = (run(each)["requests"] for each in (ADDON, daily, daily))
        print(f"With no block: {usual} requests in a first crawl, {usual_pass} in a later pass")
        for way in options.ways:
            first, later = run(ADDON, way, usual), run(daily, way, usual_pass)
            noticed = [each["stats"].get("frontier/blocks", 0) for each in (first, later)]
            print(
                f"{way}: {len(first['found'])} of {task['count']} records with "
                f"{first['requests'] - usual} more requests; a later pass has "
                f"{later['requests'] - usual_pass} more and {len(later['lines'])} false lines; "
                f"blocks reported: {noticed}",
                flush=True,
            )


if __name__ == "__main__":
    main()
