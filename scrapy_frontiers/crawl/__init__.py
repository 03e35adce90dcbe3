"""Scrapy's side: from requests to nodes, the pace of downloads, and the wiring of a crawl."""
