"""What likelihoods and simulations need of a family, so that they hold no code for any one."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.compiled import compile_log_density
from quincunx.distributions.definition import Definition, Estimates
from quincunx.distributions.sample import Sample
from quincunx.distributions.summed import SummedDensity, as_arrays
from quincunx.distributions.terms import Values
from quincunx.jit.compile import Compiled


def _sample(x: Any, counts: Any) -> Sample:
    counts = None if counts is None else np.asarray(counts, np.float64)
    return Sample(np.array(x, np.float64, copy=None, ndmin=1), counts)


class Family:
    """A class of distributions as a model for rows. Nothing here checks a user's input.

    Rows lie along the last axis of ``x``, of ``counts`` (how often each row occurs; None for once)
    and of parameter arrays, and all other axes broadcast. So with n rows and G points a parameter
    is a number, or has shape (n,), (G, 1) or (G, n). Many data sets are an ``x`` or ``counts`` of
    shape (B, n). Results lack the last axis. ``known`` holds parameters that are not estimated.
    """

    def __init__(self, distribution: type[Definition]) -> None:
        self.distribution = distribution

    def summed(self, x: Any, counts: Any = None, **known: Any) -> SummedDensity:
        """Prepare the log-likelihood. Call the result with the other parameters, by name.

        It keeps all constants, is minus infinity for invalid parameters, and is never NaN. It
        takes O(n + G) where there are sufficient statistics. A point's bits do not depend on the
        other points in the call. It can be pickled.
        """
        return SummedDensity(self.distribution, _sample(x, counts), known)

    def log_densities(self, x: Any, **values: Any) -> Array:
        """The log density of each element; minus infinity where anything is invalid."""
        values = {name: v[..., None] for name, v in as_arrays({"x": x, **values}).items()}
        total = np.zeros(1)
        for term in self.distribution._terms:
            total = term.total(values, self.distribution._domains, base=total)
        return total[..., 0]

    @functools.cached_property
    def compiled_log_density(self) -> Compiled:
        """`log_densities` as a compiled function of the numbers ``(x, *parameters)``."""
        return compile_log_density(self.distribution._terms, self.distribution._domains)

    def outside_support(self, x: Array, **known: Any) -> Array:
        """Which rows no value of the other parameters could have produced."""
        if self.distribution._gives_any_number:
            return np.zeros(x.shape, bool)
        return self.distribution._outside_support(x, as_arrays(known))

    def mean_of(self, **values: Any) -> Any:
        """The mean, element by element."""
        with np.errstate(all="ignore"):
            return self.distribution._mean(as_arrays(values))

    @np.errstate(all="ignore")
    def row_estimates(self, x: Array, **others: Any) -> Estimates:
        """For each parameter that can set the mean, a rough value from each row on its own.

        ``others`` holds the given parameters, and rough values of the rest if there are any.
        """
        return self.distribution._row_estimates(x, others)

    def moment_estimates(self, x: Any, counts: Any = None, **known: Any) -> Estimates:
        """The other parameters by the method of moments, with ddof 1.

        They lie on a bound where the moments point beyond it, and are NaN for too little data.
        """
        return self._estimate(self.distribution._from_moments, x, counts, known)

    def starting_values(self, x: Any, counts: Any = None, **known: Any) -> list[Estimates]:
        """Places to start an optimiser: some that resist outliers, then the moment estimates."""
        family = self.distribution
        rules = [family._resistant_estimates] + [family._from_moments] * family._starts_from_moments
        return [found for rule in rules if (found := self._estimate(rule, x, counts, known))]

    def maximum_likelihood(self, x: Any, counts: Any = None, **known: Any) -> Estimates | None:
        """The other parameters at the maximum, or None if that needs an optimiser.

        Where the likelihood is unbounded an estimate lies outside its domain, as sigma = 0.
        """
        return self._estimate(self.distribution._maximum, x, counts, known) or None

    def _estimate(
        self, rule: Callable[[Sample, Values], Estimates], x: Any, counts: Any, known: Values
    ) -> Estimates:
        sample = _sample(x, counts)
        with np.errstate(all="ignore"):
            found = rule(sample, as_arrays(known))
            wanted = {
                p.name: found[p.name] for p in self.distribution.parameters if p.name in found
            }
            wanted = {name: sample.average(v) for name, v in wanted.items() if name not in known}
        shape = np.broadcast(sample.x[..., :1], sample.size, *wanted.values()).shape
        table = np.empty((len(wanted), *shape))
        for i, value in enumerate(wanted.values()):
            table[i] = value
        return dict(zip(wanted, table[..., 0]))


def family_of(distribution: Any) -> Family:
    """The `Family` of a distribution, or of its class."""
    return distribution._family
