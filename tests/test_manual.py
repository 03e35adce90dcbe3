"""Run the commands of the tutorial and of each how-to page, in a copy of the example project."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.server import free_port
from tests.crawling import ROOT, wait_until

pytestmark = pytest.mark.once


class Reader:
    def __init__(self, folder, request):
        self._port, self._request, self._shop = str(free_port()), request, None
        self._folder = shutil.copytree(ROOT / "example_project", folder / "project")
        for path in self._folder.rglob("*.py"):
            path.write_text(path.read_text().replace("8000", self._port))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._options = {"cwd": self._folder, "env": os.environ | {"PATH": path}, "text": True}

    def follow(self, page):
        """Return all that the commands printed."""
        text = (ROOT / f"docs/{page}.rst").read_text().replace("8000", self._port)
        output, workers, redis = "", [], None
        self._serve("python shop_site.py")
        for command in re.findall(r"^    \$ ((?:.*\\\n)*.*)", text, re.MULTILINE):
            command = re.sub(r"redis://\S+", redis.url, command) if redis else command
            if command.startswith("python shop_site.py"):
                self._serve(command)
            elif command.startswith("redis-server"):
                redis = self._request.getfixturevalue("start_redis")(*command.split()[1:])
            elif command.endswith("&"):
                workers.append(subprocess.Popen(command[:-1], shell=True, **self._options))
                wait_until(redis.client.dbsize)
            else:
                done = subprocess.run(
                    command, shell=True, capture_output=True, timeout=100, **self._options
                )
                assert (done.returncode, "ERROR" in done.stderr) == (0, False), done.stderr
                output += done.stderr + done.stdout
        assert not any(worker.wait(100) for worker in workers)
        return output

    def lines(self, pattern):
        files = self._folder.glob(pattern)
        return [json.loads(line) for file in files for line in file.read_text().splitlines()]

    def stop_shop(self):
        if self._shop is not None:
            self._shop.kill()
            self._shop.communicate()

    def _serve(self, command):
        self.stop_shop()
        self._shop = subprocess.Popen(command.split(), stdout=subprocess.PIPE, **self._options)
        assert self._shop.stdout.readline().startswith("Serving")


@pytest.fixture
def reader(tmp_path, request):
    reader = Reader(tmp_path, request)
    yield reader
    reader.stop_shop()


def test_tutorial(reader):
    output = reader.follow("tutorial")
    assert len(reader.lines("before.jsonl")) < 150 <= len(reader.lines("after.jsonl"))
    assert re.search(r"(?s)closed \(frontier_coverage\).*FRONTIER_DENY = .*\(finished\)", output)
    assert len(reader.lines("items.jsonl")) == 160
    assert re.search(r"\ndeny +\S+/blog/N", output)


def test_budget(reader):
    output = reader.follow("howto/budget")
    assert re.findall(r"downloader/request_count': (\d+)", output) == ["100", "150"]
    assert len(reader.lines("budget.jsonl")) >= 150


def test_coverage(reader):
    assert "closed (frontier_coverage)" in reader.follow("howto/coverage")
    assert len(reader.lines("most.jsonl")) >= 150


def test_many_sites(reader):
    reader.follow("howto/many-sites")
    sites = [item["site"] for item in reader.lines("contacts.jsonl")]
    assert sorted(sites) == ["127.0.0.1", "localhost"]


def test_changes(reader):
    reader.follow("howto/changes")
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
