"""A group's means and central moments, from sums of features taken about some origin."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.data.offsets import Offsets
from quincunx.kernels.statistics.pair_sums import PAIR_PRODUCTS, pair_sums
from quincunx.kernels.statistics.row_sums import power_sums
from quincunx.kernels.statistics.two_pass import two_pass_sums
from quincunx.runner import spread

Product: TypeAlias = tuple[int, ...]  # which variables are multiplied: (0, 0) is the first squared

# A centred sum this much smaller than what was subtracted has lost too many digits. The loss is
# squared in the fourth moment.
CANCELLED, _CANCELLED_FOR_SHAPE = 1e-4, 1e-2
MOST_POWERS = 4  # that `sums_of_powers` gives


def features_of(
    variables: Sequence[Array], origins: Sequence[Any] | Array, products: Sequence[Product]
) -> list[Array]:
    """Each variable about its origin, and then the products of those."""
    centred = list(map(operator.sub, variables, origins))
    for product in products:
        centred.append(functools.reduce(operator.mul, map(centred.__getitem__, product)))
    return centred


def sums_of_powers(values: Array, degree: int, sets: Offsets | None = None) -> Array:
    """Along the last axis: an origin (the mean, or zero for degree 1), then each power's sum.

    If that axis is parted into ``sets``, the answer has a last axis for them.
    """
    *shape, n = values.shape
    rows = for_kernels(values).reshape(-1, n)
    parts = sets or Offsets.of_one(n)
    sums = np.empty((1 + degree, items := len(rows) * parts.count))
    spread(power_sums, items, rows, parts.edges, sums, cost=10 + 0.3 * n / parts.count)
    return sums.reshape(-1, *shape, *([sets.count] if sets else []))


def sums_of_pairs(first: Array, second: Array) -> Array:
    """Along the last axis: the two means, and the sums of `features_of` about them."""
    *shape, n = first.shape
    x, y = (for_kernels(values).reshape(-1, n) for values in (first, second))
    sums = np.empty((4 + len(PAIR_PRODUCTS), len(x)))
    spread(pair_sums, len(x), x, y, sums, cost=30 + 0.6 * n)
    return sums.reshape(-1, *shape)


@functools.lru_cache(maxsize=256)
def _layout(count: int, products: tuple[Product, ...], shape: tuple[int, ...], sets: int) -> Any:
    """For `two_pass_sums`: the shapes of its variables and its sums, its terms, and a cost."""
    terms, outcomes = [*zip(range(count)), *products], math.prod(shape[:-1])
    factors, ends = np.concatenate(terms), np.cumsum([0, *map(len, terms)])
    rows = count + len(terms)
    cost = 50 + 0.3 * rows * shape[-1] / sets
    return (count, outcomes, shape[-1]), (rows, outcomes * sets), factors, ends, cost


def central_sums(variables: Sequence[Array], sets: Offsets, products: tuple[Product, ...]) -> Array:
    """Each variable's origin and then the sums of `features_of`, by outcome and by data set.

    The origins are the means, where nothing cancels, or zero if there are no products.
    """
    count, first = len(variables), variables[0]
    shape, wanted, factors, ends, cost = _layout(count, products, first.shape, sets.count)
    stacked = for_kernels(np.array(variables) if count > 1 else first).reshape(shape)
    sums = np.empty(wanted)
    spread(two_pass_sums, wanted[1], stacked, sets.edges, factors, ends, sums, cost=cost)
    return sums


@dataclass
class Moments:
    """``sums`` are those of `features_of` over ``n`` rows. They may be floats or Decimals."""

    n: Any
    origins: Sequence[Any] | Array
    sums: Sequence[Any] | Array
    products: Sequence[Product]

    def _raw(self, *product: int) -> Any:
        return self.sums[len(self.origins) + self.products.index(product)]

    def _shift(self, variable: int = 0) -> Any:
        return self.sums[variable] / self.n

    def total(self, variable: int = 0) -> Any:
        return self.n * self.origins[variable] + self.sums[variable]

    def mean(self, variable: int = 0) -> Any:
        return self.total(variable) / self.n

    def lead_over(self, other: "Moments") -> Any:
        """The difference of the means, without the rounding of a large common offset."""
        return (self.origins[0] - other.origins[0]) + (self._shift() - other._shift())

    def cross(self, first: int, second: int) -> Any:
        """The sum of products of deviations from the means."""
        return self._raw(first, second) - self.sums[first] * self._shift(second)

    def squares(self, variable: int = 0) -> Any:
        return abs(self.cross(variable, variable))

    def cubes(self) -> Any:
        shift = self._shift()
        return self._raw(0, 0, 0) - shift * (3 * self._raw(0, 0) - 2 * shift * self.sums[0])

    def fourth_powers(self) -> Any:
        shift = self._shift()
        inner = 4 * self._raw(0, 0, 0) - shift * (6 * self._raw(0, 0) - 3 * shift * self.sums[0])
        return self._raw(0, 0, 0, 0) - shift * inner

    def shortfall(self, whole: "Moments", variable: int = 0) -> Any:
        """Positive where a sum of squares has cancelled. ``whole`` is what it was cut from."""
        limit = _CANCELLED_FOR_SHAPE if (0, 0, 0) in self.products else CANCELLED
        return limit * whole._raw(variable, variable) - self.cross(variable, variable)

    def cancelled(self, whole: "Moments") -> Any:
        """Where rounding may have spoilt the moments."""
        spoilt = np.False_
        for variable in range(len(self.origins)):
            if (variable, variable) in self.products:
                spoilt = spoilt | (self.shortfall(whole, variable) > 0)
        return spoilt


def moments_in(rows: Any, variables: int, products: Sequence[Product]) -> Moments:
    """From origins, a size and sums."""
    return Moments(rows[variables], rows[:variables], rows[variables + 1 :], products)
