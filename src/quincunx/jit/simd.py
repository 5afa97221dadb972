"""The vector operations that kernels are written in, each beside its plain NumPy twin.

The twins run under ``NUMBA_DISABLE_JIT=1``. ``lanes`` must be a compile-time constant. Offsets
count elements of a C-contiguous array, whatever its shape, and are not checked. Lane-by-lane
operations also take scalars, so one formula serves both.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from quincunx.jit.compile import JIT_ENABLED, Compiled
from quincunx.jit.direct_forms import array_field
from quincunx.jit.vector_type import (
    VectorType,
    broadcast,
    by_element,
    common_type,
    element_of,
    lane_numbers,
    shaped_like,
)

_INT32 = ir.IntType(32)


def with_twin(twin: Callable[..., Any]) -> Callable[[Callable[..., Any]], Compiled]:
    """Make an intrinsic, or use its plain twin when compilation is off."""
    return intrinsic(prefer_literal=True) if JIT_ENABLED else lambda definition: twin


def _suffix(llvm_type: Any) -> str:
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return str(llvm_type.intrinsic_name)


def _call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    function_type = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.{_suffix(values[0].type)}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def start_of(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """The address of an array's first element, or a pointer's own."""
    is_pointer = isinstance(kind, types.CPointer)
    return value if is_pointer else array_field(context, builder, kind, value, "data")


def _pointer(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    data = start_of(context, builder, signature.args[0], values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


def _load_twin(array: Any, offset: int, lanes: int) -> Any:
    return array.reshape(-1)[offset : offset + lanes].copy()


@with_twin(_load_twin)
def load(typer: Any, array: Any, offset: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral) or getattr(array, "layout", "C") != "C":
        return None
    vector = VectorType(array.dtype, lanes.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values, vector), align=1)

    return vector(array, offset, lanes), lower


def _store_twin(array: Any, offset: int, vector: Any) -> None:
    array.reshape(-1)[offset : offset + len(vector)] = vector


@with_twin(_store_twin)
def store(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    if array.dtype != vector.dtype or getattr(array, "layout", "C") != "C":
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, signature, values, vector), align=1)
        return context.get_dummy_value()

    return types.void(array, offset, vector), lower


@with_twin(lambda array, offsets: array.reshape(-1)[offsets])
def gather(typer: Any, array: Any, offsets: Any) -> Any:
    """``array[offsets]``, lane by lane."""
    vector = VectorType(array.dtype, offsets.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(_INT32, range(vector.lanes)):
            offset = builder.extract_element(values[1], lane)
            offset = context.cast(builder, offset, offsets.dtype, types.intp)
            result = builder.insert_element(result, builder.load(builder.gep(data, [offset])), lane)
        return result

    return vector(array, offsets), lower


@with_twin(lambda value, lanes: np.full(lanes, value))
def splat(typer: Any, value: Any, lanes: Any) -> Any:
    """A vector with the value in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(types.unliteral(value), lanes.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(context, builder, values[0], value, vector)

    return vector(value, lanes), lower


@with_twin(lambda first, second: np.concatenate([first, second]))
def concatenate(typer: Any, first: Any, second: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.shuffle_vector(*values, lane_numbers(range(2 * first.lanes)))

    return VectorType(first.dtype, 2 * first.lanes)(first, first), lower


@with_twin(lambda vector, index: vector[index])
def lane_of(typer: Any, vector: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.intp), lower


@with_twin(lambda value, dtype: np.asarray(value).astype(dtype)[()])
def convert(typer: Any, value: Any, dtype: Any) -> Any:
    """The same numbers in another type, as ``astype``."""
    source, target = element_of(value), dtype.dtype
    result = shaped_like(value, target)
    if isinstance(source, types.Float):
        resize = "fptrunc" if target.bitwidth < source.bitwidth else "fpext"
        instruction = by_element(target, (resize, "fptosi", "fptoui"))
    elif isinstance(target, types.Float):
        instruction = by_element(source, ("", "sitofp", "uitofp"))
    elif target.bitwidth < getattr(source, "bitwidth", 1):
        instruction = "trunc"
    else:
        instruction = by_element(source, ("", "sext", "zext"))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result))

    return result(value, dtype), lower


@with_twin(lambda value, dtype: np.asarray(value).view(dtype)[()])
def reinterpret(typer: Any, value: Any, dtype: Any) -> Any:
    """The same bits in another type, as ``view``."""
    result = dtype.dtype
    if isinstance(value, VectorType):
        result = VectorType(result, value.lanes * value.dtype.bitwidth // result.bitwidth)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(value, dtype), lower


@with_twin(lambda mask, chosen, otherwise: np.asarray(np.where(mask, chosen, otherwise))[()])
def select(typer: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """``np.where`` without a branch."""
    result = common_type(chosen, otherwise)
    if isinstance(mask, VectorType):
        result = shaped_like(mask, element_of(result))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            values[0],
            broadcast(context, builder, values[1], chosen, result),
            broadcast(context, builder, values[2], otherwise, result),
        )

    return result(mask, chosen, otherwise), lower


@with_twin(lambda mask: np.uint64(sum(1 << int(lane) for lane in np.flatnonzero(mask))))
def to_bits(typer: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as a word, lane 0 in the lowest bit."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.uint64(mask), lower


@with_twin(lambda word, lanes: np.array([int(word) >> lane & 1 for lane in range(lanes)], bool))
def from_bits(typer: Any, word: Any, lanes: Any) -> Any:
    """The lowest bits of a word as a mask."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    mask = VectorType(types.boolean, lanes.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.trunc(values[0], ir.IntType(mask.lanes))
        return builder.bitcast(bits, context.get_value_type(mask))

    return mask(word, lanes), lower


def _total_twin(vector: Any) -> Any:
    while len(vector) > 1:
        vector = vector[: len(vector) // 2] + vector[len(vector) // 2 :]
    return vector[0]


@with_twin(_total_twin)
def total(typer: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves, so its rounding is the same on every processor."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        add = getattr(builder, by_element(vector, ("fadd", "add", "add")))
        value, half = values[0], vector.lanes // 2
        while half:
            low = builder.shuffle_vector(value, value, lane_numbers(range(half)))
            high = builder.shuffle_vector(value, value, lane_numbers(range(half, 2 * half)))
            value, half = add(low, high), half // 2
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), lower


def _multiply_high_twin(left: Any, right: Any) -> Any:
    product = np.asarray(left).astype(object) * np.asarray(right).astype(object)
    return np.asarray(product >> 8 * left.itemsize).astype(left.dtype)[()]


@with_twin(_multiply_high_twin)
def multiply_high(typer: Any, left: Any, right: Any) -> Any:
    """The upper half of the double-width product of unsigned integers."""
    bits = element_of(left).bitwidth

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(2 * bits)
        shift = wide(bits)
        if isinstance(left, VectorType):
            wide = ir.VectorType(wide, left.lanes)
            shift = ir.Constant(wide, [bits] * left.lanes)
        factor = broadcast(context, builder, values[1], right, left)
        product = builder.mul(builder.zext(values[0], wide), builder.zext(factor, wide))
        return builder.trunc(builder.lshr(product, shift), values[0].type)

    return left(left, right), lower


@with_twin(lambda left, right, addend: left * right + addend)
def multiply_add(typer: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, fused where the processor can."""
    result = common_type(left, right, addend)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            broadcast(context, builder, *pair, result) for pair in zip(values, signature.args)
        ]
        return _call_llvm(builder, "fmuladd", operands[0].type, *operands)

    return result(left, right, addend), lower


def _lane_by_lane(name: str, twin: Callable[..., Any]) -> Compiled:
    def definition(typer: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _call_llvm(builder, name, values[0].type, values[0])

        return value(value), lower

    return with_twin(twin)(definition)


absolute = _lane_by_lane("fabs", np.abs)
floor = _lane_by_lane("floor", np.floor)
sqrt = _lane_by_lane("sqrt", np.sqrt)
count_bits = _lane_by_lane("ctpop", lambda word: np.bitwise_count(word).astype(word.dtype))
