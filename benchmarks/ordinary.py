"""What the add-on loses on ordinary sites: python -m benchmarks.ordinary [--needles]"""

from __future__ import annotations

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks.apps import ADDON
from benchmarks.spider import in_fresh_process


def run(seed: int, settings: dict[str, Any] = ADDON, **options: Any) -> dict[str, Any]:
    """The items that were ``lost``, the site's ``extras`` and the crawl's ``stats``."""
    order = {"seed": seed, "settings": settings, "options": options}
    return in_fresh_process("benchmarks.ordinary_spiders", order)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--needles", action="store_true", help="sites where a sample can miss")
    parser.add_argument("--settings", type=json.loads, default={})
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    seeds, crawl = (
        range(options.first, options.first + options.sites),
        partial(run, settings=ADDON | options.settings, needles=options.needles),
    )
    losing = broken = requests = skipped = 0
    with ThreadPoolExecutor(options.workers) as pool:
        for seed, result in zip(seeds, pool.map(crawl, seeds), strict=True):
            lost, stats = result["lost"], result["stats"]
            bound = stats.get("frontier/audit/missing_at_most", 0)
            losing, broken = losing + bool(lost), broken + (len(lost) > bound)
            requests += stats["downloader/request_count"]
            skipped += stats.get("frontier/audit/skipped", 0)
            if lost:
                print(
                    f"Seed {seed}, {result['extras']}: lost {len(lost)}, at most {bound} said, "
                    f"such as {lost[0]}",
                    flush=True,
                )
    print(
        f"{len(seeds)} sites: {losing} lost items, and {broken} more than the crawl said. "
        f"{requests} requests were made and {skipped} skipped."
    )


if __name__ == "__main__":
    main()
