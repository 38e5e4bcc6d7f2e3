"""Sixteen float32 lanes as a Numba type.

Numba's own vectoriser keeps to short vectors and leaves a scalar tail on every row. These are plain LLVM vectors, which
it lowers to AVX-512, AVX2 or NEON as the processor allows. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT32 = ir.IntType(32)
_Built = tuple[Any, Callable[..., Any]]


class _LanesType(types.Type):
    pass


_lanes = _LanesType("float32x16")
register_model(_LanesType)(lambda manager, front: models.PrimitiveModel(manager, front, _FLOATS))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for position, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT32(position))
    return vector


@intrinsic
def splat(_: Any, value: Any) -> _Built:
    return _lanes(types.float32), lambda context, builder, signature, args: _pack(builder, [args[0]] * LANES)


@intrinsic
def load(_: Any, array: Any, index: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], _FLOATS), align=4)

    return _lanes(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], _FLOATS), align=4)

    return types.void(array, types.intp, _lanes), build


@intrinsic
def load_doubled(_: Any, array: Any, index: Any) -> _Built:
    """Eight values as a a b b c c ..., to weigh eight (x, y) pairs."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = ir.VectorType(ir.FloatType(), LANES // 2)
        values = builder.load(_address(context, builder, array, args[0], args[1], half), align=4)
        return _shuffle(builder, values, [lane // 2 for lane in range(LANES)])

    return _lanes(array, types.intp), build


@intrinsic
def gather_pairs(_: Any, pairs: Any, columns: Any, index: Any) -> _Built:
    """The (x, y) of eight points, columns[index:index + 8]. Eight 64-bit loads beat two hardware gathers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        points = _address(context, builder, pairs, args[0], _INT32(0), ir.DoubleType())
        first = _address(context, builder, columns, args[1], args[2], _INT32)
        chosen = [builder.load(builder.gep(first, [_INT32(lane)])) for lane in range(LANES // 2)]
        loaded = [builder.load(builder.gep(points, [builder.zext(j, ir.IntType(64))]), align=4) for j in chosen]
        return builder.bitcast(_pack(builder, loaded), _FLOATS)

    return _lanes(pairs, columns, types.intp), build


@intrinsic
def splat_pair(_: Any, x: Any, y: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pack(builder, list(args) * (LANES // 2))

    return _lanes(types.float32, types.float32), build


@intrinsic
def swap_pairs(_: Any, value: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], [lane ^ 1 for lane in range(LANES)])

    return _lanes(_lanes), build


@intrinsic
def pair_sums(_: Any, value: Any) -> _Built:
    """The sums of the even and of the odd lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while (half := vector.type.count // 2) > 1:
            low, high = (_shuffle(builder, vector, list(range(start, start + half))) for start in (0, half))
            vector = builder.fadd(low, high)
        return cgutils.pack_array(builder, [builder.extract_element(vector, _INT32(lane)) for lane in (0, 1)])

    return types.UniTuple(types.float32, 2)(_lanes), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32"), args)

    return _lanes(_lanes, _lanes, _lanes), build


def _define(operation: Callable[..., Any], instruction: str, flags: tuple[str, ...] = ()) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> _Built:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=flags)

        return _lanes(_lanes, _lanes), build

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv", ("arcp", "ninf", "contract"))
