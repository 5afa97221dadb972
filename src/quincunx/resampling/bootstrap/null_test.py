"""The test that goes with a bootstrap interval."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.results.base import Result, brief, quantity_index, tabulated
from quincunx.results.discoveries import Discoveries

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapTestResult(Result, Discoveries):
    """The test of a value, by the intervals that leave it out.

    Attributes
    ----------
    estimate, null, pvalue : floats, arrays, or Series where the quantities have names. Each
        p-value is for its own quantity, and is not adjusted for the others.
    method, alternative : those of the intervals.
    """

    estimate: Any
    null: Any
    pvalue: Any
    method: str
    alternative: str
    label: str
    _labels: Any

    def summary(self) -> "pd.DataFrame":
        """A row for each quantity: the estimate, the null value and the p-value."""
        import pandas as pd

        numbers = {"estimate": self.estimate, "null": self.null, "pvalue": self.pvalue}
        numbers |= self._qvalue_column()
        columns: dict[str, Any] = {name: np.ravel(values) for name, values in numbers.items()}
        columns |= {"alternative": self.alternative, "method": self.method}
        index = quantity_index(self.label, np.shape(self.estimate), self._labels)
        return pd.DataFrame(columns, index=index)

    def __repr__(self) -> str:
        if np.ndim(self.estimate):
            numbers = {"estimate": self.estimate, "null": self.null, "p-value": self.pvalue}
            lines = tabulated(numbers, self.summary().index)
        else:
            lines = [
                f"estimate {brief(self.estimate)}, null {brief(self.null)}",
                f"p-value {brief(self.pvalue)}",
            ]
        title = f"Bootstrap test of the {self.label} ({self.alternative}, {self.method} interval)"
        return "\n  ".join([title, *lines])
