import re
import textwrap

import pytest

import scrapy_frontiers
from scrapy_frontiers.cli.command import ACTIONS
from scrapy_frontiers.config import PARSERS
from tests.crawling import ROOT

DOCS = {path.name: path.read_text() for path in [ROOT / "README.rst", *ROOT.glob("docs/*.rst")]}
EXAMPLES = re.findall(r"code-block:: python\n((?:\n|    .*\n)+)", "\n".join(DOCS.values()))


def test_the_documented_settings_are_the_real_ones():
    assert set(re.findall(r"FRONTIER_[A-Z_]+", DOCS["reference.rst"])) == set(PARSERS)
    assert set(re.findall(r"FRONTIER_[A-Z_]+", "".join(DOCS.values()))) == set(PARSERS)


@pytest.mark.parametrize("name", DOCS)
def test_links_lead_to_files(name):
    for target in re.findall(r"<([\w/.]+\.rst)>`_", DOCS[name]):
        assert (ROOT / ("" if name == "README.rst" else "docs") / target).is_file()


def test_each_action_of_the_command_is_documented():
    assert re.findall(r"^``([a-z]+)[^`]*``  ", DOCS["command.rst"], re.MULTILINE) == list(ACTIONS)


def test_every_public_and_documented_name_exists():
    documented = re.findall(r"(?<!from )scrapy_frontiers\.(\w+)", "".join(DOCS.values()))
    for name in {*documented, *scrapy_frontiers.__all__}:
        assert getattr(scrapy_frontiers, name)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples_run(example):
    names = {}
    exec(textwrap.dedent(example), names)
    assert set(names) - {"__builtins__"}
