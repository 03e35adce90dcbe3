"""Sentence embeddings through ONNX Runtime, cached and in batches."""

from __future__ import annotations

import json
import re
from collections import OrderedDict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scrapy_frontiers.errors import SettingError

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

Vectors = NDArray[np.float32]

_BATCH = 32
_CUT_AND_NOT_PADDED = {
    "truncation": {
        "direction": "Right",
        "max_length": 128,
        "strategy": "LongestFirst",
        "stride": 0,
    },
    "padding": None,
}
_CACHED_TEXTS = 20_000
_POOLING_FILE = "1_Pooling/config.json"
# By the names that sentence-transformers gives them.
_POOLINGS: dict[str, Callable[[Vectors], Any]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len": lambda tokens: tokens.sum(axis=0) / len(tokens) ** 0.5,
    "weightedmean": lambda tokens: np.average(tokens, 0, np.arange(1, len(tokens) + 1)),
    "lasttoken": lambda tokens: tokens[-1],
}


class Embedder:
    def __init__(self, model: str) -> None:
        try:
            import onnxruntime
            from tokenizers import Tokenizer
        except ImportError as error:
            raise _needs_extra(error) from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # leave the other cores to the crawl
        try:
            recipe = json.loads(Path(_locate(model, "tokenizer.json")).read_bytes())
            tokenizer: Any = Tokenizer.from_str(json.dumps(recipe | _CUT_AND_NOT_PADDED))
            # Since tokenizers 1.0, only a compiled one encodes.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            self._session = onnxruntime.InferenceSession(
                _locate(model, "onnx/model.onnx", "model.onnx"), options, ["CPUExecutionProvider"]
            )
            self._pooling = _pooling(model)
            self._run([self._tokenizer.encode("test")])
        except ImportError as error:
            raise _needs_extra(error) from None
        except Exception as error:
            raise SettingError(
                f"FRONTIER_SEMANTIC_MODEL={model!r} cannot be loaded: {type(error).__name__}: "
                f"{' '.join(str(error).split())[:300]}. Check the name and the connection to "
                "Hugging Face, or name a folder that holds tokenizer.json and onnx/model.onnx."
            ) from None
        self._cache: OrderedDict[str, Vectors] = OrderedDict()

    def __call__(self, texts: Sequence[str]) -> Vectors:
        """One vector of length 1 for each text."""
        new = [text for text in dict.fromkeys(texts) if text not in self._cache]
        # Texts of one length go together, so that little padding is computed.
        encoded = sorted(((self._tokenizer.encode(t), t) for t in new), key=lambda e: len(e[0]))
        for start in range(0, len(encoded), _BATCH):
            encodings, batch = zip(*encoded[start : start + _BATCH], strict=True)
            self._cache.update(zip(batch, self._run(encodings), strict=True))
        for text in texts:
            self._cache.move_to_end(text)
        vectors = np.array([self._cache[text] for text in texts])
        while len(self._cache) > _CACHED_TEXTS:
            self._cache.popitem(last=False)
        return vectors

    def _run(self, encodings: Sequence[Any]) -> list[Vectors]:
        ids = np.zeros((len(encodings), max(map(len, encodings))), np.int64)
        mask = np.zeros_like(ids)
        for row, encoding in enumerate(encodings):
            ids[row, : len(encoding)] = encoding.ids
            mask[row, : len(encoding)] = 1
        offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        wanted = {entry.name: offered[entry.name] for entry in self._session.get_inputs()}
        output = self._session.run(None, wanted)[0]
        if output.ndim == 3:  # a vector for each token
            texts = zip(output, encodings, strict=True)
            output = [self._pool(tokens[: len(encoding)]) for tokens, encoding in texts]
        return [unit(vector) for vector in output]

    def _pool(self, tokens: Vectors) -> Vectors:
        return np.concatenate([pool(tokens) for pool in self._pooling])


def unit(vector: Vectors) -> Vectors:
    return (vector / max(float(np.linalg.norm(vector)), 1e-9)).astype(np.float32)


def _pooling(model: str) -> list[Callable[[Vectors], Any]]:
    """How the model's vectors for tokens become one for a text. The mean, unless it says."""
    try:
        path = _locate(model, _POOLING_FILE)
    except Exception:  # it has no such file, which each kind of source says in its own way
        return [_POOLINGS["mean"]]
    config = json.loads(Path(path).read_bytes())
    named = config.get("pooling_mode") or [key for key, value in config.items() if value is True]
    names = [named] if isinstance(named, str) else [n for n in named if n != "include_prompt"]
    return [_POOLINGS[re.sub("^pooling_mode_|_tokens?$", "", name)] for name in names or ["mean"]]


def _locate(model: str, *names: str) -> str:
    folder = Path(model).expanduser()
    if folder.is_dir() or model.startswith((".", "/", "~")):
        for name in names:
            if (folder / name).is_file():
                return str(folder / name)
        raise FileNotFoundError(folder / names[0])
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, names[0])
    if cached is not None and not isinstance(cached, str):  # the hub has said so before
        raise FileNotFoundError(names[0])
    return cached or str(hf_hub_download(model, names[0]))


def _needs_extra(error: ImportError) -> SettingError:
    return SettingError(
        f"FRONTIER_SCORER=semantic needs {error.name}. Install scrapy-frontiers with its extra: "
        'pip install "scrapy-frontiers[semantic]", or pip install ".[semantic]" in a clone.'
    )
