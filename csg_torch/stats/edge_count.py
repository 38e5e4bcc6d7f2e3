"""The generalised edge-count test (Chen and Friedman, 2017) on a k-nearest-neighbour graph, with no permutations run.

R0 and R1 count the edges within each side. Under random relabelling, their sum and their difference are uncorrelated
and have moments in closed form. The sum rises when the sides lie apart; the difference moves when one is more spread.
"""

import math

import torch
from torch import Tensor

from csg_torch.neighbors.points import take
from csg_torch.runtime.batching import slices

_TRIANGLE_ROWS = 128  # Points are in random order, so the first few estimate the number of triangles.
# On real permutations of small sets, three moments leave the far tail too thin: threefold at p = 5e-5.
_TAIL_START, _TAIL_POWER = 0.03, 5 / 6


def edge_count_p(neighbors: Tensor, used: Tensor, is_target: Tensor, lengths: Tensor, tile_bytes: int) -> Tensor:
    """[B] from each point's neighbors [B,N,k], of which `used` count. The two sides have equal numbers of points."""
    count, width, k = neighbors.shape
    tiles = slices(count, 8 * k * k * (width + k * min(width, _TRIANGLE_ROWS)), tile_bytes)
    p = torch.cat([_p_by_moments(neighbors[at], used[at], is_target[at], lengths[at]) for at in tiles])
    return p.maximum(_TAIL_START * (p / _TAIL_START) ** _TAIL_POWER)


def _p_by_moments(neighbors: Tensor, used: Tensor, is_target: Tensor, lengths: Tensor) -> Tensor:
    n = lengths.double()
    own = is_target[..., None]
    alike = used & (take(is_target, neighbors) == own)
    in_degree = torch.zeros_like(neighbors[..., 0]).scatter_add_(1, neighbors.flatten(1), used.flatten(1).long())
    degree = used.sum(2) + in_degree
    points = torch.arange(neighbors.shape[1], device=neighbors.device)[:, None, None]
    listed = neighbors.masked_fill(~used, -1).int()
    second = take(listed, neighbors)
    edges, mutual = used.sum((1, 2)).double(), ((second == points.int()) & used[..., None]).sum((1, 2, 3))

    # With A = B + B' for the adjacency B, and signs z for the sides, z'Az = 4 (R0 + R1) - 2 edges.
    total, squares, degree_squares = 2 * edges, 2 * (edges + mutual), degree.square().sum(1).double()
    centred_squares = squares - 2 * degree_squares / (n - 2) + total**2 / ((n - 1) * (n - 2))
    variance = 2 * centred_squares * n * (n - 2) / ((n - 1) * (n - 3))
    apart = (4 * alike.sum((1, 2)) - total + total / (n - 1)) / variance.clamp_min(1e-6).sqrt()
    spread_variance = (degree_squares - total**2 / n) * n / (n - 1)
    spread = torch.where(is_target, degree, -degree).sum(1) / spread_variance.clamp_min(1e-6).sqrt()

    paths = 2 * (degree[..., None] * take(degree, neighbors) * used).sum((1, 2))
    cubes = _closed_walks(neighbors, listed, second, used) * (n / n.clamp_max(_TRIANGLE_ROWS))
    cubes += -3 * paths / n + 3 * total * degree_squares / n**2 - (total / n) ** 3
    diagonal = total / (n * (n - 1))
    cubes += 3 * diagonal * (squares - 2 * degree_squares / n + (total / n) ** 2) - 2 * (n - 1) * diagonal**3
    skew = (8 * cubes / (2 * centred_squares).clamp_min(1e-6) ** 1.5).clamp(0.05, 2.8)

    # Only a rise of the sum counts, so the statistic is an even mixture of chi-squares with 1 and 2 degrees.
    statistic = _as_normal(apart, skew).clamp_min(0) ** 2 + spread**2
    return (torch.erfc((statistic / 2).sqrt()) + torch.exp(-statistic / 2)) / 2


def _closed_walks(neighbors: Tensor, listed: Tensor, second: Tensor, used: Tensor) -> Tensor:
    """The first rows' share of trace(A^3), which is 2 trace(BBB) + 6 trace(BBB')."""
    head = slice(_TRIANGLE_ROWS)
    ends = second[:, head].masked_fill(~used[:, head, :, None], -1)
    start = torch.arange(ends.shape[1], dtype=torch.int32, device=neighbors.device)[:, None, None, None]
    reached = (ends >= 0)[..., None]
    cycles = (take(listed, ends.clamp_min(0)) == start) & reached
    shortcuts = (ends[..., None] == listed[:, head, None, None]) & reached
    return (2 * cycles.flatten(1).count_nonzero(1) + 6 * shortcuts.flatten(1).count_nonzero(1)).double()


def _as_normal(z: Tensor, skew: Tensor) -> Tensor:
    """Wilson and Hilferty's cube root for a gamma of this skewness. A normal tail would give far too small a p."""
    base = (1 + skew * z / 2).clamp_min(0)
    return 6 / skew * (base ** (1 / 3) - 1) + skew / 6


def least_p(lengths: Tensor) -> Tensor:
    """No permutation test gives less than the chance of the one observed split, and a p-value is never 0."""
    n = lengths.double()
    return torch.exp(math.log(2) + 2 * torch.lgamma(n / 2 + 1) - torch.lgamma(n + 1)).clamp_min(1e-300)
