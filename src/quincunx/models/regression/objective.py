"""A log-likelihood with linear predictors, laid out for `quincunx.kernels.regression`."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions import operations as op
from quincunx.expressions.derivatives import Derivatives
from quincunx.expressions.graph import ONE, SHARED, ZERO, Formula, Graph
from quincunx.expressions.programs import assemble, join
from quincunx.expressions.symbols import Symbol, Tracer
from quincunx.jit.compile import Compiled
from quincunx.jit.pointers import ALIGNMENT
from quincunx.kernels.buffers import WIDTH
from quincunx.kernels.expressions import interpreter
from quincunx.kernels.expressions.interpreter import evaluator, interpret
from quincunx.kernels.regression import cross_products as kernel
from quincunx.kernels.regression.canonical import handle_of_rows
from quincunx.kernels.regression.products import PRODUCT_COST
from quincunx.models.objective import Objective
from quincunx.models.regression.predictor import Predictor
from quincunx.models.summands import Operand, Summand
from quincunx.runner import spread

_BLOCK = 512  # rows: enough to hide the cost of adding up the lanes of each sum of products
# Nanoseconds for one evaluation, above which its rows are shared among threads. A batch of data
# sets can use the threads itself, and gives them up only so that it can be interrupted.
_WORTH_SHARING, _WORTH_SHARING_IN_A_BATCH = 1e6, 2e7
_MOST_SHARES, _SHARES_BYTES = 64, 2**25
# The spans of a program's data sets: the first 0, 1, 2... vectors of a block.
_FIRST_VECTORS = [n for count in range(0, _BLOCK + 1, WIDTH) for n in (0, count)]
_LOOP_COST = 3.0  # nanoseconds for a row of a canonical loop


@dataclass(frozen=True)
class Canonical:
    """A summand's rule, with a loop of `quincunx.kernels.regression.canonical` that equals it."""

    rule: Callable[..., Symbol]
    loop: Compiled
    inputs: tuple[str, ...]  # the operands that the loop takes after any weights

    def __call__(self, *arguments: Any) -> Symbol:
        return self.rule(*arguments)


def _predictor_in(operand: Operand) -> Predictor | None:
    first = operand.inputs[0] if operand.inputs else None
    return first if isinstance(first, Predictor) else None


def _is_rowwise(summand: Summand) -> bool:
    """Whether it is a smooth sum over rows, whose terms depend on no other rows."""
    operations = {
        node[0] for operand in summand.operands.values() for node in operand.formula.nodes
    }
    return (
        summand.is_differentiable
        and "_doubt" not in summand.operands
        and operations.isdisjoint((op.TOTAL, op.COUNT, op.RESULT))
        and all(operation.smooth and not operation.periodic for operation in operations)
    )


def objective_of(summands: Sequence[Summand], size: int, spans: Array | None = None) -> Objective:
    """By cross products where that is possible, and otherwise with each predictor written out."""
    parts: list[Summand] = []
    rest: list[Summand] = []
    for summand in summands:
        (parts if any(map(_predictor_in, summand.operands.values())) else rest).append(summand)
    others = Objective(rest, size, spans) if rest else None
    if others is not None and not parts:
        return others
    if all(map(_is_rowwise, parts)) and (others is None or others.is_exact):
        return CrossProducts(parts, others, size, spans)
    return Objective([*map(_written_out, parts), *rest], size, spans)


@functools.cache
def sum_of_products(width: int, is_one_row: bool) -> Formula:
    graph, part = Graph(), SHARED if is_one_row else 0
    total = graph.input(width, part)
    for j in range(width):
        product = graph.apply(op.MULTIPLY, graph.parameter(j), graph.input(j, part))
        total = graph.apply(op.ADD, total, product)
    return graph.formula(total)


def _written_out(summand: Summand) -> Summand:
    operands = dict(summand.operands)
    for name, operand in summand.operands.items():
        if found := _predictor_in(operand):
            offsets = np.zeros(summand.rows) if found.offsets is None else found.offsets
            formula = sum_of_products(len(found.design), summand.rows == 1)
            operands[name] = Operand(formula, operand.slots, (*found.design, offsets))
    return summand._replace(operands=operands)


@functools.lru_cache(maxsize=128)
def _row_programs(
    rule: Callable[..., Symbol], options: Any, operands: Any, n_inputs: int, size: int
) -> tuple[Array, int, float]:
    """The code for each row's log density and its derivatives, with its memory and a row's cost.

    ``operands`` has each one's name, its formula (None for a linear predictor), which of the
    ``size`` predictors that takes, and its number of inputs.
    """
    tracer, first = Tracer(), 0
    graph, symbols = tracer.graph, {"_constant": Symbol(tracer, ZERO)}
    for name, formula, own, count in operands:
        if formula is None:
            node = graph.apply(op.ADD, graph.input(n_inputs + own[0], 0), graph.parameter(*own))
        else:
            node = graph.include(formula, own, first, 0)
        symbols[name], first = Symbol(tracer, node), first + count
    value = rule(symbols, lambda term: Symbol(tracer, tracer.node(term)), *options).node
    derivative = Derivatives(graph)
    score = [derivative(value, a) for a in range(size)]
    information = [
        graph.apply(op.NEGATIVE, derivative(score[a], b)) for a in range(size) for b in range(a + 1)
    ]
    weights = symbols["_weights"].node if "_weights" in symbols else ONE
    columns = [graph.apply(op.CHAIN, weights, node) for node in (value, *score, *information)]
    programs = [assemble(graph, {}, columns=some) for some in (columns[:1], columns)]
    return join(*programs), max(p.work_size for p in programs), programs[1].row_cost


class _Store:
    """The kernel's ``data``: arrays that each start on a cache line, with zeros after them."""

    def __init__(self, first: Array) -> None:
        self.entries: list[tuple[int, int, Array]] = []
        self.length = 0
        self.add(first)

    def add(self, values: Array) -> tuple[int, int]:
        """The place of an array, and the stride between its rows if it has several."""
        place, (count, stride) = self.length, values.shape if values.ndim == 2 else (1, values.size)
        if stride > WIDTH:  # an odd number of lines, or else columns would evict each other
            stride = (-(-stride // ALIGNMENT) | 1) * ALIGNMENT
        self.entries.append((place, stride, values))
        self.length += (count * stride // ALIGNMENT + 1) * ALIGNMENT + WIDTH
        return place, stride * (values.ndim == 2)

    def filled(self) -> Array:
        memory = np.zeros(self.length + ALIGNMENT)
        data = memory[-memory.__array_interface__["data"][0] // 8 % ALIGNMENT :][: self.length]
        for place, stride, values in self.entries:
            if values.ndim < 2:
                data[place : place + values.size] = values
            else:
                rows = data[place : place + len(values) * stride].reshape(len(values), stride)
                rows[:, : values.shape[1]] = values
        return data


class CrossProducts(Objective):
    """An `Objective` whose information is X'WX. ``others`` has the summands with no predictors."""

    def __init__(
        self, parts: Sequence[Summand], others: Objective | None, size: int, spans: Array | None
    ) -> None:
        self.size, self.noise, self.is_rough = size, 0.0, False
        self.has_derivatives = self.is_exact = self.is_smooth = True
        self.kinked = self.periodic = self.linear = np.zeros(size, bool)
        self.rows, self.cost, self.work_size = 0, 0.0, 0
        self._words = [0] * (kernel.PARTS + len(parts))
        self._codes: list[Array] = []
        self._store = _Store(np.zeros(1) if others is None else others.data)
        if others is not None:
            _, code, layout, _, self.work_size = others.arguments(True)
            self.kinked, self.periodic = others.kinked, others.periodic
            self.is_smooth, self.rows, self.cost = others.is_smooth, others.rows, others.cost
            self._words[kernel.OTHERS], self._codes = self._append(layout.tolist()), [code]
        self._is_batch = spans is not None
        for number, part in enumerate(parts):
            self._words[kernel.PARTS + number] = self._lay_out(part, spans)
        self._words[kernel.SIZE], self._words[kernel.N_PARTS] = size, len(parts)
        self._words[kernel.INTERPRET] = evaluator(interpret)
        self.code, self.data = np.concatenate(self._codes), self._store.filled()
        self.layout = np.array(self._words, np.int64)
        del self._store, self._words

        worth_sharing = _WORTH_SHARING_IN_A_BATCH if self._is_batch else _WORTH_SHARING
        self.calls_python, self.layout[kernel.SHARES] = self.cost > worth_sharing, 1
        if self.calls_python:
            room = _SHARES_BYTES // (8 * size * size)
            self.layout[kernel.SHARES] = max(2, min(_MOST_SHARES, room, self.rows // (8 * _BLOCK)))
            model = self.code, self.layout, self.data, self.work_size
            self._callback = functools.partial(_on_threads, model, self.cost)
            self.layout[kernel.CALLBACK] = id(self._callback)

    def _append(self, words: Sequence[int]) -> int:
        self._words += words
        return len(self._words) - len(words)

    def _lay_out(self, part: Summand, spans: Array | None) -> int:
        """Add a part's program, data and fields, and give the place of those."""
        inputs: list[int] = []
        fields: list[int] = []
        shapes: list[Any] = []
        operands = {name: o for name, o in part.operands.items() if name != "_constant"}
        linear = {name: found for name, o in operands.items() if (found := _predictor_in(o))}
        store, loop = self._store, 0
        if isinstance(part.rule, Canonical):
            loop, unknown = (
                handle_of_rows(part.rule.loop),
                [n for n, o in operands.items() if o.slots],
            )
            operands = {
                n: operands[n] for n in ("_weights", *part.rule.inputs, *unknown) if n in operands
            }
        for name, found in linear.items():
            offsets = kernel.NO_OFFSETS if found.offsets is None else store.add(found.offsets)[0]
            slots = self._append(operands[name].slots)
            fields += *store.add(found.design), len(found.design), offsets, slots
        ordinary = sorted({s for n, o in operands.items() if n not in linear for s in o.slots})
        ones = store.add(np.ones(part.rows))[0] if ordinary else 0
        for slot in ordinary:
            fields += ones, 0, 1, kernel.ORDINARY, self._append([slot])
        for name, (formula, own, values) in operands.items():
            if name in linear:
                shapes.append((name, None, (list(linear).index(name),), 0))
                continue
            shapes.append(
                (name, formula, tuple(len(linear) + ordinary.index(s) for s in own), len(values))
            )
            for value in values:
                inputs += *store.add(value), value.ndim > 0 and value.shape[-1] > 1
                self._is_batch |= value.ndim == 2
        n_inputs, size = len(inputs) // 3, len(linear) + len(ordinary)
        code, stage, row_cost = (
            (np.zeros(0, np.int64), ALIGNMENT, _LOOP_COST)
            if loop
            else _row_programs(part.rule, part.options, tuple(shapes), n_inputs, size)
        )

        width = sum(fields[2::5])
        places = [n for j in range(n_inputs + size) for n in (stage + j * _BLOCK, 0)]
        inner = self._append([interpreter.INPUTS + len(places), 2, 0, *places, *_FIRST_VECTORS])
        span = self._append([0, part.rows] if spans is None else spans.ravel().tolist())
        head = [sum(map(len, self._codes)), inner, span, 0 if spans is None else 2]
        head += *store.add(part.operands["_constant"].inputs[0]), stage, _BLOCK
        head += n_inputs, size, loop
        self._codes.append(code)

        # The inputs, the predictors, the outputs, and then room for weighted columns.
        blocks = n_inputs + size + (size + 1) * (size + 2) // 2 + 4
        self.work_size = max(self.work_size, stage + blocks * _BLOCK)
        rows = part.rows if spans is None else spans[:, 1].mean()
        self.rows += rows
        self.cost += rows * (row_cost + PRODUCT_COST * (width + 8) * (width + 2) / 2)
        self.cost += 200 + self.size**3 / 3  # the solver's own work
        return self._append(head + inputs + fields)

    def arguments(self, precise: bool) -> tuple[Any, ...]:
        chosen = kernel.by_shares if self.calls_python else kernel.cross_products
        return evaluator(chosen), self.code, self.layout, self.data, self.work_size


def _on_threads(model: tuple[Any, ...], cost: float, data_set: int, point: Any, out: Any) -> None:
    """The shares depend on the data alone, and are added in order, so threads change no digit."""
    total, count = np.frombuffer(out), int(model[1][kernel.SHARES])
    table, order = np.empty((count, total.size)), int(total.size > 1)
    arguments = *model, data_set * count, order, np.frombuffer(point).copy(), table
    spread(kernel.shares, count, evaluator(kernel.cross_products), *arguments, cost=cost / count)
    np.add.reduce(table, out=total)
