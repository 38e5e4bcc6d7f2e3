"""From points to a finished layout."""

from collections.abc import Callable

import torch
from torch import Tensor

from csg_torch.errors import InputError
from csg_torch.neighbors.points import on_grid, within
from csg_torch.neighbors.search import Neighbors, nearest
from csg_torch.tsne.affinities import NEIGHBOR_COUNT, affinities
from csg_torch.tsne.phase import Descent, Phase
from csg_torch.tsne.start import pca_start

PHASES = Phase(steps=250, exaggeration=12.0, momentum=0.5), Phase(steps=750, exaggeration=1.0, momentum=0.8)
MAX_POINTS = 250_000  # Time grows with the square of the size.


def require_within_limit(what: str, count: int, projection: str) -> None:
    if projection != "none" and count > MAX_POINTS:
        raise InputError(
            f"{what} has {count:,} images, and t-SNE takes {MAX_POINTS:,} at most. "
            "Set max_per_set, or projection='none'."
        )


def bytes_per_point(dimensions: int) -> int:
    """The most that one point needs at once, tiles aside."""
    return 90 * NEIGHBOR_COUNT + 24 * dimensions


def lay_out(
    x: Tensor, lengths: Tensor, seed: int, tile_bytes: int, search: Callable[..., Neighbors] = nearest
) -> Tensor:
    """[B,N,D] -> [B,N,2] float32, with zeros as padding."""
    x = on_grid(x, lengths)
    y = pca_start(x, lengths, seed)
    graph = affinities(search(x, lengths, NEIGHBOR_COUNT, tile_bytes), lengths, tile_bytes)
    descend = descent_for(x.device)
    for phase in PHASES:
        y = descend(y, graph, lengths, phase)
    return y.masked_fill(~within(lengths, y.shape[1])[..., None], 0)


def descent_for(device: torch.device) -> Descent:
    if device.type == "cuda":
        from csg_torch.tsne import descent_triton

        return descent_triton.descend
    from csg_torch.tsne import descent_numba

    return descent_numba.descend
