"""``why``: what became of one URL."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from scrapy import Request

from scrapy_frontiers.cli.terminal import each
from scrapy_frontiers.config import BUDGETS
from scrapy_frontiers.frontier.filters import is_filtered
from scrapy_frontiers.frontier.head import true_score
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.model.nodes import Node, State
from scrapy_frontiers.strategies import adaptive, traversal
from scrapy_frontiers.strategies.algorithm import Algorithm
from scrapy_frontiers.strategies.bundled import BUNDLED

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob

_STATES = {State.LEASED: "in flight", State.WAITING: "in flight", State.STALE: "pending"}
_UNKNOWN = (
    "No page fetched so far has led to it, or Scrapy dropped the link before the scheduler "
    "saw it: see allowed_domains and URLLENGTH_LIMIT."
)


def why(job: StoredJob, url: str) -> dict[str, Any]:
    nodes = find(job, url)
    # A start page that is also linked to has two nodes.
    node = min(nodes, key=lambda node: (node.state is not State.DONE, node.depth), default=None)
    if node is None:
        rule = job.filter.rule_against(url)
        answer = {"url": url, "state": "dropped" if rule else "unknown"}
        return answer | (_rule(rule) if rule else {"reason": _UNKNOWN})
    if is_filtered(node):  # it was never scored
        return {"url": node.url, "state": "dropped"} | _rule(Reason.unpack(node.reason).drop)
    state = _STATES.get(node.state, node.state.name.lower())
    if state == "in flight" and not job.workers():
        state = "pending"
    facts: dict[str, Any] = {"url": node.url, "state": state}
    if node.state is not State.PENDING and node.reason:
        reason = Reason.unpack(node.reason)
        facts |= {"reason": str(reason)} | _rule(reason.drop)
    elif state == "pending" and (budget := _budget(job)):
        facts |= {"reason": "A budget may end the run before its turn.", "setting": budget}
    if node.due is not None and node.state is not State.PENDING:
        facts["due"] = datetime.fromtimestamp(min(node.due, 1e11)).isoformat(" ", "seconds")
    if (page := job.backend.graph.get(node.key)) is not None and page.redirected:
        facts["redirected_to"] = next(
            (n.url for n in job.backend.nodes.get(page.link_keys).values()), None
        )
    elif page is not None:
        facts |= {"items": page.new_items, "relevance": page.relevance}
    facts |= {"priority": node.priority, "score": true_score(node.score)}
    return facts | {"score_parts": _parts(job, node), "path": _path(job, node)}


def find(job: StoredJob, url: str) -> list[Node]:
    """Looks through the whole job if it must, as for a POST or a ``dont_filter`` link."""
    page, backend = job.page_key(Request(url)), job.backend
    nodes = list(backend.nodes.get([page, backend.placement.derived_key(page, 0, 0)]).values())
    if not nodes:
        everything = each(backend.nodes.scan(set(State)), "Searching", backend.nodes.counts.total())
        nodes = [node for node in everything if node.page == page or node.url == url]
    return [replace(node, url=node.url or url) for node in nodes]


def _rule(drop: Drop | None) -> dict[str, str]:
    return {"rule": drop.value, "setting": drop.setting} if drop else {}


def _budget(job: StoredJob) -> str:
    return ", ".join(f"FRONTIER_{name.upper()}" for name in BUDGETS if getattr(job.config, name))


def _parts(job: StoredJob, node: Node) -> dict[str, float]:
    has_one_value = len(job.about.seed) == 1
    change_filter = traversal.ChangeFilter if has_one_value else adaptive.ChangeFilter
    named = (
        cls for cls in (*BUNDLED.values(), change_filter) if cls.__name__ == job.about.strategy
    )
    strategy = next(named, Algorithm)(replace(job.config, model=None))
    is_root = node.parent is None
    return (
        strategy.explain(node.values, true_score(node.score)) if node.values and not is_root else {}
    )


def _path(job: StoredJob, node: Node) -> list[str]:
    path, step = {}, node
    while step.key not in path:  # a later pass may have given a parent a new parent
        path[step.key] = step.url
        if step.parent is not None:
            step = job.backend.nodes.get([step.parent]).get(step.parent, step)
    return list(path.values())[::-1]
