"""Exact products of bytes on a CPU that has no instruction for them: as 16-bit integers, sixteen at a time.

Two dimensions of a point multiply the same two of sixteen queries at once. Where a group of points is black in both, as
digits mostly are, those dimensions are skipped.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from csg_torch.runtime.batching import slices
from csg_torch.runtime.compiling import inlined, kernel
from csg_torch.runtime.threads import in_threads

_GROUP, _PANEL = 4, 16  # Points and queries whose sums and operands fit in AVX2's registers
_BLOCK_BYTES = 192 << 10  # Of widened points, which stay in the cache while every query meets them
_POINTS_A_TASK = 32 * _GROUP
_BYTES_A_TASK = 1 << 20
_STRETCH = 64  # Bytes of a single product that are taken at once
_BLACK = -128

_INT32 = ir.IntType(32)
_WORDS, _PRODUCTS, _SUMS = ir.VectorType(ir.IntType(16), 16), ir.VectorType(_INT32, 16), ir.VectorType(_INT32, 8)
_at = np.uint64  # Numba checks a signed index for being negative.


def byte_products(a: Tensor, b: Tensor) -> Tensor:
    """int8 [B,Q,D], [B,N,D] -> int32 [B,Q,N]."""
    count, queries, dimensions = a.shape
    pairs = -(-dimensions // 2)
    asked = np.zeros((count, queries + -queries % _PANEL, 2 * pairs), np.int16)
    asked[:, :queries, :dimensions] = a.numpy()
    panels = np.ascontiguousarray(asked.view(np.int32).reshape(count, -1, _PANEL, pairs).swapaxes(2, 3))
    offsets = asked.sum(2, dtype=np.int32) * _BLACK
    points, products = b.contiguous().numpy(), np.empty((*asked.shape[:2], b.shape[1]), np.int32)
    groups = int(np.clip(_BLOCK_BYTES // (4 * pairs * _GROUP), 1, _POINTS_A_TASK // _GROUP))

    def multiply(task: tuple[int, slice]) -> None:
        problem, part = task
        lit = np.empty(part.stop - part.start, np.int32)
        _count_lit(points[task], lit)
        order = lit.argsort().astype(_at) + _at(part.start)  # Dark points then share their groups.
        block = np.zeros((groups * _GROUP, 2 * pairs), np.int16)
        scratch = block, block.view(np.int32), np.empty((groups, pairs + 1), np.uint32)
        sums = np.empty((_GROUP, _PANEL), np.int32)
        _multiply(panels[problem], offsets[problem], points[problem], order, scratch, sums, products[problem])

    in_threads(multiply, ((at, part) for at in range(count) for part in slices(b.shape[1], 1, _POINTS_A_TASK)))
    return torch.from_numpy(products[:, :queries])


def byte_norms(rows: Tensor) -> Tensor:
    """int8 [N,D] -> float64 [N], squared."""
    points, norms = rows.contiguous().numpy(), np.empty(len(rows))
    in_threads(lambda part: _square(points[part], norms[part]), slices(len(rows), rows.shape[1], _BYTES_A_TASK))
    return torch.from_numpy(norms)


@inlined
def dot(a: np.ndarray, b: np.ndarray) -> Any:
    whole = len(a) - len(a) % _STRETCH
    total = np.int64(_dot_of_stretches(a, b, whole))
    for dimension in range(_at(whole), _at(len(a))):
        total += a[dimension] * b[dimension]
    return total


@kernel
def _square(points: np.ndarray, norms: np.ndarray) -> None:
    for j in range(len(points)):
        norms[j] = dot(points[j], points[j])


@kernel
def _count_lit(points: np.ndarray, lit: np.ndarray) -> None:
    for j in range(len(points)):
        point, count = points[j], np.int32(0)
        for dimension in range(len(point)):
            count = np.int32(count + np.int32(point[dimension] != _BLACK))
        lit[j] = count


@kernel
def _multiply(
    panels: np.ndarray,
    offsets: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """Fills the columns of `products` that `order` names. `offsets` make up for taking black as 0."""
    block, paired, lit = scratch
    for begin in range(0, len(order), len(block)):
        chosen = order[begin : begin + len(block)]
        for j in range(len(chosen)):
            narrow, wide = points[chosen[j]], block[j]
            for dimension in range(len(narrow)):
                wide[dimension] = narrow[dimension] - _BLACK
        for j in range(0, len(chosen), _GROUP):
            _list_lit(paired[j:], lit[j // _GROUP])
        for panel in range(len(panels)):
            rows, added = products[panel * _PANEL :], offsets[panel * _PANEL :]
            for j in range(0, len(chosen), _GROUP):
                listed = lit[j // _GROUP]
                _tile(panels[panel], paired[j:], listed, listed[-1], sums)
                for member in range(min(_GROUP, len(chosen) - j)):
                    column = chosen[_at(j + member)]
                    for row in range(_PANEL):
                        rows[row, column] = sums[member, row] + added[row]


@inlined
def _list_lit(group: np.ndarray, listed: np.ndarray) -> None:
    """The pairs of dimensions in which any of the group is not black, and in the last place their number."""
    count = _at(0)
    for pair in range(group.shape[1]):
        listed[pair] = group[0, pair] | group[1, pair] | group[2, pair] | group[3, pair]
    for pair in range(group.shape[1]):
        is_lit = listed[pair] != 0
        listed[count] = pair
        count += _at(is_lit)
    listed[-1] = count


@intrinsic
def _tile(_: Any, panel: Any, group: Any, listed: Any, count: Any, sums: Any) -> tuple[Any, Callable[..., Any]]:
    """Writes the products of a panel [pairs,_PANEL] and a group's rows [pairs], over the first `count` listed pairs."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        queries, points, pairs, out = (
            context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 1, 2, 4)
        )
        index, width = args[3].type, builder.extract_value(points.shape, 1)
        totals = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(_GROUP * _PANEL // 8)]

        def vector_at(array: Any, at: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [at]), _SUMS.as_pointer())

        def widened(vector: Any) -> Any:
            return builder.sext(builder.bitcast(vector, _WORDS), _PRODUCTS)

        def repeated(at: Any) -> Any:
            vector = builder.insert_element(_SUMS(None), builder.load(builder.gep(points.data, [at])), _INT32(0))
            return builder.shuffle_vector(vector, vector, _SUMS(None))

        with cgutils.for_range(builder, args[3]) as loop:
            pair = builder.zext(builder.load(builder.gep(pairs.data, [loop.index])), index)
            starts = (builder.add(builder.mul(pair, index(_PANEL)), index(at)) for at in range(0, _PANEL, 8))
            columns = [widened(builder.load(vector_at(queries, start), align=4)) for start in starts]
            rows = (widened(repeated(builder.add(builder.mul(width, index(row)), pair))) for row in range(_GROUP))
            for total, product in zip(totals, (builder.mul(r, c) for r in rows for c in columns), strict=True):
                _accumulate(builder, total, product)
        for at, total in enumerate(totals):
            builder.store(builder.load(total), vector_at(out, index(8 * at)), align=4)

    return types.void(panel, group, listed, types.intp, sums), build


@intrinsic
def _dot_of_stretches(_: Any, a: Any, b: Any, count: Any) -> tuple[Any, Callable[..., Any]]:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = [context.make_array(signature.args[at])(context, builder, args[at]).data for at in (0, 1)]
        index, narrow = args[2].type, ir.VectorType(ir.IntType(8), 16).as_pointer()
        total = cgutils.alloca_once_value(builder, _SUMS(None))
        with cgutils.for_range_slice(builder, index(0), args[2], index(_STRETCH)) as (begin, _):
            for at in (builder.add(begin, index(offset)) for offset in range(0, _STRETCH, 16)):
                loaded = (builder.load(builder.bitcast(builder.gep(start, [at]), narrow), align=1) for start in starts)
                _accumulate(builder, total, builder.mul(*(builder.sext(vector, _PRODUCTS) for vector in loaded)))
        reduce = ir.FunctionType(_INT32, [_SUMS]), "llvm.vector.reduce.add.v8i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, *reduce), [builder.load(total)])

    return types.int32(a, b, types.intp), build


def _accumulate(builder: Any, total: Any, product: Any) -> None:
    # LLVM makes one instruction of a product whose neighbouring lanes are added.
    even, odd = (builder.shuffle_vector(product, product, _SUMS([*range(n, 16, 2)])) for n in (0, 1))
    builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
