"""Formulaic's columns for a formula's terms, once they are known to fit in memory."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.utils.stateful_transforms import stateful_eval

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.data.numbers import to_floats
from quincunx.runner import require_memory

_BYTES_PER_ENTRY = 48  # formulaic's copies of the design matrix, and then the fit's


def require_room(rows: int, widths: Mapping[str, int]) -> None:
    """Refuse a design matrix that would not fit in memory, given each term's number of columns."""
    count, widest = sum(widths.values()), max(widths, key=widths.__getitem__, default="")
    require_memory(
        _BYTES_PER_ENTRY * rows * count,
        f"a design matrix of {rows:,} rows by {count:,} columns, "
        f"{widths.get(widest, 0):,} of them for {widest!r},",
        "merge levels, drop that term, or use fewer rows",
    )


def refuse_levels(factor: str, new: list[Any]) -> NoReturn:
    raise ValueError(
        f"{factor!r} has levels in data that the model has no coefficient for: {shown(new)}"
    )


class _TooLargeError(ValueError):
    """Not a fault of the formula's, so it is passed on as it is."""


class _Materializer(PandasMaterializer):
    """Counts the columns once the variables are evaluated, and before any is encoded."""

    @PandasMaterializer.override
    def _build_model_matrix(self, spec: Any, drop_rows: Sequence[int]) -> Any:
        widths = {
            str(term): sum(math.prod(self._width(f, spec) for f in part.factors) for part in parts)
            for term, parts in self._get_scoped_terms(spec.formula)
        }
        try:
            require_room(self.nrows, widths)
        except ValueError as error:
            raise _TooLargeError(error) from None
        return super()._build_model_matrix(spec, drop_rows)

    @staticmethod
    def _width(scoped: Any, spec: Any) -> int:
        factor = scoped.factor
        values = factor.values.__wrapped__
        if factor.metadata.kind.value != "categorical":
            return len(values) if isinstance(values, dict) else math.prod(np.shape(values)[1:])
        fitted = spec.encoder_state.get(factor.expr, (None, {}))[1].get("categories")
        return int(pd.Series(values).nunique() if fitted is None else len(fitted)) - scoped.reduced


def require_known_levels(spec: Any, frame: Any, borrowed: Any) -> None:
    """Refuse levels that have no column. Formulaic only warns, and takes them for the baseline."""
    names = PandasMaterializer(frame, context=borrowed).layered_context
    for factor, contrasts in spec.factor_contrasts.items():
        if factor.eval_method.value == "lookup":
            values = frame[factor.expr]
        else:
            values = stateful_eval(factor.expr, names, None, spec.transform_state, spec)
        found = pd.Series(getattr(values, "__wrapped__", values)).unique()
        if new := list(set(found).difference(contrasts.levels)):
            refuse_levels(factor.expr, new)


def materialise(spec: Any, frame: Any, borrowed: Any) -> Any:
    """Formulaic's matrices for a formula, or for the specification of an earlier fit."""
    try:
        with np.errstate(all="ignore"):
            if hasattr(spec, "factor_contrasts"):
                require_known_levels(spec, frame, borrowed)
            return _Materializer(frame, context=borrowed).get_model_matrix(
                spec, output="numpy", na_action="ignore"
            )
    except _TooLargeError as error:
        raise ValueError(str(error)) from None
    except (FormulaicError, TypeError, ValueError) as error:
        raise ValueError(f"the formula cannot be evaluated: {error}") from error


def as_columns(matrix: Any) -> Array:
    return to_floats(np.asarray(matrix).T, "the formula's columns")


def absorbing_terms(spec: Any) -> frozenset[str]:
    """See `Terms.absorbing`."""
    return frozenset(
        str(coded.term)
        for coded in spec.structure
        for part in coded.scoped_terms
        for scoped in part.factors
        if len(coded.scoped_terms) > 1
        or (not scoped.reduced and scoped.factor.factor in spec.factor_contrasts)
    )
