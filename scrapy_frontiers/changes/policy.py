"""How long to leave each page alone, so that a budget of visits keeps the copies freshest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from scrapy_frontiers.changes.history import History
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.backend import Metadata

_TABLE = "rates"
_CELLS_PER_DOUBLING = 3
_REPLAN_SHARE = 0.02  # of the pages, visited between two plans
_MAX_VISITS_PER_PLAN = 1000


class Policy:
    """The rule of Kolobov et al. (2019), which is optimal for harmonic staleness.

    A page of importance m that changes at rate r is visited at the rate
    (sqrt(r² + 4mr / price) - r) / 2. The price is the one at which all pages together
    use up the budget. It is found from a histogram, whose size does not depend on theirs.
    """

    def __init__(self, config: Config, metadata: Metadata) -> None:
        self._metadata = metadata
        self._least, self._greatest = config.min_revisit_interval, config.max_revisit_interval
        #: Visits a second.
        self.budget = config.pages_per_hour / 3600
        self.pages = metadata.counters(_TABLE).total()
        self._price = 1.0
        self._visits_left = 0

    @property
    def usual_interval(self) -> float:
        """What each page would get if all were treated alike."""
        return min(max(max(self.pages, 1) / self.budget, self._least), self._greatest)

    @property
    def is_overloaded(self) -> bool:
        return self.pages / self._greatest > self.budget

    def interval(self, history: History) -> float:
        """Seconds until the next visit. Also counts the page, in place of its last count."""
        rate, importance = history.change_rate(self.usual_interval), max(history.importance, 1e-9)
        self.forget(history)
        history.cell = " ".join(
            str(round(_CELLS_PER_DOUBLING * math.log2(number))) for number in (rate, importance)
        )
        self._metadata.increment(_TABLE, history.cell)
        self.pages += 1
        if self._visits_left <= 0:
            self._plan()
        self._visits_left -= 1
        return float(1 / self._frequency(rate, importance))

    def forget(self, history: History) -> None:
        if history.cell:
            self._metadata.increment(_TABLE, history.cell, -1)
            self.pages -= 1
            history.cell = ""

    def _frequency(self, rate: ArrayLike, importance: ArrayLike) -> NDArray[np.float64]:
        most = np.divide(importance, self._price)
        # The same as the formula above, without its loss of precision.
        ideal = 2 * most / (1 + np.sqrt(1 + 4 * most / rate))
        clipped: NDArray[np.float64] = np.minimum(
            np.maximum(ideal, 1 / self._greatest), 1 / max(self._least, 1e-3)
        )
        return clipped

    def _plan(self) -> None:
        cells = +self._metadata.counters(_TABLE)
        if not cells:
            return
        places = np.array([cell.split() for cell in cells], float)
        rates, importances = 2 ** (places.T / _CELLS_PER_DOUBLING)
        counts = np.array(list(cells.values()))
        low, high = -100.0, 100.0
        while high - low > 0.002:
            middle = (low + high) / 2
            self._price = math.exp(middle)
            if (counts * self._frequency(rates, importances)).sum() > self.budget:
                low = middle
            else:
                high = middle
        self.pages = cells.total()
        self._visits_left = min(int(_REPLAN_SHARE * self.pages), _MAX_VISITS_PER_PLAN)
