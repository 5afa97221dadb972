"""The columns of one side of a formula, on the rows of a fit and on new ones.

A *plain* term is a column of data that no interaction has: numbers, or a factor beside an
intercept. It is copied, or compared with its levels, which is ten times quicker than formulaic and
leaves the coding of the other terms as it is.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from formulaic import Formula

from quincunx.arrays import Array
from quincunx.data.columns import Column
from quincunx.data.formulas import coding
from quincunx.data.formulas.columns import frame_of, is_categorical, read_variables
from quincunx.data.formulas.parsing import Side, looked_up, variables_of
from quincunx.data.formulas.terms import INTERCEPT, Terms
from quincunx.data.frames import with_scalars_repeated
from quincunx.data.numbers import refuse_missing, to_floats
from quincunx.data.rows import Rows

_CONSTANT = "1"


@dataclass(frozen=True)
class Encoder:
    """Makes the columns of any rows with the levels, centres and knots of the fit.

    Attributes
    ----------
    places : the columns of each term, the constant included.
    plain : for each plain term, its column of data.
    levels : those of each column of data that is a factor, in order.
    spec, rest : formulaic's specification of the other terms, if any, and their columns of data.
    probes : a few of the fitted rows, and formulaic's columns for them.
    """

    side: Side
    names: tuple[str, ...]
    places: Mapping[str, tuple[int, ...]]
    plain: Mapping[str, str]
    levels: Mapping[str, list[Any]]
    spec: Any
    rest: Mapping[str, bool]
    probes: Sequence[tuple[Any, Array]] = ()

    @cached_property
    def moving(self) -> str | None:
        """A column that comes out differently when a few of the fitted rows are taken alone."""
        for frame, fitted in self.probes:
            try:
                again = coding.as_columns(coding.materialise(self.spec, frame, self.side.borrowed))
            except ValueError:  # as pd.qcut does
                return "a term"
            same = np.isclose(again, fitted, 1e-9, 1e-12).all(axis=1)
            if not same.all():
                return str(self.spec.column_names[int(same.argmin())])
        return None

    @property
    def is_rowwise(self) -> bool:
        """Whether no row's columns depend on the other rows, as those of ``scale(x)`` do."""
        return not (self.probes and (any(self.spec.transform_state.values()) or self.moving))

    def columns(self, rows: Rows, coded: Array | None) -> Array:
        """The design matrix of complete rows, given formulaic's part of it."""
        matrix = np.empty((len(self.names), rows.size))
        if _CONSTANT in self.places:
            matrix[self.places[_CONSTANT][0]] = 1.0
        for term, name in self.plain.items():
            found, first = rows.columns[name,], self.places[term][0]
            if name in self.levels:
                codes, count = self._codes(found, name), len(self.places[term])
                matrix[first : first + count] = np.arange(1, 1 + count)[:, None] == codes
            else:
                values = found.decoded()
                matrix[first] = values if found.levels is None else to_floats(values, found.name)
        for term, own in () if coded is None else self.spec.term_indices.items():
            first = self.places[str(term)][0]
            matrix[first : first + len(own)] = coded[own[0] : own[-1] + 1]  # type: ignore[index]
        return matrix

    def _codes(self, found: Column, name: str) -> Array:
        labels, codes = found.levels, found.values
        if labels is None:
            labels, codes = np.unique(codes, return_inverse=True)
        known = {level: code for code, level in enumerate(self.levels[name])}
        recoded = np.array([known.get(label, -1) for label in labels], np.int64)[codes]
        if (recoded < 0).any():
            coding.refuse_levels(name, [labels[i] for i in np.unique(codes[recoded < 0])])
        return recoded

    def __call__(self, data: Any, omit: bool | None = None) -> Array:
        """The design matrix of new data. With ``omit``, a row that misses a value is all NaN."""
        if self.moving:
            raise ValueError(
                f"{self.moving} at one row depends on the others, so it would mean something else "
                "on new rows; use center(x) or scale(x), or compute it first, as a column of data"
            )
        data, size = with_scalars_repeated(data, self.side.wanted)
        wanted = {name: own or name in self.levels for name, own in self.side.wanted.items()}
        rows = Rows.read(read_variables(data, wanted), omit) if wanted else Rows({}, size)
        coding.require_room(size, {term: len(own) for term, own in self.places.items()})
        if (complete := rows.complete()) is rows and size:
            return self._of_new(rows, wanted)
        matrix = np.full((len(self.names), size), np.nan)
        if complete.size:
            matrix[:, rows.is_complete] = self._of_new(complete, wanted)
        return matrix

    def _of_new(self, rows: Rows, wanted: Mapping[str, bool]) -> Array:
        if self.spec is None:
            return self.columns(rows, None)
        frame = frame_of(rows, {name: wanted[name] for name in self.rest})
        for name in self.rest:
            if name in self.levels:
                frame[name] = frame[name].astype("category")
            elif is_categorical(frame[name]):
                frame[name] = to_floats(np.asarray(frame[name]), f"column {name!r}")
        coded = coding.as_columns(coding.materialise(self.spec, frame, self.side.borrowed))
        undefined_rows(coded, self.spec.column_names, rows, None)
        return self.columns(rows, coded)


@dataclass(frozen=True)
class Matrix:
    """A design matrix, with rows along the last axis."""

    columns: Array
    terms: Terms
    encoder: Encoder


def undefined_rows(values: Array, names: Sequence[str], rows: Rows, omit: bool | None) -> Array:
    """Rows where a transform gave no number, as the log of zero does. They count as missing."""
    undefined = ~np.isfinite(values)
    for name, mask in zip(names, undefined):
        if mask.any() and (not omit or mask.all()):
            missing = np.zeros(rows.positions.max() + 1, bool)
            missing[rows.positions] = mask
            what = f"{name}, which is missing wherever it is undefined or infinite,"
            refuse_missing(missing, what, has_policy=omit is False)
    return np.asarray(undefined.any(axis=0))


def matrix_of(side: Side, rows: Rows) -> Matrix:
    """The columns of complete rows. With ``"counts"``, centres and knots are the repeated rows'."""
    matrix = _matrix_of(side, rows)
    if "counts" not in rows.columns or matrix.encoder.is_rowwise:
        return matrix
    repeats = rows["counts"].astype(np.int64)
    coding.require_room(int(repeats.sum()), {t: len(c) for t, c in matrix.encoder.places.items()})
    whole = _matrix_of(side, rows.take(np.arange(rows.size).repeat(repeats)))
    terms = replace(whole.terms, recode=matrix.terms.recode)
    return Matrix(whole.columns.take(repeats.cumsum() - 1, axis=1), terms, whole.encoder)


def _matrix_of(side: Side, rows: Rows) -> Matrix:
    levels = {
        name: [found.levels[i] for i in np.flatnonzero(np.bincount(found.values)).tolist()]
        for name in side.wanted
        if (found := rows.columns[name,]).levels is not None
    }
    terms = {str(term): term for term in side.terms}
    factors = {
        text: frozenset(f.expr for f in term.factors if f.eval_method.value != "literal")
        for text, term in terms.items()
        if text != _CONSTANT
    }
    uses = Counter(factor for own in factors.values() for factor in own)
    plain = {
        text: name
        for text, term in terms.items()
        if (name := looked_up(term)) and uses[name] == 1 and not side.wanted[name]
        if name not in levels or _CONSTANT in terms
    }
    names = {_CONSTANT: [INTERCEPT]} | {
        text: [f"{name}[T.{level}]" for level in levels[name][1:]] if name in levels else [name]
        for text, name in plain.items()
    }
    spec, coded, probes, rest = None, None, list[Any](), {}
    if others := [term for text, term in terms.items() if text not in names]:
        rest = {name: side.wanted[name] for name in variables_of(others, side.wanted)}
        constant = [terms[_CONSTANT]] if _CONSTANT in terms else []
        spec, coded, probes = _by_formulaic([*constant, *others], rows, rest, side.borrowed)
        names |= {str(t): [spec.column_names[j] for j in c] for t, c in spec.term_indices.items()}
    places, listed = {}, list[str]()
    for text in terms:
        if not names[text]:
            raise ValueError(f"the term {text!r} has a single level in these rows; drop it")
        places[text] = tuple(range(len(listed), len(listed) + len(names[text])))
        listed += names[text]
    coding.require_room(rows.size, {text: len(own) for text, own in places.items()})
    encoder = Encoder(side, tuple(listed), places, plain, levels, spec, rest, probes)
    absorbing = frozenset() if spec is None else coding.absorbing_terms(spec)
    recode = partial(_recoded, side, rows) if absorbing else None
    named = Terms(encoder.names, {t: places[t] for t in factors}, factors, absorbing, recode)
    return Matrix(encoder.columns(rows, coded), named, encoder)


def _by_formulaic(
    terms: list[Any], rows: Rows, wanted: Mapping[str, bool], borrowed: Mapping[str, Any]
) -> tuple[Any, Array, list[tuple[Any, Array]]]:
    """The specification of some terms, their columns, and probes if they have transforms."""
    frame = frame_of(rows, wanted)
    matrix = coding.materialise(Formula(terms, _ordering="none"), frame, borrowed)
    spec, coded = matrix.model_spec, coding.as_columns(matrix)
    if any("levels" in factor.expr for factor in spec.factor_contrasts):
        coding.require_known_levels(spec, frame, borrowed)
    if not wanted or all(f.eval_method.value != "python" for t in terms for f in t.factors):
        return spec, coded, []
    ends = [[find(rows[name,]) for name in wanted] for find in (np.argmin, np.argmax)]
    return spec, coded, [(frame.iloc[end].reset_index(drop=True), coded[:, end]) for end in ends]


def _recoded(side: Side, rows: Rows, order: Sequence[str]) -> tuple[Array, Terms]:
    terms = {str(term): term for term in side.terms}
    chosen = tuple(terms[text] for text in (_CONSTANT, *order) if text in terms)
    matrix = matrix_of(side._replace(terms=chosen), rows)
    return matrix.columns, matrix.terms
