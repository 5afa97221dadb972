"""Bits and small counts as vectors of floats, where the processor's own conversions are slow."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from quincunx.arrays import Array
from quincunx.jit.simd import with_twin
from quincunx.jit.vector_type import VectorType, lane_numbers

_WORD = ir.IntType(64)
_BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float64)
# Floats in which byte 0, 1, 2 or 3 counts ones. That byte is zero, and the others are 63 or more.
_HOLDERS = np.array(
    [[(0x433 - 8 * k) << 52 | (2**52 - 1) & ~(255 << 8 * k)] for k in range(4)], np.uint64
)


def _transposed(lanes: int) -> Array:
    return np.arange(lanes).reshape(-1, 8).T.ravel()


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        lanes = lane_numbers(range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(*pair, lanes) for pair in zip(parts[::2], parts[1::2])]
    return parts[0]


def _row_of(builder: Any, name: str, table: Array, index: Any) -> Any:
    """A row of floats from a table that is aligned, as Numba's constants are not.

    It is not declared constant, or LLVM would keep a row in two registers, as bytes and as floats.
    """
    if name not in builder.module.globals:
        kind = ir.ArrayType(ir.IntType(8), table.nbytes)
        stored = ir.GlobalVariable(builder.module, kind, name)
        stored.initializer = ir.Constant(kind, bytearray(table.tobytes()))
        stored.linkage, stored.align = "linkonce_odr", 64
    row = ir.VectorType(ir.DoubleType(), table.shape[1])
    rows = builder.bitcast(builder.module.globals[name], row.as_pointer())
    return builder.load(builder.gep(rows, [index]))


def _unchanged(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return values[0]


@with_twin(lambda word, lanes: np.array([float(int(word) >> lane & 1) for lane in range(lanes)]))
def look_up_bits(typer: Any, word: Any, lanes: Any) -> Any:
    """The lowest bits of a word as zeros and ones, a byte at a time from a table."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shifted = [builder.lshr(values[0], _WORD(at)) for at in range(0, lanes.literal_value, 8)]
        indices = [builder.and_(word, _WORD(255)) for word in shifted]
        return _joined(builder, [_row_of(builder, "quincunx_bits", _BITS, i) for i in indices])

    return VectorType(types.float64, lanes.literal_value)(types.uint64, lanes), lower


@with_twin(lambda weights: weights.astype(np.float64))
def as_floats(typer: Any, weights: Any) -> Any:
    """Counts become the last bits of 2**52, which is then taken away. Floats stay as they are."""
    result = VectorType(types.float64, weights.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words, floats = ir.VectorType(_WORD, weights.lanes), context.get_value_type(result)
        large = ir.Constant(words, [0x433 << 52] * weights.lanes)
        held = builder.or_(builder.zext(values[0], words), large)
        return builder.fsub(builder.bitcast(held, floats), builder.bitcast(large, floats))

    return result(weights), _unchanged if weights == result else lower


@with_twin(lambda weights: weights[_transposed(weights.size)].astype(np.float64))
def transposed_floats(typer: Any, weights: Any) -> Any:
    """`as_floats` in an order that `untransposed` undoes. Counts are below 64.

    That way no count is moved: a bytewise maximum turns the rest of its word into a large float.
    """
    result = VectorType(types.float64, weights.lanes)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count, parts = weights.lanes // 8, []
        table, words = _HOLDERS.repeat(count, axis=1), ir.VectorType(_WORD, count)
        holders = [_row_of(builder, f"quincunx_holders{count}", table, _WORD(k)) for k in range(4)]
        upper = builder.lshr(builder.bitcast(values[0], words), ir.Constant(words, [32] * count))
        for half in (values[0], builder.bitcast(upper, values[0].type)):
            for holder in holders:
                least = builder.bitcast(holder, half.type)
                held = builder.select(builder.icmp_unsigned(">", half, least), half, least)
                parts.append(builder.fsub(builder.bitcast(held, holder.type), holder))
        return _joined(builder, parts)

    return result(weights), _unchanged if weights == result else lower


@with_twin(lambda sums, weights: sums[np.argsort(_transposed(sums.size))])
def untransposed(typer: Any, sums: Any, weights: Any) -> Any:
    """Sums under `transposed_floats` of this array of weights, in the order of its lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = lane_numbers(np.argsort(_transposed(sums.lanes)).tolist())
        return builder.shuffle_vector(values[0], values[0], order)

    return sums(sums, weights), _unchanged if weights.dtype == sums.dtype else lower
