"""One line that switches everything on."""

from __future__ import annotations

from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from scrapy_frontiers.middlewares.checksum import ChecksumDedupMiddleware
from scrapy_frontiers.middlewares.traps import SpiderTrapMiddleware


class Addon:
    """Adds both guards, a wait for blocks and, unless the project names its order, adaptive A*."""

    def update_settings(self, settings: BaseSettings) -> None:
        # Responses pass from high numbers to low. So the guards see only the responses that would
        # reach the spider, and the trap guard learns from a copy before the checksum guard drops
        # it.
        for guard, order in ((ChecksumDedupMiddleware, 90), (SpiderTrapMiddleware, 95)):
            settings.setdefault_in_component_priority_dict("DOWNLOADER_MIDDLEWARES", guard, order)
        settings.set("FRONTIER_BLOCK_WAIT", 60, "addon")
        chosen = (settings.getpriority(name) for name in ("SCHEDULER", "SCHEDULER_PRIORITY_QUEUE"))
        if all((priority or 0) < SETTINGS_PRIORITIES["addon"] for priority in chosen):
            settings.set("SCHEDULER", "scrapy_frontiers.AdaptiveAStarScheduler", "addon")
