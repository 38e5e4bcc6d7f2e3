"""Users' arrays as tensors, room for large ones, and their bytes."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from csg_torch.errors import InputError

# PyTorch has few operations for these.
_WIDER = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.float64}


def as_tensor(name: str, values: Any) -> Tensor:
    """Shares memory where it can, with CuPy and other DLPack arrays too. The result must not be written to."""
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is a sparse matrix. Pass its toarray().")
    try:
        if isinstance(values, Tensor):
            tensor = values.detach()
        elif hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray):
            tensor = torch.from_dlpack(values)
        else:
            array = np.asarray(values)
            tensor = torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    except (TypeError, ValueError, BufferError) as error:
        raise InputError(f"{name} must be an array of numbers, all of one shape ({error}).") from error
    if tensor.is_complex() or tensor.is_meta or tensor.layout != torch.strided:
        raise InputError(f"{name} must be a dense array of real numbers.")
    return tensor.to(_WIDER.get(tensor.dtype, tensor.dtype))


def empty_rows(count: int, like: Tensor, dtype: torch.dtype) -> Tensor:
    """On the host it is NumPy's memory, which asks for huge pages. They fill several times as fast as PyTorch's."""
    shape = count, *like.shape[1:]
    if like.device.type != "cpu":
        return like.new_empty(shape, dtype=dtype)
    return torch.from_numpy(np.empty(math.prod(shape) * dtype.itemsize, np.uint8)).view(dtype).view(shape)


def bytes_of(tensor: Tensor) -> memoryview:
    return tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data
