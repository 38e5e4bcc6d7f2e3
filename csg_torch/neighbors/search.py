"""Brute-force search, with ties going to the lower index."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.neighbors.keys import DISTANCE_MASK, INDEX_MASK, MAX_POINTS, NO_NEIGHBOR
from csg_torch.neighbors.points import take, within
from csg_torch.neighbors.products import inner_products, squared_norms
from csg_torch.runtime.batching import slices

__all__ = ["MAX_POINTS", "Neighbors", "nearest", "nearest_to"]

_LEAST_ROWS = 32  # With fewer, a product waits for memory.


class Neighbors(NamedTuple):
    """Nearest first. Where a problem has no more points, the distance is infinite and the index is 0."""

    distances: Tensor  # [B,Q,k] float64, squared, to 28 bits
    indices: Tensor  # [B,Q,k] int64


def nearest(x: Tensor, lengths: Tensor, k: int, tile_bytes: int, queries: Tensor | None = None) -> Neighbors:
    """The k nearest other points of each query. x [B,N,D] is `centred` or `on_grid`; queries [B,Q] index it."""
    if queries is None:
        return nearest_to(x, x, lengths, k, tile_bytes, torch.arange(x.shape[1], device=x.device).expand(x.shape[:2]))
    return nearest_to(take(x, queries), x, lengths, k, tile_bytes, queries)


def nearest_to(
    asked: Tensor, x: Tensor, lengths: Tensor, k: int, tile_bytes: int, skipped: Tensor | None = None
) -> Neighbors:
    """The k points of x [B,N,D] nearest to each of asked [B,Q,D], but for the one that it has in skipped [B,Q]."""
    norms = squared_norms(x)
    asked_norms = norms if asked is x else squared_norms(asked)
    norms = norms.masked_fill(~within(lengths, x.shape[1]), math.inf)
    if x.device.type == "cpu":
        from csg_torch.neighbors.search_numba import least_keys
    else:
        least_keys = least_keys_by_tiles
    keys = least_keys(asked, asked_norms, x, norms, skipped, k, tile_bytes)
    indices = (keys & INDEX_MASK).masked_fill_(keys >= NO_NEIGHBOR, 0)
    return Neighbors((keys & DISTANCE_MASK).view(torch.float64), indices)


def least_keys_by_tiles(
    asked: Tensor, asked_norms: Tensor, x: Tensor, norms: Tensor, skipped: Tensor | None, k: int, tile_bytes: int
) -> Tensor:
    """[B,Q,k], ascending, in plain PyTorch. Padding has infinite norms."""
    count, width, _ = x.shape
    query_count = asked.shape[1]
    columns = torch.arange(width, device=x.device)
    keys = torch.full((count, query_count, k), NO_NEIGHBOR, dtype=torch.int64, device=x.device)
    row_bytes = 16 * width
    for problems in slices(count, row_bytes * query_count, tile_bytes):
        for rows in slices(query_count, row_bytes, max(tile_bytes, _LEAST_ROWS * row_bytes)):
            tile = inner_products(asked[problems, rows], x[problems]).double()
            torch.sub(norms[problems, None], tile, alpha=2, out=tile).add_(asked_norms[problems, rows, None])
            if skipped is not None:
                tile.scatter_(2, skipped[problems, rows, None], math.inf)
            tile = tile.view(torch.int64).bitwise_and_(DISTANCE_MASK).bitwise_or_(columns)
            keys[problems, rows, :width] = tile.topk(min(k, width), largest=False).values
    return keys
