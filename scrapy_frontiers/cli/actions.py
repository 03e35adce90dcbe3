"""Run one action of the command, and show its result."""

from __future__ import annotations

import io
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy_frontiers import parsing
from scrapy_frontiers.cli import control, inspection
from scrapy_frontiers.cli.command import ACTIONS
from scrapy_frontiers.cli.compare import Comparison, short_headings
from scrapy_frontiers.cli.jobs import StoredJob, find_job
from scrapy_frontiers.cli.report import report
from scrapy_frontiers.cli.terminal import (
    as_text,
    print_fields,
    print_json,
    print_table,
    printable,
    say,
)
from scrapy_frontiers.cli.url_lists import read_urls, typed_url
from scrapy_frontiers.cli.why import why
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.files import write_atomically

if TYPE_CHECKING:
    from scrapy.settings import Settings

_TOP = 20
_LONGEST_PATH = 20


def run(action: str, arguments: list[str], options: Namespace, settings: Settings) -> None:
    if strays := [word for word in arguments if word.startswith("-") and word != "-"]:
        raise FrontierError(f"No option {strays[0]}. See scrapy frontier --help.")
    if arguments and action not in {"why", "retry", "add", "dropped", "pause", "unpause"}:
        raise FrontierError(f"{action} takes no argument, but got {arguments[0]!r}. See --help.")
    if options.output and action not in {"export", "report"}:
        raise FrontierError(f"{action} writes no file. Use --json and > {options.output}.")
    with find_job(settings, options.spider) as job:
        result, show = _result(action, job, arguments, options)
    (print_json if options.json else show)(result)


def _result(
    action: str, job: StoredJob, arguments: list[str], options: Namespace
) -> tuple[Any, Callable[[Any], None]]:
    """What the action found, and how to show that to a person."""
    match action, arguments:
        case "status", _:
            return inspection.status(job), _show_status
        case "top", _:
            return inspection.top(job, _number(options) or _TOP), _show_rows
        case "failed", _:
            return inspection.failed(job, _number(options)), _show_rows
        case "dropped", _:
            return inspection.dropped(job, arguments, _number(options)), _show_rows
        case "retry", _ if options.dropped:
            return control.retry_dropped(job, arguments), print_fields
        case "why", [url]:
            return why(job, typed_url(url)), _show_why
        case "retry", _:
            return control.retry(job, read_urls(arguments)), print_fields
        case "add", [_, *_]:
            return control.add(job, read_urls(arguments)), print_fields
        case "pause" | "unpause", [_, *_]:
            return control.pause(job, arguments, is_paused=action == "pause"), print_fields
        case "reset", _:
            return control.reset(job, is_confirmed=options.yes), print_fields
        case "export", _:
            return _export(job, _output(options, "graph.graphml")), print_fields
        case "compare", _:
            return Comparison(job, options.topic, _number(options)).summary(), _show_comparison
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


def _show_rows(rows: list[dict[str, Any]]) -> None:
    print_table(rows)
    if not rows:
        say("There are none.")


def _show_status(status: dict[str, Any]) -> None:
    busiest, waiting = status.pop("busiest_hosts"), status.pop("waiting_hosts")
    if any((changes := status.pop("item_changes")).values()):
        status["item_changes"] = ", ".join(f"{count:,} {kind}" for kind, count in changes.items())
    status["paused_hosts"] = ", ".join(status["paused_hosts"][:_TOP]) or "none"
    print_fields(status | {"workers": ", ".join(status["workers"]) or "none running"})
    print_table(busiest, "Busiest hosts")
    print_table(waiting, "Waiting hosts")


def _show_why(facts: dict[str, Any]) -> None:
    parts, path = facts.pop("score_parts", {}), facts.pop("path", [])
    print_fields(facts)
    print_table([{"part": name, "value": value} for name, value in parts.items()], "Its score")
    steps = [{"step": step, "url": url} for step, url in enumerate(path)]
    if len(steps) > _LONGEST_PATH:
        steps[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = [{"step": None, "url": "..."}]
    print_table(steps, "The path from a start page")


def _show_comparison(summary: dict[str, Any]) -> None:
    pages, targets, budget = (as_text(summary[name]) for name in ("pages", "targets", "budget"))
    say(f"Requests until a share of the {targets} {summary['targets_are']}, among {pages} pages.")
    say(f"Precision, acquisition rate and recall are those after {budget} requests.")
    say(f"The last two columns are for FRONTIER_COVERAGE={summary['coverage']:g}.")
    say()
    print_table([short_headings(row) for row in summary["algorithms"]])
    say()
    say("In settings.py:")
    for line in summary["settings"]:
        say(f"    {line}")
    for warning in summary["warnings"]:
        print(f"Warning: {printable(warning)}", file=sys.stderr)
