"""Vectors of 64 bytes as Numba types: 16 float32, 8 float64 or 8 int64.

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

LANES = 16  # Of float32

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_Built = tuple[Any, Callable[..., Any]]


class _Vector(types.Type):
    def __init__(self, element: Any, lowered: Any) -> None:
        self.lowered = ir.VectorType(lowered, 512 // element.bitwidth)
        super().__init__(f"{element}x{self.lowered.count}")


register_model(_Vector)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.lowered))
_VECTOR_OF = {
    element: _Vector(element, lowered)
    for element, lowered in ((types.float32, ir.FloatType()), (types.float64, ir.DoubleType()), (types.int64, _INT64))
}
_FLOATS, _INTEGERS = _VECTOR_OF[types.float32], _VECTOR_OF[types.int64]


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


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _count(builder: Any, mask: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _INT64))


@intrinsic
def splat(_: Any, value: Any) -> _Built:
    vector = _VECTOR_OF[types.unliteral(value)]
    return vector(value), lambda context, builder, signature, args: _pack(builder, [args[0]] * vector.lowered.count)


@intrinsic
def load(_: Any, array: Any, index: Any) -> _Built:
    """`index` counts elements from the start of a contiguous array, whatever its shape."""
    vector = _VECTOR_OF[array.dtype]

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], vector.lowered), align=4)

    return vector(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], value.lowered), align=4)

    return types.void(array, types.intp, _VECTOR_OF[array.dtype]), build


@intrinsic
def load_doubled(_: Any, array: Any, index: Any) -> _Built:
    """Eight float32 as a a b b c c ..., to weigh eight (x, y) pairs."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = ir.VectorType(ir.FloatType(), LANES // 2)
        values = builder.load(_address(context, builder, array, args[0], args[1], half), align=4)
        return _shuffle(builder, values, [lane // 2 for lane in range(LANES)])

    return _FLOATS(array, types.intp), build


@intrinsic
def gather_pairs(_: Any, pairs: Any, columns: Any, index: Any) -> _Built:
    """The (x, y) of eight points, columns[index:index + 8]. Eight 64-bit loads beat two hardware gathers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        points = _address(context, builder, pairs, args[0], _INT32(0), ir.DoubleType())
        first = _address(context, builder, columns, args[1], args[2], _INT32)
        chosen = [builder.load(builder.gep(first, [_INT32(lane)])) for lane in range(LANES // 2)]
        loaded = [builder.load(builder.gep(points, [builder.zext(j, _INT64)]), align=4) for j in chosen]
        return builder.bitcast(_pack(builder, loaded), _FLOATS.lowered)

    return _FLOATS(pairs, columns, types.intp), build


@intrinsic
def splat_pair(_: Any, x: Any, y: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _pack(builder, list(args) * (LANES // 2))

    return _FLOATS(types.float32, types.float32), build


@intrinsic
def swap_pairs(_: Any, value: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], [lane ^ 1 for lane in range(LANES)])

    return _FLOATS(_FLOATS), build


@intrinsic
def pair_sums(_: Any, value: Any) -> _Built:
    """The sums of the even and of the odd lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while (half := vector.type.count // 2) > 1:
            low, high = (_shuffle(builder, vector, list(range(start, start + half))) for start in (0, half))
            vector = builder.fadd(low, high)
        return cgutils.pack_array(builder, [builder.extract_element(vector, _INT32(lane)) for lane in (0, 1)])

    return types.UniTuple(types.float32, 2)(_FLOATS), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> _Built:
    name = f"llvm.fmuladd.v{a.lowered.count}f{512 // a.lowered.count}"
    return a(a, a, a), lambda context, builder, signature, args: _call(builder, name, a.lowered, args)


@intrinsic
def bits_of(_: Any, value: Any) -> _Built:
    return _INTEGERS(value), lambda context, builder, signature, args: builder.bitcast(args[0], _INTEGERS.lowered)


@intrinsic
def count_below(_: Any, values: Any, limits: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _count(builder, builder.icmp_signed("<", *args))

    return types.int64(_INTEGERS, _INTEGERS), build


@intrinsic
def store_below(_: Any, array: Any, index: Any, values: Any, limits: Any) -> _Built:
    """Stores the lanes that are under their limit side by side, and returns the index after them."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.icmp_signed("<", args[2], args[3])
        address = _address(context, builder, array, args[0], args[1], _INT64)
        _call(builder, "llvm.masked.compressstore.v8i64", ir.VoidType(), [args[2], address, mask])
        return builder.add(args[1], _count(builder, mask))

    return types.intp(array, types.intp, _INTEGERS, _INTEGERS), build


def _define(operation: Callable[..., Any], instruction: str, flags: tuple[str, ...] = ()) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> _Built:
        return a(a, a), lambda context, builder, signature, args: getattr(builder, instruction)(*args, flags=flags)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _Vector) and a == b else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv", ("arcp", "ninf", "contract"))
_define(operator.and_, "and_")
_define(operator.or_, "or_")
