"""A digest of a spider's code, by which an edit is noticed."""

from __future__ import annotations

import ast
import inspect
import sys
from contextlib import suppress

from scrapy import Spider

from scrapy_frontiers.changes.checksums import short_digest


def digest_of_code(spider: Spider) -> bytes:
    """It covers the modules of its classes, and those of its project that they import from."""
    own = {cls.__module__ for cls in type(spider).__mro__ if issubclass(cls, Spider)}
    own = {name for name in own if not name.startswith("scrapy.") and name in sys.modules}
    project = type(spider).__module__.partition(".")[0]
    used = (inspect.getmodule(value) for name in own for value in vars(sys.modules[name]).values())
    own |= {
        module.__name__ for module in used if module and module.__name__.startswith(f"{project}.")
    }
    sources = []
    for name in sorted(own):
        with suppress(OSError, TypeError, SyntaxError, KeyError):  # it has no source file
            sources.append(ast.unparse(ast.parse(inspect.getsource(sys.modules[name]))))
    return short_digest(*sources)
