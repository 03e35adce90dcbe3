"""The sites and targets on which crawl orders are compared."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin

from lxml import html

from benchmarks import wikispeedia

MANUALS = {
    "postgresql": (Path("/usr/share/doc/postgresql-doc-15/html"), "/index.html"),
    "cppreference": (Path("/usr/share/cppreference/doc/html"), "/en/index.html"),
    "python": (Path("/usr/share/doc/python3.11/html"), "/index.html"),
}

TOPICS = {
    "Science.Biology.Birds": "bird birds feathers nest plumage",
    "Science.Physics.Space_Astronomy": "astronomy planet star orbit galaxy",
    "Music": "music song album band instrument",
    "IT": "computer software internet programming",
    "Science.Biology.Health_and_medicine": "disease medicine patient infection treatment",
    "Design_and_Technology.Railway_transport": "railway train station locomotive",
}
PATTERNS = [
    ("postgresql", "/sql-(create|alter|drop)"),
    ("postgresql", "/catalog-pg"),
    ("cppreference", "/container/"),
    ("cppreference", "/thread/"),
]

# No constant of an order was chosen on these, but those of the coverage estimate were.
OTHER_TOPICS = {
    "Science.Biology.Dinosaurs": "dinosaur fossil cretaceous jurassic",
    "Mathematics": "mathematics theorem algebra geometry proof",
    "Religion": "religion god church faith worship",
    "Everyday_life.Food_and_agriculture": "food crop fruit cooking agriculture",
    "Language_and_literature.Languages": "language grammar vowel dialect speakers",
    "Art": "art painting painter sculpture artist",
}
OTHER_PATTERNS = [
    ("postgresql", "/(app|spi)-"),
    ("cppreference", "/chrono/"),
    ("python", "/c-api/"),
    ("python", "/library/(asyncio|email|xml)"),
]


@dataclass(frozen=True)
class Task:
    name: str
    folder: Path
    start: str
    #: Paths, not percent-encoded.
    targets: frozenset[str]
    topic: str = ""

    @property
    def needed(self) -> int:
        return -(-len(self.targets) * 4 // 5)


def topic_tasks(data: wikispeedia.Wikispeedia, site: Path, topics: dict[str, str]) -> list[Task]:
    return [
        Task(
            category.rpartition(".")[2],
            site,
            wikispeedia.path_of(wikispeedia.START),
            frozenset(unquote(wikispeedia.path_of(name)) for name in data.category(category)),
            topic,
        )
        for category, topic in topics.items()
    ]


def item_tasks(patterns: list[tuple[str, str]]) -> list[Task]:
    pages = {name: reachable(*MANUALS[name]) for name in {name for name, _ in patterns}}
    return [
        Task(
            f"{name} {pattern}",
            *MANUALS[name],
            frozenset(filter(re.compile(pattern).search, pages[name])),
        )
        for name, pattern in patterns
    ]


def reachable(folder: Path, start: str) -> set[str]:
    found, queue = {start}, [start]
    for path in queue:
        for href in set(html.fromstring((folder / path[1:]).read_bytes()).xpath("//a/@href")):
            target = unquote(urldefrag(urljoin(path, href)).url)
            if target not in found and target[:1] == "/" and (folder / target[1:]).is_file():
                found.add(target)
                queue += [target] if target.endswith(".html") else []
    return found
