"""The exact search's own answer, by way of a faster search in float32.

That search proposes a few more points than are needed, and those are ranked exactly. Where its rounding could have left
out a point that belongs, as among many duplicates, that query is searched again in full. So on `on_grid` points the
result has the same bits as that of `search.nearest`, and the choice between them cannot change a score.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from csg_torch.neighbors.keys import DISTANCE_MASK, INDEX_MASK
from csg_torch.neighbors.search import Neighbors, nearest
from csg_torch.runtime.batching import slices

Proposer = Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]]
"""(asked [Q,D], points [N,D], m), in float32 -> squared distances and indices [Q,m] of the m nearest, or -1."""

SPARE = 9  # The query itself, and a margin for rounding

_FLOAT32_ROUNDING, _FLOAT32_UNDERFLOW = 2.0**-24, 2.0**-124
_RANKING_BYTES = {"cpu": 1 << 20, "cuda": 256 << 20}


def nearest_by(
    propose: Proposer, x: Tensor, lengths: Tensor, k: int, tile_bytes: int, queries: Tensor | None = None
) -> Neighbors:
    """As `search.nearest`, one problem at a time. Squared distances must not overflow float32."""
    if queries is None:
        queries = torch.arange(x.shape[1], device=x.device).expand(x.shape[:2])
    found = Neighbors(
        x.new_full((*queries.shape, k), math.inf, dtype=torch.float64), queries.new_zeros(*queries.shape, k)
    )
    for problem, length in enumerate(lengths.tolist()):
        if length < 2:
            continue
        points, asked, most = x[problem, :length], queries[problem].clamp(max=length - 1), min(k, length - 1)
        rough = points.float()
        guesses, listed = propose(rough[asked], rough, min(k + SPARE, length))
        distances, indices = _ranked(points, asked, listed.clamp_min(0), most, tile_bytes)
        sure = (listed >= 0).all(1)
        if listed.shape[1] < length:
            sure &= guesses.amax(1) > _as_rounded_at_most(distances[:, -1], points[asked])
        if len(unsure := sure.logical_not().nonzero()[:, 0]):
            again = nearest(points[None], lengths[problem, None], most, tile_bytes, asked[None, unsure])
            distances[unsure], indices[unsure] = again.distances[0], again.indices[0]
        found.distances[problem, :, :most], found.indices[problem, :, :most] = distances, indices
    return found


def _ranked(points: Tensor, asked: Tensor, listed: Tensor, k: int, tile_bytes: int) -> Neighbors:
    distances = listed.new_empty(listed.shape, dtype=torch.float64)
    piece_bytes = min(_RANKING_BYTES[points.device.type], tile_bytes)
    for rows in slices(len(asked), 8 * listed.shape[1] * points.shape[1], piece_bytes):
        around = points.index_select(0, listed[rows].flatten()).double().unflatten(0, (-1, listed.shape[1]))
        distances[rows] = around.sub_(points[asked[rows], None]).square_().sum(2)
    distances.masked_fill_(listed == asked[:, None], math.inf)
    keys = (distances.view(torch.int64) & DISTANCE_MASK | listed).sort(1).values[:, :k]
    return Neighbors((keys & DISTANCE_MASK).view(torch.float64), keys & INDEX_MASK)


def _as_rounded_at_most(distances: Tensor, asked: Tensor) -> Tensor:
    """The most that float32 can make of a squared distance this small, as |a|² + |x|² − 2a·x summed in any order."""
    both_norms = 2 * asked.double().norm(dim=1) + distances.sqrt()
    return distances + (asked.shape[1] + 8) * (_FLOAT32_ROUNDING * both_norms.square() + _FLOAT32_UNDERFLOW)
