"""Pictures of fitted models: means with their bands, and residuals against normal quantiles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.results.plots.canvas import ACCENT, INK, MUTED, PALETTE, Axes, axes, finish
from quincunx.results.plots.curves import scatter

_JITTER = 0.5  # of the room that a level's points have
_LONG_LABELS = 60  # characters in all, beyond which the names of levels are slanted
_GOLDEN = (5**0.5 - 1) / 2


class Series(NamedTuple):
    """The rows of one level, each with its share of the largest dot, and their fitted means.

    ``means`` has a row of means at ``places``, and perhaps rows of low and high ends.
    """

    label: str
    x: Array
    y: Array
    sizes: Array | None
    places: Array
    means: Array


def _colours(series: Sequence[Series]) -> list[tuple[str, str]]:
    """For the dots and for the means."""
    return [(INK, ACCENT)] if len(series) == 1 else [(colour, colour) for colour in PALETTE]


def _keep_to_the_data(ax: Axes, series: Sequence[Series]) -> None:
    """A band that runs far beyond the rows must not squash them."""
    values = np.ma.masked_invalid(np.concatenate([[*one.y, *one.means[0]] for one in series]))
    (bottom, top), margin = ax.get_ylim(), 0.5 * np.ptp(values.compressed())
    if margin:
        ax.set_ylim(max(bottom, values.min() - margin), min(top, values.max() + margin))


def mean_curves(ax: Axes | None, series: Sequence[Series], names: Sequence[Any], log: bool) -> Axes:
    """A curve for each level, over its rows."""
    ax = axes(ax)
    for one, (dots, colour) in zip(series, _colours(series)):
        scatter(ax, one.x, one.y, dots, one.sizes)
        ax.plot(one.places, one.means[0], color=colour, label=one.label or "fitted mean")
        if len(one.means) > 1:
            ax.fill_between(one.places, *one.means[1:], color=colour, alpha=0.2, linewidth=0)
    if len(series[0].means) > 1:
        colour = ACCENT if len(series) == 1 else INK
        ax.fill([], [], color=colour, alpha=0.2, linewidth=0, label="95% confidence band")
    if log:
        x = np.concatenate([one.x for one in series])
        if x.all():
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=x[x > 0].min(), linscale=0.4)
        ax.xaxis.set_major_formatter("{x:g}")
    _keep_to_the_data(ax, series)
    return finish(ax, *names)


def level_means(
    ax: Axes | None, series: Sequence[Series], names: Sequence[Any], levels: Sequence[Any]
) -> Axes:
    """A mean and its interval at each level of one factor; x numbers those levels."""
    ax, room = axes(ax), 0.8 / len(series)
    for number, (one, (dots, colour)) in enumerate(zip(series, _colours(series))):
        shift = room * (number - (len(series) - 1) / 2)
        jitter = _JITTER * room * (np.arange(one.x.size) * _GOLDEN % 1 - 0.5)
        scatter(ax, one.x + shift + jitter, one.y, dots, one.sizes, faint=True)
        label = one.label or "fitted mean" + ", with 95% interval" * (len(one.means) > 1)
        ax.plot(one.places + shift, one.means[0], "D", color=colour, markersize=5.5, label=label)
        if len(one.means) > 1:
            ax.vlines(one.places + shift, *one.means[1:], color=colour, linewidth=2)
    texts = [str(level) for level in levels]
    slant = {"rotation": 45, "ha": "right"} if len("".join(texts)) > _LONG_LABELS else {}
    ax.set_xticks(range(len(texts)), texts, parse_math=False, **slant)
    ax.set_xlim(-0.6, len(texts) - 0.4)
    _keep_to_the_data(ax, series)
    return finish(ax, *names)


def normal_quantiles(ax: Axes | None, residuals: Array, name: Any) -> Axes:
    """Sorted residuals against a normal's, with the range in which each should lie."""
    from scipy.special import betaincinv, ndtri

    ax, n = axes(ax), residuals.size
    expected = ndtri((np.arange(n) + 0.625) / (n + 0.25))  # Blom's plotting positions
    ranks = np.unique(np.searchsorted(expected, np.linspace(expected[0], expected[-1], 200)))
    ranks = np.minimum(ranks, n - 1)
    low, high = (ndtri(betaincinv(ranks + 1, n - ranks, q)) for q in (0.025, 0.975))
    ax.fill_between(
        expected[ranks], low, high, color=MUTED, linewidth=0, label="95% pointwise band"
    )
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=ACCENT, label="a right model")
    scatter(ax, expected, np.sort(residuals))
    return finish(ax, "normal quantile", f"quantile residual of {name}")
