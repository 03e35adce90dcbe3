"""``patterns``: where a job's requests have gone, and what they have brought."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scrapy_frontiers.cli.denials import best_denials

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob
    from scrapy_frontiers.patterns.outlines import Pattern
    from scrapy_frontiers.site_stats.site_stats import SiteStats


def patterns(job: StoredJob, count: int) -> dict[str, Any]:
    site_stats = job.site_stats
    rows = [
        (pattern, counts)
        for pattern, counts in site_stats.pattern_counts()
        if counts.requests or counts.pending > 0 or any(counts.dropped.values())
    ]
    rows.sort(key=lambda row: (-row[1].requests, -row[1].pending))
    savings = best_denials(site_stats)
    kept = [entry if isinstance(entry, str) else entry.pattern for entry in job.config.deny]
    entries = dict.fromkeys([*kept, *(saving.entry for saving in savings)])
    return {
        "requests": site_stats.total.requests,
        "new_items": site_stats.total.new_items,
        "patterns": [
            {
                "requests": counts.requests,
                "new_items": counts.new_items,
                "duplicates": counts.duplicates,
                "pending": max(counts.pending, 0),
                "dropped": sum(counts.dropped.values()),
                "pattern": str(pattern),
                "leads_to": _leads_to(site_stats, pattern),
                "example": counts.example or counts.dropped_example or None,
            }
            for pattern, counts in rows[:count]
        ],
        "more_patterns": len(rows[count:]),
        "deny": [saving._asdict() for saving in savings],
        "deny_line": f"FRONTIER_DENY = [{', '.join(map(literal, entries))}]" if savings else None,
    }


def _leads_to(site_stats: SiteStats, pattern: Pattern) -> str | None:
    """Credit goes to the pattern without its callback, which a stored request does not show."""
    counts = site_stats.host(pattern.host).record.pattern_counts.get(pattern._replace(callback=""))
    if counts is None or (target := counts.leads_to) is None:
        return None
    name = str(site_stats.host(target.host).node_of(target))
    return name.removeprefix(pattern.host) if target.host == pattern.host else name


def advice(table: dict[str, Any]) -> str:
    if not table["new_items"]:
        return "No item has come yet, so it is too early to say what to deny."
    if not table["deny"]:
        return "No FRONTIER_DENY would have saved many requests without losing an item."
    saved = sum(saving["requests"] for saving in table["deny"])
    return (
        f"This line in settings.py would have saved up to {saved:,} of {table['requests']:,} "
        f"requests, and lost none of the {table['new_items']:,} items found so far:"
    )


def literal(text: str) -> str:
    is_raw = text.isprintable() and '"' not in text and not text.endswith("\\")
    return f'r"{text}"' if is_raw else ascii(text)
