"""An ordinary project's settings. The scheduler is chosen on the command line."""

BOT_NAME = "scrapy-frontiers-example"
USER_AGENT = BOT_NAME
SPIDER_MODULES = ["example.spiders"]
COMMANDS_MODULE = "example.commands"
SEARCH_INDEX = "search.sqlite3"

ROBOTSTXT_OBEY = True
DOWNLOAD_DELAY = 1
CONCURRENT_REQUESTS_PER_DOMAIN = 1

LOG_LEVEL = "INFO"
FEED_EXPORT_ENCODING = "utf-8"
TELNETCONSOLE_ENABLED = False
REMOTE_CONTROL_ENABLED = False
