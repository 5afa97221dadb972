"""The peaks of a contaminated normal that take a few rows which happen to agree for the good ones.

Its likelihood is unbounded, and with several coefficients such a peak is often the highest.
"""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions import ContaminatedNormal
from quincunx.models.model import Spurious

_ROWS_FOR_A_PARAMETER = 4  # in simulations, the spurious peaks that are highest have under three
_IF_ALL_ARE = (
    "fraction and inflation are not identifiable: the likelihood peaks only where a few rows that "
    "happen to agree are taken for the good ones; give inflation=, or use qx.StudentT or qx.Normal"
)


def spurious_peaks(model: Any, free: Array, high: Array) -> Spurious | None:
    """None unless it is one whose outliers the user has neither held nor bounded."""
    if not issubclass(model.family, ContaminatedNormal):
        return None
    own = [model.slots.get(name) for name in ("fraction", "inflation")]
    if None in own or not (free & (high == model.high))[own].all():
        return None
    least = min(0.5, _ROWS_FOR_A_PARAMETER * (free.sum() - 2) / model.n)

    def among(points: Array) -> Array:
        fraction, inflation = points.T[own]
        return np.asarray((inflation > 1) & (fraction < 1) & (1 - fraction < least))

    return Spurious(among, "sigma shrinks", _IF_ALL_ARE)
