"""The command line. Scrapy loads this module for every command, so it imports little."""

from __future__ import annotations

import math
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from scrapy.cmdline import ScrapyArgumentParser
from scrapy.commands import ScrapyCommand, ScrapyHelpFormatter
from scrapy.exceptions import UsageError

from scrapy_frontiers import parsing
from scrapy_frontiers.errors import FrontierError

Argument = Callable[[ArgumentParser], object]


def _argument(*names: str, **details: Any) -> Argument:
    return lambda parser: parser.add_argument(*names, **details)


def _flag(*names: str, help: str) -> Argument:
    return _argument(*names, action="store_true", help=help)


def _list(*names: str, **details: Any) -> Argument:
    return _argument(*names, action="append", default=[], **details)


def _count(text: str) -> int:
    try:
        return parsing.integer(1)(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from None


def _file_to_write(text: str) -> Path:
    path = Path(text).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise ArgumentTypeError(f"{path} is a folder, or its folder does not exist")
    return path


def _time(text: str) -> float:
    from scrapy_frontiers.dates import typed_time

    try:
        return typed_time(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from None


def _number(help: str, default: int | None = None) -> Argument:
    return _argument("-n", "--number", metavar="N", type=_count, default=default, help=help)


_ROWS = _number("rows to show (default: %(default)s)", 20)
_ALL_ROWS = _number("the most rows to show")
_PATTERNS = _argument("patterns", metavar="PATTERN", nargs="+", help="a pattern, URL or deny entry")
_HOSTS = _argument("hosts", metavar="HOST", nargs="+", help="a host's name, or a URL on it")
_TOPIC = _argument("--topic", metavar="WORDS", help="take the pages on this as targets")
_OUTPUT = _argument(
    "-o", "--output", metavar="FILE", type=_file_to_write, required=True, help="the file to write"
)

#: What each action does, and its arguments. ``run_<name>`` in actions.py carries it out.
ACTIONS: dict[str, tuple[str, list[Argument]]] = {
    "crawl": (
        "run a spider on all cores, with the options of scrapy crawl",
        [
            _argument("name", metavar="SPIDER", help="the spider to run"),
            _argument("--workers", metavar="N", type=_count, help="by default, one for each core"),
            _list("-a", dest="arguments", metavar="NAME=VALUE", help="an argument of the spider"),
            _list("-o", "--output", metavar="FILE", help="append the items to this"),
            _list("-O", "--overwrite-output", dest="overwrite", metavar="FILE", help="replace it"),
        ],
    ),
    "status": (
        "items, coverage, rate, time left, hosts and workers",
        [_flag("--watch", help="keep the status on screen")],
    ),
    "items": (
        "write the site's current items, in any feed format",
        [_argument("-o", "-O", "--output", metavar="FILE", default="-", help="as in items.csv")],
    ),
    "history": (
        "each value that one item has had, and since when",
        [_argument("key", metavar="KEY", nargs="+", help="a value for each field of the item key")],
    ),
    "changes": (
        "write the changes of a period, as the change file has them",
        [
            _argument("--since", metavar="DATE", type=_time, default=0.0, help="from this time on"),
            _argument("--until", metavar="DATE", type=_time, default=math.inf, help="before this"),
            _argument(
                "-o", "--output", metavar="FILE", type=_file_to_write, help="the file to write"
            ),
        ],
    ),
    "hosts": (
        "each host's requests, items and outcome",
        [_argument("-o", "--output", metavar="FILE", type=_file_to_write, help="write it as CSV")],
    ),
    "patterns": ("what each URL pattern has cost and brought, and what to deny", [_ROWS]),
    "plan": (
        "what is worth fetching, and what skipping the rest saves",
        [
            _argument("file", metavar="FILE", nargs="?", help="by default, the crawl's own plan"),
            _flag("--rules", help="print the plan as a spider's rules"),
        ],
    ),
    "top": ("the requests that come next", [_ROWS]),
    "why": (
        "a URL's state, path and score, or the rule that dropped it",
        [_argument("url", metavar="URL", help="the URL to explain")],
    ),
    "failed": ("the requests that failed", [_ALL_ROWS]),
    "dropped": (
        "what the rules dropped, by rule and pattern",
        [
            _argument("patterns", metavar="PATTERN", nargs="*", help="a rule or pattern to list"),
            _ALL_ROWS,
        ],
    ),
    "retry": (
        "queue failed or dropped requests again",
        [
            _argument("chosen", metavar="URL|PATTERN", nargs="*", help="which; by default, all"),
            _flag("--dropped", help="retry what rules dropped, by rule or pattern"),
        ],
    ),
    "add": (
        "queue URLs or a sitemap's",
        [
            _argument("urls", metavar="URL|FILE", nargs="+", help="- reads standard input"),
            _argument("--callback", metavar="NAME", default="", help="the spider's method to call"),
        ],
    ),
    "deny": ("fetch no more URLs that match", [_PATTERNS]),
    "undeny": ("end a denial, and queue what it dropped", [_PATTERNS]),
    "pause": ("fetch no more from these hosts, and keep their queues", [_HOSTS]),
    "unpause": ("go on with paused or retired hosts", [_HOSTS]),
    "reset": ("delete the job", [_flag("-y", "--yes", help="do not ask first")]),
    "export": ("the link graph, as .graphml, .gexf or .csv", [_OUTPUT]),
    "compare": (
        "replay a recorded crawl under each algorithm",
        [_TOPIC, _number("pages after which precision and recall are taken")],
    ),
    "report": ("one HTML page about the crawl", [_OUTPUT, _TOPIC]),
}


class _Parser(ScrapyArgumentParser):  # which takes -:json for a value
    def error(self, message: str) -> NoReturn:
        if message.endswith("expected one argument"):  # status 2, as for Scrapy's own options
            raise UsageError(message)
        raise FrontierError(f"{message}. See {self.prog} --help.")


class Command(ScrapyCommand):
    """Scrapy's parser takes the shared options from anywhere in the line, and leaves the rest."""

    requires_crawler_process = False

    def syntax(self) -> str:
        return "ACTION [options]"

    def short_desc(self) -> str:
        return "Crawl on all cores, or see and steer a job of scrapy-frontiers"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        # Replaces the parser's own, which would answer before the action is known.
        parser.add_argument("-h", "--help", action="store_true", help="describe an action, or all")
        parser.add_argument("--spider", metavar="NAME", help="whose job, if there are several")
        parser.add_argument("--json", action="store_true", help="print JSON instead of tables")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        super().process_options(args, opts)
        assert self.settings is not None
        opts.log_file = self.settings["LOG_FILE"]
        # Scrapy 2.13 starts a crawler process anyway, which would write to the crawl's log.
        self.settings.setdict({"LOG_ENABLED": False, "LOG_FILE": None}, "cmdline")

    def run(self, args: list[str], opts: Namespace) -> None:
        try:
            self._parse(args, opts)
            from scrapy_frontiers.cli import actions

            getattr(actions, f"run_{opts.action}")(opts, self.settings)
            sys.stdout.flush()
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (FrontierError, OSError) as error:
            from scrapy_frontiers.cli.terminal import printable

            print(f"scrapy frontier: {printable(str(error))}", file=sys.stderr)
            self.exitcode = 1
        except KeyboardInterrupt:
            self.exitcode = 130

    def _parse(self, args: list[str], opts: Namespace) -> None:
        """Add the action and its arguments to ``opts``, or exit with the help."""
        parser = _Parser(
            "scrapy frontier",
            usage=f"%(prog)s {self.syntax()}",
            description=self.short_desc(),
            formatter_class=ScrapyHelpFormatter,
            add_help=False,
        )
        subparsers = parser.add_subparsers(title="actions", metavar="ACTION", prog=parser.prog)
        self.add_options(parser)  # for the help
        for name, (text, arguments) in ACTIONS.items():
            subparser = subparsers.add_parser(
                name,
                help=text,
                description=text[0].upper() + text[1:],
                epilog="The options that scrapy frontier --help lists go with every action.",
                formatter_class=ScrapyHelpFormatter,
                add_help=False,
            )
            subparser.set_defaults(action=name)
            for add_to in arguments:
                add_to(subparser)
        chosen = subparsers.choices.get(args[0]) if args else None
        if opts.help:
            (chosen or parser).print_help()
            parser.exit()
        if not args:
            raise UsageError(f"Name an action. Choose from {', '.join(ACTIONS)}.")
        if chosen is None:
            raise FrontierError(f"No action {args[0]!r}. Choose from {', '.join(ACTIONS)}.")
        # Through its parent, a subparser would refuse an option between two arguments.
        chosen.parse_intermixed_args(args[1:], opts)
