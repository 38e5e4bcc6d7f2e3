"""Noise, drawn for each pixel and channel."""

from functools import lru_cache

import numpy as np
import torch
from scipy.special import pdtr
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.pixels import WHITE, constant

_QUANTILES = 4096


def gaussian_noise(images: Tensor, context: Context, sigma: float) -> Tensor:
    return images.add_(context.normal(0, sigma * WHITE, *images.shape))


def speckle_noise(images: Tensor, context: Context, sigma: float) -> Tensor:
    return images.mul_(context.normal(1, sigma, *images.shape))


def impulse_noise(images: Tensor, context: Context, share: float) -> Tensor:
    draws = context.bits(*images.shape).float().add_(0.5)
    # The two tails of the draws saturate a pixel once it is clipped, and the rest add nothing.
    return images.add_(torch.nn.functional.hardshrink(draws, round((1 - share) * 2**15)))


def shot_noise(images: Tensor, context: Context, photons: int) -> Tensor:
    """Poisson noise, with `photons` expected at white. A table of quantiles is far faster than `torch.poisson`."""
    table = constant(_poisson_quantiles(photons), images, torch.int16)
    index = images.int().mul_(_QUANTILES).add_(context.bits(*images.shape) & (_QUANTILES - 1))
    return table.index_select(0, index.flatten()).view_as(images).float().mul_(WHITE / photons)


@lru_cache(maxsize=8)
def _poisson_quantiles(photons: int) -> np.ndarray:
    """Counts for each grey level and quantile, flattened. They stop at `photons`, where the pixel is white."""
    cumulative = pdtr(np.arange(photons), np.linspace(0, photons, 256)[:, None])
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    return np.concatenate([np.searchsorted(level, shares) for level in cumulative]).astype(np.int16)
