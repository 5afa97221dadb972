"""Recognising numbers that were written with a few decimal digits."""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import kernel, routine

# Significant digits, and how far a float may lie from such a number, relative to its size.
_AS_READ = (12, 5e-16)
_FROM_FLOAT32 = (7, 6e-8)
_AFTER_ARITHMETIC = (6, 1e-12)  # as 37.1 - 36.8 lies from 0.3
_EXTREME = 1e60  # beyond this powers could overflow, so data are scaled by a power of two
_LARGEST_WHOLE = 2.0**53


@routine
def _places(values: Array, rule: tuple[int, float]) -> float:
    """The decimal places that make all the values whole, or NaN.

    Each value must be a whole number already, or lie within the rule's relative tolerance of a
    number with at most its significant digits.
    """
    limit, tolerance, most, scale = 10.0 ** rule[0], rule[1], 0.0, 1.0
    for value in values:
        size = abs(value)
        scaled = size * scale
        if scaled < limit and abs(scaled - np.rint(scaled)) <= tolerance * scaled:
            continue
        if size == np.rint(size) and size <= _LARGEST_WHOLE:
            continue
        needed = -np.floor(math.log10(size))
        scaled = size * 10.0**needed
        while scaled < limit and abs(scaled - np.rint(scaled)) > tolerance * scaled:
            needed += 1
            scaled = size * 10.0**needed
        if not scaled < limit:
            return math.nan
        if needed > most:
            most, scale = needed, 10.0**needed
    return most


@kernel
def scale_to_whole(
    start: int, stop: int, values: Array, edges: Array, scaled: Array, scales: Array, flags: Array
) -> None:
    """Items are outcomes of data sets. ``flags`` gets whether it is decimal, whole, changed."""
    for item in range(start, stop):
        j, own = divmod(item, edges.size - 1)
        row, into = values[j, edges[own] : edges[own + 1]], scaled[j, edges[own] : edges[own + 1]]
        low, high, is_single = math.inf, -math.inf, True
        for value in row:
            low, high = value if value < low else low, value if value > high else high
            is_single &= np.float32(value) == value
        largest = high if high > -low else -low
        places = _places(row, _AS_READ)
        if math.isnan(places) and is_single:
            places = _places(row, _FROM_FLOAT32)
        # Small real differences on a large offset are not rounding.
        if math.isnan(places) and _AFTER_ARITHMETIC[1] * largest < 1e-4 * (high - low):
            places = _places(row, _AFTER_ARITHMETIC)
        is_extreme, scale = largest > _EXTREME or 0 < largest < 1 / _EXTREME, 1.0
        if is_extreme:
            power = math.frexp(largest)[1]
            scale = math.ldexp(1.0, -power if power > -1000 else 1000)
        is_whole = largest * 10.0**places <= (_LARGEST_WHOLE / 8 if places else _LARGEST_WHOLE)
        scale = 10.0**places if is_whole else scale
        for i in range(row.size):
            into[i] = np.rint(row[i] * scale) if is_whole else row[i] * scale
        scales[item], flags[1, item], flags[2, item] = scale, is_whole, is_whole or is_extreme
        flags[0, item] = is_whole or not (is_extreme or math.isnan(places))
