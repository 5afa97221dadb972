"""From the user's function to a statistic that runs in the kernels, or the reason why not."""

import math
from collections.abc import Hashable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Samples
from quincunx.expressions.symbols import UntraceableError
from quincunx.statistics.naming import in_order
from quincunx.statistics.tracing.fingerprints import fingerprint
from quincunx.statistics.tracing.formula import Formula, Subset
from quincunx.statistics.tracing.isolation import STATEFUL, Isolation
from quincunx.statistics.tracing.recording import Part, Recorder, unit_weights
from quincunx.statistics.tracing.setting import Resampling, Setting
from quincunx.statistics.tracing.sizes import Conditions
from quincunx.statistics.tracing.statistic import Traced
from quincunx.statistics.tracing.symbols import FLOAT, PLAIN, Number, Rows
from quincunx.statistics.tracing.trials import AGREEMENT, require_agreement
from quincunx.statistics.user import Function

_FIELDS = [field.name for field in fields(Function)]
_MOST_KNOWN = 256
_KNOWN: dict[Hashable, Formula | str] = {}  # checked formulas, and reasons for having none


def traced(function: Function, samples: Samples, resampling: Resampling) -> Function:
    """A function that has been tried on these samples, as `Traced` or with the reason why not."""
    if function.refusal:
        return function
    dtypes = [np.float64] * len(function.dtypes) if function.compiled else function.dtypes
    setting = Setting.of(samples, resampling, dtypes, function.vectorized, function.weighted)
    try:
        with np.errstate(all="ignore"):
            return _traced(function, setting)
    except UntraceableError as error:
        return replace(function, refusal=str(error))


def _traced(function: Function, setting: Setting) -> Traced:
    """A formula that is known needs no trials, if it gives the function's value on these data."""
    key = (mark := fingerprint(function.function)) and (mark, setting.kind)
    if isinstance(known := _KNOWN.get(key), str):
        raise UntraceableError(known)
    if known is not None:
        statistic = _as_statistic(known, function, setting)
        if (abs(statistic.on_data - function.on_data) <= AGREEMENT * abs(function.on_data)).all():
            return statistic
    recorder = Recorder(setting)
    try:
        formula = known or _record(function, recorder)
    except UntraceableError as error:
        _remember(key, recorder, str(error))
        raise
    statistic = _as_statistic(formula, function, setting)
    require_agreement(statistic, function, setting, recorder.needs_sizes)
    _remember(key, recorder, formula)
    if not recorder.needs_sizes:
        return statistic
    conditions = Conditions(setting, tuple(recorder.settled_values))
    return replace(statistic, conditions=conditions, has_outside_rows=recorder.has_outside_rows)


def _remember(key: Hashable, recorder: Recorder, found: Formula | str) -> None:
    if len(_KNOWN) >= _MOST_KNOWN:
        _KNOWN.clear()
    if key is not None and not recorder.needs_sizes:
        _KNOWN[key] = found


def _as_statistic(formula: Formula, function: Function, setting: Setting) -> Traced:
    shape = function.shape[: max(0, len(function.shape) - len(setting.outcomes))]
    if (*shape, *setting.outcomes) != function.shape or math.prod(shape) != len(formula.outputs):
        raise UntraceableError("its values are not laid out with the outcomes last")
    given = {name: getattr(function, name) for name in _FIELDS}
    given.update(dtypes=setting.dtypes, compiled=False, block_size=1, smooth=formula.smooth)
    statistic = Traced(**given, formula=formula, own_shape=shape, data=setting.samples.arrays)
    object.__setattr__(statistic, "on_data", _estimate(statistic, setting.samples))
    return statistic


def _record(function: Function, recorder: Recorder) -> Formula:
    setting, isolation = recorder.setting, Isolation()
    arguments: list[Any] = [None] * len(setting.dtypes)
    for index, group in enumerate(setting.groups):
        for position, sample in enumerate(group):
            part = Part(Subset(index), position)
            arguments[sample] = Rows(recorder, [part], np.dtype(setting.dtypes[sample]))
    options: dict[str, Any] = {"axis": -1} if function.vectorized else {}
    if function.weighted:
        part = Part(Subset(0), recorder.step(unit_weights, 0))
        options["weights"] = Rows(recorder, [part], FLOAT, weighted=True)
    try:
        value = isolation(function.function)(*arguments, **options)
        values = np.array(in_order(value, function.names, "statistic"), object).ravel().tolist()
    except UntraceableError:
        raise
    except Exception as error:
        isolation.require_unchanged()
        reason = f"it raised {type(error).__name__} when given symbols"
        raise UntraceableError(STATEFUL if "read-only" in str(error) else reason) from None
    if recorder.refusal:
        raise UntraceableError(recorder.refusal)
    isolation.require_unchanged()
    if not all(isinstance(value, Number | PLAIN) for value in values):
        raise UntraceableError("it returns what is not a formula of its samples")
    graph = recorder.graph
    formula = recorder.formula(
        [v.node if isinstance(v, Number) else graph.number(v) for v in values]
    )
    if not (formula.variables or formula.windows):
        raise UntraceableError(
            "it adds up and sorts no values; count chosen rows with np.sum(x > 0)"
        )
    return formula


def _estimate(statistic: Traced, samples: Samples) -> Array:
    """The formula's value on the data, if it can be had from sums of them."""
    formula, arrays = statistic.formula, samples.arrays
    variable = statistic.variables_of(arrays)
    try:
        value_of = formula.directly(variable)
    except (ArithmeticError, TypeError, ValueError):
        raise UntraceableError("its work on the rows fails on some that it leaves out") from None
    whole = value_of
    if samples.counted and formula.whole:
        whole = formula.directly(variable, [panel.counts for panel in samples.panels])
    if formula.overflows(whole):
        raise UntraceableError("its whole numbers are large enough to overflow")
    if not formula.is_finite(variable, statistic.lowered.totals):
        raise UntraceableError("what it adds up or sorts is infinite or undefined in some rows")
    return statistic.shaped(formula.stacked(value_of, samples.shape))
