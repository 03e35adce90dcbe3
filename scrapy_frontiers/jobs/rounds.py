"""A finished job asks for its ``dont_filter`` start requests again, as under Scrapy's scheduler."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.backend import BATCH
from scrapy_frontiers.model.nodes import FINISHED, IN_FLIGHT, INJECTED, UNFILTERED, State

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context

logger = logging.getLogger(__name__)


def begin_round_if_finished(context: Context) -> None:
    nodes, backend = context.frontier.nodes, context.frontier.backend
    is_busy = len(context.frontier) or any(nodes.counts[state] for state in IN_FLIGHT)
    if is_busy or not any(nodes.counts[state] for state in FINISHED):
        return
    logger.warning(
        "The job in %s has already finished, so only start requests that are new or have "
        "dont_filter will run, and the new pages that they lead to. To start again, run "
        "scrapy frontier reset.",
        context.config.job_folder or context.config.redis_name(context.spider.name),
    )
    # Such a request's redirect inherits dont_filter, and its links may have it too.
    children: dict[int | None, list[int]] = {}
    for batch in nodes.scan(FINISHED):
        for node in batch:
            if node.flags & UNFILTERED and not node.flags & INJECTED:
                children.setdefault(node.parent, []).append(node.key)
    keys = children.pop(None, [])
    for key in keys:
        keys += children.pop(key, [])
    for start in range(0, len(keys), BATCH):
        for node in nodes.get(keys[start : start + BATCH]).values():
            nodes.move(node, State.DROPPED, node.score)  # so that it runs if it is yielded
        if backend.shared:  # keeps the batch small
            backend.commit()
