"""A family's log density as a summand: its terms as operations, on as few rows as will do."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.family import LOWER, UPPER
from quincunx.distributions.definition import Definition
from quincunx.distributions.parameters import domains_of
from quincunx.distributions.summed import SummedDensity, by_row
from quincunx.distributions.terms import Term
from quincunx.distributions.traced import traced_terms
from quincunx.expressions import operations as op
from quincunx.expressions.symbols import Symbol
from quincunx.models.summands import Operand, Summand, Symbols, Total

_WORTH_REDUCING = 1000  # rows, beyond which statistics or tallies of them save time
_ZERO = Operand.data(0.0)


def _margins(family: type[Definition], name: str, value: Symbol) -> list[tuple[Any, Any]]:
    """The pairs (lower, upper) that are in order while a value is inside its domain."""
    domain = domains_of(family)[name]
    low, high, _ = domain.limits
    low = max(low, domain.fitted_from)
    return [(low, value)] * (domain.least_fitted > -np.inf) + [(value, high)] * (
        domain.high < np.inf
    )


def _density(
    operands: Symbols,
    total: Total,
    family: type[Definition],
    terms: tuple[Term, ...],
    unknown: tuple[str, ...],
) -> Symbol:
    """The sum of a family's terms, and "_constant". With "_size", one row stands for that many.

    With "_barrier", that multiple of the logs of the distances to every edge is added.
    """
    value = sum(map(total, traced_terms(terms, operands)))
    value = value * operands.get("_size", 1) + operands["_constant"]
    margins = [pair for name in unknown for pair in _margins(family, name, operands[name])]
    outside = [op.BELOW(upper, lower) for lower, upper in margins]
    outside += [
        op.BELOW(op.FLOOR(operands[n]), operands[n]) for n in unknown if family._domains[n][2]
    ]
    if outside:
        value = value + op.WHERE(sum(map(total, outside)), -np.inf, 0)
    if "_barrier" in operands:
        margins = [pair for pair in margins if any(getattr(end, "by_row", False) for end in pair)]
        distances = [upper - lower for lower, upper in margins]
        lower, upper = (operands.get(name, operands["x"]) for name in (LOWER, UPPER))
        distances += [
            op.WHERE(op.BELOW(distance, np.inf), distance, 1)
            for distance in family._distances_to_ends(lower, upper, operands)
            if distance.tracer.graph.depends[distance.node]
        ]
        value += operands["_barrier"] * sum(total(op.LOG(distance)) for distance in distances)
    return value


@functools.cache
def split_terms(
    family: Any, unknown: tuple[str, ...]
) -> tuple[tuple[Term, ...], tuple[Term, ...], bool]:
    """The terms that are constant and those that are not, and whether these have derivatives."""
    varying = tuple(t for t in family._terms if not set(unknown).isdisjoint(t.names))
    varying += family._terms[-1:] * (family._terms[-1] not in varying)
    continuous = [name for name in unknown if not family._domains[name][2]]
    exact = all(name in t.wrt for t in varying for name in continuous if name in t.names)
    return tuple(t for t in family._terms if t not in varying), varying, exact


@functools.cache
def _names_in(terms: tuple[Term, ...]) -> tuple[str, ...]:
    return (*dict.fromkeys(name for term in terms for name in term.names), "_size")


def row_constants(summed: SummedDensity, unknown: tuple[str, ...]) -> Array:
    """Each row's share of the terms that no unknown parameter enters."""
    values = {name: v[..., None] for name, v in {**summed.known, "x": summed.sample.x}.items()}
    total = np.zeros((summed.sample.x.size, 1))
    family: Any = summed.family
    for term in split_terms(family, unknown)[0]:
        total = term.total(values, summed.family._domains, base=total)
    return total[:, 0]


def density_summand(
    summed: SummedDensity,
    unknowns: Mapping[str, Operand],
    are_alike: bool,
    barrier: float = 0.0,
    constant: Any = None,
) -> Summand:
    """If the rows ``are_alike`` in their unknowns, statistics or tallies may stand for them."""
    family: Any = summed.family
    names = tuple(unknowns)
    constants, terms, exact = split_terms(family, names)
    if constant is None and constants:
        constant = summed._fixed_part
    values: Any = {**summed.known, "x": summed.sample.x}
    weights, rows, mean_term = summed.sample.counts, summed.sample.x.shape[-1], family._mean_term
    is_batch = summed.sample.x.ndim > 1 or (weights is not None and weights.ndim > 1)
    is_costly = family._is_censored and family._has_costly_tails
    if are_alike and not barrier and (is_batch or is_costly or rows > _WORTH_REDUCING):
        minor = [values[name] for term in terms[:-1] for name in term.names if name in values]
        statistics = mean_term and not any(map(by_row, minor)) and summed.statistics
        merged = {**values, **(statistics or {}), "_size": summed.sample.size}
        if (
            mean_term
            and statistics
            and not any(by_row(merged[n]) for n in mean_term.names if n in merged)
        ):
            exact &= set(terms[-1].wrt).intersection(names) <= set(mean_term.wrt)
            terms, values, weights, rows = (*terms[:-1], mean_term), merged, None, 1
        elif family._has_ties and (few := summed._distinct).sample.x.size > 1:
            values, weights, rows = (
                {**few.known, "x": few.sample.x},
                few.sample.counts,
                few.sample.x.shape[-1],
            )
    operands = {} if weights is None else {"_weights": Operand.data(weights)}
    for name in _names_in(terms):
        if name in values:
            operands[name] = Operand.data(values[name])
    operands |= unknowns
    operands["_constant"] = _ZERO if constant is None else Operand.data(constant)
    if barrier:
        operands["_barrier"] = Operand.data(barrier)
    return Summand(_density, (family, terms, names), operands, rows, exact)
