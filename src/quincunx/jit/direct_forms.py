"""The commonest calls in kernels, written as instructions.

Numba writes these in Python, and compiles a function of its own for each set of types: 20 to 90 ms
for what is a few instructions. Each form here means exactly what Numba's does. It takes the types
of the arguments, and gives the result's type and what emits the code, or None to leave it to Numba.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

_REALS = (types.Integer, types.Float)


def _whole_numbers(kind: Any) -> tuple[Any, ...]:
    """The types in an index or a shape; none unless all are integers."""
    kinds = tuple(kind) if isinstance(kind, types.BaseTuple) else (kind,)
    return kinds if all(isinstance(item, types.Integer) for item in kinds) else ()


def _as_intp(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    values = cgutils.unpack_tuple(builder, value) if isinstance(kind, types.BaseTuple) else [value]
    return [context.cast(builder, *pair, types.intp) for pair in zip(values, _whole_numbers(kind))]


def array_field(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """Read straight from the value, where Numba would first copy the whole array to the stack."""
    return context.data_model_manager[kind].get(builder, array, name)


def _is_element(array: Any, index: Any) -> bool:
    if isinstance(array, types.CPointer):
        return isinstance(array.dtype, _REALS) and isinstance(index, types.Integer)
    return (
        type(array) is types.Array
        and isinstance(array.dtype, _REALS)
        and (array.layout, array.aligned) == ("C", True)
        and len(_whole_numbers(index)) == array.ndim > 0
    )


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    indices = _as_intp(context, builder, kinds[1], values[1])
    if isinstance(kinds[0], types.CPointer):
        return builder.gep(values[0], indices)
    shape = cgutils.unpack_tuple(
        builder, array_field(context, builder, kinds[0], values[0], "shape")
    )
    for axis, (index, kind) in enumerate(zip(indices, _whole_numbers(kinds[1]))):
        if kind.signed and getattr(kind, "literal_value", -1) < 0:
            is_negative = builder.icmp_signed("<", index, index.type(0))
            indices[axis] = builder.select(is_negative, builder.add(index, shape[axis]), index)
    data = array_field(context, builder, kinds[0], values[0], "data")
    return cgutils.get_item_pointer2(
        context, builder, data, shape, None, "C", indices, boundscheck=context.enable_boundscheck
    )


def _getitem(source: Any, index: Any) -> Any:
    if _is_element(source, index):
        return source.dtype, lambda context, builder, values: builder.load(
            _address(context, builder, (source, index), values)
        )
    if isinstance(source, types.UniTuple) and isinstance(index, types.IntegerLiteral):
        place = index.literal_value
        if 0 <= place < len(source) and isinstance(source.dtype, _REALS):
            return source.dtype, lambda _, builder, values: builder.extract_value(values[0], place)
    return None


def _setitem(array: Any, index: Any, item: Any) -> Any:
    def emit(context: Any, builder: Any, values: Any) -> Any:
        value = context.cast(builder, values[2], item, array.dtype)
        builder.store(value, _address(context, builder, (array, index), values))

    is_writable = _is_element(array, index) and (isinstance(array, types.CPointer) or array.mutable)
    return (types.none, emit) if is_writable and isinstance(item, _REALS) else None


def _empty(shape: Any, dtype: Any = None) -> Any:
    item = types.float64 if dtype is None else getattr(dtype, "dtype", None)
    if not (_whole_numbers(shape) and isinstance(item, _REALS)):
        return None
    kind = types.Array(item, len(_whole_numbers(shape)), "C")

    def emit(context: Any, builder: Any, values: Any) -> Any:
        lengths = _as_intp(context, builder, shape, values[0])
        strides, is_wrong = [cgutils.intp_t(item.bitwidth // 8)], cgutils.false_bit
        for length in reversed(lengths):
            product, overflows = cgutils.unpack_tuple(
                builder, builder.smul_with_overflow(strides[0], length), 2
            )
            is_negative = builder.icmp_signed("<", length, length.type(0))
            is_wrong = builder.or_(is_wrong, builder.or_(overflows, is_negative))
            strides.insert(0, product)
        with cgutils.if_unlikely(builder, is_wrong):
            message = "an array's size is negative or too large"
            context.call_conv.return_user_exc(builder, ValueError, (message,))
        alignment = context.get_preferred_array_alignment(item)
        owner = context.nrt.meminfo_alloc_aligned(builder, strides[0], alignment)
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(context.nrt.meminfo_data(builder, owner), array.data.type)
        populate_array(array, data, lengths, strides[1:], strides[-1], owner)
        return array._getvalue()

    return kind, emit


def _conversion(family: Any, result: Any, kind: Any) -> Any:
    if not isinstance(kind, (*_REALS, types.Boolean)):
        return None
    result = types.unliteral(kind) if isinstance(kind, family) else result
    return result, lambda context, builder, values: context.cast(builder, values[0], kind, result)


def _extreme(beats: Any, *kinds: Any) -> Any:
    """The first of two numbers of one type, unless the second beats it: Python's rule for NaN."""
    kind = types.unliteral(kinds[0])
    if not isinstance(kind, _REALS) or [types.unliteral(k) for k in kinds] != [kind, kind]:
        return None

    def emit(context: Any, builder: Any, values: Any) -> Any:
        compare = context.get_function(beats, types.boolean(kind, kind))
        return builder.select(compare(builder, values[::-1]), values[1], values[0])

    return kind, emit


_FORMS: dict[Any, tuple[Callable[..., Any], tuple[int, ...]]] = {
    operator.getitem: (_getitem, (2,)),
    operator.setitem: (_setitem, (3,)),
    np.empty: (_empty, (1, 2)),
    bool: (functools.partial(_conversion, types.Boolean, types.boolean), (1,)),
    int: (functools.partial(_conversion, types.Integer, types.intp), (1,)),
    float: (functools.partial(_conversion, types.Float, types.float64), (1,)),
    min: (functools.partial(_extreme, operator.lt), (2,)),
    max: (functools.partial(_extreme, operator.gt), (2,)),
}


def direct_form(function: Any, kinds: Any) -> Any:
    """``(result type, emit)`` for a call of a function, or of its Numba type, if there is one."""
    form, counts = _FORMS.get(getattr(function, "typing_key", function), (None, ()))
    return form(*kinds) if form and len(kinds) in counts else None
