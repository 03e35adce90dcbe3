"""``report``: one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import math
from collections import Counter
from itertools import compress, count
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from scrapy_frontiers.cli.charts import Plot, Points, steps
from scrapy_frontiers.cli.compare import STOCK, Comparison
from scrapy_frontiers.cli.insights import feature_weights
from scrapy_frontiers.cli.patterns import advice, patterns
from scrapy_frontiers.cli.status import status, totals_under
from scrapy_frontiers.cli.terminal import as_text, each, heading, short_headings
from scrapy_frontiers.cli.views import coverage_text, savings_text
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.model.redaction import redact
from scrapy_frontiers.site_stats.coverage import counts_items

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob

_ROWS = 8
_PATTERNS = 15
_LEAST_WEIGHT = 0.02

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    # Each value shows as in the terminal: 1,234 for a number, and no control characters.
    finalize=lambda value: value if hasattr(value, "__html__") else redact(as_text(value)),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(
    advice=advice,
    coverage_text=coverage_text,
    heading=heading,
    savings_text=savings_text,
    short_headings=short_headings,
)


def report(job: StoredJob, topic: str | None) -> str:
    facts = status(job)
    comparison, excuse = None, ""
    try:
        comparison = Comparison(job, topic, None) if job.config.record or topic else None
    except FrontierError as error:
        if topic:
            raise
        excuse = str(error)
    runs = comparison.runs if comparison else {}
    weights = feature_weights(job, comparison)
    return _TEMPLATES.get_template("report.html").render(
        job_name=job.name,
        facts=facts,
        crawl=_whole_crawl(job, facts["coverage"]),
        table=patterns(job, _PATTERNS),
        comparison=comparison,
        excuse=excuse,
        replays=Plot({name: steps(run.found_at) for name, run in runs.items()}) if runs else None,
        colours={name: f"c{place}" for place, name in enumerate(runs)} | {STOCK: "ink"},
        **_shape(job),
        drops=_drops(job) or totals_under(job, "dropped/"),
        item_changes=totals_under(job, "item_changes/"),
        page_changes=totals_under(job, "changes/"),
        favoured=_strongest(weights, 1),
        avoided=_strongest(weights, -1),
    )


def _drops(job: StoredJob) -> dict[str, int]:
    """Each URL counts once here. The totals, which older jobs have too, count each link."""
    drops = (Counter(counts.dropped) for _, counts in job.site_stats.pattern_counts())
    return dict(sum(drops, Counter[str]()).most_common())


def _whole_crawl(job: StoredJob, coverage: dict[str, Any] | None) -> dict[str, Any]:
    points, noun = _curve(job)
    requests, found = points[-1]
    last = next(made for made, so_far in points if so_far == found)
    remaining = coverage["remaining"] if coverage else 0
    plot = Plot({"This crawl": points}, found + remaining if remaining else 0)
    return {"requests": requests, "found": found, "noun": noun, "last": last, "plot": plot}


def _curve(job: StoredJob) -> tuple[Points, str]:
    """The points, and what they count."""
    site_stats, done = job.site_stats, job.backend.nodes.counts[State.DONE]
    has_items = counts_items(site_stats, has_topic=job.config.has_scorer)
    curve = site_stats.curves.items if has_items else site_stats.curves.relevant_pages
    if 2 * curve.now.requests < done and not curve.now.found:
        # A job of an earlier release has only its link graph.
        pages = each(job.backend.graph.scan(), "Pages", done)
        hits = [page.is_relevant(job.config.relevance_threshold) for page in pages]
        return steps([*compress(count(1), hits)], len(hits)), "relevant pages"
    points = [(0, 0), *((point.requests, point.found) for point in [*curve.points, curve.now])]
    return points, "items" if has_items else "relevant pages"


def _shape(job: StoredJob) -> dict[str, Any]:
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
    return {"hosts": dict(hosts.most_common(_ROWS)), "host_count": len(hosts), "depths": bins}


def _strongest(weights: dict[str, float], sign: int) -> dict[str, float]:
    ranked = sorted(weights.items(), key=lambda entry: -sign * entry[1])[:_ROWS]
    return {name: round(weight, 2) for name, weight in ranked if sign * weight > _LEAST_WEIGHT}
