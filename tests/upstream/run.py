"""Run Scrapy's own tests of crawls, the engine and middlewares, with this scheduler as default.

They come from the source distribution of the installed Scrapy. Those that Scrapy marks as
needing the internet are left out, and the rest run with no network but loopback.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import scrapy

FILES = (
    "test_closespider.py",
    "test_crawl.py",
    "test_engine*.py",
    "test_downloadermiddleware*.py",
    "test_spidermiddleware*.py",
    "test_pipeline_crawl.py",
    "test_request_*.py",
)
#: These assert the order of Scrapy's own scheduler or, the last, delete an attribute of it.
OWN_ORDER = (
    "test_engine_loop.py::TestRequestSendOrder::test_lifo_start",
    "test_engine_loop.py::TestRequestSendOrder::test_shared_queues",
    "test_engine_close_spider.py::test_exception_scheduler",
)
DEFAULT = '\nSCHEDULER = "scrapy_frontiers.BreadthFirstScheduler"\n'


def main():
    with tempfile.TemporaryDirectory() as folder:
        pip = sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary=scrapy"
        subprocess.run([*pip, f"scrapy=={scrapy.__version__}"], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        source = next(Path(folder).glob("*/tests")).parent
        with (source / "scrapy/settings/default_settings.py").open("a") as settings:
            settings.write(DEFAULT)
        command = [sys.executable, "-m", "pytest", "-n2", "--timeout=60", "-mnot requires_internet"]
        command += [
            str(path.relative_to(source)) for name in FILES for path in source.glob(f"tests/{name}")
        ]
        command += [f"--deselect=tests/{test}" for test in OWN_ORDER]
        isolated = (
            "unshare",
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            'ip link set lo up && "$@"',
            "-",
        )
        env = os.environ | {"PYTHONPATH": str(source)}
        return subprocess.run([*isolated, *command, *sys.argv[1:]], cwd=source, env=env).returncode


if __name__ == "__main__":
    sys.exit(main())
