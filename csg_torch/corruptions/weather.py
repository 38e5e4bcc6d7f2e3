"""Snow, frost and fog."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.filters import crop_each, streak
from csg_torch.corruptions.pixels import WHITE, grey, match_channels, paint, truncate_
from csg_torch.corruptions.plasma import plasma
from csg_torch.corruptions.resampling import resize, zoom

_ICE = (215, 235, 255)


def fog(images: Tensor, context: Context, thickness: float, decay: float, levels: int = 5) -> Tensor:
    peak = images.amax((1, 2, 3), keepdim=True)
    haze = resize(plasma(context, len(images), levels, decay), images.shape[-2:])
    return images.add_(haze, alpha=thickness * WHITE).mul_(peak / (peak + thickness * WHITE))


def snow(
    images: Tensor,
    context: Context,
    mean: float,
    sigma: float,
    flake_size: float,
    threshold: float,
    radius: int,
    streak_sigma: float,
    keep: float,
) -> Tensor:
    field = zoom(context.normal(mean, sigma, len(images), 1, *context.cells(images)), flake_size)
    flakes = truncate_(torch.threshold(field, threshold, 0).mul_(WHITE))
    flakes = truncate_(streak(flakes, context.uniform(-135, -45, len(images)), radius, streak_sigma))
    whitened = torch.maximum(images, grey(images) * 1.5 + WHITE / 2)
    return images.lerp_(whitened, 1 - keep).add_(resize(flakes + flakes.flip(2, 3), images.shape[-2:]))


def frost(images: Tensor, context: Context, keep: float, opacity: float) -> Tensor:
    photos = context.frost_photos
    layer = _ice(images, context) if photos is None else _photo_crops(images, context, photos)
    return images.mul_(keep).add_(layer, alpha=opacity)


def _ice(images: Tensor, context: Context) -> Tensor:
    """A stand-in for photographs of frost: a pale blue haze, and needles in three directions 60° apart."""
    count, cells = len(images), context.cells(images)
    texture = resize(plasma(context, count, levels=5, decay=1.4), cells).mul_(0.4).add_(0.3)
    heading = context.uniform(0, 360, count)
    for turn in (0, 120, 240):
        nuclei = (context.bits(count, 1, *cells) < -(2**15) * 15 // 16).float()  # One cell in 32.
        texture += streak(nuclei, heading + turn, radius=3, sigma=4)
    return resize(texture.clamp_(max=1), images.shape[-2:]) * paint(_ICE, images)


def _photo_crops(images: Tensor, context: Context, photos: Sequence[Tensor]) -> Tensor:
    count, _, height, width = images.shape
    choice = context.integers(0, len(photos), count, 1, 1, 1)
    layer = torch.zeros_like(images)
    for number, original in enumerate(photos):
        photo = original.to(images.device)[None]
        shortfall = max(height / photo.shape[2], width / photo.shape[3])
        if shortfall > 1:
            photo = resize(photo.float(), [math.ceil(side * shortfall) for side in photo.shape[2:]])
        top = context.integers(0, photo.shape[2] - height + 1, count)
        left = context.integers(0, photo.shape[3] - width + 1, count)
        crops = crop_each(photo.expand(count, -1, -1, -1), top, left, height, width).float()
        layer.addcmul_(match_channels(crops, images), (choice == number).float())
    return layer
