"""The dispatcher of one worker among many. Redis chooses the hosts and hands out the leases."""

from __future__ import annotations

import logging
import time
from collections import deque
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from scrapy_frontiers import clock
from scrapy_frontiers.backends.redis import admin, records
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.frontier.budget import Budget, Off
from scrapy_frontiers.frontier.dispatcher import Dispatcher
from scrapy_frontiers.frontier.hosts import UNKNOWN, Host, Hosts, SlotLimits
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.model.nodes import Node, State
from scrapy_frontiers.model.visits import Visit

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.backend import RedisBackend
    from scrapy_frontiers.backends.redis.session import Argument, Operation, Reply
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.frontier import Frontier

logger = logging.getLogger(__name__)

_MERGE_CODES = {"add": "a", "min": "i", "max": "x"}
_MAX_SLOT_REQUESTS = 100
_LONG_AGO = -1e9


class SharedBudget(Budget):
    """Redis counts pages as it leases them.

    This class only reports refunds, items and early ends.
    """

    def __init__(self, config: Config, backend: RedisBackend) -> None:
        super().__init__(config, backend.metadata, set())
        self._session = backend.session
        self.spent_by_fleet = ""

    @property
    def spent(self) -> str | None:
        return self.spent_by_fleet or super().spent

    def charge(self, host: str, pages: int = 1) -> None:
        self._session.stage("charge", host, pages)

    def count_items(self, host: str, new_items: int) -> None:
        self._session.stage("count_items", host, new_items)

    def switch(self, host: str, reason: Off, *, is_off: bool) -> None:
        self._metadata.set_counter(reason.value, host, int(is_off))
        self._session.stage("switched", host)

    def exhaust(self, reason: str | None) -> None:
        super().exhaust(reason)
        self._session.stage("exhaust", reason or "")
        self.spent_by_fleet = reason or ""


class RedisDispatcher(Dispatcher):
    """``exchange`` fetches leases, and reports this worker's account of each host."""

    budget: SharedBudget

    def __init__(self, backend: RedisBackend, frontier: Frontier) -> None:
        hosts = Hosts(lambda host: None, set(), polite=frontier.config.politeness)
        super().__init__(backend.nodes, hosts, SharedBudget(frontier.config, backend))
        self._backend, self._frontier = backend, frontier
        self._nodes, self._leases = backend.nodes, backend.nodes.leases
        self.session = backend.session
        self._granted: deque[Visit | UnrestorableError] = deque()
        self._reported: dict[str, tuple[int, SlotLimits]] = {}
        self._suspect: Node | None = None
        self._fleet_has_work = self._is_moving = True
        self._last_page = self._last_fit = self._host_count = 0
        self.is_seeding = True
        #: A RedisSpider looks for start URLs when it is idle, so it must not wait for others.
        self.waits_for_others = True

    def __len__(self) -> int:
        local = self._leases.local.counts
        return super().__len__() + local[State.PENDING] + local[State.DELAYED] + len(self._granted)

    def lease(self, now: float) -> Visit | None:
        visit = self._granted.popleft() if self._granted else None
        if isinstance(visit, UnrestorableError):
            raise visit
        return visit

    def acknowledge(self, node: Node, state: State, reason: str | None = None) -> None:
        if node is self._suspect:
            self._suspect = None
        self._nodes.acknowledge(node, state, reason)

    def has_work(self, now: float) -> bool:
        session = self.session
        if self._granted or self._retries:
            return True
        if session.is_down or session.needs_reconciling or session.unsent:
            return True
        is_ours = self.waits_for_others or self._counts[State.PENDING] > 0
        return is_ours and self.fleet_has_work

    def next_wake(self, now: float) -> float | None:
        return None  # ``exchange`` says when to look again

    def count_waiting(self, enough: int) -> int:
        delayed = self._counts[State.DELAYED] + self._leases.local.counts[State.DELAYED]
        return len(self) - delayed if self._is_moving else len(self._retries)

    def flush(self) -> None:
        self._backend.seal()

    @property
    def host_count(self) -> int:
        return self._host_count

    @property
    def fleet_has_work(self) -> bool:
        return self._fleet_has_work and not self.budget.spent

    @property
    def has_grants(self) -> bool:
        return bool(self._granted)

    @property
    def has_news(self) -> bool:
        """Whether a host's slot, limits or timer has changed in a way that others must know."""
        hosts = map(self.hosts.get, self.hosts.changed)
        return any(h.gap or self._reported.get(h.name) != (h.active, h.limits) for h in hosts)

    def join(self) -> None:
        config, strategy = self._frontier.config, self._frontier.ranker.strategy
        self._nodes.merges = strategy.merges
        budgets = {
            "max_pages": config.max_pages,
            "max_pages_per_host": config.max_pages_per_host,
            "max_items_per_host": config.max_items_per_host,
            "gap": self.budget.gap,
        }
        options: dict[str, Argument] = {
            "merges": "".join(_MERGE_CODES[merge] for merge in strategy.merges),
            "largest_host_first": int(strategy.largest_host_first),
            "first_concurrency": self.hosts.first_limits.concurrency,
            **budgets,
        }
        reply = self._backend.take_in(self.session.join(*chain.from_iterable(options.items())))
        self._last_page, self._last_fit = reply.last_page, reply.last_fit
        self._log_set_aside(reply)
        if admin.numbers(self.session, list(budgets)) != list(budgets.values()):
            logger.warning(
                "This worker's FRONTIER_MAX_PAGES, FRONTIER_MAX_PAGES_PER_HOST, "
                "FRONTIER_MAX_ITEMS_PER_HOST or FRONTIER_PAGES_PER_HOUR "
                "differ from those of the running workers, which apply."
            )

    def exchange(self, wanted: int) -> float:
        """Report, and ask for so many leases. Return in how many seconds more may be had."""
        now, date, hosts, frontier = clock.now(), time.time(), self.hosts, self._frontier
        due = [self._retries.wake(date), self._leases.local.wake(date)]
        if self.session.needs_reconciling:
            hosts.changed.update(name for name, (active, _) in self._reported.items() if active)
        changed = list(map(hosts.get, hosts.changed))
        operations = [_report(host, now) for host in changed]
        if not self.is_seeding:
            operations.append(("seeded",))
        from_queue = not frontier.chain.holds_queue and self._suspect is None
        pages = frontier.in_flight + len(self._granted) + len(self._retries)
        operations.append(("lease", max(wanted, 0), int(from_queue), pages, *self._slot_requests()))
        if not frontier.ranker.is_leader:
            operations.append(("read_fit", self._last_fit))
        elif self._backend.workers > 1 and (fit := frontier.ranker.strategy.take_fit()):
            operations.append(("share_fit", fit))
        last_page = self._last_page if frontier.ranker.needs_pages else ""
        reply = self._backend.exchange(operations, last_page)
        hosts.changed.clear()
        self._reported.update({host.name: (host.active, host.limits) for host in changed})
        self._take_in(reply)
        return min(float(reply.seconds_to_wait), *(when - date for when in due if when), 3600)

    def report_duplicates(self) -> None:
        """Take back the requests that were admitted before Redis refused them."""
        while self._nodes.duplicates:
            request = self._nodes.duplicates.pop()
            self._frontier.env.dropped_late(request, Drop.DUPLICATE, was_admitted=True)

    def _slot_requests(self) -> list[Argument]:
        """Ask for a slot on each host for which this process holds a request, the best first."""
        local = self._leases.local
        asked: list[Operation] = [(host, "", "") for host in self._retries.hosts()]
        heads = ((local.head(host), host) for host in local.pending if host not in self._retries)
        ranks = sorted((-head.priority, -head.score, head.order, host) for head, host in heads)
        asked += [(host, -lowest, records.place_of(-score)) for lowest, score, _, host in ranks]
        return list(chain.from_iterable(asked[:_MAX_SLOT_REQUESTS]))

    def _take_in(self, reply: Reply) -> None:
        frontier = self._frontier
        self._fleet_has_work, self._host_count = bool(reply.has_work), reply.hosts
        self._is_moving = bool(reply.is_moving)
        self.budget.spent_by_fleet = reply.spent.decode()
        if reply.is_behind:
            logger.warning("Redis has lost this worker's leases. Their pages will run again.")
            frontier.acks.clear()
        while self._leases.lost:
            self._retries.discard(node := self._leases.lost.pop())
            frontier.acks.release_parent(node)
        for host in map(bytes.decode, reply.slots):
            self._use_slot(host)
        for host in map(bytes.decode, reply.refusals):
            if host in self._leases.local.pending:  # its parent waits, for a later run
                node, _ = self._leases.local.take(host)
                self.acknowledge(node, State.DROPPED, Reason(Drop.MAX_PAGES_PER_HOST).pack())
        for lease in reply.leases:
            self._use_lease(*lease)
        self._log_set_aside(reply)
        if not reply.has_work:
            self._use_spares()
        frontier.ranker.is_leader, self._last_page = bool(reply.is_leader), reply.last_page
        if reply.fit:
            self._last_fit = reply.last_fit
            frontier.ranker.strategy.adopt(reply.fit)
        for _, page in reply.pages:
            frontier.ranker.advance(records.unpack_page(page))

    def _log_set_aside(self, reply: Reply) -> None:
        for node in self._nodes.get(list(map(records.unpack_key, reply.set_aside))).values():
            logger.error("%s is %s.", node.url, node.reason)

    def _use_slot(self, host: str) -> None:
        if host in self._retries:
            self._grant(self._retries.pop(host))
        elif host in self._leases.local.pending:
            self._grant(Visit(*self._leases.local.take(host), is_refundable=True))
        else:  # another worker had admitted the same request
            self.hosts.changed.add(host)

    def _use_lease(self, key: bytes, record: bytes, parent: bytes, is_suspect: int) -> None:
        node, request = records.unpack_node(records.unpack_key(key), record)
        self._nodes.hold(node)
        try:
            self._grant(Visit(node, self._nodes.restore(node, request, parent), is_refundable=True))
        except UnrestorableError as error:
            self._set_aside(node, error)
            self._granted.append(error)
            self.hosts.changed.add(node.host)  # returns the slot
        else:
            self._suspect = node if is_suspect else self._suspect

    def _use_spares(self) -> None:
        spares = self._leases.spares
        known = self._nodes.get([node.key for node, _ in spares])
        while spares:
            node, request = spares.pop()
            if node.key not in known or known[node.key].state is State.DROPPED:
                self._nodes.add(replace(node, state=State.PENDING), request)

    def _grant(self, visit: Visit) -> None:
        self.hosts.take(visit.node.host)
        host = self.hosts.get(visit.node.host)
        self._reported[host.name] = host.active, host.limits
        self._granted.append(visit)


def _report(host: Host, now: float) -> Operation:
    concurrency = "" if host.limits is UNKNOWN else host.limits.concurrency
    times = (max(time - now, _LONG_AGO) for time in (host.last_start, host.paused_until))
    return "host", host.name, host.active, host.starting, concurrency, host.gap, *times
