"""The search on the CPU: blocks of queries over all threads."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from csg_torch.neighbors import kernels_numba as kernels
from csg_torch.neighbors.kernels_numba import PANEL, SLACK
from csg_torch.neighbors.products import inner_products, takes_bytes_as_words
from csg_torch.neighbors.sketches import DIRECTIONS
from csg_torch.runtime.batching import slices
from csg_torch.runtime.threads import in_threads

_LEAST_ROWS = 128  # With fewer, a product waits for memory.
_PAIRS_A_TASK = 1 << 19
# Bounds cost as much as DIRECTIONS more queries, and each query still meets several times k points.
_BOUNDED_DIMENSIONS, _BOUNDED_QUERIES, _BOUNDED_POINTS_A_NEIGHBOR = 1500, 3 * DIRECTIONS, 64


class _Search(NamedTuple):
    keys: np.ndarray  # [B,Q,k+1+SLACK], to be filled. The one more is for the point that is skipped.
    asked: Tensor
    asked_norms: Tensor
    skips: np.ndarray
    x: Tensor
    norms: Tensor  # Padded to whole panels


def least_keys(
    asked: Tensor, asked_norms: Tensor, x: Tensor, norms: Tensor, skipped: Tensor | None, k: int, tile_bytes: int
) -> Tensor:
    lengths = norms.isfinite().cumsum(1).argmax(1).add(1).tolist()
    skips = np.full(asked.shape[:2], -1) if skipped is None else skipped.contiguous().numpy()
    keys = np.empty((*asked.shape[:2], k + 1 + SLACK), np.int64)
    padded = F.pad(norms, (0, -x.shape[1] % PANEL), value=torch.inf)
    job = _Search(keys, asked, asked_norms.contiguous(), skips, x, padded)
    if x.dtype == torch.float64:
        _by_points(job, lengths)
    elif _suits_bounds(asked, min(lengths), k):
        _by_bounds(job, lengths, tile_bytes)
    else:
        _by_products(job, tile_bytes)
    return torch.from_numpy(keys[..., :k])


def _suits_bounds(asked: Tensor, points: int, k: int) -> bool:
    return (
        takes_bytes_as_words(asked)
        and asked.shape[2] >= _BOUNDED_DIMENSIONS
        and asked.shape[1] >= _BOUNDED_QUERIES
        and points >= _BOUNDED_POINTS_A_NEIGHBOR * (k + 1 + SLACK)
    )


def _by_points(job: _Search, lengths: list[int]) -> None:
    keys, asked, asked_norms, skips, x, norms = job
    count, width, dimensions = x.shape
    panels, whole = x.new_zeros(count, norms.shape[1] // PANEL, dimensions, PANEL), width // PANEL
    panels.mT[:, :whole] = x[:, : whole * PANEL].unflatten(1, (whole, PANEL))
    panels.mT[:, whole:, : width % PANEL] = x[:, None, whole * PANEL :]
    queries, own, packed, theirs = asked.contiguous().numpy(), asked_norms.numpy(), panels.numpy(), norms.numpy()

    def search(task: tuple[int, slice]) -> None:
        b = task[0]
        parts = queries[task], own[task], packed[b, : -(-lengths[b] // PANEL)], theirs[b], skips[task], keys[task]
        kernels.search_points(*parts, *kernels.workspace(keys.shape[2] - SLACK))
        keys[task].sort()

    blocks = list(slices(asked.shape[1], 1, max(_PAIRS_A_TASK // width, _LEAST_ROWS)))
    in_threads(search, ((b, rows) for b in range(count) for rows in blocks))


def _by_products(job: _Search, tile_bytes: int) -> None:
    keys, asked, asked_norms, skips, x, norms = job
    own, theirs, row_bytes = asked_norms.numpy(), norms.numpy(), 4 * x.shape[1]

    def search(tile: np.ndarray, first: tuple[int, int], task: tuple[int, slice]) -> None:
        b, rows = first[0] + task[0], slice(first[1] + task[1].start, first[1] + task[1].stop)
        parts = tile[task], own[b, rows], np.zeros_like(theirs[b]), theirs[b], skips[b, rows], keys[b, rows]
        kernels.search_products(*parts, *kernels.workspace(keys.shape[2] - SLACK))
        keys[b, rows].sort()

    for problems in slices(len(x), row_bytes * asked.shape[1], tile_bytes):
        for rows in slices(asked.shape[1], row_bytes, max(tile_bytes, _LEAST_ROWS * row_bytes)):
            tile = inner_products(asked[problems, rows], x[problems]).numpy()
            tasks = [(b, part) for b in range(len(tile)) for part in slices(tile.shape[1], x.shape[1], _PAIRS_A_TASK)]
            in_threads(partial(search, tile, (problems.start, rows.start)), tasks)


def _by_bounds(job: _Search, lengths: list[int], tile_bytes: int) -> None:
    from csg_torch.neighbors.bounded_numba import fill_least_keys

    keys, asked, asked_norms, skips, x, norms = job
    for b, n in enumerate(lengths):
        left = fill_least_keys(keys[b], asked[b], asked_norms[b], x[b, :n], norms[b, :n], skips[b])
        if len(left):
            own, rows = slice(b, b + 1), (np.array([[b]]), left[None])
            found = keys[rows]
            _by_products(_Search(found, asked[rows], asked_norms[rows], skips[rows], x[own], norms[own]), tile_bytes)
            keys[rows] = found
