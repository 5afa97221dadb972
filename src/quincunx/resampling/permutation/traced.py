"""The quickest exact way to score a traced function under each design."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import in_every_row
from quincunx.data.samples import Panel, Samples
from quincunx.kernels.permutation.designs import KEEPS_ROWS
from quincunx.resampling.permutation.assembly import (
    exchanges,
    independent,
    of_whole_samples,
    regrouping,
)
from quincunx.resampling.permutation.decimals import differences
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.linear import FlipScorer, LinearScorer
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.traced_scorers import (
    FIXED,
    MOVED,
    BuildingScorer,
    DotScorer,
    PoolScorer,
    are_far_decimals,
    pool_of_pairs,
    relative_pairing,
    sides_of,
)
from quincunx.resampling.traced_summing import TracedSummands, by_outcome
from quincunx.statistics.tracing.formula import Columns, Variable
from quincunx.statistics.tracing.shape import slopes_of
from quincunx.statistics.tracing.statistic import Traced

_SAME_SLOPE = 1e-12


def traced_scorer(
    statistic: Traced, samples: Samples, kind: str, tail: str
) -> tuple[Scorer, Array]:
    """The scorer and the statistic, which comes from the same sums wherever there are any."""
    shape = (*statistic.own_shape, *samples.shape, *samples.batch_shape)
    if kind in ("pairings", "shuffle"):
        scorer = _of_pairings(statistic, samples.panels[0], tail)
    else:
        scorer = _Pool(statistic, samples, kind).scorer(tail)
    if scorer is None:
        if samples.batch_shape:
            observed = statistic.on_sets(samples.arrays, cast(Any, samples.offsets))
        else:
            if not statistic.is_fitted_to(samples.arrays):
                statistic = statistic.tried_on(samples.arrays, statistic.dtypes)
            observed = statistic.on_data
        scorer = BuildingScorer(statistic, of_whole_samples(samples, kind), tail)
    else:
        observed = scorer.on_data
    scorer.keeps_null = True
    return scorer, observed.reshape(shape).copy()


def traced_kinds(
    statistic: Traced, batch: Samples, kind: str, traits: Array
) -> tuple[Array, Array]:
    """For each data set, which of four ways scores it, and whether it must be scored alone."""
    if kind in ("pairings", "shuffle"):
        panel, steps = batch.panels[0], statistic.formula.steps_taken
        variable = statistic.variables_of(by_outcome(panel.samples))
        is_far = _are_far(pool_of_pairs(relative_pairing(statistic, panel), steps, variable))
        return is_far, ~_has_finite_steps(statistic, panel)
    pool = _Pool(statistic, batch, kind)
    signs = pool.signs * (kind == "samples" or traits & KEEPS_ROWS > 0)
    if not signs.all():
        signs += 2 * ((signs == 0) & _are_far(pool.of_steps()))
    return signs + 1, ~pool.is_finite()


@np.errstate(invalid="ignore")
def _are_far(pool: Design) -> Array:
    return are_far_decimals(pool, pool.offset())


class _Pool:
    """Each group takes some of a pool of rows, or each row takes one of its two forms.

    So the work on rows is done once, on the pool.

    Attributes
    ----------
    signs : for each data set, that of the slope if the statistic is linear in the first group's sum
        of some score, and otherwise 0. The second group has the rest of every sum. A score is one
        variable or the difference of two, so that decimals stay decimal.
    """

    def __init__(self, statistic: Traced, samples: Samples, kind: str) -> None:
        self.statistic, self.samples, self.kind = statistic, samples, kind
        self.panels = list(samples.panels)
        if kind == "samples":
            (panel,) = self.panels
            swapped = panel.samples[::-1] if samples.paired else (-panel.samples[0],)
            self.panels.append(replace(panel, samples=swapped))
        forms = [statistic.typed(by_outcome(panel.samples)) for panel in self.panels]
        self.columns = [Columns(statistic.formula.steps, form) for form in forms]
        self.slopes, self.signs = self._slopes(), np.zeros(self.panels[0].sets.count, int)
        if len(self.slopes) in (1, 2):
            slope, *others = self.slopes.values()
            with np.errstate(invalid="ignore"):
                is_one_sum = abs(slope + others[0]) <= _SAME_SLOPE * abs(slope) if others else True
            self.signs += np.sign(np.where(np.isfinite(slope) & is_one_sum, slope, 0)).astype(int)

    def _slopes(self) -> dict[int, Array]:
        """Under each step, the slope in the first group's sum of it."""
        formula, slopes = self.statistic.formula, dict[int, Array]()
        if self.statistic.own_shape or len(self.columns) > 2 or formula.windows:
            return slopes
        sizes = [panel.sets.sizes for panel in self.samples.panels]
        for (group, step), slope in slopes_of(formula, sizes).items():
            slopes[step] = slopes.get(step, 0.0) + (-slope if group else slope)
        return slopes

    def is_finite(self) -> Any:
        formula, totals, found = self.statistic.formula, self.statistic.lowered.totals, np.True_
        for own, panel in zip(self.columns, self.panels):
            offsets = [panel.offsets] * len(formula.groups) if panel.offsets else ()
            found = found & formula.is_finite(own.of, totals, offsets)
        return np.broadcast_to(found, self.signs.shape)

    def _design(self, variables: Sequence[Sequence[Array]], is_checked: bool = True) -> Design:
        if self.kind == "samples":
            return exchanges(variables, self.panels[0], used=1)
        panels = [replace(p, samples=tuple(v)) for p, v in zip(self.panels, variables)]
        return independent(panels, self.samples.shared_labels) if is_checked else regrouping(panels)

    def of_steps(self, is_checked: bool = False) -> Design:
        steps = self.statistic.formula.steps_taken
        return self._design([[own[i] for i in steps] for own in self.columns], is_checked)

    def scorer(self, tail: str) -> Scorer | None:
        """None if rows have more than two forms, or the work on them gives NaN."""
        if (self.kind == "samples" and len(self.samples.arrays) > 2) or not self.is_finite().all():
            return None
        if sign := self.signs[0]:
            (first, slope), *others = self.slopes.items()
            scores = [sign * own[first] for own in self.columns]
            for second, _ in others:
                forms = zip(scores, self.columns, self.panels)
                scores = [differences(score, sign * own[second], p.sets) for score, own, p in forms]
            if self.kind == "samples":
                signed = differences(scores[0], scores[1], self.panels[0].sets)
                design = self._design([(signed,), (-signed,)])
                return _FlipScorer(design, tail, self._linear_value(), abs(slope) / 2)
            if (design := self._design([(score,) for score in scores])).keeps_rows:
                return _SumScorer(design, tail, self._linear_value(), abs(slope))
        return PoolScorer(self.statistic, self.of_steps(is_checked=True), tail)

    def _linear_value(self) -> Array:
        """The statistic of each column, where it has only sums and they cannot cancel."""
        panels = self.samples.panels
        summands = TracedSummands(
            self.statistic,
            lambda variable: self.columns[variable.group][variable.step],
            [panel.set_totals for panel in panels],
            offsets=[panel.offsets for panel in panels],
        )
        sums = {
            total: summands.sets[summands.group_of(total)].sum(summands.features.of(total))
            for total in summands.summed
        }
        return summands.values({name: own.reshape(-1, 1) for name, own in sums.items()}, 1)[0][0]


class _SumScorer(LinearScorer):
    """Scores a sum, with which the statistic rises at a constant ``slope``."""

    def __init__(self, design: Design, tail: str, on_data: Array, slope: Array) -> None:
        self.on_data, self._rate = on_data, slope
        super().__init__(Traced.of_scores, design, tail)

    def values(self, scores: Array) -> Array:
        return self.on_data + (scores - self.tails.observed[:, None]) * (self._rate / self.units)


class _FlipScorer(_SumScorer, FlipScorer):
    pass


def _of_pairings(statistic: Traced, panel: Panel, tail: str) -> Scorer | None:
    if not has_two_sides(statistic, panel):
        return None
    return DotScorer(statistic, panel, statistic.variables_of(by_outcome(panel.samples)), tail)


def has_two_sides(statistic: Traced, panel: Panel) -> bool:
    """Whether each variable comes from one side of the shuffle, so that sums are dot products."""
    formula, side = statistic.formula, sides_of(statistic)
    if panel.cluster is not None or (len(panel.samples) > 2 and not statistic.shuffled):
        return False
    if any(side[step] not in (MOVED, FIXED) for step in formula.steps_taken):
        return False
    if any(
        w.subset.mask is not None and side[w.subset.mask] != side[w.variable.step]
        for w in formula.windows
    ):
        return False
    return bool(_has_finite_steps(statistic, panel).all())


def _has_finite_steps(statistic: Traced, panel: Panel) -> Any:
    """For each data set."""
    variable = statistic.variables_of(by_outcome(panel.samples))
    steps = [np.isfinite(variable(Variable(0, step))) for step in statistic.formula.steps_taken]
    return in_every_row(np.concatenate(steps), panel.sets).all(axis=0)
