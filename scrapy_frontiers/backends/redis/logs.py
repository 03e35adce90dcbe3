"""Logs in sorted sets, and their readers' states and locks in hashes."""

from __future__ import annotations

from importlib.resources import files
from operator import methodcaller
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import UnavailableError
from scrapy_frontiers.frontier.logs import Entry, Logs, Mark

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.backends.redis.session import Argument, Session

_READERS = files(__package__).joinpath("readers.lua").read_text()
_NO_MARK = Mark("", "", is_kept=False)


class RedisLogs(Logs):
    def __init__(self, session: Session) -> None:
        self._session, self._prefix = session, session.prefix

    def append(self, logs: Sequence[str], data: bytes, mark: Mark | None = None) -> None:
        name, owner, is_kept = mark or _NO_MARK
        self._session.stage("add_entry", data, name, owner, int(is_kept), *logs)

    def read(self, log: str, after: int, count: int) -> list[Entry]:
        key = f"{self._prefix}log:{log}"
        found = self._session.read(methodcaller("zrangebyscore", key, after + 1, "+inf", 0, count))
        return list(map(_entry, found))

    def last(self, log: str, skip: int = 0) -> int:
        found = self._session.read(
            methodcaller("zrevrange", f"{self._prefix}log:{log}", skip, skip)
        )
        return _entry(found[0]).number if found else 0

    def trim(self, log: str, until: int) -> None:
        self._session.stage("trim", log, until)

    def has_marks(self) -> bool:
        return bool(self._session.read(methodcaller("exists", f"{self._prefix}marks")))

    def forget_marks(self) -> None:
        self._session.stage("forget_marks")

    def states(self) -> dict[str, bytes]:
        found = self._session.read(methodcaller("hgetall", f"{self._prefix}readers"))
        return {log.decode(): state for log, state in found.items()}

    def set_state(self, log: str, state: bytes | None) -> None:
        if not self._run(log, "store", *([] if state is None else [state])):
            raise UnavailableError("This worker was taken for dead, and has lost a lock.")

    def lock(self, log: str) -> bool:
        return self._run(log, "lock")

    def unlock(self, log: str) -> None:
        self._run(log, "unlock")

    def _run(self, *arguments: Argument) -> bool:
        keys = [self._prefix + name for name in ("locks", "workers", "readers")]
        call = methodcaller("eval", _READERS, len(keys), *keys, self._session.worker, *arguments)
        return bool(self._session.read(call))


def _entry(member: bytes) -> Entry:
    return Entry(int.from_bytes(member[:8], "big"), member[8:])
