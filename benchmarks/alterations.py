"""Changes to uint8 images [N,C,H,W] that the benchmarks and the tests both need."""

import io

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F


def resaved(images, quality):
    """Through Pillow's JPEG."""
    results = []
    for image in images.permute(0, 2, 3, 1).numpy():
        buffer = io.BytesIO()
        Image.fromarray(image.squeeze()).save(buffer, "JPEG", quality=quality)
        results.append(np.asarray(Image.open(buffer)).reshape(image.shape))
    return torch.from_numpy(np.stack(results)).permute(0, 3, 1, 2)


def brighter(images, levels):
    return (images.int() + levels).clamp(0, 255).byte()


def bursts(images, frames, seed):
    """Each image as a run of video frames: moved by up to a pixel, with flicker and sensor noise."""
    generator = torch.Generator().manual_seed(seed)
    x = images.float().repeat_interleave(frames, 0)
    moves = torch.eye(2, 3).repeat(len(x), 1, 1)
    moves[:, :, 2] = (torch.rand(len(x), 2, generator=generator) * 2 - 1) * 2 / x.shape[-1]
    grid = F.affine_grid(moves, list(x.shape), align_corners=False)
    x = F.grid_sample(x, grid, mode="bicubic", padding_mode="border", align_corners=False)
    x *= 1 + 0.03 * torch.randn(len(x), 1, 1, 1, generator=generator)
    return (x + 2 * torch.randn(x.shape, generator=generator)).round().clamp(0, 255).byte()


def partly(clean, changed, share):
    """The first `share` of the images changed."""
    count = round(share * len(clean))
    return torch.cat([changed[:count], clean[count:]])
