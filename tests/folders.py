"""Small pictures, and the files and folders that users keep them in."""

import numpy as np
from PIL import Image

from csg_torch.data.opening import open_source


def pictures(count, size=(6, 8), channels=3, seed=0):
    """uint8 [count,H,W,C] of noise."""
    return np.random.default_rng(seed).integers(0, 256, (count, *size, channels), np.uint8)


def save_picture(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels[..., 0] if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels).save(path, **options)
    return path


def save_folder(folder, images, labels=None, suffix=".png"):
    """Files are numbered in the order given, which is the order they are read in if the labels are sorted."""
    names = [""] * len(images) if labels is None else labels
    for index, (image, label) in enumerate(zip(images, names, strict=True)):
        save_picture(folder / str(label) / f"{index:04}{suffix}", image)
    return folder


def save_array(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return path


def items_of(given):
    """Each image as [H,W,C], or each row of features."""
    source = open_source(given, "the source")
    items = [item for piece in source.read(np.arange(source.count)) for item in piece.items]
    return [(item.permute(1, 2, 0) if item.ndim == 3 else item).numpy() for item in items]


def labels_of(given):
    labels = open_source(given, "the source").labels
    return None if labels is None else [labels.classes[code] for code in labels.codes]


def assert_holds(given, items, labels):
    source = open_source(given, "the source")
    np.testing.assert_array_equal(np.stack(items_of(source)), items)
    assert labels_of(source) == (None if labels is None else list(labels))
    return source
