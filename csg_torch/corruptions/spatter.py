"""Drops of water and mud on the lens."""

import numpy as np
import torch
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.edges import distance_to, ridges
from csg_torch.corruptions.filters import correlate, gaussian, separable
from csg_torch.corruptions.pixels import WHITE, paint, round_, truncate_
from csg_torch.corruptions.resampling import resize

_WATER = (175, 238, 238)
_EMBOSS = np.array([[-2.0, -1, 0], [-1, 1, 1], [0, 1, 2]])
_BOX = np.full(3, 1 / 3)
_MAX_DISTANCE = 20


def water(
    images: Tensor, context: Context, mean: float, sigma: float, blur: float, threshold: float, peak: float
) -> Tensor:
    drops = _drops(images, context, mean, sigma, blur, threshold)
    # Drops have sheer sides, so all their ridges pass Canny's upper threshold and none needs tracing.
    distance = distance_to(ridges(drops) * WHITE > 150, _MAX_DISTANCE)
    relief = round_(correlate(_equalise(truncate_(_smooth(distance))), _EMBOSS, "reflect"))
    shine = drops * _smooth(relief)
    shine *= peak / shine.amax((2, 3), keepdim=True).clamp_(min=1e-6)
    return images.addcmul_(resize(shine, images.shape[-2:]), paint(_WATER, images))


def mud(
    images: Tensor,
    context: Context,
    mean: float,
    sigma: float,
    blur: float,
    threshold: float,
    softness: float,
    colour: tuple[int, int, int] = (63, 42, 20),
) -> Tensor:
    cover = gaussian(_drops(images, context, mean, sigma, blur, threshold).sign_(), softness)
    return images.lerp_(paint(colour, images), resize(torch.threshold(cover, 0.8, 0), images.shape[-2:]))


def _drops(images: Tensor, context: Context, mean: float, sigma: float, blur: float, threshold: float) -> Tensor:
    field = gaussian(context.normal(mean, sigma, len(images), 1, *context.cells(images)), blur)
    return torch.threshold(field, threshold, 0)


def _smooth(field: Tensor) -> Tensor:
    return separable(field, _BOX, _BOX, "reflect")


def _equalise(distance: Tensor) -> Tensor:
    """Flatten each image's histogram of whole distances over 0 to 255."""
    bins = distance.flatten(1).long()
    counts = bins.new_zeros(len(bins), _MAX_DISTANCE + 1).scatter_add_(1, bins, torch.ones_like(bins))
    rank = counts.cumsum(1).float().gather(1, bins)
    rank -= rank.amin(1, keepdim=True)
    return rank.mul_(WHITE / rank.amax(1, keepdim=True).clamp_(min=1)).view_as(distance)
