"""NumPy's reductions of symbols, with its arguments and its types."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions import operations as op
from quincunx.expressions.graph import ZERO
from quincunx.statistics.tracing.symbols import ACROSS_OUTCOMES, FLOAT, Number, Rows, elementwise


def as_rows(values: Sequence[Any]) -> list[Rows]:
    """Arrays of the same rows, of which some may come from outside."""
    first = next((value for value in values if isinstance(value, Rows)), None)
    if first is None:
        raise TypeError("no rows")
    return [first.aligned(value) for value in values]


def objects(values: Any, shape: tuple[int, ...]) -> Any:
    """An array of numbers' symbols, or one if it has no axes."""
    return np.array(values, object).reshape(shape)[()]


def _along_rows(a: Rows, axis: Any, dtype: Any = None, where: Any = True) -> Rows:
    if not isinstance(a, Rows):
        raise TypeError("no rows")
    if axis not in (-1, a.ndim - 1, (-1,), (a.ndim - 1,)) and not (axis is None and a.ndim == 1):
        a.recorder.refuse(ACROSS_OUTCOMES)
    if dtype is not None:
        a = a.astype(dtype)
    return a if where is True else a.where_true(where)


def _alone(a: Number) -> Number:
    """A result that is reduced again, which changes nothing unless it has several outcomes."""
    setting = a.recorder.setting
    return a.recorder.refuse(ACROSS_OUTCOMES) if setting.vectorized and setting.outcomes else a


def _total(a: Rows, dtype: Any = None) -> Number:
    recorder = a.recorder
    if recorder.setting.weighted != a.weighted:
        recorder.refuse("it adds up rows without their weights")
    nodes = (
        recorder.count(part.subset)
        if a.is_weights
        else recorder.total(a.node_of(part), part.subset)
        for part in a.parts
    )
    node = functools.reduce(functools.partial(recorder.apply, op.ADD), nodes)
    return Number(recorder, node, np.ones(1, a.dtype_).sum(dtype=dtype).dtype)


def _mean(a: Rows) -> Any:
    pieces = [a.like([part], a.dtype_, a.weighted) for part in a.parts]
    if len(pieces) == 1 or any(part.subset.mask is not None for part in a.parts):
        return _total(a, FLOAT) / a.length
    first, *others = map(_mean, pieces)  # about the first, so that a common offset cancels
    leads = (piece.length * (mean - first) for piece, mean in zip(pieces[1:], others))
    return first + functools.reduce(operator.add, leads) / a.length


def total(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    if isinstance(a, Number):
        return _alone(a) * 1
    a = _along_rows(a, axis, dtype, where)
    value, recorder = _total(a), a.recorder
    if all(part.subset.mask is None or part.step is not None for part in a.parts):
        return value
    # A sum of no rows is 0, even if what was fed back into them is then undefined.
    counts = (recorder.count(part.subset) for part in a.parts)
    count = functools.reduce(functools.partial(recorder.apply, op.ADD), counts)
    return Number(recorder, recorder.apply(op.WHERE, count, value.node, ZERO), value.dtype_)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    if dtype is not None and np.dtype(dtype) != FLOAT:
        raise TypeError("a mean in whole numbers")
    return _alone(a) / 1 if isinstance(a, Number) else _mean(_along_rows(a, axis, None, where))


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(a != 0, axis)


def _degrees_of_freedom(a: Rows, ddof: Any) -> Any:
    """NumPy takes none to be negative. That is no kink of the statistic's."""
    if not isinstance(ddof, Number) and ddof == 0:
        return a.length
    left = a.length - ddof
    return Number(a.recorder, a.recorder.apply(op.MAXIMUM, left.node, 0), FLOAT)


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: Any = None,
) -> Any:
    a = _along_rows(a, axis, None, where)
    squares = _total((a - mean(a, -1, dtype)) ** 2)
    return squares / _degrees_of_freedom(a, ddof if correction is None else correction)


def std(*arguments: Any, **options: Any) -> Any:
    return np.sqrt(var(*arguments, **options))


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    if weights is None:
        value, size = mean(a, axis), 1.0 * a.length
    else:
        a, weights = as_rows([a, weights])
        a, size = _along_rows(a, axis), 1.0 * _total(weights)
        if weights.weighted:
            value = _total(weights * a) / size
        else:
            centre = _mean(a)  # so that an offset takes no digits
            value = centre + _total(weights * (a - centre)) / size
    return (value, size) if returned else value


def dot(a: Any, b: Any) -> Any:
    a, b = as_rows([a, b])
    if np.result_type(a.dtype_, b.dtype_) not in (FLOAT, np.int64):
        a.recorder.refuse(f"it takes a dot product of {a.dtype_}")
    return total(a * b)


def vecdot(a: Any, b: Any, axis: Any = -1) -> Any:
    return dot(a, b) if a.ndim == 1 else total(a * b, axis)


def products_about_means(variables: Sequence[Rows], weights: Rows | None = None) -> Array:
    """The matrix of sums of products of deviations."""
    deviations = [v - average(v, -1, weights) for v in variables]
    products = [a * b for a in deviations for b in deviations]
    sums = [_total(product if weights is None else weights * product) for product in products]
    return np.array(sums, object).reshape(len(variables), -1)


def _variables(m: Any, y: Any, rowvar: bool) -> list[Rows]:
    is_list = [isinstance(given, list | tuple) and isinstance(given[0], Rows) for given in (m, y)]
    if any(is_list) and not rowvar:
        raise TypeError("rows as variables")
    given = [*(m if is_list[0] else [m]), *(y if is_list[1] else [] if y is None else [y])]
    return [_along_rows(variable, None) for variable in as_rows(given)]


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    *,
    aweights: Any = None,
) -> Any:
    variables, ddof = _variables(m, y, rowvar), 1 - bias if ddof is None else ddof
    if aweights is None:
        divisor = _degrees_of_freedom(variables[0], ddof)
    else:
        aweights = variables[0].aligned(aweights)
        divisor = 1.0 * _total(aweights)
        if ddof != 0:
            divisor = divisor - ddof * _total(1.0 * aweights * aweights) / divisor
    sums = products_about_means(variables, aweights)
    return np.squeeze(elementwise(np.divide, sums, divisor))[()]


def correlation(sums: Array, i: int = 0, j: int = 1) -> Number:
    """From `products_about_means`. It is kept from rounding past 1, which is no kink either."""
    r = sums[i, j] / (np.sqrt(sums[i, i]) * np.sqrt(sums[j, j]))
    graph = r.recorder.graph
    below = graph.apply(op.MINIMUM, r.node, graph.number(1))
    return Number(r.recorder, graph.apply(op.MAXIMUM, below, graph.number(-1)), FLOAT)


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    sums = products_about_means(_variables(x, y, rowvar))
    values = [correlation(sums, *sorted(index)) for index in np.ndindex(sums.shape)]
    return np.squeeze(objects(values, sums.shape))[()]


def window(a: Any, axis: Any, level: float, *, trimmed: bool = False, dtype: Any = FLOAT) -> Number:
    a = _along_rows(a, axis)
    recorder, (part, *others) = a.recorder, a.parts
    if recorder.setting.weighted:
        recorder.refuse("it takes a quantile of rows that have weights")
    if others or part.step is None:
        what = "samples laid end to end" if others else "what a reduction was fed back into"
        recorder.refuse(f"it takes a quantile of {what}")
    a.node_of(part)  # for its check of the type
    return Number(recorder, recorder.window(part.step, part.subset, level, trimmed), dtype)


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Any:
    if method != "linear":
        a.recorder.refuse(f"it takes a quantile by the method {method!r}")
    levels = np.asarray(q, np.float64)
    return objects([window(a, axis, level) for level in levels.ravel().tolist()], levels.shape)


def percentile(a: Any, q: Any, *arguments: Any, **options: Any) -> Any:
    return quantile(a, np.asarray(q, np.float64) / 100, *arguments, **options)


def median(
    a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False
) -> Any:
    return window(a, axis, 0.5)


def least(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return window(a, axis, 0.0, dtype=a.dtype_)


def greatest(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return window(a, axis, 1.0, dtype=a.dtype_)


def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return greatest(a, axis) - least(a, axis)


def present(a: Rows) -> Rows:
    """The rows that are not NaN."""
    recorder = a.recorder
    are_samples = all(part.step in range(recorder.width) for part in a.parts)
    if not recorder.setting.has_nan and (are_samples or a.dtype_ != FLOAT):
        return a
    return a.where_true(~np.isnan(a))


def skipping_nan(reduction: Any) -> Any:
    return lambda a, *arguments, **options: reduction(present(a), *arguments, **options)
