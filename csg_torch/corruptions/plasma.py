"""Diamond-square fractals. Fields are [rows, columns, N] while they grow, so that tiny levels still vectorise."""

import torch
from torch import Tensor

from csg_torch.corruptions.context import Context

_WHOLE_LEVELS = 6  # Finer levels move a plasma's extremes by about 1%, so they are drawn only where they are seen.
_MARGIN = 2  # How far the false seam of a cropped field reaches, however often it is refined.


def plasma(context: Context, count: int, levels: int, decay: float) -> Tensor:
    """The top left `context.side` points of a periodic plasma 2**levels wide that spans [0, 1]: [N, 1, side, side]."""
    field = torch.zeros(1, 1, count, dtype=torch.float32, device=context.generator.device)
    whole = min(levels, _WHOLE_LEVELS)
    for level in range(whole):
        field = _refine(field, context, decay ** (-2 * level))
    low, high = field.amin((0, 1)), field.amax((0, 1))
    start = 0
    if levels > whole:
        stride = 2 ** (levels - whole)
        kept = -(-context.side // stride) + 2 * _MARGIN + 1
        field, start = field.roll((_MARGIN, _MARGIN), (0, 1))[:kept, :kept], _MARGIN * stride
        for level in range(whole, levels):
            field = _refine(field, context, decay ** (-2 * level))
    corner = field[start : start + context.side, start : start + context.side]
    return (corner - low).div_(high - low).clamp_(0, 1).permute(2, 0, 1)[:, None].contiguous()


def _refine(corners: Tensor, context: Context, amplitude: float) -> Tensor:
    """Double the resolution: each new point is the mean of its four neighbours, plus uniform noise."""
    side, _, count = corners.shape
    centres, across, down = context.bits(3, side, side, count).float().mul_(amplitude / 2**15)
    right, below = corners + corners.roll(-1, 1), corners + corners.roll(-1, 0)
    centres.add_(right + right.roll(-1, 0), alpha=0.25)
    across.add_(right.add_(centres).add_(centres.roll(1, 0)), alpha=0.25)
    down.add_(below.add_(centres).add_(centres.roll(1, 1)), alpha=0.25)
    fine = corners.new_empty(2 * side, 2 * side, count)
    fine[::2, ::2], fine[::2, 1::2], fine[1::2, ::2], fine[1::2, 1::2] = corners, across, down, centres
    return fine
