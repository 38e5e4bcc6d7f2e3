"""Items as programs hold them: a picture, a path or an array, alone or with its label."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from csg_torch.data.ahead import Fetched, reading_ahead
from csg_torch.data.arrays import image_axes
from csg_torch.data.digests import digest_of, file_stamp
from csg_torch.data.items import item_source
from csg_torch.data.members import companion, role_of
from csg_torch.data.pictures import Item, Unreadable, read_picture
from csg_torch.data.source import Source, require_pixels
from csg_torch.errors import InputError
from csg_torch.runtime.tensors import as_tensor


def split_record(name: str, record: Any) -> tuple[Any, Any]:
    """The image or features of one item or batch, and its label or None."""
    if isinstance(record, Mapping):
        data, label = record_keys(name, [str(key) for key in record])
        return record[data], label and record[label]
    if isinstance(record, tuple | list) and len(record) and not np.isscalar(record[0]):
        return record[0], record[1] if len(record) > 1 else None
    if isinstance(record, tuple | list) and len(record) > 1 and isinstance(record[0], str):
        return record[0], record[1]
    return record, None


def record_keys(name: str, keys: list[str]) -> tuple[str, str | None]:
    found = [key for key in keys if role_of(key) == ("data", "")] or keys[: len(keys) == 1]
    if not found:
        raise InputError(f"{name} has no 'image' or 'pixel_values' in its items, which hold: {', '.join(keys)}.")
    # A transform adds pixel_values, and leaves the image that it was made from.
    key = "pixel_values" if "pixel_values" in found else found[0]
    return key, companion(name, keys, "image", "labels")


def plain_label(label: Any) -> Any:
    return label.tolist() if hasattr(label, "tolist") else label


def items_digest(items: Iterable[Fetched]) -> str:
    return digest_of(part for item in items for part in ([item] if isinstance(item, str) else _parts(item.array)))


def _parts(array: np.ndarray) -> tuple[object, bytes]:
    return (array.shape, array.dtype), array.tobytes()


def as_item(name: str, data: Any) -> Item:
    if isinstance(data, Image.Image | str | os.PathLike | bytes):
        return read_picture(data)
    array = data if isinstance(data, np.ndarray) and data.dtype.kind in "biuf" else _on_host(name, data)
    if array.ndim not in (1, 2, 3) or not array.size:
        raise InputError(f"The items of {name} must be images or flat features, but one has shape {list(array.shape)}.")
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and image_axes(name, (1, *array.shape), isinstance(data, torch.Tensor)) == "NCHW":
        array = array.transpose(1, 2, 0)
    require_pixels(name, array.shape[0] * array.shape[1] if array.ndim == 3 else 0)
    return Item(array.copy())  # Its owner may fill the same memory with the next item.


def _on_host(name: str, data: Any) -> np.ndarray:
    tensor = as_tensor(f"Each item of {name}", data).cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def encoded_source(name: str, count: int, cell: Callable[[int], Any]) -> Source:
    """Each cell is a file's bytes, or {"bytes": …, "path": …} with either."""

    def content(index: int) -> bytes | str | None:
        found = cell(index)
        return (found.get("bytes") or found.get("path")) if isinstance(found, dict) else found

    def read(index: int) -> Item:
        if not (found := content(index)):
            raise Unreadable("it holds no image")
        return read_picture(found)

    source = item_source(name, count, reading_ahead(read))
    source.content_digest = lambda: digest_of(
        (found, file_stamp(found)) if isinstance(found := content(index), str) else found for index in range(count)
    )
    return source
