"""When the queue has run empty: audit the plan, crawl in full if it fails, and write the next."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from random import Random
from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.model.answers import REFUSED
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import SAMPLE, Node, PageRecord, State
from scrapy_frontiers.patterns.globs import Glob, parts_of
from scrapy_frontiers.plans import audit
from scrapy_frontiers.plans.glance import items_if_as_planned
from scrapy_frontiers.plans.plan_file import update_plan
from scrapy_frontiers.plans.revision import Revision
from scrapy_frontiers.plans.routes import Trial
from scrapy_frontiers.plans.state import Stage
from scrapy_frontiers.plans.surveying import (
    MOST_REQUESTS,
    read_survey,
)

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.plans.following import PlanFollowing
    from scrapy_frontiers.plans.plan import Plan
    from scrapy_frontiers.plans.survey import Survey

logger = logging.getLogger(__name__)

_MOST_TRIALS, _TRIALS_OF_ONE, _MOST_DETOURS = 40, 3, 10
#: It gives, by key, how much each listing shows of its records' items.
Weigh = Callable[[], Mapping[int, int]]


class PlanReview(CrawlPart, PageHandler):
    """In a fleet the leader does this, and the other workers stay open until it has finished."""

    def __init__(self, context: Context, following: PlanFollowing) -> None:
        super().__init__(context)
        self._following = following
        self._site_stats = context.tracker.site_stats
        # Each night must draw another sample, unless the user wants runs to repeat.
        is_seeded = context.crawler.settings["FRONTIER_SEED"] is not None
        self._dice = Random(self.config.seed if is_seeded else None)
        self._pages_with_items = 0
        self._weights: Mapping[int, int] = {}

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        self._pages_with_items += visit.items > 0

    def go_on(self, weigh: Weigh) -> bool:
        following, frontier = self._following, self.frontier
        if frontier.dispatcher.budget.spent or not frontier.nodes.counts[State.DONE]:
            return False
        state = following.state = following.store.read_review(following.state)
        if state.stage is Stage.DONE or not frontier.ranker.is_leader:
            return state.stage is not Stage.DONE
        self.context.tracker.flush()
        has_more = self._advance(weigh)
        following.store.write_review(state)
        return has_more

    def write_file(self) -> None:
        following, path = self._following, self.config.plan
        if path is None:
            return
        if following.state.stage is not Stage.DONE:
            logger.info("The crawl has not come to its end, so %s is left as it was.", path)
            return
        try:
            if (plan := following.store.read_plan()).hosts:
                plan.spider = self.context.spider.name
                update_plan(path, plan, following.from_file)
        except (OSError, SettingError) as error:
            logger.warning("Cannot write FRONTIER_PLAN, %s: %s", path, error)

    def _advance(self, weigh: Weigh) -> bool:
        """Return whether it has queued anything."""
        state = self._following.state
        if self.frontier.nodes.counts.total() > MOST_REQUESTS:
            log = logger.warning if self._following.is_followed else logger.info
            log("No plan is made or audited for a crawl of over %s URLs.", f"{MOST_REQUESTS:,}")
            state.stage = Stage.DONE
            return False
        following, stopped = self._following, self._stopped_hosts()
        skipped, is_auditing = (
            self._skipped(stopped),
            following.is_followed and state.stage < Stage.REST,
        )
        if state.stage is Stage.PLANNED and self._take_detour(skipped, stopped):
            return True
        if is_auditing and self._sample(skipped):
            return True
        # A file is always brought up to date, since its user may have edited it.
        may_stay = is_auditing and not (self.config.plan or stopped)
        if may_stay and (items := items_if_as_planned(self.frontier.backend, following.plan)):
            state.stage = Stage.DONE
            self._log_savings(items, len(skipped))
            return False
        survey = self._survey()
        revision = Revision(survey, following.plan, stopped)
        if is_auditing:
            self._note_changes(revision)
            state.stage = Stage.REST
        if self._release([node for node in skipped if _host(node) in state.changed_hosts]):
            return True
        if not (state.trials and self._weights):  # a trial's pages are like those of their kind
            self._weights = weigh()
        for page in survey.pages:
            page.shows = self._weights.get(page.key, 0)
        return self._conclude(revision, len(skipped))

    def _take_detour(self, skipped: list[Node], stopped: set[str]) -> bool:
        """The change filter needs none, since it follows a failed listing's stored links."""
        following, detours = self._following, self._following.state.detours
        if self.context.makes_passes or not (skipped and self.frontier.nodes.counts[State.FAILED]):
            return False
        revision = Revision(self._survey(), following.plan, stopped)
        while len(detours) < _MOST_DETOURS and (glob := revision.detour(detours)):
            detours.append(glob)
            logger.info("A listing of %s has failed, so %s is followed for once.", glob.host, glob)
            rules = ((node, following.plan.rule_for(node.url)) for node in skipped)
            if self._release(node for node, rule in rules if rule and rule.glob == glob):
                return True
        return False

    def _survey(self) -> Survey:
        return read_survey(self.frontier.backend, self._site_stats, self._following.plan)

    def _stopped_hosts(self) -> set[str]:
        nodes = self.frontier.nodes
        has_any = len(self.frontier) or nodes.counts[State.FAILED]
        return {
            _host(node)
            for batch in (nodes.scan({State.PENDING, State.FAILED}) if has_any else ())
            for node in batch
            if node.state is State.PENDING or str(node.reason).startswith(REFUSED)
        }

    def _skipped(self, stopped: set[str]) -> list[Node]:
        rule_for = self._following.plan.rule_for
        return [
            node
            for nodes in self.frontier.skipped.scan({Drop.PLAN})
            for node in nodes
            if _host(node) not in stopped and not ((rule := rule_for(node.url)) and rule.is_banned)
        ]

    def _note_changes(self, revision: Revision) -> None:
        state, shortfalls = self._following.state, revision.shortfalls()
        finds = revision.finds(set(state.samples)) if state.samples else Counter()
        unreached = revision.unreached()
        hosts = {*finds, *shortfalls, *unreached} - revision.failing
        for host in sorted(revision.suspects(hosts) - state.changed_hosts):
            state.changed_hosts.add(host)
            self.context.stats["frontier/plan/changed_hosts"] += 1
            cause = "fewer items have come from the hosts that it links to"
            if host in finds:
                cause = f"the audit has found {finds[host]:,} items that the plan misses"
            elif host in unreached:
                cause = "the spider has asked for nothing like the plan's own URLs"
            elif host in shortfalls:
                cause = (
                    f"it gave {revision.items[host]:,} items, and last time {shortfalls[host]:,}"
                )
            logger.warning(
                "%s seems to have changed: %s. It is now crawled in full, to mend the plan.",
                *(host, cause),
            )

    def _sample(self, skipped: list[Node]) -> bool:
        state, plan = self._following.state, self._following.plan
        drawn: list[Node] = []
        if state.stage is Stage.PLANNED and self.config.revisit != "none":
            pages = self._pages_with_items * self.frontier.backend.workers
            size = audit.sample_size(self.config.audit, pages, self._following.other_samples)
            state.stage, drawn = Stage.SAMPLES, audit.draw_samples(skipped, plan, size, self._dice)
        elif state.stage is Stage.SAMPLES:
            parents = self.frontier.nodes.get({n.parent for n in skipped if n.parent is not None})
            links = (n for n in skipped if n.parent in parents and parents[n.parent].flags & SAMPLE)
            drawn = audit.draw_links(links, plan, len(state.samples), self._dice)
            state.stage = Stage.LINKS
        state.samples += [node.key for node in drawn]
        self.context.stats["frontier/plan/sampled"] += len(drawn)
        before = len(self.frontier)
        self.frontier.skipped.sample(drawn)
        return len(self.frontier) > before

    def _release(self, nodes: Iterable[Node]) -> bool:
        before = len(self.frontier)
        for node in nodes:
            self.frontier.skipped.release(node)
        return len(self.frontier) > before

    def _conclude(self, revision: Revision, skipped: int) -> bool:
        following, state = self._following, self._following.state
        crawled_in_full = state.changed_hosts if following.is_followed else following.plan.hosts
        made = revision.next_plan(crawled_in_full, self._may_try)
        if isinstance(made, Trial):
            state.stage, state.on_trial, state.allowance = Stage.REST, made.kinds, made.allowance
            state.trials.append(made.kinds)
            self.context.stats["frontier/plan/trials"] += 1
            following.try_out([page.key for page in made.pages])
            return True
        state.stage, state.allowance = Stage.DONE, 0
        made.arguments = following.arguments
        following.store.write_plan(made)
        self._log(revision, made, skipped)
        following.plan = made
        return False

    def _may_try(self, kinds: frozenset[Glob]) -> bool:
        trials = self._following.state.trials
        return len(trials) < _MOST_TRIALS and trials.count(kinds) < _TRIALS_OF_ONE

    def _log_savings(self, items: int, skipped: int) -> None:
        plan, state = self._following.plan, self._following.state
        # A host that has just moved is there under both names.
        expected = {n.removeprefix("www."): host.expected_items for n, host in plan.hosts.items()}
        if skipped:
            self.context.stats["frontier/plan/skipped"] += skipped
            logger.info(
                "The plan skipped %s links and sampled %s more. The crawl has %s items, and the "
                "plan expects %s.",
                *(f"{skipped:,}", f"{len(state.samples):,}", f"{items:,}"),
                f"{sum(expected.values()):,}",
            )

    def _log(self, revision: Revision, made: Plan, skipped: int) -> None:
        old, state = self._following.plan, self._following.state
        if not self._following.is_followed:
            return
        self._log_savings(revision.items.total(), skipped)
        new = [host for name, host in made.hosts.items() if host is not old.hosts.get(name)]
        if not new:
            logger.info(
                "The plan is left as it was: no host has been crawled to its end with items."
            )
        elif state.changed_hosts or made.hosts.keys() - old.hosts.keys():
            logger.info(
                "The new plan reaches every item in %s requests. Without it they took %s.",
                *(f"{sum(h.requests for h in new):,}", f"{sum(h.full_crawl for h in new):,}"),
            )


def _host(node: Node) -> str:
    return parts_of(node.url).host
