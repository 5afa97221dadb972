"""Reading the options that name a model's parameters."""

import math
from typing import Any

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.data.options import as_real, listed, suggestion
from quincunx.models.model import Model


def index_of(names: tuple[str, ...], name: Any, argument: str) -> int:
    if name not in names:
        raise ValueError(
            f"{argument} names {name!r}, which is not among the parameters "
            f"({', '.join(names) or 'there are none'}){suggestion(name, names)}"
        )
    return names.index(name)


def by_parameter(model: Model, option: Any, argument: str) -> dict[int, Any]:
    """The entries of a dict or a Series of parameters, under the parameters' positions."""
    if option is None:
        return {}
    if not hasattr(option, "items"):
        raise TypeError(
            f"{argument} is {option!r} but must be a dict whose keys are parameters: "
            + ", ".join(model.names)
        )
    entries = {}
    for name, value in option.items():
        if name in model.arguments and name not in model.names and not model.predictors:
            raise ValueError(
                f"{name!r} is in {argument} and is also a column of data, which the function is "
                "given in its place; rename the parameter or the column"
            )
        entries[index_of(model.names, name, argument)] = value
    return entries


def numbers_by_parameter(model: Model, option: Any, argument: str) -> list[float]:
    """A point from such a dict, with NaN for the parameters that it leaves out."""
    point = [math.nan] * len(model.names)
    for index, value in by_parameter(model, option, argument).items():
        if type(value) in (int, float) and math.isfinite(value):
            point[index] = float(value)
            continue
        point[index] = number = as_real(value, name := f"{argument}[{model.names[index]!r}]")
        if not (math.isfinite(number) or (number == math.inf and model.has_limit[index])):
            raise ValueError(f"{name} is {value} but must be finite")
    return point


def require_values(model: Model, absent: Array, way_out: str) -> None:
    """Refuse to go on without some parameters, any of which may be a misspelt column."""
    names = [name for name, missing in zip(model.names, absent) if missing]
    if names:
        columns = [name for name in model.available if name not in model.arguments]
        hints = [suggestion(n, columns) for n, own in zip(names, model.own[absent]) if not own]
        has = f"; it has {shown(model.available, 12)}" * bool(hints and columns)
        raise ValueError(
            f"no value was given for {listed(names)}; {way_out}. A function's arguments are "
            f"parameters unless they are columns of data{next(filter(None, hints), has)}"
        )
