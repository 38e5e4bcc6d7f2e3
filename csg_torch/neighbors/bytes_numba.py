"""Exact products of bytes on a CPU that has no instruction for them: as 16-bit integers, sixteen at a time."""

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
from csg_torch.runtime.compiling import kernel
from csg_torch.runtime.threads import in_threads

_LANES = 16
_ROWS, _COLUMNS = 4, 2  # Their sums and operands fit in AVX2's registers.
_BLOCK_BYTES = 192 << 10  # Of widened points, which stay in the cache while every query meets them
_POINTS_A_TASK = 512

_INT32 = ir.IntType(32)
_WORDS, _PRODUCTS = ir.VectorType(ir.IntType(16), _LANES), ir.VectorType(_INT32, _LANES)
_SUMS = ir.VectorType(_INT32, _LANES // 2)


def byte_products(a: Tensor, b: Tensor) -> Tensor:
    """int8 [B,Q,D], [B,N,D] -> int32 [B,Q,N]."""
    count, queries, dimensions = a.shape
    width = dimensions + -dimensions % _LANES
    asked = np.zeros((count, queries + -queries % _ROWS, width), np.int16)
    asked[:, :queries, :dimensions] = a.numpy()
    points, products = b.contiguous().numpy(), np.empty((count, queries, b.shape[1]), np.int32)
    block_rows = _COLUMNS * int(np.clip(_BLOCK_BYTES // (2 * width * _COLUMNS), 1, _POINTS_A_TASK // _COLUMNS))

    def multiply(task: tuple[int, slice]) -> None:
        problem, part = task
        _multiply(asked[problem], points[task], np.zeros((block_rows, width), np.int16), products[problem], part.start)

    in_threads(multiply, ((at, part) for at in range(count) for part in slices(b.shape[1], 1, _POINTS_A_TASK)))
    return torch.from_numpy(products)


@kernel
def _multiply(asked: np.ndarray, points: np.ndarray, block: np.ndarray, products: np.ndarray, first: int) -> None:
    """Fills the columns of `products` from `first` on. `asked` and the scratch `block` are padded with zeros."""
    for begin in range(0, len(points), len(block)):
        size = min(len(block), len(points) - begin)
        for j in range(size):
            narrow, wide = points[begin + j], block[j]
            for dimension in range(len(narrow)):
                wide[dimension] = narrow[dimension]
        for i in range(0, len(products), _ROWS):
            for j in range(0, size, _COLUMNS):
                sums = _tile(asked[i], block[j], block.shape[1])
                for row in range(min(_ROWS, len(products) - i)):
                    for column in range(min(_COLUMNS, size - j)):
                        products[i + row, first + begin + j + column] = sums[row * _COLUMNS + column]


@intrinsic
def _tile(_: Any, asked: Any, points: Any, width: Any) -> tuple[Any, Callable[..., Any]]:
    """The products of the rows that follow on from one query and one point, in row-major order."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = [context.make_array(kind)(context, builder, args[at]).data for at, kind in enumerate((asked, points))]
        index = args[2].type
        totals = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(_ROWS * _COLUMNS)]

        def loaded(start: Any, row: int, dimension: Any) -> Any:
            address = builder.gep(start, [builder.add(builder.mul(args[2], index(row)), dimension)])
            return builder.sext(builder.load(builder.bitcast(address, _WORDS.as_pointer()), align=2), _PRODUCTS)

        with cgutils.for_range_slice(builder, index(0), args[2], index(_LANES)) as (dimension, _):
            rows = [loaded(starts[0], row, dimension) for row in range(_ROWS)]
            columns = [loaded(starts[1], column, dimension) for column in range(_COLUMNS)]
            for total, product in zip(totals, [builder.mul(r, c) for r in rows for c in columns], strict=True):
                # LLVM makes one instruction of a product whose neighbouring lanes are added.
                even, odd = (builder.shuffle_vector(product, product, _SUMS([*range(n, _LANES, 2)])) for n in (0, 1))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        reduce = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_INT32, [_SUMS]), f"llvm.vector.reduce.add.v{_SUMS.count}i32"
        )
        return cgutils.pack_array(builder, [builder.call(reduce, [builder.load(total)]) for total in totals])

    return types.UniTuple(types.int32, _ROWS * _COLUMNS)(asked, points, types.intp), build
