"""The bootstrap of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.caching import cached_property
from quincunx.data.frames import shown
from quincunx.fitting.estimates import Estimates
from quincunx.fitting.refitting.draws import RowDraws
from quincunx.fitting.refitting.refits import Refitter
from quincunx.fitting.refitting.scores import Scores
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.models.model import Resamples
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.derived import Deriving
from quincunx.resampling.bootstrap.methods import Refinements, choose_method
from quincunx.resampling.bootstrap.result import BootstrapResult
from quincunx.resampling.derivation import Derivation
from quincunx.runner import Runner, Task, require_memory

_MOST_LEFT_OUT = 1000  # with more units than this, their scores are as good as refits without them
# The weight of a unit that is absent, where some parameter would have no estimate without it. Such
# a parameter's error then grows a thousandfold, and the others' estimates change by a millionth.
_TRACE_WEIGHT, _RESTS_ON_ONE = 1e-6, 100.0
_NUDGE = 1e-6
_NO_REFIT_BEYOND = (
    "no refit can lie beyond an estimate that an observation stops, such as a uniform's end, so it "
    "and its functions have no such interval; use the fit's own interval(), or parametric refits"
)


def bootstrap_fit(
    fit: Estimates,
    count: int,
    *,
    is_parametric: bool,
    strata: Any,
    cluster: Any,
    level: float,
    method: str | None,
    key: Key,
    runner: Runner,
) -> BootstrapResult:
    setup, names = fit._setup, fit.params.index
    if not setup.free.any():
        raise ValueError("every parameter is fixed, so there is nothing to bootstrap")
    require_memory(32 * count * fit.n_parameters, f"{count:,} refits", "lower n_resamples")
    draws = None if is_parametric else RowDraws.of(setup.model, strata, cluster, key)
    refitter = fit._refitter if is_parametric else Refitter(setup, fit._distinct_peaks)
    refits = Refits(refitter, draws, fit.method == "moments", key, names, fit._ends_of_support)
    refits.resamples(0, 1)  # a model that cannot be resampled says so before any work
    if method is None and is_parametric and refits.ends_of_support:
        method = "basic"  # refits lie all on one side of the estimate, and the truth on the other
    method = choose_method(method, refits.refinements_of(None).methods)
    description = [
        draws.words(fit.n or 0) if draws else "responses simulated from the fitted model"
    ]
    undefined = "the refit failed, or an estimate is infinite,"
    if draws and refits.has_design:
        draws.strata.warn_if_alone()
        refits = refits.with_jackknife(runner)
    if refits.alone is not None:
        unit, alone = "cluster" if cluster is not None else "row", names[setup.free][refits.alone]
        undefined = (
            f"the estimate of {shown(list(alone))} rests on a single {unit}, so resampling cannot "
            "show its error and it has no interval. It is undefined"
        )
        description += [f"resting on a single {unit}: {shown(list(alone))}"]
    return BootstrapResult.from_replicates(
        fit._peaks[0].estimate[setup.free],
        runner.collect(refits.task(refits.resamples), count),
        label="parameters",
        refinements=refits.refinements_of(None),
        runner=runner,
        method=method,
        confidence_level=level,
        names=list(names[setup.free]),
        n_omitted=fit.n_omitted,
        description=description,
        understated=refits.has_design,
        undefined=undefined,
        deriving=refits,
    )


@dataclass(frozen=True)
class Refits(Deriving):
    """The replicates of a fit's free parameters, from ``draws`` or else from simulated responses.

    Attributes
    ----------
    ends_of_support : the parameters that an observation stops.
    jackknife : with clusters or strata, the estimates without each unit, if they can be had.
    alone : which parameters rest on a single unit, as a cluster's own intercept does; or None.
    """

    refitter: Refitter
    draws: RowDraws | None
    by_moments: bool
    key: Key
    names: Any
    ends_of_support: list[int]
    jackknife: Array | None = None
    alone: Array | None = None

    @property
    def has_design(self) -> bool:
        return self.draws is not None and (self.draws.clustered or self.draws.stratified)

    def task(self, resamples: Callable[[int, int], Resamples]) -> Task:
        setup, draws = self.refitter.setup, self.draws
        rows = (setup.model.n or 1) if setup.model.counts is None else setup.model.counts.size
        granule = TILE if draws and draws.copies is not None else 1
        cost = 4 * setup.solver.objective.cost
        return Task(partial(self._estimates, resamples), cost, 8 * rows, granule)

    def resamples(self, start: int, stop: int) -> Resamples:
        if self.draws is not None:
            return self._weighted(self.draws.drawn(start, stop))
        model, point = self.refitter.setup.model, self.refitter.peaks[0].point
        with np.errstate(all="ignore"):
            return Resamples(responses=model.simulate(point, self.key, start, stop))

    def _weighted(self, weights: Array) -> Resamples:
        assert self.draws is not None
        weights = weights if self.alone is None else np.maximum(weights, _TRACE_WEIGHT)
        return Resamples(counts=self.draws.per_row(weights))

    def _estimates(
        self, resamples: Callable[[int, int], Resamples], start: int, stop: int
    ) -> Array:
        setup, drawn = self.refitter.setup, resamples(start, stop)
        if self.by_moments:
            return setup.model.moments(setup.start, setup.free, drawn).T[setup.free]
        estimates = self.refitter.estimates(drawn).T[setup.free]
        return estimates if self.alone is None else np.where(self.alone[:, None], np.nan, estimates)

    # With clusters or strata.

    def _without(self, units: Array) -> Array:
        """Weights that leave out each of these units, and make up for it within its stratum."""
        assert self.draws is not None
        copies, sizes = self.draws.copies, self.draws.strata.sizes
        stratum = self._stratum_of_units
        weights = np.ones((units.size, stratum.size)) * (1 if copies is None else copies)
        weights[np.arange(units.size), units] -= sizes[stratum[units]] > 1
        factors = (sizes / np.maximum(sizes - 1, 1))[stratum]
        return weights * np.where(stratum == stratum[units, None], factors, 1)

    def _leaving_out(self, start: int, stop: int) -> Resamples:
        return self._weighted(self._without(np.arange(start, stop)))

    @cached_property
    def _stratum_of_units(self) -> Array:
        assert self.draws is not None
        first, end, _ = self.draws.units.spans.T
        return np.arange(end.size).repeat(end - first)

    @cached_property
    def _scores(self) -> Scores:
        return Scores(self.refitter, self.draws, self.key)

    @property
    def _can_leave_out(self) -> bool:
        """A jackknife needs a smooth estimate, and rows that can have any weight."""
        assert self.draws is not None
        is_smooth = self.by_moments or self.refitter.peaks[0].root is not None
        return is_smooth and self.draws.units.count <= _MOST_LEFT_OUT and self._scores.are_by_row

    @np.errstate(all="ignore")
    def with_jackknife(self, runner: Runner) -> "Refits":
        """The jackknife is scaled so that a stratum's values differ as those of a mean would."""
        assert self.draws is not None
        draws, refits, strata = self.draws, self, self.draws.strata
        estimate = self.refitter.peaks[0].point[self.refitter.setup.free, None]
        if self._can_leave_out:
            values = runner.collect(self.task(self._leaving_out), draws.units.count)
            if (alone := self._alone(np.flatnonzero(np.isnan(values).any(axis=0)))).any():
                refits = replace(self, alone=alone)
                values = runner.collect(refits.task(refits._leaving_out), draws.units.count)
            shifts = (values - estimate) * (1 - 1 / strata.sizes)[self._stratum_of_units]
        elif self._scores.exist:
            shifts = self._scores.shifts(draws.per_unit) / (
                1 if draws.copies is None else draws.copies
            )
        else:
            return self
        factors = strata.totals / np.maximum(strata.totals - 1, 1)
        return replace(refits, jackknife=estimate + shifts * factors[self._stratum_of_units])

    def _alone(self, units: Array) -> Array:
        """The parameters that have no estimate without one or another of these units."""
        assert self.draws is not None
        setup, peak = self.refitter.setup, self.refitter.peaks[0]
        alone = np.zeros(setup.free.size, bool)
        if peak.root is None or peak.limit is not None:
            return alone[setup.free]
        most = _RESTS_ON_ONE * np.hypot.reduce(peak.root, axis=0)
        for unit in units:
            weights = np.maximum(self._without(np.array([unit])), _TRACE_WEIGHT)
            solver = setup.solver_on(Resamples(counts=self.draws.per_row(weights)))
            root = solver.maximise(peak.point, setup.free, roots=True).roots[0]
            alone |= np.hypot.reduce(root, axis=0) > most
        if alone[setup.free].all():
            raise ValueError(
                "every parameter rests on a single cluster, so resampling them shows no error; "
                "take the clusters' own terms out of the model, or pass them as strata"
            )
        return alone[setup.free]

    # For intervals, of the parameters or of a function of them.

    def derivation(self, function: Callable[[Any], Any], estimate: Array, names: Any) -> Derivation:
        """The function gets the fixed parameters too, as it does from the fit."""
        centre, free = self.refitter.peaks[0].estimate, self.refitter.setup.free
        return Derivation(function, centre, self.names, free)

    def refinements_of(self, derivation: Derivation | None) -> Refinements:
        refinements = self._refinements_of(derivation)
        if not self.ends_of_support:
            return refinements
        point, free = self.refitter.peaks[0].point, self.refitter.setup.free
        is_void = is_end = np.isin(np.arange(point.size), self.ends_of_support)[free]
        if derivation is not None:
            nudges = np.diag(_NUDGE * (1 + abs(point[free])))[:, is_end]
            values = derivation.on(point[free, None] + np.pad(nudges, ((0, 0), (1, 0))))
            is_void = (values != values[..., :1]).any(axis=-1)

        def correction(runner: Runner) -> Correction:
            known = refinements.get("correction", runner)
            return replace(known, df=np.where(is_void, np.nan, known.df), reason=_NO_REFIT_BEYOND)

        return Refinements(None, None, correction)

    def _refinements_of(self, derivation: Derivation | None) -> Refinements:
        scores = replace(self._scores, derivation=derivation) if derivation else self._scores
        if self.draws is None or not self.has_design:
            return scores.refinements()
        strata, jackknife = self.draws.strata, self.jackknife

        def summary() -> Array:
            assert jackknife is not None
            return strata.summarise(jackknife if derivation is None else derivation.on(jackknife))

        def correction(runner: Runner) -> Correction:
            known = strata.by_counts() if jackknife is None else strata.by_jackknife(summary())
            return scores.bounded(known)

        has_jackknife = self._can_leave_out or self._scores.exist
        return Refinements(
            (lambda _: summary()[0, ...]) if has_jackknife else None, None, correction
        )
