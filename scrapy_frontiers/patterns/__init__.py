"""Patterns of URLs: those that users write, and those that a crawl learns."""
