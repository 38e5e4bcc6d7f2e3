"""The starting layout: the first two principal components, in exact arithmetic."""

import torch
from torch import Tensor

from csg_torch.neighbors.points import power_of_two_above, within
from csg_torch.seeds import host_generator

START_SCALE = 1e-4

_POWER_STEPS = 16
_POINT_BITS = 18
_VECTOR_BITS = 14  # With the above, sums over 2^20 points or dimensions stay exact.


def pca_start(x: Tensor, lengths: Tensor, seed: int) -> Tensor:
    """[B,N,D] `on_grid` -> [B,N,2] float32, by subspace iteration from a seeded pair of directions."""
    count, width, dimensions = x.shape
    real = within(lengths, width)[..., None]
    x = _rounded(x.double() * real, _POINT_BITS, (1, 2))
    x.sub_((x.sum(1, keepdim=True) / lengths[:, None, None]).round_()).mul_(real)
    directions = host_generator(seed, "t-SNE start").standard_normal((2, dimensions))
    axes = torch.from_numpy(directions).to(x.device).expand(count, 2, dimensions)
    for _ in range(_POWER_STEPS):
        axes = _orthogonal(_rounded(_rounded(axes, _VECTOR_BITS, 2) @ x.mT, _VECTOR_BITS, 2) @ x)
    axes = _rounded(axes, _VECTOR_BITS, 2)
    y = _rounded(axes @ x.mT / _lengths_of(axes), _VECTOR_BITS, (1, 2))
    spread = _lengths_of(y[:, :1]) / lengths[:, None, None].double().sqrt()
    return (y * (START_SCALE / spread)).mT.float().contiguous()


def _rounded(x: Tensor, bits: int, dims: int | tuple[int, ...]) -> Tensor:
    largest = torch.maximum(x.amax(dims, keepdim=True), -x.amin(dims, keepdim=True))
    return (x * (2.0**bits / power_of_two_above(largest))).round_()


def _lengths_of(rows: Tensor) -> Tensor:
    return (rows * rows).sum(2, keepdim=True).clamp_min(1).sqrt()


def _orthogonal(pair: Tensor) -> Tensor:
    first, second = _rounded(pair, _VECTOR_BITS, 2).unbind(1)
    along = (first * second).sum(1, keepdim=True) / (first * first).sum(1, keepdim=True).clamp_min(1)
    return torch.stack([first, second - along * first], 1)
