"""Small pictures of chosen images, read again from their sources."""

from collections.abc import Mapping, Sequence

import numpy as np

from csg_torch.data.form import resized, size_within
from csg_torch.data.opening import Target
from csg_torch.data.source import Source
from csg_torch.data.values import as_bytes
from csg_torch.errors import InputError

SIDE = 96

Pictures = Mapping[int, np.ndarray]
TargetKey = tuple[str, int | None]


class Thumbnails:
    """Each is uint8 [h,w,1 or 3], by its index in the source. Those that cannot be had are left out.

    Either side is read from its sources, or looked up in pictures that were stored.
    A random corruption is drawn afresh, so its picture is of the same image but not of the same noise.
    """

    def __init__(
        self, reference: Source | Pictures | None, targets: Sequence[Target] | Mapping[TargetKey, Pictures]
    ) -> None:
        self._reference = reference
        self._targets: Mapping[TargetKey, Target | Pictures] = (
            targets if isinstance(targets, Mapping) else {(target.name, target.severity): target for target in targets}
        )

    def of_reference(self, indices: np.ndarray, most: int | None = None) -> dict[int, np.ndarray]:
        """The first `most` that can be had."""
        return _pictures(self._reference, indices, most)

    def of_target(self, name: str, severity: int | None, indices: np.ndarray) -> dict[int, np.ndarray]:
        return _pictures(self._targets.get((name, severity)), indices, None)


def _pictures(home: Source | Target | Pictures | None, indices: np.ndarray, most: int | None) -> dict[int, np.ndarray]:
    if home is None or not len(indices):
        return {}
    if isinstance(home, Mapping):
        return {index: home[index] for index in [index for index in indices.tolist() if index in home][:most]}
    try:
        source = home if isinstance(home, Source) else home.open()
        return read_thumbnails(source, np.unique(indices[indices < source.count][:most]))
    except (InputError, OSError):  # The files have gone since the comparison, whose results must still be saved.
        return {}


def read_thumbnails(source: Source, indices: np.ndarray) -> dict[int, np.ndarray]:
    pictures: dict[int, np.ndarray] = {}
    for found, images in () if source.is_features else source.read(np.asarray(indices, np.int64)):
        small = resized(images[:, : 3 if images.shape[1] >= 3 else 1], *size_within(SIDE, *images.shape[2:]))
        if source.values.scale is None:
            small = (small - source.values.low) / source.values.level
        pictures.update(zip(found.tolist(), as_bytes(small).permute(0, 2, 3, 1).cpu().numpy(), strict=True))
    return pictures
