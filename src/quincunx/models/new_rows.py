"""A family's parameters on rows that were not fitted."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import column, column_names, with_scalars_repeated
from quincunx.data.numbers import to_floats
from quincunx.distributions.family import family_of
from quincunx.models.curve import Curve, read_arguments

Values = Callable[[Array], Array]


class OnRows(NamedTuple):
    """A family model on the rows of some data, with the answers of `on_new_rows`."""

    model: Any
    data: Any
    curves: dict[str, Any]
    known: dict[str, Any]
    size: int

    def __call__(self, points: Array) -> dict[str, Any]:
        """The family's parameters at each point."""
        return dict(self.model._values(points, self.curves, self.known) | self.known)

    def means(self, points: Array) -> Array:
        try:
            means = family_of(self.model.family).mean_of(**self(points))
        except KeyError as error:
            refuse_absent(self.model, error.args[0], self.data, "the mean")
        return np.asarray(means + np.zeros((len(points), self.size)))


def on_new_rows(
    model: Any, point: Array, data: Any, given: Mapping[str, Any]
) -> tuple[dict[str, Values], dict[str, Any], int]:
    """The curves and known parameters that these data allow, and their number of rows.

    Without a number of trials there is one, so that a binomial's mean is its proportion.
    """
    given, domains = dict(given), {p.name: p for p in model.family.parameters}
    offset = given.pop("offset", None) if model.quantity else None
    for name, value in given.items():
        if name not in domains:
            raise TypeError(f"{name} is not a parameter of {model.family.__name__}")
        given[name] = domains[name].check(value)
    curves, known, size = dict(model.curves), dict(model.known), model.response.size
    if data is not None:
        names = column_names(data)
        data, size = with_scalars_repeated(data, {*model.arguments, *model.sources.values()})
        known = {name: value for name, value in known.items() if not np.ndim(value)}
        for name, label in model.sources.items():
            if label in names and name not in given:
                known[name] = values = to_floats(column(data, label, name), f"column {label!r}")
                if (wrong := ~(domains[name].contains(values) | np.isnan(values))).any():
                    raise ValueError(
                        f"{name} (column {label!r}) holds {values[wrong][0]:g} in row "
                        f"{wrong.argmax()} but must be {domains[name].requirement}"
                    )
        curves = {
            name: _curve_on(curve, point[model.uses[name]], data, size)
            for name, curve in curves.items()
            if set(curve.columns) <= set(names) and name not in model.predictors
        }
        if "n" in domains and "n" not in curves:
            known.setdefault("n", 1.0)
    for name, value in given.items():
        if size > 1 and np.shape(value) not in ((), (1,), (size,)):
            raise ValueError(
                f"{name} has shape {np.shape(value)} but must be a number, or one for each of the "
                f"{size:,} rows"
            )
    for name, predictor in model.predictors.items():
        if name == model.quantity:
            curves[name] = predictor.on_data(data, offset)
        elif data is not None and set(predictor.columns) <= set(names):
            curves[name] = predictor.on_data(data, None)
    return curves, known | given, size


def _curve_on(curve: Curve, point: Array, data: Any, size: int) -> Values:
    rows = read_arguments(data, curve.columns, curve.role, omit=True)
    new = curve.on({label: rows.columns[label].decoded() for label in curve.columns}, size)
    new = new.traced(point) if new.compiled else new
    if not curve.extends_to(new, point):
        raise ValueError(
            f"{curve.role} at one row depends on the others, as x - x.mean() does, so it would be "
            "another curve on new rows; put a number in place of the mean, or compute that "
            "part first, as a column of data"
        )
    return lambda points: np.where(rows.is_complete if rows.columns else True, new(points), np.nan)


def refuse_absent(model: Any, name: str, data: Any, what: str) -> NoReturn:
    """Say what the data lack, for a parameter that ``what`` depends on."""
    wanted = model.curves[name].columns if name in model.curves else [model.sources.get(name)]
    for label in filter(None, wanted):
        column(data, label, name)
    raise ValueError(
        f"{what} depends on {name}, which was given for the old rows only; pass {name}=... for "
        "the new ones"
    ) from None
