"""Statistics that depend only on the order of the data."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import sort_by
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Samples
from quincunx.statistics.base import PermutationType, Statistic, Sum
from quincunx.statistics.moments import PEARSON, sums_of_squares
from quincunx.statistics.reweighted import walks
from quincunx.statistics.reweighted.base import Prepared, Reweighted
from quincunx.statistics.reweighted.rank_sums import GroupedRanks, PairedRanks, kruskal
from quincunx.statistics.reweighted.ranking import midranks
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.sums import Moments


@dataclass(frozen=True, kw_only=True, repr=False)
class Ranked(Reweighted):
    """``of_ranks`` applied to ranks, taken over all samples if ``joint``, else within each.

    Permutations carry the ranks along with the rows. Resamples have ranks of their own, and
    ``rows`` prepares for those.
    """

    kernel = "ranks"
    of_ranks: Smooth
    rows: Callable[[Sequence[Array], Sequence[Array]], Prepared] = field(compare=False)

    def prepare(self, samples: Sequence[Array], units: Sequence[Array]) -> Prepared:
        return self.rows(samples, units)

    def ranks(self, samples: Sequence[Array]) -> list[Array]:
        if not self.joint:
            return [midranks(sample) for sample in samples]
        ends = [0, *itertools.accumulate([sample.shape[-1] for sample in samples])]
        ranks = midranks(np.concatenate(samples, axis=-1))
        return [ranks[..., start:end] for start, end in itertools.pairwise(ends)]

    def _ranks_within(self, samples: Sequence[Array], sets: Sequence[Offsets]) -> list[Array]:
        """`ranks` within each data set."""
        if not sets or sets[0].count == 1:
            return self.ranks(samples)

        def rank(values: Array) -> Array:
            return self.ranks([values])[0]

        if not self.joint:
            return [own.within(rank, sample) for sample, own in zip(samples, sets)]
        order, edges = sort_by(np.concatenate([own.owners() for own in sets]))
        pool = np.concatenate(samples, axis=-1)
        pool[..., order] = Offsets(edges).within(rank, pool[..., order])
        return np.split(pool, np.cumsum([own.edges[-1] for own in sets[:-1]]), axis=-1)

    def __call__(self, samples: Sequence[Array]) -> Array:
        return self.of_ranks(self.ranks(samples))

    def ranked_once(
        self, samples: Sequence[Array], design: PermutationType, sets: Sequence[Offsets] = ()
    ) -> tuple[Statistic, Sequence[Array]]:
        if self.joint or design == "pairings":
            return self.of_ranks, self._ranks_within(samples, sets)
        return self, samples


@dataclass(frozen=True, kw_only=True, repr=False)
class SignedRanked(Ranked):
    """``of_ranks`` applied to Wilcoxon's signed ranks of one sample, which leave out zeros."""

    def ranks(self, samples: Sequence[Array]) -> list[Array]:
        (values,) = samples
        zeros = np.count_nonzero(values == 0, axis=-1, keepdims=True)
        return [np.sign(values) * (midranks(abs(values)) - zeros)]

    def ranked_once(
        self, samples: Sequence[Array], design: PermutationType, sets: Sequence[Offsets] = ()
    ) -> tuple[Statistic, Sequence[Array]]:
        return self.of_ranks, self._ranks_within(samples, sets)


@dataclass(frozen=True, kw_only=True, repr=False)
class RankSum(Ranked):
    def range_given(self, samples: Samples) -> tuple[Any, Any]:
        """The first sample has all the lowest ranks, or all the highest."""
        n, m = samples.totals
        return n * (n + 1) / 2, n * (n + 1) / 2 + n * m


@dataclass(frozen=True, kw_only=True, repr=False)
class Kruskal(Ranked):
    def range_given(self, samples: Samples) -> tuple[Any, Any]:
        return 0.0, sum(samples.totals) - 1.0


def _cliff_delta(first: Moments, second: Moments) -> Any:
    return 2 * first.lead_over(second) / (first.n + second.n)


def _auc(first: Moments, second: Moments) -> Any:
    """The ranks add up to n (n + 1) / 2, which frees the formula from their unit."""
    n = first.n + second.n
    return (1 + first.lead_over(second) * (n + 1) / (first.total() + second.total())) / 2


def _kruskal(*groups: Moments) -> Any:
    between, within = sums_of_squares(groups)
    return kruskal(sum(group.n for group in groups), between, between + within)


SPEARMAN = Ranked(
    name="spearman",
    of_ranks=PEARSON,
    rows=PairedRanks,
    arity=2,
    least_rows=2,
    designs=("pairings",),
    null_value=0,
    range=(-1, 1),
    smooth=True,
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
    rows=walks.RankSums.of_groups,
    rises_with_shift=True,
    rises_with=Sum.SIGNED,
)
RANK_SUM = RankSum(
    name="rank_sum",
    of_ranks=Smooth(
        name="rank_sum",
        formula=lambda first, *rest: first.total(),
        joint=True,
        dimension=(1,),
        rises_with=Sum.FIRST | Sum.CENTRED_FIRST,
    ),
    rows=walks.RankSums.of_groups,
    joint=True,
    groups=(2, 2),
    range=(0, math.inf),
    rises_with_shift=True,
    signed_form=_POSITIVE_RANK_SUM,
)
CLIFF_DELTA = Ranked(
    name="cliff_delta",
    of_ranks=Smooth(
        name="cliff_delta",
        formula=_cliff_delta,
        joint=True,
        null_value=0,
        dimension=(1,),
        odd=True,
        rises_with=Sum.FIRST,
    ),
    rows=walks.Dominance.of_groups,
    joint=True,
    groups=(2, 2),
    null_value=0,
    range=(-1, 1),
    smooth=True,
    odd=True,
    rises_with_shift=True,
)
KRUSKAL = Kruskal(
    name="kruskal",
    of_ranks=Smooth(
        name="kruskal",
        formula=_kruskal,
        pooling=lambda n: 1,
        products=((0, 0),),
        joint=True,
        null_value=0,
        dimension=(0,),
        pivotal=True,
        rises_with=Sum.BETWEEN_SQUARES,
    ),
    rows=GroupedRanks,
    joint=True,
    groups=(2, math.inf),
    null_value=0,
    alternative="greater",
    range=(0, math.inf),
    pivotal=True,
    distance_power=2,
)
AUC = walks.OfScores(
    name="auc",
    rows=walks.Wins,
    null_value=0.5,
    between_classes=replace(
        CLIFF_DELTA,
        name="auc",
        of_ranks=replace(
            CLIFF_DELTA.of_ranks, formula=_auc, null_value=0.5, dimension=(0,), odd=False
        ),
        rows=walks.Wins.of_groups,
        null_value=0.5,
        range=(0, 1),
        odd=False,
    ),
)
AVERAGE_PRECISION = walks.OfScores(
    name="average_precision",
    rows=walks.Precisions,
)
