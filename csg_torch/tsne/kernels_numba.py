"""The CPU's kernels. They are serial and release the GIL; `descent_numba` spreads them over threads."""

from typing import Any, NamedTuple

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


class Problem(NamedTuple):
    """M is n rounded up to whole vectors, and the padding is FAR away."""

    n: int
    state: _Array  # [4,2*M]: the layout as (x, y) pairs; the same as a row of x and one of y; its velocity; its gains
    pushes: _Array  # [2*M], minus the repulsion
    pulls: _Array  # [2*M]
    starts: _Array  # These three are a `Graph`'s, from the problem's first row on.
    columns: _Array
    weights: _Array
    rule: tuple[float, float, float]  # Exaggeration, momentum, learning rate


@inlined
def weigh(point: Any, x: Any, y: Any, keep: Any) -> Any:
    """The offsets of `point` from (x, y) in each lane, and their weights times `keep`."""
    dx, dy = point[0] - x, point[1] - y
    return dx, dy, keep / multiply_add(dx, dx, multiply_add(dy, dy, splat(_f32(1))))


@inlined
def _push(weighed: Any, force: Any, columns: Any) -> Any:
    """Adds to the point's force, and to the others' reaction and the sum of weights, which `columns` holds."""
    dx, dy, w = weighed
    ww = w * w
    along = ww * dx  # One axis by plain sums, which have units of their own beside those that multiply
    force = force[0] + along, multiply_add(ww, dy, force[1])
    return force, (columns[0] + along, multiply_add(ww, dy, columns[1]), columns[2] + w)


@inlined
def _push_two(planes: _Array, pushes: _Array, j: int, points: Any, keep: Any, sums: Any) -> Any:
    """Two points against the vector at j. `sums` are their forces and the sum of weights."""
    m = len(planes) // 2
    x, y = load(planes, j), load(planes, m + j)
    first, second = weigh(points[0], x, y, keep[0]), weigh(points[1], x, y, keep[1])
    a, columns = _push(first, sums[0], (load(pushes, j), load(pushes, m + j), sums[2]))
    b, columns = _push(second, sums[1], columns)
    store(pushes, j, columns[0])
    store(pushes, m + j, columns[1])
    return a, b, columns[2]


@kernel
def repel(problem: Problem) -> float:
    """Exactly, from the pairs (i, j < i): writes the pushes and returns Z."""
    planes, pushes = problem.state[PLANES], problem.pushes
    m = len(planes) // 2
    pushes[:] = 0
    zero, one = splat(_f32(0)), splat(_f32(1))
    weight_sum = 0.0
    # Two rows at a time share each load and store of the columns. More would not fit in AVX2's registers.
    for i in range(0, problem.n, 2):
        points = (splat(planes[i]), splat(planes[m + i])), (splat(planes[i + 1]), splat(planes[m + i + 1]))
        sums = (zero, zero), (zero, zero), zero
        diagonal, before = i - i % LANES, LANES - i % LANES
        for j in range(0, diagonal, LANES):
            sums = _push_two(planes, pushes, j, points, (one, one), sums)
        keep = load(_ONES_THEN_ZEROS, before), load(_ONES_THEN_ZEROS, before - 1)
        a, b, z = _push_two(planes, pushes, diagonal, points, keep, sums)
        weight_sum += total(z)
        for offset, force in enumerate((a, b)):
            pushes[i + offset] -= total(force[0])
            pushes[m + i + offset] -= total(force[1])
    return 2 * weight_sum


@kernel
def attract(problem: Problem, begin: int, end: int) -> None:
    """Writes the pulls, sum_j weight_ij w_ij (y_i - y_j), of rows begin..end."""
    _, state, _, pulls, starts, columns, weights, _ = problem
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
def move(problem: Problem, z: float) -> None:
    n, state, pushes, pulls, _, _, _, rule = problem
    exaggeration, momentum, rate = _f32(rule[0]), _f32(rule[1]), _f32(rule[2])
    pairs, planes = state[PAIRS], state[PLANES]
    m = len(planes) // 2
    pull_scale, push_scale = _f32(2 * exaggeration / n), _f32(4 / z)
    for first in (0, m):
        y, velocity, gains = planes[first:], state[VELOCITY, first:], state[GAINS, first:]
        pulled, pushed = pulls[first:], pushes[first:]
        for i in range(n):
            g = pull_scale * pulled[i] + push_scale * pushed[i]
            gain = gains[i] + _f32(GAIN_RISE) if velocity[i] * g < 0 else gains[i] * _f32(GAIN_FALL)
            gains[i] = max(gain, _f32(LEAST_GAIN))
            velocity[i] = momentum * velocity[i] - rate * gains[i] * g
            y[i] += velocity[i]
    for i in range(n):
        pairs[2 * i], pairs[2 * i + 1] = planes[i], planes[m + i]


@kernel
def run_exactly(problem: Problem, steps: int) -> None:
    for _ in range(steps):
        z = repel(problem)
        attract(problem, np.int64(0), problem.n)  # A literal would compile it again.
        move(problem, z)
