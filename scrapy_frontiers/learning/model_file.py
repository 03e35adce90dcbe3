"""``FRONTIER_MODEL``: numbers only, so that loading one runs no code."""

from __future__ import annotations

import os
import zlib
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from scrapy_frontiers.errors import SettingError, StoreError
from scrapy_frontiers.files import write_atomically

if TYPE_CHECKING:
    from pathlib import Path

    from scrapy_frontiers.learning.regression import Floats

_MAGIC = b"scrapy-frontiers model "
_FORMAT = b"1"
_LARGEST = 10_000_000  # bytes


class _Content(msgspec.Struct):
    weights: list[float]
    worths: dict[int, float]


def load(path: Path, size: int) -> tuple[Floats, dict[int, float]] | None:
    """The weights, and each known URL's worth; None if there is no model yet."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise ValueError("its folder cannot be written")
        data = path.read_bytes() if path.exists() else b""
        return _parse(data, size) if data else None
    except (OSError, ValueError) as error:
        raise SettingError(
            f"FRONTIER_MODEL={path}: {error}. It was left as it is. Name another file."
        ) from None


def save(path: Path, weights: Floats, worths: dict[int, float]) -> None:
    content = msgspec.msgpack.encode(_Content(weights.tolist(), worths))
    try:
        write_atomically(path, _MAGIC + _FORMAT + b"\n" + zlib.compress(content))
    except OSError as error:
        raise StoreError(f"Cannot write FRONTIER_MODEL={path}: {error}.") from None


def _parse(data: bytes, size: int) -> tuple[Floats, dict[int, float]]:
    header, _, body = data.partition(b"\n")
    if not header.startswith(_MAGIC):
        raise ValueError("this is not a model file")
    if (version := header.removeprefix(_MAGIC).strip()) != _FORMAT:
        raise ValueError(f"it has format {version[:9].decode('latin-1')}, from a newer release")
    try:
        unzipper = zlib.decompressobj()
        content = msgspec.msgpack.decode(unzipper.decompress(body, _LARGEST), type=_Content)
    except (zlib.error, msgspec.DecodeError):
        raise ValueError("the file is damaged") from None
    weights = np.array(content.weights)
    are_sound = len(weights) == size and (np.abs(weights) < 1e3).all()
    if not (unzipper.eof and are_sound and all(0 <= w <= 1 for w in content.worths.values())):
        raise ValueError("the file is damaged")
    return weights, content.worths
