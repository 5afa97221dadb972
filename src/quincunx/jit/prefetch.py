"""Asking for memory ahead of its use, where the order of the reads is known but scattered."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from quincunx.jit.simd import start_of, with_twin

AHEAD = 24  # reads: about as many as a core keeps in flight


@with_twin(lambda array, offset: None)
def prefetch(typer: Any, array: Any, offset: Any) -> Any:
    """Start to load the cache line of an element of a C-contiguous array. It never faults."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = builder.gep(start_of(context, builder, array, values[0]), [values[1]])
        # For reading, to be kept in every level, as data.
        arguments = [builder.bitcast(element, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, arguments)
        return context.get_dummy_value()

    return types.void(array, types.intp), lower
