"""Bare pointers, for long scalar kernels.

A pointer is quicker to compile than an array, above all where that would be sliced or passed on.
It has no length, no negative indices and no owner: its array must be used again after the
pointer's last use, or be the caller's. Without compilation it is a view.
"""

import functools
from typing import Any

from numba import types
from numba.np.arrayobj import populate_array

from quincunx.jit.compile import Compiled, kernel, routine
from quincunx.jit.simd import start_of, with_twin

FLOAT_POINTER, INTEGER_POINTER = types.CPointer(types.float64), types.CPointer(types.int64)
ALIGNMENT = 8  # floats in a cache line

# Code with no array expressions can skip the passes that rewrite them, a tenth of its compile time.
pointer_kernel = functools.partial(kernel, no_rewrites=True)
pointer_routine = functools.partial(routine, no_rewrites=True)


@with_twin(lambda array, offset: array.reshape(-1)[offset:])
def pointer(typer: Any, array: Any, offset: Any) -> Any:
    """To an element of a C-contiguous array, or further along from another pointer."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(start_of(context, builder, array, values[0]), [values[1]])

    return types.CPointer(array.dtype)(array, types.intp), lower


@with_twin(lambda array: array)
def aligned(typer: Any, array: Any) -> Any:
    """To the first cache line that starts in an array, which needs ALIGNMENT floats to spare."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = start_of(context, builder, array, values[0])
        address = builder.ptrtoint(start, context.get_value_type(types.intp))
        skipped = builder.and_(builder.neg(address), address.type(8 * ALIGNMENT - 1))
        return builder.gep(start, [builder.lshr(skipped, address.type(3))])

    return FLOAT_POINTER(array), lower


@with_twin(lambda start, size: start[:size])
def as_array(typer: Any, start: Any, size: Any) -> Any:
    """The array of this many elements from a pointer."""
    kind = start.dtype[::1]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, step = context.make_array(kind)(context, builder), values[1].type(8)
        populate_array(array, values[0], [values[1]], [step], step, None)
        return array._getvalue()

    return kind(start, types.intp), lower


def _marker(*attributes: str) -> Compiled:
    def mark(typer: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            for attribute in attributes:
                builder.function.attributes.add(attribute)
            return context.get_dummy_value()

        return types.void(), lower

    return with_twin(lambda: None)(mark)


# A routine that calls this is compiled once in its kernel, and not at each place that calls it.
keep_apart = _marker("noinline")
# And with this for size too: its loops are too short, or too seldom run, to gain by unrolling.
keep_small = _marker("noinline", "optsize")
