"""What a crawl may fetch, and when it has had enough."""
