"""BCa's acceleration and the correction for refits, from the rows' scores and no more fitting."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.caching import cached_property
from quincunx.fitting.derived.scales import slopes_along
from quincunx.fitting.refitting.draws import RowDraws
from quincunx.fitting.refitting.refits import Refitter
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.resampling.bootstrap.variance import acceleration_from, summarise_jackknife
from quincunx.resampling.derivation import Derivation
from quincunx.runner import Runner
from quincunx.seeds import derive_key

_SCORES_FOR_SKEW = 50_000
_SCORE_STEP = 1e-3  # in standard errors
_STEP = 0.05  # in standard errors: short for third derivatives, yet far above rounding


@dataclass(frozen=True)
class Scores:
    """Of the free parameters, or of a ``derivation`` of them. No ``draws`` means simulation."""

    refitter: Refitter
    draws: RowDraws | None
    key: Key
    derivation: Derivation | None = None

    def refinements(self) -> Refinements:
        return Refinements(self._acceleration if self.exist else None, None, self._correction)

    @cached_property
    @np.errstate(all="ignore")
    def are_by_row(self) -> bool:
        model = self.refitter.setup.model
        rows = model.n if model.counts is None else model.counts.size
        return model.terms(self.refitter.peaks[0].point).size == rows

    @property
    def exist(self) -> bool:
        """BCa needs a smooth maximum inside the bounds, and a log-likelihood for each row."""
        return self.refitter.peaks[0].is_regular(self.refitter.setup.free) and self.are_by_row

    @cached_property
    @np.errstate(all="ignore")
    def _slopes(self) -> Array:
        """A row for each quantity: its change along each row of the covariance's root."""
        peak, derivation = self.refitter.peaks[0], self.derivation
        assert peak.root is not None
        if derivation is None:
            return peak.root.T[self.refitter.setup.free]
        return slopes_along(peak.root, peak.point, lambda points: derivation.at(points).T).T

    @np.errstate(all="ignore")
    def _directions(self) -> Array:
        """For each quantity, the step of one standard error in its least favourable direction."""
        root, slopes = self.refitter.peaks[0].root, self._slopes
        assert root is not None
        return np.nan_to_num(slopes / np.hypot.reduce(slopes, axis=1, keepdims=True)) @ root

    def _shaped(self, values: Array) -> Array:
        return values if self.derivation is None else values.reshape(self.derivation.estimate.shape)

    @np.errstate(all="ignore")
    def _influences(self, direction: Array, responses: Array | None = None) -> Array:
        """How far leaving each row out moves a quantity, in standard errors, to first order."""
        model, point = self.refitter.setup.model, self.refitter.peaks[0].point
        step = _SCORE_STEP * direction
        fall = model.terms(point - step, responses) - model.terms(point + step, responses)
        return fall.ravel() / (2 * _SCORE_STEP)

    def shifts(self, add_up: Callable[[Array], Array]) -> Array:
        """For each quantity, the sums over some units of how far leaving out a row moves it."""
        errors = np.hypot.reduce(self._slopes, axis=1, keepdims=True)
        return errors * np.array([add_up(self._influences(d)) for d in self._directions()])

    @cached_property
    def _row_summary(self) -> Array:
        assert self.draws is not None
        first, end, _ = self.draws.units.spans.T
        strata = np.array([end - first, np.ones(end.size), np.ones(end.size)])
        influences = np.array([*map(self._influences, self._directions())])
        return summarise_jackknife(influences, strata, self.draws.copies)

    @np.errstate(all="ignore")
    def _acceleration(self, runner: Runner) -> Array:
        """A sixth of the skewness of the score in each least favourable direction (Efron 1987)."""
        if self.draws is not None:
            return self._shaped(self._row_summary[0])
        model, point = self.refitter.setup.model, self.refitter.peaks[0].point
        sets = -(-_SCORES_FOR_SKEW // (model.n or 1))
        responses = model.simulate(point, derive_key(self.key, "skew"), 0, sets)
        # The skewness of one data set's score is that of all together, times root sets.
        pooled = [acceleration_from(self._influences(d, responses)) for d in self._directions()]
        return self._shaped(np.array(pooled) * np.sqrt(sets))

    def _correction(self, runner: Runner) -> Correction:
        """Refits show the residuals' variance, which is (n - p)/n of the errors', on n - p df.

        Simulated responses fall short only so far as their spread was itself estimated.
        """
        setup, is_simulated = self.refitter.setup, self.draws is None
        n = setup.model.n or 2
        # A continuous family spends one parameter on its spread, which absorbs no residual.
        left = max(n - max(setup.free.sum() - (not setup.model.discrete), 1), 1)
        estimated: Array = np.array(float(not (is_simulated and setup.model.discrete)))
        df: Array = np.array(np.inf)
        if self.exist and is_simulated:
            estimated = self._shaped(np.fmin(n * self._variance_noise() / 2, 1.0))
        elif self.exist:
            df = self._shaped(self._row_summary[2])
        with np.errstate(divide="ignore"):
            df = np.fmin(df, left / estimated)
        return self.bounded(Correction(df, 0.0, np.sqrt(1 + estimated * (n / left - 1))))

    def bounded(self, correction: Correction) -> Correction:
        setup = self.refitter.setup
        if self.derivation is not None:
            return correction
        return replace(correction, low=setup.low[setup.free], high=setup.high[setup.free])

    @np.errstate(all="ignore")
    def _variance_noise(self) -> Array:
        """The variance of the log of each quantity's estimated variance, by the delta method.

        It is 2/n for a normal mean, and 0 for a Poisson rate: the part that goes with the quantity
        itself is left out, since BCa allows for that.
        """
        setup, peak = self.refitter.setup, self.refitter.peaks[0]
        assert peak.root is not None
        shifted = peak.point + _STEP * np.array([peak.root, -peak.root])
        noises = []
        for column, direction in zip(self._slopes, self._directions()):
            points = shifted + _STEP * np.multiply.outer([-1, 0, 1], direction)[:, None, None]
            values = setup.model.loglik(points.reshape(-1, direction.size)).reshape(3, 2, -1)
            information = np.log(2 * values[1] - values[0] - values[2])
            slopes = (information[0] - information[1]) / (2 * _STEP)
            noises.append(max(slopes @ slopes - (slopes @ column) ** 2 / (column @ column), 0.0))
        return np.array(noises)
