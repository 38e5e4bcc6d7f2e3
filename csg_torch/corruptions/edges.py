"""Canny's edge detector, and the distance to its edges."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.filters import gaussian, separable
from csg_torch.corruptions.pixels import WHITE, grey
from csg_torch.corruptions.resampling import resize

_SMOOTH, _SLOPE = np.array([1.0, 2, 1]), np.array([-1.0, 0, 1])


def canny_edges(images: Tensor, context: Context, sigma: float, low: float, high: float) -> Tensor:
    field = resize(grey(images), context.cells(images))
    # Dividing by the blur of a white image keeps the black beyond the border from making edges.
    smooth = gaussian(field, sigma, "constant") / gaussian(torch.ones_like(field[:1]), sigma, "constant")
    strength = ridges(smooth)
    edges = _connected(strength >= high * WHITE, strength >= low * WHITE, steps=context.side)
    return resize(edges.float().mul_(WHITE), images.shape[-2:])


def ridges(field: Tensor) -> Tensor:
    """The Sobel magnitude where it peaks along the gradient; zero elsewhere, and on the border."""
    dy, dx = separable(field, _SLOPE, _SMOOTH, "edge"), separable(field, _SMOOTH, _SLOPE, "edge")
    magnitude = (dx * dx).addcmul_(dy, dy).sqrt_()
    height, width = field.shape[-2:]

    def inner(values: Tensor, down: int = 0, right: int = 0) -> Tensor:
        return values[..., 1 + down : height - 1 + down, 1 + right : width - 1 + right]

    # The gradient leaves a pixel between an axis neighbour and a diagonal one. Masks of 0 and 1 pick which, as
    # lerp is several times faster on a CPU than where.
    falling = inner(dx * dy).sign().clamp_(min=0)
    rise, run = inner(dy).abs(), inner(dx).abs()
    steep = (rise - run).sign_().clamp_(min=0)
    slant = torch.minimum(rise, run).div_(torch.maximum(rise, run).clamp_(min=1e-12))
    sides = []
    for way in (1, -1):
        vertical = torch.lerp(inner(magnitude, -way, 0), inner(magnitude, way, 0), falling)
        straight = torch.lerp(inner(magnitude, 0, way), vertical, steep)
        diagonal = torch.lerp(inner(magnitude, -way, way), inner(magnitude, way, way), falling)
        sides.append(straight.lerp_(diagonal, slant))
    peaks = inner(magnitude) >= torch.maximum(*sides)
    return F.pad(inner(magnitude) * peaks, (1, 1, 1, 1))


def _connected(strong: Tensor, weak: Tensor, steps: int) -> Tensor:
    """Weak pixels within `steps` of a strong one. The count is fixed, since testing for the end would stall a GPU."""
    width = strong.shape[-1]
    # Borders are empty, so the batch can be one flat run in which neighbours are a fixed stride away.
    found, allowed = strong.flatten().to(torch.uint8), weak.flatten().to(torch.uint8)
    for _ in range(steps):
        for stride in (1, width):
            found[stride:-stride] |= found[: -2 * stride] | found[2 * stride :]
        found &= allowed
    return found.view_as(strong)


def distance_to(edges: Tensor, cap: int) -> Tensor:
    """The Euclidean distance to the nearest true pixel, up to `cap`."""
    squared = (~edges).to(torch.int16) * cap**2
    for _ in range(2):
        # Each axis in turn goes first, where a shift along it is one contiguous block.
        line = squared.movedim(-1, 0).contiguous()
        squared = line.clone()
        for shift in range(1, min(cap, len(line))):
            further = line + shift**2
            squared[shift:].clamp_(max=further[:-shift])
            squared[:-shift].clamp_(max=further[shift:])
    return squared.permute(2, 3, 0, 1).contiguous().float().sqrt_()
