"""Notice that a host has begun to refuse the crawl, wait for it, and ask again."""
