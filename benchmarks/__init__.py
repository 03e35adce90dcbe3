"""Measurements behind the figures in docs/benchmarks.rst."""

import os

# Scrapy's cookie middleware would download the list, here and in each process that is started.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
