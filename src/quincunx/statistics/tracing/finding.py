"""Calling a statistic on symbols, and checking what is found against real calls."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.data.samples import Samples
from quincunx.expressions.symbols import UntraceableError
from quincunx.statistics.naming import in_order
from quincunx.statistics.tracing.formula import Formula, Subset, Variable
from quincunx.statistics.tracing.isolation import STATEFUL, Isolation
from quincunx.statistics.tracing.lowering import lowered
from quincunx.statistics.tracing.recording import Recorder
from quincunx.statistics.tracing.setting import Resampling, Setting
from quincunx.statistics.tracing.statistic import Traced
from quincunx.statistics.tracing.symbols import FLOAT, PLAIN, Number, Part, Rows, unit_weights
from quincunx.statistics.user import Function

_TRIAL_ROWS = 23  # and a few more in each further group, so that no two sizes are equal
_TRIAL_DRAWS = np.random.default_rng(0).random((2, 1024))
_AGREEMENT = 1e-9  # of a value's size, beyond what an offset in the data costs the function
_MOST_ROUNDING = 1e-3
_LARGEST_WHOLE = 2.0**53  # floats hold whole numbers to here, and int64 overflows 1,024 times later
_DISAGREES = "its formula disagrees with real calls"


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
    """``by`` groups share a formula, unless it depends on their sizes."""
    formula = function.formulas.get(setting)
    is_new = formula is None
    if is_new:
        recorder = Recorder(setting)
        try:
            formula = _record(function, recorder)
            lowered(formula.nodes, formula.outputs)  # which may be too long
        except UntraceableError as error:
            formula = str(error)
    if isinstance(formula, str):
        if is_new and not recorder.needs_sizes:
            function.formulas[setting] = formula
        raise UntraceableError(formula)
    assert formula is not None
    own_shape = function.shape[: max(0, len(function.shape) - len(setting.outcomes))]
    if (*own_shape, *setting.outcomes) != function.shape or np.prod(own_shape) != len(
        formula.outputs
    ):
        raise UntraceableError("its values are not laid out with the outcomes last")
    given = {field.name: getattr(function, field.name) for field in fields(Function)}
    given |= {
        "dtypes": setting.dtypes,
        "compiled": False,
        "block_size": 1,
        "smooth": formula.smooth,
    }
    statistic = Traced(**given, formula=formula, own_shape=own_shape)
    estimate = _estimate(statistic, setting.samples)
    if is_new or not np.allclose(estimate, function.on_data, _AGREEMENT, 0):
        needs_sizes = is_new and recorder.needs_sizes
        _check(statistic, function, setting, estimate, needs_sizes)
        if not needs_sizes:
            function.formulas[setting] = formula
    object.__setattr__(statistic, "on_data", estimate)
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
        raise UntraceableError("it does not depend on its samples' values")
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
    if any(np.any(abs(whole(node)) > _LARGEST_WHOLE) for node in formula.whole):
        raise UntraceableError("its whole numbers are large enough to overflow")
    if not formula.is_finite(variable, statistic.lowered.totals):
        raise UntraceableError("what it adds up or sorts is infinite or undefined in some rows")
    return statistic.shaped(formula.stacked(value_of, samples.shape))


def _trials(setting: Setting, own_sizes: bool) -> list[Array]:
    """Two resamples of each sample, along a first axis, in which none is constant."""
    arrays, trials = setting.samples.arrays, {}
    for index, (group, rows) in enumerate(zip(setting.groups, setting.sizes)):
        size = rows if own_sizes else _TRIAL_ROWS + index % _TRIAL_ROWS
        if size + index <= _TRIAL_DRAWS.shape[1]:
            draws = _TRIAL_DRAWS[:, index : index + size]
        else:
            draws = np.random.default_rng(index).random((2, size))
        drawn = (draws * rows).astype(np.intp)
        for position, sample in enumerate(group):
            values = np.moveaxis(arrays[sample][..., drawn], -2, 0)
            if np.count_nonzero(flat := (values == values[..., :1]).all(axis=-1, keepdims=True)):
                bumps = flat * (np.arange(size) % (2 + position) == 0)
                values = np.where(values == 1, values - bumps, values + bumps)
            trials[sample] = values
    return [trials[sample] for sample in range(len(arrays))]


def _check(
    statistic: Traced, function: Function, setting: Setting, estimate: Array, needs_sizes: bool
) -> None:
    """Values that are not finite say nothing: there the function may give rounding errors."""
    is_masked = any(subset.mask is not None for subset in statistic.formula.subsets.values())
    trials = _trials(setting, needs_sizes or is_masked)
    own_axes, pairs = len(statistic.own_shape), [(estimate, function.on_data)]
    if setting.outcomes and not function.vectorized:  # each outcome would be a call
        trials = [trial[(slice(None), *[slice(1)] * len(setting.outcomes))] for trial in trials]
    weights: Any = None
    if function.weighted:
        rows = trials[0].shape[-1]
        weights = (1 + np.arange(rows) % 3) / (1 + np.arange(rows) % 3).mean()
    weighing = None if weights is None else [weights]
    try:
        value_of = statistic.formula.directly(statistic.variables_of(trials), weighing)
        found = statistic.shaped(statistic.formula.stacked(value_of, trials[0].shape[:-1]))
        for index, ours in enumerate(np.moveaxis(found, own_axes, 0)):
            given = [trial[index] for trial in trials]
            if weights is not None:
                given.append(np.broadcast_to(weights, given[0].shape))
            if np.isfinite(ours).any():
                pairs.append((ours, function(given).reshape(ours.shape)))
    except Exception as error:
        raise UntraceableError(f"it raised {type(error).__name__} on a trial resample") from None
    finite = [np.where(np.isfinite(ours), abs(ours), 0.0) for ours, _ in pairs]
    size = np.max([f.reshape(*statistic.own_shape, -1).max(axis=-1) for f in finite], axis=0)
    size = size.reshape(statistic.own_shape + (1,) * len(setting.outcomes))

    def agrees(tolerance: float) -> bool:
        return all(
            ((abs(ours - real) <= tolerance * size) | ~np.isfinite(ours)).all()
            for ours, real in pairs
        )

    is_seen = np.any(
        [np.isfinite(o).reshape(*statistic.own_shape, -1).any(axis=-1) for o, _ in pairs], axis=0
    )
    if not is_seen.all():
        raise UntraceableError("it is undefined on the data and on trial resamples")
    if not (agrees(_AGREEMENT) or agrees(_rounding(statistic, setting.samples.arrays))):
        raise UntraceableError(_DISAGREES)


def _rounding(statistic: Traced, arrays: Sequence[Array]) -> float:
    """The share of its value that a function may lose because the data lie far from zero."""
    formula, variable, offset = statistic.formula, statistic.variables_of(arrays), 1.0
    sources: list[Variable] = [*formula.variables.values(), *(w.variable for w in formula.windows)]
    for values in map(variable, sources):
        ratios = abs(np.nanmean(values, axis=-1)) / np.nanstd(values, axis=-1)
        offset = max(offset, np.max(np.where(np.isfinite(ratios), ratios, 0.0)))
    return min(1000 * EPSILON * offset, _MOST_ROUNDING)
