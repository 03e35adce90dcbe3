"""The dispatcher of one worker among many. Redis chooses the hosts and hands out the leases."""

from __future__ import annotations

import logging
import math
import time
from collections import deque
from typing import TYPE_CHECKING

from scrapy_frontiers import clock
from scrapy_frontiers.backends.redis import orphans, records
from scrapy_frontiers.backends.redis.budget import SharedBudget
from scrapy_frontiers.backends.redis.courier import Courier
from scrapy_frontiers.backends.redis.ending import Ending
from scrapy_frontiers.backends.redis.learning import SharedLearning
from scrapy_frontiers.backends.redis.rota import Rota
from scrapy_frontiers.backends.redis.run import Run
from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.backends.redis.slot_account import SlotAccount
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.frontier.dispatcher import Dispatcher
from scrapy_frontiers.frontier.hosts import Hosts
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.model.nodes import Node, State
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.model.visits import Visit

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from scrapy_frontiers.backends.redis.backend import RedisBackend
    from scrapy_frontiers.backends.redis.script import Argument, Operation, Reply
    from scrapy_frontiers.backends.redis.session import Session
    from scrapy_frontiers.frontier.frontier import Frontier

logger = logging.getLogger(__name__)


class RedisDispatcher(Dispatcher):
    """``exchange`` fetches leases, and reports this worker's account of each host."""

    budget: SharedBudget

    def __init__(self, backend: RedisBackend, frontier: Frontier) -> None:
        config = frontier.config
        hosts = Hosts(lambda host: None, set(), polite=config.politeness)
        super().__init__(backend.nodes, hosts, SharedBudget(config, backend))
        self._backend, self._frontier = backend, frontier
        self._nodes, self._leases = backend.nodes, backend.nodes.leases
        self.shards = shards = backend.shards
        self.run, self.slots = Run(shards, frontier), SlotAccount(shards, hosts)
        self._rota, self._courier = Rota(shards, frontier.slots), Courier(backend, frontier)
        self._learning = SharedLearning(shards, frontier.ranker)
        self._ending = Ending(backend, stays_open=config.keep_open or config.continuous)
        self._granted: deque[Visit | UnrestorableError] = deque()
        self._suspect: Node | None = None
        self._fleet_has_work = True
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

    def holds(self, node: Node) -> bool:
        return node in self._leases

    def acknowledge(self, node: Node, state: State, reason: str | None = None) -> None:
        if node is self._suspect:
            self._suspect = None
        self._nodes.acknowledge(node, state, reason)

    def has_work(self, now: float) -> bool:
        if self._granted or self._retries:
            return True
        if self.shards.line.is_down or self.needs_reconciling or self.shards.unsent:
            return True
        is_ours = self.waits_for_others or self._counts[State.PENDING] > 0
        return is_ours and self.fleet_has_work

    def next_wake(self, now: float) -> float | None:
        return None  # ``exchange`` says when to look again

    def count_waiting(self, enough: int) -> int:
        delayed = self._counts[State.DELAYED] + self._leases.local.counts[State.DELAYED]
        is_moving = any(session.latest.is_moving for session in self.shards)
        return len(self) - delayed if is_moving else len(self._retries)

    def flush(self) -> None:
        self._backend.seal()

    @property
    def host_count(self) -> int:
        return sum(session.latest.hosts for session in self.shards)

    @property
    def fleet_has_work(self) -> bool:
        return self._fleet_has_work and not self.budget.spent

    @property
    def has_grants(self) -> bool:
        return bool(self._granted)

    @property
    def needs_reconciling(self) -> bool:
        return any(session.needs_reconciling for session in self.shards)

    def join(self) -> None:
        self._nodes.merges = self._frontier.ranker.strategy.merges
        replies = self.run.join()
        self._backend.has_begun_run = replies[FIRST].workers == 1
        for reply in replies:
            self._log_set_aside(reply)
        self.budget.is_limited = self.run.is_limited
        self._take_role()
        self._backend.catch_up()
        if self._backend.has_begun_run:
            self._backend.deliver_all()

    def exchange(self, wanted: int) -> float:
        """Report, and ask for so many leases. Return in how many seconds more may be had."""
        began, date, shards = time.monotonic(), time.time(), self.shards
        due = [self._retries.wake(date), self._leases.local.wake(date)]
        self._courier.unpack_deliveries()
        left = self._lease(max(wanted, 0))
        leased = time.monotonic()
        is_idle = left > 0 and not (self.hosts.active or self._frontier.in_flight)
        is_idle = is_idle and not any(shards[s].latest.is_moving for s in self._rota.attended)
        has_parcels = self._courier.carry(self._rota.attended, is_hungry=left > 0, is_idle=is_idle)
        if (session := self._rota.glance(is_hungry=left > 0)) is not None:
            self._backend.look([session.shard])
        self._fleet_has_work = self._ending.has_work(began)
        for session in shards:  # a lease has told the rota more than its reply alone would
            if session.heard_at >= (leased if session.shard in self._rota.attended else began):
                self._rota.note_state(session, is_hungry=left > 0)
        self._backend.catch_up()
        self._courier.unpack_deliveries()
        if not self._fleet_has_work:
            orphans.use_spares(self._backend)
            self._fleet_has_work = orphans.run_parents_again(self._backend, self._frontier)
        wait = self._rota.seconds_to_wait() if left else math.inf
        return min(0 if has_parcels else wait, *(when - date for when in due if when), 3600)

    def leave(self) -> None:
        """Send the last changes. The readers of items then find all that any worker has stored."""
        self.exchange(0)
        if unused := self.budget.give_back():
            self._backend.exchange({FIRST: unused})
        self._backend.sync()
        self._backend.deliver_all()
        self._courier.unpack_deliveries()

    def report_duplicates(self) -> None:
        """Take back the requests that were admitted before Redis refused them."""
        while self._nodes.duplicates:
            request = self._nodes.duplicates.pop()
            self._frontier.env.dropped_late(request, Drop.DUPLICATE, was_admitted=True)

    def _lease(self, wanted: int) -> int:
        """Lease, and talk to the shards that must hear something. Return how many it lacks."""
        shards, rota = self.shards, self._rota
        asked = self.slots.requests(self._retries, self._leases.local)
        rota.attend(asked)
        with_retries = [shards.of_slot(host)[-1] for host in self._retries.hosts()]
        due = rota.choose(with_retries) if wanted else []
        targets = [*self.slots.shards_with_news(), *shards.with_batches()]
        targets += [s.shard for s in shards if s.needs_reconciling or self.run.has_missed_start(s)]
        if not due and (wanted or not targets):
            polled = rota.poll(is_only_call=not targets)
            targets += [] if polled is None else [polled.shard]
        if self.run.is_due:
            targets.append(FIRST)
        counts = self._divide(wanted, [*due, *(s for s in targets if s in rota.attended)])
        for group, only_ahead in shards.sending_order([*targets, *counts]):
            if only_ahead:
                replies = self._backend.exchange(dict.fromkeys(group, ()), only_ahead=True)
                for shard, reply in replies.items():
                    self._take_in(shard, reply)
            else:
                wanted -= self._talk_to({shard: counts.get(shard, 0) for shard in group}, asked)
        return wanted

    def _divide(self, wanted: int, candidates: list[int]) -> dict[int, int]:
        """How many requests to ask of each shard. The first gets all, if it is likely to have them.

        So it does when one answer could rule out another: under a budget, and when the worker is
        free to run a suspect alone.
        """
        shards = list(dict.fromkeys(candidates))[:wanted]
        if shards and (
            self.shards[shards[0]].latest.is_ready or self.budget.is_limited or not self._pages
        ):
            return {shards[0]: wanted}
        return {shard: len(range(n, wanted, len(shards))) for n, shard in enumerate(shards)}

    def _talk_to(self, counts: dict[int, int], asked: Mapping[int, Sequence[Argument]]) -> int:
        """Ask each shard for so many requests, in one round trip. Return how many it has got."""
        attended, total = self._rota.attended & counts.keys(), 0
        calls = {
            shard: self._operations(shard, count if shard in attended else None, asked)
            for shard, count in counts.items()
        }
        replies = self._backend.exchange(calls, self._learning.last_pages(attended))
        for shard in replies:
            self.slots.note_reported(shard)
        for shard, reply in replies.items():
            self._take_in(shard, reply)
            total += (granted := len(reply.leases) + len(reply.slots))
            if shard in attended:
                wait = self._wait(self.shards[shard], counts[shard] - granted, shard in asked)
                self._rota.note_lease(shard, granted, wait)
                self._learning.take_in(shard, reply)
        return total

    def _operations(
        self, shard: int, count: int | None, asked: Mapping[int, Sequence[Argument]]
    ) -> list[Operation]:
        """The count is None for a shard that this worker only reports to."""
        session = self.shards[shard]
        if count and self.budget.allowance_for(shard) == 0:
            self._take_pages(session, count)
        operations = [*self.run.operations(session), *self.slots.reports(shard, clock.now())]
        if shard == FIRST and self._has_useless_allowance():
            operations += self.budget.give_back()
        if count is not None:
            operations.append(self._lease_request(shard, count, asked.get(shard, ())))
            operations += self._learning.operations(shard)
        return operations

    @property
    def _pages(self) -> int:
        return self._frontier.in_flight + len(self._granted) + len(self._retries)

    def _lease_request(self, shard: int, count: int, asked: Sequence[Argument]) -> Operation:
        allowance = self.budget.allowance_for(shard)
        from_queue = not self._frontier.chain.holds_queue and self._suspect is None
        most_pages = "" if allowance is None else allowance
        return "lease", count, int(from_queue), self._pages, most_pages, *asked

    def _take_pages(self, session: Session, count: int) -> None:
        """Unless the shard could not use them, or the budget has none."""
        if session.latest.has_work and not self.budget.spent:
            self._take_in(FIRST, self.shards.call_one(FIRST, ("take_pages", count)))

    def _has_useless_allowance(self) -> bool:
        """The job's budget is spent but for this worker's allowance, which no shard can use now."""
        others = (self.shards[shard] for shard in self._rota.attended - {FIRST})
        return bool(self.shards.first.latest.spent) and not any(s.latest.is_ready for s in others)

    def _wait(self, session: Session, lacking: int, has_asked: bool) -> float:
        """The seconds until the shard, which has just answered, may have more for this worker."""
        reply, has_more = session.latest, session.latest.is_ready or has_asked
        if has_more and not lacking:
            return 0.0
        if has_more and self.budget.allowance_for(session.shard) == 0 and not self.budget.spent:
            return 0.0 if reply.started else self.shards.first.latest.seconds_to_wait
        return reply.seconds_to_wait

    def _take_role(self) -> None:
        ranker = self._frontier.ranker
        self._rota.deal(self.run.rank, self.shards.first.latest.workers)
        ranker.is_leader, ranker.leads_shard = self.run.rank == 0, bool(self.shards.led)

    def _take_in(self, shard: int, reply: Reply) -> None:
        frontier = self._frontier
        self.budget.take_in(shard, reply)
        if shard == FIRST:
            self.run.take_in(reply)
            self._take_role()
        if self._leases.has_given_up:
            self._leases.has_given_up = False
            logger.warning("Redis has lost this worker's leases. Their pages will run again.")
            frontier.acks.clear()
        while self._leases.lost:
            self._retries.discard(node := self._leases.lost.pop())
            frontier.acks.release_parent(node)
        before = len(self._granted)
        for host in map(bytes.decode, reply.slots):
            self._use_slot(host, shard)
        for host in map(bytes.decode, reply.refusals):
            if host in self._leases.local.pending:  # its parent waits, for a later run
                node, _ = self._leases.local.take(host)
                self.acknowledge(node, State.DROPPED, Reason(Drop.MAX_PAGES_PER_HOST).pack())
        for lease in reply.leases:
            self._use_lease(shard, *lease)
        self._log_set_aside(reply)
        if len(self.shards) > 1:
            visits = [each for each in list(self._granted)[before:] if isinstance(each, Visit)]
            hosts = (split(visit.request.url).host for visit in visits)
            self._backend.metadata.shared_values.refresh_domains(hosts, shard)

    def _log_set_aside(self, reply: Reply) -> None:
        for node in self._nodes.get(list(map(records.unpack_key, reply.set_aside))).values():
            logger.error("%s is %s.", node.url, node.reason)

    def _use_slot(self, host: str, shard: int) -> None:
        if host in self._retries:
            self._grant(self._retries.pop(host), shard)
        elif host in self._leases.local.pending:
            self._grant(Visit(*self._leases.local.take(host), is_refundable=True), shard)
        else:  # another worker had admitted the same request
            self.hosts.changed.add(host)

    def _use_lease(
        self, shard: int, key: bytes, record: bytes, parent: bytes, is_suspect: int
    ) -> None:
        node, request = records.unpack_node(records.unpack_key(key), record)
        self._nodes.hold(node)
        try:
            self._grant(
                Visit(node, self._nodes.restore(node, request, parent), is_refundable=True), shard
            )
        except UnrestorableError as error:
            self._set_aside(node, error)
            self._granted.append(error)
            self.shards.note_slot(node.host, shard)
            self.hosts.changed.add(node.host)  # returns the slot
        else:
            self._suspect = node if is_suspect else self._suspect

    def _grant(self, visit: Visit, shard: int) -> None:
        self.slots.take(visit.node.host, shard)
        self._granted.append(visit)
