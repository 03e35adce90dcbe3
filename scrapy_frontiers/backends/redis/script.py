"""The script that runs a list of operations on one shard, and its reply."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from redis.exceptions import NoScriptError

Argument = bytes | str | int | float
Operation = tuple[Argument, ...]
#: By shard.
Calls = Mapping[int, Sequence[Operation]]

#: Each file of the script, in order, with the files whose functions it calls. Redis defines those
#: anew in every call, so a call leaves out the files that its operations do not need.
_NEEDS: dict[str, tuple[str, ...]] = {
    "job": (),
    "undo": (),
    "nodes": ("hosts",),  # which follow their queues
    "changes": ("nodes",),
    "logs": (),
    "shared": (),
    "entries": (),
    "hosts": ("nodes",),
    "slots": ("hosts", "logs"),
    "workers": ("slots",),
    "runs": ("workers",),
    "leases": ("workers",),
    "batches": ("workers",),
    "outbox": (),
    "inbox": (),
    "main": (),
}
_SOURCES = {name: files(__package__).joinpath(f"{name}.lua").read_text() for name in _NEEDS}
_DEFINED_IN = {
    operation: name
    for name, source in _SOURCES.items()
    for operation in re.findall(r"^function (?:ops|control)\.(\w+)", source, re.MULTILINE)
}
# "absent" never exists. While a cluster moves a slot key by key, it refuses a call that lacks one
# of its keys, so the script never runs on half of a shard. It computes the names of the other keys.
_KEYS = "job", "absent"


class Reply(NamedTuple):
    """What main.lua returns. All of it is about one shard."""

    duplicates: list[bytes]
    #: The key, the node, its parent, and whether it must run alone.
    leases: list[tuple[bytes, bytes, bytes, int]]
    #: Hosts on which this worker may run a request that it holds, or never may.
    slots: list[bytes]
    refusals: list[bytes]
    set_aside: list[bytes]
    pages: list[tuple[bytes, bytes]]
    values: list[tuple[bytes, bytes]]
    #: The leader's model, if it is newer than this worker's.
    fit: bytes
    counts: list[int]
    hosts: int
    workers: int
    last_page: int
    last_value: int
    last_fit: int
    is_leader: int
    has_work: int
    #: Some host is ready, waiting for its time, or downloading.
    is_moving: int
    is_behind: int
    spent: bytes
    microseconds_to_wait: int
    shared: list[tuple[bytes, bytes]]
    last_share: int
    #: Some host may be asked now.
    is_ready: int
    #: The pages that this call has charged to the budget.
    started: int
    run: int
    #: For how many other shards it has undelivered messages.
    backlog: int
    #: It rises when a request is queued, and when a message is sent or received.
    activity: int
    #: It rises when a mark is made, or a counter other than the totals changes.
    notices: int
    more: list[tuple[bytes, Any]]

    @property
    def seconds_to_wait(self) -> float:
        return self.microseconds_to_wait / 1e6

    def part(self, name: bytes) -> Any:
        """What an operation has told under this name, or None."""
        return next(iter(self.parts(name)), None)

    def parts(self, name: bytes) -> list[Any]:
        return [value for told, value in self.more if told == name]


class Call(NamedTuple):
    """Operations for the shard whose keys have this prefix."""

    prefix: str
    worker: str
    operations: Sequence[Operation]

    def command(self, *, with_source: bool) -> list[Argument]:
        source, sha = _script(frozenset(_DEFINED_IN[str(each[0])] for each in self.operations))
        command: list[Argument] = ["EVAL", source] if with_source else ["EVALSHA", sha]
        command += len(_KEYS), *(self.prefix + name for name in _KEYS), self.worker
        for name, *rest in self.operations:
            command += name, len(rest), *rest
        return command


def run(evaluate: Callable[[list[list[Argument]]], list[Any]], calls: list[Call]) -> list[Reply]:
    """If one call fails, the others may have run."""
    results = evaluate([call.command(with_source=False) for call in calls])
    if unknown := [n for n, result in enumerate(results) if isinstance(result, NoScriptError)]:
        again = evaluate([calls[n].command(with_source=True) for n in unknown])
        for number, result in zip(unknown, again, strict=True):
            results[number] = result
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [Reply(*result) for result in results]


@cache
def _script(parts: frozenset[str]) -> tuple[str, str]:
    """Its source and its digest."""
    needed = parts.union(["job", "undo", "main"], *map(_NEEDS.__getitem__, parts))
    if needed != parts:
        return _script(needed)
    source = "\n".join(source for name, source in _SOURCES.items() if name in parts)
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
