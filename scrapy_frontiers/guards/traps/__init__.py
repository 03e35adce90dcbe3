"""The spider trap guard."""

from scrapy_frontiers.guards.traps.middleware import SpiderTrapMiddleware

__all__ = ["SpiderTrapMiddleware"]
