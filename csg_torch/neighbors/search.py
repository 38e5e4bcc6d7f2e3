"""Brute-force search, tile by tile, with ties going to the lower index."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.neighbors.points import take, within
from csg_torch.neighbors.products import inner_products, squared_norms
from csg_torch.runtime.batching import slices

_INDEX_BITS = 24
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_INFINITY_BITS = 0x7FF << 52
_LEAST_ROWS = 32  # With fewer, a product waits for memory.
MAX_POINTS = 1 << _INDEX_BITS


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
    count, width, _ = x.shape
    query_count = asked.shape[1]
    norms = squared_norms(x)
    asked_norms = norms if asked is x else squared_norms(asked)
    norms = norms.masked_fill(~within(lengths, width), math.inf)
    columns = torch.arange(width, device=x.device)
    keys = torch.full((count, query_count, k), _INFINITY_BITS, dtype=torch.int64, device=x.device)
    row_bytes = 16 * width
    for problems in slices(count, row_bytes * query_count, tile_bytes):
        for rows in slices(query_count, row_bytes, max(tile_bytes, _LEAST_ROWS * row_bytes)):
            tile = inner_products(asked[problems, rows], x[problems])
            torch.sub(norms[problems, None], tile, alpha=2, out=tile).add_(asked_norms[problems, rows, None]).abs_()
            if skipped is not None:
                tile.scatter_(2, skipped[problems, rows, None], math.inf)
            # Non-negative floats order as their bits do. With the index in the last bits, no two keys are equal.
            tile = tile.view(torch.int64).bitwise_and_(~_INDEX_MASK).bitwise_or_(columns)
            keys[problems, rows, :width] = _smallest(tile, min(k, width))
    indices = (keys & _INDEX_MASK).masked_fill_(keys >= _INFINITY_BITS, 0)
    return Neighbors(keys.bitwise_and_(~_INDEX_MASK).view(torch.float64), indices)


def _smallest(keys: Tensor, k: int) -> Tensor:
    if keys.device.type != "cpu":
        return keys.topk(k, largest=False).values
    # NumPy selects and sorts with SIMD, several times faster than topk.
    array = keys.numpy()
    array.partition(k - 1)
    array[..., :k].sort()
    return keys[..., :k]
