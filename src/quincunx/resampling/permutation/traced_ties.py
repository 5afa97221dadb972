"""Exact ties for a traced function of decimal data.

In units of the data's last digit its sums are whole numbers, and its quantiles simple fractions. So
rounding them restores their exact values, from which the formula is computed again in Decimals.
"""

import decimal
import math
import operator
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.resampling.permutation.decimals import Decimals
from quincunx.resampling.permutation.ties import PRECISION
from quincunx.resampling.traced_summing import TracedSummands
from quincunx.statistics.tracing.lowering import Known, Origin, Window

_MOST_ROUNDING = 0.1  # of a whole number, for it to be restored
_IN_DECIMALS: dict[str, Any] = {
    **{"add": operator.add, "subtract": operator.sub, "negative": operator.neg},
    **{"multiply": operator.mul, "divide": operator.truediv, "power": operator.pow},
    **{"absolute": abs, "minimum": min, "maximum": max, "sqrt": Decimal.sqrt},
    **{"exp": Decimal.exp, "log": Decimal.ln, "log10": Decimal.log10},
    **{"log2": lambda a: a.ln() / Decimal(2).ln(), "log1p": lambda a: (1 + a).ln()},
}


class WholeSums:
    """
    Attributes
    ----------
    is_exact : the outcomes whose sums can be restored.
    """

    def __init__(
        self,
        summands: TracedSummands,
        decimals: Mapping[int, Decimals],
        rows: Mapping[Known, int],
        observed: Array,
    ) -> None:
        self.summands, self.rows, self.lowered = summands, rows, summands.lowered
        self.is_exact = np.all([found.is_whole for found in decimals.values()], axis=0)
        formula = summands.formula
        self.is_exact &= all(found.statistic.components for found in formula.windows)
        self.is_exact &= self.lowered.operations <= _IN_DECIMALS.keys()
        if self.is_exact.any():
            self.scales = self._scales(decimals)
            self._of_rows = np.ones((len(observed), summands.outcomes, 1))
            for name, row in rows.items():
                self._of_rows[row, :, 0] = self.scales.get(name, 1.0)
            self.observed = self.restored(observed)[..., 0]

    def _scales(self, decimals: Mapping[int, Decimals]) -> dict[Known, Array]:
        """What makes each input of the formula whole. Outcomes in which it may not are dropped."""
        features, formula = self.summands.features, self.summands.formula
        scale, reach, offset = {}, {}, {}
        for index, source in features.sources.items():
            scale[index], n = decimals[source.step].scale, decimals[source.step].scaled.shape[-1]
            reach[index] = 1 + scale[index] * np.fmax.reduce(
                abs(features.deviation(index)), axis=-1
            )
            offset[index] = abs(features.origins[index][:, 0]) * (scale[index] > 1) * scale[index]
        levels = {
            i: q for w in formula.windows for i, q in zip(w.inputs, w.statistic.fractions or ())
        }
        scales: dict[Known, Array] = {}
        for name in self.lowered.known:
            if isinstance(name, Origin):
                scales[name], error = scale[name.input], 0.0
            elif isinstance(name, Window):
                denominator = levels[name.input].denominator
                scales[name] = scale[name.input] * denominator
                error = denominator * (n * reach[name.input] + offset[name.input])
            else:
                factors = name.product
                scales[name] = np.ones(self.summands.outcomes) * math.prod(
                    scale[i] for i in factors
                )
                share = math.sqrt(n) + sum(offset[i] / reach[i] for i in factors)
                error = n * math.prod(reach[i] for i in factors) * share
            self.is_exact &= 4 * EPSILON * error < _MOST_ROUNDING
        return scales

    def restored(self, table: Array) -> Array:
        return np.rint(table * self._of_rows)

    def samples(self, *, outcome: int) -> list[Array]:
        """The observed column of the table, as `TieResolver` asks a design for the data."""
        return [self.observed[:, outcome % self.summands.outcomes]]

    def score(self, samples: Sequence[Array], outcome: int) -> Decimal:
        """One output, in Decimals, from a column of the restored table."""
        column = samples[0].tolist()
        output, outcome = divmod(outcome, self.summands.outcomes)
        with decimal.localcontext(PRECISION):
            known = []
            for name in self.lowered.known:
                scale = self.scales[name][outcome]
                if name in self.rows:
                    whole = column[self.rows[name]]
                else:
                    fixed = np.ravel(self.summands.fixed[name])
                    whole = round(fixed[outcome % fixed.size] * scale)
                known.append(Decimal(whole) / Decimal(f"{scale:.15g}"))
            values = self.lowered.nodes_at(
                known,
                lambda operation, *operands: _IN_DECIMALS[operation.name](*operands),
                lambda number: Decimal(repr(number)),
                with_flag=False,
            )
        return values[self.lowered.outputs[output]]  # type: ignore[no-any-return]
