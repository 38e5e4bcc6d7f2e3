"""Short strings that change whenever a source's content does."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from torch import Tensor

from csg_torch.runtime.tensors import bytes_of

Digest = Callable[[], str | None]


def digest_of(parts: Iterable[object]) -> str:
    """Arrays and tensors count by their bytes, and anything else by its `repr`."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            state.update(repr((part.shape[1:], part.dtype)).encode())
            state.update(bytes_of(part))
        elif isinstance(part, bytes):
            state.update(len(part).to_bytes(8) + part)
        else:
            state.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode())
    return state.hexdigest()


def file_stamp(path: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path for each of a million files is slow)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns
