"""The further hooks of the bundled strategies. They may change between releases."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.strategies.base import Offer, Strategy

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.pages import Link, Page, Values

_LEAST_IMPORTANCE = 0.25  # a page without items may yet link to a new one that matters


class Graph(Protocol):
    """The crawl so far, read in batches. It grows while it is being read."""

    def pages(self) -> Iterator[list[PageRecord]]: ...

    def open_nodes(self) -> Iterator[list[Node]]: ...

    def own_open_nodes(self) -> Iterator[list[Node]]:
        """Those of the shards that this worker leads."""

    def all_nodes(self) -> Iterator[list[Node]]: ...

    def rescore(self, nodes: Sequence[Node]) -> None:
        """Save the values of the batch just read, and rank it again."""

    def rerank(self, nodes: Sequence[Node]) -> None:
        """The same for a batch of ``own_open_nodes``, of which only the best need be saved."""

    @property
    def head_size(self) -> float:
        """How many requests ``rerank`` keeps in order. It is due again before they have gone."""


class PeriodicTask(NamedTuple):
    """Work on the whole graph, in steps that each yield their cost in nodes ranked."""

    run: Callable[[Graph], Iterator[int]]
    #: The most pages between two runs, however small a share of the crawl that is.
    at_least_every: float = math.inf
    #: False if it reads only the strategy's own memory.
    reads_graph: bool = True
    #: One worker runs it for the whole job. Otherwise each shard's leader runs it.
    spans_shards: bool = False


class Algorithm(Strategy):
    """These hooks are not on Strategy, where a method of a user's subclass could collide."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.config = config

    @property
    def source(self) -> type[Strategy]:
        """The class by whose name stored jobs and messages know it."""
        return type(self)

    #: Start requests go before any link.
    seeds_first: ClassVar[bool] = True
    #: Pages go on receiving offers after they are fetched.
    credits_fetched: ClassVar[bool] = False
    #: Offers use link.relevance, which is costly to fill in.
    reads_links: ClassVar[bool] = True
    #: Scores cannot be compared with FRONTIER_MIN_SCORE, but link.relevance can.
    is_structural: ClassVar[bool] = False
    #: Hosts are compared by their number of pending requests, not by their best score.
    largest_host_first: ClassVar[bool] = False
    #: It learns where the items are. So once it finds few, few are left in the queue.
    learns: ClassVar[bool] = False
    #: It is the change filter.
    revisits: ClassVar[bool] = False
    #: The rule under which declined links are counted.
    drop: ClassVar[Drop] = Drop.STRATEGY

    @property
    def demotion(self) -> float:
        """What a link loses from its score if the trap guard wants it to go last."""
        return 1e6

    def scores(self, nodes: Sequence[Node]) -> Iterable[float]:
        return [self.score(node.values) for node in nodes]

    def merit(self, node: Node, link: Link) -> float:
        """What FRONTIER_MIN_SCORE is compared with."""
        return link.relevance if self.is_structural else node.score

    #: What the values are, for ``scrapy frontier why``.
    value_names: ClassVar[tuple[str, ...]] = ()

    def explain(self, values: Values, score: float) -> dict[str, float]:
        names = self.value_names or [f"value {place}" for place in range(len(values))]
        return dict(zip(names, values, strict=False))

    def own_offer(self, page: Page) -> Offer | None:
        """What a finished page offers to itself."""
        return None

    def importance(self, values: Values, page: PageRecord | None) -> float | None:
        """How much it matters that a page is fresh. Without ``page``, None is "as before"."""
        if page is None:
            return None
        return _LEAST_IMPORTANCE + (page.relevance if page.reward is None else page.reward)

    def add_features(self, page: Page, link: Link, known: bytes) -> bytes:
        """Extend what is kept about an open link for ``scores``."""
        return known

    def observe(self, page: PageRecord) -> None:
        """Take note of a finished page, also one of an earlier run."""

    #: How many pages of earlier runs ``observe`` wants.
    memory: ClassVar[int] = 0

    def recalled(self) -> None:
        """``observe`` has been given the pages of earlier runs."""

    def periodic_tasks(self) -> Sequence[PeriodicTask]:
        """In a fleet, only the leader runs them."""
        return ()

    def take_fit(self) -> bytes | None:
        """What the tasks have learned since the last call, for the other workers to ``adopt``."""
        return None

    def adopt(self, fit: bytes) -> None:
        """Score as the leader does."""

    def close(self) -> None:
        """The crawl is over."""


class Custom(Algorithm):
    """A user's strategy, with the default of every further hook."""

    def __init__(self, strategy: Strategy, config: Config) -> None:
        super().__init__(config)
        self._strategy = strategy
        vars(self)["merges"] = strategy.merges

    @property
    def source(self) -> type[Strategy]:
        return type(self._strategy)

    def offers(self, page: Page) -> Iterable[Offer | None]:
        return self._strategy.offers(page)

    def seed(self) -> Offer:
        return self._strategy.seed()

    def score(self, values: Values) -> float:
        return self._strategy.score(values)
