"""The CPU's search: distances go from registers straight to each query's short list, and are never stored.

A list takes every key under its limit. When it is full, bisection finds a lower limit that about k of its keys pass.
"""

from typing import Any

import numpy as np

from csg_torch.neighbors.keys import DISTANCE_MASK, INDEX_MASK, NO_NEIGHBOR
from csg_torch.runtime.compiling import inlined, kernel
from csg_torch.runtime.lanes import WIDE_LANES, bits_of, count_below, load, multiply_add, splat, store, store_below

PANEL = 3 * WIDE_LANES  # Points whose coordinates lie together, dimension by dimension
SLACK = 7  # Keys beyond those needed that a list may keep

_Array = np.ndarray
ROWS = 64  # Queries that meet a panel while it is in the cache
_COLUMNS = np.arange(WIDE_LANES)
SIZE, LIMIT = 0, 1


@inlined
def _loaded(array: _Array, at: int) -> Any:
    return load(array, at), load(array, at + WIDE_LANES), load(array, at + 2 * WIDE_LANES)


@inlined
def _plus_times(sums: Any, value: float, panel: Any) -> Any:
    factor = splat(value)
    return (
        multiply_add(factor, panel[0], sums[0]),
        multiply_add(factor, panel[1], sums[1]),
        multiply_add(factor, panel[2], sums[2]),
    )


@kernel
def prune(lists: _Array, states: _Array, row: int, needed: int, slack: int) -> None:
    begin = row * lists.shape[1]
    size, low, high = states[row, SIZE], 0, 0
    if size <= needed + slack:
        return
    for at in range(size):
        high = max(high, lists[row, at])
    store(lists, begin + size, splat(NO_NEIGHBOR))
    reach = 1 << 51  # The answer is seldom under a tenth of the largest distance, so look near that first.
    while True:
        limit = high - min(reach, (high - low) // 2)
        limits, passed = splat(limit), 0
        for at in range(begin, begin + size, WIDE_LANES):
            passed += count_below(load(lists, at), limits)
        if passed < needed:
            low = limit
        elif passed > needed + slack:
            high, reach = limit, min(reach, 1 << 61) * 2
        else:
            break
    end = begin
    for at in range(begin, begin + size, WIDE_LANES):
        end = store_below(lists, end, load(lists, at), limits)
    states[row, SIZE], states[row, LIMIT] = passed, limit


@inlined
def _offer(lists: _Array, states: _Array, row: int, needed: int, distances: Any, first: int) -> None:
    """The distances of one panel, whose first point is `first`."""
    limits, mask, columns = splat(states[row, LIMIT]), splat(DISTANCE_MASK), load(_COLUMNS, 0)
    a = bits_of(distances[0]) & mask | (columns | splat(first))
    b = bits_of(distances[1]) & mask | (columns | splat(first + WIDE_LANES))
    c = bits_of(distances[2]) & mask | (columns | splat(first + 2 * WIDE_LANES))
    if count_below(a, limits) | count_below(b, limits) | count_below(c, limits):
        begin = row * lists.shape[1]
        end = store_below(lists, begin + states[row, SIZE], a, limits)
        end = store_below(lists, end, b, limits)
        states[row, SIZE] = store_below(lists, end, c, limits) - begin
        if states[row, SIZE] > lists.shape[1] - PANEL - WIDE_LANES:
            prune(lists, states, row, needed, needed // 2 + SLACK)


@inlined
def _distances(products: Any, own_norm: float, norms: Any) -> Any:
    own = splat(own_norm)
    a, b, c = _plus_times(norms, -2.0, products)
    return a + own, b + own, c + own


@kernel
def start(states: _Array) -> None:
    for row in range(len(states)):
        states[row, SIZE], states[row, LIMIT] = 0, NO_NEIGHBOR


@kernel
def finish(lists: _Array, states: _Array, row: int, skipped: int, keys: _Array) -> None:
    prune(lists, states, row, len(keys) - SLACK, SLACK)
    for at in range(len(keys)):
        key = lists[row, at]
        keys[at] = key if at < states[row, SIZE] and key & INDEX_MASK != skipped else NO_NEIGHBOR


def workspace(needed: int) -> tuple[_Array, _Array]:
    return np.empty((ROWS, 4 * needed + 128), np.int64), np.empty((ROWS, 2), np.int64)


@kernel
def search_points(
    asked: _Array,
    asked_norms: _Array,
    panels: _Array,
    norms: _Array,
    skipped: _Array,
    keys: _Array,
    lists: _Array,
    states: _Array,
) -> None:
    """asked [Q,D] against panels [P,D,PANEL]. Writes each query's least keys, unsorted, to keys [Q,needed+SLACK]."""
    needed, dimensions, last = keys.shape[1] - SLACK, asked.shape[1], len(asked) - 1
    zero = splat(0.0)
    for begin in range(0, len(asked), ROWS):
        end = min(begin + ROWS, len(asked))
        start(states)
        for panel in range(len(panels)):
            # Four queries against a panel fill AVX2's registers. Past the last query, it is repeated.
            for i in range(begin, end, 4):
                rows = i, min(i + 1, last), min(i + 2, last), min(i + 3, last)
                a = b = c = d = zero, zero, zero
                for dimension in range(dimensions):
                    points = _loaded(panels, (panel * dimensions + dimension) * PANEL)
                    a = _plus_times(a, asked[np.uint64(rows[0]), np.uint64(dimension)], points)
                    b = _plus_times(b, asked[np.uint64(rows[1]), np.uint64(dimension)], points)
                    c = _plus_times(c, asked[np.uint64(rows[2]), np.uint64(dimension)], points)
                    d = _plus_times(d, asked[np.uint64(rows[3]), np.uint64(dimension)], points)
                first, row = panel * PANEL, i - begin
                theirs = _loaded(norms, first)
                _offer(lists, states, row, needed, _distances(a, asked_norms[rows[0]], theirs), first)
                _offer(lists, states, row + 1, needed, _distances(b, asked_norms[rows[1]], theirs), first)
                _offer(lists, states, row + 2, needed, _distances(c, asked_norms[rows[2]], theirs), first)
                _offer(lists, states, row + 3, needed, _distances(d, asked_norms[rows[3]], theirs), first)
        for i in range(begin, end):
            finish(lists, states, i - begin, skipped[i], keys[i])


@kernel
def search_products(
    products: _Array,
    asked_norms: _Array,
    row: _Array,
    norms: _Array,
    skipped: _Array,
    keys: _Array,
    lists: _Array,
    states: _Array,
) -> None:
    """The same, from inner products [Q,N]. `row` is scratch like `norms`, which are padded to whole panels."""
    for i in range(len(products)):
        for j in range(products.shape[1]):
            row[j] = products[i, j]
        start(states[:1])
        for first in range(0, len(norms), PANEL):
            distances = _distances(_loaded(row, first), asked_norms[i], _loaded(norms, first))
            _offer(lists, states, 0, keys.shape[1] - SLACK, distances, first)
        finish(lists, states, 0, skipped[i], keys[i])
