"""The bootstrap under sampling weights, which differs only for proportions."""

from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Panel
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.plans.smooth import SmoothPlan
from quincunx.resampling.bootstrap.schemes import SeriesScheme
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
        groups = [
            (panel, values, weights)
            for panel in self.samples.panels
            for values, *_, weights in self.statistic.grouped(panel.samples)
        ]
        is_count = plain.count_of_ones and len(groups) == 1
        is_share = plain.share_of_ones and plain.contrast == "difference"
        if not (is_count or is_share) or isinstance(self.scheme, SeriesScheme):
            return {}
        binary = are_binary([values for _, values, _ in groups])
        if binary is False:
            return {}
        trials = np.where(binary, np.min([_unanimous(*group) for group in groups], axis=0), np.inf)
        if len(groups) > 1:
            return {"least_trials": trials}
        panel, _, weights = groups[0]
        whole = weights @ panel.occurrences if is_count else 1
        return {"trials": np.nan_to_num(trials, posinf=0), "whole": whole}


def _unanimous(panel: Panel, values: Array, weights: Array) -> Array:
    """Kish's effective number of units where the values that have weight agree, or else inf."""
    weights = weights.reshape(-1, panel.size)[0]
    totals = weights * panel.occurrences
    if panel.cluster is None:
        squares = totals @ weights
    else:
        squares = np.square(np.bincount(panel.cluster, totals)).sum()
    return np.where(np.ptp(values[..., weights > 0], axis=-1), np.inf, totals.sum() ** 2 / squares)
