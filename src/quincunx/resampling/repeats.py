"""Between repeated rows and distinct rows with counts, whose cost ignores the total."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from quincunx.arrays import Array
from quincunx.data.distinct import Distinct
from quincunx.data.samples import Panel, Samples
from quincunx.runner import require_memory
from quincunx.statistics.base import Statistic

_WORTHWHILE = 80  # rows per distinct row: one binomial draw costs about as much as these
_LEAST_SEARCHED = 1600  # rows; with fewer, looking for repeats costs more than it saves
_SAMPLED = 8192
_MOST_REPEATED = 2**23  # values; beyond this only counts that average `_FEW` or less are repeated
_FEW = 16
_BYTES_PER_VALUE = 64  # a repeated value, with the copies that resampling it makes


def distinct_rows(panel: Panel) -> Distinct:
    """Rows are equal if they have the same values, labels and weight."""
    beside = [
        values for values in (panel.strata, panel.cluster, panel.weights) if values is not None
    ]
    return Distinct.of([*panel.samples, *beside])


def first_of_each(codes: Array) -> Array:
    """The rows at which a code occurs for the first time."""
    first = np.empty(codes.max() + 1, np.int64)
    first[codes[::-1]] = np.arange(codes.size)[::-1]
    return np.sort(first)


def distinct(panel: Panel) -> Panel:
    """Each row once, with its count, in the order in which they first occur."""
    codes, first, counts = distinct_rows(panel)
    if panel.counts is not None:
        counts = np.bincount(codes, panel.counts).astype(np.int64)
    return replace(panel.take(first), counts=counts)


def without_repeats(samples: Samples) -> Samples:
    """Heavily tied samples as distinct rows with counts, and any others as they are."""
    rows = samples.size // len(samples.panels[0].samples)
    if rows < _LEAST_SEARCHED or samples.shape or samples.clustered or samples.counted:
        return samples
    allowed = rows // _WORTHWHILE
    seen = min(_SAMPLED, 4 * allowed)
    for sample in samples.arrays:
        if np.unique(sample[:: max(1, sample.size // seen)]).size > min(allowed, seen // 2):
            return samples
    panels = list(map(distinct, samples.panels))
    return samples if sum(p.size for p in panels) > allowed else samples.with_panels(panels)


def heavily_tied(samples: Samples) -> Array:
    """Which data sets of a batch `without_repeats` would change."""
    rows = np.sum([panel.sets.sizes for panel in samples.panels], axis=0)
    tied = (rows >= _LEAST_SEARCHED) & (not (samples.shape or samples.clustered))
    for number in np.flatnonzero(tied).tolist():
        tied[number] = without_repeats(samples.alone(number)).counted
    return np.asarray(tied)


def _values_in(samples: Samples) -> int:
    """How many the repeated rows hold."""
    return math.prod(samples.shape) * sum(p.total * len(p.samples) for p in samples.panels)


def is_small(samples: Samples) -> bool:
    return _values_in(samples) <= _MOST_REPEATED


def pays_to_repeat(samples: Samples, draws: float) -> bool:
    """Whether repeated rows are quicker than this many binomial draws, and of a modest size.

    Free memory is not asked, since a seed must give the same answer on every machine.
    """
    total = sum(panel.total for panel in samples.panels)
    return total <= draws * (_WORTHWHILE if is_small(samples) else _FEW)


def counted_if_quicker(samples: Samples, draws: Callable[[Samples], float]) -> Samples:
    """Rows of a few classes, as their table. ``draws`` is as for `fitted_with_counts`."""
    if samples.shape or samples.clustered or samples.counted:
        return samples
    merged = samples.with_panels(map(distinct, samples.panels))
    return samples if pays_to_repeat(merged, draws(merged)) else merged


def repeated(samples: Samples, why: str = "") -> Samples:
    """Every row as often as it occurs. ``why`` says, if they do not fit, what needs them."""
    if not samples.counted:
        return samples
    require_memory(
        _BYTES_PER_VALUE * _values_in(samples),
        f"the {sum(panel.total for panel in samples.panels):,} rows that counts stands for",
        why or "use fewer rows or columns at a time",
    )
    return samples.with_panels(
        replace(panel, counts=None).take(np.repeat(np.arange(panel.size), panel.occurrences))
        for panel in samples.panels
    )


def fitted_with_counts(
    statistic: Statistic,
    samples: Samples,
    fit: Callable[[Statistic, Samples], Statistic],
    draws: Callable[[Samples], float],
) -> tuple[Statistic, Samples]:
    """The statistic as ``fit`` makes it, and its samples: distinct rows with counts, or repeated.

    ``draws`` says what a replicate of the distinct rows would cost, in binomial draws.
    """
    if not samples.counted:
        return fit(statistic, samples), samples
    merged, why = samples.with_panels(map(distinct, samples.panels)), ""
    if not pays_to_repeat(merged, draws(merged)):
        try:
            if not (fitted := fit(statistic, merged)).opaque:
                return fitted, merged
        except Exception:
            if not statistic.opaque:  # a function may only need more rows than these
                raise
        why = (
            f"the {statistic.name} runs as written, so it must see every one; a named or traced "
            "statistic needs only the distinct rows"
        )
    rows = repeated(samples, why)
    return fit(statistic, rows), rows
