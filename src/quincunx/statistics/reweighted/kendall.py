"""Kendall's tau-b."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.statistics.kendall import weighted_tau
from quincunx.kernels.statistics.ranks import count_concordant
from quincunx.statistics.reweighted.base import Prepared, Reweighted, in_order, in_rows, walk
from quincunx.statistics.reweighted.ranking import argsort, dense_ranks


def concordance(x: Array, y: Array) -> Array:
    """For each row, the rows that are concordant with it less those that are discordant.

    Both variables are codes from 1 to at most their number.
    """
    order, tied = np.argsort(x), np.bincount(y)
    x, y = x[order], y[order]
    leads = (2 * np.cumsum(tied) - tied - y.size)[y]
    count_concordant(x, y, leads)
    leads[order] = leads.copy()
    return np.asarray(leads)


def untied(codes: Array) -> Array:
    """For each row, how many others differ from it."""
    return np.asarray(codes.size - np.bincount(codes)[codes], np.float64)


class Concordances(Prepared):
    def __init__(self, x: Array, y: Array, units: Array) -> None:
        x, y = self.codes = dense_ranks(x), dense_ranks(y)
        # The tree is of the variable with fewer values.
        swaps = x.max(axis=1, keepdims=True) < y.max(axis=1, keepdims=True)
        x, y = np.where(swaps, y, x), np.where(swaps, x, y)
        above = y.max(axis=1, keepdims=True) + 1
        order = argsort(x * above + y)
        units = in_order(in_rows(units), order)
        self.sorted = in_order(x, order), above - in_order(y, order), units
        self._cost = 0.3 + 0.15 * np.log2(y.max())
        self.cost, self.footprint = self._cost * x.size, 16 * len(x) + 2 * y.max()

    def under(self, tiles: Array) -> Array:
        return np.clip(walk(weighted_tau, tiles, 1, *self.sorted, cost=self._cost)[0], -1, 1)

    def without_each(self) -> Array:
        values = []
        for x, y in zip(*self.codes):
            lead, across, up = (v.sum() / 2 - v for v in (concordance(x, y), untied(x), untied(y)))
            values.append(lead / np.sqrt(across * up))
        return np.array(values)

    def trials(self, weights: Array) -> Array | float:
        return np.asarray(weights[0][self.sorted[2]].sum(axis=-1))


@dataclass(frozen=True, kw_only=True, repr=False)
class Kendall(Reweighted):
    kernel = "pairs"

    def prepare(self, samples: Sequence[Array], units: Sequence[Array]) -> Prepared:
        return Concordances(in_rows(samples[0]), in_rows(samples[1]), units[0])

    def cost_on(self, size: int) -> float:
        return 60.0 * size


KENDALL = Kendall(
    name="kendall",
    arity=2,
    least_rows=2,
    designs=("pairings",),
    null_value=0,
    range=(-1, 1),
    smooth=True,
)
