"""Statistics that rise with a single sum, which is then all that the kernel computes.

A difference of means rises with the first group's sum, a paired t with the sum of the signed
differences, and a correlation with the sum of products.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.kernels.statistics.row_sums import permuted_dots
from quincunx.kernels.statistics.weighted_sums import TILE, tile_sums
from quincunx.resampling.permutation.arrangements import Arrangements, CoinFlips
from quincunx.resampling.permutation.decimals import as_decimals
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.runner import Task, spread
from quincunx.statistics.smooth import Smooth, origins_of
from quincunx.statistics.sums import Moments, features_of

_MANY_OUTCOMES = 8
_STILL = 10  # a null whose spread is within this many rounding errors does not move


class LinearScorer(Scorer):
    """The score is the sum of the first group's values, taken about a typical value."""

    statistic: Smooth
    knows_its_null = True

    def prepare(self) -> None:
        self.origins = self._origins()
        centred = self.design.with_variables(
            [variable - origin for variable, origin in zip(self.design.variables, self.origins)]
        )
        self.centred, self.features = centred, centred.per_unit(centred.pool[0])
        self.norms = [np.sqrt(np.einsum("ij,ij->i", v, v)) for v in centred.variables]
        observed, centre = self._sum(centred.samples(centred.places[:1])), self._centre(centred)
        scale = np.ones(1)
        if self.statistic.products:
            observed = np.where(np.isfinite(self._slope(centre)), observed, np.nan)
        if len(observed) > 1:
            width = np.sqrt(self._null_variance())
            scale = 1 / np.where(width > _STILL * self._error(), width, np.inf)
        self._set_tails(observed, centre, np.zeros(1), scale)
        resolution = 1.0
        if self.tail == "absolute":  # the mirror image is a fraction over the strata's sizes
            resolution = 1 / min(math.lcm(*np.unique(np.diff(centred.edges)).tolist()), 10**30)
        self._tolerate_or_resolve(self._error(), resolution, self._score, self._exact_centre)

    def _origins(self) -> list[Array]:
        return [origins_of(variable) for variable in self.design.variables]

    def _sum(self, samples: Sequence[Array]) -> Any:
        return samples[0].sum(axis=-1)

    def _centre(self, design: Design) -> Any:
        """The mean score over all arrangements."""
        totals = np.add.reduceat(design.per_unit(design.pool[0]), design.edges[:-1], axis=-1)
        chosen, sizes = design.sizes[:, 0], np.diff(design.edges)
        return (totals * chosen.astype(totals.dtype) / sizes.astype(totals.dtype)).sum(axis=-1)

    def _squares_within(self, values: Array) -> Array:
        """For each stratum, the squared deviations of its units over one less than their number."""
        starts, sizes = self.design.edges[:-1], np.diff(self.design.edges)
        means = np.add.reduceat(values, starts, axis=-1) / sizes
        squares = np.square(values - np.repeat(means, sizes, axis=-1))
        return np.add.reduceat(squares, starts, axis=-1) / np.maximum(sizes - 1, 1)

    def _null_variance(self) -> Array:
        """That of the score over all arrangements: a sum of samples without replacement."""
        chosen, sizes = self.design.sizes[:, 0], np.diff(self.design.edges)
        return (self._squares_within(self.features) * (chosen * (1 - chosen / sizes))).sum(axis=-1)

    def _about_origins(self, samples: Sequence[Array], outcome: int) -> list[Array]:
        origins = [origin[outcome] for origin in self.origins]
        origins = as_decimals(origins) if samples[0].dtype == object else origins
        return [sample - origin for sample, origin in zip(samples, origins)]

    def _score(self, samples: Sequence[Array], outcome: int) -> Any:
        return self._sum(self._about_origins(samples, outcome))

    def _exact_centre(self, outcome: int) -> Any:
        variables = as_decimals([variable[outcome] for variable in self.design.variables])
        return self._centre(self.design.with_variables(self._about_origins(variables, outcome)))

    def _error(self) -> Array:
        """How far rounding, of the data or of the additions, can move a score."""
        root = math.sqrt(self.rows)
        largest_sum = root * self.norms[0]
        of_data = np.where(self.is_whole, 0.0, self.norms[0] + root * abs(self.origins[0][:, 0]))
        return EPSILON * (2 * of_data + self._additions(largest_sum) * largest_sum)

    def _additions(self, largest_sum: Array) -> Array:
        """Sums of small whole numbers are exact; other errors grow as a random walk."""
        is_exact = self.is_whole & (largest_sum < 2**53)
        return np.where(is_exact | ~self.is_decimal, 2.0, 4 * math.sqrt(self.rows))

    @functools.cached_property
    def _total(self) -> Array:
        return self.features.sum(axis=-1, keepdims=True)

    def _moments(self, scores: Array, origins: Sequence[Any]) -> list[Moments]:
        sizes = self.design.group_rows or (0, 0)  # only sums get here with varying sizes
        sums = [[scores], [self._total - scores]]
        if self.statistic.products:  # t with equal sizes needs only the pooled squares
            between = [first * first / n for (first,), n in zip(sums, sizes)]
            within = np.maximum(self.norms[0][:, None] ** 2 - sum(between), 0)
            sums = [[first, own + within / 2] for (first,), own in zip(sums, between)]
        return [Moments(n, origins, s, self.statistic.products) for n, s in zip(sizes, sums)]

    def _slope(self, centre: Array) -> Array:
        """The statistic's slope at its null value, which is not finite for constant data."""
        size = math.prod(self.norms)
        step = (
            1e-4
            * np.where(size > 0, size, 1.0)
            * (size > 0 if self.statistic.joint and self.statistic.products else 1)
        )
        scores = centre[:, None] + step[:, None] * [0, 1]
        values = self.statistic.combine(self._moments(scores, [0] * len(self.origins))) / self.units
        with np.errstate(all="ignore"):
            return np.diff(values)[:, 0] / step

    def values(self, scores: Array) -> Array:
        return self.statistic.combine(self._moments(scores, self.origins)) / self.units

    def known_values(self, observed: Array) -> list[tuple[Array, Array]]:
        # When groups lie far apart, the mirror image's t is too cancelled to compute from sums.
        is_about_zero = self.design.is_balanced or not self.design.is_stratified
        mirrored = [(self.tails.mirror, -observed)] if self.statistic.odd and is_about_zero else []
        return [*mirrored, *super().known_values(observed)]

    def task(self, arrangements: Arrangements) -> Task:
        count = len(self.features)
        return self._tiled(self._summed, arrangements, arrangements.cost(count), 16 * count)

    def _summed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        scores = self._sums(arrangements, first_tile, n_tiles)
        return self._ties_resolved(scores, self._under_masks(arrangements, first_tile))

    def _sums(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        return arrangements.sums(self.features, 1, first_tile, n_tiles)[0]


class UncentredScorer(LinearScorer):
    """For sums that a shift would disturb, as when clusters of unequal size change groups."""

    def _origins(self) -> list[Array]:
        return [np.zeros((len(self.design.pool[0]), 1))]


class ClusterRankScorer(UncentredScorer):
    """The rank sum, corrected to the observed group size when unequal clusters change it."""

    def prepare(self) -> None:
        ranks = self.design.pool[0]
        middle = ranks.mean(axis=-1, keepdims=True)
        self._expected = middle * self.design.samples()[0].shape[-1]
        self.design = self.design.with_variables([2 * (ranks - middle)])
        super().prepare()

    def values(self, scores: Array) -> Array:
        return (scores / 2 + self._expected) / self.units


class FlipScorer(UncentredScorer):
    """The score is the sum of the signed values. The pool holds each value and its negative."""

    def shuffles(self, key: Array) -> Arrangements:
        return CoinFlips(self.design, key)

    @functools.cached_property
    def _halves(self) -> tuple[Array, Array]:
        first = self.features[:, ::2]
        return 2 * first, first.sum(axis=-1, keepdims=True)

    def _sums(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        if not isinstance(arrangements, CoinFlips):
            return super()._sums(arrangements, first_tile, n_tiles)
        differences, total = self._halves
        sums = arrangements.sums_of_differences(differences, first_tile, n_tiles)
        return np.subtract(sums, total, out=sums)

    @functools.cached_property
    def _unmoved(self) -> list[Array]:
        """The sums of the other features, which ignore the signs."""
        (variables,) = self.statistic.variables_of(self.design.samples())
        features = features_of(variables, [0] * len(variables), self.statistic.products)
        return [feature.sum(axis=-1, keepdims=True) for feature in features[1:]]

    def _moments(self, scores: Array, origins: Sequence[Any]) -> list[Moments]:
        sums, products = [scores, *self._unmoved], self.statistic.products
        return [Moments(self.rows // 2, [0] * (len(sums) - len(products)), sums, products)]


class PairingScorer(LinearScorer):
    """The score is the sum of products of the shuffled variable and the fixed one."""

    def _sum(self, samples: Sequence[Array]) -> Any:
        return (samples[0] * samples[1]).sum(axis=-1)

    def _in_pool_order(self, fixed: Array) -> Array:
        arranged = np.empty_like(fixed)
        arranged[..., self.design.places[0]] = fixed
        return arranged

    def _centre(self, design: Design) -> Any:
        variables = design.pool[0], self._in_pool_order(design.fixed[0])
        first, second = (np.add.reduceat(v, design.edges[:-1], axis=-1) for v in variables)
        return (first * second / np.diff(design.edges).astype(first.dtype)).sum(axis=-1)

    def _null_variance(self) -> Array:
        moved, fixed = map(self._squares_within, self._factors)
        return (moved * fixed * (np.diff(self.design.edges) - 1)).sum(axis=-1)

    def _error(self) -> Array:
        largest_sum = self.norms[0] * self.norms[1]
        offsets = sum(abs(o[:, 0]) * norm for o, norm in zip(self.origins, self.norms[::-1]))
        of_data = np.where(self.is_whole, 0.0, largest_sum + offsets)
        return EPSILON * (2 * of_data + self._additions(largest_sum) * largest_sum)

    @functools.cached_property
    def _observed(self) -> Moments:
        products = self.statistic.products
        features = features_of(self.centred.samples(), (0, 0), products)
        return Moments(
            self.rows, (0, 0), [f.sum(axis=-1, keepdims=True) for f in features], products
        )

    def _moments(self, scores: Array, origins: Sequence[Any]) -> list[Moments]:
        sums = list(self._observed.sums)
        sums[2 + self.statistic.products.index((0, 1))] = scores
        return [replace(self._observed, sums=sums)]

    @functools.cached_property
    def _factors(self) -> tuple[Array, Array]:
        moved = self.centred.pool[0]
        shared = (moved == moved[0]).all()  # one variable against many is shuffled once
        return moved[:1] if shared else moved, self._in_pool_order(self.centred.fixed[0])

    def task(self, arrangements: Arrangements) -> Task:
        if len(self._factors[0]) == 1 and len(self.features) >= _MANY_OUTCOMES:
            cost, footprint = (
                40 + 3 * self.rows + 0.01 * self.size,
                20 * self.rows + 8 * len(self.features),
            )
            return self._tiled(self._multiplied, arrangements, cost, footprint)
        compute = functools.partial(self._dotted, arrangements)
        return Task(
            compute, 40 + self.rows + 0.2 * self.size, 4 * self.rows + 16 * len(self.features)
        )

    def _multiplied(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        """Against many outcomes, the shuffled variable serves as tiles of weights."""
        orders, (moved, fixed) = (
            arrangements.orders(first_tile * TILE, (first_tile + n_tiles) * TILE),
            self._factors,
        )
        tiles = moved[0].take(orders.reshape(n_tiles, TILE, -1).transpose(0, 2, 1))
        scores, spans = np.zeros((1, len(fixed), len(orders))), np.array([[0, self.rows, 0]])
        spread(tile_sums, n_tiles, tiles, spans, fixed, scores, cost=1.0 * fixed.size)
        return self._ties_resolved(scores[0], functools.partial(self._in_order, orders))

    def _dotted(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        orders, scores = (
            arrangements.orders(start, stop),
            np.empty((len(self.features), stop - start)),
        )
        spread(
            permuted_dots, stop - start, orders, *self._factors, scores, cost=5 + 0.2 * self.size
        )
        return self._ties_resolved(scores, functools.partial(self._in_order, orders))
