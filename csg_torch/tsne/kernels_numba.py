"""The CPU's kernels. They are serial and release the GIL; `descent_numba` spreads them over threads.

One problem's state is float32 [4, 2*M]: its layout as (x, y) pairs, the same as a row of x then a row of y, its
velocity and its gains. M is n rounded up to whole vectors, and the padding is FAR away.
"""

from typing import Any

import numpy as np

from csg_torch.runtime.compiling import inlined, kernel
from csg_torch.runtime.lanes import (
    LANES,
    gather_eight,
    load,
    load_eight,
    multiply_add,
    splat,
    splat_eight,
    store,
    total,
)
from csg_torch.tsne.phase import GAIN_FALL, GAIN_RISE, LEAST_GAIN

PAIRS, PLANES, VELOCITY, GAINS = range(4)

_f32 = np.float32
_Array = np.ndarray
_ONES_THEN_ZEROS = np.repeat(np.array([1, 0], _f32), LANES)


@inlined
def _push(row: Any, x: Any, y: Any, keep: Any, columns: Any) -> Any:
    """One point (x, y, its force) against many; `columns` gathers their reaction and the sum of weights."""
    dx, dy = row[0] - x, row[1] - y
    w = keep / multiply_add(dx, dx, multiply_add(dy, dy, splat(_f32(1))))
    ww = w * w
    row = row[0], row[1], multiply_add(ww, dx, row[2]), multiply_add(ww, dy, row[3])
    return row, (multiply_add(ww, dx, columns[0]), multiply_add(ww, dy, columns[1]), columns[2] + w)


@kernel
def repel(state: _Array, begin: int, end: int, pushes: _Array) -> float:
    """Pairs (i, j < i) for rows begin..end: writes minus their repulsion to `pushes` and returns their share of Z."""
    planes = state[PLANES]
    m = len(planes) // 2
    pushes[:] = 0
    zero, one = splat(_f32(0)), splat(_f32(1))
    weight_sum = 0.0
    # Four rows at a time fill the registers and share each load and store of the columns.
    for i in range(begin, end, 4):
        a = splat(planes[i]), splat(planes[m + i]), zero, zero
        b = splat(planes[i + 1]), splat(planes[m + i + 1]), zero, zero
        c = splat(planes[i + 2]), splat(planes[m + i + 2]), zero, zero
        d = splat(planes[i + 3]), splat(planes[m + i + 3]), zero, zero
        z = zero
        diagonal = i - i % LANES
        for j in range(0, diagonal, LANES):
            x, y = load(planes, j), load(planes, m + j)
            sums = load(pushes, j), load(pushes, m + j), z
            a, sums = _push(a, x, y, one, sums)
            b, sums = _push(b, x, y, one, sums)
            c, sums = _push(c, x, y, one, sums)
            d, sums = _push(d, x, y, one, sums)
            store(pushes, j, sums[0])
            store(pushes, m + j, sums[1])
            z = sums[2]
        x, y = load(planes, diagonal), load(planes, m + diagonal)
        sums = load(pushes, diagonal), load(pushes, m + diagonal), z
        before = LANES - i % LANES
        a, sums = _push(a, x, y, load(_ONES_THEN_ZEROS, before), sums)
        b, sums = _push(b, x, y, load(_ONES_THEN_ZEROS, before - 1), sums)
        c, sums = _push(c, x, y, load(_ONES_THEN_ZEROS, before - 2), sums)
        d, sums = _push(d, x, y, load(_ONES_THEN_ZEROS, before - 3), sums)
        store(pushes, diagonal, sums[0])
        store(pushes, m + diagonal, sums[1])
        weight_sum += total(sums[2])
        for offset, row in enumerate((a, b, c, d)):
            pushes[i + offset] -= total(row[2])
            pushes[m + i + offset] -= total(row[3])
    return 2 * weight_sum


@kernel
def attract(
    state: _Array, begin: int, end: int, starts: _Array, columns: _Array, weights: _Array, pulls: _Array
) -> None:
    """Writes sum_j weight_ij w_ij (y_i - y_j) to `pulls` for rows begin..end."""
    pairs = state[PAIRS]
    m = len(pairs) // 2
    zero, one = splat_eight(0), splat_eight(1)
    for i in range(begin, end):
        x, y, pull_x, pull_y = splat_eight(pairs[2 * i]), splat_eight(pairs[2 * i + 1]), zero, zero
        edge, last = starts[i], starts[i + 1]
        while edge < last:
            others = gather_eight(pairs, columns, edge)
            dx, dy = x - others[0], y - others[1]
            w = load_eight(weights, edge) / multiply_add(dx, dx, multiply_add(dy, dy, one))
            pull_x, pull_y = multiply_add(w, dx, pull_x), multiply_add(w, dy, pull_y)
            edge += 8
        pulls[i], pulls[m + i] = total(pull_x), total(pull_y)


@kernel
def move(
    state: _Array, n: int, pushes: _Array, shares: _Array, pulls: _Array, rule: tuple[float, float, float]
) -> None:
    """One step for every point, from the `pushes` and `shares` of Z of each block of rows."""
    exaggeration, momentum, rate = _f32(rule[0]), _f32(rule[1]), _f32(rule[2])
    pairs, planes, push = state[PAIRS], state[PLANES], pushes[0]
    m = len(planes) // 2
    for block in range(1, len(pushes)):
        for j in range(0, 2 * m, LANES):
            store(push, j, load(push, j) + load(pushes[block], j))
    pull_scale, push_scale = _f32(2 * exaggeration / n), _f32(4 / shares.sum())
    for first in (0, m):
        y, velocity, gains = planes[first:], state[VELOCITY, first:], state[GAINS, first:]
        pulled, pushed = pulls[first:], push[first:]
        for i in range(n):
            g = pull_scale * pulled[i] + push_scale * pushed[i]
            gain = gains[i] + _f32(GAIN_RISE) if velocity[i] * g < 0 else gains[i] * _f32(GAIN_FALL)
            gains[i] = max(gain, _f32(LEAST_GAIN))
            velocity[i] = momentum * velocity[i] - rate * gains[i] * g
            y[i] += velocity[i]
    for i in range(n):
        pairs[2 * i], pairs[2 * i + 1] = planes[i], planes[m + i]


@kernel
def run_steps(
    state: _Array,
    blocks: _Array,
    graph: tuple[_Array, _Array, _Array],
    scratch: tuple[_Array, _Array, _Array],
    rule: tuple[float, float, float],
    steps: int,
) -> None:
    n = blocks[-1]
    pushes, shares, pulls = scratch
    for _ in range(steps):
        for block in range(len(shares)):
            shares[block] = repel(state, blocks[block], blocks[block + 1], pushes[block])
        attract(state, 0, n, graph[0], graph[1], graph[2], pulls)
        move(state, n, pushes, shares, pulls, rule)
