"""A source whose items are read one by one, such as files. Its form is decided from a sample of them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from csg_torch.data.ahead import Fetch, Fetched
from csg_torch.data.form import with_channels
from csg_torch.data.pictures import Item
from csg_torch.data.source import PIECE_VALUES, Piece, Source, require_count
from csg_torch.data.values import Values, as_features, finite_range, scan_values
from csg_torch.errors import InputError
from csg_torch.runtime.tensors import as_tensor
from csg_torch.seeds import host_generator

_LEAST_SAMPLE, _MOST_SAMPLE = 8, 64
_SAMPLE_BYTES = 64 << 20
_MOST_TRIED = 2048
# Of a few large photographs, the sample is much of the work, and is not decoded again.
_FEW, _LARGE_BYTES = 64, 8 << 20
_KEPT_BYTES = 512 << 20
ITEM_OVERHEAD = 400  # Python's own bytes for an item that is held


def item_source(name: str, count: int, fetch: Fetch, names: np.ndarray | None = None) -> Source:
    require_count(name, count)
    reader = _Reader(name, fetch, names, np.zeros(count, bool))
    sample = reader.sample()
    shapes = Counter(item.array.shape for item in sample)
    typical = sorted(shapes.elements(), key=lambda shape: (math.prod(shape[:2]), shape))[len(sample) // 2]
    channels = {shape[-1] for shape in shapes}
    if len({len(shape) for shape in shapes}) > 1 or (len(channels) > 1 and (channels != {1, 3} or len(typical) == 1)):
        raise InputError(f"The items of {name} differ in shape: {' and '.join(map(str, list(shapes)[:3]))}.")
    reader.shape = typical if len(typical) == 1 else (max(channels), *typical[:2])
    reader.mixed_sizes = len(typical) > 1 and len({shape[:2] for shape in shapes}) > 1
    reader.decide_values(sample)
    notes = sorted({item.note for item in sample if item.note})
    return Source(
        name,
        count,
        reader.shape,
        reader.read,
        reader.values,
        names=names,
        mixed_sizes=reader.mixed_sizes,
        file_format=Counter(item.file_format for item in sample).most_common(1)[0][0],
        notes=(*notes, *["Its grey images were read as colour, like its others."] * (len(channels) > 1)),
        unreadable=reader.unreadable,
        oddities=reader.oddities,
    )


@dataclass
class _Reader:
    name: str
    fetch: Fetch
    names: np.ndarray | None
    read_before: np.ndarray
    shape: tuple[int, ...] = ()
    mixed_sizes: bool = False
    values: Values = field(default_factory=Values)
    item_bytes: int = 0  # Of the largest so far
    all_bytes: bool = True  # The sample is all uint8.
    unreadable: dict[int, str] = field(default_factory=dict)
    oddities: dict[int, str] = field(default_factory=dict)
    kept: dict[int, Item] = field(default_factory=dict)
    kept_bytes: int = 0
    sampled: dict[int, Item] = field(default_factory=dict)  # Held until they are first asked for

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"kept": {}, "kept_bytes": 0, "sampled": {}}

    def sample(self) -> list[Item]:
        count = len(self.read_before)
        order = host_generator(0, "sample").choice(count, min(count, _MOST_TRIED), replace=False).tolist()
        sample: list[Item] = []
        wanted, reason = 1, ""  # The first tells how many there is room for.
        while order and len(sample) < wanted:
            tried, order = order[: wanted - len(sample)], order[wanted - len(sample) :]
            for index, item in zip(tried, self.fetch(tried, self.item_bytes), strict=True):
                if isinstance(item, str):
                    reason = reason or f"{self._called(index)}: {item}."
                else:
                    sample.append(item)
                    self.item_bytes = max(self.item_bytes, item.array.nbytes)
                    if count <= _FEW and _LARGE_BYTES <= item.array.nbytes <= _KEPT_BYTES // _LEAST_SAMPLE:
                        self.sampled[index] = item
            if sample:
                wanted = min(max(_SAMPLE_BYTES // self.item_bytes, _LEAST_SAMPLE), _MOST_SAMPLE)
        if not sample:
            tried_only = f" ({_MOST_TRIED:,} were tried)" * (count > _MOST_TRIED)
            raise InputError(f"No image of {self.name} can be read{tried_only}. {reason}")
        return sample

    def decide_values(self, sample: list[Item]) -> None:
        wide = [item.array for item in sample if item.array.dtype != np.uint8]
        self.all_bytes = not wide
        if wide and len(self.shape) > 1:
            sixteen_bit = all(array.dtype == np.uint16 for array in wide)
            tensors = (as_tensor(self.name, array) for array in wide)
            # A file says how many bits it has, so a dark one is not taken for bytes.
            declared = sixteen_bit and sample[0].file_format is not None
            self.values = scan_values(self.name, tensors, sixteen_bit, declared)
        for array in wide if len(self.shape) == 1 else ():
            finite_range(self.name, as_tensor(self.name, array))

    def read(self, indices: np.ndarray) -> Iterator[Piece]:
        """Where sizes are equal, it cuts pieces as an array does, so that a corruption draws the same noise."""
        step = max(1, PIECE_VALUES // math.prod(self.shape))
        run: list[np.ndarray] = []
        found: list[int] = []
        for position, (index, item) in enumerate(self._items(indices.tolist())):
            array = self._usable(index, item)
            differs = run and array is not None and (array.shape, array.dtype) != (run[0].shape, run[0].dtype)
            if run and (differs or position % step == 0 or (len(run) + 1) * run[0].size > PIECE_VALUES):
                yield self._piece(found, run)
                run, found = [], []
            if array is not None:
                run.append(array)
                found.append(index)
        if run:
            yield self._piece(found, run)

    def _items(self, indices: Sequence[int]) -> Iterable[tuple[int, Fetched]]:
        """An image is kept when it is read a second time, as for corruptions. A suite's, read once, cost no memory."""
        known = [self.kept.get(index) or self.sampled.pop(index, None) for index in indices]
        fetched = self.fetch([index for index, item in zip(indices, known, strict=True) if not item], self.item_bytes)
        for index, kept in zip(indices, known, strict=True):
            item = kept or next(fetched)
            is_due = not kept and self.read_before[index]
            if is_due and not isinstance(item, str) and self.kept_bytes + item.array.nbytes <= _KEPT_BYTES:
                self.kept[index] = item
                self.kept_bytes += item.array.nbytes + ITEM_OVERHEAD
            self.read_before[index] = True
            yield index, item

    def _usable(self, index: int, item: Fetched) -> np.ndarray | None:
        if not isinstance(item, str):
            shape = item.array.shape
            if shape == (*self.shape[1:], self.shape[0]) and item.array.dtype == np.uint8:
                return item.array
            if len(shape) != len(self.shape) or (
                shape[-1] != self.shape[0] and (len(shape) == 1 or {shape[-1], self.shape[0]} != {1, 3})
            ):
                raise InputError(f"{self._called(index)} of {self.name} has shape {list(shape)}, unlike the others.")
            if not (self.all_bytes and len(shape) > 1 and item.array.dtype not in (np.uint8, np.uint16)):
                if shape[-1] > self.shape[0]:
                    self.oddities[index] = "Colour images among grey ones, converted to grey"
                elif not self.mixed_sizes and shape[:-1] != self.shape[1:]:
                    self.oddities[index] = "Images of another size than the rest"
                return item.array
            item = f"it holds {item.array.dtype} values, where the others hold bytes"
        self.unreadable[index] = f"{self._called(index)}: {item}."
        return None

    def _piece(self, indices: list[int], arrays: list[np.ndarray]) -> Piece:
        items = as_tensor(self.name, arrays[0][None] if len(arrays) == 1 else np.stack(arrays))
        what = f"{self.name}, at or just after {self._called(indices[0])},"
        if items.is_floating_point():
            finite_range(what, items)
        if len(self.shape) == 1:
            return Piece(np.array(indices), as_features(items))
        images = self._levels(what, items.permute(0, 3, 1, 2))
        return Piece(np.array(indices), with_channels(images, self.shape[0]))

    def _levels(self, what: str, images: Tensor) -> Tensor:
        if images.dtype == torch.uint8:
            return images if self.values.whole else images.float()
        values = Values(1 / 257) if self.all_bytes else self.values
        low, high = finite_range(what, images) if values.whole and values.scale else (0, 0)
        if low < 0 or high * (values.scale or 1) >= 255.5:  # As bytes, they would wrap round.
            raise InputError(f"{what} has values from {low:.3g} to {high:.3g}, where its other images have {values}.")
        return values.convert(images)

    def _called(self, index: int) -> str:
        return f"item {index}" if self.names is None else str(self.names[index])
