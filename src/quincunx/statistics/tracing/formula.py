"""A traced statistic: work on single rows, reductions over the rows, and a formula of those."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.data.offsets import Offsets, in_every_row
from quincunx.expressions import operations as op
from quincunx.expressions.graph import SHARED, Node
from quincunx.expressions.operations import Operation
from quincunx.statistics.order import Windowed
from quincunx.statistics.smooth import origins_of

_LARGEST_WHOLE = 2.0**53  # floats hold whole numbers to here, and int64 overflows 1,024 times later
_ROUNDED_MEAN = 16 * EPSILON  # how far adding up equal values can leave their mean from them


class Extra(Operation):
    """An operation that only statistics have, and the interpreter lacks."""

    def __reduce__(self) -> tuple[Any, ...]:
        return extra, (self.name, self.function)


@functools.cache
def extra(name: str, function: Any) -> Operation:
    return Extra(name, function)


MEAN = extra("mean", None)  # its operands are those of a total


class Step(NamedTuple):
    """NumPy's work on each row alone: a function of earlier steps, a sample, or a constant.

    Attributes
    ----------
    uses : the samples that it depends on, as bits. A fixed column has the bit after theirs.
    """

    function: Any
    operands: tuple[int, ...]
    uses: int
    constant: Any = None


class Variable(NamedTuple):
    """A step on the rows of one group of samples."""

    group: int
    step: int


class Subset(NamedTuple):
    """The rows of a group that a reduction takes: all, or those where the step ``mask`` is true."""

    group: int
    mask: int | None = None


class Windows(NamedTuple):
    """Quantiles or a trimmed mean of a variable, and the input of the graph that each one is."""

    variable: Variable
    subset: Subset
    statistic: Windowed
    inputs: tuple[int, ...]


class Split(NamedTuple):
    """A value as ``base + rest``, either of which may be None for zero.

    The base comes from the variables' origins and the numbers of rows. Sums and differences keep it
    apart, so a large common offset cancels exactly and takes no digits from the rest.
    """

    base: Any
    rest: Any


class Values:
    """Every node's value, in any arithmetic. Calling it gives one node's, with its parts added.

    ``reduce(operation, values, subset, count)`` gives a total or a mean, and
    ``apply(operation, *operands)`` does all else. In a formula with ``jumps`` a last digit may
    matter, so ``(mean - 0.5) * 10`` is not multiplied out.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        leaf: Callable[[Node], Split],
        reduce: Callable[[Operation, Any, int, Any], Any],
        apply: Callable[..., Any],
        jumps: bool = False,
    ) -> None:
        self.parts: list[Split] = []
        self._nodes, self._reduce, self._apply, self._jumps = nodes, reduce, apply, jumps
        for node in nodes:
            self.parts.append(leaf(node) if node[0].is_leaf else Split(*self._of(*node)))

    def __call__(self, node: int) -> Any:
        return self._joined(op.ADD, *self.parts[node])

    def _joined(self, operation: Operation, a: Any, b: Any) -> Any:
        if a is None or b is None:
            return a if b is None else b if operation is op.ADD else self._apply(op.NEGATIVE, b)
        return self._apply(operation, a, b)

    def _of(self, operation: Operation, *operands: int) -> Sequence[Any]:
        apply, first, last = self._apply, self.parts[operands[0]], self.parts[operands[-1]]
        if operation is op.TOTAL or operation is MEAN:
            base, subset = first.base, self._nodes[operands[-1]][1]
            if operation is op.TOTAL and base is not None:
                base = apply(op.MULTIPLY, base, last.base)
            return base, self._reduce(operation, first.rest, subset, last.base)
        if operation in (op.ADD, op.SUBTRACT) and not self._jumps:
            return [self._joined(operation, a, b) for a, b in zip(first, last)]
        if operation is op.NEGATIVE:
            return [self._joined(op.SUBTRACT, None, part) for part in first]
        if operation in (op.MULTIPLY, op.DIVIDE) and last.rest is None:
            return [None if p is None else apply(operation, p, last.base) for p in first]
        if operation is op.MULTIPLY and first.rest is None:
            return [None if p is None else apply(operation, first.base, p) for p in last]
        value = apply(operation, *map(self, operands))
        return (value, None) if all(self.parts[i].rest is None for i in operands) else (None, value)


def by_numpy(operation: Operation, *operands: Any) -> Any:
    return operation.function(*operands)


@dataclass(frozen=True)
class Formula:
    """What a function was seen to compute.

    Attributes
    ----------
    groups : the samples whose rows go together.
    steps : the work on rows, which starts with the samples of the largest group.
    nodes, outputs : a graph, and the nodes that were returned. Its inputs are `variables` or
        `windows`, and its parts are `subsets`.
    whole : the nodes that NumPy would hold as whole numbers.
    kinks, jumps : whether what it does with its sums has any. At a jump a last digit may matter,
        so a mean of whole numbers must then be their plain sum over their number.
    subtract : what takes an origin from a variable.
    """

    groups: tuple[tuple[int, ...], ...]
    steps: tuple[Step, ...]
    variables: dict[int, Variable]
    subsets: dict[int, Subset]
    windows: tuple[Windows, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    whole: tuple[int, ...]
    kinks: bool
    jumps: bool
    subtract: Callable[[Array, Array], Array] = np.subtract

    @property
    def smooth(self) -> bool:
        return not (self.kinks or self.jumps or self.windows)

    @functools.cached_property
    def sources(self) -> dict[int, Variable]:
        """The variable behind each input of the graph."""
        return self.variables | {i: found.variable for found in self.windows for i in found.inputs}

    @functools.cached_property
    def steps_taken(self) -> list[int]:
        """The steps that reductions take, as variables or as masks."""
        masks = [subset.mask for subset in self.subsets.values() if subset.mask is not None]
        return sorted({*(source.step for source in self.sources.values()), *masks})

    def origin_for(
        self, values: Array, sets: Offsets | None = None, *, is_multiplied: bool = False
    ) -> Array:
        """A finite value to take sums about, with the data sets along the last axis."""
        if self.jumps:
            return np.zeros((*values.shape[:-1], sets.count if sets else 1))
        origin = origins_of(values, sets, only_if_far=not is_multiplied)
        return np.where(np.isfinite(origin), origin, 0.0)

    def _about_origin(self, values: Array) -> Split:
        if np.count_nonzero(origin := self.origin_for(values)):
            return Split(origin, self.subtract(values, origin))
        return Split(None, values)

    def columns(self, samples: Sequence[Array]) -> list["Columns"]:
        return [Columns(self.steps, [samples[i] for i in group]) for group in self.groups]

    def directly(
        self,
        variable: Callable[[Variable], Array],
        weights: Sequence[Array | None] | None = None,
        windows: dict[int, Split] | None = None,
    ) -> Callable[[int], Any]:
        """Each node's value in as many passes over the rows as the function makes.

        Nothing is multiplied out, and equal values have exactly their mean. ``weights`` counts each
        group's rows, and ``windows`` are then given. Values keep a last axis of length 1.
        """
        counts: dict[int, Any] = {}
        for index, (group, mask) in self.subsets.items():
            own = None if weights is None else weights[group]
            if mask is not None:
                chosen = variable(Variable(group, mask))
                own = chosen if own is None else chosen * own
            counts[index] = own
        if windows is None:
            windows = self.windows_of(variable)

        def leaf(node: Node) -> Split:
            if node[0] is op.NUMBER:
                return Split(node[1], None)
            if node[0] is op.COUNT:
                if (own := counts[node[1]]) is not None:
                    return Split(own.sum(axis=-1, keepdims=True), None)
                rows = variable(Variable(self.subsets[node[1]].group, 0)).shape[-1]
                return Split(float(rows), None)
            if node[2] == SHARED:
                return windows[node[1]]
            return self._about_origin(variable(self.variables[node[1]]))

        def reduce(operation: Operation, values: Array, subset: int, count: Any) -> Array:
            first, own = values[..., :1], counts[subset]
            if own is not None:
                values, own = np.broadcast_arrays(values, own)
                first = np.take_along_axis(values, (own > 0).argmax(axis=-1, keepdims=True), -1)
                values = np.where(own > 0, values * own, 0.0)
            total = np.add.reduce(values, axis=-1, keepdims=True)
            if operation is op.TOTAL:
                return total
            mean = total / count
            return np.where(abs(mean - first) < _ROUNDED_MEAN * abs(first), first, mean)

        with np.errstate(all="ignore"):
            return Values(self.nodes, leaf, reduce, by_numpy, self.jumps)

    def windows_of(
        self, variable: Callable[[Variable], Array], *, centred: bool = True
    ) -> dict[int, Split]:
        """Each window's value, by sorting."""
        found: dict[int, Split] = {}
        for source, subset, statistic, inputs in self.windows:
            values = variable(source)
            origin, values = self._about_origin(values) if centred else (None, values)
            if subset.mask is None:
                means = _of_all(statistic, values)
            else:
                means = _of_chosen(statistic, values, variable(Variable(subset.group, subset.mask)))
            means = means.reshape(len(inputs), *values.shape[:-1], 1)
            found |= {index: Split(origin, mean) for index, mean in zip(inputs, means)}
        return found

    def stacked(self, value_of: Callable[[int], Any], shape: tuple[int, ...]) -> Array:
        """The outputs of `directly` along a first axis, each of this shape."""
        values = np.empty((len(self.outputs), *shape, 1))
        with np.errstate(all="ignore"):
            for row, node in enumerate(self.outputs):
                values[row] = value_of(node)
        return values[..., 0]

    def overflows(self, value_of: Callable[[int], Any]) -> bool:
        """Whether a whole number among the values of `directly` is too large to be trusted."""
        return any(np.count_nonzero(abs(value_of(node)) > _LARGEST_WHOLE) for node in self.whole)

    def is_finite(
        self,
        variable: Callable[[Variable], Array],
        totals: Sequence[Any],
        offsets: Sequence[Offsets | None] = (),
    ) -> Any:
        """Whether all that is added up or sorted is finite, so that a weight of zero removes it.

        Given the ``offsets`` of a batch's groups, it says so of each data set.
        """

        def always(holds: Array, group: int) -> Any:
            if not offsets:
                return holds.all()
            return in_every_row(holds.reshape(-1, holds.shape[-1]), offsets[group]).all(axis=0)

        taken = {(self.variables[i], self.subsets[s]) for s, product in totals for i in product}
        found = np.True_
        for source, (group, mask) in taken | {window[:2] for window in self.windows}:
            holds = np.isfinite(variable(source))
            if mask is not None:
                holds = holds | ~(variable(Variable(group, mask)) > 0)
            found = found & always(holds, group)
        for group, mask in {window.subset for window in self.windows}:
            if mask is not None:
                found = found & ~always(variable(Variable(group, mask)) == 0, group)
        return found


def _of_all(statistic: Windowed, values: Array) -> Array:
    ordered = np.sort(values)
    return np.where(np.isnan(ordered[..., -1]), np.nan, statistic.of_sorted(ordered))


def _of_chosen(statistic: Windowed, values: Array, mask: Array) -> Array:
    """Windows of the values where the mask is true, for all rows of each size at once."""
    ordered = np.sort(np.where(mask, values, np.nan)).reshape(-1, values.shape[-1])
    sizes = np.count_nonzero(mask, axis=-1, keepdims=True).ravel()
    means = np.full((len(statistic.windows(2)), sizes.size), np.nan)
    for size in np.unique(sizes[sizes > 0]):
        means[:, sizes == size] = _of_all(statistic, ordered[sizes == size, :size])
    return means


class Columns:
    """The steps on one group's samples. Each is done once, by NumPy, in the samples' own types."""

    def __init__(self, steps: Sequence[Step], samples: Sequence[Array]) -> None:
        self.steps, self.shape = steps, samples[0].shape
        self._done: dict[int, Any] = dict(enumerate(samples))
        self._floats: dict[int, Array] = {}

    def _typed(self, index: int) -> Any:
        if index not in self._done:
            function, operands, _, constant = self.steps[index]
            self._done[index] = function(*map(self._typed, operands)) if operands else constant
        return self._done[index]

    def of(self, variable: Variable) -> Array:
        """The variable's step on these rows, whichever group it is of."""
        return self[variable.step]

    def __getitem__(self, index: int) -> Array:
        if index not in self._floats:
            with np.errstate(all="ignore"):
                values = np.asarray(self._typed(index), np.float64)
            is_full = values.shape == self.shape
            self._floats[index] = values if is_full else np.broadcast_to(values, self.shape)
        return self._floats[index]
