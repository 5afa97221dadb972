"""The bootstrap of a fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.fitting.refitting.refits import Refitter
from quincunx.kernels.bootstrap.indices import row_weights
from quincunx.models.model import Resamples
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.intervals import acceleration_from, summarise_jackknife
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.resampling.bootstrap.resamplers import RowResampler
from quincunx.resampling.bootstrap.units import Units
from quincunx.runner import Runner, Task, spread
from quincunx.seeds import derive_key

_SCORES_FOR_SKEW = 50_000
_STEP = 0.05  # in standard errors: short for third derivatives, yet far above rounding


@dataclass(frozen=True)
class Refits:
    """The replicates of a fit's free parameters, from simulated responses or redrawn rows."""

    refitter: Refitter
    parametric: bool
    by_moments: bool
    key: Key

    def task(self) -> Task:
        model = self.refitter.setup.model
        self._resamples(0, 1)  # a model that cannot be resampled says so before any work
        return Task(
            self._estimates, 4 * self.refitter.setup.solver.objective.cost, 8 * (model.n or 1)
        )

    def refinements(self) -> Refinements:
        return Refinements(self._acceleration if self._has_scores else None, None, self._correction)

    def description(self) -> list[str]:
        if self.parametric:
            return ["responses simulated from the fitted model"]
        sizes = self.refitter.setup.model.strata()
        return [
            f"{sum(sizes):,} rows redrawn" + f", within {len(sizes)} data sets" * (len(sizes) > 1)
        ]

    @cached_property
    @np.errstate(all="ignore")
    def _has_scores(self) -> bool:
        """BCa needs a smooth maximum inside the bounds, and a log-likelihood for each row."""
        setup, peak = self.refitter.setup, self.refitter.peaks[0]
        return peak.is_regular(setup.free) and setup.model.terms(peak.point).size == setup.model.n

    @cached_property
    def _rows(self) -> RowResampler:
        sizes = self.refitter.setup.model.strata()
        strata = np.repeat(np.arange(len(sizes)), sizes) if len(sizes) > 1 else None
        return RowResampler(Units.of_rows(sum(sizes), strata), self.key)

    def _resamples(self, start: int, stop: int) -> Resamples:
        model, point = self.refitter.setup.model, self.refitter.peaks[0].point
        if self.parametric:
            with np.errstate(all="ignore"):
                return Resamples(responses=model.simulate(point, self.key, start, stop))
        drawn = self._rows.indices(start, stop)
        counts = np.empty(drawn.shape)
        spread(row_weights, len(drawn), drawn, counts, cost=drawn.shape[1])
        return Resamples(counts=counts)

    def _estimates(self, start: int, stop: int) -> Array:
        setup, resamples = self.refitter.setup, self._resamples(start, stop)
        if self.by_moments:
            return setup.model.moments(setup.start, setup.free, resamples).T[setup.free]
        return self.refitter.estimates(resamples).T[setup.free]

    def _directions(self) -> Array:
        """For each parameter, the step of one standard error in its least favourable direction."""
        root = self.refitter.peaks[0].root
        assert root is not None
        columns = root.T[self.refitter.setup.free]
        return (columns / np.linalg.norm(columns, axis=1, keepdims=True)) @ root

    @np.errstate(all="ignore")
    def _influences(self, direction: Array, responses: Array | None = None) -> Array:
        """Each row's score, signed and scaled as a jackknife might be, so nothing is refitted."""
        model, point = self.refitter.setup.model, self.refitter.peaks[0].point
        up, down = (model.terms(point + side * 1e-3 * direction, responses) for side in (1, -1))
        return (down - up).ravel()

    @cached_property
    def _row_summary(self) -> Array:
        sizes = self.refitter.setup.model.strata()
        strata = np.array([sizes, np.ones(len(sizes)), np.ones(len(sizes))])
        return summarise_jackknife(np.array([*map(self._influences, self._directions())]), strata)

    @np.errstate(all="ignore")
    def _acceleration(self, runner: Runner) -> Array:
        """A sixth of the skewness of the score in each least favourable direction (Efron 1987)."""
        if not self.parametric:
            return self._row_summary[0]
        model, point = self.refitter.setup.model, self.refitter.peaks[0].point
        sets = -(-_SCORES_FOR_SKEW // (model.n or 1))
        responses = model.simulate(point, derive_key(self.key, "skew"), 0, sets)
        # The skewness of one data set's score is that of all together, times root sets.
        pooled = [acceleration_from(self._influences(d, responses)) for d in self._directions()]
        return np.array(pooled) * np.sqrt(sets)

    def _correction(self, runner: Runner) -> Correction:
        """Refits show the residuals' variance, which is (n - p)/n of the errors', on n - p df.

        Simulated responses fall short only so far as their spread was itself estimated.
        """
        setup = self.refitter.setup
        n = setup.model.n or 2
        # A continuous family spends one parameter on its spread, which absorbs no residual.
        left = max(n - max(setup.free.sum() - (not setup.model.discrete), 1), 1)
        estimated, df = np.float64(not (self.parametric and setup.model.discrete)), np.inf
        if self._has_scores and self.parametric:
            estimated = np.fmin(n * self._variance_noise() / 2, 1.0)
        elif self._has_scores:
            df = self._row_summary[2]
        with np.errstate(divide="ignore"):
            df = np.fmin(df, left / estimated)
        inflation = np.sqrt(1 + estimated * (n / left - 1))
        return Correction(
            df, 0.0, inflation, low=setup.low[setup.free], high=setup.high[setup.free]
        )

    @np.errstate(all="ignore")
    def _variance_noise(self) -> Array:
        """The variance of the log of each parameter's estimated variance, by the delta method.

        It is 2/n for a normal mean, and 0 for a Poisson rate: the part that goes with the parameter
        itself is left out, since BCa allows for that.
        """
        setup, peak = self.refitter.setup, self.refitter.peaks[0]
        assert peak.root is not None
        shifted = peak.point + _STEP * np.array([peak.root, -peak.root])
        noises = []
        for column, direction in zip(peak.root.T[setup.free], self._directions()):
            points = shifted + _STEP * np.multiply.outer([-1, 0, 1], direction)[:, None, None]
            values = setup.model.loglik(points.reshape(-1, direction.size)).reshape(3, 2, -1)
            information = np.log(2 * values[1] - values[0] - values[2])
            slopes = (information[0] - information[1]) / (2 * _STEP)
            noises.append(max(slopes @ slopes - (slopes @ column) ** 2 / (column @ column), 0.0))
        return np.array(noises)
