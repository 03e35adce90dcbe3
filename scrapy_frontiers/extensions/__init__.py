"""The features of a crawl. Each hears of a page's life through ``frontier.extension``."""
