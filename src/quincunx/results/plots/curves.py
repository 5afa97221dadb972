"""Pictures of densities, likelihoods and fitted curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.results.plots.canvas import ACCENT, INK, MAIN, MUTED, Axes, axes, finish

LEVELS = (0.5, 0.95, 0.99)
_VISIBLE = 12.0  # the fall in log-likelihood below which a curve or surface is cropped
_MOST_STEMS = 80
_MOST_VECTOR_POINTS = 5000
_LARGEST_DOT = 9  # times the usual area


def law(ax: Axes | None, x: Array, heights: Array, labels: Sequence[str], discrete: bool) -> Axes:
    """A density or probabilities, with a row of ``heights`` for each set of parameters."""
    ax = axes(ax)
    for row, label in zip(heights, labels):
        colour = MAIN if len(heights) == 1 else None
        if discrete and x.size <= _MOST_STEMS:
            (dots,) = ax.plot(x, row, "o", color=colour, markersize=4, label=label)
            ax.vlines(x, 0, row, color=dots.get_color(), linewidth=1)
            ax.locator_params(axis="x", integer=True)
        else:
            ax.plot(x, row, color=colour, label=label)
    top = heights.max() if discrete else min(heights.max(), 1.5 * heights[:, 1:-1].max())  # poles
    ax.set_ylim(0, 1.05 * top)
    return finish(ax, "x", "probability" if discrete else "density")


def _zoom(set_limits: Any, values: Array, matters: Array) -> None:
    """Show the values that matter and one more on each side."""
    first, last = np.flatnonzero(matters)[[0, -1]]
    if values.size > 1:
        set_limits(values[max(first - 1, 0)], values[min(last + 1, values.size - 1)])


def likelihood(ax: Axes | None, values: Array, falls: Array, name: str) -> Axes:
    """A log-likelihood less its maximum, with the cut that gives the 95% interval."""
    from scipy.special import chdtri

    ax, order = axes(ax), np.argsort(values)
    values, falls = values[order], falls[order]
    ax.plot(values, np.maximum(falls, -1e3 * _VISIBLE), color=MAIN)
    if falls.max() > -1e-6:  # else the maximum lies beyond these values
        best = values[falls.argmax()]
        ax.axvline(best, color=INK, linewidth=1, label=f"best {best:.4g}")
    cut = -chdtri(1, 0.05) / 2
    ax.axhline(cut, color=ACCENT, linestyle="--", label="95% interval")
    top = falls.max()
    _zoom(ax.set_xlim, values, falls > top - _VISIBLE)
    bottom = min(max(falls.min(), top - _VISIBLE), 1.3 * cut)
    ax.set_ylim(bottom, -0.05 * bottom)
    return finish(ax, name, "log-likelihood less its maximum")


def posterior(
    ax: Axes | None, values: Array, density: Array, ends: Sequence[float], name: str
) -> Axes:
    ax = axes(ax)
    ax.plot(values, density, color=MAIN)
    inside = np.r_[ends[0], values[(values > ends[0]) & (values < ends[1])], ends[1]]
    label = "95% credible interval"
    ax.fill_between(inside, np.interp(inside, values, density), color=MUTED, label=label)
    _zoom(ax.set_xlim, values, density > 1e-4 * density.max())
    ax.set_ylim(bottom=0)
    return finish(ax, name, "posterior density")


def contours(
    ax: Axes | None, x: Array, y: Array, falls: Array, cuts: Array, names: Sequence[str], kind: str
) -> Axes:
    """``falls[i, j]`` is the log height at (x[i], y[j]); ``cuts`` bound the regions of `LEVELS`."""
    ax, across, up = axes(ax, height=4.4), np.argsort(x), np.argsort(y)
    x, y, falls = x[across], y[up], falls[np.ix_(across, up)]
    floored = np.maximum(falls, -10 * _VISIBLE).T
    for level, cut, style in zip(LEVELS, cuts, ("-", "--", ":")):
        ax.contourf(x, y, floored, [cut, 1], colors=MAIN, alpha=0.15)
        ax.contour(x, y, floored, [cut], colors=MAIN, linestyles=style, linewidths=1.2)
        ax.plot([], [], style, color=MAIN, label=f"{level:.0%} {kind}")
    i, j = np.unravel_index(falls.argmax(), falls.shape)
    ax.plot(x[i], y[j], "+", color=INK, markersize=9)
    _zoom(ax.set_xlim, x, falls.max(axis=1) > cuts[-1] - 3)
    _zoom(ax.set_ylim, y, falls.max(axis=0) > cuts[-1] - 3)
    return finish(ax, *names)


def scatter(
    ax: Axes, x: Array, y: Array, colour: str = INK, sizes: Array | None = None, faint: bool = False
) -> None:
    """Rows as dots, whose areas may be ``sizes`` as shares of the largest."""
    many = x.size > _MOST_VECTOR_POINTS
    area = 5 if many else 14
    areas = area if sizes is None else np.maximum(_LARGEST_DOT * sizes, 0.3) * area
    alpha = 0.1 if many else 0.3 if faint else 0.45
    ax.scatter(x, y, areas, color=colour, linewidths=0, alpha=alpha, rasterized=many)


def over_data(
    ax: Axes | None,
    data: tuple[Array, Array],
    curve: tuple[Array, Array],
    band: tuple[Array, Array] | None,
    names: Sequence[Any],
) -> Axes:
    ax = axes(ax)
    scatter(ax, *data)
    ax.plot(*curve, color=ACCENT, label="fitted mean")
    if band is not None:
        ax.fill_between(
            curve[0], *band, color=ACCENT, alpha=0.2, linewidth=0, label="95% confidence band"
        )
    return finish(ax, *names)


def residuals(
    ax: Axes | None, fitted: Array, left: Array, name: Any, kind: str = "residual"
) -> Axes:
    ax = axes(ax)
    scatter(ax, fitted, left)
    ax.axhline(0, color=ACCENT)
    return finish(ax, f"fitted {name}", kind)
