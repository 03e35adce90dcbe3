"""A worker's process: ``scrapy crawl``, which starts and ends when its supervisor allows."""

from __future__ import annotations

import importlib
import os
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar, NoReturn

from scrapy import cmdline, signals
from scrapy.exceptions import NotConfigured
from scrapy.utils.project import get_project_settings

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

#: What the supervisor says, and what the worker does.
MAY_START, MAY_END, HAS_STARTED = b"s", b"e", b"h"
#: The exit status of a crawl that has failed. Any other but 0 is a death.
FAILED = 70
_GRACE = 10.0  # seconds to end in, once the supervisor is dead


class Lifeline:
    """A worker that came after the last had left would begin the next crawl.

    It poses as a spider middleware, since those are built just before the scheduler.
    """

    of_process: ClassVar[Lifeline]

    def __init__(self, line: socket.socket) -> None:
        self._line = line
        self._allowed = {MAY_START: threading.Event(), MAY_END: threading.Event()}
        threading.Thread(target=self._listen, name="frontier-lifeline", daemon=True).start()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> NoReturn:
        self = cls.of_process
        crawler.signals.connect(self._started, signals.engine_started)
        self._allowed[MAY_START].wait()
        raise NotConfigured

    def _started(self, sender: Crawler) -> None:
        sender.signals.connect(self._ending, signals.spider_closed)
        with suppress(OSError):
            self._line.send(HAS_STARTED)

    def _ending(self) -> None:
        self._allowed[MAY_END].wait()

    def _listen(self) -> None:
        with suppress(OSError):
            while permission := self._line.recv(1):
                self._allowed[permission].set()
        if self._allowed[MAY_START].is_set():
            self._allowed[MAY_END].set()
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(_GRACE)
        os._exit(FAILED)


def main(descriptor: str, *arguments: str) -> int:
    Lifeline.of_process = Lifeline(socket.socket(fileno=int(descriptor)))
    try:
        settings = get_project_settings()
        settings["SPIDER_MIDDLEWARES_BASE"][Lifeline] = 0
        importlib.import_module("scrapy_frontiers.fleet.joining")  # while the first worker starts
        cmdline.execute(["scrapy", "crawl", *arguments], settings)
    except SystemExit as end:
        return FAILED if end.code else 0
    except Exception:
        traceback.print_exc()
    return FAILED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
