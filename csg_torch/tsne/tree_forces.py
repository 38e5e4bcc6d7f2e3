"""Barnes and Hut's repulsion, a tile of points at a time, with each distant node expanded to its second moments.

One walk of the tree serves a band of LANES tiles, each in a lane. It lists nodes with a bit for each tile that takes
them, and has no branch that depends on the layout.
"""

from typing import Any, NamedTuple

import numpy as np

from csg_torch.runtime.compiling import inlined, kernel
from csg_torch.runtime.lanes import LANES, clamped, lanes_above, load, multiply_add, splat, store
from csg_torch.tsne.kernels_numba import weigh
from csg_torch.tsne.tree import BEGIN, END, MASS, REACH, RIGHT, TILE, XX, XY, YY, Tree, X, Y, bounds

BAND = LANES * TILE
SHARE_UNIT = 2.0**24  # Shares of Z are integers, whose sum is the same in any order.

_f32, _at = np.float32, np.uint64
_NODE_SHIFT = _at(16)  # An entry of a list is a node, and then its tiles' bits.


class Walk(NamedTuple):
    """One thread's scratch."""

    lists: tuple[np.ndarray, ...]  # [T+2] uint64: nodes to visit, distant nodes, near leaves, and those of one tile
    boxes: np.ndarray  # [4,LANES]: the tiles' left, right, bottom and top
    sums: np.ndarray  # [3,TILE]


def empty_walk(tree: Tree) -> Walk:
    lists = tuple(np.zeros((4, len(tree.nodes) + 2), _at))
    return Walk(lists, np.zeros((4, LANES), _f32), np.zeros((3, TILE), _f32))


@kernel
def repel(tree: Tree, walk: Walk, first: int, stride: int, pushes: np.ndarray, shares: np.ndarray) -> None:
    """For every `stride`-th band: writes minus its points' repulsion to `pushes`, and its share of Z to `shares`."""
    n, m = len(tree.order), len(pushes) // 2
    for band in range(first, len(shares), stride):
        tiles = min(LANES, (tree.points.shape[1] - band * BAND) // TILE)
        counts = _walk(tree, walk, band * BAND, tiles)
        share = 0.0
        for tile in range(tiles):
            begin = band * BAND + tile * TILE
            _push_tile(tree, walk, counts, tile, begin)
            for lane in range(min(TILE, n - begin)):
                point = _at(tree.order[_at(begin + lane)])
                pushes[point], pushes[_at(m) + point] = -walk.sums[0, lane], -walk.sums[1, lane]
                share += walk.sums[2, lane] - 1.0  # Less the point's weight on itself
        shares[band] = share * SHARE_UNIT


@inlined
def _walk(tree: Tree, walk: Walk, begin: int, tiles: int) -> Any:
    """Lists the distant nodes and the near leaves, and returns their numbers."""
    boxes, (queue, distant, near, _) = walk.boxes, walk.lists
    for tile in range(tiles):
        at = begin + tile * TILE
        boxes[0, tile], boxes[1, tile] = bounds(tree.points[0], at, at + TILE)
        boxes[2, tile], boxes[3, tile] = bounds(tree.points[1], at, at + TILE)
    left, right, bottom, top = load(boxes, 0), load(boxes, LANES), load(boxes, 2 * LANES), load(boxes, 3 * LANES)
    queue[0] = (1 << tiles) - 1
    visited, queued, distant_count, near_count = _at(0), _at(1), _at(0), _at(0)
    while visited < queued:
        entry = queue[visited]
        node = entry >> _NODE_SHIFT
        named = node << _NODE_SHIFT
        x, y, child = splat(tree.moments[node, X]), splat(tree.moments[node, Y]), _at(tree.nodes[node, RIGHT])
        dx, dy = x - clamped(x, left, right), y - clamped(y, bottom, top)
        taken = lanes_above(multiply_add(dx, dx, dy * dy), splat(tree.moments[node, REACH])) & entry
        rest = entry - named - taken
        distant[distant_count], near[near_count] = named | taken, named | rest
        queue[queued], queue[queued + _at(1)] = (node + _at(1)) << _NODE_SHIFT | rest, child << _NODE_SHIFT | rest
        distant_count += _at(taken != 0)
        near_count += _at((rest != 0) & (child == 0))
        queued += _at(2) * _at((rest != 0) & (child != 0))
        visited += _at(1)
    return distant_count, near_count


@inlined
def _choose(tile: int, entries: np.ndarray, chosen: np.ndarray) -> Any:
    """Copies out the nodes that the tile takes, and returns their number."""
    count = _at(0)
    for entry in entries:
        chosen[count] = entry >> _NODE_SHIFT
        count += entry >> _at(tile) & _at(1)
    return count


@inlined
def _push_tile(tree: Tree, walk: Walk, counts: Any, tile: int, begin: int) -> None:
    xs, ys, (_, distant, near, chosen) = tree.points[0], tree.points[1], walk.lists
    a, b = (load(xs, begin), load(ys, begin)), (load(xs, begin + LANES), load(ys, begin + LANES))
    zero = splat(_f32(0))
    on_a = on_b = zero, zero, zero
    for node in chosen[: _choose(tile, distant[: counts[0]], chosen)]:
        on_a, on_b = _plus_node(on_a, a, tree.moments[node]), _plus_node(on_b, b, tree.moments[node])
    for node in chosen[: _choose(tile, near[: counts[1]], chosen)]:
        for place in range(_at(tree.nodes[node, BEGIN]), _at(tree.nodes[node, END])):
            on_a, on_b = _plus_point(on_a, a, xs[place], ys[place]), _plus_point(on_b, b, xs[place], ys[place])
    for row in range(3):
        store(walk.sums, row * TILE, on_a[row])
        store(walk.sums, row * TILE + LANES, on_b[row])


@inlined
def _plus_point(sums: Any, points: Any, x: float, y: float) -> Any:
    dx, dy, w = weigh(points, splat(x), splat(y), splat(_f32(1)))
    return multiply_add(w * w, dx, sums[0]), multiply_add(w * w, dy, sums[1]), sums[2] + w


@inlined
def _plus_node(sums: Any, points: Any, node: np.ndarray) -> Any:
    """With Q the second moments, the weights sum to m w - tr(Q) w² + 4 d·Qd w³, and push by -½ of its gradient."""
    dx, dy, w = weigh(points, splat(node[X]), splat(node[Y]), splat(_f32(1)))
    xx, xy, yy = splat(node[XX]), splat(node[XY]), splat(node[YY])
    qx, qy = multiply_add(xx, dx, xy * dy), multiply_add(xy, dx, yy * dy)
    four_w, ww = splat(_f32(4)) * w, w * w
    bulge = multiply_add(qx, dx, qy * dy) * four_w
    excess = bulge - (xx + yy)
    mass = multiply_add(excess, w, splat(node[MASS]))
    outward, sideways = multiply_add(excess + bulge, w, mass) * ww, four_w * ww
    return (
        multiply_add(outward, dx, sums[0]) - sideways * qx,
        multiply_add(outward, dy, sums[1]) - sideways * qy,
        multiply_add(mass, w, sums[2]),
    )
