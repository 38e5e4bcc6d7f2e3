"""The lossy steps of baseline JPEG with 4:2:0 chroma. Entropy coding loses nothing, so it is left out."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import dct
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.pixels import constant, grey, positions, round_
from csg_torch.data.form import LUMA

# The example tables of the JPEG standard, which libjpeg uses at quality 50.
_LUMA_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)
_CHROMA_STEPS = np.pad(
    [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]], (0, 4), constant_values=99
)
_COSINES = dct(np.eye(8), axis=0, norm="ortho")
_BLOCK_DCT = np.kron(_COSINES, _COSINES)
_RED_SPAN, _BLUE_SPAN = 2 * (1 - LUMA[0]), 2 * (1 - LUMA[2])
_MIDDLE = 128


def jpeg_compression(images: Tensor, context: Context, quality: int) -> Tensor:
    if images.shape[1] == 1:
        return _quantise(images, _LUMA_STEPS, quality)
    height, width = images.shape[-2:]
    luma = grey(images)
    chroma = round_((images[:, ::2] - luma).div_(constant([[[_RED_SPAN]], [[_BLUE_SPAN]]], images)).add_(_MIDDLE))
    luma = _quantise(round_(luma), _LUMA_STEPS, quality)
    chroma = _quantise(_halve(chroma), _CHROMA_STEPS, quality)[..., : (width + 1) // 2]
    chroma = F.interpolate(chroma, scale_factor=2, mode="bilinear")[..., :height, :width]
    red, blue = _round_in_turn(chroma, halves_up=0).sub_(_MIDDLE).split(1, dim=1)
    red, blue = red * _RED_SPAN, blue * _BLUE_SPAN
    green = (red * (-LUMA[0] / LUMA[1])).sub_(blue, alpha=LUMA[2] / LUMA[1])
    return round_(torch.cat([red, green, blue], dim=1).add_(luma))


def _halve(chroma: Tensor) -> Tensor:
    """As libjpeg does: fill whole blocks across but only a pair of rows down, and average 2×2 pixels."""
    chroma = _fill(chroma, 2, 16)
    pairs = chroma[..., ::2, :] + chroma[..., 1::2, :]
    return _round_in_turn((pairs[..., ::2] + pairs[..., 1::2]).div_(4), halves_up=1)


def _round_in_turn(planes: Tensor, halves_up: int) -> Tensor:
    """libjpeg rounds halves up in every second column, from `halves_up`, and down in the others."""
    return planes.add_(0.5 - (positions(planes.shape[-1], planes) + halves_up) % 2 / 32).floor_()


def _fill(planes: Tensor, rows: int, columns: int) -> Tensor:
    """Repeat the last row and column up to a multiple of `rows` and `columns`."""
    below, right = -planes.shape[-2] % rows, -planes.shape[-1] % columns
    return F.pad(planes, (0, right, 0, below), mode="replicate") if below or right else planes


def _quantise(planes: Tensor, table: np.ndarray, quality: int) -> Tensor:
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    steps = np.clip((table * percent + 50) // 100, 1, 255).reshape(64, 1)
    filled = _fill(planes, 8, 8)
    blocks = (filled - _MIDDLE).unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
    # Flat blocks often fall exactly between two steps, where libjpeg rounds away from zero.
    kept = (blocks.reshape(-1, 64) @ constant((_BLOCK_DCT / steps).T * (1 + 1e-5), planes)).round_()
    restored = round_((kept @ constant(_BLOCK_DCT * steps, planes)).add_(_MIDDLE))
    return restored.view(blocks.shape).transpose(3, 4).reshape(filled.shape)[..., : planes.shape[2], : planes.shape[3]]
