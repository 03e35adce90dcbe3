"""The closing log's account of what the rules have dropped."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.site_stats.skipped import skipped

if TYPE_CHECKING:
    from scrapy_frontiers.site_stats.site_stats import SiteStats

_PATTERNS_PER_RULE = 8


def summarise_drops(site_stats: SiteStats) -> str:
    by_rule: defaultdict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for pattern, counts in site_stats.pattern_counts():
        for rule, count in counts.dropped.items():
            if count:
                by_rule[rule].append((count, str(pattern), counts.dropped_example))
    lines = []
    for rule, rows in sorted(by_rule.items()):
        total, setting = sum(row[0] for row in rows), Drop(rule).setting
        lines.append(f"{total} by the rule {rule}. To allow them, change {setting}.")
        rows.sort(reverse=True)
        shown, rest = rows[:_PATTERNS_PER_RULE], rows[_PATTERNS_PER_RULE:]
        lines += [f"  {count:7} {name!r}, such as {url}" for count, name, url in shown]
        if rest:
            lines.append(f"  {sum(row[0] for row in rest):7} in {len(rest)} more patterns")
    if (account := skipped(site_stats)).skipped:
        lines.append(str(account))
    return "\n".join(["URLs that were dropped:", *lines]) if lines else ""
