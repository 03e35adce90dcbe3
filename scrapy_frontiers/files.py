"""Read the files that people save, and write files that survive a crash."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from bs4.dammit import UnicodeDammit

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path
import shutil
from contextlib import contextmanager, suppress
from typing import IO

_DOCUMENT_FORMATS = (b"%PDF", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")


@contextmanager
def open_atomically(path: Path) -> Iterator[IO[bytes]]:
    """A crash leaves either the old file or the new, which has the same mode."""
    path = path.resolve()  # keep a symbolic link, and replace what it points to
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            with suppress(OSError):  # there is no old file, or the file system has no modes
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with open_atomically(path) as file:
        file.write(data)


def decode_text(data: bytes, *otherwise: str) -> str:
    """A file's text, or "" if it has none.

    A byte order mark counts first, then UTF-8, then the given encodings, and then a guess.
    """
    if data.startswith(_DOCUMENT_FORMATS):
        return ""
    text = UnicodeDammit(data, user_encodings=["utf-8", *otherwise]).unicode_markup or ""
    return "" if "\0" in text else "\n".join(text.splitlines())


def size_of(path: str) -> int:
    """0 for anything but a regular file."""
    return os.path.getsize(path) if os.path.isfile(path) else 0


def inert(cell: object) -> object:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
