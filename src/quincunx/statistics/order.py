"""Quantiles and trimmed means: the mean of the sorted data over a window of ranks.

The i-th smallest value, from 0, covers the ranks from i to i + 1. A window of width 1 that starts
at (n - 1) q is then exactly NumPy's default, linearly interpolated, quantile.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.data.numbers import finite_floats, for_kernels
from quincunx.data.offsets import Offsets
from quincunx.data.options import as_real
from quincunx.kernels.statistics.sorting import select_windows
from quincunx.runner import spread
from quincunx.statistics.base import Statistic

_SHORTEST_SELECTED, _MOST_SELECTED = 100, 4  # rows for each window, and windows; else sorting wins


@functools.lru_cache(maxsize=256)
def _as_fraction(level: float) -> Fraction:
    return Fraction(level).limit_denominator(10**7)


@dataclass(frozen=True, kw_only=True, repr=False)
class Windowed(Statistic):
    kernel = "windows"
    keeps_sign: bool = True
    dimension: tuple[int, ...] | None = (1,)
    rises_with_shift: bool | None = True

    @property
    def fractions(self) -> list[Fraction] | None:
        """If every window is one rank wide, the levels of those quantiles, such as 1/3 or 3/10."""
        return None

    def windows(self, n: Any) -> list[tuple[Any, Any]]:
        """The ends of each window in a sample of ``n``, which may be an array or a Decimal."""
        raise NotImplementedError

    def shaped(self, values: Sequence[Array] | Array) -> Array:
        """One value for each window, as the statistic returns them."""
        return values[0] if self.components is None else np.asarray(values)

    def of_sorted(self, ordered: Array) -> Array:
        n = ordered.shape[-1]
        means = []
        for low, high in self.windows(Decimal(n) if ordered.dtype == object else n):
            first, last = math.floor(low), math.ceil(high)
            ranks = np.arange(first, last + 1).astype(ordered.dtype)
            ranks[0], ranks[-1] = low, high
            overlaps = ranks[1:] - ranks[:-1]
            means.append((ordered[..., first:last] * overlaps).sum(axis=-1) / (high - low))
        return self.shaped(means)

    def __call__(self, samples: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.contrasted([self.of_sorted(np.sort(s)) for s in samples]))

    def on_resamples(self, blocks: Sequence[Any]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.contrasted([*map(self._by_selection, blocks)]))

    def _by_selection(self, block: Array) -> Array:
        *shape, n = block.shape
        rows, windows = for_kernels(block).reshape(-1, n), np.array(self.windows(n), np.float64)
        if n < _SHORTEST_SELECTED * len(windows) or len(windows) > _MOST_SELECTED:
            return self.of_sorted(np.sort(block))
        means = np.empty((len(windows), len(rows)))
        spread(select_windows, len(rows), rows, windows, means, cost=2.0 * n * len(windows))
        return self.shaped(means.reshape(-1, *shape))

    def on_sets(self, samples: Sequence[Array], sets: Sequence[Offsets]) -> Array:
        each = [own.each(lambda rows: self([rows]), sample) for sample, own in zip(samples, sets)]
        with np.errstate(all="ignore"):
            return self.contrasted(each)


@dataclass(frozen=True, kw_only=True, repr=False)
class Quantile(Windowed):
    q: float | tuple[float, ...]

    @property
    def of_single_ranks(self) -> bool:
        return True

    @property
    def components(self) -> tuple[float, ...] | None:
        return self.q if isinstance(self.q, tuple) else None

    @property
    def fractions(self) -> list[Fraction]:
        return [*map(_as_fraction, self.q if isinstance(self.q, tuple) else [self.q])]

    def windows(self, n: Any) -> list[tuple[Any, Any]]:
        levels: Any = self.q if isinstance(self.q, tuple) else (self.q,)
        if isinstance(n, Decimal):
            levels = [Decimal(q.numerator) / q.denominator for q in self.fractions]
        return [((n - 1) * q, (n - 1) * q + 1) for q in levels]


@dataclass(frozen=True, kw_only=True, repr=False)
class TrimmedMean(Windowed):
    proportion: float

    def windows(self, n: Any) -> list[tuple[Any, Any]]:
        cut: Any = np.floor(self.proportion * (float(n) if isinstance(n, Decimal) else n))
        cut = Decimal(cut) if isinstance(n, Decimal) else cut
        return [(cut, n - cut)]


@dataclass(frozen=True, kw_only=True, repr=False)
class QuantileRange(Quantile):
    """The distance from the first of two quantiles to the second."""

    range: tuple[float, float] = (0, math.inf)
    rises_with_shift: bool | None = False

    @property
    def components(self) -> None:
        return None

    def shaped(self, values: Sequence[Array] | Array) -> Array:
        return values[1] - values[0]


IQR = QuantileRange(name="iqr", q=(0.25, 0.75))
MEDIAN = Quantile(name="median", q=0.5, null_value=0)


def as_levels(q: Any) -> Array:
    levels = finite_floats(q, "q")
    if levels.ndim > 1 or levels.min() < 0 or levels.max() > 1:
        raise ValueError(f"q is {shown(levels.ravel())} but must be numbers from 0 to 1")
    return levels


def quantile(q: Any) -> Statistic:
    """The quantile at ``q``, or at each of a list, interpolated as by ``np.quantile``.

    >>> import quincunx as qx
    >>> qx.bootstrap(range(101), qx.quantile([0.1, 0.9]), rng=1).estimate
    array([10., 90.])
    """
    levels = as_levels(q)
    value = float(levels) if levels.ndim == 0 else tuple(levels.tolist())
    return Quantile(name=f"{value:g} quantile" if levels.ndim == 0 else "quantiles", q=value)


def trimmed_mean(proportion: float) -> Statistic:
    """The mean without this proportion of the values at each end, as ``scipy.stats.trim_mean``.

    >>> import quincunx as qx
    >>> print(qx.bootstrap([1, 2, 3, 4, 100], qx.trimmed_mean(0.2), rng=1).estimate)
    3.0
    """
    cut = as_real(proportion, "proportion")
    if not 0 <= cut < 0.5:
        raise ValueError(f"proportion is {proportion!r} but must be at least 0 and below 0.5")
    return TrimmedMean(name=f"{100 * cut:g}% trimmed mean", proportion=cut, null_value=0)
