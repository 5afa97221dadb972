"""Checks on the options that name parameters: start, bounds, fixed and the like."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.inputs.options import as_real, suggestion
from quincunx.likelihood.models.model import Model
from quincunx.likelihood.search.maximum import Search
from quincunx.likelihood.search.surface import Surface
from quincunx.likelihood.search.verdict import listed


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
    for name, _ in option.items():
        if name in model.arguments and name not in model.names:
            raise ValueError(
                f"{name!r} is in {argument} and is also a column of data, which the function is "
                "given in its place; rename the parameter or the column"
            )
    return {index_of(model.names, name, argument): value for name, value in option.items()}


def numbers_by_parameter(model: Model, option: Any, argument: str) -> Array:
    """A point from such a dict, with NaN for the parameters that it leaves out."""
    point = np.full(len(model.names), np.nan)
    for index, value in by_parameter(model, option, argument).items():
        name = f"{argument}[{model.names[index]!r}]"
        point[index] = as_real(value, name)
        if not (np.isfinite(point[index]) or (value == np.inf and model.has_limit[index])):
            raise ValueError(f"{name} is {value} but must be finite")
    return point


def require_values(model: Model, absent: Array, way_out: str) -> None:
    """Refuse to go on without some parameters, any of which may be a misspelt column."""
    names = [name for name, missing in zip(model.names, absent) if missing]
    if names:
        columns = [name for name in model.available if name not in model.arguments]
        hints = [suggestion(n, columns) for n, own in zip(names, model.own[absent]) if not own]
        raise ValueError(
            f"no value was given for {listed(names)}; {way_out}. A function's arguments are "
            f"parameters unless they are columns of data{next(filter(None, hints), '')}"
        )


@dataclass(frozen=True)
class Setup:
    """A model with its start (NaN where that is left to the data), its bounds and what is free."""

    model: Model
    start: Array
    free: Array
    low: Array
    high: Array

    @classmethod
    def read(cls, model: Model, start: Any, bounds: Any, fixed: Any) -> "Setup":
        point = numbers_by_parameter(model, start, "start")
        held = numbers_by_parameter(model, fixed, "fixed")
        free = np.isnan(held)
        point = np.where(free, point, held)
        require_values(model, np.isnan(point) & ~model.own, "each needs one in start={...}")
        if (free & model.whole).any():
            raise ValueError(
                f"{listed(np.array(model.names)[free & model.whole].tolist())} must be whole, and "
                "so cannot be fitted by an optimiser; use .grid over the possible values"
            )
        low, high = model.low.copy(), model.high.copy()
        for index, pair in by_parameter(model, bounds, "bounds").items():
            ends = _read_bounds(pair, f"bounds[{model.names[index]!r}]")
            low[index], high[index] = max(low[index], ends[0]), min(high[index], ends[1])
            if not low[index] < high[index]:
                raise ValueError(
                    f"bounds[{model.names[index]!r}] is {pair!r}, which leaves no room between "
                    f"{model.low[index]:g} and {model.high[index]:g}; give (low, high) with low "
                    "below high, or hold the parameter with fixed="
                )
        for index in np.flatnonzero((point < low) | (point > high)).tolist():
            raise ValueError(
                f"{'start' if free[index] else 'fixed'}[{model.names[index]!r}] is "
                f"{point[index]:g} but must lie between {low[index]:g} and {high[index]:g}"
            )
        return cls(model, point, free, low, high)

    @property
    def surface(self) -> Surface:
        return self.model.surface(self.low, self.high)

    def search(self) -> Search:
        return Search(self.model, self.start, self.free, self.low, self.high)

    def try_start(self) -> None:
        """Call the user's functions unguarded, once, so that their own mistakes reach them."""
        with np.errstate(all="ignore"):
            self.model.loglik(self.model.complete(self.start)[None])

    def shown(self, point: Array) -> str:
        """A point as the user would write it for ``start``."""
        return str({name: float(f"{value:.10g}") for name, value in zip(self.model.names, point)})


def _read_bounds(pair: Any, name: str) -> tuple[float, float]:
    if isinstance(pair, str) or np.ndim(pair) != 1 or len(pair) != 2:
        raise TypeError(
            f"{name} is {pair!r} but must be a pair (low, high), with None for no limit"
        )
    low, high = (
        default if end is None else as_real(end, name)
        for end, default in zip(pair, (-np.inf, np.inf))
    )
    if np.isnan([low, high]).any():
        raise ValueError(f"{name} is {pair!r}; write None where there is no limit")
    return low, high
