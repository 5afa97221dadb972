"""Values that a function takes from its samples' sizes, as plain numbers or in branches."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Samples
from quincunx.expressions import operations as op
from quincunx.expressions.graph import Node
from quincunx.statistics.tracing.setting import Setting

_MOST_SIZES = 2**20  # combinations of sizes on which a branch is tried


class OfSizes(NamedTuple):
    """The last of ``nodes``, which are under their numbers. ``groups`` has that of each count."""

    nodes: dict[int, Node]
    groups: dict[int, int]

    def settled_in(self, setting: Setting) -> float | None:
        """Its value, if no resample changes it."""
        spans = [*map(setting.size_range, self.groups.values())]
        if math.prod(map(len, spans)) > _MOST_SIZES:
            return None
        sizes = np.ix_(*(np.arange(span.start, span.stop, 1.0) for span in spans))
        values: dict[int, Any] = dict(zip(self.groups, sizes))
        for i, (operation, *operands) in self.nodes.items():
            if operation is op.NUMBER:
                values[i] = operands[0]
            elif operation is not op.COUNT:
                values[i] = operation.function(*(values[j] for j in operands))
        found = np.ravel(values[max(self.nodes)])
        return float(found[0]) if (found == found[0]).all() else None


class Conditions(NamedTuple):
    """A formula that was traced in this setting holds wherever these have the same values."""

    setting: Setting
    values: tuple[tuple[OfSizes, float | None], ...]

    @np.errstate(all="ignore")
    def _hold_for(self, samples: Samples) -> bool:
        setting = replace(self.setting, samples=samples)
        return all(taken.settled_in(setting) == value for taken, value in self.values)

    def hold_in(self, batch: Samples) -> Array:
        """For each data set. Without clusters, one answers for all those of its sizes."""
        count = batch.panels[0].sets.count
        sizes = np.reshape(np.arange(count) if batch.clustered else batch.totals, (-1, count))
        _, examples, kinds = np.unique(sizes, axis=1, return_index=True, return_inverse=True)
        return np.array([self._hold_for(batch.alone(number)) for number in examples])[kinds]
