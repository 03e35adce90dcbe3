"""Crawl the generated shop with Scrapy's scheduler and with A*, or crawl a site of yours."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from shop_site import PRODUCTS, Shop, change_overnight

A_STAR = "SCHEDULER=scrapy_frontiers.AStarScheduler"
CHANGE_FILTER = "SCHEDULER=scrapy_frontiers.ChangeFilterScheduler"
ADDON = 'ADDONS={"scrapy_frontiers.Addon": 0}'


def scrapy(*arguments: str) -> str:
    command = [sys.executable, "-m", "scrapy", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"scrapy {arguments[0]} failed: see above.")
    return done.stdout.decode()


def crawl(spider: str, url: str, *settings: str) -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        feed = Path(folder, "items.jsonl")
        options = ["-a", f"url={url}", "-L", "WARNING", "-o", str(feed)]
        scrapy("crawl", spider, *options, *(f"--set={line}" for line in settings))
        return list(map(json.loads, feed.read_bytes().splitlines()))


def recording_in(job: str) -> list[str]:
    return [f"JOBDIR={job}", "FRONTIER_RECORD=True"]


def compare_on_shop() -> None:
    shop = Shop()
    shop.start()
    print(f"A shop of {len(shop.pages)} pages, {PRODUCTS} of them products, is at {shop.url}")
    columns = []
    for name, settings in (("Scrapy's scheduler", []), ("A*", [A_STAR])):
        print(f"Crawling with {name}...", flush=True)
        shop.requested.clear()
        items = crawl("shop", shop.url, *settings)
        found = [n for n, path in enumerate(shop.requested, 1) if path.startswith("/product/")]
        shares = [found[PRODUCTS * percent // 100 - 1] for percent in (25, 50, 80, 100)]
        columns.append([name, *shares, len(items)])
    labels = [f"Requests until {percent}% of the products" for percent in (25, 50, 80, 100)]
    print_table(["", *labels, "Items at the end"], columns)


def show_guards(job: str) -> None:
    shop = Shop(traps=True)
    shop.start()
    print("Now the shop also has an endless calendar, an endless search and pages for printing.")
    columns = []
    for name, settings in (("Scrapy alone", []), ("Add-on", [ADDON, *recording_in(job)])):
        print(f"Crawling: {name}...", flush=True)
        shop.requested.clear()
        items = crawl("shop", shop.url, "DEPTH_LIMIT=200", *settings)
        trapped = sum(path.startswith(("/events/", "/search")) for path in shop.requested)
        products = {item["url"].replace("/print", "") for item in items}
        columns.append([name, trapped, len(items) - len(products), len(products)])
    print_table(["", "Requests in traps, to depth 200", "Duplicate items", "Products"], columns)


def stop_in_time() -> None:
    shop = Shop()
    shop.start()
    print("With FRONTIER_COVERAGE=0.9 a crawl stops by itself, once it has about 90% of the items.")
    with tempfile.TemporaryDirectory() as job:
        settings = ADDON, f"JOBDIR={job}", "FRONTIER_COVERAGE=0.9"
        items = crawl("shop", shop.url, *settings)
        print(
            f"It stopped after {len(shop.requested)} requests of {len(shop.pages)}, "
            f"with {len(items)} of the {PRODUCTS} products.\n"
        )
        print(scrapy("frontier", "status", "-s", f"JOBDIR={job}"))


def watch_prices() -> None:
    shop = Shop()
    shop.start()
    print("With FRONTIER_REVISIT=changed, a second crawl reads the listings to find what changed.")
    with tempfile.TemporaryDirectory() as job:
        settings = (
            CHANGE_FILTER,
            f"JOBDIR={job}",
            "FRONTIER_ITEM_KEY=url",
            "FRONTIER_REVISIT=changed",
        )
        crawl("shop", shop.url, *settings)
        first, changes = len(shop.requested), Path(job, "changes.jsonl")
        change_overnight(shop.pages)
        crawl("shop", shop.url, *settings, f"FRONTIER_CHANGES_FILE={changes}")
        print(f"The first took {first} requests, and the second {len(shop.requested) - first}:\n")
        for line in map(json.loads, changes.read_bytes().splitlines()):
            prices = " to ".join(line[name]["price"] for name in ("before", "item") if line[name])
            print(f"{line['change']:9}{prices:18}{line['key']['url']}")
    print()


def compare_and_report(job: str, report: Path) -> None:
    print("This is where its requests went:\n")
    print(scrapy("frontier", "patterns", "-n", "8", "-s", f"JOBDIR={job}"))
    print("That crawl was recorded. Replaying it under each algorithm...\n", flush=True)
    print(scrapy("frontier", "compare", "-s", f"JOBDIR={job}"))
    scrapy("frontier", "report", "-o", str(report), "-s", f"JOBDIR={job}")
    print(f"The report is {report}")


def print_table(labels: list[str], columns: list[list[object]]) -> None:
    print()
    for label, stock, ours in zip(labels, *columns, strict=True):
        print(f"{label:36}{stock:>20}{ours:>8}")
    print()


def crawl_site(url: str, topic: str, pages: int) -> None:
    print(f"Fetching at most {pages} pages of {url}, one a second, as robots.txt allows...")
    items = crawl("topic", url, A_STAR, f"FRONTIER_TOPIC={topic}", f"FRONTIER_MAX_PAGES={pages}")
    if not items:
        sys.exit(f"No page of {url} could be fetched. Check the URL and the site's robots.txt.")
    for number, item in enumerate(items, 1):
        title = "".join(filter(str.isprintable, item["title"]))
        print(f"{number:3}  {title[:50]:50}  {item['url']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="")
    parser.add_argument("--topic", default="")
    parser.add_argument("--pages", type=int, default=30)
    parser.add_argument("--report", type=Path, default=Path(__file__).with_name("report.html"))
    options = parser.parse_args()
    if bool(options.url) != bool(options.topic):
        parser.error('give both a URL and a topic: make demo URL=https://... TOPIC="some words"')
    if options.url:
        crawl_site(options.url, options.topic, options.pages)
    else:
        compare_on_shop()
        stop_in_time()
        watch_prices()
        with tempfile.TemporaryDirectory() as job:
            show_guards(job)
            compare_and_report(job, options.report.resolve())
