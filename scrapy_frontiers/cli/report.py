"""``report``: one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import math
from collections import Counter
from importlib.resources import files
from itertools import compress, count
from typing import TYPE_CHECKING, Any

from scrapy_frontiers.cli.charts import Curve, bars, curves, escaped, steps
from scrapy_frontiers.cli.compare import STOCK, Comparison
from scrapy_frontiers.cli.insights import feature_weights
from scrapy_frontiers.cli.patterns import advice, patterns
from scrapy_frontiers.cli.status import status, totals_under
from scrapy_frontiers.cli.terminal import each, heading, short_headings
from scrapy_frontiers.cli.views import coverage_text, savings_text
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.site_stats.coverage import counts_items

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob

_ROWS = 8
_PATTERNS = 15
_LEAST_WEIGHT = 0.02


def report(job: StoredJob, topic: str | None) -> str:
    facts = status(job)
    comparison, excuse = None, "To compare the algorithms, crawl with FRONTIER_RECORD=True."
    try:
        comparison = Comparison(job, topic, None) if job.config.record or topic else None
    except FrontierError as error:
        if topic:
            raise
        excuse = str(error)
    figures = "".join(
        f"<div><dt>{heading(name)}</dt><dd>{escaped(facts[name])}</dd></div>"
        for name in ("items", "done", "pending", "failed", "dropped", "relevant", "precision")
    )
    sections = [
        _this_crawl(job, facts),
        _patterns(patterns(job, _PATTERNS)),
        _algorithms(comparison) if comparison else _section("Algorithms", excuse, kind="wide"),
        *_shape(job),
        _counts(
            "Traps and duplicates",
            "Requests dropped, by rule.",
            _drops(job) or totals_under(job, "dropped/"),
            "No request was dropped.",
        ),
        _counts(
            "Item changes",
            "Items that revisits found new, changed or removed, in all runs.",
            totals_under(job, "item_changes/"),
            "There are none. They take revisits and FRONTIER_ITEM_KEY.",
        ),
        _counts(
            "Page changes",
            f"What revisits found, in all runs. {savings_text(facts)}".strip(),
            totals_under(job, "changes/"),
            "No page has been revisited.",
        ),
        *_model(feature_weights(job, comparison)),
    ]
    title, style = escaped(facts["spider"]), files(__package__).joinpath("report.css").read_text()
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>Crawl report: {title}</title><style>{style}</style>"
        f"<h1>Crawl report: {title}</h1>"
        f"<p>“{escaped(job.name)}”, ordered by {escaped(facts['strategy'])}.</p>"
        f"<dl>{figures}</dl><main>{''.join(sections)}</main></html>\n"
    )


def _section(title: str, text: str, body: str = "", kind: str = "narrow") -> str:
    return f'<section class="{kind}"><h2>{title}</h2><p>{escaped(text)}</p>{body}</section>'


def _counts(title: str, text: str, counts: dict[str, int], if_empty: str) -> str:
    return _section(title, text, bars(counts)) if counts else _section(title, if_empty)


def _drops(job: StoredJob) -> dict[str, int]:
    """Each URL counts once here. The totals, which older jobs have too, count each link."""
    drops = (Counter(counts.dropped) for _, counts in job.site_stats.pattern_counts())
    return dict(sum(drops, Counter[str]()).most_common())


def _this_crawl(job: StoredJob, facts: dict[str, Any]) -> str:
    site_stats, backend, noun = job.site_stats, job.backend, "relevant pages"
    if counts_items(site_stats, has_topic=job.config.has_scorer):
        curve, noun = site_stats.item_curve, "items"
    else:
        curve = site_stats.relevant_curve
    points = [(0, 0), *((point.requests, point.found) for point in [*curve.points, curve.now])]
    if 2 * curve.now.requests < backend.nodes.counts[State.DONE] and not curve.now.found:
        # A job of an earlier release has only its link graph.
        pages = each(backend.graph.scan(), "Pages", backend.nodes.counts[State.DONE])
        hits = [page.is_relevant(job.config.relevance_threshold) for page in pages]
        points, noun = steps([*compress(count(1), hits)], len(hits)), "relevant pages"
    requests, found = points[-1]
    last = next(made for made, so_far in points if so_far == found)
    text = f"{requests:,} requests brought {found:,} {noun}."
    if found and last < 0.95 * requests:
        text += f" About {requests - last:,} of the requests came after the last of them."
    if (coverage := facts["coverage"]) is not None:
        text += f" Coverage: {coverage_text(facts)}."
    remaining = coverage["remaining"] if coverage else 0
    line = Curve("This crawl", "var(--c0)", points)
    chart = curves([line], noun.capitalize(), found + remaining if remaining else 0)
    return _section("The whole crawl", text, f'<div class="scroll">{chart}</div>', "wide")


def _patterns(table: dict[str, Any]) -> str:
    if not (rows := table["patterns"]):
        return ""
    names = ["pattern", *(name for name in rows[0] if name not in ("pattern", "example"))]
    cells = "<tr>" + "".join(f"<th>{heading(name)}" for name in names)
    for row in rows:
        cells += f'<tr><td class="text">{escaped(row["pattern"])}'
        cells += f"<small>{escaped(row['example'] or '')}</small>"
        cells += "".join(f"<td>{escaped(row[name])}" for name in names[1:])
    line = f"<pre>{escaped(table['deny_line'])}</pre>" if table["deny_line"] else ""
    body = f'<div class="scroll"><table>{cells}</table></div><p>{escaped(advice(table))}</p>{line}'
    text = (
        f"The {len(rows)} that took the most requests, of {len(rows) + table['more_patterns']:,}."
    )
    return _section("URL patterns", text, body, "wide")


def _algorithms(comparison: Comparison) -> str:
    names, corpus = list(comparison.runs), comparison.corpus
    colours = {name: f"var(--c{place})" for place, name in enumerate(names)} | {STOCK: "var(--ink)"}
    lines = [Curve(name, colours[name], steps(comparison.runs[name].found_at)) for name in names]
    chart = curves(lines, "Targets")
    rows = list(map(short_headings, comparison.rows()))
    table = "<tr>" + "".join(f"<th>{heading(name)}" for name in rows[0])
    for row in rows:
        name, *figures = row.values()
        table += f'<tr><td><i style="background:{colours[name]}"></i>{escaped(name)}'
        table += "".join(f"<td>{escaped(figure)}" for figure in figures)
    warnings = "".join(f'<p class="warning">{escaped(text)}</p>' for text in comparison.warnings())
    code = "\n".join(map(escaped, comparison.settings_lines()))
    text = (
        f"Each algorithm, replayed until it had 95% of the {len(corpus.targets):,} "
        f"{corpus.description}. Precision, acquisition rate and recall are those after "
        f"{comparison.budget:,} requests."
    )
    body = f'{warnings}<div class="scroll">{chart}<table>{table}</table></div><pre>{code}</pre>'
    return _section("Algorithms", text, body, "wide")


def _shape(job: StoredJob) -> list[str]:
    hosts, depths, backend = Counter[str](), Counter[int](), job.backend
    for node in each(backend.nodes.scan({State.DONE}), "Hosts", backend.nodes.counts[State.DONE]):
        if node.url:
            hosts[node.host] += 1
            depths[node.depth] += 1
    width = math.ceil((max(depths, default=0) + 1) / _ROWS)
    bins = Counter[str]()
    for depth in sorted(depths):
        low = depth - depth % width
        bins[f"{low:,} to {low + width - 1:,}" if width > 1 else str(low)] += depths[depth]
    text = (
        f"Pages done on the largest of {len(hosts):,} hosts."
        if len(hosts) > _ROWS
        else "Pages done."
    )
    return [
        _counts("Hosts", text, dict(hosts.most_common(_ROWS)), "No page is done yet."),
        _counts("Depth", "Pages done, by links from a start page.", bins, "No page is done yet."),
    ]


def _model(weights: dict[str, float]) -> list[str]:
    sections = []
    for title, sign, colour in ("favours", 1, "var(--good)"), ("avoids", -1, "var(--bad)"):
        ranked = sorted(weights.items(), key=lambda entry: -sign * entry[1])[:_ROWS]
        best = {name: round(weight, 2) for name, weight in ranked if sign * weight > _LEAST_WEIGHT}
        text = "Features of links, with the weights that adaptive A* has learned."
        if not best:
            text = "Nothing has been learned. That takes adaptive A*, or a recording, and targets."
        sections.append(_section(f"The model {title}", text, bars(best, colour) if best else ""))
    return sections
