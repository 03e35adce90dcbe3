"""``add``, ``retry``, ``deny``, ``pause`` and ``reset``."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import closing
from difflib import get_close_matches
from itertools import islice
from types import MethodType
from typing import TYPE_CHECKING, Any

from scrapy import Request

from scrapy_frontiers.cli.inspection import (
    dropped_nodes,
    failed_nodes,
)
from scrapy_frontiers.cli.jobs import FolderJob, StoredJob
from scrapy_frontiers.cli.selections import matcher, name_of, select
from scrapy_frontiers.cli.terminal import progress, warn
from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.backend import BATCH, Backend
from scrapy_frontiers.frontier.budget import Off
from scrapy_frontiers.frontier.environment import Environment
from scrapy_frontiers.frontier.frontier import Frontier
from scrapy_frontiers.jobs.commands import JobCommand, can_be_allowed
from scrapy_frontiers.jobs.upgrade import upgrade_job
from scrapy_frontiers.limits.host_budgets import host_name
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.nodes import UNSEEN, UNSTORED
from scrapy_frontiers.strategies.base import Strategy
from scrapy_frontiers.strategies.bundled import build_strategy

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.patterns.outlines import Pattern
    from scrapy_frontiers.site_stats.counts import Counts


def add(job: StoredJob, urls: Sequence[str], callback: str) -> dict[str, Any]:
    method = _callback(job, callback)
    outcomes, new = Counter[str](), {}
    for start in progress(range(0, len(urls), BATCH), "Reading"):
        keys = {url: job.page_key(Request(url, method)) for url in urls[start : start + BATCH]}
        known = job.backend.nodes.get(list(keys.values()))
        for url, key in keys.items():
            if key in new or (key in known and known[key].state not in UNSEEN):
                outcomes["already_known"] += 1
            elif rule := job.filter.rule_against(url):
                outcomes[f"dropped_by_{rule.value}"] += 1
            else:
                new[key] = url
    _send(job, [JobCommand(add=part, callback=callback) for part in _batches([*new.values()])])
    if callback and outcomes["already_known"]:
        warn("URLs that the job already knows keep the callback that they have.")
    return {"added": len(new), **outcomes}


def _callback(job: StoredJob, name: str) -> MethodType | None:
    known = job.about.callbacks
    if known is None and name:
        raise FrontierError("The job does not know its spider's callbacks yet. Resume it once.")
    choices = f"Its callbacks: {', '.join(filter(None, known or ())) or 'none'}."
    if not name:
        if known is not None and "" not in known:
            warn(
                "The spider has no parse method, so a URL will fail unless the spider has asked "
                f"for one like it. To be sure, give --callback. {choices}"
            )
        return None
    if name not in (known or ()):
        raise FrontierError(f"The spider {job.about.spider} has no callback {name!r}. {choices}")
    return _stand_in(job, name)


def _stand_in(job: StoredJob, name: str) -> MethodType:
    """A dummy method of this name.

    That is enough, since a request stores only its callback's name.
    """
    setattr(job.spider, name, method := MethodType(lambda spider, response: None, job.spider))
    return method


def retry(job: StoredJob, urls: Sequence[str]) -> dict[str, Any]:
    nodes = failed_nodes(job)
    if urls:
        pages = {job.page_key(Request(url)): url for url in urls}
        nodes = [node for node in nodes if node.page in pages or node.url in urls]
        found = {pages.get(node.page, node.url) for node in nodes}
        if missing := [url for url in urls if url not in found]:
            raise FrontierError(f"{missing[0]} has not failed. Try: scrapy frontier why URL")
    keys = [node.key for node in nodes if not node.flags & UNSTORED]
    _send(job, [JobCommand(retry=part) for part in _batches(keys)])
    unstored = {"not_stored": len(nodes) - len(keys)} if len(keys) < len(nodes) else {}
    return {"queued_again": len(keys), **unstored}


def retry_dropped(job: StoredJob, patterns: Sequence[str]) -> dict[str, Any]:
    nodes = {node.key: can_be_allowed(node) for node, _, _ in dropped_nodes(job, patterns)}
    if patterns and not nodes:
        raise FrontierError("Nothing was queued. Try: scrapy frontier dropped")
    keys = [key for key, is_kept in nodes.items() if is_kept]
    _send(job, [JobCommand(allow=part) for part in _batches(keys)])
    unstored = {"not_stored": len(nodes) - len(keys)} if len(keys) < len(nodes) else {}
    return {"queued_again": len(keys), **unstored}


def deny(job: StoredJob, arguments: Sequence[str]) -> dict[str, Any]:
    selections = select(job, arguments)
    _send(job, [JobCommand(deny={each.name: each.entry for each in selections})])
    rows = list(job.site_stats.pattern_counts())
    like: dict[Pattern, Counts] = {}
    for each in selections:
        found = {p: t for p, t in rows if any(map(each.matches, filter(None, _examples(t))))}
        like |= found
        if not (found or each.row):
            warn(f"{each.name} matches no example in scrapy frontier patterns. Is it mistyped?")
        if needed := [
            pattern for pattern, counts in found.items() if counts.fruitful or counts.route
        ]:
            warn(f"{each.name} covers {needed[0]}, which has brought items or led to some.")
    return {
        "denied": len(selections),
        "requests_so_far_like_these": sum(counts.requests for counts in like.values()),
        "their_new_items": sum(counts.new_items for counts in like.values()),
    }


def _examples(counts: Counts) -> tuple[str, ...]:
    return counts.example, counts.route, counts.dropped_example


def undeny(job: StoredJob, arguments: Sequence[str]) -> dict[str, Any]:
    names, entries = list(map(name_of, arguments)), job.denials()
    if unknown := [name for name in names if name not in entries]:
        raise FrontierError(f"{unknown[0]} is not denied. See scrapy frontier status.")
    rest = (entry for name, entry in entries.items() if name not in names)
    is_freed = matcher(*(entries[name] for name in names))
    others = job.filter_with(rest)
    # Links that the crawl drops between this look and the command are left to ``retry``.
    keys = [
        node.key
        for node, _, _ in dropped_nodes(job, [Drop.DENY.value])
        if can_be_allowed(node) and is_freed(node.url) and not others.rule_against(node.url)
    ]
    releases = [JobCommand(release=part) for part in _batches(keys)]
    _send(job, [JobCommand(deny=dict.fromkeys(names)), *releases])
    return {"undenied": len(names), "queued_again": len(keys)}


def pause(job: StoredJob, hosts: Sequence[str], *, is_paused: bool) -> dict[str, Any]:
    queues, paused = job.backend.nodes.queue_sizes(), job.hosts_off(*Off)
    names = [host if host in queues or host in paused else _without_port(host) for host in hosts]
    for name in names:
        if not (is_paused or name in paused):
            raise FrontierError(f"{name} is not paused. See scrapy frontier status.")
        if is_paused and name not in queues:
            nearest = get_close_matches(name, list(islice(queues, 10_000)), n=1)
            warn(f"{name} has no pending request." + "".join(f" Is it {n}?" for n in nearest))
    _send(job, [JobCommand(retire=dict.fromkeys(names, is_paused))])
    pending = sum(queues.get(name, 0) for name in names)
    return {"paused" if is_paused else "unpaused": len(names), "their_pending_requests": pending}


def _without_port(host: str) -> str:
    """Patterns show a host's port, which the name of its download slot lacks."""
    return host_name(host if "//" in host else f"//{host}")


def reset(job: StoredJob, *, is_confirmed: bool) -> dict[str, Any]:
    _refuse_if_running(job)
    if not is_confirmed:
        print(
            f"Delete all that the job {job.name} has seen and queued? [y/N] ",
            end="",
            file=sys.stderr,
            flush=True,
        )
        if sys.stdin.readline().strip().lower() not in {"y", "yes"}:
            raise FrontierError("Nothing was deleted. To reset without being asked, add --yes.")
        _refuse_if_running(job)
    job.delete()
    return {"deleted": job.name}


def _refuse_if_running(job: StoredJob) -> None:
    if workers := job.workers():
        raise FrontierError(f"The job {job.name} is in use by {', '.join(workers)}. Stop it first.")


def _batches(values: list[Any]) -> list[list[Any]]:
    return [values[start : start + BATCH] for start in range(0, len(values), BATCH)]


def _send(job: StoredJob, commands: list[JobCommand]) -> None:
    if not isinstance(job, FolderJob):
        _carry_out(job, job.backend, commands)
    elif job.workers():
        for command in commands:
            job.commands.post(command)
    elif commands:
        with closing(job.open_to_write()) as backend:
            # A killed crawl may have left earlier commands, which must not overrule these.
            _carry_out(job, backend, [*job.commands.take(), *commands])
        job.commands.discard_taken()


def _carry_out(job: StoredJob, backend: Backend, commands: list[JobCommand]) -> None:
    class Seeding(Strategy):
        """All that is needed of the job's own strategy, which may not be importable here."""

        merges = Strategy.merges * len(job.about.seed)

        def seed(self) -> tuple[float, ...]:
            return job.about.seed

    upgrade_job(backend)
    frontier = Frontier(Config(), build_strategy(Seeding, Config()), backend, Environment())
    for command in progress(commands, "Writing"):
        if command.callback:
            _stand_in(job, command.callback)
        command.carry_out(frontier, job.page_key, job.spider)
        backend.commit()
