"""Blurs."""

import math
from collections.abc import Callable
from functools import wraps

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.filters import bell, correlate, gaussian, streak
from csg_torch.corruptions.pixels import truncate_
from csg_torch.corruptions.resampling import zoom


def subpixel(blur: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Split the pixels of a small image until they are no larger than cells, lest the blur round to nothing."""

    @wraps(blur)
    def finely(images: Tensor, context: Context, *parameters: float) -> Tensor:
        parts = math.ceil(1 / context.scale(images))
        if parts == 1:
            return blur(images, context, *parameters)
        return F.avg_pool2d(blur(F.interpolate(images, scale_factor=parts), context, *parameters), parts)

    return finely


@subpixel
def gaussian_blur(images: Tensor, context: Context, sigma: float) -> Tensor:
    return gaussian(images, sigma * context.scale(images))


@subpixel
def defocus_blur(images: Tensor, context: Context, radius: float, sigma: float) -> Tensor:
    return correlate(images, _aperture(radius, sigma, context.scale(images)), "reflect")


def _aperture(radius: float, sigma: float, scale: float) -> np.ndarray:
    """A smoothed disk, drawn in cells and then enlarged: drawn in pixels, severity 4 would be no stronger than 3."""
    cells = np.arange(-int(radius) - 1, int(radius) + 2)
    disk = np.hypot(cells, cells[:, None]) <= radius
    smooth = sum(weight * np.eye(len(cells), k=k) for k, weight in enumerate(bell(np.arange(-1, 2), sigma), -1))
    reach = math.ceil(len(cells) * scale / 2 - 0.5)
    edges = (np.arange(-reach, reach + 2) - 0.5) / scale
    overlap = np.diff(np.clip(edges[:, None], cells - 0.5, cells + 0.5), axis=0)
    kernel = overlap @ smooth @ disk @ smooth @ overlap.T
    kernel[kernel < 1e-4 * kernel.max()] = 0
    return kernel / kernel.sum()


@subpixel
def motion_blur(images: Tensor, context: Context, radius: int, sigma: float) -> Tensor:
    return truncate_(streak(images, context.uniform(-45, 45, len(images)), radius, sigma, context.scale(images)))


@subpixel
def zoom_blur(images: Tensor, context: Context, percent: int) -> Tensor:
    # With the whole batch as the channels of one image, interpolation runs on full vectors.
    stacked = images.flatten(0, 1)[None].contiguous(memory_format=torch.channels_last)
    total = 2 * stacked  # The image, and its zoom by 1.
    for factor in np.arange(1, 2, 0.01)[1 : percent + 1].tolist():  # Its rounding decides the size at 1.25.
        total += zoom(stacked, factor)
    return total.div_(percent + 2).reshape(images.shape)
