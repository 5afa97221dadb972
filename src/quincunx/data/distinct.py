"""The distinct rows of some variables, in time that follows the rows."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array, count
from quincunx.kernels.statistics.distinct import COUNT, FIELDS, FIRST, split_codes

_LEAST_SLOTS = 4096  # so that a few values seldom collide
_GLANCED, _FEW = 2048, 8


class Distinct(NamedTuple):
    """Each row's number, in order of first occurrence; where each number does so, and how often."""

    codes: Array
    first: Array
    counts: Array

    @classmethod
    def of(cls, variables: Sequence[Array]) -> "Distinct":
        """Variables of numbers have rows along their last axis, and may have outcomes too."""
        size = variables[0].shape[-1]
        columns = [row for variable in variables for row in variable.reshape(-1, size)]
        # Any words can stand for the first codes, which saves a pass. -0.0 plus 0 is 0.0.
        codes = _as_words(columns.pop() + 0) if len(columns) > 1 else np.zeros(size, np.int64)
        found = np.empty((size, FIELDS), np.int64)
        for words in map(_as_words, columns):
            slots = np.zeros(2 * size + _LEAST_SLOTS, np.uint32)
            if (n_codes := split_codes(words, codes, slots, found)) == size:
                break
        return cls(codes, found[:n_codes, FIRST].copy(), found[:n_codes, COUNT].copy())

    @classmethod
    def of_text(cls, text: Array) -> "Distinct":
        """Of NumPy's text of fixed width, two characters at a time."""
        padded = text.astype(f"U{2 * (text.itemsize // 8 + 1)}")
        return cls.of([padded[:, None].view(np.int64).T])

    def in_order_of(self, values: Array) -> tuple[Array, Array]:
        """The distinct values of the one variable in rising order, and each row's place there."""
        found, places = np.unique(values[self.first], return_inverse=True)
        return found, places[self.codes]


def _as_words(values: Array) -> Array:
    if not (values.flags.carray and values.itemsize == 8):
        values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    return values.view(np.int64)


def used_levels(columns: list[Array], levels: list[Any]) -> tuple[list[Array], list[Any]]:
    """Columns of codes and the levels that they share, less the levels that no row has."""
    is_used = np.zeros(len(levels) + 1, bool)  # the last is for -1, which is missing
    for codes in columns:
        is_used[codes] = True
    if is_used[:-1].all():
        return columns, levels
    places = np.append(np.cumsum(is_used[:-1]) - 1, -1)
    return [places[codes] for codes in columns], list(itertools.compress(levels, is_used))


def few_values(values: Array) -> Array:
    """``np.unique``, with no sorting if a glance finds all the values, as it does most classes."""
    flat = values.ravel()
    found = np.unique(flat[:: 1 + flat.size // _GLANCED])
    if flat.size < _GLANCED:
        return found
    if found.size <= _FEW and sum(count(flat == value) for value in found) == flat.size:
        return found
    return np.unique(flat)
