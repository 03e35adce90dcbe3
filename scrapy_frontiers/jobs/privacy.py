"""A job folder holds cookies and tokens, so only its owner may read it."""

from __future__ import annotations

import re
import stat
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

_OF_A_JOB = re.compile(
    r"frontier\.(sqlite3.*|lock|inbox|requests|redis|workers)|requests\.(queue|seen)|spider\.state"
)


def make_private(folder: Path) -> None:
    """A folder that has other uses, such as the working directory, keeps its own mode."""
    entries = list(folder.iterdir())
    own = [path for path in entries if _OF_A_JOB.fullmatch(path.name)]
    is_only_job = len(own) == len(entries) and not folder.samefile(".")
    for path in [*own, folder] if is_only_job else own:
        with suppress(OSError):  # it is another user's, or the file system has no modes
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~0o077)
