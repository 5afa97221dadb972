"""The terms of a log density, joined to the general kernel that sums them over arrays."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.jit.calls import address_of
from quincunx.jit.compile import Compiled, inline
from quincunx.kernels.buffers import LENGTH, RESULTS, SLOTS, WIDTH
from quincunx.kernels.likelihood import grid, term_loops
from quincunx.runner import spread

Values = Mapping[str, Any]
Domains = Mapping[str, tuple[float, float, bool]]

_ANY_NUMBER = (-math.inf, math.inf, False)
ZERO, ONCE = np.zeros(1), np.ones(1)
_SHAPE, _IS_WRITABLE = operator.attrgetter("shape"), operator.attrgetter("flags.writeable")
_RAVEL = operator.methodcaller("ravel")


@functools.lru_cache(maxsize=256)
def _limits(*domains: tuple[float, float, bool] | None) -> Array:
    return np.array([domain or _ANY_NUMBER for domain in domains], np.float64)


class Layout:
    """How the grid kernels walk through arrays that broadcast to (points..., rows).

    ``strides`` has each slot's step from point to point, and from row to row. The kernel's
    ``spare`` slots lie before the last two arrays.
    """

    def __init__(self, spare: int, *shapes: tuple[int, ...]) -> None:
        shape = np.broadcast_shapes(*shapes)
        self.points, self.rows, self.size = shape[:-1], shape[-1], math.prod(shape[:-1])
        steps, self._partial, self._spare = [], [], (ZERO,) * spare
        for at, own in enumerate(shapes):
            rows, points = own[-1] if own else 1, math.prod(own[:-1])
            steps.append((rows * (points != 1), int(rows > 1)))
            if points not in (1, self.size):
                self._partial.append((at, (*self.points, rows)))
        self.strides = np.array([*steps[:-2], *[(0, 0)] * spare, *steps[-2:]])
        self._blocks = -(-self.rows // grid.BLOCK)

    @staticmethod
    def of(arrays: Sequence[Array], spare: int = 0) -> "Layout":
        return _layout_of(spare, *map(_SHAPE, arrays))

    def flattened(self, arrays: Sequence[Array]) -> tuple[Array, ...]:
        """Each one's numbers, with the spare slots."""
        flats = [*map(_RAVEL, arrays)]
        for at, shape in self._partial:
            flats[at] = np.broadcast_to(arrays[at], shape).flatten()
        if not all(map(_IS_WRITABLE, flats)):
            flats = [*map(for_kernels, flats)]
        flats[-2:-2] = self._spare
        return tuple(flats)

    def run(
        self, worker: Compiled, arrays: Sequence[Array], *first: Any, cost: float, items: int = 0
    ) -> Array:
        """Each point's sum. ``cost`` is for one row at one point; an item is by default a block."""
        out = np.empty(self.size * self._blocks)
        items = items or out.size
        arguments = self.flattened(arrays), self.strides, self.rows, out
        spread(worker, items, *first, *arguments, cost=cost * self.size * self.rows / items)
        if self._blocks > 1:
            with np.errstate(invalid="ignore", over="ignore"):
                out = np.fmax(out.reshape(self.size, -1).sum(axis=1), -np.inf)
        return out.reshape(*self.points, 1)


_layout_of = functools.lru_cache(maxsize=512)(Layout)


class Term:
    """One term of a log density: a formula whose arguments are named after what it needs.

    The formula takes vectors (`quincunx.jit.simd`), or numbers if ``lanes`` is 1. It need not
    check its arguments' domains, and may return NaN for a combination that is impossible.

    Attributes
    ----------
    names : the formula's arguments.
    wrt : those that it has `derivatives` in, in the same order. A term with none is either
        constant in the continuous parameters, or is left to finite differences.
    of_symbols : the formula as a graph, for a term that has no compiled one.
    """

    of_symbols: Any = None

    def __init__(self, formula: Callable[..., Any], *, lanes: int = WIDTH) -> None:
        self.names = tuple(inspect.signature(formula).parameters)
        self.formula, self._lanes = inline(formula), lanes
        self.wrt: tuple[str, ...] = ()
        self._loops: list[Compiled] = []  # an address is good only while its function lives
        self._grid_places = np.array([*range(0, LENGTH * len(self.names), LENGTH), RESULTS])

    def derivatives(self, *wrt: str) -> Callable[[Callable[..., Any]], Compiled]:
        """Decorate the function that gives the term's derivatives in the named parameters.

        It takes the formula's arguments, and returns the first derivatives and then the upper
        triangle of second derivatives, row by row. Only their sum over a family's terms counts,
        so parts that would cancel between two terms are left out of both.
        """
        if not wrt or wrt != tuple(name for name in self.names if name in wrt):
            raise ValueError(f"derivatives are in {wrt} but must be in some of {self.names}")

        def attach(function: Callable[..., Any]) -> Compiled:
            self.wrt, self._derivatives = wrt, inline(function)
            return self._derivatives

        return attach

    @functools.cached_property
    def value_loop(self) -> int:
        """The address of the loop for values; see `quincunx.kernels.likelihood.term_loops`."""
        return self._address(term_loops.value_loop(self.formula, len(self.names), self._lanes))

    @functools.cached_property
    def derivative_loop(self) -> int | None:
        """The address of the loop for the same values and their derivatives, if there are any."""
        if not self.wrt:
            return None
        sizes = len(self.names), len(self.wrt), self._lanes
        return self._address(term_loops.derivative_loop(self.formula, self._derivatives, *sizes))

    def _address(self, loop: Compiled) -> int:
        self._loops.append(loop)
        return address_of(loop, *term_loops.ARGUMENT_TYPES)

    def total(
        self, values: Values, domains: Domains, counts: Array = ONCE, base: Array = ZERO
    ) -> Array:
        """``base`` plus the sum of ``counts * formula(values)`` over the last axis, which is kept.

        All are float64 arrays that broadcast. A value outside its domain gives minus infinity.
        """
        arrays = [*map(values.__getitem__, self.names), counts, base]
        layout = Layout.of(arrays, SLOTS - len(self.names))
        if layout.size * layout.rows == 0:
            return base + np.zeros((*layout.points, 1))
        loop = self.value_loop, self._grid_places, _limits(*map(domains.get, self.names))
        items = -(-layout.size // LENGTH) if layout.rows <= grid.FEW_ROWS else 0
        return layout.run(grid.sum_formula, arrays, *loop, cost=WIDTH / self._lanes, items=items)
