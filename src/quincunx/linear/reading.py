"""Reading one response or many. Those that have the same rows share a design matrix."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column, read_numbers
from quincunx.data.formulas.design import DesignMatrix, from_arrays
from quincunx.data.frames import (
    column,
    column_names,
    index_of,
    is_table,
    name_of,
    shown,
    snapshot,
    with_scalars_repeated,
)
from quincunx.data.numbers import refuse_missing, to_floats
from quincunx.data.rows import Rows
from quincunx.runner import require_memory

T = TypeVar("T")
U = TypeVar("U")
_MARK = re.compile(r"`[^`]*`|'[^']*'|\"[^\"]*\"|[][(){}~+,]")  # quoted text hides its marks
_BYTES_PER_VALUE = 24  # the responses, and the copies that reading them makes


@dataclass(frozen=True)
class Parts(Generic[T]):
    """Something for each set of responses that have the same rows, beside their positions.

    Attributes
    ----------
    names : of all the responses, or their positions. Those that failed are in no part.
    """

    names: Sequence[Any]
    parts: list[tuple[Array, T]]

    def each(self, run: Callable[[T], U]) -> "Parts[U]":
        """A part that fails is left out with a warning, unless all do."""
        if len(self.parts) == 1:
            return Parts(self.names, [(self.parts[0][0], run(self.parts[0][1]))])
        from quincunx.resampling.missing import each_apart

        by_first = {at[0]: part for at, part in self.parts}

        def of(at: Array) -> U:
            try:
                return run(by_first[at[0]])
            except ValueError as error:
                raise ValueError(f"for the response {self.names[at[0]]!r}, {error}") from None

        return Parts(self.names, each_apart([at for at, _ in self.parts], of))


def _split(text: str, marks: str) -> list[str]:
    """At the marks that lie outside all brackets and quotes."""
    depth, cuts = 0, [-1]
    for found in _MARK.finditer(text):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if not depth and found[0] in marks:
            cuts.append(found.start())
    return [text[low + 1 : high].strip() for low, high in zip(cuts, [*cuts[1:], len(text)])]


def _listed(left: str) -> list[str] | None:
    """The responses of ``[a, b]`` or ``a + b``; None if there is no list."""
    if left.startswith("[") and left.endswith("]"):
        return [text for text in _split(left[1:-1], ",") if text]
    return added if len(added := _split(left, "+")) > 1 and all(added) else None


def count_rows(values: Any) -> int:
    return with_scalars_repeated(values, ())[1] if is_table(values) else len(values)


def _is_matrix(y: Any) -> bool:
    if isinstance(y, list | tuple):
        return bool(y) and hasattr(y[0], "__len__") and np.size(y[0]) > 1
    shape: Any = getattr(y, "shape", ())
    return isinstance(y, Mapping) or (len(shape) == 2 and shape[1] != 1)


def _require_names(names: Sequence[Any]) -> None:
    if not names:
        raise ValueError("there are no responses; give at least one")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one response is named {shown(twice)}; each needs its own name")


def _read_matrix(given: Any, rows: int) -> tuple[Sequence[Any], Array, Any]:
    """The responses' names, their values as (responses, rows), and the index of the rows."""
    if shape := getattr(given, "shape", None):
        what = f"responses of shape {shape}"
        require_memory(_BYTES_PER_VALUE * shape[0] * shape[1], what, "fit some at a time")
    if is_table(given):
        _require_names(tuple(column_names(given)))
    if isinstance(given, Mapping):
        read = Rows.read({k: read_numbers(v, f"column {k!r}") for k, v in given.items()}, True)
        values, index = np.array([read[name] for name in given]), read.index
    else:
        values, index = np.ascontiguousarray(to_floats(given, "y").T), index_of(given)
    if values.ndim != 2 or values.shape[1] != rows or not len(values):
        raise ValueError(
            f"y has shape {values.shape[::-1]} but must be ({rows}, responses), with a row for "
            "each row of the predictors" + "; transpose it" * (len(values) == rows)
        )
    return tuple(column_names(given)) if is_table(given) else range(len(values)), values, index


def _alike(keys: Iterable[Array]) -> list[Array]:
    """Positions, in sets that have equal keys."""
    sets: dict[bytes, list[int]] = {}
    for position, key in enumerate(keys):
        sets.setdefault(key.tobytes(), []).append(position)
    return [np.array(positions) for positions in sets.values()]


def _merged(names: Sequence[Any], found: list[tuple[Array, DesignMatrix]]) -> Parts[DesignMatrix]:
    """One design for each set of rows, from the most rows to the fewest."""
    parts = []
    for same in _alike(design.kept for _, design in found):
        at = np.concatenate([found[k][0] for k in same])
        response = np.vstack([found[k][1].response for k in same])[np.argsort(at)]
        label = f"{at.size:,} responses" if at.size > 1 else f"the response {names[at[0]]!r}"
        design = replace(found[same[0]][1], response=response, response_name=label)
        parts.append((np.sort(at), design))
    parts.sort(key=lambda part: -part[1].columns.shape[1])

    def checked(design: DesignMatrix) -> DesignMatrix:
        if design.names != parts[0][1].names:
            raise ValueError("its rows give a factor other levels, and so other coefficients")
        return design

    return Parts(names, parts).each(checked)


@dataclass(frozen=True)
class Reader:
    """
    Attributes
    ----------
    beside : the counts, weights and clusters, as far as given.
    table, caller, reserved : a formula's data, the caller's names, and what its dot leaves out.
    """

    omit: bool
    beside: Mapping[str, Column]
    table: Any = None
    caller: Mapping[str, Any] = field(default_factory=dict)
    reserved: Collection[Any] = ()

    def of_arrays(self, y: Any, X: Any, intercept: bool) -> DesignMatrix | Parts[DesignMatrix]:
        def design_of(response: Any) -> DesignMatrix:
            return from_arrays(response, X, intercept, self.omit, self.beside)

        if not _is_matrix(y):
            return design_of(y)
        read = self._by_rows(*_read_matrix(y, count_rows(X)), design_of)
        return _merged(read.names, read.parts)

    def beside_formula(self, y: Any, text: str) -> DesignMatrix | Parts[DesignMatrix]:
        left, *right = _split(text, "~")
        if left or len(right) != 1:
            raise ValueError(f"y is the response, so X must have the form '~ terms', not {text!r}")
        if isinstance(y, list | tuple) and y and all(isinstance(name, str) for name in y):
            return self.of_formula(f"[{', '.join(f'`{name}`' for name in y)}] {text}")
        if not _is_matrix(y):
            name = name_of(y, "y")
            return replace(self._designer(right[0], [name])(y), response_name=name)
        read = self._of_matrix(y, right[0])
        return _merged(read.names, read.parts)

    def of_formula(self, text: str) -> DesignMatrix | Parts[DesignMatrix]:
        left, *right = _split(text, "~")
        if len(right) != 1 or (listed := _listed(left)) is None:
            return self._read(text, self.table)
        from quincunx.data.formulas.parsing import parse

        columns = column_names(self.table)
        is_single = {name: count == 1 for name, count in Counter(columns).items()}
        names = tuple(item.strip("`") if item.strip("`") in is_single else item for item in listed)
        _require_names(names)
        plain = [j for j, name in enumerate(names) if is_single.get(name)]
        others = {j: f"{listed[j]} ~ {right[0]}" for j in set(range(len(names))).difference(plain)}
        used = [parse(own, columns, self.caller)[0].wanted for own in others.values()]
        reader = replace(self, reserved={*self.reserved, *names}.union(*used))
        found = [(np.array([j]), reader._read(own, self.table)) for j, own in others.items()]
        if chosen := [names[j] for j in plain]:
            table = self.table
            matrix = {k: table[k] for k in chosen} if isinstance(table, Mapping) else table[chosen]
            parts = reader._of_matrix(matrix, right[0]).parts
            found += [(np.take(plain, at), design) for at, design in parts]
        return _merged(names, found)

    def _read(self, text: str, table: Any, reserved: Iterable[Any] = ()) -> DesignMatrix:
        from quincunx.data.formulas.reading import from_formula

        left_out = {*self.reserved, *reserved}
        return from_formula(text, table, self.caller, self.omit, self.beside, left_out)

    def _of_matrix(self, given: Any, terms: str) -> Parts[DesignMatrix]:
        names, values, index = _read_matrix(given, count_rows(self.table))
        return self._by_rows(names, values, index, self._designer(terms, names))

    def _designer(self, terms: str, responses: Iterable[Any]) -> Callable[[Any], DesignMatrix]:
        """Reads a response that need not be in the table, as one more column of it."""
        own = {*responses}
        names = [name for name in column_names(self.table) if name not in own or str(name) in terms]
        columns = {name: column(self.table, name, "data") for name in names}
        key, table = "y", snapshot(self.table)
        while key in columns or key in terms:
            key += "_"
        return lambda y: replace(
            self._read(f"{key} ~ {terms}", {**columns, key: y}, own), table=table
        )

    def _by_rows(
        self,
        names: Sequence[Any],
        values: Array,
        index: Any,
        design_of: Callable[[Any], DesignMatrix],
    ) -> Parts[DesignMatrix]:
        """The design of one response serves all that miss the same rows."""
        patterns = [np.arange(len(values))]
        if not np.isfinite(values).all():
            missing = np.isnan(values)
            for j in np.flatnonzero(np.isinf(values).any(axis=1)).tolist():
                read_numbers(values[j], f"the response {names[j]!r}")  # it refuses an infinity
            if not self.omit:
                j = int(missing.any(axis=1).argmax())
                refuse_missing(missing[j], f"the response {names[j]!r}")
            patterns = _alike(missing)

        def of(at: Array) -> DesignMatrix:
            import pandas as pd

            first = values[at[0]]
            design = design_of(first if index is None else pd.Series(first, index))
            own, kept = values[at], design.kept
            return replace(design, response=own if kept.all() else own.compress(kept, axis=1))

        return Parts(names, [(at, at) for at in patterns]).each(of)
