"""Vectors of 16-bit integers, which a processor multiplies more of than doubles."""

from typing import Any

import numpy as np
from llvmlite import ir

from quincunx.jit.simd import with_twin
from quincunx.jit.vector_type import broadcast, lane_numbers


def _pair_products_twin(words: Any, word: Any) -> Any:
    pairs = words.view(np.int16).reshape(-1, 2).astype(np.int32)
    return pairs @ np.array([word], np.int32).view(np.int16).astype(np.int32)


@with_twin(_pair_products_twin)
def pair_products(typer: Any, words: Any, word: Any) -> Any:
    """The dot product of each lane with ``word``. Each int32 stands for the two int16 in it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = 2 * words.lanes
        left, right = (
            builder.sext(
                builder.bitcast(value, ir.VectorType(ir.IntType(16), count)),
                ir.VectorType(ir.IntType(32), count),
            )
            for value in (values[0], broadcast(context, builder, values[1], word, words))
        )
        products = builder.mul(left, right)  # LLVM knows all this as one instruction
        halves = (lane_numbers(range(first, count, 2)) for first in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, at) for at in halves))

    return words(words, word), lower
