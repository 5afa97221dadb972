"""The picture of a censored fit: its survival curve beside the data's own."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.fitting.checking.turnbull import survival_curve
from quincunx.models.censoring import limits_of
from quincunx.models.family import FamilyModel
from quincunx.results.plots.canvas import INK, PALETTE, Axes, axes, finish

_COLOURS = PALETTE[: PALETTE.index(INK)]  # which is for the legend
_POINTS = 200
_MOST_LAWS = 2000  # an average over more rows than this is taken over so many, evenly spaced
_MOST_MARKS = 200


def _groups(model: FamilyModel) -> dict[str, Array]:
    """The rows at each level of the columns that have few, as far as there are colours."""
    size = model.response.size
    codes, labels = np.zeros(size, np.int64), [""]
    for name, values in model.arguments.items():
        levels, own = np.unique(
            values.astype(str) if values.dtype == object else values, return_inverse=True
        )
        if levels.size > len(_COLOURS):
            continue
        pairs, crossed = np.unique(codes * levels.size + own, return_inverse=True)
        if len(labels) < pairs.size <= len(_COLOURS):
            shown = [f"{level:g}" if levels.dtype.kind == "f" else level for level in levels]
            codes = crossed
            labels = [
                f"{labels[pair // levels.size]}, {name} = {shown[pair % levels.size]}"
                for pair in pairs
            ]
    return {label[2:]: np.flatnonzero(codes == code) for code, label in enumerate(labels)}


def _mean_survival(law: Any, rows: Array, counts: Array, x: Array) -> Array:
    """What the model expects of a curve that ignores the differences between these rows."""
    if not law.batch_shape:
        return law.sf(x)
    table = np.array([np.broadcast_to(v, law.batch_shape)[rows] for v in law.params.values()])
    if rows.size > _MOST_LAWS:
        order, ranks = np.lexsort(table), (np.arange(_MOST_LAWS) + 0.5) * counts.sum() / _MOST_LAWS
        table = table[:, order[counts[order].cumsum().searchsorted(ranks)]]
        counts = np.ones(_MOST_LAWS)
    table, at = np.unique(table, axis=1, return_inverse=True)
    counts = np.bincount(at.ravel(), counts)
    return type(law)(**dict(zip(law.params, table))).sf(x[:, None]) @ counts / counts.sum()


def plot_survival(ax: Axes | None, model: FamilyModel, point: Array) -> Axes:
    """A pair of curves for each level of the factors, each averaged over the other columns."""
    limits, law, ax = limits_of(model), model.distribution(point), axes(ax)
    assert limits is not None
    lower, upper = limits
    ends = np.append(lower, upper)
    first, last = ends[np.isfinite(ends)].min(), ends[np.isfinite(ends)].max()
    least, margin = law.support.low, (last - first) / 20
    first = least if first - least < last - first else max(first - margin, least)
    x = np.linspace(first, min(last + margin, law.support.high), _POINTS)
    x = np.union1d(x, np.quantile(np.unique(model.response), np.linspace(0, 1, _POINTS // 4)))

    groups, counts = _groups(model), model.occurrences
    for (label, rows), colour in zip(groups.items(), _COLOURS):
        corners, heights = survival_curve(lower[rows], upper[rows], counts[rows])
        if heights.size and heights[0] == 1:
            corners, heights = np.append(first, corners), np.append(1, heights)
        seen = INK if len(groups) == 1 else colour
        ax.plot(corners, heights, color=seen, linewidth=1)
        marks = np.unique(lower[rows][(upper[rows] == np.inf) & (lower[rows] > -np.inf)])
        if 0 < marks.size <= _MOST_MARKS:
            ax.plot(marks, np.interp(marks, corners, heights), "|", color=seen, markersize=5)
        label = label or f"fitted {type(law).__name__}"
        fitted = _mean_survival(law, rows, counts[rows], x)
        ax.plot(x, fitted, color=colour, linewidth=2, alpha=0.8, label=label)
    is_right = ((lower == upper) | (upper == np.inf)).all()
    ax.plot([], [], color=INK, linewidth=1, label="Kaplan-Meier" if is_right else "Turnbull")
    ax.set_ylim(0, 1.03)
    return finish(ax, model.label, "probability of a greater value")
