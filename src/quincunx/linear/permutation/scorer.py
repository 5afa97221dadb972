"""What the tests of a term share: the fit in the order that they need, and the scale of scores."""

from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.linear.algebra import inverse_transpose, lengths
from quincunx.linear.least_squares import LeastSquares
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.results.tails import Tails

_MOST_ROUNDING = 1e-3  # scores that are further apart never count as a tie


class TermFit(NamedTuple):
    """A fit whose columns are the smaller model's, the tested ``span``, and then any set aside.

    The fit along the first and the last cannot move the statistic, so only the rest of the response
    is rearranged: the residuals, and the tested effects. ``size`` is the response's length.
    """

    fit: LeastSquares
    span: slice
    size: float


class TermScorer(Scorer):
    """Scores a term by the partial correlation that its t or F implies, which lies in [-1, 1].

    Attributes
    ----------
    basis : the columns of Q, with the tested ones last, and ``effects`` the fit along those.
    residuals : those of the model without the term, over their length ``scale``.
    observed : the statistic.
    """

    knows_its_null = True
    observed: Any

    def __init__(self, term: TermFit, df: float) -> None:
        fit, span, size = term
        self.tested, self.df, later = span.stop - span.start, df, slice(span.start, None)
        triangle = inverse_transpose(fit.inverse[later, later])
        effects = np.einsum("j,jk->k", fit.params[later], triangle)[: self.tested]
        self.basis = np.concatenate(
            [fit.basis[: span.start], fit.basis[span.stop :], fit.basis[span]]
        )
        self.effects = effects.copy()
        if self.tested == 1 and fit.inverse[span.start, span.start] < 0:  # t has its column's sign
            self.basis[-1] *= -1
            self.effects *= -1
        reduced = fit.residuals + np.einsum("j,ji->i", effects, fit.basis[span])
        length = float(lengths(reduced))
        self.scale = length if length > EPSILON * size else np.inf
        self.residuals, self.fits_exactly = reduced / self.scale, not fit.residuals.any()
        # Rounding the response, or the columns, moves a score by about this much.
        self.rounding_error = 8 * EPSILON * (4 + fit.condition + size / (length or 1.0))

    def measure(self, tail: str, observed: Array, rounding: float = 0.0) -> None:
        """Set the tails from the observed score. A subclass may add ``rounding`` of its own."""
        tolerance = np.array([min(self.rounding_error + rounding, _MOST_ROUNDING)])
        self.tails = Tails(tail, observed, np.zeros(1), tolerance, np.ones(1))

    def scores_of(self, walds: Array) -> Array:
        """From Wald statistics that have the sign of their first effect."""
        with np.errstate(divide="ignore"):
            scores = 1 / np.sqrt(1 + self.df / abs(walds))
        return (np.copysign(scores, walds) if self.tested == 1 else scores)[None]

    def statistic_of(self, wald: float) -> float:
        """Not from its score, which is too near 1 for a strong effect."""
        mean = abs(wald) / self.tested * (np.inf if self.fits_exactly else 1)
        return float(np.copysign(np.sqrt(mean), wald) if self.tested == 1 else mean)

    def values(self, scores: Array) -> Array:
        with np.errstate(divide="ignore"):
            root = scores * np.sqrt(self.df / self.tested / ((1 - scores) * (1 + scores)))
        return root if self.tested == 1 else root * root
