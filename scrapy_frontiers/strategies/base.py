"""The base class of a user's own ordering."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.pages import Page, Values

Merge = Literal["add", "min", "max"]
Offer = float | tuple[float, ...]


class Strategy:
    """Decides which link goes next. A subclass needs only ``offers``.

    Each finished page makes an offer for each of its links. The offers for one
    link are merged, number by number, and the link with the best score goes next.
    """

    #: How each number of an offer merges with earlier offers for the same link.
    merges: ClassVar[tuple[Merge, ...]] = ("max",)

    def __init__(self, config: Config) -> None:
        self.settings = config.settings

    def offers(self, page: Page) -> Iterable[Offer | None]:
        """One offer for each of ``page.links``; None declines to follow a link.

        A slow page is also shown in parts before it finishes, so keep no count here.
        """
        raise NotImplementedError(f"{type(self).__name__} must define offers(page)")

    def seed(self) -> Offer:
        """The values of a start request."""
        return (0.0,) * len(self.merges)

    def score(self, values: Values) -> float:
        """Higher goes first."""
        return values[0]
