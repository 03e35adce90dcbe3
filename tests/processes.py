"""Processes that run ``scrapy``, forked from one that has imported the libraries.

A new interpreter would spend longer on those imports than most tests do on their crawl. The
tests of the demo start new interpreters, as a user does.
"""

import multiprocessing
import os
import resource
import runpy
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.preload"])


class ScrapyProcess(_context.Process):
    """Reads ``stem``.in, and writes ``stem``.out and ``stem``.log."""

    def __init__(self, arguments, stem, *, env, typed="", max_file_size=None):
        super().__init__()
        self.stem = stem
        self._arguments = list(map(str, arguments))
        self._env = os.environ | env
        self._max_file_size = max_file_size
        for suffix, text in {".in": typed, ".out": "", ".log": ""}.items():
            stem.with_suffix(suffix).write_text(text)

    def run(self):
        os.chdir(self.stem.parent)
        sys.path.insert(0, os.getcwd())
        os.environ.clear()
        os.environ.update(self._env)
        for descriptor, suffix in enumerate([".in", ".out", ".log"]):
            os.dup2(os.open(self.stem.with_suffix(suffix), os.O_RDWR | os.O_APPEND), descriptor)
        sys.stdin = os.fdopen(0)
        if self._max_file_size is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (self._max_file_size,) * 2)
        sys.argv[1:] = self._arguments
        runpy.run_module("scrapy", run_name="__main__")

    def send_signal(self, number):
        os.kill(self.pid, number)
