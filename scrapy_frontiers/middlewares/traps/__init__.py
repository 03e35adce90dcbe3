"""The spider trap guard."""

from scrapy_frontiers.middlewares.traps.middleware import SpiderTrapMiddleware

__all__ = ["SpiderTrapMiddleware"]
