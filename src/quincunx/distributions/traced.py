"""A family's terms as operations of a graph."""

import functools
import itertools
import types
from collections.abc import Mapping, Sequence
from typing import Any

from quincunx.distributions.terms import Term
from quincunx.expressions import operations as op
from quincunx.expressions.operations import Operation
from quincunx.expressions.symbols import Symbol
from quincunx.jit import vector_math
from quincunx.jit.user_curves import handle_of


@functools.cache
def term_operation(term: Term, derivatives: tuple[int, ...] = ()) -> Operation:
    """A term, or its derivative in some of the arguments that it can be differentiated in."""
    size = len(term.wrt)
    outputs = [c for n in range(3) for c in itertools.combinations_with_replacement(range(size), n)]

    def partials(_: Symbol, *arguments: Symbol) -> tuple[Any, ...]:
        further = (tuple(sorted((*derivatives, j))) for j in range(size))
        found = {name: term_operation(term, d)(*arguments) for name, d in zip(term.wrt, further)}
        return tuple(found.get(name, 0) for name in term.names)

    def loop(output: int) -> tuple[int, int]:
        return (
            (handle_of(term.derivative_loop), len(outputs))
            if output
            else (handle_of(term.value_loop), 1)
        )

    shared_loop = term_operation(term).loop if derivatives else loop
    return Operation("term", partials=partials, loop=shared_loop, output=outputs.index(derivatives))


def _as_traced(term: Term) -> Any:
    """A term's formula for symbols, if it has one or is only arithmetic and logarithms."""
    if term.of_symbols is not None:
        return term.of_symbols
    formula: Any = getattr(term.formula, "py_func", term.formula)
    scope = {name: formula.__globals__.get(name) for name in formula.__code__.co_names}
    scope = {name: op.LOG if value is vector_math.log else value for name, value in scope.items()}
    is_plain = all(isinstance(value, float | Operation) for value in scope.values())
    return (
        types.FunctionType(formula.__code__, scope)
        if is_plain and not formula.__closure__
        else None
    )


def traced_terms(terms: Sequence[Term], operands: Mapping[str, Any]) -> list[Symbol]:
    """Each term's value in a row."""
    # Traced, what the rows share is done only once. It is all the terms or none, since those
    # written by hand may leave out of their derivatives what cancels between them.
    formulas = [_as_traced(term) for term in terms]
    formulas = formulas if all(formulas) else [term_operation(term) for term in terms]
    return [f(*(operands[name] for name in term.names)) for f, term in zip(formulas, terms)]
