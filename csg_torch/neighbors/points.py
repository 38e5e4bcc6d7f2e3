"""Preparing padded points so that products of them lose little, or nothing, to rounding."""

import math

import torch
from torch import Tensor

_CENTRE_SAMPLE = 31
_NORM_BITS = 25  # Squared distances then stay under 2^53, where float64 holds every integer.
_OUTLIER_FACTOR = 4096


def within(lengths: Tensor, width: int) -> Tensor:
    """[B] -> [B,width], true for real points and false for padding."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def take(values: Tensor, index: Tensor) -> Tensor:
    """values [B,N,...] at index [B,...] of each problem -> [B,...,...]."""
    count, width = values.shape[:2]
    first = torch.arange(0, count * width, width, device=index.device).view(-1, *[1] * (index.ndim - 1))
    return values.flatten(0, 1).index_select(0, (index + first).flatten()).view(*index.shape, *values.shape[2:])


def first_where(mask: Tensor, width: int) -> Tensor:
    """[B,N] -> [B,width], the positions where it is true, in order, and then zeros."""
    return mask.logical_not().argsort(dim=1, stable=True)[:, :width] * within(mask.sum(1), min(width, mask.shape[1]))


def centred(x: Tensor, lengths: Tensor) -> Tensor:
    """[B,N,D] in float64 about a median of its first points, with zeros as padding. Bytes become int8."""
    if x.dtype == torch.int8:
        return x
    if x.dtype == torch.uint8:
        return (x ^ 128).view(torch.int8)
    padding = ~within(lengths, x.shape[1])[..., None]
    x = x.to(torch.float64, copy=True)
    head = x[:, :_CENTRE_SAMPLE].masked_fill(padding[:, :_CENTRE_SAMPLE], math.nan)
    return x.sub_(head.nanmedian(1, keepdim=True).values).masked_fill_(padding, 0)


def power_of_two_above(x: Tensor) -> Tensor:
    """The least power of two over each positive value. Dividing by it is exact."""
    mantissa, _ = torch.frexp(x)
    return torch.where(x > 0, x / mantissa, 1.0)


def on_grid(x: Tensor, lengths: Tensor) -> Tensor:
    """[B,N,D] centred, scaled and rounded to integers whose sums of products are exact in float64.

    Exact sums do not depend on their order, so BLAS gives a problem the same bits in any batch. This matters because
    t-SNE turns one unit of rounding into another layout.
    """
    x = centred(x, lengths)
    if x.dtype == torch.int8:
        return x
    reach = torch.maximum(x.amax(2), -x.amin(2))
    # One wild point would otherwise take the whole grid, and leave all others in one cell.
    usual = reach.sort(1, descending=True).values.gather(1, lengths[:, None] // 10)
    limit = torch.minimum(reach.amax(1, keepdim=True), torch.where(usual > 0, usual * _OUTLIER_FACTOR, math.inf))
    limit = limit[..., None]
    steps = 2.0 ** math.floor(_NORM_BITS - math.log2(x.shape[2]) / 2)
    return x.clamp_(-limit, limit).div_(power_of_two_above(limit)).mul_(steps).round_()
