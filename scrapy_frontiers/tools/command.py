"""An editable install names this module until it is installed again."""

from scrapy_frontiers.cli.command import Command

__all__ = ["Command"]
