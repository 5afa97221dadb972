"""The bootstrap under sampling weights, which differs only for proportions."""

from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Panel
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.plans.smooth import SmoothPlan
from quincunx.resampling.bootstrap.schemes import SeriesScheme
from quincunx.resampling.bootstrap.units import Placement
from quincunx.runner import Runner
from quincunx.statistics.base import are_binary
from quincunx.statistics.weighted import Weighted


class WeightedPlan(SmoothPlan):
    """Resamples of a sample with no ones, or no zeros, do not vary, though new samples would."""

    statistic: Weighted

    def correction(self, runner: Runner) -> Correction:
        return replace(super().correction(runner), **self._proportions())

    def _proportions(self) -> dict[str, Any]:
        plain = self.statistic.plain
        groups = self.statistic.grouped(self.samples.arrays)
        is_count = plain.count_of_ones and len(groups) == 1
        is_share = plain.share_of_ones and plain.contrast == "difference"
        if not (is_count or is_share) or isinstance(self.scheme, SeriesScheme):
            return {}
        binary = are_binary([group[0] for group in groups], [p.offsets for p in self.panels])
        if binary is False:
            return {}
        found = [
            _unanimous(panel, placement, group[0], group[-1])
            for panel, placement, group in zip(self.panels, self.placements, groups)
        ]
        trials = np.where(binary, self.by_set(np.min([own for own, _ in found], axis=0)), np.inf)
        if len(groups) > 1:
            return {"least_trials": trials}
        whole = self.by_set(found[0][1]) if is_count else 1
        return {"trials": np.nan_to_num(trials, posinf=0), "whole": whole}


def _unanimous(panel: Panel, at: Placement, values: Array, weights: Array) -> tuple[Array, Array]:
    """For each data set, Kish's effective number of units and the total weight.

    The first is infinite unless the zeros and ones that have weight all agree.
    """
    sets, weights = panel.sets, weights.reshape(-1, panel.size)[0]
    totals = weights * panel.occurrences
    squares = at.sets.sum(at.per_unit(totals) ** 2 if at.bounds is not None else totals * weights)
    whole, ones = sets.sum(totals), sets.sum(values * (weights > 0))
    agree = (ones == 0) | (ones == sets.sum(1.0 * (weights > 0)))
    return np.where(agree, whole**2 / squares, np.inf), whole
