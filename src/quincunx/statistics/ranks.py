"""Statistics that are functions of sums of midranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.statistics.ranks import sorted_midranks
from quincunx.runner import spread
from quincunx.statistics.base import PermutationType, Statistic, Sum
from quincunx.statistics.moments import PEARSON
from quincunx.statistics.smooth import Smooth


def midranks(values: Array) -> Array:
    """Ranks from 1 along the last axis; tied values share the mean of theirs."""
    rows = np.require(values, np.float64, ["C", "W"]).reshape(-1, values.shape[-1])
    ranks = np.empty(rows.shape)
    spread(sorted_midranks, len(rows), rows, np.argsort(rows), ranks, cost=3.0 * rows.shape[1])
    return ranks.reshape(values.shape)


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranked(Statistic):
    """``of_ranks`` applied to ranks, taken over all samples if ``pooled``, else within each."""

    kernel = "ranks"
    of_ranks: Smooth
    pooled: bool
    dimension: tuple[int, ...] | None = ()

    @property
    def is_contrast(self) -> bool:
        return self.of_ranks.is_contrast

    def ranks(self, samples: Sequence[Array]) -> list[Array]:
        if not self.pooled:
            return [midranks(sample) for sample in samples]
        ends = np.cumsum([sample.shape[-1] for sample in samples])
        return np.split(midranks(np.concatenate(samples, axis=-1)), ends[:-1], axis=-1)

    def range_given(
        self, samples: Sequence[Array], sizes: Sequence[int] | None = None
    ) -> tuple[Any, Any]:
        if not self.pooled:
            return super().range_given(samples)
        # The first sample has all the lowest ranks, or all the highest.
        n, m = sizes or [sample.shape[-1] for sample in samples]
        return n * (n + 1) / 2, n * (n + 1) / 2 + n * m

    def __call__(self, samples: Sequence[Array]) -> Array:
        return self.of_ranks(self.ranks(samples))

    def in_decimals(self, samples: Sequence[Array]) -> Any:
        ranks = self.ranks([sample.astype(np.float64) for sample in samples])
        return self.of_ranks([np.array(list(map(Decimal, row))) for row in ranks])

    def ranked_once(
        self, samples: Sequence[Array], design: PermutationType
    ) -> tuple[Statistic, Sequence[Array]]:
        if design == ("independent" if self.pooled else "pairings"):
            return self.of_ranks, self.ranks(samples)
        return self, samples


@dataclass(frozen=True, kw_only=True, repr=False)
class SignedRanked(Ranked):
    """``of_ranks`` applied to Wilcoxon's signed ranks of one sample, which leave out zeros."""

    def ranks(self, samples: Sequence[Array]) -> list[Array]:
        (values,) = samples
        zeros = np.count_nonzero(values == 0, axis=-1, keepdims=True)
        return [np.sign(values) * (midranks(abs(values)) - zeros)]

    def ranked_once(
        self, samples: Sequence[Array], design: PermutationType
    ) -> tuple[Statistic, Sequence[Array]]:
        return self.of_ranks, self.ranks(samples)


SPEARMAN = Ranked(
    name="spearman",
    of_ranks=PEARSON,
    pooled=False,
    arity=2,
    least_rows=2,
    designs=("pairings",),
    null_value=0,
    range=(-1, 1),
    smooth=True,
    rises_with_shift=False,
)
_POSITIVE_RANK_SUM = SignedRanked(
    name="rank_sum",
    of_ranks=Smooth(
        name="rank_sum",
        variables=lambda ranks: (ranks, abs(ranks)),
        formula=lambda group: (group.total(0) + group.total(1)) / 2,
        dimension=(1,),
        rises_with=Sum.SIGNED,
    ),
    pooled=False,
    rises_with_shift=True,
    rises_with=Sum.SIGNED,
)
RANK_SUM = Ranked(
    name="rank_sum",
    of_ranks=Smooth(
        name="rank_sum",
        formula=lambda first, *rest: first.total(),
        joint=True,
        dimension=(1,),
        rises_with=Sum.FIRST | Sum.CENTRED_FIRST,
    ),
    pooled=True,
    groups=(2, 2),
    range=(0, math.inf),
    rises_with_shift=True,
    signed_form=_POSITIVE_RANK_SUM,
)
