"""Rank a stored job afresh when its scheduler, topic, language or constants have changed."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

import msgspec

from scrapy_frontiers.model.nodes import OPEN, ROOT, Node, PageRecord
from scrapy_frontiers.model.pages import Link, Page

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.relevance.assessor import Assessor
    from scrapy_frontiers.strategies.algorithm import Algorithm

logger = logging.getLogger(__name__)

_CONSTANTS = ("pagerank_", "fish_", "shark_", "parent_", "astar_", "adaptive_", "relevance_")
_OF_RELEVANCE = "FRONTIER_TOPIC", "FRONTIER_GOAL", "FRONTIER_SCORER"
_OF_TEXT = "FRONTIER_LANGUAGE", "FRONTIER_SEMANTIC_MODEL"


def rerank_if_changed(frontier: Frontier, assessor: Assessor) -> None:
    now = ranking_of(frontier.ranker.strategy, frontier.config)
    before = frontier.metadata.get("ranking")
    changed = differences(before, now).keys() if before else {*_OF_RELEVANCE}
    if changed and frontier.nodes.counts.total():
        logger.info("This job was ranked in another way. Ranking it afresh.")
        _Replay(
            frontier, assessor, is_same_topic=changed.isdisjoint(_OF_RELEVANCE + _OF_TEXT)
        ).run()
    frontier.metadata.set("ranking", now)


def ranking_of(strategy: Algorithm, config: Config) -> bytes:
    """All that the stored values and scores depend on."""
    constants = {name: value for name, value in vars(config).items() if name.startswith(_CONSTANTS)}
    constants["language"] = config.language
    if str(config.scorer).lower() == "semantic":
        constants["semantic_model"] = config.semantic_model
    cls = strategy.source
    return msgspec.json.encode(
        {
            "strategy": [f"{cls.__module__}.{cls.__name__}", *cls.merges],
            "constants": constants,
            "relevance": [dict(config.topic), list(config.goal), str(config.scorer)],
        }
    )


def differences(stored: bytes, own: bytes) -> dict[str, tuple[object, object]]:
    """Both values of each setting that differs. A job from an older release names fewer."""
    theirs, mine = _by_setting(stored), _by_setting(own)
    return {s: (theirs[s], value) for s, value in mine.items() if theirs.get(s, value) != value}


def _by_setting(packed: bytes) -> dict[str, Any]:
    ranking = msgspec.json.decode(packed)
    strategy, *merges = ranking["strategy"]
    return {
        "SCHEDULER's strategy": strategy.removeprefix("scrapy_frontiers.strategies."),
        "strategy's merges": merges,
        **dict(zip(_OF_RELEVANCE, ranking["relevance"], strict=True)),
        **{f"FRONTIER_{name.upper()}": value for name, value in ranking["constants"].items()},
    }


class _Replay:
    """Shows the strategy the stored pages again. Their text is not kept, so URLs stand in."""

    def __init__(self, frontier: Frontier, assessor: Assessor, *, is_same_topic: bool) -> None:
        self._nodes, self._graph, self._ranker = frontier.nodes, frontier.graph, frontier.ranker
        self._assessor = assessor
        self._is_same_topic = is_same_topic

    def run(self) -> None:
        ranker = self._ranker
        for nodes in ranker.all_nodes():
            for node in nodes:
                node.values = ranker.seed if node.flags & ROOT else ()
            self._nodes.update(nodes, [0.0] * len(nodes))
        for pages in self._graph.scan():
            for record in pages:
                self._replay(record)
        for nodes in self._nodes.scan(OPEN):
            # No stored page links to these: they were taken over, or bypass the filter.
            if orphans := [node for node in nodes if not node.values]:
                self._offer(Page("", values=ranker.seed), orphans)
            for node in orphans:
                node.values = node.values or ranker.seed
            self._nodes.update(nodes, ranker.scores(nodes))

    def _replay(self, record: PageRecord) -> None:
        ranker = self._ranker
        keys = record.link_keys
        nodes = self._nodes.get([record.key, *keys])
        node = nodes[record.key]
        node.values = record.values = node.values or ranker.seed
        targets = [nodes[key] for key in keys if key in nodes]
        if record.redirected:
            for target in targets:
                ranker.merge(target, node.values)
            node.values = ranker.repeatable_part(node.values)
        else:
            page = Page(node.url, depth=node.depth, values=node.values, items=record.new_items)
            page.reward = record.reward
            self._offer(page, targets, record.relevance if self._is_same_topic else None)
            ranker.merge_own_offer(node, page)
            record.relevance, record.features = page.relevance, record.features or node.features
        self._nodes.update(list(nodes.values()), [0.0] * len(nodes))
        self._graph.add(record)

    def _offer(self, page: Page, targets: Sequence[Node], relevance: float | None = None) -> None:
        page.links = [
            Link(node.url, index, page_key=node.page) for index, node in enumerate(targets)
        ]
        self._assessor.assess(page)
        if relevance is not None:
            page.relevance = relevance
        for target, link, offer in zip(targets, page.links, self._ranker.offers(page), strict=True):
            if offer is not None:
                self._ranker.accept(target, offer, page, link)
