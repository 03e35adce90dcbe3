"""``patterns``: where a job's requests have gone, and what they have brought."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scrapy_frontiers.cli.denials import best_denials

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob
    from scrapy_frontiers.yields.ledger import Ledger
    from scrapy_frontiers.yields.patterns import Pattern


def patterns(job: StoredJob, count: int) -> dict[str, Any]:
    ledger = job.ledger
    rows = [
        (pattern, tally)
        for pattern, tally in ledger.tallies()
        if tally.requests or tally.pending > 0 or any(tally.dropped.values())
    ]
    rows.sort(key=lambda row: (-row[1].requests, -row[1].pending))
    savings = best_denials(ledger)
    kept = [entry if isinstance(entry, str) else entry.pattern for entry in job.config.deny]
    entries = dict.fromkeys([*kept, *(saving.entry for saving in savings)])
    return {
        "requests": ledger.total.requests,
        "new_items": ledger.total.new_items,
        "patterns": [
            {
                "requests": tally.requests,
                "new_items": tally.new_items,
                "duplicates": tally.duplicates,
                "pending": max(tally.pending, 0),
                "dropped": sum(tally.dropped.values()),
                "pattern": str(pattern),
                "leads_to": _leads_to(ledger, pattern),
                "example": tally.example or tally.dropped_example or None,
            }
            for pattern, tally in rows[:count]
        ],
        "more_patterns": len(rows[count:]),
        "deny": [saving._asdict() for saving in savings],
        "deny_line": f"FRONTIER_DENY = [{', '.join(map(literal, entries))}]" if savings else None,
    }


def _leads_to(ledger: Ledger, pattern: Pattern) -> str | None:
    """Credit goes to the pattern without its callback, which a stored request does not show."""
    tally = ledger.host(pattern.host).record.tallies.get(pattern._replace(callback=""))
    if tally is None or (target := tally.leads_to) is None:
        return None
    name = str(ledger.host(target.host).node_of(target))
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
