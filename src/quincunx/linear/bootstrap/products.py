"""Cross-products of the columns of Q and the residuals, for each unit that a bootstrap draws."""

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.kernels.linear.normal_equations import cluster_products
from quincunx.linear.least_squares import LeastSquares
from quincunx.resampling.bootstrap.units import Units
from quincunx.runner import spread
from quincunx.runner.steps import steps

_MOST_STORED = 4  # times the size of the design: beyond it, products are formed as they are needed


class Products:
    """Each row's or cluster's term of the normal equations.

    Attributes
    ----------
    variables : the columns of Q and the residuals over ``scale``, with rows in order of unit.
    bounds : where each unit's rows start.
    count : the pairs of variables.
    """

    def __init__(self, fit: LeastSquares, units: Units) -> None:
        placement, size = units.placements[0], fit.params.size + 1
        self.scale = fit.residual_length or 1.0
        stacked = np.concatenate([fit.basis, fit.residuals[None] / self.scale])
        stacked = fit.of_one_copy(stacked) if placement.bounds is None else stacked
        self.variables, self.clustered = placement.in_order(stacked), placement.bounds is not None
        self.bounds = np.arange(units.count + 1) if placement.bounds is None else placement.bounds
        self.count, self.units = size * (size + 1) // 2, units.count

    def of(self, first: int, end: int) -> Array:
        """As (pairs, units), for these units."""
        if not self.clustered:
            rows = self.variables[:, first:end]
            return np.concatenate([rows[a] * rows[a:] for a in range(len(rows))])
        sums, bounds = np.empty((self.count, end - first)), self.bounds[first : end + 1]
        cost = self.count * (3 + 0.1 * self.bounds[-1] / self.units)
        for some in steps(end - first, cost):
            arguments = (self.variables, bounds, some.start, sums)
            spread(cluster_products, some.stop - some.start, *arguments, cost=cost)
        return sums

    @cached_property
    def stored(self) -> Array | None:
        """Those of every unit, unless they would dwarf the design."""
        fits = self.units * self.count <= _MOST_STORED * self.variables.size
        return self.of(0, self.units) if fits else None

    def scores(self) -> tuple[Array, Array]:
        """The ``rows`` and ``bounds`` of the sandwich kernels, in whichever form is less work."""
        size, n = self.variables.shape
        residual_first = np.arange(-1, size - 1)
        if not self.clustered or self.units * size > 2 * n:
            return self.variables[residual_first].T.copy(), self.bounds
        place = np.zeros((size, size), np.int64)
        place[np.triu_indices(size)] = np.arange(self.count)
        place = np.maximum(place, place.T)[:-1, residual_first]
        rows = np.asarray(self.stored).T[:, place].reshape(-1, size)
        return np.ascontiguousarray(rows), self.bounds[:0]
