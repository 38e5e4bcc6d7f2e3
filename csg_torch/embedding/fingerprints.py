"""A coarse picture of each image, free of its brightness and contrast, by which repeats are found in any embedding."""

from functools import cache

import torch
from torch import Tensor

from csg_torch.neighbors.points import centred
from csg_torch.neighbors.search import nearest_to
from csg_torch.runtime.devices import Budget

_COPY_CORRELATION = 0.999
_SIDE = 8
_UNIT = 32  # Steps of a byte to one standard deviation
_LEAST_SPREAD = 2.0  # Grey levels. Fainter pictures are not stretched, so that blank frames stay alike.


def fingerprints(images: Tensor, level: float) -> Tensor:
    """[n,C,H,W] -> uint8 [n,F]."""
    rows, columns = (_averaging(size, images.device) for size in images.shape[2:])
    cells = (rows.T @ (images[:, :3].float() @ columns)).flatten(1)
    cells = cells - cells.mean(1, keepdim=True)
    spread = cells.square().mean(1, keepdim=True).sqrt().clamp_min(_LEAST_SPREAD * level)
    return (cells * (_UNIT / spread) + 128).round_().clamp_(0, 255).to(torch.uint8)


def copies_among(prints: Tensor, originals: Tensor) -> Tensor:
    """[n], true for copies and near-copies of the originals."""
    if len(originals) == 0:
        return torch.zeros(len(prints), dtype=torch.bool, device=prints.device)
    reach = 2 * (1 - _COPY_CORRELATION) * prints.shape[1] * _UNIT**2
    # Blank frames have one fingerprint, whatever their colour.
    blank = prints.float().sub_(128).square_().sum(1) <= prints.shape[1] * (_UNIT / 2) ** 2
    return (distances_to_nearest(prints, originals) <= reach) & ~blank


def distances_to_nearest(points: Tensor, known: Tensor) -> Tensor:
    """[n], squared."""
    both = torch.cat([known, points])[None]
    lengths = torch.tensor([both.shape[1], len(known)], device=both.device)
    both = centred(both, lengths[:1])
    tile_bytes = Budget.of(both.device).tile
    return nearest_to(both[:, len(known) :], both[:, : len(known)], lengths[1:], 1, tile_bytes).distances[0, :, 0]


@cache
def _averaging(size: int, device: torch.device) -> Tensor:
    cells = min(size, _SIDE)
    members = torch.arange(size)[:, None] * cells // size == torch.arange(cells)
    return (members.float() / members.sum(0)).to(device)
