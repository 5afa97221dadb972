"""What ``qx.power`` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.resampling.null_result import RULES
from quincunx.results.base import Result, brief
from quincunx.results.plots.canvas import Axes
from quincunx.results.plots.power import power_curve

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class PowerResult(Result):
    """How often a permutation test rejects. For a list of sizes, the numbers are arrays.

    Attributes
    ----------
    power : the share of studies whose p-value was at most ``significance``.
    monte_carlo_error : its standard error.
    size : as it was asked for: a number, a tuple with one for each group, or a list of those.
    exact : whether the tests went through every arrangement.
    n_undefined : studies that had no p-value. They count as not rejecting.
    traced, why_not_traced : as for a `BootstrapResult`.
    """

    power: Any
    monte_carlo_error: Any
    size: Any
    exact: Any
    n_undefined: Any
    significance: float
    n_simulations: int
    n_resamples: float
    label: str
    design: str
    why_not_traced: str | None
    _tail: str
    _source: str

    @property
    def traced(self) -> bool:
        return self.why_not_traced is None

    @property
    def _sizes(self) -> list[Any]:
        return self.size if isinstance(self.size, list) else [self.size]

    def summary(self) -> "pd.DataFrame":
        """A row for each size."""
        import pandas as pd

        return pd.DataFrame(
            {n: np.ravel(getattr(self, n)) for n in ("power", "monte_carlo_error", "exact")},
            index=pd.Index(self._sizes, name="size", tupleize_cols=False),
        )

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """Power against size, with bars of two Monte Carlo errors.

        ``label`` names the curve, where several share ``ax``.
        """
        errors = 2 * np.ravel(self.monte_carlo_error)
        name = self.label if label is None else label
        return power_curve(ax, self._sizes, np.ravel(self.power), errors, self.significance, name)

    def __repr__(self) -> str:
        effort = "exact" if np.all(self.exact) else f"{self.n_resamples:,} resamples"
        lines = [
            f"Power of the permutation test of the {self.label} ({effort})",
            f"  {self.n_simulations:,} studies from {self._source}",
            f"  {self.design}",
            f"  significance {self.significance:g} ({RULES.get(self._tail, self._tail)})",
        ]
        if isinstance(self.size, list):
            table = self.summary().reset_index().to_string(index=False, float_format="%.4f")
            lines += [f"  {line}" for line in table.splitlines()]
        else:
            error = f"Monte Carlo error {self.monte_carlo_error:.2g}"
            lines.append(f"  size {self.size}: power {brief(self.power)}, {error}")
        if undefined := np.sum(self.n_undefined):
            lines.append(f"  studies with no p-value: {undefined:,}")
        return "\n".join(lines + self._footnotes(0, 0, self.why_not_traced))
