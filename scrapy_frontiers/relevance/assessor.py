"""Fill in the relevance of pages and links, with the scorer that the settings name."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy_frontiers.components import load_subclass
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.parsing import is_url
from scrapy_frontiers.relevance.goals import fetch_goal, read_goal
from scrapy_frontiers.relevance.lexical import LexicalScorer
from scrapy_frontiers.relevance.scorer import Scorer, Topic

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from scrapy import Request
    from scrapy.http import Response

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.pages import Page

logger = logging.getLogger(__name__)


class Assessor:
    def __init__(self, config: Config, *, score_links: bool) -> None:
        self._terms = config.topic
        self._score_links = score_links
        self._goal_urls = [source for source in config.goal if is_url(source)]
        self._goals = [read_goal(source) for source in config.goal if not is_url(source)]
        self._scorer = _scorer_class(config)(config) if config.has_scorer else None
        self._is_prepared = False
        self.errors = 0
        self.blocking = self._scorer is not None and self._scorer.blocking

    async def fetch_goals(self, download: Callable[[Request], Awaitable[Response]]) -> None:
        for url in self._goal_urls:
            self.add_goal(await fetch_goal(url, download))
        self._prepare()

    def add_goal(self, goal: Page) -> None:
        self._goals.append(goal)
        self._is_prepared = False

    def read(self, page: Page) -> None:
        """Take from the parsed tree all that ``assess`` needs: lxml must stay in one thread."""
        with suppress(Exception):  # assess meets the same error, and reports it
            _ = page.text, page.title, page.document.language
            if self._score_links:
                _ = [(link.anchor, link.context) for link in page.links if link.is_open]

    def assess(self, page: Page) -> None:
        if self._scorer is None:
            page.relevance = float(page.items > 0) if page.reward is None else page.reward
            return
        try:
            self._prepare()
            self._score(self._scorer, page)
        except Exception:
            self.errors += 1
            if self.errors == 1:
                logger.exception(
                    "%s failed to score %s. Its links are still followed. "
                    "Further errors are only counted.",
                    type(self._scorer).__name__,
                    page.url,
                )

    def _score(self, scorer: Scorer, page: Page) -> None:
        page.relevance = _clamp(scorer.score_page(page))
        if self._score_links and (links := [link for link in page.links if link.is_open]):
            scores = scorer.score_links(page, links)
            for link, (anchor, context) in zip(links, scores, strict=True):
                link.anchor_relevance, link.context_relevance = _clamp(anchor), _clamp(context)

    def _prepare(self) -> None:
        if self._scorer is not None and not self._is_prepared:
            self._scorer.prepare(Topic(self._terms, self._goals))
            self._is_prepared = True


def _clamp(score: float) -> float:
    return min(float(score), 1.0) if score > 0 else 0.0


def _scorer_class(config: Config) -> type[Scorer]:
    name = str(config.scorer).lower()
    if name == "lexical":
        return LexicalScorer
    if name == "semantic":
        if not (config.topic or config.goal):
            raise SettingError("FRONTIER_SCORER=semantic needs FRONTIER_TOPIC or FRONTIER_GOAL.")
        from scrapy_frontiers.relevance.semantic import SemanticScorer

        return SemanticScorer
    return load_subclass("FRONTIER_SCORER", config.scorer, Scorer, "'lexical', 'semantic' or ")
