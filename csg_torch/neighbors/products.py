"""Inner products of float64 or int8 points. Those of integers are exact."""

import torch
from torch import Tensor

from csg_torch.runtime.batching import slices

_INT32_DIMENSIONS = 2**17 - 1  # Sums of more products of bytes could overflow.
_PIECE_BYTES = {"cpu": 4 << 20, "cuda": 256 << 20}


def inner_products(a: Tensor, b: Tensor) -> Tensor:
    """[B,Q,D], [B,N,D] -> [B,Q,N], in float64 or int32."""
    if a.dtype == torch.float64:
        return a @ b.mT
    if takes_bytes_as_words(a):
        from csg_torch.neighbors.bytes_numba import byte_products

        return byte_products(a, b)
    if _are_bytes_on_a_cpu(a):
        products = a.new_empty(*a.shape[:2], b.shape[1], dtype=torch.int32)
        for problem in range(len(a)):
            torch._int_mm(a[problem], b[problem].T, out=products[problem])
        return products
    products = a.new_empty(*a.shape[:2], b.shape[1], dtype=torch.float64)
    a = a.double()
    for columns in slices(b.shape[1], 8 * len(b) * b.shape[2], _PIECE_BYTES[b.device.type]):
        products[..., columns] = a @ b[:, columns].double().mT
    return products


def squared_norms(x: Tensor) -> Tensor:
    """[B,N,D] -> [B,N]."""
    rows = x.flatten(0, 1)
    if _are_bytes_on_a_cpu(x):
        from csg_torch.neighbors.bytes_numba import byte_norms

        return byte_norms(rows).view(x.shape[:2])
    norms = rows.new_empty(len(rows), dtype=torch.float64)
    for part in slices(len(rows), 8 * x.shape[2], _PIECE_BYTES[x.device.type]):
        norms[part] = rows[part].to(torch.float64, copy=True).square_().sum(1)
    return norms.view(x.shape[:2])


def takes_bytes_as_words(x: Tensor) -> bool:
    """Without VNNI, PyTorch's product of bytes is a plain loop."""
    return _are_bytes_on_a_cpu(x) and not torch.cpu._is_vnni_supported()


def _are_bytes_on_a_cpu(x: Tensor) -> bool:
    return x.dtype == torch.int8 and x.device.type == "cpu" and x.shape[2] <= _INT32_DIMENSIONS
