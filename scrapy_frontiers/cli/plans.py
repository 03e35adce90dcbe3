"""``plan``: what a job or a file says is worth fetching, as a table or as a spider's rules."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from scrapy_frontiers.cli.denials import escape
from scrapy_frontiers.cli.patterns import literal
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.model.nodes import FINISHED, State
from scrapy_frontiers.patterns.globs import NUMBER, REST, Glob
from scrapy_frontiers.plans.plan import Plan, Role, Rule
from scrapy_frontiers.plans.plan_file import read_plan
from scrapy_frontiers.plans.revision import Revision
from scrapy_frontiers.plans.state import PlanStore
from scrapy_frontiers.plans.surveying import MOST_REQUESTS, read_survey

if TYPE_CHECKING:
    from pathlib import Path

    from scrapy_frontiers.cli.jobs import StoredJob


def plan_of_file(path: Path) -> dict[str, Any]:
    if not (plan := read_plan(path)).hosts:
        raise FrontierError(f"{path} holds no plan. A crawl with FRONTIER_PLAN={path} writes one.")
    return _described(plan, is_complete=True)


def plan_of_job(job: StoredJob) -> dict[str, Any]:
    """The job's own, or else one that is made now of what it has fetched."""
    backend = job.backend
    if (plan := PlanStore(backend.metadata).read_plan()).hosts:
        return _described(plan, is_complete=True)
    counts = backend.nodes.counts
    if counts.total() > MOST_REQUESTS:
        raise FrontierError(f"No plan is made for a job of over {MOST_REQUESTS:,} URLs.")
    made = Revision(read_survey(backend, job.site_stats, plan), plan, set()).without_trials()
    if not made.hosts:
        raise FrontierError("No item has come yet, so there is nothing to plan for.")
    finished = sum(counts[state] for state in (*FINISHED, State.DROPPED))
    return _described(made, is_complete=finished == counts.total())


def _described(plan: Plan, *, is_complete: bool) -> dict[str, Any]:
    hosts = sorted(plan.hosts.items())
    rules = [rule for _, host in hosts for rule in host.rules]
    return {
        "hosts": [
            {
                "host": name,
                "items": host.expected_items,
                "requests": host.requests,
                "full_crawl": host.full_crawl,
                "ignored_parameters": sorted(host.ignored),
                "patterns": list(map(_row, host.rules)),
            }
            for name, host in hosts
        ],
        "is_complete": is_complete,
        "rules": _crawl_spider_rules(rules),
    }


def _row(rule: Rule) -> dict[str, Any]:
    remarks = ["not from pages with items"] * rule.except_from_items + ["edited"] * rule.is_edited
    return {
        "role": rule.role.value,
        "pages": rule.pages,
        "items": rule.items,
        "leads_to": rule.leads_to,
        "tried": rule.tried if rule.role is Role.SKIP else None,
        "pattern": str(rule.glob),
        "remarks": ", ".join(filter(None, [*remarks, rule.note])),
    }


def _crawl_spider_rules(rules: list[Rule]) -> list[str]:
    """The lines of Python. A link goes to the first rule that matches, so items come first."""
    banned = [literal(expression_for(rule.glob)) for rule in rules if rule.is_banned]
    deny = f", deny=[{', '.join(banned)}]" if banned else ""
    lines = ["rules = ["]
    for rule in sorted((r for r in rules if r.role is not Role.SKIP), key=lambda r: r.role.value):
        options = ""
        if rule.role is Role.ITEMS:
            options = ', callback="parse_item"' + ", follow=True" * bool(rule.leads_to)
        allow = literal(expression_for(rule.glob))
        lines.append(f"    Rule(LinkExtractor(allow={allow}{deny}){options}),")
    return [*lines, "]"]


def expression_for(glob: Glob) -> str:
    segments = [_part(segment, r"[^/?#:]") for segment in glob.path if segment != REST]
    path = "/".join([f"(?i)^https?://{escape(glob.host)}", *segments])
    pairs = [
        escape(name).replace("0", r"\d+") + ("=" if value else "=?") + _part(value, "[^&;#]")
        for name, value in glob.parameters
        if name != REST
    ]
    needed = "".join(f"(?=.*[?&;]{pair}([&;#]|$))" for pair in pairs)
    if glob.is_open:
        return path + needed + ("([/?#]|$)" if glob.path[-1:] == (REST,) else "/?([?#]|$)")
    if len(pairs) < 2:
        return path + "/?" + "".join(rf"\?{pair}" for pair in pairs) + "(#|$)"
    return f"{path}/?{needed}([?&;]({'|'.join(pairs)}))+(#|$)"


def _part(part: str, character: str) -> str:
    def translate(piece: str) -> str:
        if piece in (NUMBER, "*", ":"):
            return {NUMBER: r"[\d_.,-]+", "*": f"{character}+", ":": "(:|%3A)"}[piece]
        # In a link, every other character is percent-encoded.
        return re.sub(r"[^\x21-\x7e]+", r"(%\\w\\w)+", escape(piece))

    names = ("".join(map(translate, re.split(r"([N*:])", name))) for name in part.split("|"))
    return f"({'|'.join(names)})" if "|" in part else next(names)
