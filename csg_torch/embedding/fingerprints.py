"""Fingerprints, by which repeats are found whatever the embedding.

One is the strength of an image's coarse Fourier components, without their phase. It tells scenes apart, but hardly
changes with brightness, contrast or the small movement between frames of a video.
"""

import math
from functools import cache

import torch
from torch import Tensor

from csg_torch.data.form import resized
from csg_torch.neighbors.points import centred
from csg_torch.neighbors.search import nearest_to
from csg_torch.runtime.devices import Budget
from csg_torch.runtime.threads import map_chunks

_CHUNK = {"cpu": 256, "cuda": 1 << 16}  # Images. On a CPU, the steps then stay in its cache.
_LARGEST_SIDE = 32
_HIGHEST_FREQUENCY = 10  # Cycles an image
_UNIT = 48  # The root mean square of a fingerprint, unless its image is blank
_COPY_DISTANCE = 0.05  # As a share of a fingerprint's length


def fingerprints(images: Tensor, level: float) -> Tensor:
    """[n,C,H,W] -> uint8 [n,F]. `level` is the size of a grey level; fainter patterns are not stretched."""
    return torch.cat(map_chunks(lambda part: _fingerprints(part, level), images.split(_CHUNK[images.device.type])))


def _fingerprints(images: Tensor, level: float) -> Tensor:
    height, width = (min(size, _LARGEST_SIDE) for size in images.shape[2:])
    grey = resized(images, height, width).sum(1, dtype=torch.float32)
    window, chosen, emphasis = _tables(height, width, images.device)
    mean = (grey * window).sum((1, 2), keepdim=True) / window.sum()
    waves = torch.view_as_real(torch.fft.rfft2(grey.sub_(mean).mul_(window), norm="ortho")).flatten(1)
    power = waves.index_select(1, chosen).square_().unflatten(1, (2, -1)).sum(1).mul_(emphasis)
    mean_power = power.mean(1, keepdim=True).clamp_min((level * images.shape[1]) ** 2)
    return power.div_(mean_power).sqrt_().mul_(_UNIT).round_().clamp_max_(255).to(torch.uint8)


def copies_among(prints: Tensor, originals: Tensor) -> Tensor:
    """[n], true for copies and near-copies of the originals."""
    if len(originals) == 0:
        return torch.zeros(len(prints), dtype=torch.bool, device=prints.device)
    near = distances_to_nearest(prints, originals) <= prints.shape[1] * (_COPY_DISTANCE * _UNIT) ** 2
    return near & ~are_blank(prints)


def are_blank(prints: Tensor) -> Tensor:
    """[...,F] -> [...]. Blank frames have one fingerprint, whatever their colour."""
    return prints.float().square_().mean(-1) < _UNIT**2 / 2


def distances_to_nearest(points: Tensor, known: Tensor) -> Tensor:
    """[n], squared."""
    both = torch.cat([known, points])[None]
    lengths = torch.tensor([both.shape[1], len(known)], device=both.device)
    both = centred(both, lengths[:1])
    tile_bytes = Budget.of(both.device).tile
    return nearest_to(both[:, len(known) :], both[:, : len(known)], lengths[1:], 1, tile_bytes).distances[0, :, 0]


@cache
def _tables(height: int, width: int, device: torch.device) -> tuple[Tensor, ...]:
    """A window that fades the edges; where the chosen real and imaginary parts are; and weights that even them out."""
    rows, columns = (
        ((torch.arange(n, dtype=torch.float32) + 0.5) * (math.pi / n)).sin().sqrt() for n in (height, width)
    )
    down = torch.fft.fftfreq(height, 1 / height, dtype=torch.float32)
    radius = torch.hypot(down[:, None], torch.arange(width // 2 + 1, dtype=torch.float32)).flatten()
    chosen = torch.nonzero(radius <= _HIGHEST_FREQUENCY + 1e-3)[:, 0]
    emphasis = radius[chosen] ** 3
    tables = rows[:, None] * columns, torch.cat([2 * chosen, 2 * chosen + 1]), emphasis / emphasis.mean().clamp_min(1)
    return tuple(table.to(device) for table in tables)
