"""The ``scrapy frontier`` command."""
