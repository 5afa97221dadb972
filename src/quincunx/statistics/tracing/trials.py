"""Checking a formula against real calls of the function, on the data and on trial resamples."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.expressions.symbols import UntraceableError
from quincunx.statistics.tracing.setting import Setting
from quincunx.statistics.tracing.statistic import Traced
from quincunx.statistics.user import Function

AGREEMENT = 1e-9  # of a value's size, beyond what an offset in the data costs the function
_MOST_ROUNDING = 1e-3
_TRIAL_ROWS = 23  # and a few more in each further group, so that no two sizes are equal
_TRIAL_DRAWS = np.random.default_rng(0).random((2, 1024))


def require_agreement(
    statistic: Traced, function: Function, setting: Setting, needs_sizes: bool
) -> None:
    """``needs_sizes`` if the formula holds only for samples of the data's sizes."""
    is_masked = any(subset.mask is not None for subset in statistic.formula.subsets.values())
    trials = _resamples(setting, needs_sizes or is_masked)
    # Where constant data leave the formula undefined, the function may give its rounding errors.
    on_data = np.where(np.isfinite(statistic.on_data), function.on_data, statistic.on_data)
    try:
        pairs = [(statistic.on_data, on_data), *_both_values(statistic, function, setting, trials)]
    except Exception as error:
        raise UntraceableError(f"it raised {type(error).__name__} on a trial resample") from None
    count = len(statistic.formula.outputs)
    ours, real = (np.hstack([v.reshape(count, -1) for v in values]) for values in zip(*pairs))
    is_finite = np.isfinite(ours)
    if not is_finite.any(axis=1).all():
        raise UntraceableError("it is undefined on the data and on trial resamples")
    size = np.max(abs(ours), axis=1, keepdims=True, initial=0.0, where=is_finite)
    errors = np.where(is_finite | np.isfinite(real), abs(ours - real), 0.0)
    if not (
        (errors <= AGREEMENT * size).all()
        or (errors <= _rounding(statistic, setting.samples.arrays) * size).all()
    ):
        raise UntraceableError("its formula disagrees with real calls")


def _resamples(setting: Setting, own_sizes: bool) -> list[Array]:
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


def _both_values(
    statistic: Traced, function: Function, setting: Setting, trials: list[Array]
) -> Iterator[tuple[Array, Array]]:
    """The formula's and the function's, on each trial."""
    if setting.outcomes and not function.vectorized:  # each outcome would be a call
        trials = [trial[(slice(None), *[slice(1)] * len(setting.outcomes))] for trial in trials]
    formula, shape = statistic.formula, trials[0].shape
    weights: list[Any] = []
    if function.weighted:
        uneven = 1 + np.arange(shape[-1]) % 3
        weights = [uneven / uneven.mean()]
    value_of = formula.directly(statistic.variables_of(trials), weights or None)
    for index, ours in enumerate(formula.stacked(value_of, shape[:-1]).swapaxes(0, 1)):
        given = [trial[index] for trial in trials]
        given += [np.broadcast_to(own, shape[1:]) for own in weights]
        yield ours, function(given).reshape(ours.shape)


def _rounding(statistic: Traced, arrays: Sequence[Array]) -> float:
    """The share of its value that a function may lose because the data lie far from zero."""
    offset = 1.0
    for values in map(statistic.variables_of(arrays), statistic.formula.sources.values()):
        present = np.ma.masked_invalid(values)
        offset = max(offset, np.ma.filled(abs(present.mean(-1)) / present.std(-1), 0.0).max())
    return min(1000 * EPSILON * offset, _MOST_ROUNDING)
