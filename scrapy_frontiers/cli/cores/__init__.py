"""``scrapy frontier crawl``: a worker for each core, and a Redis for them."""
