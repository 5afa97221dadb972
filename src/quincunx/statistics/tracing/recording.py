"""The record of one call of a statistic on symbols."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from quincunx.expressions import operations as op
from quincunx.expressions.graph import ONE, SHARED, Graph
from quincunx.expressions.symbols import UntraceableError
from quincunx.statistics.order import Quantile, TrimmedMean, Windowed
from quincunx.statistics.tracing.formula import MEAN, Formula, Step, Subset, Variable, Windows
from quincunx.statistics.tracing.setting import Setting
from quincunx.statistics.tracing.sizes import OfSizes

_MOST_STEPS = 300  # a longer formula is a loop, and is quicker as written
_MOST_NODES = 4000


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
    settled_values : what the function took from the sizes of these samples and their resamples.
    has_outside_rows : it set its rows beside an array that is not among the data.
    """

    def __init__(self, setting: Setting) -> None:
        self.setting, self.graph = setting, Graph()
        self.width = max(map(len, setting.groups))
        self.steps = [Step(None, (), 1 << position) for position in range(self.width)]
        self.refusal: str | None = None
        self.kinks = self.jumps = self.has_outside_rows = False
        self.settled_values: list[tuple[OfSizes, float | None]] = []
        self.whole: set[int] = set()
        self._step_index: dict[Any, int] = {}
        self._inputs: dict[Any, int] = {}
        self._subsets: dict[Subset, int] = {}

    @property
    def needs_sizes(self) -> bool:
        """Whether the formula, or the reason for having none, may not hold for other sizes."""
        return self.has_outside_rows or bool(self.settled_values)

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
        setting, self.has_outside_rows = self.setting, True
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
        nodes = {i: graph.nodes[i] for i in graph.ancestors([node])}
        taken = OfSizes(nodes, {i: groups[n[1]] for i, n in nodes.items() if n[0] is op.COUNT})
        self.settled_values.append((taken, value := taken.settled_in(self.setting)))
        if value is None:
            self.refuse(
                "it needs a sample's length as a plain number or a branch, and resamples differ"
            )
        return value

    def formula(self, outputs: Sequence[int]) -> Formula:
        """These nodes, and nothing that they are not computed from."""
        nodes, places = self.graph.pruned(outputs)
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
