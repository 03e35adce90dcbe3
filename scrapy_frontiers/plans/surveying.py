"""Read a survey of the site from a crawl's nodes and link graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.items.records import ItemRecords
from scrapy_frontiers.model.answers import has_answered
from scrapy_frontiers.model.drops import Drop, drop_of
from scrapy_frontiers.model.nodes import FINISHED, REDIRECTED, ROOT, Node, State
from scrapy_frontiers.model.visits import MAX_LINKS
from scrapy_frontiers.patterns.globs import Glob, kind_of
from scrapy_frontiers.plans.link_arguments import ARGUMENTS
from scrapy_frontiers.plans.plan import HostPlan, Plan, without_parameters
from scrapy_frontiers.plans.survey import Status, Survey, SurveyedPage
from scrapy_frontiers.plans.words import blank_cursors, blank_names_of_records, number_pages
from scrapy_frontiers.site_stats.alias_rules import proven_rules, without
from scrapy_frontiers.site_stats.page_notes import NOTES, PageNote
from scrapy_frontiers.site_stats.upgrade import note_of_old_page

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.frontier.backend import Backend, Metadata
    from scrapy_frontiers.site_stats.site_stats import SiteStats

#: A survey is in memory, at about a kilobyte for each request.
MOST_REQUESTS = 1_000_000
_LONGEST_CHAIN = 20  # redirects


def read_survey(backend: Backend, site_stats: SiteStats, plan: Plan) -> Survey:
    """It leaves out what the user has excluded, by a setting or in the plan."""
    return _Surveyor(backend, site_stats, plan).survey()


def read_items(metadata: Metadata, keys: Sequence[int]) -> Iterator[PageNote | None]:
    """Each page's note, with those of its items that the change filter has kept back."""
    for note, keyed in zip(
        NOTES.get_many(metadata, keys), ItemRecords(metadata).pages(keys), strict=True
    ):
        if keyed.packed:
            note = note or PageNote()
            note.items = list({*note.items, *keyed.digests})
        yield note


class _Surveyor:
    def __init__(self, backend: Backend, site_stats: SiteStats, plan: Plan) -> None:
        self._backend, self._site_stats, self._plan = backend, site_stats, plan
        #: By the key of the fingerprint, and for those that were fetched by the key of the node.
        self._pages: dict[int, SurveyedPage] = {}
        self._fetched: dict[int, SurveyedPage] = {}
        self._parents: dict[SurveyedPage, int | None] = {}
        self._kinds: dict[Glob, Glob] = {}
        self._roots: list[SurveyedPage] = []
        self._aliases: list[SurveyedPage] = []
        #: Redirects, copies and aliases, each with the page that it stands for.
        self._twins: dict[SurveyedPage, SurveyedPage] = {}

    def survey(self) -> Survey:
        for nodes in self._backend.nodes.scan({*FINISHED, State.DROPPED}):
            for node in nodes:
                self._add(node)
        self._read_pages()
        self._drop_links_with_other_arguments()
        replaced = self._find_aliases()
        for page in self._pages.values():
            links = {replaced.get(link, link) for link in page.links} - {page}
            page.links = sorted(links, key=lambda link: link.url)
        for page, twin in self._twins.items():
            for _ in range(_LONGEST_CHAIN):
                twin = self._twins.get(twin, twin)
            page.links, page.items = twin.links, twin.items
            page.is_sitemap = twin.is_sitemap
            if twin.status is Status.FAILED:
                page.status = twin.status
        number_pages(self._pages.values())
        blank_names_of_records(self._pages.values())
        blank_cursors(self._pages.values())
        known = {page for page in self._fetched.values() if page.url in self._plan.urls}
        return Survey(list(dict.fromkeys(self._roots)), known.difference(self._roots))

    def _add(self, node: Node) -> None:
        if (status := self._status_of(node)) is None:
            return
        if (page := self._pages.get(node.page)) is None:
            kind = self._kinds.setdefault(kind := kind_of(node.url), kind)  # one object for all
            page = self._pages[node.page] = SurveyedPage(node.key, node.url, kind, status)
            self._parents[page] = node.parent
        elif status is Status.ANSWERED:  # a second try has succeeded
            page.status = status
        if self._may_be_alias(node):
            self._aliases.append(page)
        if node.state in FINISHED:
            self._fetched[node.key] = page
            if node.flags & ROOT and not node.flags & REDIRECTED:
                self._roots.append(page)

    def _status_of(self, node: Node) -> Status | None:
        if node.state in FINISHED:
            return Status.ANSWERED if has_answered(node) else Status.FAILED
        drop = drop_of(node)
        if drop in (Drop.PLAN, Drop.UNLINKED):
            is_known = drop is Drop.PLAN or self._plan.rule_for(node.url)
            return Status.SKIPPED if is_known else None
        return Status.SET_ASIDE if drop and drop.is_audited else None

    def _read_pages(self) -> None:
        originals: dict[SurveyedPage, str] = {}
        wide: set[int] = set()
        for batch in self._backend.graph.scan():
            records = [record for record in batch if record.key in self._fetched]
            notes = read_items(self._backend.metadata, [record.key for record in records])
            for record, note in zip(records, notes, strict=True):
                page, keys = self._fetched[record.key], record.link_keys
                links = [link for key in keys if (link := self._pages.get(key)) is not None]
                if record.redirected:
                    self._twins.update((page, link) for link in links if link is not page)
                    continue
                page.links += links
                if len(keys) >= MAX_LINKS:
                    wide.add(record.key)
                note = note or note_of_old_page(record)
                page.items, page.is_sitemap = page.items.union(note.items), note.is_sitemap
                if note.original:
                    originals[page] = note.original
        for page, parent in self._parents.items() if wide else ():
            if parent in wide:
                self._fetched[parent].links.append(page)
        by_url = {page.url: page for page in self._fetched.values()} if originals else {}
        self._twins.update((copy, by_url[url]) for copy, url in originals.items() if url in by_url)
        for page in set(self._pages.values()).difference(self._roots):
            if (rule := self._plan.rule_for(page.url)) and rule.is_banned:
                page.links, page.items, page.status = [], frozenset(), Status.SKIPPED

    def _drop_links_with_other_arguments(self) -> None:
        """A plan must reach each page as its listing did, or its items would differ."""
        stored = ARGUMENTS.get_many(self._backend.metadata, self._fetched)
        given = {page: own for page, own in zip(self._fetched.values(), stored, strict=True) if own}
        usual: dict[SurveyedPage, tuple[int, bytes]] = {}
        for key, page in self._pages.items() if given else ():
            parent = self._fetched.get(self._parents[page] or 0)
            if parent in given and key in given[parent] and not parent.items:
                usual[page] = key, given[parent][key]
        for page in set(self._fetched.values()) if usual else ():
            own = given.get(page, {})
            page.links = [
                link
                for link in page.links
                if link not in usual or own.get(usual[link][0]) == usual[link][1]
            ]

    def _find_aliases(self) -> dict[SurveyedPage, SurveyedPage]:
        """Note the aliases.

        Return those that look like their original, so that no rule could skip them.
        """
        rules = {name: proven_rules(host.aliases) for name, host in self._site_stats.hosts.items()}

        def plain(page: SurveyedPage) -> str:
            host = self._plan.hosts.get(page.kind.host, HostPlan())
            return without(
                without_parameters(page.url, host.ignored), rules.get(page.kind.host, ())
            )

        fetched = self._fetched.values() if self._aliases else ()
        first = {plain(page): page for page in fetched if page.status is Status.ANSWERED}
        replaced: dict[SurveyedPage, SurveyedPage] = {}
        for page in self._aliases:
            if page.status is not Status.ANSWERED and (twin := first.get(plain(page))):
                page.status = Status.SKIPPED
                (replaced if twin.kind == page.kind else self._twins)[page] = twin
        return replaced

    def _may_be_alias(self, node: Node) -> bool:
        if (drop := drop_of(node)) is Drop.PLAN:
            host = self._plan.hosts.get(kind_of(node.url).host, HostPlan())
            return without_parameters(node.url, host.ignored) != node.url
        return drop in (Drop.TRAP_ALIAS, Drop.TRAP_SESSION)
