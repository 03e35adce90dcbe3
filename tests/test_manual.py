"""Run the commands of the tutorial and of each how-to page, in a copy of the example project."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.server import free_port
from tests.crawling import ROOT, wait_until
from tests.processes import ScrapyProcess

pytestmark = pytest.mark.once


class Reader:
    def __init__(self, folder, request):
        self._port, self._request, self._shop = str(free_port()), request, None
        self._folder = shutil.copytree(ROOT / "example_project", folder / "project")
        self.edit("8000", self._port)

    def edit(self, old, new):
        for path in self._folder.rglob("*.py"):
            path.write_text(re.sub(old, new, path.read_text()))

    def follow(self, page, *, is_whole_shop=False):
        """Return all that the commands printed."""
        if not is_whole_shop:
            self.edit(r"(_POSTS|_THREADS) = \d+", r"\1 = 60")
        text = (ROOT / f"docs/{page}.rst").read_text().replace("8000", self._port)
        runs, redis = [], None
        self._serve(["shop_site.py"])
        for command in re.findall(r"^    \$ ((?:.*\\\n)*.*)", text, re.MULTILINE):
            command = re.sub(r"redis://\S+", redis.url, command) if redis else command
            program, *arguments = shlex.split(command.replace("\\\n", "").removesuffix("&"))
            if program == "python":
                self._serve(arguments)
            elif program == "redis-server":
                redis = self._request.getfixturevalue("start_redis")(*arguments)
            elif program == "scrapy":
                runs.append(ScrapyProcess(arguments, self._folder / f"run{len(runs)}", env={}))
                runs[-1].start()
                wait_until(redis.client.dbsize) if command.endswith("&") else runs[-1].join(100)
            else:
                subprocess.run([program, *arguments], cwd=self._folder, check=True)
        return "".join(map(_output, runs))

    def lines(self, pattern):
        files = self._folder.glob(pattern)
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]

    def stop_shop(self):
        if self._shop is not None:
            self._shop.kill()
            self._shop.communicate()

    def _serve(self, arguments):
        self.stop_shop()
        command = [sys.executable, *arguments]
        self._shop = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=self._folder, text=True)
        assert self._shop.stdout.readline().startswith("Serving")


def _output(process):
    process.join(100)
    process.kill()
    text = "".join(process.stem.with_suffix(suffix).read_text() for suffix in (".log", ".out"))
    assert (process.exitcode, "ERROR" in text) == (0, False), text
    return text


@pytest.fixture
def reader(tmp_path, request):
    reader = Reader(tmp_path, request)
    yield reader
    reader.stop_shop()


def test_tutorial(reader):
    output = reader.follow("tutorial", is_whole_shop=True)
    assert len(reader.lines("before.jsonl")) < 150 <= len(reader.lines("after.jsonl"))
    assert re.search(r"(?s)closed \(frontier_coverage\).*FRONTIER_DENY = .*\(finished\)", output)
    assert len(reader.lines("items.jsonl")) == 160
    assert re.search(r"(?s)\ndeny[ \d]+\S+/blog/N.*Queued again +[1-9]", output)
    assert int(re.findall(r"downloader/request_count': (\d+)", output)[3]) > 100


def test_budget(reader):
    output = reader.follow("howto/budget")
    assert re.findall(r"downloader/request_count': (\d+)", output) == ["100", "150"]
    assert len(reader.lines("budget.jsonl")) >= 150


def test_coverage(reader):
    assert "closed (frontier_coverage)" in reader.follow("howto/coverage", is_whole_shop=True)
    assert len(reader.lines("most.jsonl")) >= 150


def test_many_sites(reader):
    reader.follow("howto/many-sites")
    sites = [item["site"] for item in reader.lines("contacts.jsonl")]
    assert sorted(sites) == ["127.0.0.1", "localhost"]


def test_plan(reader):
    output = reader.follow("howto/plan")
    assert len(reader.lines("first.jsonl")) == len(reader.lines("second.jsonl")) == 160
    assert 190 < int(re.findall(r"downloader/request_count': (\d+)", output)[1]) < 210
    assert 'callback="parse_item"' in output


def test_changes(reader):
    output = reader.follow("howto/changes")
    assert 40 < int(re.findall(r"downloader/request_count': (\d+)", output)[1]) < 60
    assert Counter(line["change"] for line in reader.lines("monday.jsonl")) == {"new": 160}
    kinds = Counter(line["change"] for line in reader.lines("tuesday.jsonl"))
    assert kinds == {"changed": 3, "new": 1, "removed": 1}


def test_traps(reader):
    output = reader.follow("howto/traps")
    assert output.count("closed (finished)") == 2
    assert re.search(r"(?s)FRONTIER_DENY = [^\n]*events.*Queued again +[1-9]", output)
    assert len(reader.lines("guarded.jsonl")) == 160


def test_resume(reader):
    assert "Resuming resumed: 100 pages done" in reader.follow("howto/resume")
    assert len(reader.lines("resumed.jsonl")) == 160


def test_machines(reader):
    assert "shop:frontier" in reader.follow("howto/machines")
    assert len(reader.lines("worker-*.jsonl")) == 160
