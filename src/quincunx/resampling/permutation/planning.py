"""Which design the samples call for, and the quickest exact way to score the statistic under it."""

from dataclasses import replace

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Panel, Samples
from quincunx.resampling.permutation.decimals import Decimals
from quincunx.resampling.permutation.design import exchanges, independent, pairings
from quincunx.resampling.permutation.linear import (
    ClusterRankScorer,
    FlipScorer,
    LinearScorer,
    PairingScorer,
    UncentredScorer,
)
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.sum_scorer import SumScorer
from quincunx.resampling.permutation.window_scorer import WindowScorer
from quincunx.statistics.base import Kernel, Statistic, Sum

_SCORERS: dict[Kernel, type[Scorer]] = {"sums": SumScorer, "windows": WindowScorer}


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
    """The scorer, and the statistic computed straight from the data."""
    if kind == "independent":
        return _between_groups(statistic, samples, tail)
    (panel,) = samples.panels
    if kind == "samples":
        return _within_rows(statistic, panel, tail)
    statistic, arrays = statistic.ranked_once(panel.samples, "pairings")
    design = pairings(replace(panel, samples=tuple(arrays)), keep_last=not statistic.opaque)
    is_linear = Sum.PRODUCTS in statistic.rises_with and design.bounds is None
    return (PairingScorer if is_linear else Scorer)(statistic, design, tail), statistic(arrays)


def _between_groups(statistic: Statistic, samples: Samples, tail: str) -> tuple[Scorer, Array]:
    panels = samples.panels
    statistic, arrays = statistic.ranked_once(samples.arrays, "independent")
    if arrays[0] is not panels[0].samples[0]:
        panels = tuple(replace(panel, samples=(ranks,)) for panel, ranks in zip(panels, arrays))
    design, sums = independent(panels, samples.shared_labels), statistic.rises_with
    scorer = _SCORERS.get(statistic.kernel, Scorer)
    if design.group_rows is None:
        if Sum.UNCENTRED_FIRST in sums:
            scorer = UncentredScorer
        elif Sum.CENTRED_FIRST in sums:
            scorer = ClusterRankScorer
    elif Sum.FIRST in sums or (Sum.BALANCED_FIRST in sums and design.is_balanced):
        scorer = LinearScorer
    return scorer(statistic, design, tail), statistic(arrays)


def _within_rows(statistic: Statistic, panel: Panel, tail: str) -> tuple[Scorer, Array]:
    samples = panel.samples
    if (one_sample := statistic.of_differences) is not None:
        signed = samples[0] if len(samples) == 1 else _differences(*samples)
        if one_sample.kernel == "ranks":  # as whole numbers, equal decimals have equal sizes
            whole = Decimals(signed.reshape(-1, panel.size)).scaled.reshape(signed.shape)
            one_sample, (signed,) = one_sample.ranked_once([whole], "samples")
            statistic, samples = one_sample, (signed,)
        design = exchanges([(signed,), (-signed,)], panel, used=1)
        return FlipScorer(one_sample, design, tail), statistic(samples)
    if statistic.arity == 2:
        design = exchanges([samples, samples[::-1]], panel, used=1)
    elif statistic.arity > 2:
        raise ValueError('permutation_type="samples" can exchange at most two columns of features')
    elif len(samples) == 1:
        design = exchanges([samples, (-samples[0],)], panel, used=1)
    else:
        design = exchanges([(sample,) for sample in samples], panel, used=len(samples))
    return _SCORERS.get(statistic.kernel, Scorer)(statistic, design, tail), statistic(samples)


def _differences(first: Array, second: Array) -> Array:
    """``first - second``; of decimals, the float nearest to their exact difference."""
    n = first.shape[-1]
    both = Decimals(np.concatenate([first, second], axis=-1).reshape(-1, 2 * n))
    return ((both.scaled[:, :n] - both.scaled[:, n:]) / both.scale[:, None]).reshape(first.shape)
