"""The features whose sums a traced formula needs, and those sums for samples that are at hand."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets
from quincunx.statistics.sums import MOST_POWERS, sums_of_powers
from quincunx.statistics.tracing.formula import Formula, Variable
from quincunx.statistics.tracing.lowering import Known, Lowered, Origin, Total, Window


class Features:
    """Variables about their origins. If groups are ``pooled``, equal steps share an origin.

    ``sets`` has each group's rows by data set, if there may be several.
    """

    def __init__(
        self,
        formula: Formula,
        lowered: Lowered,
        variable: Callable[[Variable], Array],
        pooled: bool = False,
        sets: Sequence[Offsets] = (),
    ) -> None:
        self.formula, self.variable, self.sets = formula, variable, sets
        self.sources = formula.sources
        if pooled:
            self.sources = {i: source._replace(group=0) for i, source in self.sources.items()}
        multiplied = {self.sources[index] for index in lowered.multiplied}
        self.origins: dict[int, Array] = {}
        found: dict[Any, Array] = {}
        for index, source in self.sources.items():
            key = source, index in formula.variables and source in multiplied
            if key not in found:
                own = sets[source.group] if sets else None
                found[key] = formula.origin_for(variable(source), own, is_multiplied=key[1])
            self.origins[index] = found[key]

    def deviation(self, index: int) -> Array:
        values, origin = self.variable(self.sources[index]), self.origins[index]
        if not np.count_nonzero(origin):
            return values
        sets = self.sets[self.sources[index].group] if self.sets else None
        return self.formula.subtract(values, sets.to_rows(origin) if sets else origin)

    def mask(self, subset: int) -> Array | None:
        group, step = self.formula.subsets[subset]
        return None if step is None else self.variable(Variable(group, step))

    def product(self, factors: Sequence[int], mask: Array | None, group: int) -> Array:
        """Outside the mask it is zero, whatever the factors are."""
        if not factors:
            return np.ones(self.variable(Variable(group, 0)).shape) if mask is None else mask
        deviations = {index: self.deviation(index) for index in set(factors)}
        with np.errstate(all="ignore"):
            product = functools.reduce(operator.mul, map(deviations.__getitem__, factors))
        return product if mask is None else np.where(mask, product, 0.0)

    def kind_of(self, total: Total) -> Any:
        """What is equal for totals with the same feature, in a pool."""
        steps = sorted(self.sources[index].step for index in total.product)
        return self.formula.subsets[total.subset].mask, *steps

    def of(self, total: Total) -> Array:
        group = self.formula.subsets[total.subset].group
        return self.product(total.product, self.mask(total.subset), group)


def known_of_samples(
    formula: Formula, lowered: Lowered, variable: Callable[[Variable], Array]
) -> list[Any]:
    """What `lowered` is computed from, for samples that have been built. Each has its origins."""
    known: dict[Known, Any] = {}
    for index, (_, value) in formula.windows_of(variable, centred=False).items():
        known[Origin(index)], known[Window(index)] = 0.0, value
    deviations = {}
    for index, source in formula.variables.items():
        values, own = variable(source), [t for t in lowered.totals if index in t.product]
        is_centred = index in lowered.multiplied and not formula.jumps
        if is_centred and all(_is_power(formula, total) for total in own):
            origin, *sums = sums_of_powers(values, max(len(t.product) for t in own))[..., None]
            known |= {total: sums[len(total.product) - 1] for total in own}
        else:
            origin = np.nan_to_num(values[..., :1], posinf=0.0, neginf=0.0) if is_centred else 0.0
            deviations[index] = values - origin if is_centred else values
        known[Origin(index)] = origin
    for total in lowered.totals:
        if total not in known:
            group, mask = formula.subsets[total.subset]
            factors = [deviations[index] for index in total.product]
            chosen = None if mask is None else variable(Variable(group, mask))
            known[total] = _sum(factors, chosen, variable(Variable(group, 0)).shape[-1])
    return [known[name] for name in lowered.known]


def _is_power(formula: Formula, total: Total) -> bool:
    is_whole_sample = formula.subsets[total.subset].mask is None
    return is_whole_sample and len(set(total.product)) == 1 and len(total.product) <= MOST_POWERS


def _sum(factors: Sequence[Array], mask: Array | None, rows: int) -> Any:
    if not factors and mask is None:
        return float(rows)
    product = functools.reduce(operator.mul, factors) if factors else 1.0
    values = product if mask is None else np.where(mask, product, 0.0)
    return sums_of_powers(np.asarray(values), 1)[1, ..., None]
