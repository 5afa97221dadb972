"""A log-likelihood as the kernels take it: programs, and data laid out for them."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions import operations as op
from quincunx.expressions.derivatives import Derivatives
from quincunx.expressions.graph import ONE, ZERO, Graph
from quincunx.expressions.programs import assemble, join
from quincunx.expressions.symbols import Symbol, Tracer
from quincunx.kernels.buffers import WIDTH
from quincunx.kernels.expressions.interpreter import INPUTS, evaluator, interpret
from quincunx.kernels.solver.differences import (
    FUNCTION_FIELDS,
    NOISE,
    by_differences,
    with_functions,
)
from quincunx.models.summands import Function, Summand, least_squares

_PYTHON_CALL = 1e4  # rough nanoseconds
_TOO_NOISY_FOR_SLOPES = 1e-9  # a curve's slopes are taken over very short steps
_PADDING = np.zeros(WIDTH)


class _Programs:
    """The programs for a log-likelihood's value and for its derivatives.

    Attributes
    ----------
    kinked, periodic : the parameters that reach a kink or a jump, and a sine or a cosine.
    linear : for least squares, the parameters in which the curve is linear.
    """

    def __init__(self, shapes: tuple[Any, ...], size: int, differentiate: bool) -> None:
        tracer = Tracer()
        graph, value, first_input = tracer.graph, Symbol(tracer, ZERO), 0
        for part, (rule, options, operands) in enumerate(shapes):
            symbols, weights = {}, ONE
            for name, formula, slots, n_inputs in operands:
                node = graph.include(formula, slots, first_input, part, weights)
                symbols[name], first_input = Symbol(tracer, node), first_input + n_inputs
                weights = node if name == "_weights" else weights
            value += rule(symbols, functools.partial(_total, tracer, part, weights), *options)

        self.kinked = _reaching(graph, size, lambda operation: not operation.smooth)
        self.periodic = _reaching(graph, size, lambda operation: operation.periodic)
        self.linear, self.is_smooth = np.zeros(size, bool), not self.kinked.any()
        programs = [assemble(graph, {0: value.node})]
        if differentiate:
            derivative = Derivatives(graph)
            score = [derivative(value.node, p) for p in range(size)]
            if rule is least_squares:
                self.linear[derivative.linear_parameters(symbols["curve"].node, range(size))] = True
                information = _gauss_newton(tracer, derivative, symbols, size)
            else:
                information = {
                    (p, q): graph.apply(op.NEGATIVE, derivative(score[p], q))
                    for p in range(size)
                    for q in range(p + 1)
                }
            outputs = dict(enumerate([value.node, *score]))
            outputs |= {1 + size + p * size + q: node for (p, q), node in information.items()}
            outputs = {position: node for position, node in outputs.items() if node != ZERO}
            programs.append(assemble(graph, outputs, 1 + size + size * size))
        self.code, self.work_size = join(*programs), max(p.work_size for p in programs)
        self.costs = programs[-1].point_cost + 5 * size * size, programs[-1].row_cost


def _total(tracer: Tracer, part: int, weights: int, value: Any) -> Symbol:
    return Symbol(tracer, tracer.graph.total(tracer.node(value), part, weights))


def _reaching(graph: Graph, size: int, is_wanted: Any) -> Array:
    bits = 0
    for node, depends in zip(graph.nodes, graph.depends):
        bits |= depends if is_wanted(node[0]) else 0
    return np.array([bits >> p & 1 for p in range(size)], bool)


def _gauss_newton(
    tracer: Tracer, derivative: Derivatives, symbols: dict[str, Symbol], size: int
) -> dict[tuple[int, int], int]:
    """The information of `least_squares` without the curve's own curvature, so never negative."""
    total = functools.partial(_total, tracer, 0, ONE)
    residuals, rows = symbols["target"] - symbols["curve"], total(1)
    precision = 1 / (total(op.CHAIN(residuals, residuals)) / rows + 1e-300)
    slopes = [Symbol(tracer, derivative(symbols["curve"].node, p)) for p in range(size)]
    return {
        (p, q): op.CHAIN(precision, total(op.CHAIN(slopes[p], slopes[q]))).node
        for p in range(size)
        for q in range(p + 1)
    }


_programs_for = functools.lru_cache(maxsize=128)(_Programs)


class Objective:
    """The log-likelihood, score and information of a batch of data sets, for the solver.

    Parameters
    ----------
    size : the number of parameters.
    spans : if the data sets are runs of one table's rows, each one's first row and its count.

    Attributes
    ----------
    is_exact : whether its derivatives are exact; is_smooth : whether it is known to have no kink.
    is_rough : whether it has a quicker and rougher information than that by differences.
    noise : how far its value wanders beyond rounding, as an ODE solver's does.
    calls_python : if so, its kernels must run on one thread.
    cost : rough nanoseconds for one evaluation with derivatives.
    """

    noise, is_rough, calls_python = 0.0, False, False

    def __init__(self, summands: Sequence[Summand], size: int, spans: Array | None = None) -> None:
        shapes, arrays, functions, has_derivatives = [], [_PADDING], [], True
        places: list[int] = []  # of each input in the data, and its stride from set to set
        own_spans: list[int] = []
        length = WIDTH
        for rule, options, operands, rows, is_differentiable in summands:
            shape, has_derivatives = [], has_derivatives and is_differentiable
            for name, (formula, slots, inputs) in operands.items():
                shape.append((name, formula, slots, len(inputs)))
                for value in inputs:
                    if type(value) is Function:
                        functions.append((value, slots, len(places)))
                        value = _PADDING if value.columns is None else value.columns
                    places += length, value.shape[1] if value.ndim == 2 else 0
                    arrays.append(value if value.ndim == 1 else value.ravel())
                    length += value.size
            shapes.append((rule, options, tuple(shape)))
            own_spans += 0, rows
        self._programs = found = _programs_for(tuple(shapes), size, has_derivatives)
        self.kinked, self.periodic, self.linear = found.kinked, found.periodic, found.linear
        self.size, self.has_derivatives, self.work_size = size, has_derivatives, found.work_size
        self.data = np.concatenate([*arrays, _PADDING])
        self.rows = sum(own_spans) if spans is None else spans[:, 1].mean()
        self.cost = found.costs[0] + found.costs[1] * self.rows / len(summands)
        self.is_exact = has_derivatives and not functions
        self.is_smooth = self.is_exact and found.is_smooth

        rest = [] if self.is_exact else self._for_differences(functions, places)
        end = INPUTS + len(places)
        layout = [end + len(rest), 0 if spans is None else 2, end, *places, *rest]
        self.layout = np.array(layout + own_spans) if spans is None else np.append(layout, spans)

    def _for_differences(self, functions: list[Any], places: list[int]) -> list[int]:
        """The rest of the layout; see `quincunx.kernels.solver.differences`.

        The functions' values lie in ``work``, so their ``places`` are changed to those.
        """
        size, begin = self.size, self.work_size
        entries, work = [], begin
        for function, slots, at in functions:
            kept = work + function.width * (1 + len(slots) * self.has_derivatives)
            columns = -1 if function.columns is None else places[at]
            entries.append([function.handle, columns, function.width, work, kept, len(slots)])
            places[at : at + 2] = work, function.width
            work = kept + len(slots) + WIDTH
        work += work - begin + 3 * size
        inner = evaluator(with_functions if entries else interpret)
        rest = [evaluator(interpret), inner, begin, work, size, len(entries)]
        at = INPUTS + len(places) + len(rest) + FUNCTION_FIELDS * len(entries)
        for entry in entries:
            rest, at = [*rest, *entry, at], at + entry[-1]
        self.work_size = work + (3 * size + 6) * size

        self._functions = [function for function, _, _ in functions]  # their handles need them
        self.is_rough = self.has_derivatives
        self.calls_python = any(function.columns is None for function in self._functions)
        each = self.cost + self.calls_python * _PYTHON_CALL + 3 * self.rows * len(functions)
        self.cost = each * (1 + size if self.has_derivatives else 1 + size * size)
        return rest + [slot for _, slots, _ in functions for slot in slots]

    def with_noise(self, noise: float) -> "Objective":
        noisy = copy.copy(self)
        noisy.noise, noisy.data = noise, self.data.copy()
        noisy.data[NOISE], noisy.is_rough = noise, self.is_rough and noise < _TOO_NOISY_FOR_SLOPES
        return noisy

    def arguments(self, precise: bool) -> tuple[Any, ...]:
        """The solver's first ones: the kernel, its code, layout and data, and its memory."""
        rough = with_functions if self.is_rough and not precise else by_differences
        kernel = evaluator(interpret if self.is_exact else rough)
        return kernel, self._programs.code, self.layout, self.data, self.work_size
