"""The picture of many p-values."""

import numpy as np

from quincunx.arrays import Array
from quincunx.results.plots.canvas import ACCENT, INK, MAIN, Axes, axes, finish

_RATE = 0.05
_MOST_POINTS = 2000  # of a crowd, spaced by the logarithm of their ranks


def qq(ax: Axes | None, pvalues: Array, qvalues: Array) -> Axes:
    """Sorted p-values against those expected of no effects, on scales that stretch the small."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    if not order.size:
        raise ValueError("there are no p-values to draw")
    ranks = np.arange(1, order.size + 1)
    expected = -np.log10(ranks / (order.size + 1))
    observed = -np.log10(np.maximum(pvalues[order], np.finfo(float).tiny))
    found = qvalues[order] <= _RATE
    drawn = np.isin(ranks, np.geomspace(1, order.size, _MOST_POINTS).round())
    ax = axes(ax)
    ax.plot([0, expected[0]], [0, expected[0]], color=INK, linewidth=1, label="no effects")
    for chosen, colour, rule in (found, ACCENT, "≤"), (~found, MAIN, ">"):
        if chosen.any():
            label, at = f"q {rule} {_RATE} ({chosen.sum():,})", chosen & drawn
            ax.plot(expected[at], observed[at], "o", color=colour, markersize=3, label=label)
    return finish(ax, "expected -log10 p", "observed -log10 p")
