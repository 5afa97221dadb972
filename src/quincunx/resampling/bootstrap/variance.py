"""How much of a design's variance its resamples show, and how well that variance is known."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array
from quincunx.errors import warn
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.intervals import summarise_jackknife
from quincunx.resampling.bootstrap.units import Units

_STEPS_PER_COSINE = 16  # so slow a cosine is as good as flat within a step, whose rows are added
_ABOVE_ROUNDING = 1e-13  # the least relative range of leave-one-out values that shows their spread
_ALL_ALONE = (
    "every stratum of a sample holds a single row or cluster, so the data cannot show its variance "
    "and there is no interval; merge strata, or if they are matched sets pass them as cluster"
)


@dataclass(frozen=True)
class Strata:
    """The strata of all samples, side by side.

    A stratum of one unit cannot show its variance, and is taken to vary as its sample's others do.

    Attributes
    ----------
    sizes : the units of each stratum, and ``totals`` those of its sample.
    informative : the units of its sample that lie in strata of two or more.
    shown : the share of its variance that resamples show.
    """

    units: Units
    copies: Array | None
    sizes: Array
    totals: Array
    informative: Array
    shown: Array

    @classmethod
    def of(cls, units: Units, copies: Array | None = None, weighted: bool = False) -> "Strata":
        """``copies`` counts the rows that each unit stands for; ``weighted`` is for Dirichlet's."""
        first, end, slot = units.spans.T
        sizes = 1.0 * (end - first if copies is None else np.add.reduceat(copies, first))
        totals = informative = sizes
        if len(sizes) > units.slots:
            totals, informative = (np.bincount(slot, n)[slot] for n in (sizes, sizes * (sizes > 1)))
        return cls(units, copies, sizes, totals, informative, (sizes - 1) / (sizes + weighted))

    def warn_if_alone(self) -> None:
        if (count := np.count_nonzero(self.sizes == 1)) and self.informative.all():
            warn(
                f"{count:,} of the {self.sizes.size:,} strata hold a single row or cluster, which "
                "cannot show how it varies; the standard error and the corrected interval take it "
                "to vary as the others do. Merge each such stratum with a similar one"
            )

    @functools.cached_property
    def _filled(self) -> Array:
        """The factor by which each stratum's variance also stands for those of one unit."""
        return self.totals / np.maximum(self.informative, 1)

    def by_counts(self, sizes: Array | None = None) -> Correction:
        """The correction for a mean of units that vary alike, which needs only their numbers.

        For series, ``sizes`` are the independent units that each stratum is worth.
        """
        if not self.informative.all():
            return Correction(np.nan, reason=_ALL_ALONE)
        shown = self.shown if sizes is None else (sizes - 1) / sizes
        sizes = self.sizes if sizes is None else sizes
        parts = (sizes > 1) * self.sizes / (self.totals * self.totals)
        whole = parts * self._filled
        variance = whole.sum()
        df = variance * variance / (whole * whole / np.maximum(sizes - 1, 1)).sum()
        return Correction(
            df, inflation=np.sqrt(variance / (parts * shown).sum()), by_quantiles=True
        )

    def summarise(self, jackknife: Array) -> Array:
        """The acceleration, standard error, degrees of freedom and inflation, on a first axis."""
        # Leaving a unit out moves a mean by its deviation over (total - 1), whatever its stratum.
        factors = self.sizes / np.maximum(self.sizes - 1, 1) * (1 - 1 / self.totals) ** 2
        lengths = self.units.spans[:, 1] - self.units.spans[:, 0]
        strata = np.array([lengths, factors * self._filled, self.shown / self._filled])
        if self.copies is not None:
            # One row of billions may move the estimate by little more than its rounding.
            first = jackknife[..., :1]
            with np.errstate(invalid="ignore"):
                is_lost = np.ptp(jackknife, axis=-1, keepdims=True) < _ABOVE_ROUNDING * abs(first)
            jackknife = np.where(is_lost, first, jackknife)
        return summarise_jackknife(jackknife, strata, self.copies)

    def by_jackknife(self, summary: Array) -> Correction:
        """The correction of a smooth statistic, from `summarise`, or the counts where it failed."""
        _, error, df, inflation = summary
        if not np.count_nonzero(failed := np.isnan(df)) and self.informative.all():
            return Correction(df, error, inflation)
        counts = self.by_counts()
        if counts.reason:
            return counts
        return Correction(
            np.where(failed, counts.df, df),
            np.where(failed, 0.0, error),
            np.where(failed, counts.inflation, inflation),
        )

    def of_series(self, length: float | Array, jackknife: Array | None) -> Correction:
        """The correction for blocks, which lose the dependence across their joins.

        A series is worth one degree of freedom for every two blocks. A smooth statistic's variance
        comes from as many of the slowest cosines in its influences, which lose far less (Lazarus,
        Lewis, Stock and Watson 2018, HAR inference: recommendations for practice, JBES 36).
        """
        from scipy.fft import dct, next_fast_len

        cosines = np.minimum(np.ceil(self.sizes / (2 * length)) + 1, self.sizes - 1)
        counts = self.by_counts(cosines + 1)
        if jackknife is None:
            return counts
        parts = []
        with np.errstate(all="ignore"):
            for (first, end, _), df, total in zip(self.units.spans, cosines, self.totals):
                series = jackknife[..., first:end]
                series = series - series.mean(axis=-1, keepdims=True)
                if (steps := next_fast_len(_STEPS_PER_COSINE * int(df))) < end - first:
                    series = np.add.reduceat(series, np.arange(steps) * (end - first) // steps, -1)
                slowest = dct(series, norm="ortho")[..., 1 : int(df) + 1] * (1 - 1 / total)
                parts.append(series.shape[-1] * np.mean(slowest * slowest, axis=-1))
            variance = np.sum(parts, axis=0)
            df = 1 / sum((part / variance) ** 2 / df for part, df in zip(parts, cosines))
        known = np.isfinite(df)
        return replace(
            counts,
            df=np.where(known, df, counts.df),
            standard_error=np.where(known, np.sqrt(variance), 0.0),
            inflation=np.where(known, 1.0, counts.inflation),
            by_quantiles=False,
        )
