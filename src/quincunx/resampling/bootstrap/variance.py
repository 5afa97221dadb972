"""How much of a design's variance its resamples show, and how well that variance is known."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.labels import cross, sort_by
from quincunx.errors import warn
from quincunx.kernels.intervals.jackknife import jackknife_summaries
from quincunx.kernels.intervals.strata import SIZE, TOTAL, describe_strata
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.units import Units, units_of_sizes
from quincunx.resampling.replicates import as_rows
from quincunx.runner import spread

_NONE = np.empty(0)
_STEPS_PER_COSINE = 16  # so slow a cosine is as good as flat within a step, whose rows are added
_ABOVE_ROUNDING = 1e-13  # the least relative range of leave-one-out values that shows their spread
_ALL_ALONE = (
    "every stratum of a sample holds a single row or cluster, so the data cannot show its variance "
    "and there is no interval; merge strata, or if they are matched sets pass them as cluster"
)


def _summaries(
    jackknife: Array, copies: Array, strata: Array, groups: Array, counts: Array, least_range: float
) -> Array:
    rows, n_groups = as_rows(jackknife), len(groups) - 1
    out = np.empty((4, len(rows) * n_groups))
    arguments = rows, copies, strata, groups, counts, least_range, out
    spread(
        jackknife_summaries,
        len(rows) * n_groups,
        *arguments,
        cost=30 + 4.0 * rows.shape[1] / n_groups,
    )
    return out


def summarise_jackknife(jackknife: Array, strata: Array, copies: Array | None = None) -> Array:
    """`jackknife_summaries` of values along the last axis, with the four along a new first axis.

    The rows of ``strata`` are their numbers of values, their factors and the shares shown.
    """
    ends = np.cumsum(strata[0])
    table = np.array([ends - strata[0], ends, strata[1], strata[2]], np.float64)
    copies = _NONE if copies is None else copies.astype(np.float64)
    found = _summaries(jackknife, copies, table, np.array([0, ends.size]), np.empty((2, 0)), 0.0)
    return found.reshape(4, *jackknife.shape[:-1])


def acceleration_from(jackknife: Array, copies: Array | None = None) -> Array:
    """BCa's acceleration from leave-one-out values along the last axis (Efron 1987)."""
    one_stratum = np.array([[jackknife.shape[-1]], [1.0], [1.0]])
    return summarise_jackknife(jackknife, one_stratum, copies)[0, ...]


def _slow_variances(values: Array, spans: Array, cosines: Array) -> Array:
    """The variance of each span's total, as so many of its slowest cosines show it."""
    from scipy.fft import dct, next_fast_len

    sizes, found = spans[:, 1] - spans[:, 0], np.empty((*values.shape[:-1], len(spans)))
    order, edges = sort_by(cross(sizes, cosines))
    for alike in np.split(order, edges[1:-1]):
        n, df = int(sizes[alike[0]]), int(cosines[alike[0]])
        series = values.take(spans[alike, :1] + np.arange(n), -1)
        series -= np.add.reduce(series, -1, keepdims=True) / n
        if (steps := next_fast_len(_STEPS_PER_COSINE * df)) < n:
            series = np.add.reduceat(series, np.arange(steps) * n // steps, -1)
        slowest = dct(series, norm="ortho")[..., 1 : df + 1]
        found[..., alike] = np.add.reduce(slowest * slowest, -1) * (series.shape[-1] / df)
    return found


@dataclass
class Strata:
    """The strata of all samples, side by side, and of all groups if there are several.

    Attributes
    ----------
    shape : () for one data set, or the number of groups, which adds a last axis to each answer.
    table, counts : those of `describe_strata`.
    reason : why some group can have no corrected interval, if one cannot.
    """

    units: Units
    copies: Array
    groups: Array
    shape: tuple[int, ...]
    table: Array
    counts: Array
    reason: str

    @classmethod
    def of(
        cls,
        units: Units,
        copies: Array | None = None,
        weighted: bool = False,
        groups: Array | None = None,
        worth: Array = _NONE,
    ) -> "Strata":
        """``copies`` counts the rows that each unit stands for; ``weighted`` is for Dirichlet's.

        ``groups`` has where each group's strata start among the spans, and then their end. For
        series, ``worth`` has the independent units that each stratum is worth.
        """
        spans = np.ascontiguousarray(units.spans)
        shape = () if groups is None else (len(groups) - 1,)
        groups = np.array([0, len(spans)] if groups is None else groups, np.int64)
        copies = _NONE if copies is None else copies.astype(np.float64)
        table, counts = np.empty((TOTAL + 1, len(spans))), np.empty((2, len(groups) - 1))
        alone = describe_strata(spans, groups, copies, worth, 1.0 * weighted, table, counts)
        return cls(units, copies, groups, shape, table, counts, _ALL_ALONE if alone else "")

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def of_sizes(*sizes: int) -> "Strata":
        """Those of samples whose rows have no labels."""
        return Strata.of(units_of_sizes(*sizes))

    @property
    def sizes(self) -> Array:
        """The units of each stratum."""
        return self.table[SIZE]

    @property
    def totals(self) -> Array:
        """For each stratum, the units of its sample."""
        return self.table[TOTAL]

    @property
    def n_alone(self) -> Array:
        """For each group, the strata of one unit that are taken to vary as the others do."""
        found = np.add.reduceat(self.sizes == 1, self.groups[:-1], dtype=np.int64)
        return np.where(np.isnan(self.counts[0]), 0, found)

    def warn_if_alone(self) -> None:
        """For one data set."""
        if (alone := count(self.sizes == 1)) and not np.isnan(self.counts[0, 0]):
            warn(
                f"{alone:,} of the {self.sizes.size:,} strata hold a single row or cluster, which "
                "cannot show how it varies; the standard error and the corrected interval take it "
                "to vary as the others do. Merge each such stratum with a similar one"
            )

    def by_counts(self) -> Correction:
        """The correction for a mean of units that vary alike, which needs only their numbers."""
        counts = self.counts.reshape(2, *self.shape)
        return Correction(counts[0], inflation=counts[1], by_quantiles=True, reason=self.reason)

    def summarise(self, jackknife: Array) -> Array:
        """The acceleration, standard error, degrees of freedom and inflation, on a first axis.

        Where the jackknife fails, the last three are those of `by_counts`.
        """
        # One row of billions may move the estimate by little more than its rounding.
        least_range = _ABOVE_ROUNDING if self.copies.size else 0.0
        found = _summaries(
            jackknife, self.copies, self.table, self.groups, self.counts, least_range
        )
        return found.reshape(4, *jackknife.shape[:-1], *self.shape)

    def by_jackknife(self, summary: Array) -> Correction:
        """The correction of a smooth statistic, from `summarise`."""
        return Correction(summary[2], summary[1], summary[3], reason=self.reason)

    def of_series(self, length: float | Array, jackknife: Array | None) -> Correction:
        """The correction for blocks, which lose the dependence across their joins.

        A series is worth one degree of freedom for every two blocks. A smooth statistic's variance
        comes from as many of the slowest cosines in its influences, which lose far less (Lazarus,
        Lewis, Stock and Watson 2018, HAR inference: recommendations for practice, JBES 36).
        """
        cosines = np.minimum(np.ceil(self.sizes / (2 * length)) + 1, self.sizes - 1)
        groups = self.groups if self.shape else None
        counts = self.of(self.units, groups=groups, worth=cosines + 1).by_counts()
        if jackknife is None:
            return counts
        sets, shape = self.units.sets, (*jackknife.shape[:-1], *self.shape)
        with np.errstate(all="ignore"):
            parts = _slow_variances(jackknife, self.units.spans, cosines.astype(np.int64))
            parts *= (1 - 1 / self.totals) ** 2
            variance = sets.sum(parts)
            df = 1 / sets.sum((parts / sets.to_rows(variance)) ** 2 / cosines)
        variance, df = variance.reshape(shape), df.reshape(shape)
        known = np.isfinite(df)
        return replace(
            counts,
            df=np.where(known, df, counts.df),
            standard_error=np.where(known, np.sqrt(variance), 0.0),
            inflation=np.where(known, 1.0, counts.inflation),
            by_quantiles=False,
        )
