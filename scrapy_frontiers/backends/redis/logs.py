"""Logs in sorted sets, and their readers' states and locks in hashes."""

from __future__ import annotations

from importlib.resources import files
from operator import methodcaller
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.errors import UnavailableError
from scrapy_frontiers.frontier.logs import PIPELINE_LOG, Entry, Logs, Mark
from scrapy_frontiers.model.keys import key_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.backends.redis.script import Argument
    from scrapy_frontiers.backends.redis.shards import Shards

_READERS = files(__package__).joinpath("readers.lua").read_text()
_NO_MARK = Mark("", "", is_kept=False)


class RedisLogs(Logs):
    """They are in the first shard, except those that are one worker's own."""

    def __init__(self, shards: Shards) -> None:
        self._shards, self._line, self._prefix = shards, shards.line, shards.first.prefix
        self._introductions: dict[str, bytes] = {}
        #: The logs whose introductions the open transaction has. The backend empties it.
        self.introduced: set[str] = set()

    def append(self, logs: Sequence[str], data: bytes, mark: Mark | None = None) -> None:
        name, owner, is_kept = mark or _NO_MARK
        shards, log = self._shards, logs[0] if logs else ""
        stage = shards.stage_ahead if log.startswith(PIPELINE_LOG) else shards.stage
        if not log.startswith(PIPELINE_LOG):  # whose entries are never delivered again
            self._stage_introductions(set(logs) - self.introduced)
        stage(self._shard_of(log), "add_entry", data, name, owner, int(is_kept), *logs)

    def read(self, log: str, after: int, count: int) -> list[Entry]:
        command = methodcaller("zrangebyscore", self._key(log), after + 1, "+inf", 0, count)
        return list(map(_entry, self._line.read(command)))

    def last(self, log: str, skip: int = 0) -> int:
        found = self._line.read(methodcaller("zrevrange", self._key(log), skip, skip))
        return _entry(found[0]).number if found else 0

    def trim(self, log: str, until: int) -> None:
        self._shards.stage(self._shard_of(log), "trim", log, until)

    def has_marks(self) -> bool:
        return bool(self._line.read(methodcaller("exists", f"{self._prefix}marks")))

    def forget_marks(self) -> None:
        self._shards.stage(FIRST, "forget_marks")

    def states(self) -> dict[str, bytes]:
        found = self._line.read(methodcaller("hgetall", f"{self._prefix}readers"))
        return {log.decode(): state for log, state in found.items()}

    def set_state(self, log: str, state: bytes | None) -> None:
        if state is None:
            self._introductions.pop(log, None)
        if not self._run(log, "store", *([] if state is None else [state])):
            raise UnavailableError("This worker was taken for dead, and has lost a lock.")

    def introduce(self, log: str, state: bytes) -> None:
        """It goes with each page's entries, since those may be delivered again after a failover."""
        self._introductions[log] = state

    def introduce_again(self) -> None:
        """The first shard may have forgotten this worker."""
        self._stage_introductions(set(self._introductions))

    def lock(self, log: str) -> bool:
        return self._run(log, "lock")

    def unlock(self, log: str) -> None:
        self._run(log, "unlock")

    def _run(self, *arguments: Argument) -> bool:
        keys = [self._prefix + name for name in ("locks", "workers", "readers")]
        call = methodcaller("eval", _READERS, len(keys), *keys, self._line.worker, *arguments)
        return bool(self._line.read(call))

    def _stage_introductions(self, logs: set[str]) -> None:
        for log in logs & self._introductions.keys():
            is_own = int(log.startswith(PIPELINE_LOG))
            self._shards.stage(FIRST, "introduce", log, self._introductions[log], is_own)
        self.introduced |= logs

    def _shard_of(self, log: str) -> int:
        if not log.startswith(PIPELINE_LOG):
            return FIRST
        return self._shards.placement.of_key(key_of(log.rpartition(" ")[2].encode()))

    def _key(self, log: str) -> str:
        return f"{self._shards[self._shard_of(log)].prefix}log:{log}"


def _entry(member: bytes) -> Entry:
    return Entry(int.from_bytes(member[:8], "big"), member[8:])
