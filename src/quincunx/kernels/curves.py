"""Users' compiled functions over rows and points, and Gauss-Newton steps for many data sets."""

import functools
from typing import Any

import numba
import numpy as np
from numba import types

from quincunx.arrays import Array
from quincunx.kernels import simd
from quincunx.kernels.compile import JIT_ENABLED, Compiled, kernel, routine


def _picker(slots: tuple[int, ...]) -> Compiled:
    """``pick(columns, row, point)``: slot j is column j, and slot ~j is entry j of the point."""

    def twin(columns: Array, row: int, point: Array) -> tuple[Any, ...]:
        return tuple(columns[slot, row] if slot >= 0 else point[~slot] for slot in slots)

    @simd.with_twin(twin)
    def pick(typer: Any, columns: Any, row: Any, point: Any) -> Any:
        result = types.UniTuple(types.float64, len(slots))

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            table = context.make_array(columns)(context, builder, values[0])
            entries = context.make_array(point)(context, builder, values[2]).data
            rows, number = builder.extract_value(table.shape, 1), values[1].type
            places = [
                builder.gep(table.data, [builder.add(builder.mul(rows, number(slot)), values[1])])
                if slot >= 0
                else builder.gep(entries, [number(~slot)])
                for slot in slots
            ]
            return context.make_tuple(builder, result, [builder.load(place) for place in places])

        return result(columns, types.intp, point), lower

    return pick


@functools.lru_cache(maxsize=64)
def curve_worker(function: Compiled, slots: tuple[int, ...]) -> Compiled:
    """A worker that writes a function of numbers, at each point and row, to ``out[point, row]``.

    The function is compiled again with NumPy's rules for division by zero: Python's would raise
    at a pole, and the test for it would keep the loop from being vectorised.
    """
    if JIT_ENABLED:
        options = {name: function.targetoptions.get(name) for name in ("fastmath", "boundscheck")}
        options = {name: value for name, value in options.items() if value is not None}
        function = numba.njit(
            function.py_func,
            error_model="numpy",
            forceinline=True,
            locals=function.locals,
            **options,
        )
    pick = _picker(slots)

    def worker(start: int, stop: int, columns: Array, points: Array, out: Array) -> None:
        for index in range(start, stop):
            point, values = points[index], out[index]
            for row in range(values.size):
                values[row] = function(*pick(columns, row, point))

    return numba.njit(worker, nogil=True, error_model="numpy")


@routine
def _dot(table: Array, first: int, second: int) -> float:
    width = table.shape[1]
    sums = simd.splat(0.0, 16)
    for i in range(0, width, 16):
        left, right = (
            simd.load(table, first * width + i, 16),
            simd.load(table, second * width + i, 16),
        )
        sums = simd.multiply_add(left, right, sums)
    return simd.total(sums)


@kernel
def gauss_newton(
    start: int, stop: int, curves: Array, sets: Array, targets: Array, weights: Array, out: Array
) -> None:
    """One step for each problem, from its curve and the curve after a nudge in each direction.

    ``out[problem]`` gets the step in nudges, the sum of squares, and how much of it the step would
    remove (NaN if the directions are dependent). Targets and weights, which multiply the
    residuals, have a row for each data set or one for all.
    """
    size, rows = curves.shape[1] - 1, curves.shape[2]
    table, gram = np.zeros((size + 1, (rows + 15) // 16 * 16)), np.empty((size + 1, size + 1))
    for problem in range(start, stop):
        target = targets[sets[problem] % len(targets)]
        weight = weights[sets[problem] % len(weights)]
        centre = curves[problem, 0]
        for j in range(size + 1):
            other, change = curves[problem, j + 1] if j < size else target, table[j]
            for i in range(rows):
                change[i] = (other[i] - centre[i]) * weight[i]
            for k in range(j + 1):
                gram[k, j] = _dot(table, k, j)
        out[problem, size], removed = gram[size, size], 0.0
        for j in range(size):
            pivot = gram[j, j] if gram[j, j] > 1e-6 * _dot(table, j, j) else np.nan
            removed += gram[j, size] * gram[j, size] / pivot
            for k in range(j + 1, size):
                for i in range(k, size + 1):
                    gram[k, i] -= gram[j, k] / pivot * gram[j, i]
        for j in range(size - 1, -1, -1):
            step = gram[j, size]
            for k in range(j + 1, size):
                step -= gram[j, k] * out[problem, k]
            out[problem, j] = step / gram[j, j]
        out[problem, size + 1] = removed
