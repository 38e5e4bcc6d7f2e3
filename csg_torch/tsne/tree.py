"""A k-d tree over one layout on the CPU, with the moments of each node's points.

Its shape depends on the number of points alone, and `order` says which point is in which place. Moments and radii are
taken anew at every step, so an order that has gone stale costs time and no accuracy.
"""

from typing import NamedTuple

import numpy as np

from csg_torch.runtime.compiling import inlined, kernel
from csg_torch.runtime.lanes import LANES

TILE = 2 * LANES  # Points that are pushed together. Every tile is a node.
BEGIN, END, RIGHT = range(3)
X, Y, MASS, XX, XY, YY, RADIUS, REACH = range(8)

_LEAF = 8
# A node counts as one body where its size is under this share of its distance. The error is then below scikit-learn's.
_OPENING = 0.5
_SOFTENING = 0.2  # The kernel is flat within a distance of about 1, so a small node is one body even from inside.

_f32, _at = np.float32, np.uint64  # Numba checks a signed index for being negative.


class Tree(NamedTuple):
    nodes: np.ndarray  # [T,3] int32: a range of places, and the right child or 0. The left child is the next node.
    moments: np.ndarray  # [T,8] float32. REACH is the squared distance beyond which the node is one body.
    order: np.ndarray  # [n] int32
    points: np.ndarray  # [2,M] float32, in that order, with the last repeated to fill its tile


def empty_tree(n: int) -> Tree:
    nodes: list[list[int]] = []

    def add(begin: int, end: int) -> None:
        nodes.append(node := [begin, end, 0])
        if end - begin > _LEAF:
            unit = TILE if end - begin > TILE else _LEAF
            middle = begin + (-(-(end - begin) // unit) + 1) // 2 * unit
            add(begin, middle)
            node[RIGHT] = len(nodes)
            add(middle, end)

    add(0, n)
    moments, points = np.zeros((len(nodes), 8), _f32), np.zeros((2, n + -n % TILE), _f32)
    return Tree(np.array(nodes, np.int32), moments, np.arange(n, dtype=np.int32), points)


@kernel
def refresh(tree: Tree, pairs: np.ndarray, reorder: bool) -> None:
    """Takes in the layout, as (x, y) pairs."""
    nodes, moments, order, points = tree
    for place in range(len(order)):
        at = _at(2 * order[place])
        points[0, place], points[1, place] = pairs[at], pairs[at + _at(1)]
    if reorder:
        for node in range(len(nodes)):
            if nodes[node, RIGHT]:
                _split(points, order, nodes[node, BEGIN], nodes[node + 1, END], nodes[node, END])
    for place in range(len(order), points.shape[1]):
        points[0, place], points[1, place] = points[0, place - 1], points[1, place - 1]
    for node in range(len(nodes) - 1, -1, -1):
        own, right = moments[node], nodes[node, RIGHT]
        if right:
            _merge(moments[node + 1], moments[right], own)
        else:
            _measure(points, nodes[node, BEGIN], nodes[node, END], own)
        size = own[RADIUS] ** 2 / _f32(2) + (own[XX] + own[YY]) / own[MASS]
        own[REACH] = size / _f32(_OPENING**2) - _f32(_SOFTENING)


@inlined
def bounds(values: np.ndarray, begin: int, end: int) -> tuple[float, float]:
    low = high = values[_at(begin)]
    for place in range(_at(begin), _at(end)):
        low, high = min(low, values[place]), max(high, values[place])
    return low, high


@inlined
def _split(points: np.ndarray, order: np.ndarray, begin: int, middle: int, end: int) -> None:
    """Hoare's selection along the longer side. Its pivot is the last split's, which is seldom far out."""
    (left, right), (bottom, top) = bounds(points[0], begin, end), bounds(points[1], begin, end)
    axis = int(top - bottom > right - left)
    keys, others = points[axis], points[1 - axis]
    low, high = np.int64(begin), np.int64(end - 1)
    while low < high:
        pivot, i, j = keys[middle], low, high
        while i <= j:
            while keys[_at(i)] < pivot:
                i += 1
            while keys[_at(j)] > pivot:
                j -= 1
            if i <= j:
                a, b = _at(i), _at(j)
                keys[a], keys[b], others[a], others[b] = keys[b], keys[a], others[b], others[a]
                order[a], order[b] = order[b], order[a]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high


@inlined
def _measure(points: np.ndarray, begin: int, end: int, own: np.ndarray) -> None:
    x = y = xx = xy = yy = furthest = _f32(0)
    mass = _f32(end - begin)
    for place in range(_at(begin), _at(end)):
        x, y = x + points[0, place], y + points[1, place]
    x, y = x / mass, y / mass
    for place in range(_at(begin), _at(end)):
        dx, dy = points[0, place] - x, points[1, place] - y
        xx, xy, yy, furthest = xx + dx * dx, xy + dx * dy, yy + dy * dy, max(furthest, dx * dx + dy * dy)
    own[X], own[Y], own[MASS], own[XX], own[XY], own[YY], own[RADIUS] = x, y, mass, xx, xy, yy, np.sqrt(furthest)


@inlined
def _merge(a: np.ndarray, b: np.ndarray, own: np.ndarray) -> None:
    dx, dy, mass = b[X] - a[X], b[Y] - a[Y], a[MASS] + b[MASS]
    share, apart = b[MASS] / mass, np.sqrt(dx * dx + dy * dy)
    reduced = a[MASS] * share
    own[X], own[Y], own[MASS] = a[X] + share * dx, a[Y] + share * dy, mass
    own[XX] = a[XX] + b[XX] + reduced * dx * dx
    own[XY] = a[XY] + b[XY] + reduced * dx * dy
    own[YY] = a[YY] + b[YY] + reduced * dy * dy
    own[RADIUS] = max(a[RADIUS] + share * apart, b[RADIUS] + (apart - share * apart))
