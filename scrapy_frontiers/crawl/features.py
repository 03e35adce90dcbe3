"""The extensions of every crawl, in the order in which they hear of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from scrapy_frontiers.blocks.blocked_hosts import BlockedHosts
from scrapy_frontiers.changes.freshness import Freshness
from scrapy_frontiers.changes.item_changes import ItemChanges
from scrapy_frontiers.changes.passes import Passes
from scrapy_frontiers.changes.row_notes import RowNotes
from scrapy_frontiers.fleet.worker import Worker
from scrapy_frontiers.items.feed_errors import FeedErrors
from scrapy_frontiers.items.feed_mending import FeedMending
from scrapy_frontiers.items.pipeline_errors import PipelineErrors
from scrapy_frontiers.items.remote_feeds import RemoteFeeds
from scrapy_frontiers.jobs.about import Description
from scrapy_frontiers.jobs.checkpoints import Checkpoints
from scrapy_frontiers.jobs.commands import Commands
from scrapy_frontiers.jobs.pauses import Pauses
from scrapy_frontiers.jobs.recording import Recording
from scrapy_frontiers.jobs.rerank import Reranking
from scrapy_frontiers.jobs.rounds import Rounds
from scrapy_frontiers.jobs.spider_state import SpiderStateKeeper
from scrapy_frontiers.limits.coverage import Coverage
from scrapy_frontiers.limits.depth_limit import DepthLimit
from scrapy_frontiers.limits.filtering import UrlFiltering
from scrapy_frontiers.limits.host_budgets import HostBudgets
from scrapy_frontiers.limits.request_budget import RequestBudget
from scrapy_frontiers.limits.stopping import Stopping
from scrapy_frontiers.plans.following import PlanFollowing
from scrapy_frontiers.plans.reviewing import PlanReview
from scrapy_frontiers.progress.advice import Advice
from scrapy_frontiers.progress.notes import ProgressNotes
from scrapy_frontiers.progress.stats import Stats
from scrapy_frontiers.site_stats.counting import Counting
from scrapy_frontiers.sitemaps.inference import Inference
from scrapy_frontiers.sitemaps.reading import Sitemaps

if TYPE_CHECKING:
    from scrapy_frontiers.context import CrawlExtension

EXTENSIONS: Sequence[type[CrawlExtension]] = (
    Counting,
    Reranking,
    Description,
    Commands,
    UrlFiltering,
    Pauses,
    FeedErrors,
    RemoteFeeds,
    FeedMending,
    PipelineErrors,
    SpiderStateKeeper,
    Checkpoints,
    Rounds,
    Worker,
    BlockedHosts,
    Stopping,
    RequestBudget,
    HostBudgets,
    Coverage,
    Advice,
    Inference,
    Sitemaps,
    DepthLimit,
    PlanFollowing,
    PlanReview,
    Freshness,
    RowNotes,
    Passes,
    ItemChanges,
    Recording,
    Stats,
    ProgressNotes,
)

#: Why the first of each pair must come before the second. A test holds the list to this.
ORDER: Mapping[tuple[type[CrawlExtension], type[CrawlExtension]], str] = {
    (Counting, ProgressNotes): "the note is made from the ledger, once that is flushed",
    (Reranking, Commands): "a command scores requests, with values that must be this strategy's",
    (UrlFiltering, Freshness): "a revisit that the filter lets pass is put off by Freshness",
    (FeedErrors, FeedMending): "a file's size is noted once it is flushed",
    (FeedErrors, Checkpoints): "the pages whose items a feed lost are stored to run again",
    (PipelineErrors, Checkpoints): "a page is noted as unflushed before it is committed",
    (Checkpoints, Rounds): "a job with lost items has not finished",
    (RemoteFeeds, FeedMending): "the feeds have their final names",
    (Checkpoints, Worker): "a worker's last round trip carries the last checkpoint",
    (Checkpoints, Passes): "pages with lost items are queued before a pass may begin",
    (Worker, Stopping): "a worker stays open while the fleet has work",
    (BlockedHosts, Stopping): "a blocked host is retired too, but has a finish reason of its own",
    (BlockedHosts, Passes): "a pass may end without a few blocked hosts",
    (Inference, Sitemaps): "an added sitemap has the callback that its URLs are to get, if any",
    (Inference, DepthLimit): "the depth is set in the request that will be sent",
    (Inference, Freshness): "a page's arguments are those of the request that will be sent",
    (Sitemaps, Freshness): "the dates of a sitemap are noted once it has been read",
    (PlanFollowing, PlanReview): "the review is of the plan that is being followed",
    (PlanReview, Passes): "the audit may find links to pages that seemed to be unlisted",
    (Coverage, Stats): "the estimate is published",
    (Coverage, ProgressNotes): "the estimate is noted",
    (Freshness, RowNotes): "only a page that has changed has new rows",
    (Freshness, Passes): "a page that has failed keeps its stored links",
    (RowNotes, Passes): "a quick pass compares the rows",
    (Passes, ItemChanges): "removals are looked for once the pass has ended",
}
