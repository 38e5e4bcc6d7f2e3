"""S: how much of each class's neighbourhood belongs to each other class."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.neighbors.points import take, within
from csg_torch.neighbors.search import Neighbors
from csg_torch.runtime.batching import slices

_LEAST_VOLUME = 1e-4


class Votes(NamedTuple):
    """Each query votes for its neighbours' classes, with the inverse of its volume as weight."""

    query_labels: Tensor  # [B,Q] in 0..K-1
    neighbor_labels: Tensor  # [B,Q,k]
    used: Tensor  # [B,Q,k], false for padding
    log_volumes: Tensor  # [B,Q] float64, zeros for equal weights

    def weights(self, class_count: int) -> Tensor:
        """[B,Q], where the heaviest query of each class has 1 and padding has 0."""
        log_volumes = self.log_volumes.masked_fill(~self.used[..., 0], torch.finfo(torch.float64).max)
        least = log_volumes.new_zeros(len(log_volumes), class_count)
        least.scatter_reduce_(1, self.query_labels, log_volumes, "amin", include_self=False)
        return (least.gather(1, self.query_labels) - log_volumes).exp() * self.used[..., 0]


def used_neighbors(neighbors: Neighbors, query_counts: Tensor, k: Tensor) -> Tensor:
    """[B,Q,k], true for the first k [B] neighbours of the first query_counts [B] queries."""
    _, width, most = neighbors.indices.shape
    return neighbors.distances.isfinite() & within(query_counts, width)[..., None] & within(k, most)[:, None]


def gather_votes(
    x: Tensor, labels: Tensor, queries: Tensor, neighbors: Tensor, used: Tensor, by_volume: bool, tile_bytes: int
) -> Votes:
    """x [B,N,D] and labels [B,N] are indexed by queries [B,Q] and by their neighbors [B,Q,k]."""
    log_volumes = torch.zeros_like(queries, dtype=torch.float64)
    if by_volume:
        count, query_count, k = neighbors.shape
        around = torch.where(used, neighbors, queries[..., None])
        for rows in slices(query_count, count * k * x.shape[2] * 16, tile_bytes):
            offsets = take(x, around[:, rows]).double() - take(x, queries[:, rows])[:, :, None]
            # In logarithms, because the volume itself overflows on wide features.
            log_volumes[:, rows] = offsets.abs_().amax(2).mul_(2).log_().sum(2).clamp_min_(math.log(_LEAST_VOLUME))
    return Votes(take(labels, queries), take(labels, neighbors), used, log_volumes)


def overlap_matrix(votes: Votes, class_count: int) -> Tensor:
    """[B,K,K]. Rows sum to 1, or to 0 for a class with no query."""
    # Summed as integers: CUDA adds floats in no fixed order.
    unit = 2**62 // votes.used.sum((1, 2)).clamp_min(1)
    amounts = (votes.weights(class_count) * unit[:, None]).long()[..., None] * votes.used
    cells = votes.query_labels[..., None] * class_count + votes.neighbor_labels
    totals = amounts.new_zeros(len(cells), class_count**2).scatter_add_(1, cells.flatten(1), amounts.flatten(1))
    totals = totals.view(-1, class_count, class_count)
    return totals.double() / totals.sum(2, keepdim=True).clamp_min(1)
