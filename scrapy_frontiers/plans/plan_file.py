"""A plan as JSON, with one rule on each line. docs/plans.rst describes the format."""

from __future__ import annotations

import json
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.files import decode_text, write_atomically
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.parsing import is_url
from scrapy_frontiers.patterns.globs import Glob
from scrapy_frontiers.plans.plan import HostPlan, Plan, Role, Rule

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

T = TypeVar("T")

VERSION = 2
_LARGEST = 100 << 20  # bytes


class _Rule(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pattern: str
    role: str
    except_from_items: bool = False
    pages: int = 0
    items: int = 0
    leads_to: int = 0
    tried: int = 0
    note: str = ""
    #: A digest of the first three fields, as a crawl wrote them. So any edit shows.
    check: str = ""


class _Host(msgspec.Struct, forbid_unknown_fields=True):
    requests: int = 0
    full_crawl: int = 0
    ignored_parameters: dict[str, int] | list[str] = {}
    patterns: list[Any] = []
    urls: list[str] = []


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    hosts: dict[str, Any]
    spider: str = ""
    arguments: str | None = None


def read_plan(path: Path) -> Plan:
    """A file that is missing or empty is an empty plan."""
    try:
        if path.exists() and path.stat().st_size > _LARGEST:
            raise ValueError(f"it is larger than {_LARGEST >> 20} MB")
        data = path.read_bytes() if path.exists() else b""
        if data.strip() and not (text := decode_text(data, "windows-1252")):
            raise ValueError("it is not a text file")
        return parse_plan(text) if data.strip() else Plan()
    except OSError as error:
        raise SettingError(f"Cannot read FRONTIER_PLAN, {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SettingError(f"FRONTIER_PLAN, {path}: {error}. The file is unchanged.") from None


def update_plan(path: Path, plan: Plan, before: Plan) -> None:
    """Write what a crawl has made of ``before``, and keep what has been edited since."""
    now = read_plan(path)
    is_outdated = now.arguments not in (None, plan.arguments)
    hosts = dict((now.with_only_edits() if is_outdated else now).hosts)
    for name in before.hosts.keys() - plan.hosts.keys():
        hosts.pop(name, None)
    for name, host in plan.hosts.items():
        was = _format_host(name, before.hosts[name]) if name in before.hosts else ""
        if was == _format_host(name, host) and not is_outdated:
            continue
        if name in now.hosts and _edits(now.hosts[name]) != _edits(before.hosts.get(name)):
            edited = {rule.glob: rule for rule in now.hosts[name].rules if rule.is_edited}
            own = [r for r in host.rules if not r.is_edited and r.glob not in edited]
            ignored = now.hosts[name].ignored
            host = replace(host, rules=[*edited.values(), *own], ignored=ignored)
        hosts[name] = host
    if (text := format_plan(Plan(plan.spider, hosts, plan.arguments))) != format_plan(now):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text.encode())


def parse_plan(text: str) -> Plan:
    """Raises ValueError, with the place of the mistake."""
    try:
        document = json.loads(text, object_pairs_hook=_fields)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"a newer scrapy-frontiers wrote it, in version {version}")
    file, hosts = _converted(document, _File), {}
    for typed, host in file.hosts.items():
        name = split(typed if "//" in typed else f"//{typed}").host
        with _at(f"host {typed!r}"):
            if name in hosts:
                raise ValueError("it is there twice")
            hosts[name] = _parse_host(name, _converted(host, _Host))
    return Plan(file.spider, hosts, file.arguments)


def format_plan(plan: Plan) -> str:
    hosts = [_format_host(name, plan.hosts[name]) for name in sorted(plan.hosts)]
    head = {"version": VERSION, "spider": plan.spider, "arguments": plan.arguments}
    lines = "".join(f'  "{name}": {_json(value)},\n' for name, value in head.items())
    return "{\n" + lines + '  "hosts": {\n' + ",\n".join(hosts) + "\n  }\n}\n"


def _parse_host(name: str, host: _Host) -> HostPlan:
    rules = []
    for number, entry in enumerate(host.patterns, 1):
        pattern = entry.get("pattern") if isinstance(entry, dict) else None
        with _at(f"pattern {number}" + f" ({pattern!r})" * isinstance(pattern, str)):
            rules.append(_parse_rule(name, _converted(entry, _Rule)))
    given = host.ignored_parameters
    counts = given if isinstance(given, dict) else dict.fromkeys(given, 0)
    for url in host.urls:
        if not is_url(url) or split(url).host != name:
            raise ValueError(f"{url!r:.200} in urls is not a URL of this host")
    return HostPlan(rules, counts, host.requests, host.full_crawl, tuple(host.urls))


def _parse_rule(host: str, entry: _Rule) -> Rule:
    if (role := entry.role.strip().lower()) not in (roles := [role.value for role in Role]):
        raise ValueError(f"the role {entry.role!r} is none of {', '.join(roles)}")
    rule = Rule(Glob.parse(host, entry.pattern), Role(role), entry.except_from_items)
    rule.is_edited, rule.note = entry.check != _check(rule), entry.note
    rule.pages, rule.items = entry.pages, entry.items
    rule.leads_to, rule.tried = entry.leads_to, entry.tried
    return rule


def _format_host(name: str, host: HostPlan) -> str:
    rules = (
        _Rule(
            *(str(rule.glob), rule.role.value, rule.except_from_items),
            *(rule.pages, rule.items, rule.leads_to, rule.tried),
            *(rule.note, "" if rule.is_edited else _check(rule)),
        )
        for rule in host.rules
    )
    lines = ",\n".join(f"        {_json(msgspec.to_builtins(rule))}" for rule in rules)
    urls = ",\n".join(f"        {_json(url)}" for url in host.urls)
    urls = urls and f',\n      "urls": [\n{urls}\n      ]'
    return (
        f"    {_json(name)}: {{\n"
        f'      "requests": {host.requests},\n'
        f'      "full_crawl": {host.full_crawl},\n'
        f'      "ignored_parameters": {_json(dict(sorted(host.ignored.items())))},\n'
        f'      "patterns": [\n{lines}\n      ]{urls}\n'
        "    }"
    )


def _check(rule: Rule) -> str:
    return digest(str(rule.glob), rule.role.value, str(rule.except_from_items))[:4]


def _edits(host: HostPlan | None) -> object:
    rules = [(_check(rule), rule.note) for rule in host.rules if rule.is_edited] if host else []
    return rules, set(host.ignored if host else ())


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"{name!r} is there twice")
        fields[name] = value
    return fields


def _converted(value: object, cls: type[T]) -> T:
    if isinstance(value, dict):
        value = {name.strip().lower(): each for name, each in value.items() if each is not None}
    try:
        return msgspec.convert(value, cls, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
