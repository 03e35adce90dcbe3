"""Run each action of the command, and show its result.

What only one action needs is imported there, so that the others start sooner.
"""

from __future__ import annotations

import io
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn

from rich.live import Live
from scrapy.settings import Settings

from scrapy_frontiers.cli import control, hosts, inspection, items, views
from scrapy_frontiers.cli.jobs import StoredJob, find_job, find_plan
from scrapy_frontiers.cli.patterns import patterns
from scrapy_frontiers.cli.status import status
from scrapy_frontiers.cli.terminal import print_fields, print_json, show
from scrapy_frontiers.cli.url_lists import read_urls, typed_url
from scrapy_frontiers.cli.why import why
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.files import open_atomically, write_atomically

Action = Callable[[Namespace, Settings], None]
Work = Callable[[StoredJob, Namespace], object]


def _on_job(view: Callable[[Any], None]) -> Callable[[Work], Action]:
    """Give the function the job, and print its result with ``view`` or as JSON."""

    def decorate(work: Work) -> Action:
        def run(options: Namespace, settings: Settings) -> None:
            with find_job(settings, options.spider) as job:
                result = work(job, options)
            (print_json if options.json else view)(result)

        return run

    return decorate


def run_crawl(options: Namespace, settings: Settings) -> None:
    if os.name != "posix":
        raise FrontierError(
            "This action needs Linux or macOS. Start each worker with scrapy crawl."
        )
    from scrapy_frontiers.cli.cores.crawl import crawl

    if not crawl(options, settings):
        raise FrontierError("The crawl has failed. The workers' log says why.")


def run_status(options: Namespace, settings: Settings) -> None:
    (_watch if options.watch else _status)(options, settings)


@_on_job(lambda facts: show(views.status_view(facts)))
def _status(job: StoredJob, options: Namespace) -> object:
    return status(job)


def _watch(options: Namespace, settings: Settings) -> NoReturn:
    """Until Ctrl-C. A pipe gets one report after another, and JSON one on each line."""
    is_live = sys.stdout.isatty() and not options.json
    with Live(auto_refresh=False) if is_live else nullcontext() as screen:
        while True:
            with find_job(settings, options.spider) as job:  # anew, to see the latest commit
                facts = status(job)
            if screen is not None:
                screen.update(views.status_view(facts), refresh=True)
            elif options.json:
                print_json(facts, indent=None)
            else:
                show(views.status_view(facts))
                print(flush=True)
            time.sleep(1)


def run_items(options: Namespace, settings: Settings) -> None:
    from scrapy_frontiers.cli.item_files import STDOUT, ItemFile

    with find_job(settings, options.spider) as job:
        file, catalogue = ItemFile(options.output, job.settings), items.Catalogue(job)
        file.write(catalogue)
    if file.path != STDOUT:
        (print_json if options.json else print_fields)(
            {"file": file.path, "items": catalogue.count}
        )
    catalogue.check_complete()


@_on_job(views.show_history)
def run_history(job: StoredJob, options: Namespace) -> object:
    return items.history(job, options.key)


def run_changes(options: Namespace, settings: Settings) -> None:
    with find_job(settings, options.spider) as job:
        if options.output is None:
            items.write_changes(job, options.since, options.until, sys.stdout.buffer)
            return
        with open_atomically(options.output) as file:
            count = items.write_changes(job, options.since, options.until, file)
    (print_json if options.json else print_fields)({"file": str(options.output), "changes": count})


@_on_job(views.show_patterns)
def run_patterns(job: StoredJob, options: Namespace) -> object:
    return patterns(job, options.number)


def run_plan(options: Namespace, settings: Settings) -> None:
    from scrapy_frontiers.cli import plans

    path = Path(options.file).expanduser() if options.file else find_plan(settings, options.spider)
    if path:
        plan = plans.plan_of_file(path)
    else:
        with find_job(settings, options.spider) as job:
            plan = plans.plan_of_job(job)
    view = views.show_rules if options.rules else views.show_plan
    (print_json if options.json else view)(plan)


@_on_job(views.show_rows)
def run_top(job: StoredJob, options: Namespace) -> object:
    return inspection.top(job, options.number)


@_on_job(views.show_why)
def run_why(job: StoredJob, options: Namespace) -> object:
    return why(job, typed_url(options.url))


def run_hosts(options: Namespace, settings: Settings) -> None:
    with find_job(settings, options.spider) as job:
        rows = hosts.hosts(job)
    if options.output is None:
        (print_json if options.json else views.show_rows)(rows)
        return
    write_atomically(options.output, hosts.as_csv(rows))
    (print_json if options.json else print_fields)(
        {"file": str(options.output), "hosts": len(rows)}
    )


@_on_job(views.show_rows)
def run_failed(job: StoredJob, options: Namespace) -> object:
    return inspection.failed(job, options.number)


@_on_job(views.show_rows)
def run_dropped(job: StoredJob, options: Namespace) -> object:
    return inspection.dropped(job, options.patterns, options.number)


@_on_job(print_fields)
def run_retry(job: StoredJob, options: Namespace) -> object:
    if options.dropped:
        return control.retry_dropped(job, options.chosen)
    return control.retry(job, read_urls(options.chosen))


@_on_job(print_fields)
def run_add(job: StoredJob, options: Namespace) -> object:
    return control.add(job, read_urls(options.urls), options.callback)


@_on_job(print_fields)
def run_deny(job: StoredJob, options: Namespace) -> object:
    return control.deny(job, options.patterns)


@_on_job(print_fields)
def run_undeny(job: StoredJob, options: Namespace) -> object:
    return control.undeny(job, options.patterns)


@_on_job(print_fields)
def run_pause(job: StoredJob, options: Namespace) -> object:
    return control.pause(job, options.hosts, is_paused=True)


@_on_job(print_fields)
def run_unpause(job: StoredJob, options: Namespace) -> object:
    return control.pause(job, options.hosts, is_paused=False)


@_on_job(print_fields)
def run_reset(job: StoredJob, options: Namespace) -> object:
    return control.reset(job, is_confirmed=options.yes)


@_on_job(print_fields)
def run_export(job: StoredJob, options: Namespace) -> object:
    from scrapy_frontiers.cli import graph

    write, buffer = graph.writer_for(options.output), io.BytesIO()
    write(links := graph.redacted(graph.graph_of(job)), buffer)
    write_atomically(options.output, buffer.getvalue())
    return {"file": str(options.output), "pages": len(links), "links": links.number_of_edges()}


@_on_job(views.show_comparison)
def run_compare(job: StoredJob, options: Namespace) -> object:
    from scrapy_frontiers.cli.compare import Comparison

    return Comparison(job, options.topic, options.number).summary()


@_on_job(print_fields)
def run_report(job: StoredJob, options: Namespace) -> object:
    from scrapy_frontiers.cli.report import report

    write_atomically(options.output, report(job, options.topic).encode())
    return {"report": str(options.output.resolve())}
