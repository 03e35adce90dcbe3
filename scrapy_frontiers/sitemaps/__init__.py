"""Sitemaps and added URLs: addresses that come without a request of the spider."""
