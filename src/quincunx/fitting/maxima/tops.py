"""The ends of climbs, and the maxima that they turn out to be."""

import math
from dataclasses import dataclass
from itertools import repeat
from math import hypot
from operator import mul
from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.kernels.solver.newton import CONVERGED, HEIGHT, NOISE, POINT, STATUS

SAME_HEIGHT = 1e-6  # log-likelihoods that differ by less than this and their noise are tied
_MOST_NOISE = 5.0  # however noisy two log-likelihoods are, a greater difference is no tie
_SAME_PLACE = 0.05  # in standard errors
MOST_PEAKS = 8


class Tops:
    """Where each climb of a batch ended: rows of `quincunx.kernels.solver.newton.climb`.

    ``all_converged`` is true where the solver has seen that they did.
    """

    __slots__ = ("all_converged", "size", "table")

    def __init__(self, table: Array, size: int) -> None:
        self.table, self.size, self.all_converged = table, size, False

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Any) -> "Tops":
        return Tops(self.table[rows], self.size)

    def __setitem__(self, rows: Any, other: "Tops") -> None:
        self.table[rows], self.all_converged = other.table, False

    def __add__(self, other: "Tops") -> "Tops":
        return Tops(np.concatenate([self.table, other.table]), self.size)

    @property
    def values(self) -> Array:
        return self.table[:, HEIGHT]

    @property
    def noises(self) -> Array:
        return self.table[:, NOISE]

    @property
    def statuses(self) -> Array:
        return self.table[:, STATUS]

    @property
    def converged(self) -> Array:
        return self.table[:, STATUS] == CONVERGED

    @property
    def first_converged(self) -> bool:
        return len(self.table) > 0 and self.table.item(0, STATUS) == CONVERGED

    @property
    def points(self) -> Array:
        return self.table[:, POINT : POINT + self.size]

    @property
    def roots(self) -> Array:
        return self.table[:, POINT + self.size :].reshape(len(self.table), self.size, self.size)

    def peak(self, row: int = 0) -> "Peak":
        table, size, root = self.table, self.size, None
        if table.item(row, STATUS) == CONVERGED:
            root = table[row, POINT + size :].reshape(size, size)
        return Peak(table[row, POINT : POINT + size], table.item(row, HEIGHT), root)

    def take_higher(self, other: "Tops") -> None:
        """Replace each top by the other's, where that is higher, or as high and converged."""
        slack = np.where(other.converged & ~self.converged, -SAME_HEIGHT, SAME_HEIGHT)
        rows = other.values - other.noises > self.values + slack
        self[rows] = other[rows]

    def ranked(self, start: Array | None = None) -> "Tops":
        """The finite tops, best first and each once. Without roots, equal heights are one top.

        Among ties a converged one leads, then one with the signs of the start, then the earliest.
        """
        if self.all_converged and len(self.table) < 2:
            return self
        rows = self.table.tolist()
        if self.all_converged and all(map(self._are_same, rows[1:], repeat(rows[0]))):
            return Tops(self.table[:1], self.size)
        rows = [row for row in rows if row[HEIGHT] > -math.inf]
        if len(rows) < 2:
            return self if len(rows) == len(self) else self[self.values > -np.inf]
        tied = max([row[HEIGHT] - 3 * row[NOISE] for row in rows]) - SAME_HEIGHT
        signs, ranks = [] if start is None else start.tolist(), []
        for i, (value, noise, status, *point) in enumerate(rows):
            if value < tied - min(3 * noise, _MOST_NOISE):
                ranks.append((3 * noise - value, False, 0, 0, i))
            else:
                wrong = sum(map((0.0).__gt__, map(mul, point, signs)))
                ranks.append((-math.inf, status != CONVERGED, noise // SAME_HEIGHT, wrong, i))
        kept: list[list[float]] = []
        for rank in sorted(ranks):
            row = rows[rank[-1]]
            for other in kept:
                if self._are_same(row, other):
                    break
            else:
                if len(kept) < (MOST_PEAKS if row[STATUS] == CONVERGED else MOST_PEAKS // 2):
                    kept.append(row)
        return Tops(np.array(kept), self.size)

    def _are_same(self, row: list[float], other: list[float]) -> bool:
        noise, size = min(6 * (row[NOISE] + other[NOISE]), _MOST_NOISE), self.size
        if abs(row[HEIGHT] - other[HEIGHT]) > 100 * SAME_HEIGHT + noise:
            return False
        if len(row) > POINT + size and row[STATUS] == other[STATUS] == CONVERGED:
            for j in range(POINT, POINT + size):  # equal infinities differ by NaN
                if abs(row[j] - other[j]) > (_SAME_PLACE + noise) * hypot(*row[j + size :: size]):
                    return False
        return True


@dataclass(frozen=True)
class Limit:
    """How a likelihood reaches its maximum at infinity.

    Attributes
    ----------
    signs : the direction of each parameter that diverges, and 0 for the others.
    held : those of them that must be held, for the rest to have a maximum.
    near : a point on the way, from which a climb can still turn back.
    either_way : any that are known to reach the same limit in the other direction too.
    """

    signs: Array
    held: Array
    near: Array
    either_way: tuple[int, ...] = ()

    def reached_from(self, points: Array) -> Array:
        return np.where(self.signs == 0, points, np.copysign(np.inf, self.signs))


@dataclass
class Peak:
    """A maximum.

    Attributes
    ----------
    root : ``root.T @ root`` is the covariance; None where the maximum is not smooth. The columns of
        the parameters that are fixed, on a bound or infinite are zero.
    limit : if some parameters run to infinity, how. The point then lies far out on their way.
    """

    point: Array
    value: float
    root: Array | None
    limit: Limit | None = None

    @property
    def estimate(self) -> Array:
        return self.point if self.limit is None else self.limit.reached_from(self.point)

    def is_regular(self, free: Array) -> bool:
        """Whether it is smooth and inside the bounds."""
        return self.root is not None and 0 < count(free) == sum(
            map(bool, self.root.diagonal().tolist())
        )
