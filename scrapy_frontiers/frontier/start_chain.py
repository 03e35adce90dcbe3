"""``FRONTIER_START_CHAIN``: the first steps of a crawl, such as a login."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.nodes import CHAIN, Node, State
from scrapy_frontiers.model.private import is_login_form

if TYPE_CHECKING:
    from scrapy import Request


class StartChain:
    """In a resumed job these steps run again, and the stored queue waits for them."""

    def __init__(self, steps: int, *, resumed: bool) -> None:
        self._steps = steps
        self._repeats = resumed and steps > 0
        self._is_starting = self._repeats
        self._begun: set[int] = set()
        self._unfinished: set[int] = set()
        #: Pages that run again whatever their depth, and those whose links all do.
        self._way: set[int] = set()
        self._forms: set[int] = set()
        #: The steps that had been done before.
        self.repeated: set[int] = set()
        #: The queue waits for credentials that are yet to come.
        self.is_waiting = False

    @property
    def is_running(self) -> bool:
        return self._is_starting or bool(self._unfinished)

    @property
    def holds_queue(self) -> bool:
        return self.is_waiting or self.is_running

    def repeat(self) -> None:
        """The caller queues the start requests again."""
        self._repeats = True
        self._begun.clear()

    def retrace(self, way: set[int], forms: set[int]) -> None:
        self._way, self._forms = way, forms
        self._repeats = self._is_starting = True

    def must_rerun(self, key: int, parent: Node | None, *, steps: int = 1) -> bool:
        """Whether a request must run although it has been seen.

        A redirect does not count as a step.
        """
        if not self._repeats or key in self._begun:
            return False
        if parent is None:
            return self._steps > 0 or key in self._way
        is_on_way = key in self._way or parent.key in self._forms or not steps
        return parent.key in self._begun and (is_on_way or parent.depth + steps < self._steps)

    def is_secret(self, node: Node, request: Request) -> bool:
        """A password stays off the disk. After a kill, its form is read again for a new token."""
        return request.method != "GET" and (node.depth < self._steps or is_login_form(request))

    def begin(self, node: Node, earlier: Node | None, request: Request) -> None:
        node.state, node.flags = State.LEASED, node.flags | CHAIN
        self._begun.add(node.key)
        self._unfinished.add(node.key)
        if earlier.state is State.DONE if earlier else request.method != "GET":
            self.repeated.add(node.key)

    def end(self, node: Node) -> None:
        self._unfinished.discard(node.key)

    def end_seeds(self) -> None:
        self._is_starting = False
