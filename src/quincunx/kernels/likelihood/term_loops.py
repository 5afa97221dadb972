"""The loops that apply one term of a log density to columns of numbers.

Each is ``loop(registers, places, size)``. ``places`` says where in ``registers`` the columns start:
one for each argument, then the value, then (for a derivative loop) each first derivative, then the
upper triangle of second derivatives row by row. ``size`` is rounded up to whole vectors.
"""

from numba import types

from quincunx.arrays import Array
from quincunx.jit.compile import Compiled, inline
from quincunx.jit.simd import splat, store
from quincunx.jit.tuples import load_each, read, store_each
from quincunx.kernels.buffers import FLOATS, WIDTH, kernel_named_after

ARGUMENT_TYPES = (FLOATS, types.int64[::1], types.intp)


@inline
def _fill_lanes(registers: Array, places: Array, first: int, count: int) -> None:
    """A value that all rows share is computed once, and is then read as a whole vector."""
    for j in range(first, first + count):
        store(registers, places[j], splat(registers[places[j]], WIDTH))


def value_loop(formula: Compiled, count: int, lanes: int) -> Compiled:
    """The loop for a formula of ``count`` arguments."""
    is_scalar = lanes == 1  # a constant, so that other loops compile no more for it

    def loop(registers: Array, places: Array, size: int) -> None:
        arguments, value = read(places, 0, 1, count, 1), read(places, count, 1, 1, 1)
        for i in range(0, size, lanes):
            values = load_each(registers, arguments, i, lanes)
            store_each(registers, value, i, lanes, (formula(*values),))
        if is_scalar and size == 1:
            _fill_lanes(registers, places, count, 1)

    return kernel_named_after(formula, loop)


def derivative_loop(
    formula: Compiled, derivatives: Compiled, count: int, n_wrt: int, lanes: int
) -> Compiled:
    """The value is the formula's own, and the compiler shares what the two have in common."""
    n_derivatives, is_scalar = n_wrt + n_wrt * (n_wrt + 1) // 2, lanes == 1

    def loop(registers: Array, places: Array, size: int) -> None:
        arguments, value = read(places, 0, 1, count, 1), read(places, count, 1, 1, 1)
        results = read(places, count + 1, 1, n_derivatives, 1)
        for i in range(0, size, lanes):
            values = load_each(registers, arguments, i, lanes)
            store_each(registers, value, i, lanes, (formula(*values),))
            store_each(registers, results, i, lanes, derivatives(*values))
        if is_scalar and size == 1:
            _fill_lanes(registers, places, count, 1 + n_derivatives)

    return kernel_named_after(derivatives, loop)


def joint_loop(function: Compiled, count: int, n_results: int) -> Compiled:
    """For a function of numbers that gives a value and its derivatives together.

    It writes the first ``n_results`` of them, and the compiler drops the work for the others.
    """

    def loop(registers: Array, places: Array, size: int) -> None:
        arguments = read(places, 0, 1, count, 1)
        for i in range(size):
            results = function(*load_each(registers, arguments, i, 1))
            for j in range(n_results):
                registers[places[count + j] + i] = results[j]
        if size == 1:
            _fill_lanes(registers, places, count, n_results)

    return kernel_named_after(function, loop, f".{n_results}")
