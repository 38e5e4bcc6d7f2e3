"""`.npy` and `.npz` files."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from csg_torch.data.arrays import array_source
from csg_torch.data.source import Source
from csg_torch.errors import InputError


def open_npy(path: Path) -> Source:
    with _named_errors(path):
        data = np.load(path, mmap_mode="r", allow_pickle=False)
    return array_source(str(path), data)


def open_npz(path: Path) -> Source:
    with _named_errors(path), np.load(path, allow_pickle=False) as archive:
        arrays = {key: archive[key] for key in ("images", "labels", "groups", "classes") if key in archive}
        if "images" not in arrays:
            raise InputError(f"{path} has no array called 'images'; it holds: {', '.join(archive.files)}.")
    return array_source(str(path), arrays["images"], arrays.get("labels"), arrays.get("groups"), arrays.get("classes"))


@contextmanager
def _named_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a NumPy file of numbers or text: {error}") from error
