"""The interval methods: what each needs, and its ends at any level from one set of replicates."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.options import as_choice
from quincunx.resampling.bootstrap.correction import CorrectedEnds, Correction
from quincunx.resampling.bootstrap.distances import DistanceEnds
from quincunx.resampling.bootstrap.intervals import (
    OUTWARD,
    Ends,
    NormalEnds,
    QuantileEnds,
    bca_ends,
    quantile_ends,
)
from quincunx.resampling.replicates import Ordered
from quincunx.runner import Runner

Method: TypeAlias = Literal[
    "corrected", "BCa", "bca", "percentile", "basic", "normal", "studentized"
]
METHODS = ("corrected", "BCa", "percentile", "basic", "normal", "studentized")
VOIDED = ("corrected", "BCa")  # these give NaN for an estimate that is `Intervals.astray`

_LEAST_Z, _MOST_Z = -37.0, 8.0  # beyond these the normal distribution rounds to 0 and 1
_HALVINGS = 50  # of that range, which find z to rounding
_USUAL_Z = 1.96
_GROSS_BIAS = 3.0  # standard deviations, which is about where BCa gives out
_ROUNDING = 1e-12  # a bias below this share of the estimate is none
_FEWEST_TO_JUDGE = 20  # so many replicates all fall on one side by chance twice in a million


def choose_method(method: str | None, allowed: tuple[str, ...]) -> str:
    """The interval method that was named, or else the first that the scheme allows."""
    method = allowed[0] if method is None else as_choice(method, "method", METHODS)
    if method not in allowed:
        raise ValueError(
            f"method {method!r} has no sound form for this scheme; use one of "
            + ", ".join(map(repr, allowed))
        )
    return method


@dataclass(frozen=True)
class Refinements:
    """What the better intervals need. Each is computed when first asked for; None rules it out.

    Attributes
    ----------
    acceleration : gives BCa's acceleration, shaped as the estimate (see `acceleration_from`).
    pivots : gives (replicate - estimate) / (its own standard error) for each replicate, and the
        estimate's standard error, or None to use the bootstrap's.
    correction : gives a trustworthy standard error and its degrees of freedom. The corrected
        interval widens BCa by them, or the percentile interval if there is no acceleration.
    """

    acceleration: Callable[[Runner], Array] | None = None
    pivots: Callable[[Runner], tuple[Array, Array | None]] | None = None
    correction: Callable[[Runner], Correction] | None = None
    _known: dict[str, Any] = field(default_factory=dict)

    @property
    def methods(self) -> tuple[str, ...]:
        needs = {"corrected": self.correction, "BCa": self.acceleration, "studentized": self.pivots}
        return tuple(method for method in METHODS if needs.get(method, True) is not None)

    def get(self, name: str, runner: Runner) -> Any:
        if name not in self._known:
            self._known[name] = getattr(self, name)(runner)
        return self._known[name]


class Intervals:
    """One method's intervals for a few quantities, which have a row each.

    For the studentized interval, ``replicates`` are the pivots and ``deviation`` their unit.
    """

    def __init__(
        self,
        method: str,
        replicates: Array,
        estimate: Array,
        bias: Array,
        deviation: Array,
        acceleration: Array | None,
        correction: Correction | None,
    ) -> None:
        self.method, self.replicates, self.estimate, self.bias = method, replicates, estimate, bias
        self.deviation, self.acceleration, self.correction = deviation, acceleration, correction

    @functools.cached_property
    def _ordered(self) -> Ordered:
        return Ordered(self.replicates)

    @functools.cached_property
    def _share(self) -> Array:
        return self._ordered.share_below(self.estimate)

    def _textbook(self, tail: Any) -> QuantileEnds:
        if self.acceleration is None:
            return quantile_ends(self._ordered, tail)
        return bca_ends(self._ordered, tail, self._share, self.acceleration)

    def ends(self, tail: Any) -> Ends:
        if self.correction is not None and self.correction.distance_power:
            return DistanceEnds(tail, self.estimate, self.correction)
        if self.correction is not None:
            return CorrectedEnds(
                self._textbook, tail, self.estimate, self.deviation, self.correction
            )
        if self.method == "normal":
            return NormalEnds(self.replicates, tail, self.estimate - self.bias, self.deviation)
        if self.method == "basic":
            return quantile_ends(self._ordered, tail, 2 * self.estimate)
        if self.method == "studentized":
            return quantile_ends(self._ordered, tail, self.estimate, self.deviation)
        return self._textbook(tail)

    @property
    def _by_formula(self) -> Any:
        """Which quantities have ends that are not quantiles of the replicates."""
        if self.correction is None:
            return self.method == "normal"
        return self.correction.is_by_formula

    @functools.cached_property
    def astray(self) -> Array:
        """Which estimates lie beyond nearly all their replicates.

        For BCa that is when the bias correction alone takes a 95% interval past every replicate:
        of 9,999, when under 0.2% lie on one side of the estimate.
        """
        from scipy.special import ndtri

        if self.correction is not None and self.correction.distance_power:  # it allows for that
            return np.zeros(self.estimate.shape, bool)
        count, bias = self.replicates.shape[-1], abs(self.bias)
        if self.acceleration is None:
            is_far = bias > _GROSS_BIAS * self.deviation
        else:
            is_far = abs(ndtri(self._share)) > (_USUAL_Z - ndtri(0.5 / count)) / 2
        if not np.count_nonzero(is_far):
            return is_far
        return is_far & (bias > _ROUNDING * abs(self.estimate)) & (count >= _FEWEST_TO_JUDGE)

    @property
    def void(self) -> Array:
        """Which quantities have no interval by this method."""
        undefined = np.isnan(self.estimate)
        return undefined | self.astray if self.method in VOIDED else undefined

    def tails_reaching(self, null: Array) -> Array:
        """For each end, the least tail at which it leaves ``null`` outside the interval.

        Ends move inwards as their tail grows, so bisection finds it.
        """
        from scipy.special import ndtr

        outer, inner = (np.full((len(self.estimate), 2), z) for z in (_LEAST_Z, _MOST_Z))
        for _ in range(_HALVINGS):
            middle = (outer + inner) / 2
            excludes = OUTWARD * (null - self.ends(ndtr(middle)).values()) > 0
            outer, inner = np.where(excludes, outer, middle), np.where(excludes, middle, inner)
        tails = np.where(inner < _MOST_Z, ndtr(inner), 1.0)
        least = np.where(self._by_formula, 0.0, 1 / (self.replicates.shape[-1] + 1))
        void = self.void | np.isnan(self.ends(0.25).values())
        return np.where(void, np.nan, np.maximum(tails, least))
