import os

from scrapy.utils import defer

# Scrapy 2.13 waits 0.1 s before each callback, which would make serial crawls take minutes.
defer._DEFER_DELAY = 0.002

SPIDER_MODULES = [
    f"tests.project.{kind}spiders"
    for kind in ("", "awkward_", "daily_", "guarded_", "refused_", "stateful_", "stock_")
]
EXTENSIONS = {"tests.project.parts.Report": 0}
LOG_LEVEL = "INFO"
# Scrapy starts so many tasks for each page with an item. At its default, they slow every test.
CONCURRENT_ITEMS = 4
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False

# ``make try-scrapy`` sets this.
FRONTIER_ALLOW_UNTESTED_SCRAPY = os.environ.get("TEST_ANY_SCRAPY")

if os.environ.get("TEST_REACTOR") == "none":
    TWISTED_REACTOR_ENABLED = False
elif os.environ.get("TEST_REACTOR") == "default":
    TWISTED_REACTOR = None
