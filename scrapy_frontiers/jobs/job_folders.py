"""Paths with placeholders, such as ``jobs/%(name)s``."""

from __future__ import annotations

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from scrapy_frontiers.backends.sqlite.database import FILE_NAME
from scrapy_frontiers.errors import SettingError

#: In the folder of a job of several workers.
REDIS_FOLDER, WORKERS_FOLDER = "frontier.redis", "frontier.workers"
_PLACEHOLDER = re.compile(r"%\((\w+)\)[-#0 +]*\d*(?:\.\d+)?[sdifr]")


def has_placeholders(template: str) -> bool:
    return _PLACEHOLDER.search(template) is not None


def fill(template: str, spider: object) -> Path:
    if Path(template, FILE_NAME).exists():  # from a release that took the name as it stands
        return Path(template)
    return Path(fill_placeholders("JOBDIR", template, spider))


def fill_path(setting: str, template: str, spider: object) -> str:
    is_literal = os.path.exists(template)  # as in ``fill``
    return template if is_literal else fill_placeholders(setting, template, spider)


def fill_placeholders(setting: str, template: str, spider: object, **more: object) -> str:
    def value(match: re.Match[str]) -> str:
        try:
            return match[0] % (more if match[1] in more else {match[1]: getattr(spider, match[1])})
        except AttributeError:
            problem = f"the spider has no attribute {match[1]}. Give it with -a {match[1]}=..."
        except TypeError as error:
            problem = f"{match[0]}: {error}."
        raise SettingError(f"{setting}={template}: {problem}")

    return _PLACEHOLDER.sub(value, template)


def find(template: str, spider: str | None) -> list[Path]:
    """The job folders that the template may stand for."""
    names = FILE_NAME, REDIS_FOLDER
    return [file.parent for name in names for file in find_files(f"{template}/{name}", spider)]


def find_files(template: str, spider: str | None) -> list[Path]:
    """The files that the template may stand for. The spider's name need not be known."""
    pattern = _PLACEHOLDER.sub(
        lambda match: glob.escape(spider) if spider and match[1] == "name" else "*",
        glob.escape(template),
    )
    return list(map(Path, sorted(glob.glob(pattern))))


def remove_unfilled(template: str) -> None:
    for folder in (Path(template), *Path(template).parents):
        if has_placeholders(str(folder)):
            with suppress(OSError):  # it is not empty
                folder.rmdir()
