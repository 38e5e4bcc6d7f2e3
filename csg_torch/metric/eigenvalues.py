"""Eigenvalues of a batch of symmetric matrices, by PyTorch or by CuPy."""

from functools import cache

import torch
from torch import Tensor

from csg_torch.errors import require_choice
from csg_torch.extras import refuse_if, require, why_missing

EIGENSOLVERS = ("auto", "torch", "cupy")

_LARGEST_BATCH = 16_000  # cuSOLVER fails on much larger ones.
# PyTorch 2.11 solves matrices over 32×32 one by one. CuPy takes them together, by Jacobi's method, which suits
# neither a few matrices nor huge ones.
_SIDES_FOR_CUPY = range(33, 513)
_LEAST_FOR_CUPY = 8


def require_eigensolver(name: str, device: torch.device) -> None:
    require_choice("eigensolver", name, EIGENSOLVERS)
    if name == "cupy":
        no_cuda = None if device.type == "cuda" else "it needs points on a CUDA device."
        refuse_if(why_missing("cupy") or no_cuda, "eigensolver 'cupy'")


def eigenvalues_of(matrices: Tensor, solver: str = "auto") -> Tensor:
    """[B,K,K] -> [B,K], ascending."""
    count, side, _ = matrices.shape
    suits_cupy = matrices.is_cuda and side in _SIDES_FOR_CUPY and count >= _LEAST_FOR_CUPY
    by_cupy = solver == "cupy" or (solver == "auto" and suits_cupy and _has_cupy())
    return torch.cat(
        [(_by_cupy if by_cupy else torch.linalg.eigvalsh)(part) for part in matrices.split(_LARGEST_BATCH)]
    )


@cache
def _has_cupy() -> bool:
    return why_missing("cupy") is None and hasattr(require("cupy", "CuPy").cuda.Stream, "from_external")


def _by_cupy(matrices: Tensor) -> Tensor:
    cupy, cupyx = (require(module, "eigensolver 'cupy'") for module in ("cupy", "cupyx"))
    with (
        torch.cuda.device(matrices.device),
        cupy.cuda.Device(matrices.device.index),
        cupy.cuda.Stream.from_external(torch.cuda.current_stream()),
        cupyx.errstate(linalg="raise"),  # By default CuPy returns what it has, converged or not.
    ):
        return torch.from_dlpack(cupy.linalg.eigvalsh(cupy.from_dlpack(matrices)))
