"""Each action's result, as a person reads it."""

from __future__ import annotations

import json
import math
from datetime import timedelta
from typing import Any

from rich.console import Group, RenderableType

from scrapy_frontiers.changes.savings import Savings
from scrapy_frontiers.cli.patterns import advice
from scrapy_frontiers.cli.terminal import (
    as_text,
    fields_table,
    print_fields,
    print_table,
    rows_table,
    say,
    short_headings,
    warn,
)
from scrapy_frontiers.site_stats.skipped import Skipped

_LONGEST_PATH = 20
_MOST_HOSTS = 20
_COUNTS = "job spider strategy pending in_flight done failed dropped relevant precision items"


def show_rows(rows: list[dict[str, Any]]) -> None:
    print_table(rows)
    if not rows:
        say("There are none.")


def status_view(status: dict[str, Any]) -> RenderableType:
    fields = {name: status[name] for name in _COUNTS.split()}
    fields["new_items_per_100_requests"] = _yield(status)
    fields["coverage"] = coverage_text(status)
    if status["audit"]["skipped"]:
        fields["audit"] = str(Skipped(**status["audit"]))
    if status["workers"]:
        fields |= {"rate": _rate(status), "time_left": _time_left(status)}
    if any((changes := status["item_changes"]).values()):
        fields["item_changes"] = ", ".join(f"{count:,} {kind}" for kind, count in changes.items())
    if saved := savings_text(status):
        fields["last_pass"] = saved
    fields["workers"] = ", ".join(status["workers"]) or "none running"
    fields["paused_hosts"] = ", ".join(status["paused_hosts"][:_MOST_HOSTS]) or "none"
    if blocked := status["blocked_hosts"]:
        fields["blocked_hosts"] = ", ".join(blocked[:_MOST_HOSTS])
    fields["denied"] = "  ".join(status["denied"]) or "nothing"
    tables = {"Busiest hosts": status["busiest_hosts"], "Waiting hosts": status["waiting_hosts"]}
    hosts = (rows_table(rows, title) for title, rows in tables.items() if rows)
    return Group(fields_table(fields), *hosts)


def savings_text(status: dict[str, Any]) -> str:
    return str(Savings(**status["last_pass"] or {}))


def coverage_text(status: dict[str, Any]) -> str:
    if (found := status["coverage"]) is None:
        return "no estimate"
    if found["low"] == 1:
        lost = [f"{status[name]:,} {name}" for name in ("dropped", "failed") if status[name]]
        return f"no request is left, apart from {' and '.join(lost)}" if lost else "complete"
    low, high, share = (math.floor(100 * found[name]) for name in ("low", "high", "estimate"))
    return f"about {share}% of all {found['of']} (probably {low} to {high}%)"


def _yield(status: dict[str, Any]) -> str:
    overall, recent = status["items_per_100_requests"], status["recent_items_per_100_requests"]
    return as_text(overall) + ("" if recent is None else f" in all, {as_text(recent)} lately")


def _rate(status: dict[str, Any]) -> str:
    requests, items = status["requests_per_minute"], status["items_per_minute"]
    if requests is None:
        return "not known yet"
    return f"{as_text(requests)} requests and {as_text(items)} items a minute"


def _time_left(status: dict[str, Any]) -> str:
    if (seconds := status["seconds_left"]) is None:
        return "the queue is still growing" if status["is_growing"] else "not known"
    return f"about {timedelta(seconds=seconds)}, until the queue is empty"


def show_patterns(table: dict[str, Any]) -> None:
    print_table(table["patterns"])
    if more := table["more_patterns"]:
        say(f"There are {more:,} more patterns. To see them, raise -n.")
    say()
    say(advice(table))
    if table["deny_line"]:
        say(table["deny_line"])


def show_plan(plan: dict[str, Any]) -> None:
    for host in plan["hosts"]:
        items, requests, full = host["items"], host["requests"], host["full_crawl"]
        saving = (
            f" A full crawl took {full:,}, so it saves {1 - requests / full:.0%}." if full else ""
        )
        say(f"{host['host']}: {items:,} items in {requests:,} requests, before the audit.{saving}")
        if ignored := host["ignored_parameters"]:
            say(f"These parameters mean nothing: {', '.join(ignored)}.")
        print_table(host["patterns"])
        say()
    _warn_if_incomplete(plan)


def show_rules(plan: dict[str, Any]) -> None:
    for line in plan["rules"]:
        say(line)
    _warn_if_incomplete(plan)


def _warn_if_incomplete(plan: dict[str, Any]) -> None:
    if not plan["is_complete"]:
        warn("The job has not come to its end, so this plan reaches only the items found so far.")


def show_why(facts: dict[str, Any]) -> None:
    parts, path = facts.pop("score_parts", {}), facts.pop("path", [])
    print_fields(facts)
    print_table([{"part": name, "value": value} for name, value in parts.items()], "Its score")
    steps = [{"step": step, "url": url} for step, url in enumerate(path)]
    if len(steps) > _LONGEST_PATH:
        steps[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = [{"step": None, "url": "..."}]
    print_table(steps, "The path from a start page")


def show_comparison(summary: dict[str, Any]) -> None:
    pages, targets, budget = (as_text(summary[name]) for name in ("pages", "targets", "budget"))
    say(f"Requests until a share of the {targets} {summary['targets_are']}, among {pages} pages.")
    say(f"Precision, acquisition rate and recall are those after {budget} requests.")
    say(f"The last two columns are for FRONTIER_COVERAGE={summary['coverage']:g}.")
    say()
    print_table([short_headings(row) for row in summary["algorithms"]])
    say()
    say("In settings.py:")
    for line in summary["settings"]:
        say(f"    {line}")
    for warning in summary["warnings"]:
        warn(warning)


def show_history(rows: list[dict[str, Any]]) -> None:
    """The first value whole, and then what differs from the one before."""
    table, before = [], dict[str, object]()
    for row in rows:
        item = row["item"] if isinstance(row["item"], dict) else {}
        names = (
            [name for name in {**before, **item} if item.get(name) != before.get(name)]
            if item
            else []
        )
        values = ", ".join(
            f"{name}: {json.dumps(item.get(name), ensure_ascii=False)}" for name in names
        )
        table.append({"since": row["since"], "change": row["change"], "values": values})
        before = item
    print_table(table)
