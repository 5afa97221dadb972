"""What likelihoods and simulations need of a family, so that they hold no code for any one."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.compiled import compile_log_density
from quincunx.distributions.formulas import Domains, Sampler, Term, Values
from quincunx.distributions.parameters import Parameter
from quincunx.distributions.sample import Sample
from quincunx.distributions.summed import SummedDensity, as_arrays, by_row
from quincunx.kernels.compile import Compiled

Estimates = dict[str, Any]


def _sample(x: Any, counts: Any) -> Sample:
    counts = None if counts is None else np.asarray(counts, np.float64)
    return Sample(np.atleast_1d(np.asarray(x, np.float64)), counts)


class Family:
    """The class-level half of `Distribution`. Nothing here checks or converts a user's input.

    Rows lie along the last axis of ``x``, of ``counts`` (how often each row occurs; None for once)
    and of parameter arrays, and all other axes broadcast. So with n rows and G points a parameter
    is a number, or has shape (n,), (G, 1) or (G, n). Many data sets are an ``x`` or ``counts`` of
    shape (B, n). Results lack the last axis. ``known`` holds parameters that are not estimated.

    Attributes
    ----------
    parameters : the `Parameter` records, in order.
    support : the domain of the data, as a `Parameter`; see also `outside_support`.
    discrete : whether the data are whole numbers.
    has_likelihood : False for a family that cannot be a model for rows, and has none of the rest.
    terms : formulas that add up to the log density. Each is evaluated only as often as its own
        arguments vary, so constants cost nothing. The last joins the data to the parameters.
    sampler : the formula for a draw.
    """

    parameters: ClassVar[tuple[Parameter, ...]]
    support: ClassVar[Parameter] = Parameter("x")
    discrete: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    terms: ClassVar[tuple[Term, ...]]
    sampler: ClassVar[Sampler]
    domains: ClassVar[Domains]
    _mean_term: ClassVar[Term | None] = None  # the last term's mean, from `_statistics`

    def __init_subclass__(cls) -> None:
        # A density has a value at a finite end of its support, though no data can lie there.
        closure = dataclasses.replace(
            cls.support,
            low_closed=math.isfinite(cls.support.low),
            high_closed=math.isfinite(cls.support.high),
        )
        cls.domains = {p.name: p.limits for p in (closure, *getattr(cls, "parameters", ()))}

    @classmethod
    def summed(cls, x: Any, counts: Any = None, **known: Any) -> SummedDensity:
        """Prepare the log-likelihood. Call the result with the other parameters, by name.

        It keeps all constants, is minus infinity for invalid parameters, and is never NaN. It
        takes O(n + G) where there are sufficient statistics. A point's bits do not depend on the
        other points in the call. It can be pickled.
        """
        return SummedDensity(cls, _sample(x, counts), known)

    @classmethod
    def log_densities(cls, x: Any, **values: Any) -> Array:
        """The log density of each element; minus infinity where anything is invalid."""
        values = {name: v[..., None] for name, v in as_arrays({"x": x, **values}).items()}
        total = np.zeros(1)
        for term in cls.terms:
            total = term.total(values, cls.domains, base=total)
        return total[..., 0]

    @classmethod
    @functools.cache
    def compiled_log_density(cls) -> Compiled:
        """`log_densities` as a compiled function of the numbers ``(x, *parameters)``."""
        return compile_log_density(cls.terms, cls.domains)

    @classmethod
    def outside_support(cls, x: Array, **known: Any) -> Array:
        """Which rows no value of the other parameters could have produced."""
        low, high = cls._range(as_arrays(known))
        return ~cls.support.contains(x) | (x < low) | (x > high)

    @classmethod
    def mean_of(cls, **values: Any) -> Any:
        """The mean, element by element."""
        with np.errstate(all="ignore"):
            return cls._mean(as_arrays(values))

    @classmethod
    def row_estimates(cls, x: Array, **others: Any) -> Estimates:
        """For each parameter that can set the mean, a rough value from each row on its own.

        ``others`` holds the given parameters, and rough values of the rest if there are any.
        """
        with np.errstate(all="ignore"):
            return cls._row_estimates(x, others)

    @classmethod
    def moment_estimates(cls, x: Any, counts: Any = None, **known: Any) -> Estimates:
        """The other parameters by the method of moments, with ddof 1.

        They lie on a bound where the moments point beyond it, and are NaN for too little data.
        """
        return cls._estimate(cls._from_moments, x, counts, known)

    @classmethod
    def starting_values(cls, x: Any, counts: Any = None, **known: Any) -> list[Estimates]:
        """Places to start an optimiser: some that resist outliers, then the moment estimates."""
        rules = (cls._resistant_estimates, cls._from_moments)
        return [found for rule in rules if (found := cls._estimate(rule, x, counts, known))]

    @classmethod
    def maximum_likelihood(cls, x: Any, counts: Any = None, **known: Any) -> Estimates | None:
        """The other parameters at the maximum, or None if that needs an optimiser.

        Where the likelihood is unbounded an estimate lies outside its domain, as sigma = 0.
        """
        return cls._estimate(cls._maximum, x, counts, known) or None

    @classmethod
    def _estimate(
        cls, rule: Callable[[Sample, Values], Estimates], x: Any, counts: Any, known: Values
    ) -> Estimates:
        sample = _sample(x, counts)
        with np.errstate(all="ignore"):
            found = rule(sample, as_arrays(known))
            wanted = {p.name: found[p.name] for p in cls.parameters if p.name in found}
            wanted = {name: sample.average(v) for name, v in wanted.items() if name not in known}
        shape = np.broadcast(sample.x[..., :1], sample.size, *wanted.values()).shape
        return {name: np.broadcast_to(v, shape)[..., 0].copy()[()] for name, v in wanted.items()}

    # What a family defines. Estimates keep the last axis, and are averaged along it.

    @classmethod
    def _range(cls, values: Values) -> tuple[Any, Any]:
        """The least and greatest possible value, as far as these parameters decide it."""
        return cls.support.low, cls.support.high

    @staticmethod
    def _mean(values: Values) -> Any:
        return values["mu"]

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"mu": x}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        raise NotImplementedError

    @staticmethod
    def _resistant_estimates(sample: Sample, known: Values) -> Estimates:
        return {}

    @staticmethod
    def _maximum(sample: Sample, known: Values) -> Estimates:
        return {}

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values | None:
        return None

    @classmethod
    def _shortcut(cls, rows: SummedDensity, values: Values, base: Array) -> Array | None:
        """``base`` plus the sum of the last term, if there is a quicker way than row by row."""
        term = cls._mean_term
        if term is None or any(by_row(values[name]) for name in term.names if name in values):
            return None
        if rows.statistics is None:
            return None
        return rows.add(term, {**values, **rows.statistics}, base)
