"""The guards as Scrapy sees them: two downloader middlewares, which work with any scheduler."""
