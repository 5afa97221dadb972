"""Statistics that rise with a single sum, which is then all that the kernel computes.

A difference of means rises with the first group's sum, a paired t with the sum of the signed
differences, and a correlation with the sum of products.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.offsets import Offsets
from quincunx.kernels.linear.responses import LANES
from quincunx.kernels.permutation.linear_nulls import linear_nulls
from quincunx.kernels.permutation.products import many_dots
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.outcomes import is_wide, wide_task
from quincunx.resampling.permutation.arrangements import Arrangements, CoinFlips, LaneShuffles
from quincunx.resampling.permutation.decimals import as_decimals
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.runner import Task, spread
from quincunx.statistics.smooth import Smooth, origins_of
from quincunx.statistics.sums import Moments, features_of

_MANY_OUTCOMES = 8
_NO_PARTNERS, _NOTHING_MOVED = np.empty((0, 0)), np.empty(0)


def _dots(picks: Array, moved: Array, outcomes: Array, width: int) -> Array:
    scores, cost = np.empty((len(outcomes), width)), LANES * 0.05 * outcomes.size
    spread(many_dots, -(-width // LANES), picks, moved, outcomes, scores, cost=cost)
    return scores


class LinearScorer(Scorer):
    """The score is the sum of the first group's values, taken about a typical value."""

    statistic: Smooth
    knows_its_null = True

    def prepare(self) -> None:
        design, statistic = self.design, self.statistic
        origins, centred = [], []
        for variable in design.variables:
            origin, deviations = self._centred(variable)
            origins.append(origin)
            centred.append(deviations)
        self.origins = origins
        self.centred, self.features = centred, design.per_unit(centred[0])
        self.partners = self._partners(design, centred)
        found, count = np.empty((4, self.is_whole.size)), self.is_whole.size
        spread(
            linear_nulls,
            count,
            centred[0],
            self.features,
            self.partners,
            (origins[0], origins[-1]),
            (design.strata_sets.edges, design.row_sets.edges, design.edges, design.sizes),
            self.is_decimal,
            self.is_whole,
            statistic.needs_spread,
            found,
            cost=4.0 * self.size / count,
        )
        self._set_tails(found[0], found[1], np.empty(count), found[2])
        self._decide_ties(found[3])

    def _decide_ties(self, error: Array) -> None:
        resolution = None
        if self.tail == "absolute":  # the mirror image is a fraction over the strata's sizes
            resolution = 1 / self.design.by_column(self.design.multiples, error.size)
        self._tolerate_or_resolve(error, resolution, self._score, self._exact_centre)

    def _centred(self, variable: Array) -> tuple[Array, Array]:
        """Its origins, and its values about them."""
        centred = np.empty(variable.shape)
        return origins_of(variable, self.design.row_sets, deviations=centred), centred

    def _partners(self, design: Design, variables: Sequence[Array]) -> Array:
        """What multiplies the unit in each place, unless that is 1 in the first group's."""
        return _NO_PARTNERS

    def _sum(self, samples: Sequence[Array]) -> Any:
        return samples[0].sum(axis=-1)

    def _about_origins(self, samples: Sequence[Array], column: int) -> list[Array]:
        origins = [origin.ravel()[column, None] for origin in self.origins]
        origins = as_decimals(origins) if samples[0].dtype == object else origins
        return [sample - origin for sample, origin in zip(samples, origins)]

    def _score(self, samples: Sequence[Array], column: int) -> Any:
        return self._sum(self._about_origins(samples, column))

    def _exact_centre(self, column: int) -> Any:
        """The mean score over all arrangements, in Decimals."""
        design = self.design.column(column)[0]
        design = design.with_variables(self._about_origins(as_decimals(design.variables), column))
        strata, partners = Offsets(design.edges), self._partners(design, design.variables)
        weights = strata.sum(partners) if partners.size else design.sizes[:, 0].astype(object)
        totals = strata.sum(design.per_unit(design.pool[0]))
        return (totals * weights / strata.sizes.astype(object)).sum()

    @cached_property
    def _total(self) -> Array:
        return self.features.sum(axis=-1, keepdims=True)

    @cached_property
    def _squares(self) -> Array:
        return np.square(self.centred[0]).sum(axis=-1, keepdims=True)

    def _moments(self, scores: Array) -> list[Moments]:
        sizes = self.design.group_rows or (0, 0)  # only sums get here with varying sizes
        sums = [[scores], [self._total - scores]]
        if self.statistic.products:  # t with equal sizes needs only the pooled squares
            between = [first * first / n for (first,), n in zip(sums, sizes)]
            within = np.maximum(self._squares - sum(between), 0)
            sums = [[first, own + within / 2] for (first,), own in zip(sums, between)]
        return [Moments(n, self.origins, s, self.statistic.products) for n, s in zip(sizes, sums)]

    def values(self, scores: Array) -> Array:
        return self.statistic.combine(self._moments(scores)) / self.units

    def known_values(self, observed: Array) -> list[tuple[Array, Array]]:
        # When groups lie far apart, the mirror image's t is too cancelled to compute from sums.
        is_about_zero = self.design.is_balanced or not self.design.is_stratified
        mirrored = [(self.tails.mirror, -observed)] if self.statistic.odd and is_about_zero else []
        return [*mirrored, *super().known_values(observed)]

    def task(self, arrangements: Arrangements) -> Task:
        cost = arrangements.cost(self.features.shape[0])
        outcomes, units = self.features.shape
        units //= 2 if isinstance(arrangements, CoinFlips) else 1
        if is_wide(outcomes, units, self.design.n_sets):
            compute = functools.partial(self._multiplied, arrangements)
            return wide_task(compute, cost, outcomes, units)
        return self._tiled(self._summed, arrangements, cost, 16 * self.is_whole.size)

    def _multiplied(self, arrangements: Arrangements, first_tile: int, width: int) -> Array:
        """The scores of many outcomes."""
        scores = self._products(arrangements, first_tile, width)
        return self._ties_resolved(scores, self._under_masks(arrangements, first_tile))

    def _products(self, arrangements: Arrangements, first_tile: int, width: int) -> Array:
        masks = arrangements.masks(first_tile, -(-width // TILE))[0]
        return _dots(masks, _NOTHING_MOVED, self.features, width)

    def _summed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        scores = self._sums(arrangements, first_tile, n_tiles)
        if self.resolver is None:
            return scores
        return self._ties_resolved(scores, self._under_masks(arrangements, first_tile))

    def _sums(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        return arrangements.sums(self.features, 1, first_tile, n_tiles)[0]


class UncentredScorer(LinearScorer):
    """For sums that a shift would disturb, as when clusters of unequal size change groups."""

    def _centred(self, variable: Array) -> tuple[Array, Array]:
        return np.zeros((len(variable), self.design.n_sets)), variable


class ClusterRankScorer(UncentredScorer):
    """The rank sum, corrected to the observed group size when unequal clusters change it."""

    def prepare(self) -> None:
        ranks, sets = self.design.pool[0], self.design.row_sets
        middle = sets.sum(ranks) / sets.sizes
        self._expected = middle * self.design.sample_sets[0].sizes
        self.design = self.design.with_variables([2 * (ranks - sets.to_rows(middle))])
        super().prepare()

    def values(self, scores: Array) -> Array:
        return (scores / 2 + self._expected) / self.units


class FlipScorer(UncentredScorer):
    """The score is the sum of the signed values. The pool holds each value and its negative."""

    def shuffles(self, key: Array) -> Arrangements:
        return CoinFlips(self.design, key)

    @cached_property
    def _halves(self) -> tuple[Array, Array]:
        first = self.features[:, ::2]
        return 2 * first, self.design.strata_sets.sum(first).reshape(-1, 1)

    def _sums(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        if not isinstance(arrangements, CoinFlips):
            return super()._sums(arrangements, first_tile, n_tiles)
        differences, total = self._halves
        sums = arrangements.sums_of_differences(differences, first_tile, n_tiles)
        return np.subtract(sums, total, out=sums)

    def _products(self, arrangements: Arrangements, first_tile: int, width: int) -> Array:
        if not isinstance(arrangements, CoinFlips):
            return super()._products(arrangements, first_tile, width)
        won = arrangements.masks(first_tile, -(-width // TILE))[0, :, ::2].copy()
        sums = _dots(won, _NOTHING_MOVED, self._halves[0], width)
        return np.subtract(sums, self._halves[1], out=sums)

    @cached_property
    def _unmoved(self) -> list[Array]:
        """The sums of the other features, which ignore the signs."""
        (variables,) = self.statistic.variables_of(self.design.samples())
        features = features_of(variables, [0] * len(variables), self.statistic.products)
        return [feature.sum(axis=-1, keepdims=True) for feature in features[1:]]

    def _moments(self, scores: Array) -> list[Moments]:
        sums, products = [scores, *self._unmoved], self.statistic.products
        return [Moments(self.rows // 2, [0] * (len(sums) - len(products)), sums, products)]


class PairingScorer(LinearScorer):
    """The score is the sum of products of the shuffled variable and the fixed one."""

    def _sum(self, samples: Sequence[Array]) -> Any:
        return (samples[0] * samples[1]).sum(axis=-1)

    def _partners(self, design: Design, variables: Sequence[Array]) -> Array:
        arranged = variables[-1].copy()
        arranged[..., design.places[0]] = variables[-1]
        return arranged

    @cached_property
    def _observed(self) -> Moments:
        products = self.statistic.products
        features = features_of(self.design.with_variables(self.centred).samples(), (0, 0), products)
        return Moments(
            self.rows, (0, 0), [f.sum(axis=-1, keepdims=True) for f in features], products
        )

    def _moments(self, scores: Array) -> list[Moments]:
        sums = list(self._observed.sums)
        sums[2 + self.statistic.products.index((0, 1))] = scores
        return [replace(self._observed, sums=sums)]

    @cached_property
    def _moved(self) -> Array:
        moved = self.features  # one variable against many is shuffled once
        return moved[:1] if moved.shape[0] > 1 and (moved == moved[0]).all() else moved

    def shuffles(self, key: Array) -> Arrangements:
        return LaneShuffles.if_few(self.design, key)

    def task(self, arrangements: Arrangements) -> Task:
        sets, columns = self.design.n_sets, self.is_whole.size
        if sets == 1 and columns >= _MANY_OUTCOMES and len(self._moved) == 1:
            compute = functools.partial(self._multiplied, arrangements)
            return wide_task(compute, 40 + 3 * self.rows + 0.02 * self.size, columns, self.rows)
        return arrangements.dotting(self._dotted, self.partners.size, 16 * columns)

    def _multiplied(self, arrangements: Arrangements, first_tile: int, width: int) -> Array:
        orders = arrangements.orders(first_tile * TILE, first_tile * TILE + width)
        scores = _dots(np.ascontiguousarray(orders), self._moved[0], self.partners, width)
        return self._ties_resolved(scores, self._in_order(lambda: orders))

    def _dotted(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        scores = arrangements.dots(self._moved, self.partners, start, stop)
        return self._ties_resolved(scores, self._in_order(lambda: arrangements.orders(start, stop)))
