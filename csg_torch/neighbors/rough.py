"""PyTorch's float32 products as the proposer of a shortlist. On wide points they beat exact ones in float64."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from csg_torch.runtime.batching import slices

_LEAST_ROWS, _MOST_ROWS = 16, 256  # With fewer, a product waits for memory; with more, its result leaves the cache.


def propose_by_products(asked: Tensor, points: Tensor, count: int, tile_bytes: int) -> tuple[Tensor, Tensor]:
    """The nearest points all lie in the groups that have the least minima, and a minimum costs far less than top-k."""
    group_size = max(math.isqrt(len(points) // (2 * count)), 1)
    group_count = math.ceil(len(points) / group_size)
    # With norms as one more column, a single product gives |x|² − 2a·x.
    extended = F.pad(points, (0, 1, 0, group_size * group_count - len(points)))
    extended[:, -1] = torch.finfo(torch.float32).max
    extended[: len(points), -1] = torch.einsum("nd,nd->n", points, points)
    factors = F.pad(-2 * asked, (0, 1), value=1.0)
    rows = min(max(tile_bytes // (4 * len(extended)), _LEAST_ROWS), _MOST_ROWS)
    scratch, members = points.new_empty(rows, len(extended)), torch.arange(0, len(extended), group_count)
    distances, indices = asked.new_empty(len(asked), count), members.new_empty(len(asked), count)
    for part in slices(len(asked), 1, rows):
        tile = torch.mm(factors[part], extended.T, out=scratch[: part.stop - part.start])
        groups = tile.unflatten(1, (group_size, group_count)).amin(1).topk(count, largest=False, sorted=False).indices
        columns = (groups[..., None] + members).flatten(1)
        distances[part], at = tile.gather(1, columns).topk(count, largest=False, sorted=False)
        indices[part] = columns.gather(1, at)
    return distances + asked.square().sum(1, keepdim=True), indices
