"""A finished job holds no credentials. For ``retry`` and ``add``, it fetches them again."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.model.nodes import UNSTORED, Node, State

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.frontier.backend import Nodes
    from scrapy_frontiers.frontier.frontier import Frontier

_NAME = "credentials from"
#: With more pages than this, only those of the hosts that have requests are fetched.
_FEW = 20
_LONGEST_WAY = 20


def remember_sources(frontier: Frontier, keys: set[int]) -> None:
    """These pages have given the round's cookies and tokens."""
    earlier = frontier.nodes.get(_stored(frontier))
    hosts = {node.host for node in frontier.nodes.get(keys).values()}
    keys = keys | {key for key, node in earlier.items() if node.host not in hosts}
    if keys:
        frontier.metadata.set(_NAME, msgpack.encode(sorted(keys)))


def retrace(frontier: Frontier) -> None:
    """Have the way from the start requests to those pages run again, before the queue."""
    hosts, sources = frontier.nodes.queue_sizes(), frontier.nodes.get(_stored(frontier)).values()
    steps = _ways(frontier.nodes, (n for n in sources if len(sources) <= _FEW or n.host in hosts))
    # A form is posted with a new token, and so under another key.
    forms = {n.parent for n in steps.values() if n.parent is not None and _is_post(frontier, n)}
    if steps:
        frontier.chain.retrace(set(steps), forms)


def needed_pages(frontier: Frontier) -> set[int]:
    """The keys of the pages that gave the last round its credentials, or led to those."""
    return set(_ways(frontier.nodes, frontier.nodes.get(_stored(frontier)).values()))


def _ways(nodes: Nodes, sources: Iterable[Node]) -> dict[int, Node]:
    steps: dict[int, Node] = {}
    for source in sources:
        node: Node | None = source
        for _ in range(_LONGEST_WAY):
            if node is None or node.key in steps or node.state not in (State.DONE, State.STALE):
                break
            steps[node.key] = node
            node = None if node.parent is None else nodes.find(node.parent)
    return steps


def _is_post(frontier: Frontier, node: Node) -> bool:
    with suppress(UnrestorableError):
        return bool(node.flags & UNSTORED) or frontier.nodes.request(node).method != "GET"
    return False


def _stored(frontier: Frontier) -> list[int]:
    stored = frontier.metadata.get(_NAME)
    return msgpack.decode(stored, type=list[int]) if stored else []
