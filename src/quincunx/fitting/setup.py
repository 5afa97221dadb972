"""What a fit is asked for: a model with its start, its bounds and its fixed parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.caching import cached_property
from quincunx.data.options import as_real, listed
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.tops import Peak
from quincunx.models.model import Model, Resamples, Spurious
from quincunx.models.objective import Objective
from quincunx.models.parameters import by_parameter, numbers_by_parameter, require_values


@dataclass
class Setup:
    """A model with its start (NaN where that is left to the data), its bounds and what is free.

    ``noise`` is how far the log-likelihood wanders beyond rounding, if that has been measured.
    """

    model: Model
    start: Array
    free: Array
    low: Array
    high: Array
    noise: float = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "solver"}

    @classmethod
    def read(cls, model: Model, start: Any, bounds: Any, fixed: Any) -> "Setup":
        point, free = numbers_by_parameter(model, start, "start"), [True] * len(model.names)
        if fixed is not None:
            for index, value in enumerate(numbers_by_parameter(model, fixed, "fixed")):
                if value == value:
                    point[index], free[index] = value, False
        setup = cls(model, np.array(point), np.array(free, bool), model.low, model.high)
        if math.isnan(sum(point)) and count(absent := np.isnan(point) > model.own):
            require_values(model, absent, "each needs one in start={...}")
        if count(model.whole) and count(whole := setup.free & model.whole):
            raise ValueError(
                f"{listed(np.array(model.names)[whole].tolist())} must be whole, and so cannot be "
                "fitted by an optimiser; use .grid over the possible values"
            )
        if bounds is not None:
            setup.low, setup.high = _narrowed(model, bounds)
        for name, x, low, high in zip(model.names, point, setup.low.tolist(), setup.high.tolist()):
            if x < low or x > high:
                raise ValueError(
                    f"{'start' if free[model.names.index(name)] else 'fixed'}[{name!r}] is {x:g} "
                    f"but must lie between {low:g} and {high:g}"
                )
        return setup

    def traced(self) -> "Setup":
        """The same, ready to solve. The user's own mistakes reach them here."""
        model = self.model.traced(self.start)
        return (
            self
            if model is self.model
            else Setup(model, self.start, self.free, self.low, self.high)
        )

    def repeated(self) -> "Setup":
        """The same on rows that are repeated in place of counts, for work that goes row by row."""
        model = self.model.repeated()
        return self if model is self.model else replace(self, model=model)

    @cached_property
    def solver(self) -> Solver:
        return self.solver_for(self.model.objective, partial(self.model.objective_on, None))

    def solver_on(self, resamples: Resamples) -> Solver:
        with_barrier = partial(self.model.objective_on, resamples)
        return self.solver_for(with_barrier(), with_barrier)

    def solver_for(self, objective: Objective, with_barrier: Any = None) -> Solver:
        model = self.model
        objective = objective.with_noise(self.noise) if self.noise else objective
        with_barrier = with_barrier if model.is_proper else None
        return Solver(objective, self.low, self.high, model.kinds, with_barrier, model)

    @property
    def spurious(self) -> Spurious | None:
        return self.model.spurious(self.free, self.high)

    @property
    def plain_start(self) -> Array:
        """The start, with a value of no merit wherever it leaves one to the data."""
        return self.inside(np.array([x if x == x else 1.0 for x in self.start.tolist()]))

    def inside(self, points: Array) -> Array:
        """The points, with free parameters on or beyond a bound brought a little way in."""
        low, high = self.low, self.high
        if not count(outside := self.free & ((points <= low) | (points >= high))):
            return points
        edge = np.where(points <= low, low, high)
        margin = np.fmin(high - low, np.where(edge == 0, 1, np.abs(edge))) / 20
        return np.where(
            outside & np.isfinite(edge),
            np.where(points <= low, low + margin, high - margin),
            points,
        )

    def distinct(self, peaks: Sequence[Peak]) -> list[Peak]:
        """The peaks, less those that are an earlier one relabelled, as by a change of sign."""
        if len(peaks) == 1:
            return list(peaks)
        with np.errstate(all="ignore"):
            terms = [self.model.terms(peak.point) for peak in peaks]
            return [
                peak
                for i, peak in enumerate(peaks)
                if not any(np.allclose(terms[i], earlier, 1e-6, 1e-3) for earlier in terms[:i])
            ]

    def shown(self, point: Array) -> str:
        """A point as the user would write it for ``start``."""
        return str({name: float(f"{value:.10g}") for name, value in zip(self.model.names, point)})


def _narrowed(model: Model, bounds: Any) -> tuple[Array, Array]:
    """A model's own bounds, within the user's."""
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
    return low, high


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
