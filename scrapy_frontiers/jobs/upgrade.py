"""Bring a job folder or a job on Redis from an earlier release up to date."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.engine.components import has_default_callback
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.frontier.backend import FORMAT, Backend
from scrapy_frontiers.frontier.budget import Off
from scrapy_frontiers.jobs.about import read_about
from scrapy_frontiers.strategies.traversal import ChangeFilter

if TYPE_CHECKING:
    from scrapy import Spider

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.strategies.algorithm import Algorithm

_HOSTS_TRIED, _REQUESTS_TRIED = 50, 200
_LOST = "pages to run again"


def upgrade_job(backend: Backend) -> None:
    """Call it before anything is written to the job. Several workers may do so at once."""
    if backend.format == FORMAT:
        return
    # In format 1, a host that was paused or blocked was also counted as retired.
    metadata = backend.metadata
    for host in Off.PAUSED.hosts(metadata) | Off.BLOCKED.hosts(metadata):
        metadata.set_counter(Off.RETIRED.value, host, 0)
    # It listed the pages whose items a feed or a pipeline had lost.
    lists = filter(None, [metadata.get("lost"), *metadata.scan("lost/")])
    if lost := [key for keys in lists for key in msgpack.decode(keys)]:
        metadata.set(_LOST, msgpack.encode(lost))
    backend.mark_upgraded()
    backend.commit()


def strategy_of_job(backend: Backend, strategy: Algorithm) -> Algorithm:
    """The change filter keeps a job's order, since Redis cannot give its pages other values."""
    stored = backend.metadata.get("ranking") or b""
    was_breadth_first = strategy.revisits and b"strategies.traversal.ChangeFilter" in stored
    return ChangeFilter(strategy.config) if was_breadth_first else strategy


def queue_lost_pages(frontier: Frontier) -> None:
    if lost := frontier.metadata.get(_LOST):
        for key in msgpack.decode(lost):
            frontier.run_again(key)
        frontier.metadata.delete(_LOST)


def why_not_restorable(backend: Backend, spider: Spider) -> UnrestorableError | None:
    """A job from before owners were stored goes to the first spider that can run it."""
    if read_about(backend.metadata).spider == spider.name:
        return None
    nodes = backend.nodes
    for host in islice(nodes.queue_sizes(), _HOSTS_TRIED):
        for node in nodes.best(host, _REQUESTS_TRIED):
            try:
                callback = nodes.request(node).callback
            except UnrestorableError as error:
                return error
            if callback is None and not has_default_callback(spider):
                return UnrestorableError(node.url, TypeError("the spider has no parse"))
    return None
