"""Resizing and warping."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from csg_torch.corruptions.pixels import constant, positions


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    """Average along the axes that shrink, and interpolate along those that grow."""
    shrunk = (min(size[0], images.shape[-2]), min(size[1], images.shape[-1]))
    for target, mode in ((shrunk, "area"), (tuple(size), "bilinear")):
        if images.shape[-2:] != target:
            images = F.interpolate(images, target, mode=mode)
    return images


def zoom(images: Tensor, factor: float) -> Tensor:
    """Enlarge the centre. Crops are whole pixels, as in CIFAR-C, which at 32 pixels moves the image visibly."""
    size = images.shape[-2:]
    crop = [math.ceil(side / factor) for side in size]
    enlarged = [round(side * factor) for side in crop]
    return _centre(F.interpolate(_centre(images, crop), enlarged, mode="bilinear", align_corners=True), size)


def _centre(images: Tensor, size: Sequence[int]) -> Tensor:
    top, left = (images.shape[-2] - size[0]) // 2, (images.shape[-1] - size[1]) // 2
    return images[..., top : top + size[0], left : left + size[1]]


def affine(images: Tensor, matrices: Tensor, mirror: bool = False) -> Tensor:
    """Pixel (x, y), counted from the centre, takes the value at matrix @ (x, y, 1). `matrices` is [N, 2, 3].

    Beyond the border is black, or the image mirrored about its edge pixels.
    """
    height, width = images.shape[-2:]
    # grid_sample mirrors about the places that it calls ±1: the edge pixels' centres, if corners are aligned.
    half = [max(side - mirror, 1) / 2 for side in (width, height)]
    by_x, by_y, shift = (matrices / constant(half, images)[:, None])[..., None, None].unbind(2)
    x = positions(width, images) - (width - 1) / 2
    y = positions(height, images)[:, None] - (height - 1) / 2
    grid = (by_x * x + (by_y * y + shift)).permute(0, 2, 3, 1)
    return F.grid_sample(images, grid, padding_mode="reflection" if mirror else "zeros", align_corners=mirror)


def displace(images: Tensor, offsets: Tensor) -> Tensor:
    """Each pixel takes the value at its own offset: [N, 2, H, W] in pixels, x first. Borders reflect."""
    height, width = images.shape[-2:]
    x = (offsets[:, 0] + (positions(width, images) + (1 - width) / 2)).mul_(2 / width)
    y = (offsets[:, 1] + (positions(height, images)[:, None] + (1 - height) / 2)).mul_(2 / height)
    grid = torch.stack([x, y], dim=1).permute(0, 2, 3, 1)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
