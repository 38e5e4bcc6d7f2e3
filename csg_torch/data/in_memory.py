"""Recognising what a Python object holds."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from PIL import Image
from torch.utils.data import DataLoader, IterableDataset

from csg_torch.data.arrays import array_source
from csg_torch.data.datasets import dataset_source
from csg_torch.data.hugging_face import hugging_face_source, is_hugging_face
from csg_torch.data.image_files import paths_source
from csg_torch.data.labels import parse_groups, parse_labels
from csg_torch.data.members import role_of, sets_of
from csg_torch.data.parts import Layout
from csg_torch.data.source import Source, require_count
from csg_torch.data.streams import dataset_behind, stream_source
from csg_torch.errors import InputError


def is_one_dataset(given: Mapping[Any, Any]) -> bool:
    """Such as {"images": …, "labels": …}, and not {name: target}."""
    if isinstance(given, dict) and all(isinstance(value, str | os.PathLike) for value in given.values()):
        return False
    roles = {role_of(str(key))[0] for key in given}
    return is_hugging_face(given) or hasattr(given, "zip") or {"data", "labels"} <= roles


def object_layout(name: str, given: Any) -> Layout:
    if isinstance(given, Mapping) and is_hugging_face(given):
        return Layout.named({str(key): partial(_open, f"{name} ({key})", given[key]) for key in given})
    if isinstance(given, Mapping):
        return Layout.named(sets_of(name, {str(key): partial(given.__getitem__, key) for key in given}))
    if "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].DataFrame):
        from csg_torch.data.tables import frame_layout

        return frame_layout(name, given)
    return Layout.single(partial(_open, name, given))


def _open(name: str, given: Any, workers: int = 0) -> Source:
    if isinstance(given, tuple) or _is_a_batch(given):
        return _with_labels(name, given)
    if isinstance(given, DataLoader):
        dataset = dataset_behind(given)
        return stream_source(name, given) if dataset is None else _open(name, dataset, given.num_workers)
    if is_hugging_face(given):
        return hugging_face_source(name, given, workers)
    if _is_array(given):
        return array_source(name, given)
    if isinstance(given, list):
        require_count(name, len(given))
        if all(isinstance(item, str | os.PathLike) for item in given):
            return paths_source(name, given)
    if hasattr(given, "__getitem__") and hasattr(given, "__len__") and not isinstance(given, IterableDataset | bytes):
        return dataset_source(name, given, workers)
    if isinstance(given, Iterable) and not isinstance(given, bytes):
        return stream_source(name, given)
    kind = "one image" if isinstance(given, Image.Image) else f"of type {type(given).__name__}"
    raise InputError(f"{name} is {kind}. Pass a path, an array, (images, labels), a Dataset or a DataLoader.")


def _is_array(given: Any) -> bool:
    if isinstance(given, list):  # Of numbers, nested
        return bool(given) and (
            isinstance(given[0], int | float) or (isinstance(given[0], list) and _is_array(given[0]))
        )
    is_numeric = getattr(getattr(given, "dtype", None), "kind", "f") not in "OU"
    return is_numeric and (any(hasattr(given, mark) for mark in ("__dlpack__", "__array__", "toarray")))


def _is_a_batch(given: Any) -> bool:
    """A DataLoader gives [images, labels] as a list."""
    ranks = [getattr(part, "ndim", 0) for part in given] if isinstance(given, list) and len(given) == 2 else [0, 0]
    return ranks[0] > ranks[1] > 0


def _with_labels(name: str, given: Any) -> Source:
    if len(given) not in (2, 3):
        raise InputError(f"{name} must be (images, labels) or (images, labels, groups), not {len(given)} items.")
    images, labels, groups = given[0], given[1], given[2] if len(given) == 3 else None
    if _is_array(images):
        return array_source(name, images, labels, groups)
    if isinstance(images, str | os.PathLike):
        raise InputError(f"{name} pairs a path with labels. Pass a list of image files with them, or a manifest.")
    if isinstance(images, tuple) or hasattr(images, "to_list"):  # As zip(*pairs) gives them, or a column of paths
        images = list(images)
    is_dataset = hasattr(images, "__getitem__") and not isinstance(images, list | IterableDataset)
    if is_dataset and not is_hugging_face(images) and labels is not None:
        source = dataset_source(name, images, labels=labels)
    else:
        source = _open(name, images)
    return replace(
        source,
        labels=None if labels is None else parse_labels(f"The labels of {name}", labels, source.count),
        groups=None if groups is None else parse_groups(f"The groups of {name}", groups, source.count),
    )
