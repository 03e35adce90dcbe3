"""Skip the links that the plan does not follow, and keep them for its audit."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.credentials.retracing import needed_pages
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.jobs.ownership import digest_for_a_plan
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import AUDITED, Drop, Reason, drop_of
from scrapy_frontiers.model.hooks import Action, Decision, PageHandler
from scrapy_frontiers.model.nodes import REDIRECTED, SAMPLE, Node, PageRecord, State
from scrapy_frontiers.patterns.globs import kind_of, parts_of
from scrapy_frontiers.plans.plan import Plan, Role, Rule, twin_of, without_parameters
from scrapy_frontiers.plans.plan_file import read_plan
from scrapy_frontiers.plans.revision import Revision
from scrapy_frontiers.plans.state import PlanStore, Review, Stage
from scrapy_frontiers.plans.surveying import read_survey
from scrapy_frontiers.site_stats.hashes import HashSet, hash_of

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.model.visits import DiscoveredLink, Visit


logger = logging.getLogger(__name__)

#: A listing may have this many times its known pages, and a few more, before it may be a trap.
_GROWTH, _FEW_PAGES = 4, 20


class PlanFollowing(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        #: The keys of pages that bring no item, but a cookie or a token that others need.
        self.needed = needed_pages(self.frontier)
        path, spider = self.config.plan, context.spider.name
        self.store = PlanStore(self.frontier.metadata)
        self.from_file = Plan() if path is None else read_plan(path)
        if self.from_file.spider not in ("", spider):
            raise SettingError(
                f"FRONTIER_PLAN, {path}, is the plan of the spider {self.from_file.spider!r}, not "
                f"of {spider!r}. Give each its own, as in FRONTIER_PLAN=plans/%(name)s.json."
            )
        #: False under FRONTIER_REVISIT=all, where the job's plan is only kept up to date.
        self.is_followed = path is not None or self.config.revisit != "all"
        self.plan, self.state = Plan(), Review()
        #: The records that a quick pass has sampled. They count toward the least size of the audit.
        self.other_samples = 0
        self._asked = HashSet(megabytes=4)
        self._on_trial: list[int] = []
        self._new_pages = Counter[Rule]()
        self.arguments = digest_for_a_plan(context.spider, self.config)

    def read_plan(self) -> None:
        is_first = self.frontier.backend.has_begun_run
        if self.from_file.hosts or (self.config.plan and is_first):
            self.plan = self.from_file
            if is_first:  # for workers on machines that lack the file
                self.store.write_plan(self.plan)
        else:
            self.plan = self.store.read_plan()
        if self.plan.arguments not in (None, self.arguments):
            if self.is_followed:
                logger.warning(
                    "The plan was made under other spider arguments, so this crawl is a full one. "
                    "Name those that do not matter in FRONTIER_IGNORE_ARGUMENTS."
                )
            self.plan = self.plan.with_only_edits()
        elif self.config.revisit == "none" and not self.plan.hosts:
            self.plan = self._plan_of_old_job()
        self.state = self.store.read_review()
        if is_first and self.state.stage is Stage.DONE:
            self.state = Review()
            self.store.write_review(self.state)

    def follow_leader(self) -> None:
        if self.frontier.backend.shared and not self.frontier.ranker.is_leader:
            self.state = self.store.read_review(self.state)

    def skips(self, url: str, *, is_from_items: bool) -> bool:
        if not (self.is_followed and (rule := self.plan.rule_for(url))):
            return False
        is_in_force = rule.is_edited or rule.glob.host not in self.state.changed_hosts
        is_wanted = rule.glob in self.state.detours or (
            url in self.plan.urls and not rule.is_banned
        )
        return is_in_force and not is_wanted and rule.skips(is_from_items=is_from_items)

    def follows(self, url: str) -> bool:
        """Whether it is a listing or a record, in the plan as it stands."""
        rule = self.plan.rule_for(url)
        return rule is None or rule.role is not Role.SKIP

    @property
    def samples(self) -> set[int]:
        """The keys of the audit's pages, whose links are not followed."""
        return set() if self.state.changed_hosts else set(self.state.samples)

    def note_queued(self, url: str) -> None:
        if plain := self._plain(url):
            self._asked.add(hash_of(plain))

    def sending(self, visit: Visit) -> None:
        url, hosts = visit.node.url, self.plan.hosts
        if (host := parts_of(url).host) not in hosts and twin_of(host) in hosts:
            self.plan = self.plan.with_twin(host)
        rule = self.plan.rule_for(url)
        if rule and rule.role is not Role.SKIP and not (rule.is_of_records or visit.is_revisit):
            self._new_pages[rule] += 1
            visit.is_planned = self._new_pages[rule] <= _GROWTH * rule.pages + _FEW_PAGES

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        state = self.state
        if state.allowance > 0 and link.is_open and self._is_on_trial(link.url):
            state.allowance -= 1
            link.flags |= SAMPLE
            self._on_trial.append(link.key)

    def admit(self, visit: Visit, link: DiscoveredLink, known: Node | None) -> Decision | None:
        request = link.request
        if request is None or link.key in self.needed or not self._holds(visit, link.url):
            return None
        if known and drop_of(known) is Drop.PLAN and self.frontier.skipped.has_request(known):
            return Decision(Action.IGNORE, Drop.PLAN.value)  # it is held already
        is_in_start_chain = visit.node.depth + 1 < self.config.start_chain
        # A form may bring no item, and still log the crawl in.
        if request.method != "GET" or is_in_start_chain or request.meta.get(meta.ALLOW_TRAP):
            return None
        return Decision.hold(Drop.PLAN)

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        if self._on_trial:
            self.try_out(self._on_trial)
            self._on_trial = []

    def try_out(self, keys: list[int]) -> None:
        """Have the trap guard let go of those that it has set aside."""
        nodes = self.frontier.nodes.get(keys).values()
        self.frontier.skipped.sample(node for node in nodes if drop_of(node) in AUDITED)

    def _is_on_trial(self, url: str) -> bool:
        kinds = self.state.on_trial
        return kind_of(url) in kinds or any(
            k.is_numbered and k.matches(parts_of(url)) for k in kinds
        )

    def _plan_of_old_job(self) -> Plan:
        """An earlier release stored nothing that would tell its records from its listings."""
        backend = self.frontier.backend
        if len(self.frontier) or backend.nodes.counts[State.STALE]:
            return Plan()
        survey = read_survey(backend, self.context.tracker.site_stats, Plan())
        self.store.write_plan(plan := Revision(survey, Plan(), set()).without_trials())
        return plan

    def _holds(self, visit: Visit, url: str) -> bool:
        if self.skips(url, is_from_items=visit.items > 0):
            return True
        if not self.is_followed or parts_of(url).host in self.state.changed_hosts:
            return False
        if self.is_sample(visit.node):  # or else each sample would begin a crawl of its own
            return True
        plain = self._plain(url)
        return bool(plain) and plain != url and hash_of(plain) in self._asked

    def is_sample(self, node: Node) -> bool:
        if not node.flags & SAMPLE or parts_of(node.url).host in self.state.changed_hosts:
            return False
        is_auditing = self.state.stage in (Stage.SAMPLES, Stage.LINKS)
        is_redirect = is_auditing and bool(node.flags & REDIRECTED)
        return is_redirect or Reason.unpack(node.reason).drop is Drop.PLAN

    def _plain(self, url: str) -> str:
        host = self.plan.hosts.get(parts_of(url).host) if self.is_followed else None
        return without_parameters(url, host.ignored) if host and host.ignored else ""
