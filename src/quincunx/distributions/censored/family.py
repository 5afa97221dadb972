"""A continuous family whose rows have limits, as a family in its own right.

It has two more given parameters, LOWER and UPPER, which are equal where a value is exact and
infinite where a side is open. ``x`` is the value, the one finite limit, or else the midpoint. So
whatever serves a family (grids, curves, counts, groups) serves censored rows as it stands.
"""

import functools
import math
from typing import Any, Literal

import numpy as np

from quincunx.distributions.censored.graph_term import GraphTerm
from quincunx.distributions.censored.pieces import log_complement
from quincunx.distributions.definition import Definition
from quincunx.distributions.parameters import Parameter
from quincunx.distributions.terms import Values
from quincunx.distributions.traced import traced_terms
from quincunx.expressions import operations as op

LOWER, UPPER = "_lower", "_upper"
# The rows that a program must allow for, beside exact ones. Each kind includes those before it.
Kind = Literal["right", "sides", "intervals"]

# An interval is integrated where it holds less than this share of its tail, which would cost a
# difference of tails over two digits. Its log density must also vary by less than _FLAT, which
# keeps the three-point rule's error near 1e-12, unless the difference has lost half its digits.
_NARROW, _FLAT, _CANCELLED = 0.01, 0.03, 1e-8
_GAUSS_NODE, _GAUSS_WEIGHT = math.sqrt(0.15), 5 / 18  # the outer ones, on an interval of length 1


def _log_density(family: Any, values: Values, x: Any) -> Any:
    return sum(traced_terms(family._terms, {**values, "x": x}))


def _right(family: Any, values: Values) -> Any:
    x, is_censored = values["x"], op.BELOW(values[LOWER], values[UPPER])
    tail = family._traced_tail(x, True, is_censored, values)
    return op.WHERE(is_censored, tail, _log_density(family, values, x))


def _sides(family: Any, values: Values) -> Any:
    x, lower, upper = values["x"], values[LOWER], values[UPPER]
    has_lower, is_censored = op.BELOW(-np.inf, lower), op.BELOW(lower, upper)
    tail = family._traced_tail(x, has_lower, is_censored, values)
    tail = op.WHERE(has_lower + op.BELOW(upper, np.inf), tail, 0)
    return op.WHERE(is_censored, tail, _log_density(family, values, x))


def _intervals(family: Any, values: Values) -> Any:
    """The difference of the two smaller tails, as a share of the larger of these."""
    x, lower, upper = values["x"], values[LOWER], values[UPPER]
    has_lower, has_upper = op.BELOW(-np.inf, lower), op.BELOW(upper, np.inf)
    is_censored = op.BELOW(lower, upper)
    is_interval = has_lower * has_upper * is_censored
    # Rows that are not intervals get finite stand-ins, since NaN slows the interpreter.
    lower, upper = op.WHERE(is_interval, lower, x), op.WHERE(is_interval, upper, x)
    is_above = op.WHERE(is_interval, op.BELOW(family._traced_middle(values), lower), has_lower)
    near = family._traced_tail(op.WHERE(is_above, lower, upper), is_above, is_censored, values)
    far = family._traced_tail(op.WHERE(is_above, upper, lower), is_above, is_interval, values)
    gap = op.WHERE(is_interval * op.BELOW(-np.inf, far), far - near, -np.inf)

    centre, width = _log_density(family, values, x), op.WHERE(is_interval, upper - lower, 1)
    reach = _GAUSS_NODE * (upper - lower)
    before, after = (_log_density(family, values, x + step) - centre for step in (-reach, reach))
    rise = op.LOG1P(_GAUSS_WEIGHT * (op.EXPM1(before) + op.EXPM1(after)))
    is_flat = op.BELOW(before * before + after * after, _FLAT**2 / 2)
    is_narrow = op.BELOW(op.WHERE(is_flat, -_NARROW, -_CANCELLED), gap)

    mass = op.WHERE(is_narrow, centre + op.LOG(width) + rise, near + log_complement(gap))
    return op.WHERE(is_censored, op.WHERE(has_lower + has_upper, mass, 0), centre)


class Censored:
    """A family's censored versions, one for each `Kind`. Each is made when it is first used."""

    def __init__(self, family: Any) -> None:
        self._family = family

    @functools.cached_property
    def right(self) -> type:
        return self._subclass("right", _right)

    @functools.cached_property
    def sides(self) -> type:
        return self._subclass("sides", _sides)

    @functools.cached_property
    def intervals(self) -> type:
        return self._subclass("intervals", _intervals)

    def _subclass(self, kind: Kind, formula: Any) -> type:
        family = self._family
        own = [p.name for p in family.parameters]
        wrt = tuple(n for n in own if all(n in t.wrt for t in family._terms if n in t.names))
        limits = (Parameter(n, -np.inf, np.inf, True, True, given=True) for n in (LOWER, UPPER))

        def distribution(cls: type, **values: Any) -> Any:
            return family(**{name: values[name] for name in own})

        members = {
            "__module__": family.__module__,
            "__qualname__": f"{family.__qualname__}._censored.{kind}",  # where pickle finds it
            "__new__": distribution,
            "parameters": (*family.parameters, *limits),
            "terms": (
                GraphTerm(functools.partial(formula, family), ("x", LOWER, UPPER, *own), wrt),
            ),
            "_is_censored": True,
            "_has_ties": kind == "intervals" or family._has_costly_tails,
            "_has_one_peak": family._has_one_censored_peak,
            "_mean_term": None,
            "_shortcut": None,
            "_statistics": staticmethod(Definition._statistics),
            "_maximum": staticmethod(Definition._maximum),
            "_resistant_estimates": _ignoring_limits(family._resistant_estimates),
            "_from_moments": _ignoring_limits(family._from_moments),
        }
        return type(family.__name__, (family,), members)


def _ignoring_limits(rule: Any) -> Any:
    """Estimates that take ``x`` to be exact are good enough as starts."""
    return staticmethod(
        lambda sample, known: rule(sample, {k: known[k] for k in known.keys() - {LOWER, UPPER}})
    )
