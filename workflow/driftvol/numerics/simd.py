"""A Numba type for floats that stay in SIMD registers.

Numba does not vectorise short loops of fixed length across a reduction. Arrays must be C-contiguous
and are indexed as flat, and nothing checks an index. A row is as long as the vector.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import pack_array, unpack_tuple
from numba.extending import models, overload, register_model

# An intrinsic is called without its first parameter, which Numba's annotations do not express.
intrinsic: Callable[[Any], Any] = extending.intrinsic(prefer_literal=True)

# A vector is a sequence of parts of 4 float64 or 8 float32, which LLVM splits if the processor's
# registers are shorter. It would split one long vector into scalars, unless its length is 2^k.
PART_BITS = 256
_INDEX = ir.IntType(32)


class VectorType(types.Type):
    """`lane_count` of `dtype`, by default one part. +, - and * take a vector or a scalar."""

    def __init__(self, dtype: Any, lane_count: int = 0) -> None:
        self.dtype, self.part_length = dtype, PART_BITS // dtype.bitwidth
        self.lane_count = lane_count or self.part_length
        self.part_count = self.lane_count // self.part_length
        super().__init__(f"driftvol.{dtype}x{self.lane_count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        part = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.part_length)
        super().__init__(manager, vector, ir.ArrayType(part, vector.part_count))


def _list_pointers(
    context: Any, builder: Any, signature: Any, arguments: Any, vector: VectorType, by_row: bool
) -> list[Any]:
    """Point at the parts of a `vector` in the first argument, at the second's row or element."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = builder.mul(arguments[1], arguments[1].type(vector.lane_count if by_row else 1))
    part = ir.VectorType(context.get_value_type(signature.args[0].dtype), vector.part_length)
    first = builder.bitcast(builder.gep(data, [offset]), part.as_pointer())
    return [builder.gep(first, [_INDEX(each)]) for each in range(vector.part_count)]


def _shuffle_lanes(builder: Any, value: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)
    return builder.shuffle_vector(value, ir.Constant(value.type, None), mask)


def _list_parts(context: Any, builder: Any, value: Any, source: Any, vector: VectorType) -> Any:
    """Convert `value`, of the type `source`, to the parts of a `vector`. A scalar fills them."""
    if source == vector:
        return unpack_tuple(builder, value)
    zeros = ir.Constant(context.get_value_type(vector).element, None)
    scalar = context.cast(builder, value, source, vector.dtype)
    first = builder.insert_element(zeros, scalar, _INDEX(0))
    return [_shuffle_lanes(builder, first, [0] * vector.part_length)] * vector.part_count


def define_load(lane_count: int = 0, by_row: bool = False, padded_count: int = 0) -> Any:
    """Define load(array, index), which reads `lane_count` and adds zeros up to `padded_count`."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        read, result = (
            VectorType(array.dtype, n) for n in (lane_count, padded_count or lane_count)
        )

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointers = _list_pointers(context, builder, signature, arguments, read, by_row)
            parts = [builder.load(each, align=4) for each in pointers]
            padding = [ir.Constant(parts[0].type, None)] * (result.part_count - len(parts))
            return pack_array(builder, parts + padding)

        return result(array, types.intp), generate

    return load


def _define_store(by_row: bool, adds: bool) -> Any:
    """Define store(array, index, value). A scalar fills one part; float32 may go into float64."""

    @intrinsic
    def store(_: Any, array: Any, index: Any, value: Any) -> Any:
        vector = value if isinstance(value, VectorType) else VectorType(array.dtype)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointers = _list_pointers(context, builder, signature, arguments, vector, by_row)
            parts = _list_parts(context, builder, arguments[2], value, vector)
            for pointer, part in zip(pointers, parts, strict=True):
                if array.dtype != vector.dtype:
                    part = builder.fpext(part, pointer.type.pointee)
                if adds:
                    part = builder.fadd(builder.load(pointer, align=4), part, flags=["contract"])
                builder.store(part, pointer, align=4)

        return types.void(array, types.intp, value), generate

    return store


load_vector = define_load()
store_vector, add_vector = (_define_store(by_row=False, adds=each) for each in (False, True))
store_row, add_to_row = (_define_store(by_row=True, adds=each) for each in (False, True))


@intrinsic
def create_zeros(_: Any, lane_count: Any) -> Any:
    """A float32 vector of zeros. `lane_count` is a constant."""
    vector = VectorType(types.float32, lane_count.literal_value)
    return vector(lane_count), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def get_lane(_: Any, value: Any, lane: Any) -> Any:
    """One lane of a vector. If that has several parts, `lane` is a constant."""
    part = lane.literal_value // value.part_length if value.part_count > 1 else 0

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        index = builder.sub(arguments[1], arguments[1].type(part * value.part_length))
        return builder.extract_element(builder.extract_value(arguments[0], part), index)

    return value.dtype(value, types.intp), generate


@intrinsic
def sum_lanes(_: Any, value: Any) -> Any:
    """The sum of a vector's lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        total = reduce(builder.fadd, unpack_tuple(builder, arguments[0]))
        while half := total.type.count // 2:
            halves = [[*range(start, start + half)] for start in (0, half)]
            total = builder.fadd(*(_shuffle_lanes(builder, total, each) for each in halves))
        return builder.extract_element(total, _INDEX(0))

    return value.dtype(value), generate


def _overload_operator(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply_instruction(_: Any, first: Any, second: Any) -> Any:
        vector = first if isinstance(first, VectorType) else second

        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            left = _list_parts(context, builder, arguments[0], first, vector)
            right = _list_parts(context, builder, arguments[1], second, vector)
            combine = partial(getattr(builder, instruction), flags=["contract"])
            return pack_array(builder, [*map(combine, left, right, strict=True)])

        return vector(first, second), generate

    @overload(function, strict=False, jit_options={"forceinline": True})
    def select_implementation(first: Any, second: Any) -> Any:
        if isinstance(first, VectorType) or isinstance(second, VectorType):
            return lambda first, second: apply_instruction(first, second)
        return None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
