"""A Numba type for float32 vectors that stay in SIMD registers.

Numba does not vectorise short loops of fixed length across a reduction. Arrays must be C-contiguous
float32 and are indexed by flat row, and nothing checks an index. Each operation is a NumPy
function, which runs under NUMBA_DISABLE_JIT, overloaded with an intrinsic.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from driftvol.numerics.arrays import Array

# An intrinsic is called without its first parameter, which Numba's annotations do not express.
intrinsic: Callable[[Any], Any] = extending.intrinsic(prefer_literal=True)
overload_inline = partial(
    overload, strict=False, prefer_literal=True, jit_options={"forceinline": True}
)

PART_LENGTH = (
    8  # a vector is a sequence of parts of 256 bits, which LLVM splits for shorter registers
)
_INDEX, _PART = ir.IntType(32), ir.VectorType(ir.FloatType(), PART_LENGTH)


class VectorType(types.Type):
    """`lane_count` float32 values, in whole parts. +, - and * take a vector or a scalar."""

    def __init__(self, lane_count: int) -> None:
        self.part_count = lane_count // PART_LENGTH
        super().__init__(f"driftvol.float32x{lane_count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.ArrayType(_PART, vector.part_count))


def define_load(length: int, lane_count: int) -> Callable[[Array, int], Any]:
    """Define load_row(array, row), which reads `length` values and pads them to `lane_count`."""

    def load_row(array: Array, row: int) -> Any:
        vector = create_zeros(lane_count)
        vector[:length] = array.reshape(-1, length)[row]
        return vector

    overload_inline(load_row)(
        lambda *_: lambda array, row: _load_row(array, row, length, lane_count)
    )
    return load_row


def store_row(array: Array, row: int, vector: Any) -> None:
    """Write `vector` to a row of its own length."""
    array.reshape(-1, len(vector))[row] = vector


def create_zeros(lane_count: int) -> Any:
    """Create a vector of zeros. `lane_count` is a constant."""
    return np.zeros(lane_count, np.float32)


def get_lane(vector: Any, lane: int) -> Any:
    """Get one value of `vector`. `lane` is a constant."""
    return vector[lane]


def _list_pointers(
    context: Any, builder: Any, signature: Any, arguments: Any, part_count: int
) -> list[Any]:
    """List pointers to the parts of a row. `arguments` start with the array and the row."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = builder.mul(arguments[1], arguments[1].type(part_count))
    first = builder.gep(builder.bitcast(data, _PART.as_pointer()), [offset])
    return [builder.gep(first, [_INDEX(part)]) for part in range(part_count)]


def _pack_parts(builder: Any, parts: list[Any], vector: VectorType) -> Any:
    """Build a value of the type `vector` from its first `parts`. The others are zero."""
    value = ir.Constant(ir.ArrayType(_PART, vector.part_count), None)
    for index, part in enumerate(parts):
        value = builder.insert_value(value, part, index)
    return value


def _list_parts(context: Any, builder: Any, value: Any, source: Any, vector: VectorType) -> Any:
    """Convert `value`, of the type `source`, to the parts of a `vector`. A scalar fills them."""
    if source == vector:
        return [builder.extract_value(value, part) for part in range(vector.part_count)]
    scalar = context.cast(builder, value, source, types.float32)
    first = builder.insert_element(ir.Constant(_PART, None), scalar, _INDEX(0))
    mask = ir.Constant(ir.VectorType(_INDEX, PART_LENGTH), None)
    return [builder.shuffle_vector(first, first, mask)] * vector.part_count


@intrinsic
def _load_row(_: Any, array: Any, row: Any, length: Any, lane_count: Any) -> Any:
    vector, part_count = VectorType(lane_count.literal_value), length.literal_value // PART_LENGTH

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _list_pointers(context, builder, signature, arguments, part_count)
        return _pack_parts(
            builder, [builder.load(pointer, align=4) for pointer in pointers], vector
        )

    return vector(array, types.intp, length, lane_count), generate_code


@intrinsic
def _store_row(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = _list_pointers(context, builder, signature, arguments, vector.part_count)
        for part, pointer in enumerate(pointers):
            builder.store(builder.extract_value(arguments[2], part), pointer, align=4)

    return types.void(array, types.intp, vector), generate_code


@intrinsic
def _create_zeros(_: Any, lane_count: Any) -> Any:
    vector = VectorType(lane_count.literal_value)
    return vector(lane_count), lambda _context, builder, *_: _pack_parts(builder, [], vector)


@intrinsic
def _get_lane(_: Any, vector: Any, lane: Any) -> Any:
    part, index = divmod(lane.literal_value, PART_LENGTH)

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(builder.extract_value(arguments[0], part), _INDEX(index))

    return types.float32(vector, lane), generate_code


overload_inline(store_row)(lambda *_: lambda array, row, vector: _store_row(array, row, vector))
overload_inline(create_zeros)(lambda *_: lambda lane_count: _create_zeros(lane_count))
overload_inline(get_lane)(lambda *_: lambda vector, lane: _get_lane(vector, lane))


def _overload_operator(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply_instruction(_: Any, first: Any, second: Any) -> Any:
        vector = first if isinstance(first, VectorType) else second

        def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            left = _list_parts(context, builder, arguments[0], first, vector)
            right = _list_parts(context, builder, arguments[1], second, vector)
            combine = partial(getattr(builder, instruction), flags=["contract"])
            return _pack_parts(builder, [*map(combine, left, right, strict=True)], vector)

        return vector(first, second), generate_code

    @overload(function, strict=False, jit_options={"forceinline": True})
    def select_implementation(first: Any, second: Any) -> Any:
        if isinstance(first, VectorType) or isinstance(second, VectorType):
            return lambda first, second: apply_instruction(first, second)
        return None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
