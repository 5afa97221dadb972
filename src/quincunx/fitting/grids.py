"""The log-likelihood at given points, and on grids."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import first_position, has_nan, to_floats
from quincunx.kernels.likelihood.cells import walk_axis
from quincunx.models.model import Model
from quincunx.models.parameters import by_parameter, require_values
from quincunx.results.base import read_only
from quincunx.runner import Runner, Task, require_memory

_MOST_INNER_CELLS = 2**12
_WORTH_TRACING = 16  # points; fewer are quicker by real calls


@np.errstate(all="ignore")
def _traced(model: Model, point: Array) -> Model:
    return model.traced(point)


def _read_values(model: Model, values: Mapping[str, Any], argument: str) -> dict[int, Array]:
    arrays = {}
    for index, value in by_parameter(model, values, argument).items():
        arrays[index] = array = to_floats(value, name := model.names[index])
        if has_nan(array):
            where = first_position(np.isnan(array))
            raise ValueError(f"{name} is missing (NaN) at {where}; give a number")
    if len(arrays) < len(model.names):
        absent = np.array([index not in arrays for index in range(len(model.names))])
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
    size = math.prod(shape)
    require_memory(8 * size * (1 + len(arrays)), f"{size:,} points", "ask for fewer")
    points = np.empty((len(arrays), *shape))
    for index, array in arrays.items():
        points[index] = array
    table = points.reshape(len(arrays), size).T
    model = _traced(model, table[size // 2]) if size >= _WORTH_TRACING else model
    compute = partial(_at_points, model, table)
    logliks = compute(0, size) if size < 2 else Runner().collect(Task(compute, model.cost), size)
    return logliks.reshape(shape)[()]


def _cells(base: Array, axes: dict[int, Array], start: int, stop: int) -> Array:
    """The points of a range of cells, the last axis changing fastest."""
    points = np.empty((base.size, stop - start))
    run = 1
    if len(axes) < base.size:
        points[:] = base[:, None]
    for index, axis in reversed(axes.items()):
        walk_axis(axis, run, start, points, index)
        run *= axis.size
    return points.T


@np.errstate(all="ignore")
def _at_cells(
    model: Model,
    base: Array,
    outer: dict[int, Array],
    inner: dict[int, Array],
    start: int,
    stop: int,
) -> Array:
    points = _cells(base, outer, start, stop)
    if not inner:
        return model.loglik(points)[None]
    others = _cells(base, inner, 0, math.prod(axis.size for axis in inner.values()))
    return model.crossed(points, others, np.isin(np.arange(base.size), list(inner))).T


def _inner_and_outer(model: Model, axes: dict[int, Array]) -> tuple[dict[int, Array], ...]:
    """A function is evaluated once for all the values of the parameters that it does not take."""
    inner: dict[int, Array] = {}
    depth, is_cheap = 1, model.cheap_axes().tolist()
    for index, axis in axes.items():
        if is_cheap[index] and (not inner or depth * axis.size <= _MOST_INNER_CELLS):
            inner[index], depth = axis, depth * axis.size
    if not inner or (len(inner) == len(axes) and depth > _MOST_INNER_CELLS):
        return {}, axes
    return inner, {index: axis for index, axis in axes.items() if index not in inner}


def evaluate_grid(
    model: Model, values: Mapping[str, Any], runner: Runner
) -> tuple[dict[str, Array], dict[str, float], Array]:
    """The axes, the parameters that are held, and the log-likelihood in every cell."""
    arrays, axes, named, held, cells = _read_values(model, values, "grid"), {}, {}, {}, 1
    base = np.empty(len(arrays))
    for index, array in arrays.items():
        if array.ndim > 1 or not array.size:
            raise ValueError(
                f"{model.names[index]} has shape {array.shape} but must be a number or a row "
                "of values; the grid forms the combinations itself"
            )
        base[index], cells = array.item(0), cells * array.size
        if array.ndim:
            axes[index], named[model.names[index]] = array, read_only(array)
        else:
            held[model.names[index]] = array.item()
    if not axes:
        raise ValueError("grid needs an array of values for some parameter; or use .loglik")
    require_memory(
        16 * cells,
        lambda: f"a grid of {' x '.join(f'{a.size:,}' for a in axes.values())} = {cells:,} cells",
        "use fewer values or axes, or .fit and .sample_posterior",
    )
    inner: dict[int, Array] = {}
    outer, depth = axes, 1
    if model.functions():
        if cells >= _WORTH_TRACING:
            middle = [arrays[i].item(arrays[i].size // 2) for i in range(base.size)]
            model = _traced(model, np.array(middle))
        inner, outer = _inner_and_outer(model, axes)
        depth = math.prod(map(len, inner.values()))
    compute = partial(_at_cells, model, base, outer, inner)
    task = Task(compute, model.cost * depth, 8 * (depth + base.size) + 16)
    nested = inner | outer if inner else axes
    loglik = runner.collect(task, cells // depth).reshape(*map(len, nested.values()))
    if inner:
        loglik = loglik.transpose([*map([*nested].index, axes)])
    return named, held, read_only(loglik)
