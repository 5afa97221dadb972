"""What the tests of a term share: the fit in the order that they need, and the scale of scores."""

from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.kernels.linear.walds import partial_r_squared
from quincunx.linear.algebra import divisor, inverse_transpose, lengths
from quincunx.linear.least_squares import LeastSquares
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.results.tails import Tails
from quincunx.runner import spread

_MOST_ROUNDING = 1e-3  # scores whose roots are further apart never count as a tie


class TermFit(NamedTuple):
    """A fit whose columns are the smaller model's, the tested ``span``, and then any set aside.

    The fit along the first and the last cannot move the statistic, so only the rest of the response
    is rearranged: the residuals, and the tested effects. ``size`` is the response's length.
    """

    fit: LeastSquares
    span: slice
    size: Array

    def of_responses(self, positions: Array | int) -> "TermFit":
        return TermFit(self.fit.of_responses(positions), self.span, self.size[positions])


class TermScorer(Scorer):
    """Scores a term by the partial r-squared that its t or F implies, with the sign of t.

    Many responses lie along a first axis. They share their degrees of freedom, so max-T compares
    their scores as they are.

    Attributes
    ----------
    basis : the columns of Q, with the tested ones last, and ``effects`` the fit along those.
    residuals : those of the model without the term, over their length. They are 0 unless
        ``is_defined``, since the smaller model then fits exactly.
    observed : the statistic.
    """

    knows_its_null = True
    observed: Any

    def __init__(self, term: TermFit, df: float) -> None:
        fit, span, size = term
        self.tested, self.df, later = span.stop - span.start, df, slice(span.start, None)
        triangle = inverse_transpose(fit.inverse[later, later])
        effects = np.einsum("...j,jk->...k", fit.params[..., later], triangle)[..., : self.tested]
        self.basis = np.concatenate(
            [fit.basis[: span.start], fit.basis[span.stop :], fit.basis[span]]
        )
        self.effects = effects.copy()
        if self.tested == 1 and fit.inverse[span.start, span.start] < 0:  # t has its column's sign
            self.basis[-1] *= -1
            self.effects *= -1
        reduced = fit.residuals + np.einsum("...j,ji->...i", effects, fit.basis[span])
        length = lengths(reduced)
        self.is_defined, self.fits_exactly = length > EPSILON * size, fit.residual_length == 0
        self.residuals = reduced / np.where(self.is_defined, length, np.inf)[..., None]
        # Rounding the response, or the columns, moves a score's root by about this much.
        self.rounding_error = 8 * EPSILON * (4 + fit.condition + size / divisor(length).ravel())

    def measure(self, tail: str, observed: Array, rounding: float = 0.0) -> None:
        """Set the tails from the observed scores. A subclass may add ``rounding`` of its own."""
        error, observed = (
            np.minimum(self.rounding_error + rounding, _MOST_ROUNDING),
            observed.ravel(),
        )
        tolerance = error * (2 * np.sqrt(abs(np.nan_to_num(observed))) + error)
        self.tail = tail
        self.tails = Tails(tail, observed, np.zeros(error.size), tolerance, np.ones(error.size))

    def scores_of(self, walds: Array) -> Array:
        """(responses, replicates), from Wald statistics with the sign of their first effect."""
        scores = np.empty((walds.size // walds.shape[-1], walds.shape[-1]))
        given = (walds.ravel(), float(self.df), self.tested == 1, scores.ravel())
        spread(partial_r_squared, scores.size, *given, cost=2.0)
        return scores

    def statistic_of(self, wald: Array) -> Array:
        """Not from its score, which is too near 1 for a strong effect."""
        mean = np.where(self.fits_exactly, np.inf, abs(wald) / self.tested)
        found = np.copysign(np.sqrt(mean), wald) if self.tested == 1 else mean
        return np.where(self.is_defined & ~np.isnan(wald), found, np.nan)

    def values(self, scores: Array) -> Array:
        with np.errstate(divide="ignore"):
            ratio = abs(scores) * (self.df / self.tested) / (1 - abs(scores))
        return np.asarray(np.copysign(np.sqrt(ratio), scores) if self.tested == 1 else ratio)
