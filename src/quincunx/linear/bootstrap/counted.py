"""The wild and residual bootstraps of counted rows, at the cost of the distinct ones."""

import functools

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.linear.counted import dealt_errors, signed_errors
from quincunx.linear.algebra import combine, lengths
from quincunx.linear.least_squares import FITTED_EXACTLY, LeastSquares
from quincunx.runner import Task, spread


class CountedScheme:
    """`WildScheme` if ``is_wild``, and otherwise `ResidualScheme`, for the copies of the rows."""

    def __init__(self, fit: LeastSquares, key: Key, is_wild: bool) -> None:
        assert fit.counts is not None
        self.fit, self.key, self.is_wild, self.counts = fit, key, is_wild, fit.counts
        self.scale, self.sizes = fit.residual_length or 1.0, lengths(fit.inverse)[:, None]
        errors = fit.of_one_copy(fit.residuals / self.scale)
        if is_wild:
            room = np.maximum(1 - fit.leverage, FITTED_EXACTLY)
            self.errors = errors / np.sqrt(room)
            # What each row's squared residuals add to each coefficient's HC2 variance.
            self.shares = (fit.pseudoinverse() / self.sizes) ** 2 / (room * fit.counts)
        else:
            self.errors = (errors - np.average(errors, weights=fit.counts)) * np.sqrt(
                fit.n / fit.df
            )
            self.shares = np.full((1, errors.size), 1 / fit.df)
        self.cost = 50 + errors.size * (10 if is_wild else 30 * errors.size)

    def task(self, with_errors: bool) -> Task:
        """Its answers are the replicates, stacked on their standard errors if those are wanted."""
        compute = functools.partial(self._replicates, with_errors)
        return Task(compute, self.cost + 0.3 * self.fit.basis.size, 48 * self.counts.size)

    def own_errors(self) -> Array:
        return self._errors_from(np.square(self.fit.residuals / self.scale)[:, None])[:, 0]

    def jackknife_errors(self) -> Array:
        """HC3, for the wild scheme."""
        return self._errors_from((self.errors**2 * self.counts)[:, None])[:, 0]

    def _errors_from(self, squares: Array) -> Array:
        return np.asarray(self.scale * self.sizes * np.sqrt(combine(self.shares, squares)))

    def _replicates(self, with_errors: bool, start: int, stop: int) -> Array:
        fit, (responses, scatter) = self.fit, np.empty((2, stop - start, self.counts.size))
        law = () if self.is_wild else (np.array([0, self.counts.size]), True)
        arguments = (self.key, start, self.errors, self.counts, *law, responses, scatter)
        kernel = signed_errors if self.is_wild else dealt_errors
        spread(kernel, stop - start, *arguments, cost=self.cost)
        effects = combine(fit.basis, responses.T)
        values = combine(fit.inverse, effects) * self.scale + fit.params[:, None]
        if not with_errors:
            return values[None]
        squares = (responses.T - combine(fit.basis.T, effects)) ** 2 + scatter.T
        return np.stack([values, self._errors_from(squares)])
