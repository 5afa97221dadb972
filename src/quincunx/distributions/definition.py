"""What a family of distributions defines."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.distributions.parameters import Parameter
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Domains, Term, Values
from quincunx.kernels.likelihood.domains import mark_outside

Estimates = dict[str, Any]


class Definition:
    """The declarations and hooks from which `Family` serves likelihoods and simulations.

    Estimates keep the last axis, and are averaged along it.

    Attributes
    ----------
    parameters : the `Parameter` records, in order.
    support : the domain of the data, as a `Parameter`; see also `_range`.
    discrete : whether the data are whole numbers.
    terms : formulas that add up to the log density. Each is evaluated only as often as its own
        arguments vary, so constants cost nothing. The last joins the data to the parameters.
        With their `Term.derivatives`, fits need no finite differences.
    sampler : the formula for a draw.
    _has_likelihood : False for a family that cannot be a model for rows, and has no terms.
    _has_ties : whether rows are apt to repeat, so that tallying them saves time.
    _has_one_peak : whether the likelihood is known to have, as with sufficient statistics it does.
    _starts_from_moments : False if `_resistant_estimates` are all the starts that a fit needs.
    _mean_term : the last term's mean, from the sufficient `_statistics`.
    _shortcut : ``(rows, values, base)`` gives ``base`` plus the sum of the last term over a
        `SummedDensity`, or None where there is no quicker way than row by row.
    """

    parameters: ClassVar[tuple[Parameter, ...]]
    support: ClassVar[Parameter] = Parameter("x")
    discrete: ClassVar[bool] = False
    _terms: ClassVar[tuple[Term, ...]]
    _sampler: ClassVar[Sampler]
    _domains: ClassVar[Domains]
    _has_likelihood: ClassVar[bool] = True
    _gives_any_number: ClassVar[bool]
    _has_ties: ClassVar[bool] = False
    _has_one_peak: ClassVar[bool] = False
    _starts_from_moments: ClassVar[bool] = True
    _is_censored: ClassVar[bool] = False
    _mean_term: ClassVar[Term | None] = None
    _shortcut: ClassVar[Callable[..., Array | None] | None] = None

    def __init_subclass__(cls) -> None:
        for name in {"terms", "sampler"}.intersection(vars(cls)):  # out of users' sight
            setattr(cls, f"_{name}", vars(cls)[name])
            delattr(cls, name)
        cls._gives_any_number = cls.support == Parameter("x") and not any(
            "_range" in vars(base) for base in cls.__mro__ if base is not Definition
        )
        cls._has_one_peak |= cls._mean_term is not None
        # A density has a value at a finite end of its support, though no data can lie there.
        closure = dataclasses.replace(
            cls.support,
            low_closed=math.isfinite(cls.support.low),
            high_closed=math.isfinite(cls.support.high),
        )
        arguments = closure, *getattr(cls, "parameters", ())
        cls._domains = Domains({p.name: p.limits for p in arguments})

    @classmethod
    def _outside_support(cls, x: Array, known: Values) -> Array:
        outside, (low, high) = np.empty(x.shape, bool), cls._range(known)
        mark_outside(for_kernels(x).ravel(), *cls.support.limits, outside.ravel())
        if low is not cls.support.low:
            outside = outside | (x < low)
        return outside if high is cls.support.high else outside | (x > high)

    @classmethod
    def _range(cls, values: Values) -> tuple[Any, Any]:
        """The least and greatest possible value, as far as these parameters decide it."""
        return cls.support.low, cls.support.high

    @classmethod
    def _distances_to_ends(cls, lower: Any, upper: Any, values: Values) -> list[Any]:
        """Symbols that must stay positive for a value between these limits to be possible."""
        return []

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
