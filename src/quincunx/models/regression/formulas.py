"""The formulas in a user's statement of a model, and the predictors that they give on its rows."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from types import FrameType
from typing import Any, get_args

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column, read_numbers
from quincunx.data.formulas.matrices import Encoder, Matrix
from quincunx.data.formulas.parsing import Side, parse
from quincunx.data.formulas.rank import require_independent
from quincunx.data.formulas.reading import matrices_of, read_sides, require_one_column
from quincunx.data.options import as_choice, as_real
from quincunx.data.rows import Rows
from quincunx.models.curve import Curve
from quincunx.models.regression.links import (
    LINKS,
    LinkName,
    default_link,
    models_the_mean,
    quantity_of,
)
from quincunx.models.regression.model import RegressionModel
from quincunx.models.regression.predictor import Predictor

RESPONSE, OFFSET = "x", "offset"  # no family has a parameter of either name


class Formulas:
    """
    Parameters
    ----------
    stated : the response, under ``"x"``, and what is said of parameters; texts : their formulas.
    table : the data, and the names of its columns.
    options : the keywords ``link`` and ``offset``.
    reserved : the columns that other keywords name, which a dot in a formula leaves out.
    caller : the user's frame, whose variables and functions a formula may use.

    Attributes
    ----------
    quantity : the parameter that the response's formula sets, if it has one.
    response : the name of the response's column, if it is no transform.
    sides : the terms of each parameter, and of a response or an offset that must be computed.
    columns : the columns that these use, and any offsets that were given as numbers.
    """

    def __init__(
        self,
        family: Any,
        stated: Mapping[str, Any],
        texts: Mapping[str, str],
        table: tuple[Any, Sequence[Any]],
        options: tuple[Any, Any],
        reserved: Collection[str],
        caller: FrameType | None,
    ) -> None:
        quantity, (data, available), (link, self.offset) = quantity_of(family), table, options
        if data is None:
            name, text = next(iter(texts.items()))
            raise TypeError(f"{name} is {text!r}, a formula, so data= is needed")
        self.family, self.texts = family, texts
        self.quantity = quantity if RESPONSE in texts else None
        if self.quantity in stated:
            raise TypeError(
                f"{quantity} was given, but the formula {texts[RESPONSE]!r} sets it; leave it out, "
                "or give the response alone"
            )
        names = ChainMap(dict(caller.f_locals), caller.f_globals) if caller else {}
        domains = {p.name: p for p in family.parameters}
        self.links = {name: default_link(domains[name]) for name in domains if name in texts}
        sides: dict[str, Side] = {}
        self.response, used = None, set(reserved)
        if isinstance(self.offset, str):
            text = f"`{self.offset}`" if self.offset in available else f"{{{self.offset}}}"
            sides[OFFSET] = parse(f"_ ~ 0 + {text}", available, names)[1]
            used |= sides[OFFSET].wanted.keys()
        if self.quantity:
            left, sides[quantity] = parse(texts[RESPONSE], available, names, used)
            self.response, used = left.column, used | left.wanted.keys()
            sides |= {} if self.response else {RESPONSE: left}
            self.links = {quantity: self._link(link, domains[quantity]), **self.links}
        for name in (name for name in domains if name in texts):
            if domains[name].given or not texts[name].lstrip().startswith("~"):
                _refuse_formula(name, texts[name], domains[name].given)
            sides[name] = parse(f"_ {texts[name].strip()}", available, names, used)[1]
        if empty := [name for name in self.links if not sides[name].terms]:
            raise ValueError(
                f"the formula for {empty[0]} has no terms; write '~ 1', and to hold that constant "
                "use fixed="
            )
        if RESPONSE in sides and not sides[RESPONSE].wanted:
            raise ValueError(f"the response of {texts[RESPONSE]!r} uses no column of data")
        agreed, self.columns = read_sides(data, list(sides.values()))
        self.sides = dict(zip(sides, agreed))
        if OFFSET in sides or self.offset is None:
            return
        if np.ndim(self.offset):
            self.columns[OFFSET] = read_numbers(self.offset, OFFSET)
        else:
            self.offset = as_real(self.offset, OFFSET)
            if not np.isfinite(self.offset):
                raise ValueError(f"offset is {self.offset} but must be finite")

    def _link(self, name: Any, domain: Any) -> Any:
        if name is None:
            return default_link(domain)
        link = LINKS[as_choice(name, "link", get_args(LinkName))]
        if link.high == 1 < domain.high:
            raise ValueError(
                f"link is {name!r}, which is for a probability, but a formula for "
                f'{self.family.__name__} does not model one; use "log" or "identity"'
            )
        return link

    def evaluate(self, rows: Rows, omit: bool) -> tuple[dict[str, Matrix], Rows]:
        """Each side's matrix, and the rows on which all are defined, with a computed response."""
        found, rows = matrices_of(list(self.sides.values()), rows, omit)
        matrices = dict(zip(self.sides, found))
        for name, role in (RESPONSE, "the response"), (OFFSET, OFFSET):
            if name in matrices:
                require_one_column(matrices[name], role)
        if RESPONSE in matrices:
            response = Column(self.label, matrices[RESPONSE].columns[0])
            rows = Rows({**rows.columns, self.label: response}, rows.size, rows.taken)
        return matrices, rows

    @property
    def label(self) -> str:
        """The response, as the formula has it."""
        return self.response or str(self.sides[RESPONSE].terms[0])

    def model(
        self,
        family: Any,
        x: Array,
        known: Mapping[str, Any],
        sources: Mapping[str, Any],
        curves: Mapping[str, Curve],
        matrices: Mapping[str, Matrix],
        rows: Rows,
    ) -> RegressionModel:
        """See `FamilyModel`; the matrices and the rows are from `evaluate`."""
        taken = {p.name for p in family.parameters} - {*known, *curves, *self.links}
        taken.update(name for curve in curves.values() for name in curve.parameters)
        curves = {**curves, **self._predictors(matrices, rows, taken)}
        model = RegressionModel(
            family, x, known, sources, curves, rows.get("counts"), self.quantity
        )
        model.levels, model.encoders = (
            _levels_of(matrices, rows),
            [m.encoder for m in matrices.values()],
        )
        return model

    def _predictors(
        self, matrices: Mapping[str, Matrix], rows: Rows, taken: Collection[str]
    ) -> dict[str, Predictor]:
        """A coefficient whose name is ``taken``, as a column called size may be, gets a prefix."""
        predictors = {}
        for name, link in self.links.items():
            matrix, is_main = matrices[name], name == self.quantity
            role = "mean" if is_main and models_the_mean(self.family) else name
            own = [n if is_main and n not in taken else f"{role}.{n}" for n in matrix.terms.names]
            sides = [name, OFFSET] if is_main and OFFSET in matrices else [name]
            columns = {
                label: rows.columns[label,].decoded()
                for s in sides
                for label in self.sides[s].wanted
            }
            offsets = self._offsets(matrices, rows) if is_main else ()
            predictors[name] = predictor = Predictor(
                name, link, matrix, tuple(own), columns, "" if is_main else f"{name}.", *offsets
            )
            require_independent(predictor.design, own, predictor.products, predictor.inverse_root)
        return predictors

    def _offsets(
        self, matrices: Mapping[str, Matrix], rows: Rows
    ) -> tuple[Array | None, Encoder | float | None]:
        if OFFSET in matrices:
            return matrices[OFFSET].columns[0], matrices[OFFSET].encoder
        if OFFSET in rows.columns:
            return rows[OFFSET], None
        return (
            (None, 0.0) if self.offset is None else (np.full(rows.size, self.offset), self.offset)
        )

    def described(self) -> dict[str, str]:
        """What a title says of each parameter that has a formula."""
        said = {}
        for name, link in self.links.items():
            is_main = name == self.quantity
            role = "mean" if is_main and models_the_mean(self.family) else name
            terms = self.texts[RESPONSE if is_main else name].partition("~")[2].strip()
            if is_main and self.offset is not None:
                terms += f" + offset({'[...]' if np.ndim(self.offset) else self.offset})"
            said[name] = f"{role if link.name == 'identity' else f'{link.name}({role})'} ~ {terms}"
        return said


def _refuse_formula(name: str, text: str, is_given: bool) -> None:
    if is_given:
        raise TypeError(f"{name} is {text!r}, but it is not estimated and so takes no formula")
    raise ValueError(
        f"{name} is {text!r}, but a parameter's formula has no response; write "
        f"'~{text.partition('~')[2]}'"
    )


def _levels_of(matrices: Mapping[str, Matrix], rows: Rows) -> dict[str, tuple[Any, ...]]:
    """The levels of each column that is a factor, or is made one by ``C``."""
    levels: dict[str, Any] = {}
    for encoder in (matrix.encoder for matrix in matrices.values()):
        factors = encoder.factors
        for name in encoder.side.wanted:
            if name in encoder.levels:
                levels[name] = tuple(encoder.levels[name])
            elif rows[name,].dtype == bool or any(
                text.replace("`", "").startswith((f"C({name})", f"C({name},")) for text in factors
            ):
                levels[name] = tuple(np.unique(rows[name,]).tolist())
    return levels
