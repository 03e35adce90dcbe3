"""One page's part in a pass: which of its links to known pages are followed, and when."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.changes.detection import Verdict
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.model.hooks import Action, Decision, PageHandler
from scrapy_frontiers.model.nodes import (
    CONFIRMED,
    FIRST,
    REVISIT,
    Node,
    State,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.changes.page_changes import PageChanges
    from scrapy_frontiers.changes.passes import Passes
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit


class StoredLinks(CrawlPart, PageHandler):
    def __init__(self, passes: Passes, page: PageChanges) -> None:
        super().__init__(passes.context)
        self._passes, self._page, self._nodes = passes, page, self.frontier.nodes

    def sending(self, visit: Visit) -> None:
        """Have the spider see a page that was out of the last pass, since its links are lost."""
        check = self._page.check
        was_away = check.before.last_pass != self._passes.number - 1
        was_read = check.before.checksum and not check.is_second_try
        if was_read and was_away and not self.frontier.graph.get(visit.node.key):
            check.force(visit.request)

    def admit(self, visit: Visit, link: DiscoveredLink, known: Node | None) -> Decision | None:
        if known is None or known.state is not State.STALE:
            return None
        if known.flags & CONFIRMED:
            return Decision(Action.IGNORE, "linked already")
        parents, request = self._passes.parents, link.request
        if request and parents.waits(visit, self._page, known, request):
            return Decision(Action.IGNORE, "usual parent")
        link.flags |= _place_of(known)
        if not self._passes.postpones(known):
            return None
        has_moved = request and parents.has_moved(visit, known, request)
        return None if has_moved else Decision(Action.POSTPONE, "may be unchanged")

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        """Follow the stored links of a page whose callback has not run."""
        node, passes = visit.node, self._passes
        if not visit.is_repeat or passes.following.is_sample(node):
            return
        if (last := self.frontier.graph.get(node.key)) is None:
            return
        linked = self._nodes.get(keys := passes.link_keys(node, last))
        is_confirmed = self._page.check.verdict in {Verdict.UNCHANGED, Verdict.SKIPPED}
        for child in (linked[key] for key in keys if key in linked):
            is_open = child.state is State.STALE and not child.flags & CONFIRMED
            is_ours = passes.is_late or child.parent == node.key
            if not (is_open and is_ours) or passes.is_skipped(child, bool(last.new_items)):
                continue
            if not passes.postpones(child):
                self.frontier.requeue(
                    [child], REVISIT | CONFIRMED * is_confirmed | _place_of(child)
                )
            elif is_confirmed:
                self.frontier.skipped.postpone_stored(child)


def _place_of(node: Node) -> int:
    return FIRST if History.unpack(node.history).goes_first else 0
