"""Between repeated rows and distinct rows with counts, whose cost ignores the total."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.distinct import Distinct, first_and_counts
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Panel, Samples
from quincunx.runner import require_memory
from quincunx.statistics.base import Statistic

_WORTHWHILE = 80  # rows per distinct row: one binomial draw costs about as much as these
_LEAST_SEARCHED = 1600  # rows; with fewer, looking for repeats costs more than it saves
_SAMPLED = 8192
_MOST_OUTCOMES = 8  # with more, whole rows seldom repeat
_MOST_REPEATED = 2**23  # values; beyond this only counts that average `_FEW` or less are repeated
_FEW = 16
_BYTES_PER_VALUE = 64  # a repeated value, with the copies that resampling it makes


def _compared(panel: Panel) -> list[Array]:
    """Rows are equal if they have the same values, labels and weight, and are of one data set."""
    owners = None if panel.offsets is None else panel.offsets.owners()
    beside = panel.strata, panel.cluster, panel.weights, owners
    return [*panel.samples, *(values for values in beside if values is not None)]


def distinct_rows(panel: Panel) -> Distinct:
    return Distinct.of(_compared(panel))


def first_of_each(codes: Array) -> Array:
    """The rows at which a code occurs for the first time."""
    first = np.empty(codes.max() + 1, np.int64)
    first[codes[::-1]] = np.arange(codes.size)[::-1]
    return np.sort(first)


def distinct(panel: Panel) -> Panel:
    """Each row once, with its count, in the order in which they first occur."""
    if panel.counts is None:
        first, counts = first_and_counts(_compared(panel))
    else:
        codes, first, _ = distinct_rows(panel)
        counts = np.bincount(codes, panel.counts).astype(np.int64)
    offsets = panel.offsets and Offsets(np.searchsorted(first, panel.offsets.edges))
    return replace(panel.take(first, offsets), counts=counts)


def merged(samples: Samples) -> Samples:
    """The `distinct` rows of every panel."""
    return samples.with_panels(map(distinct, samples.panels))


def _may_merge(samples: Samples) -> bool:
    return math.prod(samples.shape) <= _MOST_OUTCOMES and not (samples.clustered or samples.counted)


def _may_be_tied(samples: Samples, rows: int) -> bool:
    """Whether a few of one data set's rows leave it possible that merging them all would pay."""
    allowed = rows // _WORTHWHILE
    seen = min(_SAMPLED, 4 * allowed)
    return all(
        np.unique(sample[..., :: max(1, sample.shape[-1] // seen)]).size <= min(allowed, seen // 2)
        for sample in samples.arrays
    )


def without_repeats(samples: Samples) -> Samples:
    """Heavily tied samples as distinct rows with counts, and any others as they are.

    In a batch, all the data sets must be `heavily_tied`, or none.
    """
    if samples.size < _LEAST_SEARCHED or not _may_merge(samples):
        return samples
    rows = sum(panel.size for panel in samples.panels)
    if samples.batch_shape:
        return merged(samples) if without_repeats(samples.alone(0)).counted else samples
    if rows < _LEAST_SEARCHED or not _may_be_tied(samples, rows):
        return samples
    few = merged(samples)
    return few if few.set_sizes.item() <= rows // _WORTHWHILE else samples


def heavily_tied(samples: Samples) -> Array:
    """Which data sets of a batch `without_repeats` would change."""
    rows = samples.set_sizes
    tied = (rows >= _LEAST_SEARCHED) & _may_merge(samples)
    for number in np.flatnonzero(tied).tolist():
        tied[number] = _may_be_tied(samples.alone(number), rows[number])
    if (own := np.flatnonzero(tied)).size:
        tied[own] = merged(samples.take(own)).set_sizes <= rows[own] // _WORTHWHILE
    return np.asarray(tied)


def _values_in(samples: Samples) -> Any:
    """How many the repeated rows hold, in a batch for each data set."""
    return math.prod(samples.shape) * sum(p.set_totals * len(p.samples) for p in samples.panels)


def is_small(samples: Samples) -> Any:
    return _values_in(samples) <= _MOST_REPEATED


def pays_to_repeat(samples: Samples, draws: Any) -> Any:
    """Whether repeated rows are quicker than this many binomial draws, and of a modest size.

    A batch has both for each data set. Free memory is not asked, since a seed must give the same
    answer on every machine.
    """
    return samples.set_totals <= draws * np.where(is_small(samples), _WORTHWHILE, _FEW)


def rows_at_most(sizes: Array, totals: Array) -> Array:
    """How many rows are resampled, if so many stand for these totals and may be repeated."""
    return np.minimum(totals, _WORTHWHILE * sizes)


def repeated(samples: Samples, why: str = "") -> Samples:
    """Every row as often as it occurs. ``why`` says, if they do not fit, what needs them."""
    if not samples.counted:
        return samples
    require_memory(
        _BYTES_PER_VALUE * float(np.sum(_values_in(samples))),
        f"the {sum(panel.total for panel in samples.panels):,} rows that counts stands for",
        why or "use fewer rows or columns at a time",
    )
    return samples.with_panels(
        replace(panel, counts=None).take(
            np.repeat(np.arange(panel.size), panel.occurrences),
            panel.offsets and Offsets.of_sizes(panel.set_totals),
        )
        for panel in samples.panels
    )


def fitted_with_counts(
    statistic: Statistic,
    samples: Samples,
    fit: Callable[[Statistic, Samples], Statistic],
    draws: Callable[[Samples], float],
) -> tuple[Statistic, Samples]:
    """The statistic as ``fit`` makes it, and its samples: distinct rows with counts, or repeated.

    ``draws`` says what a replicate of the distinct rows would cost, in binomial draws. In a
    batch it must pay to repeat all the data sets, or none.
    """
    if not samples.counted:
        return fit(statistic, samples), samples
    few, why = merged(samples), ""
    if not np.all(pays_to_repeat(few, draws(few))):
        try:
            if not (fitted := fit(statistic, few)).opaque:
                return fitted, few
        except Exception:
            if not statistic.opaque:  # a function may only need more rows than these
                raise
        why = (
            f"the {statistic.name} runs as written, so it must see every one; a named or traced "
            "statistic needs only the distinct rows"
        )
    rows = repeated(samples, why)
    return fit(statistic, rows), rows
