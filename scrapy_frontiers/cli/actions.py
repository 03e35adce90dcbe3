"""Run one action of the command, and show its result."""

from __future__ import annotations

import io
import re
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from rich.live import Live

from scrapy_frontiers import parsing
from scrapy_frontiers.cli import views
from scrapy_frontiers.cli.command import ACTIONS
from scrapy_frontiers.cli.jobs import StoredJob, find_job, find_plan
from scrapy_frontiers.cli.patterns import patterns
from scrapy_frontiers.cli.status import status
from scrapy_frontiers.cli.terminal import (
    print_fields,
    print_json,
    show,
)
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.files import write_atomically

if TYPE_CHECKING:
    from scrapy.settings import Settings

_TOP = 20
_ARGUMENT = re.compile("URL|PATTERN|HOST|\\[FILE")


def run(action: str, arguments: list[str], options: Namespace, settings: Settings) -> None:
    if strays := [word for word in arguments if word.startswith("-") and word != "-"]:
        raise FrontierError(f"No option {strays[0]}. See scrapy frontier --help.")
    if arguments and not _ARGUMENT.search(ACTIONS[action][0]):
        raise FrontierError(f"{action} takes no argument, but got {arguments[0]!r}. See --help.")
    if options.output and action not in {"export", "report"}:
        raise FrontierError(f"{action} writes no file. Use --json and > {options.output}.")
    for option, owner in ("watch", "status"), ("callback", "add"), ("rules", "plan"):
        if getattr(options, option) and action != owner:
            raise FrontierError(f"--{option} goes with {owner}, not with {action}.")
    if options.watch:
        _watch(options, settings)
    view: Callable[[Any], None]
    if action == "plan":
        result = _plan(arguments, options, settings)
        view = views.show_rules if options.rules else views.show_plan
    else:
        with find_job(settings, options.spider) as job:
            result, view = _result(action, job, arguments, options)
    (print_json if options.json else view)(result)


def _plan(arguments: list[str], options: Namespace, settings: Settings) -> dict[str, Any]:
    from scrapy_frontiers.cli import plans

    if len(arguments) > 1:
        raise FrontierError("plan takes one file at most. See scrapy frontier --help.")
    if (
        path := Path(arguments[0]).expanduser()
        if arguments
        else find_plan(settings, options.spider)
    ):
        return plans.plan_of_file(path)
    with find_job(settings, options.spider) as job:
        return plans.plan_of_job(job)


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


def _result(
    action: str, job: StoredJob, arguments: list[str], options: Namespace
) -> tuple[Any, Callable[[Any], None]]:
    """What the action found, and how to show that to a person."""
    if action == "status":
        return status(job), lambda facts: show(views.status_view(facts))
    if action == "patterns":
        return patterns(job, _number(options) or _TOP), views.show_patterns
    # These are imported late, so that the actions above start sooner.
    from scrapy_frontiers.cli import control, inspection
    from scrapy_frontiers.cli.compare import Comparison
    from scrapy_frontiers.cli.report import report
    from scrapy_frontiers.cli.url_lists import read_urls, typed_url
    from scrapy_frontiers.cli.why import why

    match action, arguments:
        case "top", _:
            return inspection.top(job, _number(options) or _TOP), views.show_rows
        case "failed", _:
            return inspection.failed(job, _number(options)), views.show_rows
        case "dropped", _:
            return inspection.dropped(job, arguments, _number(options)), views.show_rows
        case "retry", _ if options.dropped:
            return control.retry_dropped(job, arguments), print_fields
        case "why", [url]:
            return why(job, typed_url(url)), views.show_why
        case "retry", _:
            return control.retry(job, read_urls(arguments)), print_fields
        case "add", [_, *_]:
            return control.add(job, read_urls(arguments), options.callback or ""), print_fields
        case "pause" | "unpause", [_, *_]:
            return control.pause(job, arguments, is_paused=action == "pause"), print_fields
        case "deny", [_, *_]:
            return control.deny(job, arguments), print_fields
        case "undeny", [_, *_]:
            return control.undeny(job, arguments), print_fields
        case "reset", _:
            return control.reset(job, is_confirmed=options.yes), print_fields
        case "export", _:
            return _export(job, _output(options, "graph.graphml")), print_fields
        case "compare", _:
            return Comparison(job, options.topic, _number(options)).summary(), views.show_comparison
        case "report", _:
            path = _output(options, "report.html")
            write_atomically(path, report(job, options.topic).encode())
            return {"report": str(path.resolve())}, print_fields
    raise FrontierError(f"{action} takes {ACTIONS[action][0]}. See scrapy frontier --help.")


def _number(options: Namespace) -> int | None:
    try:
        return None if options.number is None else parsing.integer(1)(options.number)
    except ValueError as error:
        raise FrontierError(f"-n {options.number}: {error}.") from None


def _output(options: Namespace, example: str) -> Path:
    if not options.output:
        raise FrontierError(f"Name the file to write, as in -o {example}.")
    path = Path(options.output).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise FrontierError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    return path


def _export(job: StoredJob, path: Path) -> dict[str, Any]:
    from scrapy_frontiers.cli import graph  # only here: networkx is slow to load

    write, buffer = graph.writer_for(path), io.BytesIO()
    write(links := graph.graph_of(job), buffer)
    write_atomically(path, buffer.getvalue())
    return {"file": str(path), "pages": len(links), "links": links.number_of_edges()}
