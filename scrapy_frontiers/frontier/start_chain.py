"""``FRONTIER_START_CHAIN``: the first steps of a crawl, such as a login."""

from __future__ import annotations

from scrapy_frontiers.model.nodes import CHAIN, Node, State


class StartChain:
    """In a resumed job these steps run again, and the stored queue waits for them."""

    def __init__(self, steps: int, *, resumed: bool) -> None:
        self._steps = steps
        self._repeats = resumed and steps > 0
        self._is_starting = self._repeats
        self._begun: set[int] = set()
        self._unfinished: set[int] = set()

    @property
    def holds_queue(self) -> bool:
        return self._is_starting or bool(self._unfinished)

    def must_rerun(self, key: int, parent: Node | None, *, steps: int = 1) -> bool:
        """Whether a request must run although it has been seen.

        A redirect does not count as a step.
        """
        if not self._repeats or key in self._begun:
            return False
        return parent is None or (parent.key in self._begun and parent.depth + steps < self._steps)

    def is_secret(self, node: Node, method: str) -> bool:
        """A form in the chain may hold a password, which should stay off the disk."""
        return node.depth < self._steps and method != "GET"

    def begin(self, node: Node) -> None:
        node.state, node.flags = State.LEASED, node.flags | CHAIN
        self._begun.add(node.key)
        self._unfinished.add(node.key)

    def end(self, node: Node) -> None:
        self._unfinished.discard(node.key)

    def end_seeds(self) -> None:
        self._is_starting = False
