"""What the processes of tests/processes.py import once for all. Nothing here installs a reactor."""

import gc
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules

_PACKAGES = "commands downloadermiddlewares extensions spidermiddlewares core.downloader.handlers"
_MODULES = [
    "pytest",  # multiprocessing imports the parent's main module
    "scrapy.cmdline",
    "scrapy.core.scheduler",
    "scrapy.linkextractors",
    "scrapy.pqueues",
    "scrapy.squeues",
    "scrapy_frontiers.addon",
    "scrapy_frontiers.cli.actions",
    "scrapy_frontiers.cli.redis_job",
    "scrapy_frontiers.cli.report",
    "scrapy_frontiers.fleet.joining",
    "scrapy_frontiers.schedulers",
    "tldextract",
]
for package in (import_module(f"scrapy.{name}") for name in _PACKAGES.split()):
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        if module.name.endswith(".ftp"):  # on Scrapy 2.13 it installs a reactor
            continue
        with suppress(Exception), warnings.catch_warnings():  # optional or deprecated
            warnings.simplefilter("error")
            import_module(module.name)
for name in _MODULES:
    import_module(name)
assert "twisted.internet.reactor" not in sys.modules
gc.freeze()  # or each child would copy all memory at its first collection
