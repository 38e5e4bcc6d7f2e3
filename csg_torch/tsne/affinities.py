"""P: perplexity-calibrated affinities between neighbours, as one sparse graph for the whole batch."""

from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.neighbors.points import take, within
from csg_torch.neighbors.search import Neighbors
from csg_torch.runtime.batching import slices

PERPLEXITY = 30.0
NEIGHBOR_COUNT = int(3 * PERPLEXITY + 1)
EDGE_ALIGNMENT = 8

_NEWTON_STEPS = 8
_LOG_PRECISION_RANGE = (-12.0, 24.0)
_NEGLIGIBLE = 1e-12  # Smaller weights would only bring slow denormal arithmetic.


class Graph(NamedTuple):
    """Row b*N + i lists the edges of point i in problem b, padded with weight 0 to a multiple of EDGE_ALIGNMENT."""

    starts: Tensor  # [B*N+1] int64
    columns: Tensor  # [E] int32, within the problem
    weights: Tensor  # [E] float32: p(j|i) + p(i|j), which is 2n times P


def affinities(neighbors: Neighbors, lengths: Tensor, tile_bytes: int) -> Graph:
    """From each point's NEIGHBOR_COUNT nearest neighbours. All shapes are fixed, so CUDA never waits for the host."""
    distances, indices = neighbors
    count, width, k = indices.shape
    real = distances.isfinite() & within(lengths, width)[..., None]
    entropy = ((lengths.double() - 1) / 3).clamp(1, PERPLEXITY).log()[:, None].expand(count, width)
    forward = torch.empty(count * width, k, dtype=torch.float32, device=indices.device)
    bells = distances.new_empty(count * width, 3)
    rows_of = distances.flatten(0, 1), real.flatten(0, 1), entropy.flatten()
    for rows in slices(count * width, k * 128, tile_bytes):
        forward[rows], bells[rows] = _calibrate(*(part[rows] for part in rows_of))
    forward = forward.view(count, width, k)

    # Distances are symmetric and ties go to the lower index, so j's last neighbour tells whether j lists i. If it
    # does, p(i|j) follows from j's bell, and the two directions merge without a search.
    points = torch.arange(width, device=indices.device)[:, None]
    reach = take(distances[..., -1], indices)
    mutual = (distances < reach) | ((distances == reach) & (points <= take(indices[..., -1], indices)))
    del reach
    nearest, precision, peak = (part.view(count, width) for part in bells.unbind(1))
    backward = take(nearest, indices).sub_(distances).mul_(take(precision, indices)).exp_().mul_(take(peak, indices))
    merged = forward + backward.masked_fill_(~(mutual & real), 0).float()
    del backward
    return _with_reverse_edges(indices, merged.masked_fill_(merged < _NEGLIGIBLE, 0), real, real & ~mutual)


def _calibrate(distances: Tensor, real: Tensor, entropy: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's bell of the given entropy: its values [R,k], and (nearest distance, precision, peak) [R,3]."""
    nearest = distances[:, :1]
    gaps = (distances - nearest).masked_fill_(~real, 0)
    # Gaps in units of the one at the perplexity's rank put the answer near 1, whatever lies beyond it.
    unit = gaps.gather(1, entropy.exp().round().long()[:, None])
    unit = torch.where(unit > 0, unit, gaps.amax(1, keepdim=True).clamp_min(1))
    gaps /= unit
    mask = real.double()
    mask[:, 0] = 1
    low, high = (torch.full_like(unit, bound) for bound in _LOG_PRECISION_RANGE)
    log_precision = torch.full_like(unit, 1.4)
    terms = torch.empty_like(gaps)
    for _ in range(_NEWTON_STEPS):
        precision = log_precision.exp()
        # The floor keeps exp on its fast path.
        total = torch.mul(gaps, -precision, out=terms).clamp_min_(-200).exp_().mul_(mask).sum(1, keepdim=True)
        mean = terms.mul_(gaps).sum(1, keepdim=True) / total
        variance = terms.mul_(gaps).sum(1, keepdim=True) / total - mean * mean
        excess = total.log() + precision * mean - entropy[:, None]
        low = torch.where(excess > 0, log_precision, low)
        high = torch.where(excess > 0, high, log_precision)
        proposal = log_precision + (excess / (precision * precision * variance).clamp_min(1e-30)).clamp(-3, 3)
        log_precision = torch.where((proposal >= low) & (proposal <= high), proposal, (low + high) / 2)
    # Rounding forgets the order in which the sums above were taken, which on CUDA can depend on the batch.
    precision = log_precision.mul_(2**20).round_().div_(2**20).exp_()
    bell = gaps.mul_(-precision).clamp_min_(-200).exp_().mul_(mask)
    peak = 2.0**44 / (bell * 2.0**44).round_().sum(1, keepdim=True)
    return bell.mul_(peak).mul_(real), torch.cat([nearest, precision / unit, peak], 1)


def _with_reverse_edges(indices: Tensor, weights: Tensor, real: Tensor, one_way: Tensor) -> Graph:
    """Rows of each point's own edges [B,N,k], followed by the `one_way` edges that end at it, reversed."""
    count, width, k = indices.shape
    rows, device = count * width, indices.device
    first = torch.arange(0, rows, width, device=device)[:, None, None]
    ends, edges = (indices + first).masked_fill_(~one_way, rows).int().flatten().sort(stable=True)
    bounds = torch.searchsorted(ends, torch.arange(rows + 1, dtype=torch.int32, device=device))
    own = real.sum(2).flatten()
    degrees = (own + bounds.diff() + EDGE_ALIGNMENT - 1) // EDGE_ALIGNMENT * EDGE_ALIGNMENT
    starts = torch.nn.functional.pad(degrees.cumsum(0), (1, 0))

    spare = rows * (2 * k + EDGE_ALIGNMENT)  # Past every row: unused entries are written here.
    graph = Graph(starts, ends.new_zeros(spare + 1), weights.new_zeros(spare + 1))
    slots = (starts[:-1, None] + torch.arange(k, device=device)).flatten().masked_fill_(~real.flatten(), spare)
    graph.columns.scatter_(0, slots, indices.int().flatten())
    graph.weights.scatter_(0, slots, weights.flatten())
    offsets = torch.nn.functional.pad(starts[:-1] + own - bounds[:-1], (0, 1), value=spare)
    slots = offsets.index_select(0, ends).add_(torch.arange(rows * k, device=device)).clamp_max_(spare)
    graph.weights.scatter_(0, slots, weights.flatten().index_select(0, edges))
    graph.columns.scatter_(0, slots, edges.int().div_(k, rounding_mode="trunc").remainder_(width))
    return graph
