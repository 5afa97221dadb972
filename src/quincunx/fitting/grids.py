"""The log-likelihood at given points, and on grids."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.numbers import first_position, to_floats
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
        name = model.names[index]
        arrays[index] = to_floats(value, name)
        if count(missing := np.isnan(arrays[index])):
            raise ValueError(f"{name} is missing (NaN) at {first_position(missing)}; give a number")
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


def evaluate_grid(
    model: Model, values: Mapping[str, Any], runner: Runner
) -> tuple[dict[str, Array], dict[str, float], Array]:
    """The axes, the parameters that are held, and the log-likelihood in every cell."""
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

    if cells >= _WORTH_TRACING:
        model = _traced(
            model, np.array([arrays[i].flat[arrays[i].size // 2] for i in range(base.size)])
        )
    # A function is evaluated once for all the values of the parameters that it does not take.
    inner: dict[int, Array] = {}
    depth, is_cheap = 1, model.cheap_axes()
    for index, axis in axes.items():
        if is_cheap[index] and (not inner or depth * axis.size <= _MOST_INNER_CELLS):
            inner[index], depth = axis, depth * axis.size
    if len(inner) == len(axes) and depth > _MOST_INNER_CELLS:
        inner, depth = {}, 1
    outer = {index: axis for index, axis in axes.items() if index not in inner}
    compute = partial(_at_cells, model, base, outer, inner)
    task = Task(compute, model.cost * depth, 8 * (depth + base.size) + 16)
    order = [*inner, *outer]
    loglik = runner.collect(task, cells // depth).reshape([axes[index].size for index in order])
    return (
        {model.names[index]: read_only(axis) for index, axis in axes.items()},
        {model.names[index]: float(base[index]) for index in arrays if index not in axes},
        read_only(loglik.transpose([order.index(index) for index in axes])),
    )
