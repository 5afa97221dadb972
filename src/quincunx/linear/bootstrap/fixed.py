"""The bootstraps that keep the predictors and rebuild the response from the residuals.

The coefficients are then linear in the new errors, so a replicate is one sum for each.
"""

import functools

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.caching import cached_property
from quincunx.kernels.linear.normal_equations import redrawn_sums
from quincunx.kernels.linear.sandwiches import weigh_residuals, wild_variances
from quincunx.kernels.permutation.masks import flip_sums
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.linear.algebra import combine, lengths
from quincunx.linear.bootstrap.products import Products
from quincunx.linear.least_squares import FITTED_EXACTLY, LeastSquares
from quincunx.resampling.bootstrap.units import Units
from quincunx.runner import Task, spread
from quincunx.runner.steps import steps
from quincunx.runner.tiling import Tiled

_MANY_DF = 200  # with more, no few units carry a coefficient, and the tails are left as they are
_USUAL_TAIL = 0.025


class ResidualScheme:
    """Redraws centred residuals, scaled so that their variance is the unbiased estimate."""

    def __init__(self, fit: LeastSquares, units: Units, key: Key) -> None:
        self.fit, self.key, self.pseudoinverse = fit, key, fit.pseudoinverse()
        self.errors = (fit.residuals - fit.residuals.mean()) * np.sqrt(units.count / fit.df)

    def sums(self, values: Array, features: Array, first_tile: int, n_tiles: int) -> Array:
        sums = np.zeros((len(features), n_tiles * TILE))
        arguments = (self.key, first_tile, values, features, sums)
        spread(redrawn_sums, n_tiles, *arguments, cost=100 + 25 * values.size + features.size)
        return sums

    def task(self, with_errors: bool) -> Task:
        """Its answers are the replicates, stacked on their classical errors if those are wanted."""
        cost = (0.4 * self.errors.size + 0.02 * self.pseudoinverse.size) * (3 if with_errors else 1)
        compute = Tiled(functools.partial(self._replicates, with_errors))
        return Task(compute, cost, 16 * len(self.pseudoinverse), TILE)

    def own_errors(self) -> Array:
        return lengths(self.fit.inverse) * (self.fit.residual_length / np.sqrt(self.fit.df))

    def _replicates(self, with_errors: bool, *tiles: int) -> Array:
        values = self.sums(self.errors, self.pseudoinverse, *tiles) + self.fit.params[:, None]
        if not with_errors:
            return values[None]
        errors = self.errors / (self.fit.residual_length or 1.0)
        total = self.sums(errors**2, np.ones((1, errors.size)), *tiles)[0]
        left = total - sum(self.sums(errors, self.fit.basis, *tiles) ** 2)
        ratios = np.sqrt(np.where(left > 1e-13 * total, left, 0.0))
        return np.stack([values, self.own_errors()[:, None] * ratios])


class WildScheme:
    """Gives each row's or cluster's residuals a random sign.

    They are first scaled so that the replicates' variance is HC2, or CR1 with clusters. Single
    rows need the `row_weights`, which become the ``influence``. That is in units of ``sizes``.
    """

    def __init__(self, fit: LeastSquares, units: Units, key: Key, weights: Array | None) -> None:
        self.fit, self.units, self.key = fit, units, key
        n, count, self.placement = fit.n, units.count, units.placements[0]
        sizes, scale = lengths(fit.inverse), fit.residual_length or 1.0
        if weights is not None:
            self.factors = np.maximum(1 - fit.leverage, FITTED_EXACTLY) ** -0.5
            sums = np.empty((2, len(weights)))
            arguments = fit.residuals / scale, self.factors, weights, sums
            spread(weigh_residuals, len(weights), *arguments, cost=20 + 0.5 * count)
            self.influence, self.sizes = weights, sizes * scale
            self._totals, self._squares = sums
        else:
            self.factors = np.sqrt(count / (count - 1) * (n - 1) / fit.df)
            self.influence, self.sizes = combine(fit.inverse, self.in_basis), np.ones(sizes.size)
            self._totals = self.influence.sum(axis=1)

    @staticmethod
    def row_weights(fit: LeastSquares) -> Array:
        """Each coefficient's weights on the responses, scaled to length 1."""
        return combine(fit.inverse / lengths(fit.inverse)[:, None], fit.basis)

    @cached_property
    def in_basis(self) -> Array:
        """Each unit's influence on the effects."""
        return self.placement.per_unit(self.fit.basis * (self.fit.residuals * self.factors))

    def _signed_sums(self, features: Array, totals: Array, masks: Array, *tiles: int) -> Array:
        first_tile, n_tiles = tiles
        sums = np.zeros((len(features), n_tiles * TILE))
        edges = np.array([0, features.shape[1]])
        arguments = (self.key[None], first_tile, edges, features, sums, masks)
        spread(flip_sums, n_tiles, *arguments, cost=100 + 1.3 * features.size)
        sums *= 2
        sums -= totals[:, None]
        return sums

    def task(self, with_errors: bool) -> Task:
        """Its answers are the replicates, stacked on their sandwich errors if those are wanted."""
        fit, p = self.fit, len(self.influence)
        if not with_errors:
            return Task(Tiled(self._replicates), 5 + 0.02 * self.influence.size, 16 * p, TILE)
        products, sizes = Products(fit, self.units), lengths(fit.inverse)[:, None]
        (rows, bounds), factors = products.scores(), np.reshape(self.factors, (-1, 1))
        inverse = fit.inverse / sizes  # so that variances cannot overflow
        rows[:, :1] *= factors
        if bounds.size:
            rows = np.hstack([rows, combine(inverse, rows[:, 1:].T).T * factors])
        else:
            by_part = rows.reshape(-1, p, p + 1).swapaxes(0, 1)
            influences = combine(inverse * factors, by_part.reshape(p, -1)).reshape(by_part.shape)
            rows = influences.swapaxes(0, 1).reshape(-1, p + 1)
        compute = functools.partial(
            self._stacked, np.ascontiguousarray(rows), bounds, products.scale, sizes
        )
        return Task(Tiled(compute), 10 + 0.05 * rows.size, self.units.count / 8 + 48 * p, TILE)

    def own_errors(self) -> Array:
        return np.asarray(lengths(self.influence) * self.sizes)

    def jackknife_errors(self) -> Array:
        """HC3, for single rows."""
        return np.asarray(np.sqrt(self._squares) * self.sizes)

    def _replicates(self, *tiles: int) -> Array:
        shifts = self._signed_sums(
            self.influence, self._totals, np.empty((0, 0), np.uint64), *tiles
        )
        shifts *= self.sizes[:, None]
        shifts += self.fit.params[:, None]
        return shifts[None]

    def _stacked(
        self, rows: Array, bounds: Array, scale: float, sizes: Array, first_tile: int, n_tiles: int
    ) -> Array:
        masks = np.empty((n_tiles, self.units.count), np.uint64)
        totals = self.in_basis.sum(axis=1)
        shifts = self._signed_sums(self.in_basis, totals, masks, first_tile, n_tiles) / scale
        variances = np.zeros_like(shifts)
        cost = 3.0 * rows.size / self.units.count
        for some in steps(self.units.count, cost * n_tiles, shared=False):
            arguments = (masks, some.start, some.stop, bounds, rows, shifts, variances)
            spread(wild_variances, n_tiles, *arguments, cost=100 + cost * (some.stop - some.start))
        errors = scale * sizes * np.sqrt(variances)
        return np.stack([self._replicates(first_tile, n_tiles)[0], errors])


def df_for_short_tails(df: Array, replicates: Array, params: Array) -> Array:
    """Fewer degrees of freedom, for coefficients whose wild replicates have short tails.

    A few large terms with random signs never reach 1.96 standard deviations, so widening
    their quantiles by t over z would fall short of t standard errors. These make up for that
    at 95%, and for more at higher levels, where more is lacking.
    """
    from scipy.special import ndtri, stdtridf, stdtrit

    df, few = df.copy(), df < _MANY_DF
    if not few.any():
        return df
    shifts = abs(replicates[few] - params[few, None])
    count = shifts.shape[1]
    rank = int((1 - 2 * _USUAL_TAIL) * count)
    shifts.partition(rank)
    with np.errstate(all="ignore"):
        shortfall = -ndtri(_USUAL_TAIL) * lengths(shifts) / np.sqrt(count) / shifts[:, rank]
    lowered = stdtridf(_USUAL_TAIL, stdtrit(df[few], _USUAL_TAIL) * np.fmax(shortfall, 1))
    df[few] = np.where(shortfall < np.inf, lowered, df[few])
    return df
