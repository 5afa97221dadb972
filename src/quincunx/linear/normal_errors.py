"""A least-squares fit as the maximum of a normal likelihood, for comparisons with other models."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.formulas.design import DesignMatrix
from quincunx.linear.least_squares import LeastSquares
from quincunx.results.base import Result, read_only


@dataclass(frozen=True, eq=False, repr=False)
class NormalErrors(Result):
    """What `compare` and `likelihood_ratio_test` ask of a `LinearModel`."""

    _design: DesignMatrix
    _fit: LeastSquares

    @property
    def _is_part(self) -> bool:
        """Whether it holds many responses for `LinearModels`, which labels its bare arrays."""
        return self._fit.params.ndim > 1

    def _of_each(self, values: Any) -> float:
        """What a response has one number of."""
        return cast(float, values) if self._is_part else float(values)

    @property
    def n(self) -> int:
        return self._fit.n

    @property
    def counts(self) -> Array | None:
        return None if self._fit.counts is None else read_only(self._fit.counts)

    @property
    def weights(self) -> Array | None:
        return None if self._fit.weights is None else read_only(self._fit.weights)

    def _loglik_at(self, residual_length: Any) -> Any:
        offset = 1 + math.log(math.tau / self.n)
        if self.weights is not None:
            offset -= np.average(np.log(self.weights), weights=self.counts)
        with np.errstate(divide="ignore"):
            return -self.n * (np.log(residual_length) + offset / 2)

    @property
    def loglik(self) -> float:
        return self._of_each(self._loglik_at(self._fit.residual_length))

    @property
    def n_parameters(self) -> int:
        return len(self._fit.basis) + 1

    def _criterion(self, name: str) -> float:
        from quincunx.fitting.criteria import criterion_value

        return criterion_value(name, self.loglik, self.n_parameters, self.n)

    @property
    def aic(self) -> float:
        return self._criterion("aic")

    @property
    def aicc(self) -> float:
        return self._criterion("aicc")

    @property
    def bic(self) -> float:
        return self._criterion("bic")

    def simulate_responses(self, key: Key, start: int, stop: int) -> Array:
        """Responses with normal errors, at the maximum likelihood, for `likelihood_ratio_test`."""
        from quincunx.distributions.base import draw_samples
        from quincunx.distributions.families.normal import Normal

        fit = self._fit
        mean = fit.repeated(self.response - fit.unscaled(fit.residuals))
        sigma: Any = fit.residual_length / math.sqrt(self.n)
        if fit.weights is not None:
            sigma = sigma / np.sqrt(fit.repeated(fit.weights))
        return draw_samples(Normal(mean, sigma), key, start, stop, self.n)

    def _at_maximum(self) -> tuple[dict[Any, float], Array]:
        """The parameters by name, and each row's log density."""
        fit = self._fit
        sigma = fit.residual_length / math.sqrt(self.n)
        precisions = (1.0 if fit.weights is None else fit.weights) / sigma**2
        squares = precisions * fit.unscaled(fit.residuals) ** 2
        named = {**dict(zip(self._design.names, fit.params)), "sigma": sigma}
        return named, (np.log(precisions / math.tau) - squares) / 2

    def refit_logliks(self, responses: Array) -> Array:
        """The maximum log-likelihood of this model for each row of other responses."""
        fit, scatter = self._fit, 0.0
        if fit.counts is not None:  # a row's copies are fitted by their mean
            starts = np.cumsum(fit.counts) - fit.counts
            means = np.add.reduceat(responses, starts, axis=1) / fit.counts
            squares = np.add.reduceat((responses - fit.repeated(means)) ** 2, starts, axis=1)
            responses = means
            scatter = (squares if fit.weights is None else squares * fit.weights).sum(axis=1)
        squares = fit.squares_left(fit.scaled(responses)) + scatter
        return np.asarray(self._loglik_at(np.sqrt(squares)))

    @property
    def response(self) -> Array:
        return read_only(self._design.response)
