"""Which design the samples call for, and the quickest exact way to score the statistic under it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import compact, cross, sort_by
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Panel, Samples
from quincunx.kernels.permutation.designs import EQUAL_ROWS
from quincunx.resampling.permutation.assembly import exchanges, independent, pairings
from quincunx.resampling.permutation.decimals import Decimals, differences
from quincunx.resampling.permutation.linear import (
    ClusterRankScorer,
    FlipScorer,
    LinearScorer,
    PairingScorer,
    UncentredScorer,
)
from quincunx.resampling.permutation.reweighted import (
    ClassScorer,
    ConcordanceScorer,
    GapScorer,
    MaskScorer,
    SwapScorer,
    TabulatingScorer,
)
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.sum_scorer import SumScorer
from quincunx.resampling.permutation.traced import traced_scorer
from quincunx.resampling.permutation.window_scorer import WindowScorer
from quincunx.statistics.base import Kernel, Statistic, Sum

# A table of more classes or rows is quicker to draw whole than by the masks that a batch needs.
MOST_MASKED_CLASSES, MOST_MASKED_ROWS = 4, 256
_SCORERS: dict[Kernel, type[Scorer]] = {
    "sums": SumScorer,
    "windows": WindowScorer,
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
        return _between_rivals(statistic, panel, tail), statistic(panel.samples)
    if kind == "samples":
        return _within_rows(statistic, panel, tail)
    if statistic.labels and (found := _between_classes(statistic, samples, tail)):
        return found
    statistic, arrays = statistic.ranked_once(panel.samples, "pairings", _sets([panel]))
    panel = panel if arrays is panel.samples else replace(panel, samples=tuple(arrays))
    design = pairings(panel, keep_last=not statistic.opaque)
    kind_of_scorer = Scorer
    if design.bounds is None and Sum.PRODUCTS in statistic.rises_with:
        kind_of_scorer = PairingScorer
    elif design.bounds is None and statistic.kernel == "pairs":
        kind_of_scorer = ConcordanceScorer
    return _with_observed(kind_of_scorer(statistic, design, tail), statistic, arrays, [panel])


def _with_observed(
    scorer: Scorer, statistic: Statistic, arrays: Sequence[Array], panels: Sequence[Panel]
) -> tuple[Scorer, Array]:
    """``arrays`` stand for the panels' samples, or for the first of them."""
    if not scorer.takes_batches:
        return scorer, statistic(arrays)
    if (values := scorer.on_data) is None:
        values = statistic.on_sets(arrays, _sets(panels))
    else:
        shape = (*arrays[0].shape[:-1], scorer.design.n_sets)
        values = values.reshape(shape if statistic.components is None else (-1, *shape))
    return scorer, values if panels[0].offsets else values[..., 0]


def _sets(panels: Sequence[Panel]) -> list[Offsets]:
    return [panel.sets for panel in panels for _ in panel.samples]


def _between_classes(statistic: Any, samples: Samples, tail: str) -> tuple[Scorer, Array] | None:
    """Re-pairing with labels is regrouping, which has fewer arrangements and lets clusters differ.

    None if the labels do not make groups of whole clusters, the same for every outcome.
    """
    (panel,) = samples.panels
    labels = panel.samples[0].reshape(-1, panel.size)
    classes = np.unique(labels[0])
    codes = np.searchsorted(classes, labels[0])
    if classes.size == 1 or (labels != labels[0]).any():
        return None
    if (cluster := panel.cluster) is not None and cross(cluster, codes).max() > compact(
        cluster
    ).max():
        return None
    panels = by_class(panel, codes)
    if (of_groups := statistic.between_classes) is not None:
        panels = panels if classes[0] == statistic.positive else panels[::-1]
        return _between_groups(of_groups, samples.with_panels(panels), tail)
    is_large = classes.size > MOST_MASKED_CLASSES or panel.sets.sizes.max() > MOST_MASKED_ROWS
    is_tabulated = statistic.kernel == "tables" and panel.cluster is None and is_large
    design = independent(panels, shared_labels=True)
    scorer = (TabulatingScorer if is_tabulated else ClassScorer)(statistic, design, tail, classes)
    return _with_observed(scorer, statistic, panel.samples, [panel])


def by_class(panel: Panel, codes: Array) -> list[Panel]:
    """The second sample of pairs, as a group for each code of the first."""
    (order, edges), second = sort_by(codes), replace(panel, samples=panel.samples[1:])
    return [
        second.take(rows, panel.offsets and panel.offsets.of_chosen(codes == code))
        for code, rows in enumerate(np.split(order, edges[1:-1]))
    ]


def _between_rivals(statistic: Any, panel: Panel, tail: str) -> Scorer:
    statistic, arrays = statistic.ranked_once(panel.samples, "samples")
    moves = (arrays[1] != arrays[2]).reshape(-1, panel.size).any(axis=0)
    moves[0] |= not moves.any()  # a design needs a row
    moving = replace(panel, samples=tuple(arrays)).take(np.flatnonzero(moves))
    design = exchanges(statistic.grouped(moving.samples), moving, used=2)
    return SwapScorer(statistic, design, tail, [array[..., ~moves] for array in arrays[:2]])


def _between_groups(statistic: Statistic, samples: Samples, tail: str) -> tuple[Scorer, Array]:
    panels = samples.panels
    statistic, arrays = statistic.ranked_once(samples.arrays, "independent", _sets(panels))
    if arrays[0] is not panels[0].samples[0]:
        panels = tuple(replace(panel, samples=(ranks,)) for panel, ranks in zip(panels, arrays))
    design, sums = independent(panels, samples.shared_labels), statistic.rises_with
    scorer = _SCORERS.get(statistic.kernel, Scorer)
    if not design.keeps_rows:
        if Sum.UNCENTRED_FIRST in sums:
            scorer = UncentredScorer
        elif Sum.CENTRED_FIRST in sums:
            scorer = ClusterRankScorer
    elif Sum.FIRST in sums:
        scorer = LinearScorer
    elif Sum.BALANCED_FIRST in sums and design.shared_traits & EQUAL_ROWS:
        # In lopsided strata the statistic's mean is not its value at the mean of the sum.
        scorer = LinearScorer if design.is_balanced or tail != "absolute" else scorer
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
