"""The exact search among wide points of bytes, which multiplies only the pairs that `sketches` cannot rule out."""

from typing import Any

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor
from torch.nn import functional as F

from csg_torch.neighbors import kernels_numba as kernels
from csg_torch.neighbors.bytes_numba import dot
from csg_torch.neighbors.kernels_numba import LIMIT, PANEL, ROWS, SIZE, SLACK
from csg_torch.neighbors.keys import DISTANCE_MASK, INDEX_MASK, NO_NEIGHBOR
from csg_torch.neighbors.sketches import sketches
from csg_torch.runtime.batching import slices
from csg_torch.runtime.compiling import inlined, kernel
from csg_torch.runtime.lanes import LANES, lanes_above, load, splat
from csg_torch.runtime.threads import in_threads

_SPAN = 2 * PANEL  # Points that stay in the cache while a block of queries meets them. It is whole vectors of float32.
_MOST_LEFT = 0.3  # Queries with a larger share of the points left are searched faster in full.

_Array = np.ndarray


def fill_least_keys(
    keys: _Array, asked: Tensor, asked_norms: Tensor, x: Tensor, norms: Tensor, skips: _Array
) -> _Array:
    """For one problem without padding, as `kernels.search_points`, and sorted. Returns the queries that it left."""
    ours, theirs = sketches(asked, asked_norms, x, norms)
    theirs = F.pad(theirs, (0, -len(x) % _SPAN))
    no_norms = F.pad(torch.zeros_like(norms), (0, -len(x) % _SPAN), value=torch.inf).numpy()
    queries, own, points = asked.contiguous().numpy(), asked_norms.numpy(), (x.contiguous().numpy(), norms.numpy())
    done, guessed = np.zeros(len(asked), bool), keys.shape[1] - SLACK + 1  # One more than needed, which sets a limit

    def search(rows: _Array) -> None:
        bounds, room = (ours[rows] @ theirs).numpy(), kernels.workspace(guessed)
        guesses, no_skips = np.empty((len(bounds), guessed + SLACK), np.int64), np.full(len(bounds), -1)
        kernels.search_products(bounds, own[rows], np.empty_like(no_norms), no_norms, no_skips, guesses, *room)
        bounds[:, len(x) :] = -np.inf
        found = keys[rows]
        done[rows] = _search(bounds, guesses, (queries[rows], own[rows]), points, skips[rows], found, *room)
        keys[rows] = np.sort(found)

    order = ours[:, 0].argsort().numpy()  # Like queries then share a block, and the points that it brings to the cache.
    in_threads(search, (order[rows] for rows in slices(len(asked), 1, ROWS)))
    return np.flatnonzero(~done)


@kernel
def _search(
    bounds: _Array,
    guesses: _Array,
    asked: tuple[_Array, _Array],
    points: tuple[_Array, _Array],
    skipped: _Array,
    keys: _Array,
    lists: _Array,
    states: _Array,
) -> bool:
    """The `guesses`, whose bounds are best, set each query's first limit. `bounds` [Q,N] are on a·x - |x|²/2."""
    needed, width, left = keys.shape[1] - SLACK, bounds.shape[1], 0
    kernels.start(states)
    for row in range(len(bounds)):
        for guess in guesses[row]:
            if guess < NO_NEIGHBOR:
                _try(asked, row, points, guess & INDEX_MASK, lists, states)
                bounds[row, guess & INDEX_MASK] = -np.inf
        kernels.prune(lists, states, row, needed, 0)
        floor = _floor(asked[1][row], states[row, LIMIT])
        for sampled in range(0, width, _SPAN):
            left += _SPAN * (bounds[row, sampled] > floor)
    if left > _MOST_LEFT * bounds.size:
        return False
    for begin in range(0, width, _SPAN):
        for row in range(len(bounds)):
            floors, passing = splat(_floor(asked[1][row], states[row, LIMIT])), np.uint64(0)
            for at in range(0, _SPAN, LANES):
                passing |= lanes_above(load(bounds, row * width + begin + at), floors) << np.uint64(at)
            while passing:
                _try(asked, row, points, begin + np.int64(trailing_zeros(passing)), lists, states)
                passing &= passing - np.uint64(1)
            if states[row, SIZE] > needed + SLACK:
                kernels.prune(lists, states, row, needed, 1)
    for row in range(len(bounds)):
        kernels.finish(lists, states, row, skipped[row], keys[row])
    return True


@inlined
def _floor(own_norm: float, limit: int) -> Any:
    """No point whose bound is at or under this can pass the limit. Distances are integers, so ties stay above it."""
    return np.float32((own_norm - np.int64(limit & DISTANCE_MASK).view(np.float64) * (1 + 2.0**-20) - 1) / 2)


@inlined
def _try(asked: Any, row: int, points: Any, index: int, lists: _Array, states: _Array) -> None:
    distance = asked[1][row] + points[1][index] - 2.0 * dot(asked[0][row], points[0][index])
    key = np.float64(distance).view(np.int64) & DISTANCE_MASK | index
    lists[row, states[row, SIZE]] = key
    states[row, SIZE] += key < states[row, LIMIT]
