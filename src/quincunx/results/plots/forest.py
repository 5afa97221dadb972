"""Estimates side by side."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.results.plots.canvas import MAIN, Axes, axes, finish

_LINE_INCHES = 0.14  # of 10-point text


def forest(
    ax: Axes | None,
    labels: Sequence[Any],
    estimates: Any,
    ends: tuple[Any, Any] | None,
    names: tuple[Any, Any],
    notes: Sequence[str] | None = None,
) -> Axes:
    """A row for each label. An infinite end runs to the edge; ``notes`` stand on the right.

    Where the labels would overlap, only every so many rows have theirs.
    """
    ax, rows = axes(ax, height=min(1.2 + 0.25 * len(labels), 30)), np.arange(len(labels))
    ax.plot(estimates, rows, "o", color=MAIN, markersize=4.5)
    if ends is not None:
        finite = np.ma.masked_invalid(np.concatenate([estimates, *ends]))
        margin = 0.05 * (finite.max() - finite.min())
        ax.hlines(rows, *np.clip(ends, finite.min() - margin, finite.max() + margin), color=MAIN)
    texts = [", ".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in labels]
    step = math.ceil(len(labels) * _LINE_INCHES * ax.figure.dpi / ax.bbox.height)
    ax.set_yticks(rows[::step], texts[::step], parse_math=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    for row, note in zip(rows[::step], (notes or ())[::step]):
        ax.text(1.01, row, note, transform=ax.get_yaxis_transform(), va="center", size="small")
    return finish(ax, *names)
