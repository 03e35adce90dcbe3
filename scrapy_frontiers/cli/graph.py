"""A job's link graph, for networkx and for files."""

from __future__ import annotations

import csv
import io
import math
import os
from collections.abc import Callable, Generator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import networkx as nx
import numpy as np
from scrapy.settings import Settings

from scrapy_frontiers.cli.jobs import find_job
from scrapy_frontiers.cli.terminal import each, printable
from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.files import inert
from scrapy_frontiers.frontier.filters import is_filtered
from scrapy_frontiers.frontier.head import true_score
from scrapy_frontiers.frontier.ranking import Ranker
from scrapy_frontiers.jobs import recording
from scrapy_frontiers.model.nodes import Node, State
from scrapy_frontiers.model.redaction import redact
from scrapy_frontiers.strategies.pagerank import PageRank, locate, pagerank

if TYPE_CHECKING:
    from pathlib import Path

    from scrapy_frontiers.cli.jobs import StoredJob

T = TypeVar("T")

_COLUMNS = "state", "depth", "score", "pagerank", "relevance", "items", "redirects", "title"


def link_graph(
    job: str | os.PathLike[str] | Mapping[Any, Any], spider: str | None = None
) -> nx.DiGraph:
    """The link graph of a job, given as its ``JOBDIR`` or as the settings that name it.

    The nodes are URLs. Each has ``state``, ``depth`` and ``pagerank`` and, where they are
    known, ``score``, ``relevance``, ``items``, ``redirects`` and ``title``.
    """
    settings = Settings(dict(job) if isinstance(job, Mapping) else {"JOBDIR": os.fspath(job)})
    with find_job(settings, spider) as stored:
        return graph_of(stored)


def graph_of(job: StoredJob) -> nx.DiGraph:
    backend, graph = job.backend, nx.DiGraph()
    nodes: dict[int, Node] = {}
    for node in each(backend.nodes.scan(set(State)), "Pages", backend.nodes.counts.total()):
        is_best = node.page not in nodes or _precedence(node) < _precedence(nodes[node.page])
        if is_best and node.url and not is_filtered(node):
            nodes[node.page] = node
    for node, rank in zip(nodes.values(), _ranks(job, list(nodes)), strict=True):
        state = "pending" if node.state in {State.STALE, State.DELAYED} else node.state.name.lower()
        score = {"score": true_score(node.score)} if math.isfinite(node.score) else {}
        graph.add_node(node.url, state=state, depth=node.depth, pagerank=rank, **score)
    fetched = []
    for page in each(backend.graph.scan(), "Links", backend.nodes.counts[State.DONE]):
        if page.page in nodes:
            url = nodes[page.page].url
            graph.nodes[url].update(
                relevance=page.relevance, items=page.new_items, redirects=page.redirected
            )
            graph.add_edges_from((url, nodes[key].url) for key in page.link_keys if key in nodes)
            fetched.append(page.page)
    if job.config.record:
        for key, record in zip(
            fetched, recording.RECORDS.get_many(backend.metadata, fetched), strict=True
        ):
            graph.nodes[nodes[key].url].update({"title": printable(record.title)} if record else {})
    return graph


def redacted(graph: nx.DiGraph) -> nx.DiGraph:
    """URLs that differ only in a password or a key become one node."""
    is_public = all(redact(url) == url for url in graph)
    return graph if is_public else nx.relabel_nodes(graph, redact)


def writer_for(path: Path) -> Callable[[nx.DiGraph, io.BytesIO], None]:
    writers = {".graphml": nx.write_graphml, ".gexf": nx.write_gexf, ".csv": _write_csv}
    if path.suffix.lower() not in writers:
        raise FrontierError(f"Cannot tell the format of {path}. End it in {', '.join(writers)}.")
    writer: Callable[[nx.DiGraph, io.BytesIO], None] = writers[path.suffix.lower()]
    return writer


def _precedence(node: Node) -> tuple[bool, int]:
    return node.state is not State.DONE, node.depth


def _ranks(job: StoredJob, pages: list[int]) -> list[float]:
    """They sum to 1."""
    config = Config(pagerank_damping=job.config.pagerank_damping)
    keys, ranks = _result(
        pagerank(Ranker(PageRank(config), job.backend, config), config.pagerank_damping)
    )
    places, found = locate(keys, np.array(pages, np.int64))
    chosen = np.where(found, ranks[places], 0.0)
    shares: list[float] = (chosen / (chosen.sum() or 1)).tolist()
    return shares


def _result(work: Generator[int, None, T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: T = end.value
            return result


def _write_csv(graph: nx.DiGraph, file: io.BytesIO) -> None:
    """A row for each link, with its target's figures. A page that has no parent has no source."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["source", "target", *_COLUMNS])
    for target, facts in graph.nodes.items():
        for source in list(graph.pred[target]) or [""]:
            writer.writerow(map(inert, [source, target, *map(facts.get, _COLUMNS)]))
    file.write(text.getvalue().encode())
