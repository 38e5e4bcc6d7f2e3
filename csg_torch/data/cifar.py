"""CIFAR-10 and CIFAR-100 as torchvision downloads them: pickles, which are read without running any of their code."""

import codecs
import pickle
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from csg_torch.data.array_files import named_errors
from csg_torch.data.arrays import array_source
from csg_torch.data.source import Source
from csg_torch.errors import InputError


class _Inert:
    """Stands in for NumPy's array and dtype, and only keeps what the pickle says of them."""

    def __init__(self, *arguments: Any) -> None:
        self.content = arguments

    def __setstate__(self, state: Any) -> None:
        self.content = (*self.content, *state)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2
            return lambda text, _: codecs.encode(text, "latin-1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not loaded because it could run code")


def cifar_sets(folder: Path, files: Collection[str]) -> dict[str, Callable[[], Source]]:
    """Empty for any other folder."""
    if "meta" in files:
        meta, batches = "meta", {split: [split] for split in ("train", "test")}
    else:
        meta, batches = "batches.meta", {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]}
    present = {split: [name for name in names if name in files] for split, names in batches.items()}
    return {
        split: partial(_open, folder, split, names, meta if meta in files else None, len(batches[split]))
        for split, names in present.items()
        if names
    }


def _open(folder: Path, split: str, names: list[str], meta: str | None, expected: int) -> Source:
    images, labels, classes = [], [], None
    for name in names:
        with named_errors(folder / name, "a CIFAR batch", AttributeError, StopIteration):
            batch = _load(folder / name)
            images.append(_pixels(folder / name, batch["data"]))
            labels += batch["fine_labels" if "fine_labels" in batch else "labels"]
    if meta is not None:
        with named_errors(folder / meta, "CIFAR's class names", AttributeError):
            content = _load(folder / meta)
            classes = content["fine_label_names" if "fine_label_names" in content else "label_names"]
    source = array_source(f"{folder}#{split}", np.concatenate(images), labels, None, classes)
    return source.noted(*[f"It has only {len(names)} of its {expected} batches."] * (len(names) < expected))


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = _Unpickler(file, encoding="bytes").load()
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in content.items()}


def _pixels(path: Path, array: _Inert) -> np.ndarray:
    dtype = next(part for part in array.content if isinstance(part, _Inert))
    if dtype.content[0] not in ("u1", b"u1") or any(part is True or part == "F" for part in array.content):
        raise InputError(f"{path} does not hold rows of bytes, as a CIFAR batch does.")
    data = max((part for part in array.content if isinstance(part, bytes | bytearray)), key=len)
    return np.frombuffer(data, np.uint8).reshape(-1, 3, 32, 32)
