"""What each of NumPy's and Python's functions does with symbols."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from quincunx.statistics.tracing import reductions
from quincunx.statistics.tracing.symbols import (
    FLOAT,
    FUNCTIONS,
    METHODS,
    TRUTH,
    WHOLE,
    Number,
    Rows,
    Traceable,
    call,
    elementwise,
)

_MOST_LISTED = 64  # values for np.isin


def has_symbols(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(has_symbols, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return any(map(has_symbols, value.flat))
    return isinstance(value, Traceable)


def _cast(values: Any, dtype: str) -> Any:
    return values.astype(dtype)


def astype(a: Any, dtype: Any, *, copy: bool = True) -> Any:
    # Simulated or shifted samples may be floats where the data are whole, so such casts are kept.
    is_idle = dtype is None or (np.dtype(dtype) == a.dtype_ == FLOAT)
    if is_idle:
        return a.like(a.parts, a.dtype_, a.weighted) if copy and isinstance(a, Rows) else a
    dtype = np.dtype(dtype)
    if isinstance(a, Rows):
        return 1.0 * a if (a.dtype_, dtype) == (WHOLE, FLOAT) else elementwise(_cast, a, dtype.str)
    if dtype not in (FLOAT, WHOLE, TRUTH):
        a.recorder.refuse(f"it computes with {dtype}")
    if dtype == TRUTH:
        return a != 0
    whole = np.trunc(a) if dtype == WHOLE and not (a.is_size and a.dtype_ == WHOLE) else a
    return Number(a.recorder, whole.node, dtype, a.is_size)


def _array(value: Any, dtype: Any = None, *, copy: Any = True) -> Any:
    """Several samples stay a tuple, which `cov` and `corrcoef` take."""
    if isinstance(value, Traceable):
        return astype(value, dtype, copy=bool(copy))
    if all(isinstance(row, Rows) for row in value):
        return tuple(astype(row, dtype) for row in value)
    array = np.array(value, object)
    if dtype is None:
        dtypes = {np.result_type(getattr(v, "dtype_", v)) for v in array.flat}
        if len(dtypes) == 1:
            return array
        dtype = np.result_type(*dtypes)
    cast = [
        astype(v, dtype) if isinstance(v, Number) else np.dtype(dtype).type(v) for v in array.flat
    ]
    return reductions.objects(cast, array.shape)


def _stack(arrays: Any, axis: int = 0) -> Any:
    if axis and isinstance(arrays[0], Rows):
        raise TypeError("samples as columns")
    return np.moveaxis(array, 0, axis) if not isinstance(array := _array(arrays), tuple) else array


def _concatenate(arrays: Any, axis: Any = 0) -> Any:
    if not any(isinstance(array, Rows) for array in arrays):
        return _array([v for array in arrays for v in np.array(array, object).flat])
    first, dtype = arrays[0], np.result_type(*(array.dtype_ for array in arrays))
    if axis not in (-1, first.ndim - 1) or first.recorder.setting.weighted:
        raise TypeError("not along the rows")
    alike = [a if a.dtype_ == dtype else astype(a, dtype) for a in arrays]
    return first.like([part for a in alike for part in a.parts], dtype, False)


def _rounded(values: Any, decimals: Any) -> Any:
    return np.round(values, int(decimals))


def _round(a: Any, decimals: int = 0) -> Any:
    return elementwise(_rounded, a, int(decimals))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for function, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            a = a if bound is None else elementwise(function, a, bound)
    return a


def _nan_to_num(x: Any) -> Any:
    """NumPy's own leaves an array of results as it is, since they are objects."""
    return elementwise(np.nan_to_num, _array(x, copy=False))


def _where(condition: Any, x: Any, y: Any) -> Any:
    return elementwise(np.where, condition, x, y)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):
        default = _where(condition, choice, default)
    return default


def isin(element: Any, test_elements: Any) -> Any:
    values = np.ravel(test_elements).tolist()
    if not 0 < len(values) <= _MOST_LISTED:
        raise ValueError("too many values")
    return functools.reduce(np.logical_or, (element == value for value in values))


def _unchanged(a: Any, *arguments: Any, **options: Any) -> Any:
    """Axes of length 1 come and go. Any other change of shape fails the check on real calls."""
    if isinstance(a, Rows) and (arguments or options or a.ndim > 1):
        a.recorder.refuse("it reshapes a sample")
    return a


def _moveaxis(a: Any, source: int, destination: int) -> Any:
    return a if source % a.ndim == destination % a.ndim else _unchanged(a, source)


def _norm(x: Any, *, axis: Any = None) -> Any:
    return np.sqrt(reductions.total(astype(x, FLOAT) ** 2, axis))


_SKIPPING = {
    np.sum: (np.nansum, reductions.total),
    np.mean: (np.nanmean, reductions.mean),
    np.var: (np.nanvar, reductions.var),
    np.std: (np.nanstd, reductions.std),
    np.median: (np.nanmedian, reductions.median),
    np.quantile: (np.nanquantile, reductions.quantile),
    np.percentile: (np.nanpercentile, reductions.percentile),
    np.min: (np.nanmin, reductions.least),
    np.max: (np.nanmax, reductions.greatest),
}
# These also see symbols that are in a list, or are not their first argument.
_TAKING_LISTS: dict[Any, Callable[..., Any]] = {
    np.array: _array,
    np.copy: _array,
    **dict.fromkeys(
        (np.asarray, np.asanyarray, np.ascontiguousarray, np.atleast_1d),
        functools.partial(_array, copy=False),
    ),
    **dict.fromkeys((np.stack, np.vstack), _stack),
    np.concatenate: _concatenate,
    np.hstack: functools.partial(_concatenate, axis=-1),
    np.cov: reductions.cov,
    np.corrcoef: reductions.corrcoef,
    np.nan_to_num: _nan_to_num,
}
FUNCTIONS |= {
    **_TAKING_LISTS,
    **{function: ours for function, (_, ours) in _SKIPPING.items()},
    **{function: reductions.skipping_nan(ours) for function, ours in _SKIPPING.values()},
    **{np.amin: reductions.least, np.amax: reductions.greatest, np.ptp: reductions.ptp},
    **dict.fromkeys((np.dot, np.inner, np.vdot, np.matmul), reductions.dot),
    **dict.fromkeys((np.squeeze, np.ravel, np.expand_dims, np.reshape), _unchanged),
    **dict.fromkeys((np.round, np.around), _round),
    np.average: reductions.average,
    np.count_nonzero: reductions.count_nonzero,
    np.vecdot: reductions.vecdot,
    np.linalg.norm: _norm,
    np.append: lambda arr, values, axis=None: _concatenate([arr, values], axis or 0),
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    np.isin: isin,
    np.moveaxis: _moveaxis,
    np.ones_like: lambda a: elementwise(np.ones_like, a),
    np.zeros_like: lambda a: elementwise(np.zeros_like, a),
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
}
_AS_METHODS = "sum mean var std min max dot clip round copy squeeze ravel reshape"
METHODS |= {name: FUNCTIONS[getattr(np, name)] for name in _AS_METHODS.split()}
METHODS |= {"astype": astype, "flatten": _unchanged, "item": _unchanged}


def either(real: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is ours for symbols, and otherwise the real one."""

    def function(*arguments: Any, **options: Any) -> Any:
        if has_symbols(arguments) or has_symbols(tuple(options.values())):
            return call(real.__name__, ours, *arguments, **options)
        return real(*arguments, **options)

    return function


class _Cast:
    """Stands for a type of numbers: as a conversion, as a dtype, and in ``isinstance``."""

    def __init__(self, real: type) -> None:
        self.real, self.dtype = real, np.dtype(real)

    def __call__(self, value: Any = 0) -> Any:
        return astype(value, self.dtype) if isinstance(value, Traceable) else self.real(value)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.real)


def _extreme(real: Any, of_rows: Any, beats: Any) -> Callable[..., Any]:
    def function(*values: Any) -> Any:
        if len(values) == 1 and isinstance(values[0], Rows):
            return of_rows(values[0], 0)
        # Python keeps the earlier value unless a later one beats it, which NaN never does.
        listed = values[0] if len(values) == 1 else values
        return functools.reduce(lambda a, b: _where(beats(b, a), b, a), listed)

    def with_iterators(*values: Any, **options: Any) -> Any:
        is_lazy = len(values) == 1 and not isinstance(values[0], Traceable)
        return either(real, function)(*([list(values[0])] if is_lazy else values), **options)

    return with_iterators


def _of_results(real: Any, pairwise: Any) -> Callable[..., Any]:
    """NumPy would compare a list of results one by one, which is a branch."""

    def ours(a: Any, axis: Any = None, **options: Any) -> Any:
        if isinstance(a, Traceable):
            return real(a, axis, **options)
        results = _array(a)
        return functools.reduce(
            pairwise, results.flat if axis is None else np.moveaxis(results, axis, 0)
        )

    return either(real, ours)


def _isinstance(value: Any, kinds: Any) -> bool:
    return isinstance(np.empty(0) if isinstance(value, Rows) else _of_known_type(value), kinds)


def _of_known_type(value: Any) -> Any:
    """A result may be Python's number, NumPy's or an array, and a branch on that would be lost."""
    return value.recorder.refuse("it asks for a type") if isinstance(value, Traceable) else value


def _len(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Rows) else len(value)


def _sum(values: Any, start: Any = 0) -> Any:
    return start + reductions.total(values, 0) if isinstance(values, Rows) else sum(values, start)


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


_MATH = "sqrt exp expm1 log1p log2 log10 fabs hypot pow isnan isfinite sin cos tan atan2 sinh cosh"
_MATH += " tanh asin acos atan asinh acosh atanh degrees radians copysign floor ceil"

# By the identity of what they stand for.
STAND_INS: dict[int, Any] = {
    **{id(real): either(real, ours) for real, ours in _TAKING_LISTS.items()},
    **{id(real): _Cast(real) for real in (float, int, np.float64, np.int64)},
    **{id(vars(math)[n]): either(vars(math)[n], getattr(np, n)) for n in _MATH.split()},
    id(math.log): either(math.log, _log),
    id(np.isscalar): lambda value: (
        not isinstance(value, Rows) and np.isscalar(_of_known_type(value))
    ),
    id(np.iterable): lambda value: isinstance(value, Rows) or np.iterable(_of_known_type(value)),
    id(np.min): _of_results(np.min, np.minimum),
    id(np.max): _of_results(np.max, np.maximum),
    id(builtins.isinstance): _isinstance,
    id(builtins.len): _len,
    id(builtins.sum): _sum,
    id(builtins.min): _extreme(min, reductions.least, np.less),
    id(builtins.max): _extreme(max, reductions.greatest, np.greater),
}
