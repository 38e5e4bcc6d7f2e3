"""From points to a finished layout."""

from collections.abc import Callable

import torch
from torch import Tensor

from csg_torch.neighbors.points import on_grid, within
from csg_torch.neighbors.search import Neighbors, nearest
from csg_torch.tsne.affinities import NEIGHBOR_COUNT, affinities
from csg_torch.tsne.phase import Descent, Phase
from csg_torch.tsne.start import START_SCALE, pca_start

PHASES = Phase(steps=250, exaggeration=12.0, momentum=0.5), Phase(steps=750, exaggeration=1.0, momentum=0.8)
MAX_POINTS = 250_000  # The search for neighbours takes time by the square of the size.


def bytes_per_point(dimensions: int) -> int:
    """The most that one point needs at once, tiles aside."""
    return 90 * NEIGHBOR_COUNT + 24 * dimensions


def lay_out(
    x: Tensor, lengths: Tensor, seed: int, tile_bytes: int, search: Callable[..., Neighbors] = nearest
) -> Tensor:
    """[B,N,D] -> [B,N,2] float32, with zeros as padding."""
    x = on_grid(x, lengths)
    start = pca_start(x, lengths, seed)
    graph = affinities(search(x, lengths, NEIGHBOR_COUNT, tile_bytes), lengths, tile_bytes)
    descend, (early, late) = descent_for(x.device), PHASES
    padding = ~within(lengths, x.shape[1])[..., None]
    y = _parted(descend(start, graph, lengths, early), start, padding)
    return descend(y, graph, lengths, late).masked_fill(padding, 0)


def _parted(y: Tensor, start: Tensor, padding: Tensor) -> Tensor:
    """Exaggeration can shrink a layout until rounding merges its points, which would then stay on a line or a spot.

    So it is moved to the origin, where floats are dense, and one rounding's worth of the start is added.
    """
    rounding = y.abs().masked_fill_(padding, 0).amax((1, 2), keepdim=True) * torch.finfo(y.dtype).eps
    return y - y.masked_fill(padding, torch.nan).nanmedian(1, keepdim=True).values + start * (rounding / START_SCALE)


def descent_for(device: torch.device) -> Descent:
    if device.type == "cuda":
        from csg_torch.tsne import descent_triton

        return descent_triton.descend
    from csg_torch.tsne import descent_numba

    return descent_numba.descend
