"""CR2 standard errors with Bell and McCaffrey's degrees of freedom; for single rows, HC2.

CR2 multiplies a cluster's residuals by the inverse square root of I - H, with H the cluster's block
of the hat matrix. Rotating the cluster's rows to the eigenvectors of H makes that block diagonal,
with at most one row for each coefficient, so nothing grows with the square of the rows. An
eigenvalue of 1, as a cluster's own fixed effect gives, has no residual and is left out: that is
the pseudoinverse of Pustejovsky and Tipton.

References
----------
Bell and McCaffrey (2002), Bias reduction in standard errors for linear regression with multi-stage
samples, Survey Methodology 28, 169-181.
Pustejovsky and Tipton (2018), Small-sample methods for cluster-robust variance estimation and
hypothesis testing in fixed effects models, Journal of Business and Economic Statistics 36, 672-683.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.frames import shown
from quincunx.data.labels import sort_by
from quincunx.kernels.linear.normal_equations import cluster_products
from quincunx.kernels.linear.satterthwaite import MOST_COUPLING, variances_and_df
from quincunx.linear.algebra import combine, divisor, in_pieces, lengths, triangle_of
from quincunx.linear.inference import Errors, standard_errors, wald
from quincunx.linear.least_squares import FITTED_EXACTLY, LeastSquares
from quincunx.resampling.bootstrap.units import Placement
from quincunx.runner import spread
from quincunx.runner.steps import steps

_ALWAYS_EXACT = 2000  # clusters times coefficients, up to which every pair of clusters is summed
_MOST_EXACT_WORK = 1e10  # multiplications, about two seconds
# A bound may overstate 1 / df by this much, which widens a 95% interval by about 0.5%.
_DF_TOLERANCE = 0.004
# A contrast has no standard error if more of its variance than this leaves no residual.
_MOST_UNSEEN = 0.01
_WEIGHTS_AT_ONCE = 2**20
_LEAST_LEVERAGE = 1e-30  # keeps a square root that is multiplied in and divided out from being 0


class Rotated(NamedTuple):
    """Clusters with orthogonal rows.

    Attributes
    ----------
    basis, residuals : the columns of Q, and the residuals of one response or of many.
    bounds : where each cluster's rows start.
    clusters : the number that each had before.
    """

    basis: Array
    residuals: Array
    leverage: Array
    bounds: Array
    clusters: Array

    @classmethod
    def of(cls, basis: Array, residuals: Array, placement: Placement) -> "Rotated":
        assert placement.bounds is not None
        p, table = len(basis), placement.in_order(np.vstack([basis, residuals]))
        tables, leverages = zip(*_rotated(table, p, placement.bounds))
        counts, sizes = np.transpose([values.shape for values in leverages])
        table = np.concatenate([t.reshape(-1, len(table)).T for t in tables], axis=1)
        return cls(
            table[:p].copy(),
            table[p:].reshape(*residuals.shape[:-1], -1).copy(),
            np.concatenate([values.ravel() for values in leverages]),
            np.concatenate([[0], np.cumsum(np.repeat(sizes, counts))]),
            np.argsort(np.minimum(np.diff(placement.bounds), p + 1), kind="stable"),
        )


class ClusterRobust:
    """A fit whose rows are placed in clusters; with no ``bounds``, each row is its own.

    Contrasts are of the effects Q'y, a row each; the inverse of R gives the coefficients. One that
    rests on a single cluster, which is then fitted exactly, has NaN for an answer.

    Attributes
    ----------
    basis, residuals : with each cluster's rows rotated; the residuals have length 1.
    inflation : what CR2 multiplies each of those rows by.
    bounds : where each cluster's rows start.
    """

    kind = "CR2"

    def __init__(self, fit: LeastSquares, clusters: Placement) -> None:
        self._scale = divisor(fit.residual_length)  # taken out, so that variances cannot overflow
        self.count, self._copies = clusters.count, np.ones(clusters.count)
        if clusters.bounds is None:
            self.basis = fit.of_one_copy(fit.basis)
            self.residuals = fit.of_one_copy(fit.residuals / self._scale)
            leverage, self.bounds = fit.leverage, np.arange(clusters.count + 1)
            if fit.counts is not None:
                self.count, self._copies = fit.n, fit.counts.astype(np.float64)
        else:
            rotated = Rotated.of(fit.basis, fit.residuals / self._scale, clusters)
            self.basis, self.residuals, leverage, self.bounds, _ = rotated
        room = np.where(leverage < 1 - FITTED_EXACTLY, 1 - leverage, np.inf)
        self._leverage, self.inflation = leverage, 1 / np.sqrt(room)
        # The hat matrix is idempotent, so a row's squares off its diagonal add up to h(1 - h).
        self._coupling = leverage / room
        if clusters.bounds is not None:
            squares = self.per_cluster(leverage * (1 - leverage) * (room < np.inf))
            self._coupling = squares / np.minimum.reduceat(room, self.bounds[:-1]) ** 2

    @property
    def df(self) -> int:
        """The degrees of freedom that the residual variance has at least."""
        return self.count - 1

    @property
    def absorbed(self) -> Array:
        """Orthonormal contrasts along which a single cluster is fitted exactly."""
        return self.basis[:, self.inflation == 0].T

    def per_cluster(self, values: Array) -> Array:
        return np.add.reduceat(values, self.bounds[:-1], axis=-1)

    def rests_on_one(self, directions: Array) -> bool:
        """Whether some combination of orthonormal contrasts has no standard error."""
        unseen = directions @ self.absorbed.T
        return bool(unseen.size and np.linalg.norm(unseen, 2) ** 2 > _MOST_UNSEEN)

    @cached_property
    def root(self) -> Array:
        """Times its transpose, it gives the covariance of the effects."""

        def triangle(residuals: Array) -> Array:
            scores = self.per_cluster(self.basis * (self.inflation * residuals)[..., None, :])
            return triangle_of(scores * np.sqrt(self._copies))

        found = in_pieces(triangle, self.residuals, self.basis.size)
        return np.asarray(found.swapaxes(-1, -2) * self._scale[..., None])

    def errors(
        self, contrasts: Array, *, exact: bool = True, weights: Array | None = None
    ) -> Errors:
        """Unless ``exact``, or if that would be slow, a bound stands in for negligible terms.

        ``weights`` are the contrasts, scaled to length 1, times `basis`, if the caller has those.
        """
        (p, rows), sizes = self.basis.shape, lengths(contrasts)
        directions = contrasts / np.where(sizes > 0, sizes, 1.0)[:, None]
        each = p * (3 * rows + p * self._copies.size / 2)
        work = each * len(contrasts)
        is_long = work > _MOST_EXACT_WORK and len(contrasts) > p
        if is_long and not len(self.absorbed) and self._least_df * _DF_TOLERANCE > 1:
            return Errors(
                standard_errors(self.root, contrasts), np.full(sizes.size, self._least_df)
            )
        is_exact = work <= _MOST_EXACT_WORK if exact else self.count * p <= _ALWAYS_EXACT
        first = self.residuals.reshape(-1, rows)[0]
        given = (self.basis, first, self.inflation, self.bounds, self._coupling)
        answers, cost = np.empty((len(contrasts), 3)), max(2.0 * p * rows, 0.2 * each * is_exact)
        tolerance = _DF_TOLERANCE * (not is_exact)
        at_once = max(p, _WEIGHTS_AT_ONCE // rows)  # each time, the whole basis is read
        for low in range(0, len(contrasts), at_once):
            piece = slice(low, low + at_once)
            own = combine(directions[piece], self.basis) if weights is None else weights[piece]
            for some in steps(len(own), cost):
                arguments = (own[some], *given, self._copies, tolerance, answers[low:][some])
                spread(variances_and_df, some.stop - some.start, *arguments, cost=cost)
        variance, df, seen = answers.T
        answers[seen < 1 - _MOST_UNSEEN] = np.nan
        answers[sizes == 0] = 0.0, self.df, 1.0  # a line through the origin is certain there
        if self.residuals.ndim > 1:
            errors = standard_errors(self.root, contrasts)
            return Errors(np.where(np.isnan(variance), np.nan, errors), df)
        return Errors(np.sqrt(variance) * sizes * self._scale, df)

    @cached_property
    def _least_df(self) -> float:
        """Of any contrast, since no cluster's B[g, g] is above its greatest leverage."""
        most = np.maximum.reduceat(self._leverage, self.bounds[:-1]) * (1 + self._coupling)
        weighted = self.basis * np.repeat(most * self._copies, np.diff(self.bounds))
        return float(1 / np.linalg.eigvalsh(combine(weighted, self.basis.T))[-1])

    def f_test(self, directions: Array, effects: Array) -> tuple[Any, float]:
        """The statistic, and its denominator's degrees of freedom, along orthonormal contrasts.

        The estimated covariance is matched to a Wishart matrix by its total variance, so that
        the Wald statistic is Hotelling's (the test HTZ of Pustejovsky and Tipton).
        """
        q, undefined = len(directions), (np.full(effects.shape[:-1], np.nan), np.nan)
        if q == 0 or q > self.count or self.rests_on_one(directions):
            return undefined
        statistic = wald(directions, effects, self.root)
        if q == 1:
            return statistic, float(self.errors(directions).df[0])
        df = q * (q + 1) / self._total_variance(directions)
        return (statistic * (df - q + 1) / df, df - q + 1) if df > q - 1 else undefined

    def _total_variance(self, directions: Array) -> float:
        """Over all entries of the contrasts' estimated covariance, scaled to have mean I.

        Each B[g, h] of `variances_and_df` is now a matrix, which adds tr(B)² + tr(B²).
        """

        def variance(blocks: Array) -> Array:
            return np.einsum("...ss", blocks) ** 2 + np.einsum("...st,...ts", blocks, blocks)

        weights = combine(directions, self.basis) * (self.inflation > 0)
        weights = np.linalg.solve(np.linalg.cholesky(weights @ weights.T), weights)
        total = variance(np.stack([self.per_cluster(w * weights).T for w in weights], 1)).sum()
        u = np.stack([self.per_cluster(w * self.basis).T for w in weights * self.inflation], 1)
        count, q, p = u.shape
        chosen = (self._coupling > MOST_COUPLING) | (count <= p)
        for g in np.flatnonzero(chosen):
            parts = variance((u.reshape(-1, p) @ u[g].T).reshape(count, q, q))
            parts[g] = 0.0
            total += parts @ (2 - chosen)
        rest = u[~chosen]
        for s in range(q if len(rest) else 0):
            moments = (rest[:, s].T @ rest.reshape(-1, q * p)).reshape(p, q, p)
            total += np.einsum("atb,atb", moments, moments + moments.T)
        return float(total - variance(rest @ rest.swapaxes(1, 2)).sum())


def placed(clusters: Array) -> Placement:
    """From the code of each row's cluster."""
    return Placement(0, int(clusters.max()) + 1, *sort_by(clusters))


def rests_on_one(names: list[Any], unit: str) -> str:
    return (
        f"the estimate of {shown(names)} rests on a single {unit}, which is fitted exactly, so "
        "no residual shows its error and it has no valid interval"
    )


def _rotated(table: Array, p: int, bounds: Array) -> Iterator[tuple[Array, Array]]:
    """Batches of clusters with orthogonal rows, as (clusters, rows, columns), and their leverages.

    ``table`` holds the p columns of Q and then the residuals. With Z a cluster's rows of Q, the
    leverages are the eigenvalues of ZZ' or of Z'Z, whichever is smaller.
    """
    sizes = np.diff(bounds)
    for size in np.unique(sizes[sizes <= p]):
        starts = bounds[:-1][sizes == size]
        cost = 1000.0 + size**2 * (100 + size + 0.1 * len(table))
        for some in steps(starts.size, cost, shared=False):
            rows = table.T[starts[some, None] + np.arange(size)]
            leverage, axes = np.linalg.eigh(rows[..., :p] @ rows[..., :p].swapaxes(1, 2))
            yield axes.swapaxes(1, 2) @ rows, leverage.clip(0, 1)

    is_large = sizes > p
    if not is_large.all():
        table = table.compress(np.repeat(is_large, sizes), axis=1)
        bounds = np.concatenate([[0], np.cumsum(sizes[is_large])])
    count, (above, beside) = bounds.size - 1, np.triu_indices(p)
    cost = above.size * (3 + 0.1 * table.shape[1] / max(count, 1))
    for some in steps(count, cost + 1000 + p**2 * (100 + p), shared=False):
        packed = np.empty((above.size, some.stop - some.start))
        edges = bounds[some.start : some.stop + 1]
        spread(cluster_products, packed.shape[1], table[:p], edges, 0, packed, cost=cost)
        grams = np.zeros((packed.shape[1], p, p))
        grams[:, beside, above] = packed.T
        leverage, axes = np.linalg.eigh(grams)
        leverage = leverage.clip(_LEAST_LEVERAGE, 1)
        roots, own = np.sqrt(leverage)[:, None], table[:, edges[0] : edges[-1]]
        starts = edges[:-1] - edges[0]
        sums = np.array([np.add.reduceat(own[p:] * column, starts, axis=1) for column in own[:p]])
        columns = np.concatenate([axes * roots, sums.T @ axes / roots], axis=1)
        yield columns.swapaxes(1, 2), leverage
