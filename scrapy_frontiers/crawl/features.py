"""Build the features of a crawl, and take them through its start, its empty queue and its end."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from scrapy_frontiers.blocks.feature import Blocks
from scrapy_frontiers.changes.feature import Changes, check_settings
from scrapy_frontiers.credentials.feature import Credentials
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.fleet.feature import Worker
from scrapy_frontiers.frontier.outage import attempt
from scrapy_frontiers.guards.feature import Guards
from scrapy_frontiers.items.feature import Items
from scrapy_frontiers.jobs.feature import Job
from scrapy_frontiers.limits.feature import Limits
from scrapy_frontiers.plans.feature import Plans
from scrapy_frontiers.politeness.feature import Politeness
from scrapy_frontiers.progress.feature import Reporting
from scrapy_frontiers.site_stats.feature import Statistics
from scrapy_frontiers.sitemaps.feature import Sitemaps

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from scrapy_frontiers.blocks.held_responses import Submit
    from scrapy_frontiers.context import Context


class Features:
    """Each is built after those that it is given."""

    def __init__(self, context: Context, submit: Submit) -> None:
        self._context, frontier = context, context.frontier
        check_settings(context)
        self.statistics = Statistics(frontier, context.tracker, context.stats)
        self.politeness = Politeness(context)
        self.job = Job(context) if frontier.backend.durable else None
        self.items = Items(context, self.job)
        self.blocks = Blocks(context, submit)
        self.plans = Plans(context) if context.config.plan or context.makes_passes else None
        self.sitemaps = Sitemaps(context, self.plans)
        self.credentials = Credentials(context, self.job) if self.job or context.revisits else None
        self.guards = Guards(context)
        self.limits = Limits(context, self.guards)
        self.changes = (
            Changes(
                context, self.job, self.items, self.sitemaps, self.plans, self.blocks, self.limits
            )
            if context.revisits
            else None
        )
        self.reporting = Reporting(context, self.limits)
        self.worker = Worker(context, self.job) if self.job and frontier.backend.shared else None
        first = self.statistics, self.politeness, self.items, self.blocks, self.plans, self.sitemaps
        # The job hears last, so that a checkpoint has all that the others do about its pages.
        others = self.credentials, self.guards, self.limits, self.changes, self.reporting, self.job
        frontier.features = [feature for feature in (*first, *others) if feature]

    async def start(self) -> None:
        """Everything is open, and no request has gone yet. A FrontierError refuses the crawl."""
        context = self._context
        await context.assessor.fetch_goals(context.engine.download)
        if self.job:
            self.job.resume()
        self.blocks.hosts.let_all_in()
        if self.plans:
            self.plans.start()
        self.sitemaps.start()
        if self.changes:
            self.changes.start()
        if self.credentials:
            passes, is_alone = (
                self.changes and self.changes.passes,
                context.frontier.backend.has_begun_run,
            )
            self.credentials.start(is_new_pass=bool(passes and is_alone and not passes.is_split))
        await self.items.start()
        context.frontier.ranker.recall()
        if self.worker:
            self.worker.start()

    def start_requests_ended(self) -> None:
        if self.worker:
            self.worker.start_requests_ended()
        if self.credentials:
            self.credentials.start_requests_ended()
        self.limits.coverage.start_requests_ended()

    def tick(self) -> None:
        if self._context.frontier.backend.take_notice():
            for step in (self.limits.read_denials, self.items.look_for_marks):
                attempt(step, otherwise=None)
        for feature in self._context.frontier.features:
            attempt(feature.tick, otherwise=None)

    def starved(self) -> None:
        """The engine has room, and the frontier has no request for it just now."""
        if self.worker:
            self.worker.report_hosts()
        self.limits.stop_if_spent()
        self.blocks.conclude_if_quiet()

    def go_on(self) -> bool:
        """The queue is empty, and no page is in progress. Return whether the crawl goes on."""
        if self.worker and self.worker.fleet_has_work:
            return True
        has_more = (self.job and self.job.pauses.has_more()) or (
            self.changes and self.changes.has_more()
        )
        self.limits.stop_if_spent_when_idle(has_more=bool(has_more))
        if self._context.stop_reason:
            return False
        return any(attempt(step, otherwise=True) for step in self._steps_when_idle())

    def _steps_when_idle(self) -> Iterator[Callable[[], bool]]:
        """Each returns True if it has added requests, or may yet. The rest then wait their turn."""
        if self.job:
            yield self.job.pauses.wait_for_unpause
        yield self._catch_up
        yield self.sitemaps.look_at_other_sites
        yield self.sitemaps.queue_unlinked
        yield self.limits.release_by_depth
        passes = self.changes.passes if self.changes else None
        if passes:
            yield passes.queue_linked_pages
        yield self.guards.audit
        yield self.sitemaps.queue_the_rest
        if self.plans:
            yield partial(self.plans.review, passes.weights_of_listings if passes else dict)
        if passes:
            yield passes.end
        if self.changes:
            yield self.changes.conclude
        if self.worker:
            yield self.worker.waits_for_signs_of_life
            yield self.items.repeat_for_the_dead

    def _catch_up(self) -> bool:
        """The steps that follow judge hosts of any shard."""
        self._context.tracker.catch_up()
        return False

    def finish_reason(self) -> str | None:
        """No step has added a request, so the crawl ends."""
        return self.blocks.hosts.finish_reason() or self.limits.finish_reason()

    async def closing(self) -> None:
        """The pipelines have closed."""
        if self.job:
            await self.job.checkpoints.wait_for_batches()
        self.blocks.close()

    def close(self, reason: str) -> None:
        """Every page has finished. An error ends this, so that nothing more is stored."""
        for step in self._steps_of_closing(reason):
            if self._context.error is None:
                step()

    def _steps_of_closing(self, reason: str) -> Iterator[Callable[[], None]]:
        if self.worker and self._context.frontier.ranker.is_leader:  # for its last note of progress
            yield partial(attempt, self._context.tracker.catch_up, otherwise=None)
        if job := self.job:
            yield lambda: job.checkpoints.commit(reason or "closed")
        if self.worker:
            yield self.worker.leave
        yield self.sitemaps.report
        if self.plans:
            yield self.plans.write_file
        yield self.reporting.close

    def stopped(self, reason: str) -> None:
        """The feeds have closed too. This is called after an error as well."""
        if self.job and self._context.error is None:
            try:
                attempt(partial(self._leave, self.job, reason), otherwise=None)
            except StoreError as error:
                self._context.fail_late(error)
        self.items.report_losses()
        self.blocks.hosts.report_failure()
        if self.changes:
            self.changes.report_failure()

    def _leave(self, job: Job, reason: str) -> None:
        """The round ends as late as it can: a kill before that leaves the feeds to be completed."""
        backend, passes = self._context.frontier.backend, self.changes and self.changes.passes
        self.items.forget_held_items()
        is_last = backend.leave()
        is_complete = (
            passes.is_over() if passes else not self.changes and job.round.is_complete(reason)
        )
        is_complete = is_complete and not self.blocks.hosts.leave_pages()
        had_credentials = False
        if is_last and is_complete and self.items.readers.has_delivered:
            had_credentials = self.credentials is not None and self.credentials.forget()
            job.round.end()
            self.items.drop_written_items()
        backend.compact(wipes=had_credentials)
        job.make_private()
