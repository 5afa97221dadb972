"""Which design the samples call for, and the quickest exact way to score the statistic under it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import cross, sort_by
from quincunx.data.offsets import Offsets, in_every_row
from quincunx.data.samples import Panel, Samples
from quincunx.kernels.permutation.designs import EQUAL_ROWS
from quincunx.resampling.permutation.assembly import exchanges, independent, ordering, pairings
from quincunx.resampling.permutation.curved import CurvedScorer
from quincunx.resampling.permutation.decimals import Decimals, differences
from quincunx.resampling.permutation.linear import (
    ClusterRankScorer,
    FlipScorer,
    LinearScorer,
    PairingScorer,
    UncentredScorer,
)
from quincunx.resampling.permutation.margins import MarginScorer
from quincunx.resampling.permutation.pair_scorer import PairScorer
from quincunx.resampling.permutation.reweighted import (
    ClassScorer,
    ConcordanceScorer,
    GapScorer,
    MaskScorer,
)
from quincunx.resampling.permutation.rivals import rival_scorer
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.standardising import MOST_AVERAGED
from quincunx.resampling.permutation.sum_scorer import SumScorer
from quincunx.resampling.permutation.traced import traced_scorer
from quincunx.resampling.permutation.window_scorer import WindowScorer
from quincunx.statistics.base import Kernel, Statistic, Sum
from quincunx.statistics.reweighted.tables import coded

_SCORERS: dict[Kernel, type[Scorer]] = {
    "sums": SumScorer,
    "windows": WindowScorer,
    "ranks": MaskScorer,
    "walk": MaskScorer,
    "gaps": GapScorer,
    "tables": MaskScorer,
    "pairs": MaskScorer,
}


def require_movable(statistic: Statistic, kind: str, grouped: bool, n_samples: int = 0) -> None:
    """Refuse a statistic that this kind of permutation leaves fixed, or without meaning."""
    allowed = statistic.designs_on(grouped, n_samples)
    if kind not in allowed:
        raise ValueError(
            f"permutation_type={kind!r} cannot test {statistic.name}"
            f"{' between groups' * grouped}: it does not move what the statistic measures; use "
            + " or ".join(f"permutation_type={other!r}" for other in allowed)
        )


def scorer_for(
    statistic: Statistic, samples: Samples, kind: str, tail: str
) -> tuple[Scorer, Array]:
    """The scorer, and the statistic computed straight from the data, in a batch for each set."""
    if statistic.kernel == "traced":
        return traced_scorer(statistic, samples, kind, tail)  # type: ignore[arg-type]
    if kind == "independent":
        return _between_groups(statistic, samples, tail)
    (panel,) = samples.panels
    if statistic.is_comparison(len(panel.samples)):
        return _with_observed(
            rival_scorer(statistic, panel, tail), statistic, panel.samples, [panel]
        )
    if kind == "samples":
        return _within_rows(statistic, panel, tail)
    if statistic.labels and (found := as_classes(panel))[1][0]:
        return _between_classes(statistic, samples.with_panels(by_class(panel, found[0])), tail)
    if statistic.kernel == "tables":
        scorer = MarginScorer(statistic, ordering(panel), tail)
        return _with_observed(scorer, statistic, panel.samples, [panel])
    statistic, arrays = statistic.ranked_once(panel.samples, "pairings", _sets([panel]))
    panel = panel if arrays is panel.samples else replace(panel, samples=tuple(arrays))
    design = pairings(panel, keep_last=not statistic.opaque)
    kind_of_scorer = Scorer
    if design.bounds is None and Sum.PRODUCTS in statistic.rises_with:
        kind_of_scorer = PairingScorer
    elif design.bounds is None and statistic.kernel == "pairs":
        kind_of_scorer = ConcordanceScorer
    elif PairScorer.suits(statistic, design):
        kind_of_scorer = PairScorer
    return _with_observed(kind_of_scorer(statistic, design, tail), statistic, arrays, [panel])


def _with_observed(
    scorer: Scorer, statistic: Statistic, arrays: Sequence[Array], panels: Sequence[Panel]
) -> tuple[Scorer, Array]:
    """``arrays`` stand for the panels' samples, or for the first of them."""
    if scorer.is_opaque:
        return scorer, statistic(arrays)
    if (values := scorer.on_data) is None or statistic.users_own:  # whose values have any shape
        values = statistic.on_sets(arrays, _sets(panels))
    else:
        shape = (*arrays[0].shape[:-1], scorer.design.n_sets)
        values = values.reshape(shape if statistic.components is None else (-1, *shape))
    return scorer, values if panels[0].offsets else values[..., 0]


def _sets(panels: Sequence[Panel]) -> list[Offsets]:
    return [panel.sets for panel in panels for _ in panel.samples]


def as_classes(panel: Panel) -> tuple[Array, Array]:
    """Codes for the first sample's labels within each data set, and how many each set has.

    Re-pairing with labels is regrouping, which has fewer arrangements and lets clusters differ. The
    count is 0 if the labels do not make groups of whole clusters, the same for every outcome.
    """
    labels, sets = panel.samples[0].reshape(-1, panel.size), panel.sets
    codes = coded(labels[0])[1]
    if sets.count > 1:
        codes = cross(sets.owners(), codes)
        codes -= sets.to_rows(sets.reduce(np.minimum, codes))
    is_alike = (labels == labels[0]).all(axis=0)
    if panel.cluster is not None:
        clusters = cross(sets.owners(), panel.cluster)
        code_of = np.empty(clusters.max() + 1, np.int64)
        code_of[clusters] = codes
        is_alike &= code_of[clusters] == codes
    counts = sets.reduce(np.maximum, codes) + 1
    return codes, counts * (in_every_row(is_alike, sets) & (counts > 1))


def by_class(panel: Panel, codes: Array) -> list[Panel]:
    """The pairs, as a group for each code."""
    order, edges = sort_by(codes)
    sets, count = panel.sets, len(edges) - 1
    sizes = np.bincount(codes * sets.count + sets.owners(), minlength=count * sets.count)
    return [
        panel.take(rows, panel.offsets and Offsets.of_sizes(own))
        for rows, own in zip(np.split(order, edges[1:-1]), sizes.reshape(count, -1))
    ]


def _between_classes(statistic: Any, classes: Samples, tail: str) -> tuple[Scorer, Array]:
    panels = classes.panels
    if (of_groups := statistic.between_classes) is not None:
        step = 1 if panels[0].samples[0].flat[0] == statistic.positive else -1
        scores = [replace(panel, samples=panel.samples[1:]) for panel in panels[::step]]
        return _between_groups(of_groups, classes.with_panels(scores), tail)
    has_margins = statistic.kernel == "tables" and not classes.clustered
    design = independent(panels, shared_labels=True)
    scorer = (MarginScorer if has_margins else ClassScorer)(statistic, design, tail)
    return _with_observed(scorer, statistic, panels[0].samples, panels)


def _between_groups(statistic: Statistic, samples: Samples, tail: str) -> tuple[Scorer, Array]:
    panels = samples.panels
    sets = _sets(panels) if samples.batch_shape else ()
    statistic, arrays = statistic.ranked_once(samples.arrays, "independent", sets)
    if arrays[0] is not panels[0].samples[0]:
        panels = tuple(replace(panel, samples=(ranks,)) for panel, ranks in zip(panels, arrays))
    design, sums = independent(panels, samples.shared_labels), statistic.rises_with
    scorer = _SCORERS.get(statistic.kernel, Scorer)
    if not design.keeps_rows:
        if Sum.UNCENTRED_FIRST in sums:
            scorer = UncentredScorer
        elif Sum.CENTRED_FIRST in sums:
            scorer = ClusterRankScorer
    elif Sum.FIRST in sums or (Sum.BALANCED_FIRST in sums and design.shared_traits & EQUAL_ROWS):
        # In lopsided strata a curved statistic's mean is not its value at the mean of the sum.
        is_lopsided = tail == "absolute" and design.is_stratified and not design.is_balanced
        if not (is_lopsided and Sum.STUDENTIZED in sums):
            scorer = LinearScorer
        elif design.arrangements.min() > MOST_AVERAGED:
            scorer = CurvedScorer
    return _with_observed(scorer(statistic, design, tail), statistic, arrays, panels)


def _within_rows(statistic: Statistic, panel: Panel, tail: str) -> tuple[Scorer, Array]:
    samples, sets = panel.samples, _sets([panel])
    if (one_sample := statistic.of_differences) is not None:
        signed = samples[0] if len(samples) == 1 else differences(samples[0], samples[1], sets[0])
        if one_sample.kernel == "ranks":  # as whole numbers, equal decimals have equal sizes
            whole = Decimals(signed, sets[0]).scaled.reshape(signed.shape)
            one_sample, (signed,) = one_sample.ranked_once([whole], "samples", sets)
            statistic, samples = one_sample, (signed,)
        design = exchanges([(signed,), (-signed,)], panel, used=1)
        return _with_observed(FlipScorer(one_sample, design, tail), statistic, samples, [panel])
    if statistic.arity == 1 and len(samples) > 1:
        statistic, ranks = statistic.ranked_once(samples, "samples", sets)
        samples = tuple(ranks)
    if statistic.arity == 2:
        design = exchanges([samples, samples[::-1]], panel, used=1)
    elif statistic.arity > 2:
        raise ValueError('permutation_type="samples" can exchange at most two columns of features')
    elif len(samples) == 1:
        design = exchanges([samples, (-samples[0],)], panel, used=1)
    else:
        design = exchanges([(sample,) for sample in samples], panel, used=len(samples))
    scorer = _SCORERS.get(statistic.kernel, Scorer)
    return _with_observed(scorer(statistic, design, tail), statistic, samples, [panel])
