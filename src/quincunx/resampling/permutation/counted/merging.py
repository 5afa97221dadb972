"""When a test of plain rows is quicker as one of distinct rows with counts."""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Samples
from quincunx.resampling.permutation.counted.testing import draws_for
from quincunx.resampling.permutation.decimals import Decimals, as_written, size_in_gaps
from quincunx.resampling.repeats import without_repeats
from quincunx.statistics.base import Statistic, Sum

# In rows, of a shuffle and of a mask, that take as long as one draw of a table's cell.
_SHUFFLED, _MASKED = 80, 320
_SETTING_UP = 100_000  # draws, in all the replicates together
# Tables judge ties by a tolerance, which is wider than rounding and must not span two true values.
_WIDEST = 1e4  # the size of the data, in least gaps
_FINEST = 1e10  # steps of a row's term, times the rows; the tolerance is then below 0.1 of a step
_MOST_SCALED = 1e40  # rows are scaled so that no power underflows or overflows, but tables are not


def least_rows_merged(statistic: Statistic, kind: str, n_resamples: float) -> float:
    """The rows that repay setting up a table. An exact test has its own ways with ties."""
    if kind == "shuffle" or n_resamples == np.inf or statistic.opaque:
        return np.inf
    return _rows_per_draw(kind) * _SETTING_UP / n_resamples


def merged_if_tied(statistic: Statistic, samples: Samples, kind: str, least: float) -> Samples:
    """Heavily tied samples of more than the ``least`` rows with counts; others as they are."""
    if samples.size <= least:
        return samples
    spare = sum(panel.size for panel in samples.panels) - least
    if spare <= 0 or (merged := without_repeats(samples)) is samples:
        return samples
    pays = spare > _rows_per_draw(kind) * draws_for(kind, merged)
    return merged if pays and _keeps_ties(statistic, merged, kind) else samples


def are_merged(statistic: Statistic, batch: Samples, kind: str, least: float) -> Array:
    """Which data sets `merged_if_tied` would change."""
    merged = np.sum([panel.sets.sizes for panel in batch.panels], axis=0) > least
    for number in np.flatnonzero(merged).tolist():
        merged[number] = merged_if_tied(statistic, batch.alone(number), kind, least).counted
    return np.asarray(merged)


def _rows_per_draw(kind: str) -> int:
    return _SHUFFLED if kind == "pairings" else _MASKED


def _keeps_ties(statistic: Statistic, merged: Samples, kind: str) -> bool:
    """Whether the tolerance parts all the values that exact arithmetic would."""
    if size_in_gaps(np.concatenate(merged.arrays, axis=None)) > _WIDEST:
        return False
    variables = merged.arrays if kind == "pairings" else [np.concatenate(merged.arrays, axis=-1)]
    if statistic.users_own:  # a function that is linear in one sum has the ties of its decimals
        return all(as_written(variable) is variable for variable in variables)
    if statistic.kernel not in ("sums", "windows"):
        return True  # ranks move by halves
    sizes, sums = [panel.total for panel in merged.panels], statistic.rises_with
    steps = math.prod(map(_size_in_steps, variables))
    if not sums:
        steps **= statistic.degree
    elif Sum.WELCH in sums and min(sizes) < max(sizes) and np.unique(variables[0]).size > 2:
        # Equal sums are parted by their squares, which weigh only as much as the sizes differ.
        steps *= steps * sum(sizes) / (max(sizes) - min(sizes))
    return steps * sum(sizes) <= _FINEST


def _size_in_steps(variable: Array) -> float:
    """The greatest of any outcome. Sums of decimals move by their greatest common divisor."""
    decimals, sizes = Decimals(variable), []
    for values, scale, is_decimal, is_whole in zip(
        decimals.scaled, decimals.scale, decimals.is_decimal, decimals.is_whole
    ):
        if not 1 / _MOST_SCALED < scale < _MOST_SCALED:
            return math.inf
        if is_whole:
            sizes.append(abs(values).max() / max(1, np.gcd.reduce(values.astype(np.int64))))
        else:
            sizes.append(math.inf if is_decimal else size_in_gaps(values))
    return float(max(sizes))
