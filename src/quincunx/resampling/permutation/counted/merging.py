"""When a test of plain rows is quicker as one of distinct rows with counts."""

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Samples
from quincunx.resampling.permutation.counted.testing import draws_for
from quincunx.resampling.repeats import without_repeats
from quincunx.statistics.base import Statistic

# In rows, of a shuffle and of a mask, that take as long as one draw of a table's cell.
_SHUFFLED, _MASKED = 80, 320
_SETTING_UP = 100_000  # draws, in all the replicates together
_WIDEST = 1e4  # gaps; tables have no exact arithmetic, and further out it is needed for ties


def least_rows_merged(statistic: Statistic, kind: str, n_resamples: float) -> float:
    """The rows that repay setting up a table. An exact test has its own ways with ties."""
    if kind == "shuffle" or n_resamples == np.inf or statistic.opaque:
        return np.inf
    return _rows_per_draw(kind) * _SETTING_UP / n_resamples


def merged_if_tied(samples: Samples, kind: str, least: float) -> Samples:
    """Heavily tied samples of more than the ``least`` rows with counts; others as they are."""
    if samples.size <= least:
        return samples
    spare = sum(panel.size for panel in samples.panels) - least
    if spare <= 0 or (merged := without_repeats(samples)) is samples:
        return samples
    pays = spare > _rows_per_draw(kind) * draws_for(kind, merged)
    return merged if pays and _are_coarse(np.concatenate(merged.arrays, axis=None)) else samples


def are_merged(batch: Samples, kind: str, least: float) -> Array:
    """Which data sets `merged_if_tied` would change."""
    merged = np.sum([panel.sets.sizes for panel in batch.panels], axis=0) > least
    for number in np.flatnonzero(merged).tolist():
        merged[number] = merged_if_tied(batch.alone(number), kind, least).counted
    return np.asarray(merged)


def _rows_per_draw(kind: str) -> int:
    return _SHUFFLED if kind == "pairings" else _MASKED


def _are_coarse(values: Array) -> bool:
    return bool(abs(values).max() <= _WIDEST * np.diff(np.unique(values)).min(initial=np.inf))
