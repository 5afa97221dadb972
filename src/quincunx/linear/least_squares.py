"""Least squares by QR, with collinear columns named and the answer refined."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import EPSILON, Array, count
from quincunx.caching import cached_property
from quincunx.data.formulas.rank import all_zero, collinear, inverse_root, products_of
from quincunx.data.numbers import for_kernels
from quincunx.kernels.linear.refinement import refine
from quincunx.kernels.linear.refits import COLLINEAR, residual_squares
from quincunx.linear.algebra import combine, inverse_transpose, lengths, powers_of_two, triangle_of
from quincunx.runner import spread
from quincunx.runner.steps import steps

FITTED_EXACTLY = 1e-10  # a row whose leverage is this near 1 has no residual to speak of
_ORTHOGONAL_AT_ONCE = 4  # larger entries in the inverse of R call for a second factorisation
_MOST_FOR_CHOLESKY = 1e4  # an entry of that inverse; half the digits of X'X are then left
_SECOND_REFINEMENT = 1e6  # the condition above which one step of refinement leaves digits wrong


@dataclass(frozen=True)
class LeastSquares:
    """A least-squares fit, with its design matrix factorised as QR. Rows lie along the last axis.

    With ``counts`` or ``weights`` it is the ordinary fit of the `scaled` rows, and Q and the
    residuals are theirs. The copies of a counted row each have 1 / sqrt(count) of its entries.
    Many responses lie along a first axis of ``params`` and ``residuals``.

    Attributes
    ----------
    basis : the transpose of Q, an orthonormal basis for the columns.
    inverse : the inverse of R, which turns the effects Q'y into coefficients.
    centres, centred_inverse : what was taken from the columns before they were factorised, and
        the inverse of that factorisation's own R.
    condition : about how much the design magnifies rounding in the columns.
    counts, weights : how often each row occurs, and its precision.
    levels : if each stratum's mean was taken out beforehand, every row's entry in the column of Q
        that its stratum would have had.
    """

    params: Array
    residuals: Array
    basis: Array
    inverse: Array
    centres: Array
    centred_inverse: Array
    condition: float
    counts: Array | None = None
    weights: Array | None = None
    levels: Array | None = None

    @property
    def n_rows(self) -> int:
        """Without their copies."""
        return int(self.basis.shape[1])

    @cached_property
    def n(self) -> int:
        return self.n_rows if self.counts is None else int(self.counts.sum())

    @property
    def df(self) -> int:
        strata = 0 if self.levels is None else round(np.square(self.levels).sum())
        return self.n - len(self.basis) - strata

    @cached_property
    def scales(self) -> Array | None:
        return row_scales(self.counts, self.weights)

    def scaled(self, values: Array) -> Array:
        return values if self.scales is None else values * self.scales

    def unscaled(self, values: Array) -> Array:
        return values if self.scales is None else values / self.scales

    def of_one_copy(self, values: Array) -> Array:
        """Scaled values of counted rows, as each of their copies has them."""
        return values if self.counts is None else values / np.sqrt(self.counts)

    def repeated(self, values: Array) -> Array:
        """A value for each row, as a value for each copy."""
        return values if self.counts is None else np.repeat(values, self.counts, axis=-1)

    def with_columns(self, columns: Array, response: Array, names: Sequence[Any]) -> "LeastSquares":
        """Another fit to the same rows."""
        return solve(columns, response, names, self.counts, self.weights)

    def reordered(self, columns: Array, names: Sequence[Any], order: list[int]) -> "LeastSquares":
        """The same fit, factorised from these columns, which are its own in that order."""
        factors = _factorise(columns, names, self.scales)
        return replace(self, params=self.params[..., order], **factors._asdict())

    def of_responses(self, positions: Array | int) -> "LeastSquares":
        return replace(self, params=self.params[positions], residuals=self.residuals[positions])

    @cached_property
    def residual_length(self) -> Any:
        return lengths(self.residuals)[()]

    @property
    def sigma(self) -> Any:
        return self.residual_length / np.sqrt(self.df)

    @cached_property
    def leverage(self) -> Array:
        """That of one copy of each row."""
        squares = np.einsum("ji,ji->i", self.basis, self.basis)
        if self.levels is not None:
            squares += self.levels**2
        return np.minimum(squares if self.counts is None else squares / self.counts, 1.0)

    @cached_property
    def constant(self) -> Array | None:
        """Q' times a column of ones, or None if the columns do not span it."""
        ones = self.scaled(np.ones(self.n_rows))
        sums = self.scaled(self.basis).sum(axis=1)
        gap = ones - np.einsum("j,ji->i", sums, self.basis)
        return sums if abs(gap).max() < 1e-9 * ones.max() else None

    def pseudoinverse(self) -> Array:
        """The inverse of X'X times X': each response's influence on each coefficient."""
        return combine(self.inverse, self.basis)

    def effects_of(self, values: Array) -> Array:
        """Q' times a value for each row."""
        return np.asarray(np.einsum("ji,...i->...j", self.basis, values))

    def locate(self, columns: Array) -> Array:
        """New rows of the design matrix times the inverse of R, as more rows of Q."""
        return combine(self.centred_inverse.T, columns - self.centres[:, None])

    def squares_left(self, responses: Array) -> Array:
        """The residual sum of squares of each of (replicates, rows) other responses."""
        squares, cost = np.empty(len(responses)), 20 + 0.3 * self.basis.size
        arguments = for_kernels(responses), self.basis, squares
        spread(residual_squares, len(responses), *arguments, cost=cost)
        return squares

    def robust_factors(self, covariance: str) -> Array:
        """What a sandwich estimator multiplies each squared residual by."""
        if covariance in ("HC0", "HC1"):
            factors = np.full(self.n_rows, self.n / self.df if covariance == "HC1" else 1.0)
        else:
            room = 1 - self.leverage
            room[self.leverage > 1 - FITTED_EXACTLY] = np.inf
            factors = 1 / (room if covariance == "HC2" else room * room)
        return factors if self.counts is None else factors / self.counts


def row_scales(counts: Array | None, weights: Array | None) -> Array | None:
    """What to multiply rows by, for ordinary least squares to heed their counts and weights."""
    given = [np.sqrt(factor) for factor in (counts, weights) if factor is not None]
    return functools.reduce(np.multiply, given) if given else None


def _require_finite(values: Array) -> None:
    if count(np.isfinite(values)) < values.size:
        raise ValueError("the data are so large or small that the fit overflows; rescale them")


class _Factors(NamedTuple):
    """As `LeastSquares` has them."""

    basis: Array
    inverse: Array
    centres: Array
    centred_inverse: Array
    condition: float


def _factorise(columns: Array, names: Sequence[Any], rows: Array | None) -> _Factors:
    """Of the design matrix with its rows multiplied by ``rows``."""
    # Centring behind an intercept spans the same space, and saves the digits of a large offset.
    centres = np.zeros(len(columns))
    if count(columns[0] == 1) == columns.shape[1]:
        if rows is None:
            centres[1:] = np.add.reduce(columns[1:], axis=1) / columns.shape[1]
        else:
            shares = np.square(rows / rows.max())
            centres[1:] = np.einsum("ji,i->j", columns[1:], shares / shares.sum())
    basis = columns - centres[:, None]
    if rows is not None:
        basis *= rows
    found = _by_cholesky(basis, centres) or _by_reflections(basis, centres, names)
    transform, growth, condition = found
    combine(transform, basis, basis)
    if growth > _ORTHOGONAL_AT_ONCE:  # the inverse has magnified its own rounding
        again = inverse_root(products_of(basis))
        transform, _ = combine(again, transform), combine(again, basis, basis)
    centred_inverse = np.ascontiguousarray(transform.T)
    return _Factors(
        basis, _uncentred(centred_inverse, centres), centres, centred_inverse, condition
    )


def _uncentred(inverse: Array, centres: Array) -> Array:
    inverse = inverse.copy()
    inverse[0] -= np.einsum("j,jk->k", centres, inverse)
    return inverse


def _by_cholesky(centred: Array, centres: Array) -> tuple[Array, float, float] | None:
    """The transposed inverse of R, its largest entry for columns of length 1, and the condition.

    X'X is several times quicker than reflections. It loses twice as many digits, but a second
    factorisation restores them (Cholesky QR2), unless too many were lost, and then this is None.
    """
    products = products_of(centred)
    squares = products.diagonal()
    if not all(1e-280 < square < 1e280 for square in squares.tolist()):
        return None
    transform = inverse_root(products)
    growth = math.sqrt((transform * transform * squares).max())
    inverse, squares = _uncentred(transform.T, centres), squares + centres * centres * squares[0]
    condition = math.sqrt(np.einsum("j,jk,jk->k", squares, inverse, inverse).max())
    is_sound = transform.item(-1) and growth < _MOST_FOR_CHOLESKY and condition < 0.01 / COLLINEAR
    return (transform, growth, condition) if is_sound else None


def _by_reflections(
    centred: Array, centres: Array, names: Sequence[Any]
) -> tuple[Array, float, float]:
    """The same for any columns, or an error that names those which are collinear."""
    scales = powers_of_two(lengths(centred))
    triangle = triangle_of(centred / scales[:, None])
    uncentred = triangle + np.outer(triangle[:, 0], centres / scales * scales[0])
    _require_finite(uncentred)
    condition = _require_independent(uncentred, names)
    transform = inverse_transpose(triangle)
    return transform / scales, abs(transform).max(), condition


@np.errstate(over="ignore", invalid="ignore")
def solve(
    columns: Array,
    response: Array,
    names: Sequence[Any],
    counts: Array | None = None,
    weights: Array | None = None,
) -> LeastSquares:
    """Fit the response, or each of many, to a design matrix of shape (coefficients, rows)."""
    p, rows = len(columns), row_scales(counts, weights)
    basis, inverse, _, _, condition = factors = _factorise(columns, names, rows)
    params, residuals = np.zeros((*response.shape[:-1], p)), np.zeros(response.shape)
    model = columns, basis, inverse, np.ones(columns.shape[1]) if rows is None else rows
    options = rows is not None, 1 + (condition > _SECOND_REFINEMENT)
    tables = [values.reshape(-1, values.shape[-1]) for values in (response, params, residuals)]
    tables[0] = for_kernels(tables[0])
    cost = 200 + 4.0 * columns.size
    for some in steps(len(tables[0]), cost):
        given = [values[some] for values in tables]
        spread(refine, some.stop - some.start, *model, *options, *given, cost=cost)
    _require_finite(params)
    if rows is not None:
        residuals, response = residuals * rows, response * rows
    # What is left may be no more than the data's own rounding.
    if count(is_rounding := lengths(residuals) <= EPSILON * lengths(response)):
        residuals[is_rounding] = 0.0
    return LeastSquares(params, residuals, *factors, counts, weights)


def _require_independent(triangle: Array, names: Sequence[Any]) -> float:
    """The condition of columns scaled to length 1; an error at the first that adds nothing."""
    sizes = lengths(triangle.T)
    if not sizes.all():
        raise ValueError(all_zero(names[int(np.argmin(sizes))]))
    scaled = triangle / sizes
    np.fill_diagonal(scaled, np.where(abs(scaled.diagonal()) < 1e-17, 1e-17, scaled.diagonal()))
    transform = abs(inverse_transpose(scaled))
    growth = lengths(transform)
    if (growth < 1 / COLLINEAR).all():
        return float(growth.max())
    last = int(np.argmin(growth < 1 / COLLINEAR))
    parts = transform[last, :last]
    others = [names[j] for j in np.flatnonzero(parts > 1e-7 * parts.max()).tolist()]
    raise ValueError(collinear(names[last], others))
