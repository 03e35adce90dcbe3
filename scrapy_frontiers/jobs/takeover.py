"""Take over a job folder that Scrapy's own scheduler paused. Its files stay as they are."""

from __future__ import annotations

import json
import logging
import re
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy.pqueues import DownloaderAwarePriorityQueue, ScrapyPriorityQueue
from scrapy.utils.misc import build_from_crawler, load_object

from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.model.keys import Occurrences, key_of, page_keys
from scrapy_frontiers.model.nodes import ROOT, UNFILTERED, Node, State
from scrapy_frontiers.model.placement import Placement

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from scrapy import Request
    from scrapy.crawler import Crawler

    from scrapy_frontiers.frontier.backend import Backend
    from scrapy_frontiers.frontier.environment import Environment


logger = logging.getLogger(__name__)


def take_over(crawler: Crawler, env: Environment, backend: Backend, folder: Path) -> None:
    queue, seen = folder / "requests.queue", folder / "requests.seen"
    nodes = backend.nodes
    if nodes.counts.total() or backend.metadata.get("ending") is not None:
        return
    if not (queue / "active.json").exists():
        if any(queue.glob("*")) or (seen.exists() and seen.stat().st_size):
            raise StoreError(
                f"Scrapy's own scheduler was killed, or is still running, in JOBDIR {folder}, "
                "so its queue cannot be read. The folder is unchanged. Set another JOBDIR."
            )
        return
    try:
        page_key = page_keys(crawler.request_fingerprinter)
        for node, request in nodes_for(_pending(crawler, queue), page_key, env.host_of):
            nodes.add(node, request)
        for key in map(key_of, _fingerprints(seen)):
            if nodes.find(key) is None:
                nodes.add(Node(key, key, state=State.DONE), None)
    except StoreError:
        raise
    except Exception as error:
        raise StoreError(
            f"Cannot take over the job that Scrapy's own scheduler left in JOBDIR {folder}: "
            f"{type(error).__name__}: {error}. Its files are unchanged."
        ) from None
    logger.info(
        "Took over Scrapy's own job in %s: %d requests pending, %d more seen",
        *(folder, nodes.counts[State.PENDING], nodes.counts[State.DONE]),
    )


def nodes_for(
    requests: Iterable[Request],
    page_key: Callable[[Request], int],
    host_of: Callable[[Request], str],
) -> Iterator[tuple[Node, Request]]:
    """Give each request of another scheduler's queue a node of its own."""
    occurrences, pages = Occurrences(), Occurrences()
    for request in requests:
        key = page = page_key(request)
        flags = ROOT if request.meta.get("is_start_request") else 0
        # A retry has dont_filter too, but is the one request for its page.
        is_retry = "retry_times" in request.meta and not flags
        if (request.dont_filter and not is_retry) or pages.add(page):
            origin = 0 if flags else -1  # a seed gets the key that start() will give it
            key = Placement().derived_key(page, origin, occurrences.add(page ^ origin))
            flags |= UNFILTERED
        node = Node(key, page, request.url, host_of(request), flags=flags)
        node.priority, node.depth = request.priority, request.meta.get("depth", 0)
        yield node, request


def _pending(crawler: Crawler, folder: Path) -> Iterator[Request]:
    state = json.loads((folder / "active.json").read_text(encoding="utf-8"))
    start_queue = crawler.settings["SCHEDULER_START_DISK_QUEUE"]
    # Reading a queue empties it, so read a copy.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        copy = shutil.copytree(folder, Path(scratch, "queue"))
        # One slot at a time: each holds files open.
        for part in [{k: v} for k, v in state.items()] if isinstance(state, dict) else [state]:
            queue: ScrapyPriorityQueue | DownloaderAwarePriorityQueue = build_from_crawler(
                DownloaderAwarePriorityQueue if isinstance(part, dict) else ScrapyPriorityQueue,
                crawler,
                downstream_queue_cls=load_object(crawler.settings["SCHEDULER_DISK_QUEUE"]),
                key=str(copy),
                startprios=part,
                start_queue_cls=load_object(start_queue) if start_queue else None,
            )
            while len(queue):
                if (request := queue.pop()) is None:
                    raise ValueError("a queue file is shorter than it says")
                yield request
            queue.close()


def _fingerprints(path: Path) -> Iterator[bytes]:
    """Older releases write lines of hex digits; newer ones a length and the bytes."""
    if not path.exists():
        return
    with path.open("rb") as file:
        if re.match(rb"[0-9a-f]{2}", file.peek(2)):
            yield from (bytes.fromhex(line.decode()) for line in file)
        else:
            while size := file.read(2):
                yield file.read(int.from_bytes(size, "big"))
