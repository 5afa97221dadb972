"""The picture of a test's power."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.results.plots.canvas import MUTED, PALETTE, Axes, axes, finish


def power_curve(
    ax: Axes | None, sizes: Sequence[Any], power: Array, errors: Array, level: float, label: str
) -> Axes:
    """Sizes that are tuples stand at their totals, or in turn where those do not set them apart."""
    ax, x, name = axes(ax), np.array([np.sum(size) for size in sizes]), "size of each sample"
    tuples = [isinstance(size, tuple) for size in sizes]
    if any(tuples):
        x = x if all(tuples) and np.unique(x).size == x.size else np.arange(x.size)
        ax.set_xticks(x, [str(size).strip("()") for size in sizes])
        name = "sizes of the samples"
    else:
        ax.locator_params(axis="x", integer=True)
    order, colour = np.argsort(x), PALETTE[len(ax.containers) % len(PALETTE)]
    ax.errorbar(x[order], power[order], errors[order], fmt="o-", ms=4, color=colour, label=label)
    ax.axhline(level, color=MUTED, linestyle="--", linewidth=1)
    ax.set_ylim(0, 1.02)
    return finish(ax, name, "power")
