"""The false discovery rate, and noticing when too few resamples are what stops a discovery."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.errors import warn

if TYPE_CHECKING:
    import pandas as pd

_USUAL_RATE = 0.05
_UNLIKELY = 0.01  # about how often data with no effects may draw the warning, by each of its signs
_MARGIN = 20  # suggested resamples, over the fewest with which one effect alone could be found


def benjamini_hochberg(pvalues: Any) -> Array:
    """The q-values of all the p-values that are not NaN, in their shape."""
    qvalues = np.array(pvalues, np.float64)
    known = ~np.isnan(qvalues)
    if np.count_nonzero(known) > 1:
        from scipy.stats import false_discovery_control

        qvalues[known] = false_discovery_control(qvalues[known])
    return qvalues


def with_qvalues(table: "pd.DataFrame") -> "pd.DataFrame":
    """A table of tests, with a last column that adjusts across its rows."""
    table["qvalue"] = benjamini_hochberg(table["pvalue"])
    return table


class Discoveries:
    """For results that have a ``pvalue``."""

    @property
    def qvalue(self) -> Any:
        """For each p-value, the least false discovery rate at which it is a discovery.

        This is Benjamini and Hochberg's (1995) adjustment. NaN p-values are left out of it.
        """
        pvalues = self.pvalue  # type: ignore[attr-defined]
        return 0 * pvalues + benjamini_hochberg(pvalues)  # which keeps their names

    def _qvalue_column(self) -> dict[str, Any]:
        """For a summary, which has one only if there are several p-values."""
        return {"qvalue": self.qvalue} if np.size(self.pvalue) > 1 else {}  # type: ignore[attr-defined]


def warn_of_floor(
    pvalues: Array,
    qvalues: Array,
    at_floor: Array,
    family_wise: Array | None = None,
    remedy: str = "",
) -> None:
    """Warn if p-values that no resample reached are no discoveries, and yet seem to be real.

    Among many nulls a few reach the floor by chance. So there must be too many for that, or one
    must stand out by its ``family_wise`` p-value. ``remedy`` leads up to the options to try.
    """
    from scipy.special import bdtrc

    held = at_floor & (qvalues > _USUAL_RATE)
    if not held.any():
        return
    count, tests = np.count_nonzero(held), np.count_nonzero(~np.isnan(pvalues))
    floor = pvalues[held].max()
    is_crowded = bdtrc(count - 1, tests, floor) <= _UNLIKELY
    if is_crowded or (family_wise is not None and family_wise[held].min() <= _UNLIKELY):
        power = math.ceil(math.log10(_MARGIN * tests / _USUAL_RATE))
        warn(
            f"{count:,} of {tests:,} p-values are as small as their resamples allow ({floor:.2g}), "
            f"which keeps their q-values above {_USUAL_RATE}; try {remedy}n_resamples=10**{power} "
            "with stop_after=50, so that only the small p-values take the time"
        )
