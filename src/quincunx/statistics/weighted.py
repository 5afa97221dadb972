"""Means, sums and ratios under sampling weights."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Samples
from quincunx.statistics.base import Statistic
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.sums import Moments


def require_weighable(statistic: Statistic) -> None:
    if not statistic.takes_weights:
        raise ValueError(
            "weights are sampling weights, which turn totals over the rows into totals over a "
            f'population, so they suit "mean", "sum", "paired_ratio" and qx.from_means; what they '
            f"would mean for the {statistic.name} is not settled. Write it with qx.from_means, or "
            "give the weights to your own function as one more paired sample. If they say how many "
            "times each row occurs, pass them as counts"
        )


@dataclass(frozen=True)
class _TimesWeights:
    plain: Smooth

    def __call__(self, *samples: Array) -> list[Array]:
        *values, weights = samples
        (variables,) = self.plain.variables_of(values)
        return [*(variable * weights for variable in variables), weights]


@dataclass(frozen=True)
class _OfWeightedTotals:
    plain: Smooth

    def __call__(self, group: Moments) -> Any:
        *totals, weight = map(group.total, range(len(group.origins)))
        return self.plain.formula(Moments(weight, [0] * len(totals), totals, ()))


@dataclass(frozen=True, kw_only=True, repr=False)
class Weighted(Smooth):
    """``plain`` with each group's weights as its last sample. The sum of those stands for n."""

    plain: Smooth = field(compare=False)

    def range_given(self, samples: Samples) -> tuple[Any, Any]:
        panels = [
            replace(panel, samples=tuple(s for g in self.grouped(panel.samples) for s in g[:-1]))
            for panel in samples.panels
        ]
        return self.plain.range_given(samples.with_panels(panels))


def with_weights(plain: Statistic, samples: Samples) -> tuple[Statistic, Samples]:
    """A statistic of unweighted rows that equals the weighted one, and its samples."""
    require_weighable(plain)
    assert isinstance(plain, Smooth)
    panels = []
    for panel in samples.panels:
        assert panel.weights is not None
        if not panel.weights.any():
            raise ValueError("weights is 0 in every row of a sample, so it has no estimate")
        weights = np.array(np.broadcast_to(panel.weights, panel.samples[0].shape))
        arrays = tuple(a for group in plain.grouped(panel.samples) for a in (*group, weights))
        panels.append(replace(panel, samples=arrays, weights=None))
    statistic = Weighted(
        name=f"weighted {plain.name}",
        plain=plain,
        arity=plain.arity + 1,
        variables=_TimesWeights(plain),
        formula=_OfWeightedTotals(plain),
        contrast=plain.contrast,
        users_own=plain.users_own,
    )
    return statistic, samples.with_panels(panels)
