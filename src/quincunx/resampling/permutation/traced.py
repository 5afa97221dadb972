"""The quickest exact way to score a traced function under each design."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Panel, Samples
from quincunx.resampling.permutation.decimals import differences
from quincunx.resampling.permutation.design import Design, exchanges, independent, pairings
from quincunx.resampling.permutation.linear import FlipScorer, LinearScorer
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.traced_scorers import BuildingScorer, DotScorer, PoolScorer
from quincunx.resampling.traced_summing import by_outcome
from quincunx.statistics.tracing.formula import Columns, Variable
from quincunx.statistics.tracing.shape import slopes_of
from quincunx.statistics.tracing.statistic import Traced

_SAME_SLOPE = 1e-12


def traced_scorer(
    statistic: Traced, samples: Samples, kind: str, tail: str
) -> tuple[Scorer, Array]:
    """The scorer, and the statistic computed straight from the data."""
    if not statistic.is_fitted_to(samples.arrays):
        statistic = statistic.tried_on(samples.arrays, statistic.dtypes)
    if kind == "pairings":
        scorer = _of_pairings(statistic, samples.panels[0], tail)
    else:
        scorer = _of_pool(statistic, samples, kind, tail)
    scorer = scorer or BuildingScorer(statistic, _of_samples(samples, kind), tail)
    scorer.keeps_null = True
    return scorer, statistic.on_data


def _of_samples(samples: Samples, kind: str) -> Design:
    """The design in which each resample is built."""
    if kind == "independent":
        return independent(samples.panels, samples.shared_labels)
    (panel,) = samples.panels
    if kind == "pairings":
        return pairings(panel, keep_last=False)
    forms = panel.samples if samples.paired else (panel.samples[0], -panel.samples[0])
    return exchanges([(form,) for form in forms], panel, used=len(panel.samples))


def _of_pool(statistic: Traced, samples: Samples, kind: str, tail: str) -> Scorer | None:
    """Each group takes some of a pool of rows, or each row takes one of its two forms.

    So the work on rows is done once, on the pool. None if that is not so, or gives NaN.
    """
    formula, panel = statistic.formula, samples.panels[0]
    forms = [statistic.typed(by_outcome(own.samples)) for own in samples.panels]
    if kind == "samples":
        if len(forms[0]) > 2:
            return None
        swapped = panel.samples[::-1] if samples.paired else [-panel.samples[0]]
        forms.append(statistic.typed(by_outcome(swapped)))
    columns = [Columns(formula.steps, form) for form in forms]
    if not all(formula.is_finite(own.of, statistic.lowered.totals) for own in columns):
        return None

    def design_of(variables: Sequence[Sequence[Array]]) -> Design:
        if kind == "samples":
            return exchanges(variables, panel, used=1)
        panels = [replace(p, samples=tuple(v)) for p, v in zip(samples.panels, variables)]
        return independent(panels, samples.shared_labels)

    if linear := _one_sum(statistic, samples, columns):
        slope, scores = linear
        if kind == "samples":
            signed = differences(*scores)
            return _FlipScorer(
                design_of([(signed,), (-signed,)]), tail, statistic.on_data, slope / 2
            )
        if (design := design_of([(score,) for score in scores])).group_rows is not None:
            return _SumScorer(design, tail, statistic.on_data, slope)
    steps = formula.steps_taken
    return PoolScorer(statistic, design_of([[own[i] for i in steps] for own in columns]), tail)


def _one_sum(
    statistic: Traced, samples: Samples, columns: Sequence[Columns]
) -> tuple[float, list[Array]] | None:
    """If it is linear in the first group's sum of some score: its slope, and each form's scores.

    The second group has the rest of every sum. A score is one variable or the difference of two,
    so that decimals stay decimal.
    """
    formula = statistic.formula
    if statistic.own_shape or len(columns) > 2 or formula.windows:
        return None
    sizes = tuple(panel.size for panel in samples.panels)
    slopes: dict[int, float] = {}
    for (group, step), slope in slopes_of(formula, sizes).items():
        slopes[step] = slopes.get(step, 0.0) + (-slope if group else slope)
    if len(slopes) not in (1, 2) or not all(map(math.isfinite, slopes.values())):
        return None
    (first, slope), *others = sorted(slopes.items(), key=lambda item: -item[1])
    if not others:
        return (abs(slope), [np.sign(slope) * own[first] for own in columns]) if slope else None
    if not (slope > 0 and math.isclose(slope, -others[0][1], rel_tol=_SAME_SLOPE)):
        return None
    return slope, [differences(own[first], own[others[0][0]]) for own in columns]


class _SumScorer(LinearScorer):
    """Scores a sum, with which the statistic rises at a constant ``slope``."""

    def __init__(self, design: Design, tail: str, observed: Array, slope: float) -> None:
        self._on_data, self._rate = observed.reshape(-1, 1), slope
        super().__init__(Traced.of_scores, design, tail)

    def values(self, scores: Array) -> Array:
        return self._on_data + (scores - self.tails.observed[:, None]) * (self._rate / self.units)


class _FlipScorer(_SumScorer, FlipScorer):
    pass


def _of_pairings(statistic: Traced, panel: Panel, tail: str) -> Scorer | None:
    """None unless each variable comes from one of two sides, so that sums are dot products."""
    formula = statistic.formula
    side = [step.uses for step in formula.steps]
    if panel.cluster is not None or len(panel.samples) > 2:
        return None
    if any(side[step] not in (1, 2) for step in formula.steps_taken):
        return None
    if any(
        w.subset.mask is not None and side[w.subset.mask] != side[w.variable.step]
        for w in formula.windows
    ):
        return None
    variable = statistic.variables_of(by_outcome(panel.samples))
    if not all(np.isfinite(variable(Variable(0, step))).all() for step in formula.steps_taken):
        return None
    return DotScorer(statistic, panel, variable, tail)
