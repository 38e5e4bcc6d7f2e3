"""Arrays and tensors as sources. They are never copied whole, so they may be memory-mapped or on a GPU."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from csg_torch.data.digests import digest_of
from csg_torch.data.labels import parse_groups, parse_labels
from csg_torch.data.mapped import MappedArray
from csg_torch.data.source import PIECE_VALUES, Piece, Source, require_count, require_pixels
from csg_torch.data.values import Values, as_features, finite_range, scan_values
from csg_torch.errors import InputError
from csg_torch.runtime.batching import slices
from csg_torch.runtime.tensors import as_tensor

MAX_CHANNELS = 16


def array_source(
    name: str, data: Any, labels: Any = None, groups: Any = None, class_names: Sequence[Any] | None = None
) -> Source:
    """From features [N,D], grey images [N,H,W], or images with channels first or last."""
    if not isinstance(data, np.ndarray | MappedArray):
        data = as_tensor(name, data)
    if data.ndim not in (2, 3, 4) or 0 in data.shape:
        problem = (
            "is empty" if 0 in data.shape else "is neither features [N,D] nor images [N,H,W], [N,H,W,C] or [N,C,H,W]"
        )
        raise InputError(f"{name} {problem}: its shape is {list(data.shape)}.")
    count, each = len(data), math.prod(data.shape[1:])
    require_count(name, count)
    require_pixels(name, each // data.shape[1 if data.shape[1] < data.shape[-1] else -1] if data.ndim == 4 else each)
    parsed_labels = None if labels is None else parse_labels(f"The labels of {name}", labels, count, class_names)
    parsed_groups = None if groups is None else parse_groups(f"The groups of {name}", groups, count)
    first = as_tensor(name, data[:1])
    values = Values()
    if data.ndim == 2:
        shape: tuple[int, ...] = (each,)
        for piece in _pieces(name, data) if first.is_floating_point() else ():
            finite_range(name, piece)
    else:
        axes = image_axes(name, data.shape, prefer_first=isinstance(data, Tensor))
        if first.dtype != torch.uint8:
            values = scan_values(name, _pieces(name, data), sixteen_bit=str(data.dtype).endswith(("uint16", "u2")))
        shape = tuple(channels_first(first, axes).shape[1:])
        if shape[0] == 4 and _is_opaque(name, data, axes, values):
            shape = (3, *shape[1:])

    def read(indices: np.ndarray) -> Iterator[Piece]:
        for part in slices(len(indices), each, PIECE_VALUES):
            chosen = np.ascontiguousarray(indices[part])
            items = as_tensor(name, _rows(data, chosen))
            if data.ndim == 2:
                yield Piece(chosen, as_features(items))
            else:
                yield Piece(chosen, values.convert(channels_first(items, axes)[:, : shape[0]]))

    def digest() -> str:
        if isinstance(data, MappedArray):
            return digest_of([data.stamp, data.offset, data.rows])
        return digest_of(_pieces(name, data))

    return Source(name, count, shape, read, values, parsed_labels, parsed_groups, content_digest=digest)


def _pieces(name: str, data: Any) -> Iterator[Tensor]:
    return (as_tensor(name, data[part]) for part in slices(len(data), math.prod(data.shape[1:]), PIECE_VALUES))


def _rows(data: Any, chosen: np.ndarray) -> Any:
    """A tensor's `[]` copies value by value."""
    return data.index_select(0, torch.tensor(chosen, device=data.device)) if isinstance(data, Tensor) else data[chosen]


def image_axes(name: str, shape: Sequence[int], prefer_first: bool) -> str:
    """ "NHW", "NHWC" or "NCHW". The channel axis is the one of 1, 3 or 4, or else the shorter."""
    if len(shape) == 3:
        if shape[2] == 3 and shape[1] > 4:
            raise InputError(f"{name} looks like one colour image, {list(shape)}. Pass a set of images, [N,H,W,3].")
        return "NHW"
    ranks = [(size not in (1, 3), size != 4, size) for size in (shape[1], shape[3])]
    if min(shape[1], shape[3]) > MAX_CHANNELS:
        raise InputError(
            f"{name} has shape {list(shape)}, with no axis of up to {MAX_CHANNELS} channels, first or last."
        )
    return "NCHW" if ranks[0] < ranks[1] or (ranks[0] == ranks[1] and prefer_first) else "NHWC"


def channels_first(images: Tensor, axes: str) -> Tensor:
    return images[:, None] if axes == "NHW" else images.permute(0, 3, 1, 2) if axes == "NHWC" else images


def _is_opaque(name: str, data: Any, axes: str, values: Values) -> bool:
    """A fourth channel that is not all 255 may be a measurement, such as infrared, and is kept."""
    return all((values.convert(channels_first(piece, axes)[:, 3]) >= 254.99).all() for piece in _pieces(name, data))
