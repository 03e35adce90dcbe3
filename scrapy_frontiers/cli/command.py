"""The command line. Scrapy loads this module for every command, so it imports little."""

from __future__ import annotations

import argparse
import os
import sys

from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError

from scrapy_frontiers.errors import FrontierError

#: For each action, its arguments and what it does.
ACTIONS = {
    "status": ("[--watch]", "items, coverage, rate, time left, hosts and workers"),
    "patterns": ("[-n N]", "what each URL pattern has cost and brought, and what to deny"),
    "plan": ("[FILE] [--rules]", "what is worth fetching, and what skipping the rest saves"),
    "top": ("[-n N]", "the requests that come next"),
    "why": ("URL", "a URL's state, path and score, or the rule that dropped it"),
    "failed": ("[-n N]", "the requests that failed"),
    "dropped": ("[PATTERN ...]", "what the rules dropped, by rule and pattern"),
    "retry": ("[URL ...|--dropped [PATTERN ...]]", "queue failed or dropped requests again"),
    "add": ("[--callback NAME] URL|FILE ...", "queue URLs or a sitemap's; - reads standard input"),
    "deny": ("PATTERN ...", "fetch no more URLs that match"),
    "undeny": ("PATTERN ...", "end a denial, and queue what it dropped"),
    "pause": ("HOST ...", "fetch no more from these hosts, and keep their queues"),
    "unpause": ("HOST ...", "go on with paused or retired hosts"),
    "reset": ("[--yes]", "delete the job"),
    "export": ("-o FILE", "the link graph, as .graphml, .gexf or .csv"),
    "compare": ("[--topic WORDS] [-n N]", "replay a recorded crawl under each algorithm"),
    "report": ("-o FILE [--topic WORDS]", "one HTML page about the crawl"),
}


class Command(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        lines = (f"  {f'{name} {usage}':37}{text}" for name, (usage, text) in ACTIONS.items())
        return "<action> [options]\n\n" + "\n".join(lines)

    def short_desc(self) -> str:
        return "See and steer a crawl that scrapy-frontiers keeps in JOBDIR or Redis"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--spider", metavar="NAME", help="whose job, if there are several")
        parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
        parser.add_argument("-n", "--number", metavar="N", help="rows to show; for compare, pages")
        parser.add_argument("-o", "--output", metavar="FILE", help="the file to write")
        parser.add_argument("--topic", metavar="WORDS", help="take the pages on this as targets")
        parser.add_argument("--dropped", action="store_true", help="retry what rules dropped")
        parser.add_argument("--watch", action="store_true", help="keep the status on screen")
        parser.add_argument("--rules", action="store_true", help="print a plan as a spider's rules")
        parser.add_argument("--callback", metavar="NAME", help="the spider's method for added URLs")
        parser.add_argument("-y", "--yes", action="store_true", help="do not ask before a reset")

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        super().process_options(args, opts)
        assert self.settings is not None
        # Scrapy 2.13 starts a crawler process anyway, which would write to the crawl's log.
        self.settings.setdict({"LOG_ENABLED": False, "LOG_FILE": None}, "cmdline")

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        from scrapy_frontiers.cli import actions
        from scrapy_frontiers.cli.terminal import printable

        if not args:
            raise UsageError("Name an action.")
        assert self.settings is not None
        try:
            if args[0] not in ACTIONS:
                raise FrontierError(f"No action {args[0]!r}. Choose from {', '.join(ACTIONS)}.")
            actions.run(args[0], args[1:], opts, self.settings)
            sys.stdout.flush()
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (FrontierError, OSError) as error:
            print(f"scrapy frontier: {printable(str(error))}", file=sys.stderr)
            self.exitcode = 1
        except KeyboardInterrupt:
            self.exitcode = 130
