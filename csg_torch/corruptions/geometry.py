"""Corruptions that move pixels."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.filters import gaussian, multiply_axis
from csg_torch.corruptions.pixels import constant, round_
from csg_torch.corruptions.resampling import affine, displace, resize


def rotate(images: Tensor, context: Context, angle: float) -> Tensor:
    sin, cos = math.sin(angle), math.cos(angle)
    return _either_way(images, context, [[cos, 0, 0], [0, cos, 0]], [[0, -sin, 0], [sin, 0, 0]])


def shear(images: Tensor, context: Context, angle: float) -> Tensor:
    return _either_way(images, context, [[1, 0, 0], [0, math.cos(angle), 0]], [[0, -math.sin(angle), 0], [0, 0, 0]])


def _either_way(images: Tensor, context: Context, even: list[list[float]], odd: list[list[float]]) -> Tensor:
    """The affine map `even` ± `odd`, with a sign for each image."""
    return affine(images, constant(even, images) + context.signs(len(images), 1, 1) * constant(odd, images))


def scale(images: Tensor, context: Context, factor: float) -> Tensor:
    return affine(images, constant(np.eye(2, 3) / factor, images).expand(len(images), 2, 3))


def translate(images: Tensor, context: Context, distance: float) -> Tensor:
    shift = context.signs(len(images), 2, 1) * (distance * context.scale(images))
    return affine(images, constant(np.eye(2, 3), images) + F.pad(shift, (2, 0)))


def elastic_transform(images: Tensor, context: Context, strength: float, sigma: float, jitter: float) -> Tensor:
    """The parameters are shares of the image's side."""
    images = affine(images, _jittered_triangle(images, context, jitter * context.side), mirror=True)
    if strength == 0:
        return images
    field = context.uniform(-1, 1, len(images), 2, *context.cells(images))
    offsets = gaussian(field, sigma * context.side, "symmetric", reach=3)
    return displace(images, resize(offsets.mul_(strength * context.side * context.scale(images)), images.shape[-2:]))


def _jittered_triangle(images: Tensor, context: Context, jitter: float) -> Tensor:
    """Affine maps that take three randomly moved points about the centre back to their places."""
    places = constant([[1, 1], [1, -1], [-1, -1]], images) * (context.side // 3) + 0.5
    moved = places + context.uniform(-jitter, jitter, len(images), 3, 2)
    # Cramer's rule, as a solver would check for singular matrices on the host.
    points = F.pad(moved, (0, 1), value=1.0)
    cofactors = torch.linalg.cross(points.roll(-1, 1), points.roll(-2, 1))
    determinant = cofactors[..., 2].sum(1)[:, None, None]
    matrices = (places[:, :, None] * cofactors[:, :, None]).sum(1) / determinant
    return matrices * constant([1, 1, context.scale(images)], images)


def pixelate(images: Tensor, context: Context, factor: float) -> Tensor:
    """Pillow's box filter down and up, with its rounding after each axis."""
    size, cells = images.shape[-2:], context.cells(images)
    for dim in (-1, -2):
        blocks = max(int(min(size[dim], cells[dim]) * factor), 1)
        block_of = -(-(2 * np.arange(size[dim]) + 1) * blocks // (2 * size[dim])) - 1
        members = np.arange(blocks)[:, None] == block_of
        images = round_(multiply_axis(images, members / members.sum(1, keepdims=True), dim))
    for dim in (-1, -2):
        blocks = images.shape[dim]
        nearest = ((np.arange(size[dim]) + 0.5) * (blocks / size[dim])).astype(int)
        images = multiply_axis(images, nearest[:, None] == np.arange(blocks), dim)
    return images
