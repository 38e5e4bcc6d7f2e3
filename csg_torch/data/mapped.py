"""An array in a file, mapped only while a part of it is copied out, so that resident memory does not grow."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from csg_torch.data.digests import file_stamp
from csg_torch.errors import InputError


@dataclass(frozen=True)
class MappedArray:
    path: Path
    dtype: np.dtype
    stored_shape: tuple[int, ...]
    offset: int
    order: Literal["C", "F"]
    rows: range
    stamp: object

    @classmethod
    def of(
        cls, path: Path, dtype: np.dtype, shape: tuple[int, ...], offset: int, fortran: bool = False
    ) -> "MappedArray":
        missing = offset + math.prod(shape) * dtype.itemsize - path.stat().st_size
        if missing > 0:
            raise InputError(f"{path} is cut short: {missing:,} bytes are missing.")
        return cls(path.absolute(), dtype, shape, offset, "F" if fortran else "C", range(shape[0]), file_stamp(path))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), *self.stored_shape[1:]

    @property
    def ndim(self) -> int:
        return len(self.stored_shape)

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, rows: slice) -> "MappedArray":
        return replace(self, rows=self.rows[rows])

    def __getitem__(self, key: Any) -> np.ndarray:
        if file_stamp(self.path) != self.stamp:
            raise InputError(f"{self.path} has changed or gone since it was opened.")
        whole = np.memmap(self.path, self.dtype, "r", self.offset, self.stored_shape, self.order)
        chosen = np.asarray(whole)[self.rows.start : self.rows.stop][key]
        return chosen.copy() if isinstance(key, slice) else chosen

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
