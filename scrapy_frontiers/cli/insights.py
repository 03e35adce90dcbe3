"""The features of links that adaptive A* has learned to favour and to avoid."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.ranking import Ranker
from scrapy_frontiers.learning.features import labels
from scrapy_frontiers.model.redaction import redact
from scrapy_frontiers.strategies.adaptive import AdaptiveAStar

if TYPE_CHECKING:
    from scrapy_frontiers.cli.compare import Comparison
    from scrapy_frontiers.cli.jobs import StoredJob

_LEAST_USES = 4


def feature_weights(job: StoredJob, comparison: Comparison | None) -> dict[str, float]:
    """From the job's own model, rebuilt from its pages, or else from the one of a replay."""
    if job.about.strategy == AdaptiveAStar.__name__:
        strategy = AdaptiveAStar(config := replace(job.config, model=None, min_score=None))
        Ranker(strategy, job.backend, config).recall()
    elif comparison is not None:
        replayed = comparison.runs["AdaptiveAStar"].strategy
        assert isinstance(replayed, AdaptiveAStar)
        strategy = replayed
    else:
        return {}
    pages, names = strategy.model.experience.pages, {}
    if comparison is None:  # the tokens are hashes, and only URLs are left to name them by
        for node in job.backend.nodes.get([page.key for page in pages]).values():
            names.update(labels(redact(node.url), "", "", ()))
    else:
        corpus = comparison.corpus
        parents = {page.key: page.page for page in pages}
        for page in pages:
            parent = corpus.pages.get(parents.get(page.parent or 0, 0))
            if parent is not None and (link := parent.links.get(page.page)) is not None:
                path = link.document.path(link.url)
                names.update(labels(redact(link.url), link.anchor, link.callback, path))
    weights = strategy.model.token_weights(_LEAST_USES)
    return {names[slot]: weight for slot, weight in weights.items() if slot in names}
