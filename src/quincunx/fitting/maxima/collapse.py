"""Spikes: places where a model matches data exactly, and its likelihood has no limit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.errors import FitError
from quincunx.fitting.maxima.solver import Solver, replaced

# Multiples of a spread: two nearer to the spike, and three far enough back to be clear of rounding.
_FACTORS = np.array([0.01, 0.1, 1e3, 1e4, 1e5])
_CLEAR_CHANGE = 0.1
_LAST_DIGITS = 1e-11


class Collapse(NamedTuple):
    """A spread that shrinks onto data, or a precision that grows."""

    index_: int
    shrinks: bool

    def words(self, names: Sequence[str]) -> str:
        return f"{names[self.index_]} {'shrinks' if self.shrinks else 'goes to +inf'}"

    def error(self, names: Sequence[str]) -> FitError:
        name = names[self.index_]
        return FitError(
            f"the likelihood is unbounded: it rises without limit as {self.words(names)}, because "
            f"the model can match data exactly (they are constant, tied or too few); hold {name} "
            f"with fixed={{{name!r}: ...}}, bound it, or use a simpler model"
        )


def find_collapse(solver: Solver, point: Array, free: Array) -> Collapse | None:
    """The parameter in whose logarithm the height is linear, until rounding puts a stop to it."""
    value, found = solver.values(point)[0], []
    for index in np.flatnonzero(free & np.isfinite(point)).tolist():
        end = solver.low[index] if np.isfinite(solver.low[index]) else 0.0
        gap = point[index] - end
        # At the end of the range of floats even a slight slope is a spike, and needs long steps.
        is_extreme = not 1e-100 < abs(gap) < 1e100
        factors = np.append(_FACTORS, 1 / _FACTORS) ** (15 if is_extreme else 1)
        heights = solver.values(solver.clip(replaced(point, index, end + gap * factors)))
        for shrinks, (closest, closer, *wider) in zip((True, False), heights.reshape(2, -1)):
            rise, falls = closer - value, (wider[0] - wider[1], wider[1] - wider[2])
            if rise > _CLEAR_CHANGE and abs((closest - closer) / rise - 1) < 0.1:
                found.append((rise, Collapse(index, shrinks)))
            elif falls[0] > _CLEAR_CHANGE and abs(falls[1] / falls[0] - 1) < 0.1:
                is_spent = is_extreme and shrinks == (abs(gap) < 1)
                is_spent = is_spent or is_needle(solver, point, free)
                # A location beside the spike falls far more than the spread's own few steps back.
                if is_spent and 0 < value - wider[0] < 4 * falls[0]:
                    found.append((falls[0], Collapse(index, shrinks)))
    return min(found)[1] if found else None


def is_needle(solver: Solver, point: Array, free: Array) -> bool:
    """Whether the height hangs on the last few digits of a parameter."""
    nudges = _LAST_DIGITS * np.eye(free.size)[free & ~solver.on_bound(point)]
    heights = solver.values(solver.clip(np.vstack([point, point * (1 + np.r_[nudges, -nudges])])))
    return bool((np.abs(heights[1:] - heights[0]) > 0.01).reshape(2, -1).all(axis=0).any())
