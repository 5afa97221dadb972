"""The user's function, once it is known as a formula."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numba.extending import is_jitted

from quincunx.arrays import Array
from quincunx.data.offsets import in_every_row
from quincunx.data.samples import Samples
from quincunx.expressions import operations as op
from quincunx.expressions.graph import Node
from quincunx.statistics import moments
from quincunx.statistics.base import Statistic, are_binary
from quincunx.statistics.tracing import shape
from quincunx.statistics.tracing.features import Features, known_of_samples
from quincunx.statistics.tracing.formula import MEAN, Columns, Formula, Variable
from quincunx.statistics.tracing.lowering import Lowered, lowered
from quincunx.statistics.tracing.sizes import Conditions
from quincunx.statistics.user import VALUES_PER_CALL, Function

_SPANS = (shape.ANY, shape.POSITIVE, shape.SHARE)


@functools.lru_cache(maxsize=256)
def _ranges(
    nodes: tuple[Node, ...], outputs: tuple[int, ...], inputs: tuple[int, ...], codes: bytes
) -> Array:
    """Each output's ends, where each input lies in the span of `_SPANS` that its code names."""
    # A location is left alone, since its interval must move with a shift of the data.
    spans, of_locations = (
        shape.spans_of(nodes, tuple((i, given[code]) for i, code in zip(inputs, codes)))
        for given in (_SPANS, (shape.ANY, shape.ANY, shape.SHARE))
    )
    kinds = shape.kinds_of(nodes)
    return np.array([(of_locations if kinds[i].degree < 2 else spans)[i] for i in outputs])


@dataclass(frozen=True, kw_only=True, repr=False)
class Traced(Function):
    """The function itself is not called again.

    Attributes
    ----------
    own_shape : that of its value on one outcome.
    data : the samples on which it is ``on_data``.
    conditions : on the samples' sizes, if the formula does not hold for all.
    has_outside_rows : it holds only for samples whose rows match those of another array.
    shuffled : the samples that a test shuffles against the rest, as bits, if the user chose them.
    """

    kernel, opaque = "traced", False
    of_scores: ClassVar[Statistic] = moments.SUM  # what it rises with, if it is linear
    formula: Formula = field(compare=False)
    own_shape: tuple[int, ...]
    data: Sequence[Array] = field(compare=False)
    conditions: Conditions | None = field(default=None, compare=False)
    has_outside_rows: bool = False
    shuffled: int = 0

    @functools.cached_property
    def lowered(self) -> Lowered:
        return lowered(self.formula.nodes, self.formula.outputs, self.formula.jumps)

    def variables_of(self, samples: Sequence[Array]) -> Callable[[Variable], Array]:
        columns = self.formula.columns(self.typed(samples))
        return lambda variable: columns[variable.group][variable.step]

    def shaped(self, values: Array) -> Array:
        """From a first axis of outputs to the function's own."""
        return values.reshape((*self.own_shape, *values.shape[1:]))

    def __call__(self, samples: Sequence[Array]) -> Array:
        value_of = self.formula.directly(self.variables_of(samples))
        return self.shaped(self.formula.stacked(value_of, samples[0].shape[:-1]))

    def is_fitted_to(self, samples: Sequence[Array]) -> bool:
        return all(map(operator.is_, samples, self.data))

    def tried_on(self, samples: Sequence[Array], dtypes: Sequence[Any]) -> "Traced":
        ready = replace(self, dtypes=tuple(dtypes))
        return replace(ready, on_data=ready(samples), data=samples)

    @property
    def of_single_ranks(self) -> bool:
        windows = self.formula.windows
        return not self.lowered.totals and all(w.statistic.of_single_ranks for w in windows)

    def can_weigh(self, samples: Samples) -> bool:
        columns = [Columns(self.formula.steps, self.typed(p.samples)) for p in samples.panels]
        return all(self.formula.is_finite(own.of, self.lowered.totals) for own in columns)

    @property
    def serves_any_data(self) -> bool:
        return not self.has_outside_rows

    def suits_sizes_of(self, samples: Samples) -> Any:
        return self.conditions is None or self.conditions.hold_in(samples)

    def applies_to(self, batch: Samples) -> Any:
        """Where sums are finite and sizes suit, unless whole numbers overflow on all the rows."""
        variable, offsets = self.variables_of(batch.arrays), [p.offsets for p in batch.panels]
        formula, counts = self.formula, [panel.counts for panel in batch.panels]
        try:
            if formula.whole and formula.overflows(formula.directly(variable, counts)):
                return False
            finite = formula.is_finite(variable, self.lowered.totals, offsets)
        except (ArithmeticError, TypeError, ValueError):
            return False
        return finite & self.suits_sizes_of(batch)

    def with_dtypes(self, dtypes: Sequence[Any]) -> Self:
        return self if is_jitted(self.function) else super().with_dtypes(dtypes)

    def copies(self) -> int:
        return 4 + len(self.formula.steps) + len(self.lowered.totals) // len(self.formula.groups)

    def cost_on(self, size: int) -> float:
        return size * (0.5 * len(self.lowered.totals) + 5 * len(self.formula.windows))

    def on_resamples(self, blocks: Sequence[Any]) -> Array:
        *outcomes, count, _ = blocks[0].shape
        step = max(1, VALUES_PER_CALL * count // sum(block.size for block in blocks))
        values = np.empty((*self.own_shape, *outcomes, count))
        for start in range(0, count, step):
            some = [block[..., start : start + step, :] for block in blocks]
            values[..., start : start + step] = self._by_sums(some)
        return values

    def _by_sums(self, blocks: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            known = known_of_samples(self.formula, self.lowered, self.variables_of(blocks))
        shape = blocks[0].shape[:-1]
        known = [np.reshape(value, (1, -1)) if np.ndim(value) else value for value in known]
        values, cancelled = self.lowered.values(known, 1, math.prod(shape))
        values = values.reshape(*self.own_shape, *shape)
        if cancelled is not None and (spoilt := cancelled.reshape(shape)).any():
            values[..., spoilt] = self([block[spoilt] for block in blocks])
        return values

    def terms_of(self, samples: Sequence[Array]) -> Sequence[Array]:
        if len(self.formula.groups) > 1 or not self.formula.smooth:
            return samples
        variable = self.variables_of(samples)
        features = Features(self.formula, self.lowered, variable)
        for index, source in self.formula.variables.items():
            features.origins[index] = np.nan_to_num(variable(source).mean(axis=-1, keepdims=True))
        return [features.of(total) for total in self.lowered.totals if total.product] or samples

    def range_given(self, samples: Samples) -> tuple[Any, Any]:
        formula, variable = self.formula, self.variables_of(samples.arrays)
        sources, layout = formula.sources, (*samples.shape, *samples.batch_shape)
        codes = np.zeros((*layout, len(sources)), np.uint8)  # positions in `_SPANS`
        for column, source in enumerate(sources.values()):
            values, at = variable(source), samples.panels[source.group].offsets
            codes[..., column] = in_every_row(values >= 0, at)
            if (binary := are_binary([values], [at])) is not False:
                codes[..., column] += binary
        rows = codes.view(f"V{len(sources)}").ravel().tolist()
        ranges = {
            row: _ranges(formula.nodes, formula.outputs, tuple(sources), row) for row in {*rows}
        }
        low, high = np.array([*map(ranges.__getitem__, rows)]).T
        return low.reshape(self.own_shape + layout), high.reshape(self.own_shape + layout)

    def may_have_bounds(self, low: Array, high: Array) -> Array:
        """For each outcome, whether some value is a ratio, which may have limits beside these."""
        kinds, outputs = shape.kinds_of(self.formula.nodes), self.formula.outputs
        is_open = np.isinf(high - low).reshape(len(outputs), *low.shape[len(self.own_shape) :])
        return is_open[[kinds[node].divides for node in outputs]].any(axis=0)

    def as_named(self, samples: Samples) -> tuple[Statistic, Samples]:
        """A plain mean or sum of work on rows, or a difference of two, as the named statistic.

        That has what a proportion's interval needs.
        """
        formula = self.formula
        last = formula.nodes[formula.outputs[0]]
        terms = [formula.nodes[i] for i in last[1:]] if last[0] is op.SUBTRACT else [last]
        named = {MEAN: moments.MEAN, op.TOTAL: moments.SUM}.get(terms[0][0])
        if named is None or self.own_shape or len(terms) != len(samples.panels):
            return self, samples
        variable, panels = self.variables_of(samples.arrays), []
        for group, (panel, term) in enumerate(zip(samples.panels, terms)):
            if term[0] is not terms[0][0] or formula.nodes[term[1]][0] is not op.INPUT:
                return self, samples
            if formula.subsets[formula.nodes[term[-1]][1]] != (group, None):
                return self, samples
            source = formula.variables[formula.nodes[term[1]][1]]
            panels.append(replace(panel, samples=(np.ascontiguousarray(variable(source)),)))
        return replace(named, name=self.name), samples.with_panels(panels)
