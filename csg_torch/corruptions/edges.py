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
    strength = F.pad(ridges(smooth)[..., 1:-1, 1:-1], (1, 1, 1, 1))  # Border pixels are never edges.
    edges = _connected(strength >= high * WHITE, strength >= low * WHITE, steps=context.side)
    return resize(edges.float().mul_(WHITE), images.shape[-2:])


def ridges(field: Tensor) -> Tensor:
    """The Sobel magnitude where it peaks along the gradient, and zero elsewhere."""
    dy, dx = separable(field, _SLOPE, _SMOOTH, "edge"), separable(field, _SMOOTH, _SLOPE, "edge")
    magnitude = (dx * dx).addcmul_(dy, dy).sqrt_()
    padded = F.pad(magnitude, (1, 1, 1, 1))

    def beside(down: int, right: int) -> Tensor:
        return padded.narrow(-2, 1 + down, field.shape[-2]).narrow(-1, 1 + right, field.shape[-1])

    # The gradient leaves a pixel between an axis neighbour and a diagonal one. Masks of 0 and 1 pick which.
    falling = (dx * dy).sign_().clamp_(min=0)
    rise, run = dy.abs_(), dx.abs_()
    steep = (rise - run).sign_().clamp_(min=0)
    slant = torch.minimum(rise, run).div_(torch.maximum(rise, run).clamp_(min=1e-12))
    sides = []
    for way in (1, -1):
        straight = torch.lerp(beside(0, way), torch.lerp(beside(-way, 0), beside(way, 0), falling), steep)
        sides.append(straight.lerp_(torch.lerp(beside(-way, way), beside(way, way), falling), slant))
    return magnitude * (magnitude >= torch.maximum(*sides))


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
