"""A family's terms joined into one compiled function of numbers."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from quincunx.distributions.formulas import Domains, Term
from quincunx.kernels.compile import Compiled, inline, scalar
from quincunx.kernels.simd import with_twin


@with_twin(lambda numbers, places: tuple(np.float64(numbers[place]) for place in places))
def _pick(typer: Any, numbers: Any, places: Any) -> Any:
    """The tuple of ``float(numbers[place])`` for each place."""
    result = types.UniTuple(types.float64, len(places))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[0]), numbers)
        floats = [context.cast(builder, value, kind, types.float64) for value, kind in given]
        memory = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, floats))
        wanted = cgutils.unpack_tuple(builder, values[1])
        items = [builder.load(builder.gep(memory, [place.type(0), place])) for place in wanted]
        return context.make_tuple(builder, result, items)

    return result(numbers, places), lower


def _sum_of(terms: tuple[Term, ...], names: list[str]) -> Compiled:
    formula, places = terms[-1].formula, tuple(map(names.index, terms[-1].names))
    rest = _sum_of(terms[:-1], names) if terms[:-1] else inline(lambda values: 0.0)
    return inline(lambda values: rest(values) + formula(*_pick(values, places)))


def compile_log_density(terms: tuple[Term, ...], domains: Domains) -> Compiled:
    names = list(domains)
    total, places = _sum_of(terms, names), tuple(range(len(names)))
    limits = np.array(list(domains.values()), np.float64)
    complaint = f"this log density takes the arguments {', '.join(names)}"

    @scalar
    def log_density(*numbers: float) -> float:
        if len(numbers) != len(places):
            raise TypeError(complaint)
        values = _pick(numbers, places)
        for place in range(len(values)):
            value = values[place]
            outside = not limits[place, 0] <= value <= limits[place, 1]
            if outside or (limits[place, 2] and np.floor(value) != value):
                return -np.inf if values[0] == values[0] else np.nan
        value = total(values)
        return value if value == value else -np.inf

    return log_density
