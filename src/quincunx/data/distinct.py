"""The distinct rows of some variables, in time that follows the rows."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.statistics.distinct import (
    COUNT,
    FIELDS,
    FIRST,
    MOST_TALLIED,
    split_codes,
    tally_pairs,
)
from quincunx.runner import spread

_LEAST_SLOTS = 4096  # so that a few values seldom collide
_LEAST_TALLIED, _PIECE = 2**13, 2**15  # rows


class Distinct(NamedTuple):
    """Each row's number, in order of first occurrence; where each number does so, and how often."""

    codes: Array
    first: Array
    counts: Array

    @classmethod
    def of(cls, variables: Sequence[Array]) -> "Distinct":
        """Variables of numbers have rows along their last axis, and may have outcomes too."""
        size, columns = variables[0].shape[-1], _columns(variables)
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


def _columns(variables: Sequence[Array]) -> list[Array]:
    return [row for variable in variables for row in variable.reshape(-1, variable.shape[-1])]


def _as_words(values: Array) -> Array:
    if not (values.flags.carray and values.itemsize == 8):
        values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    return values.view(np.int64)


def _tallied(first: Array, second: Array) -> tuple[Array, Array] | None:
    """Some rows, in order, and how many each stands for. None unless few pairs are distinct."""
    found = np.zeros((-(-first.size // _PIECE), MOST_TALLIED, FIELDS), np.int64)
    words = _as_words(first)
    others = words if second is first else _as_words(second)
    spread(tally_pairs, len(found), words, others, found, cost=0.6 * _PIECE)
    listed = found[:, : np.count_nonzero(found[..., COUNT].max(axis=0))]
    rows, counts = listed[listed[..., COUNT] > 0].T[[FIRST, COUNT]]
    return (rows, counts) if counts.sum() == first.size else None


def first_and_counts(variables: Sequence[Array]) -> tuple[Array, Array]:
    """Those of `Distinct.of`, which heavily tied rows give without a code for each."""
    if variables[0].shape[-1] >= _LEAST_TALLIED:
        if len(variables := _columns(variables)) > 2:
            variables = [Distinct.of(variables[:-1]).codes, variables[-1]]
        if (tally := _tallied(variables[0], variables[-1])) is not None:
            rows, counts = tally
            few = Distinct.of([column[rows] for column in variables])
            return rows[few.first], np.bincount(few.codes, counts).astype(np.int64)
    return Distinct.of(variables)[1:]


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
    """``np.unique``, with no sorting of a long column that has few values, as classes do."""
    flat = values.ravel()
    tally = _tallied(flat, flat) if flat.size >= _LEAST_TALLIED else None
    return np.unique(flat if tally is None else flat[tally[0]])
