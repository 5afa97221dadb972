"""One parameter of a family, as the inverse link of a linear combination of columns."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.formulas.rank import inverse_root, products_of
from quincunx.data.numbers import to_floats
from quincunx.expressions.graph import ZERO, Graph
from quincunx.models.curve import Curve
from quincunx.models.regression.links import Link
from quincunx.models.summands import Operand

if TYPE_CHECKING:  # formulaic loads pandas, which a fit without a formula does not need
    from quincunx.data.formulas.matrices import Encoder, Matrix

_NO_FORMULA = Graph().formula(ZERO)


class Predictor(Curve):
    """A curve that is given by a formula, and so needs no tracing.

    Attributes
    ----------
    design : the design matrix, with a row for each of the ``parameters``.
    offsets : what is added to each row's linear predictor, if anything is.
    offsets_of : how new data give those: an encoder, or one number. None if they cannot.
    prefix : what the names of its coefficients and terms begin with.
    """

    def __init__(
        self,
        role: str,
        link: Link,
        matrix: "Matrix",
        parameters: tuple[str, ...],
        columns: Mapping[str, Array],
        prefix: str = "",
        offsets: Array | None = None,
        offsets_of: "Encoder | float | None" = 0.0,
    ) -> None:
        self.role, self.link, self.parameters, self.prefix = role, link, parameters, prefix
        self.design, self.terms, self.encoder = matrix.columns, matrix.terms, matrix.encoder
        self.columns, self.offsets, self.offsets_of = dict(columns), offsets, offsets_of
        self.rows = self.width = self.design.shape[1]
        self._slots = None

    @cached_property
    @np.errstate(over="ignore", invalid="ignore")
    def products(self) -> Array:
        """X'X."""
        return products_of(self.design)

    @cached_property
    def inverse_root(self) -> Array:
        return inverse_root(self.products)

    def traced(self, point: Array) -> "Predictor":
        return self

    def operand(self, slots: tuple[int, ...]) -> Operand:
        """The linear predictor, in the form that `objective_of` looks for."""
        return Operand(_NO_FORMULA, slots, (self,))

    def with_design(self, design: Array) -> "Predictor":
        other = copy.copy(self)
        other.design, other.rows, other.width = design, design.shape[1], design.shape[1]
        for name in "products", "inverse_root":
            vars(other).pop(name, None)
        return other

    def take(self, rows: Array, point: Any = None) -> "Predictor":
        part = self.with_design(self.design.take(rows, axis=1))
        part.columns = {name: values[rows] for name, values in self.columns.items()}
        part.offsets = None if self.offsets is None else self.offsets[rows]
        return part

    def linear(self, points: Array) -> Array:
        """The linear predictor, of shape (P, rows), for P rows of coefficients."""
        linear = np.einsum("pj,ji->pi", points, self.design)  # a point's bits are its own affair
        return np.asarray(linear if self.offsets is None else linear + self.offsets)

    def __call__(self, points: Array) -> Array:
        return np.asarray(self.link.inverse(self.linear(points)))

    def design_on(self, data: Any, offset: Any = None) -> tuple[Array, Any]:
        """The design matrix and any offsets of new data; with None, of the fitted rows."""
        design = self.design if data is None else self.encoder(data, omit=True)
        offsets: Any = self.offsets if data is None else self.offsets_of
        if offset is not None:
            offsets = to_floats(offset, "offset")
            if offsets.shape not in ((), design.shape[1:]):
                raise ValueError(
                    f"offset has shape {offsets.shape} but must be a number, or one for each of "
                    f"the {design.shape[1]:,} rows"
                )
        elif callable(offsets):
            offsets = offsets(data, omit=True)[0]
        elif offsets is None and data is not None:
            raise ValueError(
                "offset was given for the old rows only; pass offset=... for the new ones, or 0 "
                "to leave it out"
            )
        return design, offsets

    def on_data(self, data: Any, offset: Any) -> "Predictor":
        """The same function of points on the rows of `design_on`."""
        design, offsets = self.design_on(data, offset)
        other = self.with_design(design)
        other.offsets = offsets
        return other
