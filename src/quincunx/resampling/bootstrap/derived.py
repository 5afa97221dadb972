"""What the intervals for a function of bootstrapped quantities need, besides its replicates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.resampling.bootstrap.plans.base import Plan
from quincunx.resampling.bootstrap.schemes import SeriesScheme
from quincunx.resampling.derivation import Derivation
from quincunx.runner import Runner

_TRIED_REPLICATES, _TRIED_STRETCH = 100, 100.0  # far beyond what any correction stretches


class Deriving:
    """How one kind of bootstrap refines the intervals of a function of its quantities."""

    def derivation(self, function: Callable[[Any], Any], estimate: Array, names: Any) -> Derivation:
        import pandas as pd

        return Derivation(function, estimate, None if names is None else pd.Index(names))

    def refinements_of(self, derivation: Derivation) -> Refinements:
        raise NotImplementedError


class ByJackknife(Deriving):
    """The function of each leave-one-out value is the function's own leave-one-out value."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def refinements_of(self, derivation: Derivation) -> Refinements:
        plan, strata = self.plan, self.plan.strata
        known: list[Array] = []

        def jackknife() -> Array:
            known[:] = known or [derivation.on(plan.jackknife(Runner()))]
            return known[0]

        def correction(runner: Runner) -> Correction:
            is_smooth = plan.statistic.smooth
            if isinstance(plan.scheme, SeriesScheme):
                memory = plan.scheme.memory(plan.units)
                return strata.of_series(memory, jackknife() if is_smooth else None)
            if is_smooth:
                return strata.by_jackknife(strata.summarise(jackknife()))
            return strata.by_counts()

        def acceleration(runner: Runner) -> Array:
            return strata.summarise(jackknife())[0, ...]

        return Refinements(acceleration if "BCa" in plan.scheme.methods else None, None, correction)


class ByWorstPart(Deriving):
    """Without a jackknife: each value is widened as much as any quantity that it depends on."""

    def __init__(self, distribution: BootstrapDistribution) -> None:
        self.distribution = distribution

    def refinements_of(self, derivation: Derivation) -> Refinements:
        source = self.distribution

        def correction(runner: Runner) -> Correction:
            known = source.refinements.get("correction", runner)
            varies = source.deviation != 0
            ratios = known.error_given(source.deviation) / np.where(varies, source.deviation, 1.0)
            ratios = np.where(varies, ratios, 1.0).ravel()
            df = np.broadcast_to(known.df, source.estimate.shape).ravel()
            uses = derivation.uses(derivation.centre[None])
            shape = derivation.estimate.shape
            return Correction(
                np.where(uses, df, np.inf).min(axis=1).reshape(shape),
                inflation=np.where(uses, ratios, 1.0).max(axis=1).reshape(shape),
                reason=known.reason,
            )

        return Refinements(None, None, source.refinements.correction and correction)


def within_range(
    refinements: Refinements, derivation: Derivation, source: BootstrapDistribution
) -> Refinements:
    """The same, for a function that is found by trial never to be negative, or above 1."""

    def correction(runner: Runner) -> Correction:
        own, centre = source.refinements.get("correction", runner), source.estimate[..., None]
        with np.errstate(all="ignore"):  # as a decorator it would stop this closure from pickling
            tried = centre + _TRIED_STRETCH * (source.replicates[..., :_TRIED_REPLICATES] - centre)
        low, high = (np.asarray(end)[..., None] for end in (own.low, own.high))
        values = derivation.on(np.clip(tried, low, high))
        is_positive = ~(values < 0).any(axis=-1) & (derivation.estimate > 0)
        is_share = is_positive & ~(values > 1).any(axis=-1) & (derivation.estimate < 1)
        return replace(
            refinements.get("correction", runner),
            low=np.where(is_positive, 0.0, -np.inf),
            high=np.where(is_share, 1.0, np.inf),
        )

    return Refinements(refinements.acceleration, None, refinements.correction and correction)
