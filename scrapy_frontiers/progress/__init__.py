"""Tell the user how far the crawl has come."""
