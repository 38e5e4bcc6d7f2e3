"""Changes of tone and colour. Those defined in HSV keep the hue, so they need no conversion."""

import torch
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.pixels import WHITE

_TINY = 1e-6


def brightness(images: Tensor, context: Context, gain: float) -> Tensor:
    """Add to V, the largest channel, and scale the others with it. Black turns grey."""
    value = images.amax(1, keepdim=True)
    brighter = (value + gain * WHITE).clamp_(max=WHITE)
    return images.sub_(value).mul_(brighter / value.clamp(min=_TINY)).add_(brighter)


def contrast(images: Tensor, context: Context, factor: float) -> Tensor:
    return images.lerp_(images.mean((2, 3), keepdim=True), 1 - factor)


def saturate(images: Tensor, context: Context, factor: float, offset: float) -> Tensor:
    if images.shape[1] == 1:
        return images
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    wanted = torch.minimum(chroma * factor + value * offset, value)
    images.sub_(value).div_(chroma.clamp(min=_TINY))
    images[:, 1:] += chroma.sign() - 1  # Grey has hue 0 in HSV, so it saturates towards red.
    return images.mul_(wanted).add_(value)


def stripe(images: Tensor, context: Context, share: float) -> Tensor:
    """Invert a share of the columns on each side."""
    width = images.shape[-1]
    band = round(width * share)
    for side in (images[..., :band], images[..., width - band :]):
        side.neg_().add_(WHITE)
    return images
