"""The only package that touches Scrapy's private attributes."""
