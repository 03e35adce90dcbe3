"""What the spider does about a refusal, such as logging in. No test or wait holds that back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.nodes import FIRST, IN_FLIGHT, QUEUED, UNFILTERED, State

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

#: A remedy has at most so many requests at each step, and so many steps.
_WIDEST, _LONGEST = 2, 4


class Remedies:
    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        #: By host and by key, the requests that are under way, and the step of each.
        self._open: dict[str, dict[int, int]] = {}

    def __contains__(self, host: str) -> bool:
        return bool(self._open.get(host))

    def note(self, visit: Visit, *, is_refusal: bool) -> None:
        """The spider is through with the page, which may itself be a step of a remedy."""
        host = visit.node.host
        step = self._open[host].pop(visit.node.key, 0) if host in self._open else 0
        if (is_refusal or step) and step < _LONGEST and (links := _links(visit)):
            self._open.setdefault(host, {}).update({link.key: step + 1 for link in links})

    def redirected(self, visit: Visit, key: int) -> None:
        if step := self._open.get(visit.node.host, {}).pop(visit.node.key, 0):
            self._open[visit.node.host][key] = step

    def hasten(self) -> None:
        """Put the queued ones first. Forget those that were dropped, or run by another worker."""
        for host, steps in list(self._open.items()):
            nodes = self._frontier.nodes.get(list(steps))
            for key in list(steps):
                if (node := nodes.get(key)) is None or node.state not in QUEUED | IN_FLIGHT:
                    del steps[key]
                elif node.state is State.PENDING and not node.flags & FIRST:
                    self._frontier.bring_forward(node)
            if not steps:
                del self._open[host]


def is_deliberate(visit: Visit) -> bool:
    """Whether the spider has answered the page with a form, or with a request that it insists on.

    It then sees to the page itself.
    """
    return any(
        link.flags & UNFILTERED or (link.request is not None and link.request.method != "GET")
        for link in _links(visit)
    )


def _links(visit: Visit) -> list[DiscoveredLink]:
    """Asking for the same page again mends nothing."""
    if visit.items or len(visit.unranked) > _WIDEST:
        return []
    return [link for link in visit.unranked if link.page_key != visit.node.page]
