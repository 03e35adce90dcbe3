"""The manual and the code say the same."""

import re
import textwrap

import pytest

import scrapy_frontiers
from scrapy_frontiers.cli.command import ACTIONS
from scrapy_frontiers.config import PARSERS, PREFIX, Config
from scrapy_frontiers.model import meta
from scrapy_frontiers.site_stats.skipped import Skipped
from tests.crawling import ROOT

pytestmark = pytest.mark.once

PATHS = [*ROOT.glob("*.rst"), ROOT / "example_project/README.rst", *ROOT.glob("docs/**/*.rst")]
DOCS = {path: path.read_text() for path in sorted(PATHS)}
TEXT = "\n".join(DOCS.values())
CODE = "\n".join(path.read_text() for path in ROOT.glob("scrapy_frontiers/**/*.py"))
EXAMPLES = re.findall(r"code-block:: python\n((?:\n|    .*\n)+)", TEXT)


def entries(kind):
    return dict(re.findall(rf"^\.\. {kind}:: (.+)\n((?:\n|    .*\n)+)", TEXT, re.MULTILINE))


def test_the_documented_settings_are_the_real_ones():
    assert set(entries("setting")) == set(PARSERS)
    assert set(re.findall(r"FRONTIER_[A-Z_]+\b(?!\*)", TEXT)) == set(PARSERS)


def test_each_setting_has_its_default_and_says_when_to_change_it():
    for name, entry in entries("setting").items():
        shown, text = re.fullmatch(r"(?s)\s*Default: (?:``(.+?)``|not set)\n(.+)", entry).groups()
        default = getattr(Config(), name.removeprefix(PREFIX).lower())
        assert PARSERS[name](shown) == default if shown else default in (None, (), {}), name
        assert len(re.findall(r"\.\s", text)) >= 2, name


def test_the_documented_meta_keys_and_signals_are_the_real_ones():
    keys = {key for key in vars(meta).values() if str(key).startswith("frontier_")}
    assert set(entries("reqmeta")) == keys
    signals = {name for name in vars(scrapy_frontiers.signals) if not name.startswith("_")}
    assert set(entries("signal")) == signals


def test_the_documented_stats_are_the_real_ones():
    def family(name):
        return re.sub(r"(dropped|released|changes)/.*", r"\1", name)

    counted = set(re.findall(r'"frontier/([a-z_/]+)', CODE))
    published = (ROOT / "scrapy_frontiers/progress/stats.py").read_text()
    counted |= set(re.findall(r'(?m)(?:^ +|figures\[)"([a-z_/]+)"[:\]]', published))
    counted |= {f"coverage/{name}" for name in ("low", "high", "estimate")}
    counted = counted - {"audit/"} | {f"audit/{name}" for name in Skipped._fields}
    counted |= {"changes/"} if '"changes/' in CODE else set()
    documented = {family(name.removeprefix("frontier/")) for name in entries("stat")}
    assert documented == set(map(family, counted))


def test_links_lead_to_files():
    for path, text in DOCS.items():
        for target in re.findall(r"<([\w/.-]+\.rst)>`_", text):
            assert (path.parent / target).is_file(), path


def test_each_action_of_the_command_is_documented():
    table = DOCS[ROOT / "docs/command.rst"]
    assert re.findall(r"^``([a-z]+)[^`]*``  ", table, re.MULTILINE) == list(ACTIONS)


def test_every_public_and_documented_name_exists():
    documented = re.findall(r"(?<!from )scrapy_frontiers\.(\w+)", TEXT)
    for name in {*documented, *scrapy_frontiers.__all__}:
        assert getattr(scrapy_frontiers, name)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples_run(example):
    names = {}
    exec(textwrap.dedent(example), names)
    assert set(names) - {"__builtins__"}
