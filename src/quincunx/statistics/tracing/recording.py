"""The record of one call of a statistic on symbols."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from quincunx.expressions import operations as op
from quincunx.expressions.graph import ONE, SHARED, ZERO, Graph
from quincunx.expressions.symbols import UntraceableError
from quincunx.statistics.order import Quantile, TrimmedMean, Windowed
from quincunx.statistics.tracing.formula import MEAN, Formula, Step, Subset, Variable, Windows
from quincunx.statistics.tracing.setting import Setting

_MOST_STEPS = 300  # a longer formula is a loop, and is quicker as written
_MOST_NODES = 4000
_MOST_SIZES = 2**20  # combinations of sizes on which a branch is tried


def unit_weights(values: Any) -> Any:
    """The step for weights. Sums are taken under them, so that each is 1 here."""
    return np.ones(np.shape(values))


class Part(NamedTuple):
    """Some rows of one group, as a step if only rows went into them, or as a node, or as both."""

    subset: Subset
    step: int | None
    node: int | None = None


class Recorder:
    """
    Attributes
    ----------
    kinks, jumps, whole : as for `Formula`.
    refusal : why tracing ended, which stands even if the function caught the exception.
    needs_sizes : the formula holds only for the sizes of these samples and their resamples.
    """

    def __init__(self, setting: Setting) -> None:
        self.setting, self.graph = setting, Graph()
        self.width = max(map(len, setting.groups))
        self.steps = [Step(None, (), 1 << position) for position in range(self.width)]
        self.refusal: str | None = None
        self.kinks = self.jumps = self.needs_sizes = False
        self.whole: set[int] = set()
        self._step_index: dict[Any, int] = {}
        self._inputs: dict[Any, int] = {}
        self._subsets: dict[Subset, int] = {}

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise UntraceableError(reason)

    def _added(self, key: Any, step: Step) -> int:
        index = self._step_index.setdefault(key, len(self.steps))
        if index == len(self.steps):
            if index > _MOST_STEPS:
                self.refuse(f"it takes more than {_MOST_STEPS} steps on each row")
            self.steps.append(step)
        return index

    def step(self, function: Any, *operands: int) -> int:
        uses = 0
        for operand in operands:
            uses |= self.steps[operand].uses
        return self._added((function, operands), Step(function, operands, uses))

    def constant(self, value: Any) -> int:
        """The step for what is the same in every row. NumPy tells 1 from 1.0 and True."""
        return self._added((type(value), repr(value)), Step(None, (), 0, value))

    def fixed_column(self, values: Any, group: int) -> int:
        """The step for an outside array, whose values stay in their places as the rows move."""
        setting, self.needs_sizes = self.setting, True
        if not setting.keeps_places or values.shape != (setting.sizes[group],):
            self.refuse("it combines its rows with an array that is not among the data")
        key = values.dtype, values.tobytes()
        return self._added(key, Step(None, (), 1 << self.width, values.copy()))

    def apply(self, operation: op.Operation, *operands: int) -> int:
        nodes = self.graph.nodes
        if len(nodes) > _MOST_NODES:
            self.refuse(f"it takes more than {_MOST_NODES:,} steps")
        first = nodes[operands[0]]
        if operation is op.DIVIDE and first[0] is op.TOTAL and first[-1] == operands[1]:
            return self.graph.add((MEAN, *first[1:]), SHARED, 0)
        return self.graph.apply(operation, *operands)

    def _input(self, key: Any, part: int) -> int:
        return self.graph.input(self._inputs.setdefault(key, len(self._inputs)), part)

    def variable(self, group: int, step: int) -> int:
        return self._input(Variable(group, step), 0)

    def count(self, subset: Subset) -> int:
        return self.graph.count(self._subsets.setdefault(subset, len(self._subsets)))

    def total(self, node: int, subset: Subset) -> int:
        return self.graph.add((op.TOTAL, node, ONE, self.count(subset)), SHARED, 0)

    def window(self, step: int, subset: Subset, level: float, trimmed: bool) -> int:
        """A quantile, or the mean without this share of the rows at each end."""
        if subset.mask is not None and self.setting.outcomes:
            self.refuse("it takes a quantile of chosen rows, in each of several outcomes")
        self.count(subset)  # among which the window lies
        return self._input((Variable(subset.group, step), subset, level, trimmed), SHARED)

    def settled(self, node: int) -> float:
        """The value of what depends only on the samples' sizes, if no resample changes it."""
        graph, groups = self.graph, {i: subset.group for subset, i in self._subsets.items()}
        order = graph.ancestors([node])
        counts = [i for i in order if graph.nodes[i][0] is op.COUNT]
        spans = [self.setting.size_range(groups[graph.nodes[i][1]]) for i in counts]
        reason = "it needs a sample's length as a plain number or a branch, and resamples differ"
        self.needs_sizes = True
        if np.prod([len(span) for span in spans], dtype=float) > _MOST_SIZES:
            self.refuse(reason)
        sizes = np.ix_(*(np.arange(span.start, span.stop, 1.0) for span in spans))
        values: dict[int, Any] = dict(zip(counts, sizes))
        for i in order:
            operation, *operands = graph.nodes[i]
            if operation is op.NUMBER:
                values[i] = operands[0]
            elif operation is not op.COUNT:
                values[i] = operation.function(*(values[j] for j in operands))
        found = np.ravel(values[node])
        if (found != found[0]).any():
            self.refuse(reason)
        return float(found[0])

    def formula(self, outputs: Sequence[int]) -> Formula:
        """These nodes, and nothing that they are not computed from."""
        places = {i: place for place, i in enumerate(self.graph.ancestors([ZERO, ONE, *outputs]))}
        nodes = tuple(
            node if node[0].is_leaf else (node[0], *(places[i] for i in node[1:]))
            for node in map(self.graph.nodes.__getitem__, places)
        )
        inputs, subsets = list(self._inputs), list(self._subsets)
        variables, windows = {}, dict[Any, list[Any]]()
        for _, index, part in (node for node in nodes if node[0] is op.INPUT):
            if part != SHARED:
                variables[index] = inputs[index]
                continue
            variable, subset, level, trimmed = inputs[index]
            cut = level if trimmed else None  # the quantiles of one variable are found together
            windows.setdefault((variable, subset, cut), []).append((level, index))
        counted = {node[1] for node in nodes if node[0] is op.COUNT}
        counted |= {self._subsets[subset] for _, subset, _ in windows}
        return Formula(
            groups=self.setting.groups,
            steps=tuple(self.steps),
            variables=variables,
            subsets={index: subsets[index] for index in sorted(counted)},
            windows=tuple(itertools.starmap(_windows, windows.items())),
            nodes=nodes,
            outputs=tuple(places[node] for node in outputs),
            whole=tuple(places[node] for node in self.whole if node in places),
            kinks=self.kinks,
            jumps=self.jumps,
        )


def _windows(kind: tuple[Variable, Subset, float | None], found: list[Any]) -> Windows:
    (variable, subset, cut), (levels, inputs) = kind, zip(*found)
    statistic: Windowed = Quantile(name="quantiles", q=levels)
    if cut is not None:
        statistic = TrimmedMean(name="trimmed mean", proportion=cut)
    return Windows(variable, subset, statistic, inputs)
