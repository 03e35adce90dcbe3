"""Turn requests into ranked nodes, or drop them under a rule."""

from __future__ import annotations

import secrets
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.frontier import additions
from scrapy_frontiers.frontier.ranking import reads_links
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.hooks import Action, Decision
from scrapy_frontiers.model.keys import Occurrences
from scrapy_frontiers.model.nodes import (
    ADDED,
    EXEMPT,
    IN_FLIGHT,
    INJECTED,
    OPEN,
    REDIRECTED,
    ROOT,
    SAMPLE,
    UNFILTERED,
    UNSEEN,
    UNSTORED,
    Node,
    State,
)
from scrapy_frontiers.model.visits import MAX_LINKS, DiscoveredLink, Filtering, Visit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy import Request

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.pages import Page, Values


class Admission:
    """Methods that take a request return the rule that drops it, if any."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._nodes, self._ranker, self._env = frontier.nodes, frontier.ranker, frontier.env
        self._chain, self._skipped = frontier.chain, frontier.skipped
        self._filter = frontier.filter
        self._reads_links = reads_links(frontier.ranker.strategy, frontier.config)
        self._seeds = Occurrences()
        self._backend, self._placement = frontier.backend, frontier.backend.placement
        self._derived_key = self._placement.derived_key
        revisits = frontier.ranker.strategy.revisits or frontier.config.continuous
        # Then what becomes of a link depends on what is known of it.
        must_read = revisits or frontier.config.min_score is not None
        self._may_send_unread = self._placement.shards > 1 and not must_read

    def add_root(
        self, request: Request, page: int, filtering: Filtering, *, is_seed: bool, flags: int = 0
    ) -> Drop | None:
        """Admit a start request, or one that was injected with ``engine.crawl``."""
        key, flags = page, flags | ROOT
        if filtering is Filtering.NONE:
            occurrence = self._seeds.add(page) if is_seed else secrets.randbits(63)
            key, flags = self._derived_key(page, 0, occurrence), flags | UNFILTERED
            if not is_seed:
                flags |= INJECTED
        if drop := self._filter.rule_against(request.url, seed=is_seed or bool(flags & EXEMPT)):
            return self._filtered(Node(key, page, flags=flags), request, None, drop)
        is_rerun = is_seed and self._chain.must_rerun(key, None)
        earlier = self._nodes.find(key) if is_rerun or self._nodes.peek(key) else None
        if not flags & ADDED:
            key, earlier = self._beside_addition(request, key, earlier)
        node = Node(key, page, request.url, flags=flags, priority=request.priority)
        if is_seed:
            self._frontier.start_requests.add(node)
        for feature in self._frontier.features:
            feature.root_found(node, request, is_seed=is_seed)
        supersedes = earlier and not flags & ADDED and additions.supersedes(request, earlier)
        if not (is_rerun or supersedes) and _is_seen(earlier, filtering):
            return Drop.DUPLICATE
        node.values = self._ranker.seed
        node.score = self._ranker.score(node)
        with nullcontext() if is_seed else self._backend.yielded_by(None):
            self.queue(node, request, earlier, is_rerun=is_rerun)
        return None

    def discover(
        self,
        visit: Visit,
        request: Request,
        page: int,
        filtering: Filtering,
        *,
        repeats_only: bool = False,
    ) -> Drop | None:
        """Note a link. If it is new, it is admitted when its page is ranked.

        With ``repeats_only``, a new link is left as if it had not been seen.
        """
        key, flags = page, 0
        if filtering is Filtering.NONE:
            occurrence = visit.repeats[page] = visit.repeats.get(page, -1) + 1
            key, flags = self._derived_key(page, visit.node.key, occurrence), UNFILTERED
        if key in visit.links:
            return Drop.DUPLICATE
        known = self._nodes.peek(key)
        if self._may_send_unread and known and self._goes_unread(key, visit):
            has_use_for_offer = known.state in OPEN or self._ranker.strategy.credits_fetched
            known = None if has_use_for_offer else known
        is_new = not _is_seen(known, filtering) or self._chain.must_rerun(key, visit.node)
        if known is not None and not is_new:
            is_new = additions.supersedes(request, known) or known.state in visit.renewable
        if is_new and repeats_only:
            return None
        if is_new and (drop := self._filter.rule_against(request.url)):
            return self._filtered(Node(key, page, flags=flags), request, visit.node, drop)
        is_open = is_new or known is None or known.state in OPEN
        link = DiscoveredLink(request.url, visit.link_count, visit.document, is_open)
        link.key, link.page_key, link.flags = key, page, flags
        visit.link_count += 1
        if is_open and self._reads_links:
            link.describe(request)
        for handler in visit.handlers.of_links:
            handler.link(visit, link, request)
        if is_new or link.index < MAX_LINKS:
            visit.links[key] = link
        if not is_new:
            return Drop.DUPLICATE
        link.request = request
        visit.unranked.append(link)
        return None

    def keys_to_read(self, visit: Visit, links: Sequence[DiscoveredLink]) -> list[int]:
        credits = self._ranker.strategy.credits_fetched
        keys = [link.key for link in links if link.is_open or credits]
        if not self._may_send_unread:
            return keys
        return [key for key in keys if not self._goes_unread(key, visit)]

    def rank(
        self, visit: Visit, page: Page, links: Sequence[DiscoveredLink], *, final: bool
    ) -> None:
        """Merge the page's offers into its links, and admit the new ones.

        Before the page has finished, sums are left out and no link is dropped by a rule.
        """
        ranker, credits = self._ranker, self._ranker.strategy.credits_fetched
        known = self._nodes.get(self.keys_to_read(visit, links))
        known[visit.node.key] = visit.node
        changed: list[Node] = []
        arrivals: list[_Arrival] = []
        for link, whole in zip(links, ranker.offers(page), strict=True):
            offer = whole if final or whole is None else ranker.repeatable_part(whole)
            node = known.get(link.key)
            if link.request is not None:
                link.key, node = self._beside_addition(link.request, link.key, node)
            if link.request is not None and self._is_still_new(link, node, visit):
                child = _child(visit.node, link, node)
                arrivals.append(_Arrival(link, child, node, offer))
                ranker.accept(child, ranker.seed if offer is None else offer, page, link)
            elif offer is None:
                continue
            elif node is None:
                if (link.is_open or credits) and self._goes_unread(link.key, visit):
                    self._nodes.send_offer(link.key, offer)
            elif (credits or node.state in OPEN) and ranker.accept(node, offer, page, link):
                changed.append(node)
        ranker.rescore(changed)
        scores = ranker.scores([arrival.node for arrival in arrivals])
        for arrival, score in zip(arrivals, scores, strict=True):
            arrival.node.score = score
            if (pruned := ranker.rule_against(arrival.node, arrival.link, arrival.offer)) is None:
                self._decide(visit, arrival, final=final)
            elif final:
                self._drop(visit, arrival, pruned, is_held=False)

    def redirect(
        self, visit: Visit, request: Request, page: int, filtering: Filtering
    ) -> Drop | None:
        """Hand the node's values on to the request that replaces it."""
        old = visit.node
        if drop := self._filter.rule_against(request.url, seed=bool(old.flags & ROOT)):
            return self._filtered(Node(page, page, flags=REDIRECTED), request, old, drop)
        key, flags = page, REDIRECTED | (old.flags & (ROOT | ADDED | SAMPLE))
        if filtering is Filtering.NONE:
            flags |= UNFILTERED
        if filtering is Filtering.NONE or self.is_in_chain(page, old):
            key, filtering = self._derived_key(page, old.key, -1), Filtering.BY_STORE
        earlier = self._nodes.find(key)
        if not flags & ADDED:
            key, earlier = self._beside_addition(request, key, earlier)
        for handler in visit.handlers:
            handler.redirected(visit, key)
        is_rerun = self._chain.must_rerun(key, old, steps=0)
        is_renewed = earlier is not None and self._renews_target(visit, request, earlier)
        if not (is_rerun or is_renewed) and _is_seen(earlier, filtering):
            if earlier and (earlier.state in OPEN or self._ranker.strategy.credits_fetched):
                self._ranker.merge(earlier, old.values)
                self._ranker.rescore([earlier])
            return Drop.DUPLICATE
        node = Node(key, page, request.url, "", State.LEASED, flags, old.priority, old.score)
        node.depth, node.parent = old.depth, old.key
        node.values, node.features = old.values, old.features
        config = self._frontier.config
        has_budget = config.max_pages_per_host or config.max_items_per_host
        # It is then a page of its own host, which may have had enough, or may be in another shard.
        must_queue = self._placement.are_apart(key, old.key) or (
            has_budget and self._env.host_of(request) != old.host
        )
        if must_queue and not is_rerun:
            node.state = State.PENDING
            self._frontier.dispatcher.budget.charge(old.host, -1)
        self.queue(node, request, earlier, is_rerun=is_rerun)
        visit.queued.append(node.url)
        return None

    def queue(
        self,
        node: Node,
        request: Request,
        earlier: Node | None,
        *,
        is_rerun: bool = False,
        parent_url: str = "",
    ) -> None:
        """Add a scored node, in place of an earlier one with its key."""
        self._replace(earlier, node, request)
        node.host, node.due = self._env.host_of(request), self._env.due_of(request)
        if is_rerun:
            self._chain.begin(node, earlier, request)
        elif node.due is not None and node.state is State.PENDING:
            node.state = State.DELAYED
        elif self._ranker.head is not None and parent_url:
            node.score = self._ranker.head.of_new(node)
        keep = not self._chain.is_secret(node, request)
        stored = self._nodes.add(node, request, parent_url, keep=keep)
        if not stored:
            self._frontier.acks.hold_parent(node)
        if node.state is State.LEASED:
            self._frontier.dispatcher.retry(Visit(node, request), node.due)
        self._env.admitted(stored=stored)
        for feature in self._frontier.features:
            feature.queued(node, request)

    def is_in_chain(self, page: int, node: Node) -> bool:
        """Whether the redirects that led to the node have been at the page."""
        while node.page != page and node.flags & REDIRECTED and node.parent is not None:
            if (parent := self._nodes.find(node.parent)) is None:
                break
            node = parent
        return node.page == page

    def _filtered(self, node: Node, request: Request, parent: Node | None, drop: Drop) -> Drop:
        node.url, node.priority = request.url, request.priority
        if parent is not None:
            node.depth, node.parent = parent.depth + 1, parent.key
        with self._backend.yielded_by(parent):
            self._skipped.hold_filtered(node, request, drop, parent.url if parent else "")
        return drop

    def _goes_unread(self, key: int, visit: Visit) -> bool:
        """A link to another shard is sent there as new, since asking would take a round trip."""
        may_go = self._may_send_unread and not self._chain.is_running
        return may_go and self._nodes.is_remote(key, visit.node.key)

    def _beside_addition(
        self, request: Request, key: int, node: Node | None
    ) -> tuple[int, Node | None]:
        if node is not None and node.state in IN_FLIGHT and additions.supersedes(request, node):
            # The addition cannot be replaced now.
            return (key := self._derived_key(node.page, 0, -2)), self._nodes.find(key)
        return key, node

    def _is_still_new(self, link: DiscoveredLink, node: Node | None, visit: Visit) -> bool:
        assert link.request is not None
        if node is None or self._chain.must_rerun(link.key, visit.node):
            return True
        decision = visit.handlers.admit(visit, link, node)
        action = decision and decision.action
        if node.state in UNSEEN:
            is_new = action is not Action.IGNORE
        else:
            is_new = action is Action.QUEUE or (not action and _supersedes(link.request, node))
        if not is_new:
            self._ignore(link, decision)
        return is_new

    def _renews_target(self, visit: Visit, request: Request, node: Node) -> bool:
        """A redirect is the server's choice, so no feature may hold it back."""
        link = DiscoveredLink(request.url, page_key=node.page, key=node.key, request=request)
        return _supersedes(request, node) or (
            node.state in visit.renewable
            and any(d.action is Action.QUEUE for d in visit.handlers.decisions(visit, link, node))
        )

    def _decide(self, visit: Visit, arrival: _Arrival, *, final: bool) -> None:
        """The links are decided in turn, since one that is queued may make the next needless."""
        link, node, earlier, _ = arrival
        assert link.request is not None
        is_rerun = self._chain.must_rerun(node.key, visit.node)
        decision = visit.handlers.admit(visit, link, None if is_rerun else earlier)
        if decision and decision.drop:
            if final:
                self._drop(visit, arrival, decision.drop, is_held=True)
            return
        if decision and decision.action is Action.IGNORE:
            self._ignore(link, decision)
            return
        if decision:
            self._env.note_decision(link.request, decision)
        if decision and decision.action is Action.POSTPONE:
            self._replace(earlier, node, link.request)
            self._skipped.postpone(node, link.request, visit.node.url)
        else:
            self.queue(node, link.request, earlier, is_rerun=is_rerun, parent_url=visit.node.url)
            visit.queued.append(node.url)
        visit.has_unstored_link |= bool(node.flags & UNSTORED)
        link.request = None
        if link.index >= MAX_LINKS:
            visit.links.pop(link.key, None)

    def _drop(self, visit: Visit, arrival: _Arrival, drop: Drop, *, is_held: bool) -> None:
        link, node, earlier, offer = arrival
        assert link.request is not None
        if offer is None:
            node.values = earlier.values if earlier else ()
        self._replace(earlier, node, link.request)
        store = self._skipped.hold if is_held else self._skipped.prune
        store(node, link.request, drop, visit.node.url)
        self._report(link, drop)

    def _ignore(self, link: DiscoveredLink, decision: Decision | None) -> None:
        if decision is not None and link.request is not None:
            self._env.note_decision(link.request, decision)
        self._report(link, Drop.DUPLICATE)

    def _replace(self, earlier: Node | None, node: Node, request: Request) -> None:
        if earlier is not None:
            if node.order != earlier.order:  # or else it is the same node, released
                self._env.replaced(earlier, request)
            node.history = earlier.history
            self._nodes.remove(earlier)
            self._skipped.forget(earlier)

    def _report(self, link: DiscoveredLink, drop: Drop) -> None:
        assert link.request is not None
        request, link.request = link.request, None
        self._env.dropped_late(request, drop)


class _Arrival(NamedTuple):
    link: DiscoveredLink
    node: Node
    #: The node that it would replace.
    earlier: Node | None
    offer: Values | None


def _supersedes(request: Request, node: Node) -> bool:
    return node.state not in IN_FLIGHT and additions.supersedes(request, node)


def _is_seen(node: Node | None, filtering: Filtering) -> bool:
    # An outside filter may refuse a link that is new to the frontier. It is still not fetched.
    return filtering is Filtering.REFUSED if node is None else node.state not in UNSEEN


def _child(parent: Node, link: DiscoveredLink, earlier: Node | None) -> Node:
    assert link.request is not None
    node = Node(link.key, link.page_key, link.url, flags=link.flags, priority=link.request.priority)
    node.depth, node.parent = parent.depth + 1, parent.key
    if earlier is not None:
        node.values, node.features = earlier.values, earlier.features
    return node
