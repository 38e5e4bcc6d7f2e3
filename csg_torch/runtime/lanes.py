"""Vectors of float32, float64 and int64 as Numba types: 64 bytes long with AVX-512, and otherwise 32.

Numba's own vectoriser keeps to short vectors and leaves a scalar tail on every row. These are plain LLVM vectors, which
it lowers to AVX-512, AVX2 or NEON as the processor allows. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]  # Numba's cache is keyed by this too.
LANES = 16 if _AVX512 else 8  # Of float32
WIDE_LANES = LANES // 2  # Of float64 and int64

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_Built = tuple[Any, Callable[..., Any]]


class _Vector(types.Type):
    def __init__(self, element: Any, lowered: Any, count: int) -> None:
        self.bits, self.lowered = element.bitwidth, ir.VectorType(lowered, count)
        super().__init__(f"{element}x{self.lowered.count}")


register_model(_Vector)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.lowered))
_VECTOR_OF = {
    element: _Vector(element, lowered, LANES * 32 // element.bitwidth)
    for element, lowered in ((types.float32, ir.FloatType()), (types.float64, ir.DoubleType()), (types.int64, _INT64))
}
_INTEGERS, _EIGHT = _VECTOR_OF[types.int64], _Vector(types.float32, ir.FloatType(), 8)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _shuffle(builder: Any, low: Any, high: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(low, high, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for position, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT32(position))
    return vector


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _as_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _INT64)


def _count(builder: Any, mask: Any) -> Any:
    return builder.ctpop(_as_bits(builder, mask))


@intrinsic
def splat(_: Any, value: Any) -> _Built:
    vector = _VECTOR_OF[types.unliteral(value)]
    return vector(value), lambda context, builder, signature, args: _pack(builder, [args[0]] * vector.lowered.count)


@intrinsic
def load(_: Any, array: Any, index: Any) -> _Built:
    """`index` counts elements from the start of a contiguous array, whatever its shape."""
    return _loading(_VECTOR_OF[array.dtype], array)


def _loading(vector: _Vector, array: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], vector.lowered), align=4)

    return vector(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], value.lowered), align=4)

    return types.void(array, types.intp, _VECTOR_OF[array.dtype]), build


@intrinsic
def splat_eight(_: Any, value: Any) -> _Built:
    return _EIGHT(types.float32), lambda context, builder, signature, args: _pack(builder, [args[0]] * 8)


@intrinsic
def load_eight(_: Any, array: Any, index: Any) -> _Built:
    return _loading(_EIGHT, array)


@intrinsic
def gather_eight(_: Any, pairs: Any, columns: Any, index: Any) -> _Built:
    """The x and the y of the points columns[index:index + 8]. Eight 64-bit loads beat two hardware gathers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        points = _address(context, builder, pairs, args[0], _INT32(0), ir.DoubleType())
        first = _address(context, builder, columns, args[1], args[2], _INT32)
        chosen = [builder.load(builder.gep(first, [_INT32(lane)])) for lane in range(8)]
        loaded = [builder.load(builder.gep(points, [builder.zext(j, _INT64)]), align=4) for j in chosen]
        # In this order, parting x from y moves nothing between the halves of a register.
        low, high = (
            builder.bitcast(_pack(builder, [loaded[at + lane] for lane in (0, 1, 4, 5)]), _EIGHT.lowered)
            for at in (0, 2)
        )
        orders = [[axis + lane for lane in (0, 2, 8, 10, 4, 6, 12, 14)] for axis in (0, 1)]
        return cgutils.pack_array(builder, [_shuffle(builder, low, high, order) for order in orders])

    return types.UniTuple(_EIGHT, 2)(pairs, columns, types.intp), build


@intrinsic
def total(_: Any, value: Any) -> _Built:
    """The sum of float32 lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            low, high = (_shuffle(builder, vector, vector, list(range(at, at + half))) for at in (0, half))
            vector = builder.fadd(low, high)
        return builder.extract_element(vector, _INT32(0))

    return types.float32(value), build


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> _Built:
    name = f"llvm.fmuladd.v{a.lowered.count}f{a.bits}"
    return a(a, a, a), lambda context, builder, signature, args: _call(builder, name, a.lowered, args)


@intrinsic
def clamped(_: Any, values: Any, low: Any, high: Any) -> _Built:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        raised = builder.select(builder.fcmp_ordered(">", args[0], args[1]), args[0], args[1])
        return builder.select(builder.fcmp_ordered("<", raised, args[2]), raised, args[2])

    return values(values, values, values), build


@intrinsic
def lanes_above(_: Any, values: Any, limits: Any) -> _Built:
    """A bit for each lane of floats."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_bits(builder, builder.fcmp_ordered(">", *args))

    return types.uint64(values, values), build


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
    """Stores the lanes under their limit side by side. Returns the index after them, where it may also write."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.icmp_signed("<", args[2], args[3])
        address = _address(context, builder, array, args[0], args[1], _INT64)
        if _AVX512:
            _call(builder, "llvm.masked.compressstore.v8i64", ir.VoidType(), [args[2], address, mask])
        else:  # LLVM would branch on each lane.
            for lane in map(_INT32, range(WIDE_LANES)):
                builder.store(builder.extract_element(args[2], lane), address)
                address = builder.gep(address, [builder.zext(builder.extract_element(mask, lane), _INT64)])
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
# A refined reciprocal beats a division only where the vectors are long.
_define(operator.truediv, "fdiv", ("arcp", "ninf", "contract") if _AVX512 else ())
_define(operator.and_, "and_")
_define(operator.or_, "or_")
