"""Small pictures of chosen images, read again from their sources."""

from collections.abc import Sequence

import numpy as np
import torch

from csg_torch.data.form import resized
from csg_torch.data.opening import Target
from csg_torch.data.source import Source
from csg_torch.errors import InputError

SIDE = 96


class Thumbnails:
    """Each is uint8 [h,w,1 or 3], by its index in the source. Those that cannot be had are left out.

    A random corruption is drawn afresh, so its picture is of the same image but not of the same noise.
    """

    def __init__(self, reference: Source | None, targets: Sequence[Target]) -> None:
        self._reference = reference
        self._targets = {(target.name, target.severity): target for target in targets}

    def of_reference(self, indices: np.ndarray) -> dict[int, np.ndarray]:
        return {} if self._reference is None else read_thumbnails(self._reference, indices)

    def of_target(self, name: str, severity: int | None, indices: np.ndarray) -> dict[int, np.ndarray]:
        try:
            return read_thumbnails(self._targets[name, severity].open(), indices)
        except InputError:
            return {}


def read_thumbnails(source: Source, indices: np.ndarray) -> dict[int, np.ndarray]:
    pictures: dict[int, np.ndarray] = {}
    for found, images in () if source.is_features else source.read(np.asarray(indices, np.int64)):
        shrink = min(1, SIDE / max(images.shape[2:]))
        small = resized(
            images[:, : 3 if images.shape[1] >= 3 else 1], *(max(1, round(n * shrink)) for n in images.shape[2:])
        )
        if source.values.scale is None:
            small = (small - source.values.low) / source.values.level
        if small.dtype != torch.uint8:
            small = small.round().clamp(0, 255).byte()
        pictures.update(zip(found.tolist(), small.permute(0, 2, 3, 1).cpu().numpy(), strict=True))
    return pictures
