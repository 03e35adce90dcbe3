"""The parts of the memory backend, put together."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.backends.local import LocalDispatcher
from scrapy_frontiers.backends.memory.graph import MemoryGraph
from scrapy_frontiers.backends.memory.logs import MemoryLogs
from scrapy_frontiers.backends.memory.metadata import MemoryMetadata
from scrapy_frontiers.backends.memory.nodes import MemoryNodes
from scrapy_frontiers.frontier.backend import Backend

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.dispatcher import Dispatcher
    from scrapy_frontiers.frontier.frontier import Frontier


class MemoryBackend(Backend):
    nodes: MemoryNodes

    def __init__(self, *, keeps_requests: bool = False) -> None:
        self.nodes = MemoryNodes(keeps_requests=keeps_requests)
        self.graph = MemoryGraph()
        self.metadata = MemoryMetadata()
        self.logs = MemoryLogs()
        self.worker = "memory"

    def create_dispatcher(self, frontier: Frontier) -> Dispatcher:
        return LocalDispatcher(self.nodes, frontier)
