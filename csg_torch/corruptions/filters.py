"""Linear filters over the last two axes. Kernels are small host arrays; images stay on their device."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor

from csg_torch.corruptions.pixels import constant, positions

# NumPy's names: "reflect" does not repeat the edge pixel, "symmetric" does, "constant" is black.
Border = Literal["edge", "reflect", "symmetric", "constant"]

_MAX_TAPS = 32  # Beyond this, an FFT beats adding shifted copies.
_MAX_MATRIX_SIDE = 512  # Up to this, one matrix product beats both.


def pad(images: Tensor, rows: int, columns: int, border: Border) -> Tensor:
    if border == "constant":
        return F.pad(images, (columns, columns, rows, rows))
    if border == "edge":
        return F.pad(images, (columns, columns, rows, rows), mode="replicate")
    if border == "reflect" and rows < images.shape[-2] and columns < images.shape[-1]:
        return F.pad(images, (columns, columns, rows, rows), mode="reflect")
    for dim, width in ((-2, rows), (-1, columns)):
        source = np.pad(np.arange(images.shape[dim]), width, border)
        images = images.index_select(dim, constant(source, images, torch.int64))
    return images


def correlate(images: Tensor, kernel: np.ndarray, border: Border) -> Tensor:
    """Slide a 2-D kernel with odd sides over every channel."""
    if np.count_nonzero(kernel) > _MAX_TAPS:
        # A channel at a time, because a photograph's spectrum is several times its size.
        return torch.cat([_correlate_by_fft(channel, kernel, border) for channel in images.split(1, dim=1)], dim=1)
    height, width = images.shape[-2:]
    padded = pad(images, kernel.shape[0] // 2, kernel.shape[1] // 2, border)
    total = torch.zeros_like(images)
    for row, column in np.argwhere(kernel):
        total.add_(padded[..., row : row + height, column : column + width], alpha=float(kernel[row, column]))
    return total


def _correlate_by_fft(images: Tensor, kernel: np.ndarray, border: Border) -> Tensor:
    padded = pad(images, kernel.shape[0] // 2, kernel.shape[1] // 2, border)
    dims = [dim for dim in (-2, -1) if kernel.shape[dim] > 1]
    size = [next_fast_len(padded.shape[dim], real=True) for dim in dims]
    spectrum = torch.fft.rfftn(padded, size, dims)
    spectrum *= torch.fft.rfftn(constant(kernel, images), size, dims).conj()
    return torch.fft.irfftn(spectrum, size, dims)[..., : images.shape[-2], : images.shape[-1]]


def multiply_axis(images: Tensor, matrix: np.ndarray, dim: int) -> Tensor:
    """Apply an [out, in] matrix down the columns (`dim` -2) or along the rows (-1)."""
    weights = constant(matrix, images)
    return images @ weights.T if dim == -1 else weights.expand(*images.shape[:-2], -1, -1) @ images


def correlate_axis(images: Tensor, taps: np.ndarray, dim: int, border: Border) -> Tensor:
    if images.shape[dim] > _MAX_MATRIX_SIDE:
        return correlate(images, taps[None] if dim == -1 else taps[:, None], border)
    return multiply_axis(images, _band_matrix(images.shape[dim], tuple(taps), border), dim)


@lru_cache(maxsize=64)
def _band_matrix(size: int, taps: tuple[float, ...], border: Border) -> np.ndarray:
    padded = np.pad(np.eye(size), ((len(taps) // 2,) * 2, (0, 0)), border)
    return (np.lib.stride_tricks.sliding_window_view(padded, len(taps), axis=0) @ taps).astype(np.float32)


def separable(images: Tensor, down: np.ndarray, along: np.ndarray, border: Border) -> Tensor:
    return correlate_axis(correlate_axis(images, down, -2, border), along, -1, border)


def bell(offsets: np.ndarray, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return weights / weights.sum()


def gaussian(
    images: Tensor, sigma: float, border: Border = "edge", reach: float = 4, dims: tuple[int, ...] = (-2, -1)
) -> Tensor:
    """The kernel ends `reach` sigmas from its centre."""
    radius = int(reach * sigma + 0.5)
    for dim in dims if radius else ():
        images = correlate_axis(images, bell(np.arange(-radius, radius + 1), sigma), dim, border)
    return images


def crop_each(images: Tensor, top: Tensor, left: Tensor, height: int, width: int) -> Tensor:
    """A window of each image, at that image's own corner."""
    windows = images.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(len(images), dtype=torch.int64, device=images.device), :, top, left]


def streak(images: Tensor, degrees: Tensor, radius: int, sigma: float, scale: float = 1) -> Tensor:
    """A one-sided Gaussian trail of 2 × radius steps, each `scale` pixels long, at each image's own angle."""
    angle = torch.deg2rad(degrees)
    # Halving the step fills the gaps between the copies in logarithmic time.
    for halving in range(1, round(math.log2(scale)) + 1):
        images = _add_shifted(images, angle, scale / 2**halving, np.array([0.5, 0.5]), first=-0.5)
    steps = min(2 * radius, int(4 * sigma))  # The rest weigh less than a tenth of a grey level.
    return _add_shifted(images, angle, scale, bell(np.arange(steps + 1), sigma))


def _add_shifted(images: Tensor, angle: Tensor, step: float, weights: np.ndarray, first: float = 0) -> Tensor:
    height, width = images.shape[-2:]
    distance = (positions(len(weights), images)[:, None] + first) * step
    reach = math.ceil((len(weights) - 1 + first) * step)
    # A shift by more than the whole image sees only its edge.
    rows, columns = min(reach, height), min(reach, width)
    tops = (distance * angle.sin()).round().long().clamp(-rows, rows) + rows
    lefts = (distance * angle.cos()).round().long().clamp(-columns, columns) + columns
    padded = pad(images, rows, columns, "edge")
    total = torch.zeros_like(images)
    for top, left, weight in zip(tops, lefts, weights, strict=True):
        total.add_(crop_each(padded, top, left, height, width), alpha=float(weight))
    return total
