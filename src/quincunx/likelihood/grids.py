"""The log-likelihood at given points, and on grids."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.inputs.numbers import first_position, to_floats
from quincunx.likelihood.models.model import Model
from quincunx.likelihood.options import by_parameter, index_of, require_values
from quincunx.likelihood.posteriors import GridPosterior
from quincunx.likelihood.profiles import ProfileCurve
from quincunx.plots import curves
from quincunx.plots.canvas import Axes, one_or_two
from quincunx.results import Result, read_only
from quincunx.runner import Runner, Task, require_memory

if TYPE_CHECKING:
    import pandas as pd

_MOST_INNER_CELLS = 2**12


def _read_values(model: Model, values: Mapping[str, Any], argument: str) -> dict[int, Array]:
    arrays = {}
    for index, value in by_parameter(model, values, argument).items():
        name = model.names[index]
        arrays[index] = to_floats(value, name)
        if (missing := np.isnan(arrays[index])).any():
            raise ValueError(f"{name} is missing (NaN) at {first_position(missing)}; give a number")
    absent = np.array([index not in arrays for index in range(len(model.names))], bool)
    require_values(model, absent, f"{argument} needs each as a keyword")
    return arrays


@np.errstate(all="ignore")
def _at_points(model: Model, points: Array, start: int, stop: int) -> Array:
    return model.loglik(points[start:stop])


def evaluate_points(model: Model, values: Mapping[str, Any]) -> Any:
    arrays = _read_values(model, values, "loglik")
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{model.names[i]} {array.shape}" for i, array in arrays.items())
        raise ValueError(
            f"the shapes do not broadcast ({shapes}); for all combinations use .grid"
        ) from None
    count = math.prod(shape)
    require_memory(8 * count * (1 + len(arrays)), f"{count:,} points", "ask for fewer")
    points = np.empty((len(arrays), *shape))
    for index, array in arrays.items():
        points[index] = array
    compute = partial(_at_points, model, points.reshape(len(arrays), count).T)
    logliks = compute(0, count) if count < 2 else Runner().collect(Task(compute, model.cost), count)
    return logliks.reshape(shape)[()]


def _cells(base: Array, axes: Mapping[int, Array], start: int, stop: int) -> Array:
    """The points of a range of cells, the last axis changing fastest."""
    points = np.empty((base.size, stop - start))
    points[:] = base[:, None]
    run = 1
    for index, axis in list(axes.items())[::-1]:
        first, last = start // run, (stop - 1) // run + 1
        values = axis[first % axis.size :][: last - first]
        if values.size < last - first:
            values = np.resize(np.roll(axis, -first), last - first)
        if run > 1:
            edges: Array = (np.arange(first, last + 1) * run).clip(start, stop)
            values = np.repeat(values, edges[1:] - edges[:-1])
        points[index], run = values, run * axis.size
    return points.T


@np.errstate(all="ignore")
def _at_cells(
    model: Model,
    base: Array,
    outer: Mapping[int, Array],
    inner: Mapping[int, Array],
    start: int,
    stop: int,
) -> Array:
    points = _cells(base, outer, start, stop)
    if not inner:
        return model.loglik(points)[None]
    others = _cells(base, inner, 0, math.prod(axis.size for axis in inner.values()))
    return model.crossed(points, others, np.isin(np.arange(base.size), list(inner))).T


@dataclass(frozen=True, eq=False, repr=False)
class Grid(Result):
    """The log-likelihood on a grid.

    Attributes
    ----------
    axes : each axis's parameter and values, in order.
    held : the parameters that were given one number.
    loglik : an array with one axis for each of ``axes``.
    """

    axes: Mapping[str, Array]
    held: Mapping[str, float]
    loglik: Array
    _model: Model

    @classmethod
    def of(cls, model: Model, values: Mapping[str, Any], runner: Runner) -> "Grid":
        arrays = _read_values(model, values, "grid")
        for index, array in arrays.items():
            if array.ndim > 1 or not array.size:
                raise ValueError(
                    f"{model.names[index]} has shape {array.shape} but must be a number or a row "
                    "of values; the grid forms the combinations itself"
                )
        axes = {index: array for index, array in arrays.items() if array.ndim}
        if not axes:
            raise ValueError("grid needs an array of values for some parameter; or use .loglik")
        base = np.array([arrays[index].flat[0] for index in range(len(arrays))])
        cells = math.prod(axis.size for axis in axes.values())
        sizes = " x ".join(f"{axis.size:,}" for axis in axes.values())
        way_out = "use fewer values or axes, or .fit and .sample_posterior"
        require_memory(16 * cells, f"a grid of {sizes} = {cells:,} cells", way_out)

        # A function is evaluated once for all the values of the parameters that it does not take.
        inner: dict[int, Array] = {}
        depth = 1
        for index, axis in axes.items():
            if model.cheap_axes()[index] and (not inner or depth * axis.size <= _MOST_INNER_CELLS):
                inner[index], depth = axis, depth * axis.size
        if len(inner) == len(axes) and depth > _MOST_INNER_CELLS:
            inner, depth = {}, 1
        outer = {index: axis for index, axis in axes.items() if index not in inner}
        compute = partial(_at_cells, model, base, outer, inner)
        task = Task(compute, model.cost * depth, 8 * (depth + base.size) + 16)
        order = [*inner, *outer]
        loglik = runner.collect(task, cells // depth).reshape([axes[index].size for index in order])
        return cls(
            {model.names[index]: read_only(axis) for index, axis in axes.items()},
            {model.names[index]: float(base[index]) for index in arrays if index not in axes},
            read_only(loglik.transpose([order.index(index) for index in axes])),
            model,
        )

    @cached_property
    def _top(self) -> tuple[Any, ...]:
        cell = np.unravel_index(self.loglik.argmax(), self.loglik.shape)
        if self.loglik[cell] == -np.inf:
            raise ValueError(
                "the data are impossible at every point of this grid; move or widen it"
            )
        return cell

    @property
    def best(self) -> dict[str, float]:
        """The grid's highest point, with the parameters that were held."""
        return {n: float(axis[i]) for (n, axis), i in zip(self.axes.items(), self._top)} | dict(
            self.held
        )

    @property
    def support(self) -> Array:
        """The likelihood, scaled to a maximum of 1."""
        return np.exp(self.loglik - self.loglik[self._top])

    def profile(self, name: str) -> ProfileCurve:
        """The highest log-likelihood at each value of one axis."""
        axis = index_of(tuple(self.axes), name, "name")
        highest = self.loglik.max(axis=tuple(i for i in range(self.loglik.ndim) if i != axis))
        return ProfileCurve(
            name, self.axes[name], read_only(highest), float(self.loglik[self._top])
        )

    def posterior(self, priors: Mapping[str, Any] | None = None) -> GridPosterior:
        """The posterior on this grid, whose axes need not be evenly spaced.

        ``priors`` has for each axis a distribution (ours, or SciPy's), a function that gives the
        density, or the density at each of the axis's values. An axis that is left out is flat.
        """
        return GridPosterior.of(self._model, self.axes, self.loglik, priors)

    def summary(self) -> "pd.DataFrame":
        """A row for each cell: its parameters, ``loglik`` and ``support``."""
        import pandas as pd

        cells = self.loglik.size
        require_memory(24 * cells * (2 + len(self.axes)), f"{cells:,} rows", "use .profile")
        mesh = np.meshgrid(*self.axes.values(), indexing="ij")
        columns = dict(zip(self.axes, mesh)) | {"loglik": self.loglik, "support": self.support}
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()})

    def plot(self, ax: Axes | None = None, *, parameters: Any = None) -> Axes:
        """A curve for one parameter, or likelihood-ratio contours for two.

        By default these are the first two axes. Any others are maximised over.
        """
        names = list(self.axes)
        chosen = one_or_two(parameters, names)
        if len(chosen) == 1:
            return self.profile(names[chosen[0]]).plot(ax)
        others = tuple(range(2, len(names)))
        falls = np.moveaxis(self.loglik, chosen, (0, 1)).max(axis=others) - self.loglik[self._top]
        across, up = (names[axis] for axis in chosen)
        cuts = np.log1p(-np.array(curves.LEVELS))  # half of chi-square with 2 degrees of freedom
        return curves.contours(
            ax, self.axes[across], self.axes[up], falls, cuts, (across, up), "region"
        )

    def __repr__(self) -> str:
        sizes = " x ".join(f"{axis.size:,} {name}" for name, axis in self.axes.items())
        head = f"Log-likelihood grid ({sizes}): {self._model.title}"
        if self.loglik.max() == -np.inf:
            return f"{head}\n  the data are impossible at every point"
        best = ", ".join(f"{name} = {value:.6g}" for name, value in self.best.items())
        return f"{head}\n  highest {self.loglik[self._top]:.8g} at {best}"
