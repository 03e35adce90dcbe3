"""Crawl an application day after day: python -m benchmarks.days -- COMMAND ...

The command is as for ``benchmarks.apps``. With ``--day N --port P`` it must serve a later day, and
add {"fields": {NAME: CSS}, "changes": {"new"|"changed"|"hidden"|"removed": [RECORD]}} to its line.
Without a command, the generated shop is crawled instead.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy.http import HtmlResponse, Response

from benchmarks.apps import ADDON, application, crawl_application
from benchmarks.daily_shop import DailyShop
from benchmarks.server import free_port
from benchmarks.spider import SiteSpider, crawl, scheduler

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy import Request


class Downloads:
    """The shop answers in the crawl's own process. Its size and its day are settings."""

    lazy = False

    def __init__(self, size: int, day: int) -> None:
        self._shop = DailyShop(size, per_page=48, is_noisy=True)
        for _ in range(day - 1):
            self._shop.next_day(changed=size * 8 // 1000, new=size // 1000, removed=size // 1000)

    @classmethod
    def from_crawler(cls, crawler: Any) -> Downloads:
        return cls(crawler.settings["SHOP_SIZE"], crawler.settings["SHOP_DAY"])

    async def download_request(self, request: Request) -> Response:
        body = self._shop.page(request.url.removeprefix("http://127.0.0.1"))
        return HtmlResponse(request.url, 200 if body else 404, body=body or "", encoding="utf-8")

    async def close(self) -> None:
        pass


class ShopSpider(SiteSpider):
    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        for ware in response.css("[data-sku]"):
            yield {"record": ware.attrib["data-sku"], "price": ware.attrib["data-price"]}
        links = response.css("a::attr(href)").getall()
        yield from response.follow_all(link for link in links if not link.endswith("/reviews"))


def change_filter(folder: Path, day: int, revisit: str) -> dict[str, Any]:
    return {
        **ADDON,
        **scheduler("ChangeFilter"),
        "JOBDIR": str(folder / revisit),
        "FRONTIER_ITEM_KEY": "record",
        "FRONTIER_REVISIT": revisit,
        "FRONTIER_CHANGES_FILE": str(folder / f"{revisit}-{day}.jsonl"),
    }


def changes_in(settings: dict[str, Any]) -> set[tuple[str, str]]:
    lines = map(json.loads, Path(settings["FRONTIER_CHANGES_FILE"]).read_text().splitlines())
    return {(line["change"], line["key"]["record"]) for line in lines}


def on_application(command: list[str], folder: Path, days: int, modes: list[str]) -> None:
    port, hidden = free_port(), set()
    for day in range(1, days + 1):
        with application([*command, "--day", str(day), "--port", str(port)]) as app:
            kinds, (task,) = app["changes"], app["tasks"].values()
            real = {(kind, record) for kind in kinds if kind != "hidden" for record in kinds[kind]}
            hidden |= {("changed", record) for record in kinds.get("hidden", ())}
            for mode in modes:
                settings = change_filter(folder, day, mode)
                if mode == "plan":
                    settings = ADDON | {"FRONTIER_PLAN": str(folder / "plan.json")}
                run = crawl_application(
                    app["url"], task["pattern"], settings, fields=app["fields"], limit=10_000
                )
                result = f"{len(run['found'])} records"
                if mode != "plan" and day > 1:
                    found = changes_in(settings)
                    result = (
                        f"{len(found & real)} of {len(real)} changes, {len(found & hidden)} hidden "
                        f"ones, {len(found - real - hidden)} false lines"
                    )
                print(f"day {day}, {mode}: {len(run['paths'])} requests, {result}", flush=True)


def on_shop(folder: Path, days: int, size: int) -> None:
    for day in range(1, days + 1):
        settings = change_filter(folder, day, "changed") | {"SHOP_SIZE": size, "SHOP_DAY": day}
        settings["DOWNLOAD_HANDLERS"] = {"http": f"{__spec__.name}.Downloads"}
        run = crawl(settings, f"{__spec__.name}.ShopSpider", root="http://127.0.0.1", first="/")
        stored = sum(path.stat().st_size for path in (folder / "changed").iterdir()) >> 20
        print(
            f"day {day}: {len(run['paths'])} requests, {len(changes_in(settings))} lines, "
            f"{run['megabytes']:.0f} MB of memory, {stored} MB on disk, {run['seconds']:.0f} s",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="*")
    parser.add_argument("--days", type=int, default=3)
    parser.add_argument("--modes", nargs="+", default=["plan", "all", "changed"])
    parser.add_argument("--products", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.command:
            on_application(options.command, Path(folder), options.days, options.modes)
        else:
            on_shop(Path(folder), options.days, options.products)


if __name__ == "__main__":
    main()
