"""Samples with row counts, and the summaries that estimates are made from."""

import functools
import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.numbers import for_kernels
from quincunx.distributions.terms import ONCE, UNLIMITED, Term
from quincunx.kernels.likelihood.averages import AVERAGE, MEAN, RESIDUE, SPREAD, summarise
from quincunx.runner import spread

_UNCOUNTED = np.empty(0)


@functools.lru_cache(maxsize=256)
def _size_of(rows: int) -> Array:
    return np.array([float(rows)])


class Sample:
    """Values along the last axis; any other axes number separate samples.

    Every summary keeps the last axis, with length 1, so that it broadcasts against the rows.
    """

    def __init__(self, x: Array, counts: Array | None = None) -> None:
        self.x, self.counts = x, counts
        self.size = _size_of(x.shape[-1]) if counts is None else counts.sum(-1, keepdims=True)

    def _summaries(self, values: Array, last: int, is_centred: bool = False) -> Array:
        """Those of `summarise`, up to the ``last``."""
        values, counts, rows = for_kernels(values), self.counts, values.shape[-1]
        if counts is None or rows == 1:
            counts, shape = _UNCOUNTED, values.shape
        else:
            if min(values.ndim, counts.ndim) > 1:
                values, counts = map(np.array, np.broadcast_arrays(values, counts))
            counts, shape = for_kernels(counts).ravel(), max(values.shape, counts.shape, key=len)
        found = np.empty((last + 1, count := math.prod(shape[:-1])))
        cost = 20 + 0.3 * (last + 1) * rows
        spread(summarise, count, values.ravel(), counts, rows, is_centred, found, cost=cost)
        return found if len(shape) == 1 else found.reshape(last + 1, *shape[:-1], 1)

    def average(self, values: Any) -> Array:
        return self._summaries(np.array(values, np.float64, copy=None, ndmin=1), AVERAGE)[AVERAGE]

    def mean_of_term(self, term: Term, **values: Any) -> Array:
        counts = ONCE if self.counts is None else self.counts
        return term.total({"x": self.x, **values}, UNLIMITED, counts) / self.size

    def least(self, values: Array) -> Array:
        if self.counts is not None:
            values = np.where(self.counts > 0, values, np.inf)
        return values.min(axis=-1, keepdims=True)

    @cached_property
    def smallest(self) -> Array:
        return self.least(self.x)

    @cached_property
    def largest(self) -> Array:
        return -self.least(-self.x)

    @cached_property
    def mean(self) -> Array:
        """Corrected by a second pass, so constant data have exactly their own value."""
        return self._summaries(self.x, MEAN)[MEAN]

    def root_mean_square(self, values: Array) -> Array:
        return self._summaries(values, SPREAD, is_centred=True)[SPREAD]

    def centre_and_spread(self) -> dict[str, Array]:
        """The residue is what rounding left out of the mean, which matters far from zero."""
        found = self._summaries(self.x, SPREAD)
        return {"centre": found[MEAN], "residue": found[RESIDUE], "spread": found[SPREAD]}

    @cached_property
    def spread(self) -> Array:
        """The standard deviation with ddof 0."""
        return self.root_mean_square(self.x - self.mean)

    @cached_property
    def std(self) -> Array:
        """The standard deviation with ddof 1."""
        return self.spread * np.sqrt(self.size / (self.size - 1))

    def mean_and_std(self, mean: Array | None) -> tuple[Array, Array]:
        """The sample's own, or a known mean and the root mean square about it."""
        if mean is None:
            return self.mean, self.std
        return mean, self.root_mean_square(self.x - mean)

    def median(self, values: Array) -> Array:
        if self.counts is None:
            return np.median(values, axis=-1, keepdims=True)
        return self.quantile(values, 0.5)

    def quantile(self, values: Array, q: float) -> Array:
        counts = self.counts
        if counts is not None:
            values, counts = np.broadcast_arrays(values, counts)
        return np.quantile(values, q, -1, method="inverted_cdf", keepdims=True, weights=counts)
