"""What is particular to the published suites: CIFAR-C's stacked severities, ImageNet-C's crop, MetaShift's contexts."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor

from csg_torch.corruptions.suites import SUITES
from csg_torch.data.array_files import Members
from csg_torch.data.arrays import array_source
from csg_torch.data.form import resized
from csg_torch.data.image_files import holds_images, listing
from csg_torch.data.image_folders import is_context, open_image_folder
from csg_torch.data.labels import parse_labels
from csg_torch.data.mapped import MappedArray
from csg_torch.data.parts import Opener, Target
from csg_torch.data.source import Piece, Source
from csg_torch.errors import InputError

SEVERITIES = range(1, 6)
_RESIZE, _CROP = 256, 224


def are_severities(names: Collection[str]) -> bool:
    return bool(names) and set(names) <= set(map(str, SEVERITIES))


def stacked_severities(folder: Path, members: Members, keys: Collection[str]) -> list[Target]:
    """CIFAR-C's files, each the test set five times over. Empty for any other arrays."""
    named = folder.resolve().name.lower().endswith(("-c", "_c")) or set(members) & set(SUITES["cifar-c"].recipes)
    if not named or "labels" not in members or not keys:
        return []
    labels = np.asarray(members["labels"]())
    fifth = len(labels) // len(SEVERITIES) if labels.ndim else 0
    if fifth and np.array_equal(labels, np.concatenate([labels[:fifth]] * len(SEVERITIES))):
        labels = labels[:fifth]
    elif not (labels.ndim and any(_length(members, key) == len(labels) * len(SEVERITIES) for key in keys)):
        return []

    def open_part(key: str, severity: int) -> Source:
        name, images = f"{folder / key}.npy", members[key]()
        if not isinstance(images, MappedArray) or len(images) != len(labels) * len(SEVERITIES):
            raise InputError(f"{name} has shape {list(images.shape)}, not five severities of {len(labels):,} images.")
        return array_source(name, images.part(slice((severity - 1) * len(labels), severity * len(labels))), labels)

    return [Target(key, level, partial(open_part, key, level), True) for key in keys for level in SEVERITIES]


def _length(members: Members, key: str) -> int | None:
    try:
        return next(iter(members[key]().shape), None)
    except InputError:  # It fails alone, when it is opened.
        return None


def like_imagenet_c(open_target: Opener, reference: Source) -> Source:
    """If a tree of severities has ImageNet-C's size, the reference resized and cropped as its images were."""
    if reference.is_features or (reference.shape[1:] == (_CROP, _CROP) and not reference.mixed_sizes):
        return reference
    target = open_target()
    if target.shape[1:] != (_CROP, _CROP) or target.mixed_sizes:
        return reference

    def crop(piece: Piece) -> Tensor:
        sizes = piece.items.shape[2:]
        height, width = (_RESIZE * size // min(sizes) for size in sizes)
        top, left = (round((size - _CROP) / 2) for size in (height, width))
        return resized(piece.items, height, width)[..., top : top + _CROP, left : left + _CROP]

    cropped = reference.mapped(crop, shape=(reference.shape[0], _CROP, _CROP), mixed_sizes=False)
    return cropped.noted(f"Resized to {_RESIZE} and centre-cropped to {_CROP}, as ImageNet-C's images were.")


def contexts(folder: Path, splits: Collection[str]) -> list[Target]:
    """MetaShift's `<split>/<class>/<class>(<context>)`, each a set of its class. Empty for any other tree."""
    found = []
    for split in splits:
        for label in listing(folder / split).folders:
            home = folder / split / label
            if holds_images(home) or not all(is_context(label, name) for name in listing(home).folders):
                return []
            found += [
                Target(f"{split}/{name}", None, partial(_open_context, home / name, label), True)
                for name in listing(home).folders
            ]
    return found


def _open_context(folder: Path, label: str) -> Source:
    source = open_image_folder(folder, classes=False)
    source.labels = parse_labels(str(folder), [label] * source.count, source.count)
    return source
