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


class Domains(dict[str, tuple[float, float, bool]]):
    """Each argument's least and greatest value, and whether it is whole. They never change."""

    __hash__ = object.__hash__  # type: ignore[assignment]


_ANY_NUMBER = (-math.inf, math.inf, False)
ZERO, ONCE = np.zeros(1), np.ones(1)
UNLIMITED = Domains()
_SHAPE, _IS_WRITABLE = operator.attrgetter("shape"), operator.attrgetter("flags.writeable")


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
        self._blocks, self._shape = -(-self.rows // grid.BLOCK), (*self.points, 1)
        self._sums, self._terms = self.size * self._blocks, self.size * self.rows

    @staticmethod
    def of(arrays: Sequence[Array]) -> "Layout":
        return _layout_of(0, *map(_SHAPE, arrays))

    def flattened(self, arrays: Sequence[Array]) -> tuple[Array, ...]:
        """Each one's numbers, with the spare slots."""
        flats = [array.ravel() for array in arrays]
        if not all(map(_IS_WRITABLE, flats)):
            flats = [*map(for_kernels, flats)]
        for at, shape in self._partial:
            flats[at] = np.broadcast_to(arrays[at], shape).flatten()
        flats[-2:-2] = self._spare
        return tuple(flats)

    def run(
        self, worker: Compiled, arrays: Sequence[Array], *first: Any, cost: float, items: int = 0
    ) -> Array:
        """Each point's sum. ``cost`` is for one row at one point; an item is by default a block."""
        out, operands = np.empty(self._sums), (self.flattened(arrays), self.strides, self.rows)
        items = items or self._sums
        spread(worker, items, *first, *operands, out, cost=cost * self._terms / items)
        if self._blocks > 1:
            with np.errstate(invalid="ignore", over="ignore"):
                out = np.fmax(out.reshape(self.size, -1).sum(axis=1), -np.inf)
        return out.reshape(self._shape)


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
        return _summing(self, domains, *map(_SHAPE, arrays))(arrays)


@functools.lru_cache(maxsize=1024)
def _summing(term: Term, domains: Domains, *shapes: tuple[int, ...]) -> Callable[..., Array]:
    """`Term.total` as a function of the arguments, the counts and the base, for these shapes."""
    layout = Layout(SLOTS - len(term.names), *shapes)
    if layout.size * layout.rows == 0:
        return lambda arrays: arrays[-1] + np.zeros((*layout.points, 1))
    places = np.array([*range(0, LENGTH * len(term.names), LENGTH), RESULTS])
    limits = np.array([domains.get(name, _ANY_NUMBER) for name in term.names], np.float64)
    items = -(-layout.size // LENGTH) if layout.rows <= grid.FEW_ROWS else 0
    loop, cost = term.value_loop, WIDTH / term._lanes
    return lambda arrays: layout.run(
        grid.sum_formula, arrays, loop, places, limits, cost=cost, items=items
    )
