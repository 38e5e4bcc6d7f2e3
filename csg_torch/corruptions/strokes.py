"""White lines drawn over the image. They are laid out on the suite's own square, then stretched to fit."""

import torch
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.pixels import WHITE, constant, positions
from csg_torch.corruptions.resampling import resize

_HALF_WIDTH = 2.3


def dotted_line(images: Tensor, context: Context, dash: int) -> Tensor:
    last = context.side - 1
    rows = context.integers(0, last, len(images), 2).float()
    ink = polyline(constant([[0, last]], images), rows, context.side)
    return _draw(images, ink * (positions(context.side, images) // dash % 2))


def zigzag(images: Tensor, context: Context, start: int, end: int, tooth: int, drift: int) -> Tensor:
    """Teeth are `tooth` long and as high from trough to crest. The ends are up to `drift` rows apart."""
    first_row = context.integers(0, context.side - 1, len(images), 1).float()
    rise = context.integers(-drift, drift, len(images), 1).float()
    run, half = end - start, tooth // 2
    length = (rise**2 + run**2).sqrt()
    # Corners along and across the line between the ends. As published, the last stops just short of that line.
    crests = list(range(half, run, tooth))
    heights = [half * (-1) ** number for number in range(len(crests))]
    along = torch.cat([constant([0, *crests], images).expand(len(images), -1), length], dim=1)
    last = heights[-1] / (2 * (length % tooth))
    across = torch.cat([constant([0, *heights], images).expand(len(images), -1), last], dim=1)
    columns = start + (along * run - across * rise) / length
    rows = first_row + (along * rise + across * run) / length
    return _draw(images, polyline(columns, rows, context.side))


def polyline(columns: Tensor, rows: Tensor, side: int) -> Tensor:
    """Ink of lines through [N, corners] points that run from left to right: [N, 1, side, side]."""
    axis = positions(side, rows)
    ink = rows.new_zeros(len(rows), side, side)
    for corner in range(rows.shape[1] - 1):
        left, right = columns[:, corner, None], columns[:, corner + 1, None]
        height = torch.lerp(rows[:, corner, None], rows[:, corner + 1, None], (axis - left) / (right - left))
        closeness = 1 - (axis[:, None] - height[:, None]).abs_() / _HALF_WIDTH
        # A segment covers every column that it touches, so two overlap at a corner and their ink adds up.
        covered = (axis >= left.floor()) & (axis < right.ceil())
        ink.addcmul_(closeness.clamp_(min=0.1).log_().add_(1).clamp_(min=0), covered[:, None].float())
    return ink.clamp_(max=1)[:, None]


def _draw(images: Tensor, ink: Tensor) -> Tensor:
    return images.add_(resize(ink, images.shape[-2:]), alpha=WHITE)
