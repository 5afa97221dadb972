"""The columns of one side of a formula, on the rows of a fit and on new ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
from formulaic import Formula

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.formulas import coding, direct
from quincunx.data.formulas.columns import frame_of, is_categorical, read_variables
from quincunx.data.formulas.direct import CONSTANT
from quincunx.data.formulas.parsing import Side, variables_of
from quincunx.data.formulas.terms import INTERCEPT, Terms
from quincunx.data.frames import with_scalars_repeated
from quincunx.data.numbers import refuse_missing, to_floats
from quincunx.data.rows import Rows


@dataclass(frozen=True)
class Encoder:
    """Makes the columns of any rows with the levels, centres and knots of the fit.

    Attributes
    ----------
    places : the columns of each term, the constant included.
    products : the variables of each term that is made directly.
    levels : those of each column of data that is a factor, in order.
    spec, rest : formulaic's specification of the other terms, if any, and their columns of data.
    probes : a few of the fitted rows, and formulaic's columns for them.
    """

    side: Side
    names: tuple[str, ...]
    places: Mapping[str, tuple[int, ...]]
    products: Mapping[str, direct.Product]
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
        if any(variable.is_fitted for variable in self._variables):
            return False
        return not (self.probes and (any(self.spec.transform_state.values()) or self.moving))

    @property
    def _variables(self) -> Iterator[direct.Variable]:
        return chain.from_iterable(self.products.values())

    @property
    def factors(self) -> list[str]:
        """The variables that have levels, as the formula has them."""
        coded = () if self.spec is None else self.spec.factor_contrasts
        return [v.text for v in self._variables if v.levels is not None] + [f.expr for f in coded]

    @property
    def is_computed(self) -> bool:
        """Whether a column can be undefined where the data are not."""
        return self.spec is not None or any(
            len(parts) > 1 or (parts and type(parts[0].tree) is tuple)
            for parts in self.products.values()
        )

    def columns(self, rows: Rows, coded: Array | None) -> Array:
        """The design matrix of complete rows, given formulaic's part of it."""
        matrix = np.empty((len(self.names), rows.size))
        direct.fill(matrix, self.products, self.places, rows)
        for term, own in () if coded is None else self.spec.term_indices.items():
            first = self.places[str(term)][0]
            matrix[first : first + len(own)] = coded[own[0] : own[-1] + 1]  # type: ignore[index]
        return matrix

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
        matrix = self.columns(rows, None if self.spec is None else self._coded(rows, wanted))
        if self.is_computed:
            undefined_rows(matrix, self.names, rows, None)
        return matrix

    def _coded(self, rows: Rows, wanted: Mapping[str, bool]) -> Array:
        frame = frame_of(rows, {name: wanted[name] for name in self.rest})
        for name in self.rest:
            if name in self.levels:
                frame[name] = frame[name].astype("category")
            elif is_categorical(frame[name]):
                frame[name] = to_floats(np.asarray(frame[name]), f"column {name!r}")
        return coding.as_columns(coding.materialise(self.spec, frame, self.side.borrowed))


@dataclass(frozen=True)
class Matrix:
    """A design matrix, with rows along the last axis."""

    columns: Array
    terms: Terms
    encoder: Encoder


def undefined_rows(values: Array, names: Sequence[str], rows: Rows, omit: bool | None) -> Array:
    """Rows where a transform gave no number, as the log of zero does. They count as missing."""
    undefined = ~np.isfinite(values)
    for j in np.flatnonzero(undefined.any(axis=1)).tolist():
        name, mask = names[j], undefined[j]
        if not omit or mask.all():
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
    texts = tuple(map(str, side.terms))
    if not levels and (plain := _of_plain_columns(texts, side.terms, tuple(side.wanted.items()))):
        named, encoder, coded = plain
        coding.require_room(rows.size, dict.fromkeys(texts, 1))
    else:
        named, encoder, coded = _encoding(dict(zip(texts, side.terms)), side, rows, levels)
    return Matrix(encoder.columns(rows, coded), named, encoder)


@lru_cache(maxsize=128)
def _of_plain_columns(
    texts: tuple[str, ...], terms: tuple[Any, ...], wanted: tuple[tuple[str, bool], ...]
) -> tuple[Terms, Encoder, Array | None] | None:
    """The `_encoding` of terms that only multiply columns of numbers, which no rows can change."""
    factors = (f for text, term in zip(texts, terms) if text != CONSTANT for f in term.factors)
    if any(own for _, own in wanted) or any(f.eval_method.value != "lookup" for f in factors):
        return None
    return _encoding(dict(zip(texts, terms)), Side(terms, dict(wanted), {}), Rows({}, 0), {})


def _encoding(
    terms: Mapping[str, Any], side: Side, rows: Rows, levels: Mapping[str, list[Any]]
) -> tuple[Terms, Encoder, Array | None]:
    """How these rows are encoded, and formulaic's part of their columns."""
    factors = {
        text: frozenset(f.expr for f in term.factors if f.eval_method.value != "literal")
        for text, term in terms.items()
        if text != CONSTANT
    }
    products = direct.direct_terms(terms, side, rows, levels)
    widths = {text: direct.width_of(parts) for text, parts in products.items()}
    spec, coded, probes, rest, names = None, None, list[Any](), {}, {}
    if others := [term for text, term in terms.items() if text not in products]:
        rest = {name: side.wanted[name] for name in variables_of(others, side.wanted)}
        constant = [terms[CONSTANT]] if CONSTANT in terms else []
        spec, coded, probes = _by_formulaic([*constant, *others], rows, rest, side.borrowed)
        names = {str(t): [spec.column_names[j] for j in c] for t, c in spec.term_indices.items()}
    coding.require_room(rows.size, widths | {text: len(own) for text, own in names.items()})
    places, listed = {}, list[str]()
    for text in terms:
        own = [INTERCEPT] if text == CONSTANT else names.get(text)
        if not (own := direct.names_of(products[text]) if own is None else own):
            raise ValueError(f"the term {text!r} has a single level in these rows; drop it")
        places[text] = tuple(range(len(listed), len(listed) + len(own)))
        listed += own
    encoder = Encoder(side, tuple(listed), places, products, levels, spec, rest, probes)
    absorbing = frozenset() if spec is None else coding.absorbing_terms(spec)
    recode = partial(_recoded, side, rows) if absorbing else None
    named = Terms(encoder.names, {t: places[t] for t in factors}, factors, absorbing, recode)
    return named, encoder, coded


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
    chosen = tuple(terms[text] for text in (CONSTANT, *order) if text in terms)
    matrix = matrix_of(side._replace(terms=chosen), rows)
    return matrix.columns, matrix.terms
