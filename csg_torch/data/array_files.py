"""Files of arrays: `.npy`, `.npz`, IDX, `.pt` and safetensors. None is unpickled without restriction."""

import gzip
import math
import pickle
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch

from csg_torch.data.mapped import MappedArray
from csg_torch.errors import InputError
from csg_torch.runtime.devices import free_memory

Members = Mapping[str, Callable[[], Any]]
"""Arrays by name, each loaded when it is called."""

_IDX_NAME = re.compile(r"(.*?)[-._]?(?:idx\d-\w+|\.idx\d?)(?:\.gz)?", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_LEAST_MAPPED = 64 << 20  # A smaller member of an archive is read whole, which checks its CRC.
_DAMAGE = (OSError, ValueError, EOFError, TypeError, RuntimeError, LookupError, SyntaxError, tokenize.TokenError)


@contextmanager
def named_errors(path: Path, kind: str, *also: type[Exception]) -> Iterator[None]:
    faults: tuple[type[Exception], ...]
    faults = (*_DAMAGE, *also, zipfile.BadZipFile, zlib.error, struct.error, pickle.UnpicklingError)
    try:
        yield
    except InputError:
        raise
    except faults as error:
        raise InputError(f"{path} cannot be read as {kind}: {error}") from error


def require_memory(what: object, size: int) -> None:
    if size > (free := free_memory(torch.device("cpu"))):
        raise InputError(
            f"{what} takes {size / 1e9:,.1f} GB to load, and {free / 1e9:,.1f} GB are free. "
            "Store it as .npy or as image files, which are read on demand."
        )


def single_array_key(name: str) -> str | None:
    """For a file of one array, what the array is called: "test-images" for `t10k-images-idx3-ubyte.gz`."""
    if name.lower().endswith(".npy"):
        return name[:-4]
    idx = _IDX_NAME.fullmatch(name)
    return idx[1].replace("t10k", "test") if idx else None


def load_single_array(path: Path) -> Any:
    if path.suffix.lower() != ".npy":
        return _load_idx(path)
    with named_errors(path, "a NumPy file"), path.open("rb") as file:
        dtype, shape, fortran = _npy_header(path, file)
        if math.prod(shape) == 0 or not shape:
            return np.zeros(shape, dtype)
        return MappedArray.of(path, dtype, shape, file.tell(), fortran)


def npz_members(path: Path) -> Members:
    with named_errors(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        return {name[:-4]: partial(_load_member, path, name) for name in archive.namelist() if name.endswith(".npy")}


def torch_members(path: Path) -> Members:
    with named_errors(path, "a PyTorch file"):
        try:
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{path} is damaged, or holds objects other than tensors, which are not unpickled because they can "
                "run code. Save it as torch.save({'images': images, 'labels': labels}, path), with tensors."
            ) from error
    if isinstance(content, tuple | list) and len(content) in (2, 3) and len(content[0]) == len(content[1]):
        content = dict(zip(("images", "labels", "groups"), content, strict=False))
    arrays = content if isinstance(content, Mapping) else {"images": content}
    return {str(key): partial(arrays.__getitem__, key) for key in arrays}


def safetensors_members(path: Path) -> Members:
    import safetensors  # As a module, because its classes cannot be sent to a Ray worker

    def load(key: str) -> Any:
        with named_errors(path, "safetensors", safetensors.SafetensorError), safetensors.safe_open(path, "pt") as file:
            return file.get_tensor(key)

    with named_errors(path, "safetensors", safetensors.SafetensorError), safetensors.safe_open(path, "pt") as file:
        return {key: partial(load, key) for key in file.offset_keys()}


ARCHIVES = {".npz": npz_members, ".pt": torch_members, ".pth": torch_members, ".safetensors": safetensors_members}


def _npy_header(what: object, file: IO[bytes]) -> tuple[np.dtype, tuple[int, ...], bool]:
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if dtype.hasobject:
        raise InputError(
            f"{what} holds Python objects, which are not unpickled because they can run code. "
            "Save it as numbers or text, such as labels.astype(str)."
        )
    return dtype, shape, fortran


def _load_member(path: Path, name: str) -> Any:
    with named_errors(path, "a NumPy archive"), zipfile.ZipFile(path) as archive, archive.open(name) as file:
        dtype, shape, fortran = _npy_header(f"{name[:-4]!r} of {path}", file)
        info, size = archive.getinfo(name), math.prod(shape) * dtype.itemsize
        if size > info.file_size:
            raise InputError(f"{name[:-4]!r} of {path} is cut short.")
        if info.compress_type == zipfile.ZIP_STORED and size >= _LEAST_MAPPED:
            with path.open("rb") as raw:
                raw.seek(info.header_offset + 26)  # To the lengths of the name and the extra field
                start = info.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
            return MappedArray.of(path, dtype, shape, start + file.tell(), fortran)
        require_memory(f"{name[:-4]!r} of {path}", size)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def _load_idx(path: Path) -> Any:
    packed = path.suffix.lower() == ".gz"
    with named_errors(path, "an IDX file"), gzip.open(path) if packed else path.open("rb") as file:
        zero, code, rank = struct.unpack(">HBB", file.read(4))
        if zero or code not in _IDX_TYPES or not rank:
            raise ValueError("it does not begin as one")
        shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_IDX_TYPES[code])
        if not packed and 0 not in shape:
            return MappedArray.of(path, dtype, shape, file.tell())
        require_memory(path, size := math.prod(shape) * dtype.itemsize)
        return np.frombuffer(file.read(size), dtype).reshape(shape)
