"""Hotelling's test of equal means. On few dimensions it finds a faint, even shift long before a graph does."""

import torch
from torch import Tensor

MAX_DIMENSIONS = 32


def mean_p(x: Tensor, is_target: Tensor, real: Tensor) -> Tensor:
    """[B] for points [B,N,D] whose two sides are equal in number."""
    n = real.sum(1).double()
    x = x.double() * real[..., None]
    x = (x - x.sum(1, keepdim=True) / n[:, None, None]) * real[..., None]
    scatter = x.mT @ x
    size = scatter.diagonal(dim1=1, dim2=2).sum(1).clamp_min(1e-100)[:, None, None]
    identity = torch.eye(x.shape[2], dtype=x.dtype, device=x.device)
    # Few points cannot tell the directions of least variance, so the ridge grows as they get fewer.
    ridge = size / x.shape[2] / n[:, None, None] * identity
    hat = torch.linalg.solve_ex(scatter + ridge, x.mT)[0]
    signs = torch.where(is_target, 1.0, -1.0).double()[..., None]
    statistic = ((hat @ signs) * (x.mT @ signs)).sum((1, 2))

    # The statistic is z'Hz for H = x hat. As a share of n it is nearly a beta, of its permutation mean and variance.
    leverage = (x * hat.mT).sum(2)
    trace, own_squares = leverage.sum(1), leverage.square().sum(1)
    shrunk = hat @ x
    squares = (shrunk * shrunk.mT).sum((1, 2)) - own_squares
    centred_squares = squares - 2 * own_squares / (n - 2) + trace**2 / ((n - 1) * (n - 2))
    mean = trace * n / (n - 1)
    variance = 2 * centred_squares * n * (n - 2) / ((n - 1) * (n - 3))
    strength = (mean * (n - mean) / variance - 1).clamp_min(2)
    a, b = strength * mean / n, strength * (1 - mean / n)
    # Bartlett's form of a beta's tail, for which PyTorch has no function.
    tail = torch.special.gammaincc(a, -(b + (a - 1) / 2) * torch.log1p(-(statistic / n).clamp(0, 1)))
    return torch.where(variance > 1e-9, tail, 1.0)
