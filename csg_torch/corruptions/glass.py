"""Frosted glass: blur, shuffle neighbouring cells, blur again.

The published shuffles visit one cell at a time, from the bottom right. Here a pass is solved at once, as the flat
index of the cell whose value each cell ends with.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from csg_torch.corruptions.blur import subpixel
from csg_torch.corruptions.context import Context
from csg_torch.corruptions.filters import gaussian
from csg_torch.corruptions.pixels import constant, truncate_
from csg_torch.corruptions.resampling import displace


@subpixel
def copying_glass(images: Tensor, context: Context, sigma: float, passes: int) -> Tensor:
    return _glass(images, context, sigma, passes, copy_pass, swap_half=False, dims=(-2, -1))


@subpixel
def swapping_glass(images: Tensor, context: Context, sigma: float, passes: int) -> Tensor:
    return _glass(images, context, sigma, passes, swap_pass, swap_half=True, dims=(-2,))


def _glass(
    images: Tensor,
    context: Context,
    sigma: float,
    passes: int,
    shuffle: Callable[[Tensor, int], Tensor],
    swap_half: bool,
    dims: tuple[int, ...],
) -> Tensor:
    rows, columns = context.cells(images)
    source = shuffle(_draw_steps(context, len(images), rows, columns, swap_half), columns)
    for _ in range(passes - 1):
        source = source.gather(1, shuffle(_draw_steps(context, len(images), rows, columns, swap_half), columns))
    sigma *= context.scale(images)
    blurred = truncate_(gaussian(images, sigma, dims=dims))
    return gaussian(_move_cells(blurred, source, rows, columns), sigma, dims=dims)


def _draw_steps(context: Context, count: int, rows: int, columns: int, only_half: bool) -> Tensor:
    """How far back in the flattened grid each cell's partner lies: itself, left, above, or above left."""
    bits = context.bits(count, rows, columns)
    steps = (bits & 1) + (bits >> 1 & 1) * columns
    if only_half:
        steps *= bits >> 2 & 1
    steps[:, :2].zero_()  # The published sweep stops short of the first two rows and columns.
    steps[:, :, :2].zero_()
    return steps.flatten(1)


def _own_index(steps: Tensor) -> Tensor:
    return torch.arange(steps.shape[1], dtype=torch.int64, device=steps.device).expand_as(steps)


def copy_pass(steps: Tensor, columns: int) -> Tensor:
    """Each cell copies its partner, which the sweep has not reached yet."""
    return _own_index(steps) - steps


def swap_pass(steps: Tensor, columns: int) -> Tensor:
    """Each cell swaps with its partner, so a value can be handed on many times in one sweep."""
    own = _own_index(steps)
    giver = own.clone()  # The last cell so far to have swapped a value into this one.
    taken_from = own.clone()
    for step in (columns + 1, columns, 1):  # The order in which the sweep reaches a cell's three suitors.
        swaps = steps[:, step:] == step
        taken_from[:, step:] = torch.where(swaps, giver[:, :-step], taken_from[:, step:])
        giver[:, :-step] = torch.where(swaps, own[:, step:], giver[:, :-step])
    # Follow the givers to the start of their chain, doubling the stride. A chain only runs down and right.
    for _ in range((steps.shape[1] // columns + columns).bit_length()):
        giver = giver.gather(1, giver)
    # A partner that nobody had swapped with still held its own value.
    return torch.where(taken_from < own, taken_from, giver.gather(1, taken_from))


def _move_cells(images: Tensor, source: Tensor, rows: int, columns: int) -> Tensor:
    height, width = images.shape[-2:]
    if (height, width) == (rows, columns):
        return images.flatten(2).gather(2, source[:, None].expand(-1, images.shape[1], -1)).view_as(images)
    own = _own_index(source)
    offsets = torch.stack([source % columns - own % columns, source // columns - own // columns], dim=1)
    offsets = offsets.unflatten(2, (rows, columns)) * constant([width / columns, height / rows], images)[:, None, None]
    return displace(images, F.interpolate(offsets, (height, width), mode="nearest-exact"))
