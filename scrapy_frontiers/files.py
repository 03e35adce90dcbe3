"""Read the files that people save, and write files that survive a crash."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from charset_normalizer import from_bytes

if TYPE_CHECKING:
    from pathlib import Path

_DOCUMENT_FORMATS = (b"%PDF", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")


def write_atomically(path: Path, data: bytes) -> None:
    """A crash leaves either the old file or the new."""
    path = path.resolve()  # keep a symbolic link, and replace what it points to
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def decode_text(data: bytes) -> str:
    """The text of a file in whatever encoding it was saved, or "" if it is not a text file."""
    text = "" if data.startswith(_DOCUMENT_FORMATS) else str(from_bytes(data).best() or "")
    return "" if "\0" in text else "\n".join(text.splitlines())
