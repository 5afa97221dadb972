"""Data that were recorded to a few decimals, as the whole numbers that they stand for."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.permutation.decimals import decimal_places

# Significant digits, and how far a float may lie from such a number, relative to its size.
_AS_READ = (12, 5e-16)
_FROM_FLOAT32 = (7, 6e-8)
_AFTER_ARITHMETIC = (6, 1e-12)  # as 37.1 - 36.8 lies from 0.3
_EXTREME = 1e60  # beyond this powers could overflow, so data are scaled by a power of two
_LARGEST_WHOLE = 2.0**53


class Decimals:
    """One variable, (outcomes, rows), in units in which its decimal outcomes are whole.

    Attributes
    ----------
    scaled : the values times ``scale``.
    is_decimal : the outcomes whose ties must be decided exactly.
    is_whole : those among them whose scaled values floats hold exactly.
    """

    def __init__(self, values: Array) -> None:
        places = np.full(len(values), np.nan)
        if decimal_places(values, *_AS_READ, places) < len(values):
            self._look_again(values, places)
        self.scale, self.scaled = np.ones(len(values)), values
        largest = abs(values).max(axis=-1)
        if (is_extreme := (largest > _EXTREME) | ((largest < 1 / _EXTREME) & (largest > 0))).any():
            places[largest > _EXTREME] = np.nan
            powers = np.maximum(np.frexp(largest)[1], -1000)
            self.scale = np.where(is_extreme, np.ldexp(1.0, -powers), 1.0)
            self.scaled = values * self.scale[:, None]
        self.is_decimal = self.is_whole = ~np.isnan(places)
        if self.is_decimal.any():
            with np.errstate(over="ignore", invalid="ignore"):
                sizes = largest * 10.0**places
            self.is_whole = sizes <= np.where(places == 0, _LARGEST_WHOLE, _LARGEST_WHOLE / 8)
            self.is_decimal = self.is_decimal & (self.is_whole | ~is_extreme)
            self.scale[self.is_whole] = 10.0 ** places[self.is_whole]
            self.scaled = values * self.scale[:, None]
            np.rint(self.scaled, out=self.scaled, where=self.is_whole[:, None])

    @staticmethod
    def _look_again(values: Array, places: Array) -> None:
        for digits, tolerance in (_FROM_FLOAT32, _AFTER_ARITHMETIC):
            found = places.copy()
            if decimal_places(values, digits, tolerance, found):
                new = np.flatnonzero(np.isnan(places) & ~np.isnan(found))
                rows = values[new]
                # Small real differences on a large offset are not rounding.
                is_sound = tolerance * abs(rows).max(axis=-1) < 1e-4 * np.ptp(rows, axis=-1)
                if tolerance == _FROM_FLOAT32[1]:
                    with np.errstate(over="ignore"):
                        is_sound = (rows.astype(np.float32) == rows).all(axis=-1)
                places[new[is_sound]] = found[new[is_sound]]


def as_decimals(arrays: Sequence[Array]) -> list[Array]:
    """Each float as the shortest decimal that reads back as it."""
    result = []
    for array in arrays:
        distinct, which = np.unique(array, return_inverse=True)
        result.append(np.array([Decimal(repr(value)) for value in distinct.tolist()])[which])
    return result


def differences(first: Array, second: Array) -> Array:
    """``first - second``; of decimals, the float nearest to their exact difference."""
    n = first.shape[-1]
    both = Decimals(np.concatenate([first, second], axis=-1).reshape(-1, 2 * n))
    return ((both.scaled[:, :n] - both.scaled[:, n:]) / both.scale[:, None]).reshape(first.shape)
