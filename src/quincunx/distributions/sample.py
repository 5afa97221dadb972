"""Samples with row counts, and the summaries that estimates are made from."""

import functools
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.terms import Term


class Sample:
    """Values along the last axis; any other axes number separate samples.

    Every summary keeps the last axis, with length 1, so that it broadcasts against the rows.
    """

    def __init__(self, x: Array, counts: Array | None = None) -> None:
        self.x, self.counts = x, counts

    @functools.cached_property
    def size(self) -> Array:
        if self.counts is None:
            return np.array([float(self.x.shape[-1])])
        return self.counts.sum(axis=-1, keepdims=True)

    def average(self, values: Any) -> Array:
        values = np.array(values, copy=None, ndmin=1)
        if self.counts is None or values.shape[-1] == 1:
            return np.add.reduce(values, -1, np.float64, keepdims=True) / values.shape[-1]
        return (values * self.counts).sum(axis=-1, keepdims=True) / self.size

    def mean_of_term(self, term: Term, **values: Any) -> Array:
        counts = np.ones(1) if self.counts is None else self.counts
        return term.total({"x": self.x, **values}, {}, counts) / self.size

    def least(self, values: Array) -> Array:
        if self.counts is not None:
            values = np.where(self.counts > 0, values, np.inf)
        return values.min(axis=-1, keepdims=True)

    @functools.cached_property
    def smallest(self) -> Array:
        return self.least(self.x)

    @functools.cached_property
    def largest(self) -> Array:
        return -self.least(-self.x)

    @functools.cached_property
    def mean(self) -> Array:
        """Corrected by a second pass, so constant data have exactly their own value."""
        rough = self.average(self.x)
        return rough + self.average(self.x - rough)

    def root_mean_square(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            root = np.sqrt(self.average(values * values))
        if np.count_nonzero((root > 1e-140) & (root < 1e140)) == root.size:
            return root
        unit = np.fmax(np.abs(values).max(axis=-1, keepdims=True), 1e-300)
        return unit * np.sqrt(self.average((values / unit) ** 2))

    @functools.cached_property
    def spread(self) -> Array:
        """The standard deviation with ddof 0."""
        return self.root_mean_square(self.x - self.mean)

    @functools.cached_property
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
