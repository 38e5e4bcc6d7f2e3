"""Grey levels, colours and constants."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from csg_torch.data.form import LUMA

WHITE = 255.0

# Above float32's error at white, so that a level which should be whole is not truncated to the one below.
_SLACK = 3e-4


def constant(values: ArrayLike, like: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Host values on the device of `like`, without waiting for the work queued there."""
    return torch.as_tensor(np.asarray(values), dtype=dtype, device="cpu").to(like.device, non_blocking=True)


def positions(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=torch.float32, device=like.device)


def truncate_(levels: Tensor) -> Tensor:
    return levels.add_(_SLACK).clamp_(0, WHITE).floor_()


def round_(levels: Tensor) -> Tensor:
    """Halves go up, as in Pillow and libjpeg."""
    return levels.add_(0.5 + _SLACK).clamp_(0, WHITE).floor_()


def grey(images: Tensor) -> Tensor:
    """[N, C, H, W] -> [N, 1, H, W]"""
    if images.shape[1] == 1:
        return images
    red, green, blue = images.split(1, dim=1)
    return (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])


def match_channels(colours: Tensor, images: Tensor) -> Tensor:
    return grey(colours) if images.shape[1] == 1 else colours


def paint(rgb: tuple[int, int, int], images: Tensor) -> Tensor:
    """One colour, shaped to broadcast over `images`."""
    return match_channels(constant(rgb, images).view(1, 3, 1, 1), images)
