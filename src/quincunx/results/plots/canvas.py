"""Axes, colours and text that all the pictures share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from quincunx.data.frames import shown
from quincunx.data.options import suggestion

Axes: TypeAlias = Any

# Okabe and Ito's colours, which stay distinct for colour-blind readers and in grey.
MAIN, ACCENT, MUTED, INK = "#0072B2", "#D55E00", "#B8C4CE", "#222222"
PALETTE = (MAIN, ACCENT, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK, "#999999")
_LEGEND_CHARACTERS = 42


def axes(ax: Axes | None, height: float = 3.6) -> Axes:
    """The user's Axes, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError(
            'plots need Matplotlib; install it with pip install matplotlib, or as the extra "plot"'
        ) from None
    ax = pyplot.subplots(figsize=(6.0, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def finish(ax: Axes, x: Any, y: Any) -> Axes:
    """Name the axes and add a legend. Names are never read as mathematics."""
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)
    if labels := ax.get_legend_handles_labels()[1]:
        columns = 3 if len("".join(labels[:3])) <= _LEGEND_CHARACTERS else 2
        options = {"frameon": False, "fontsize": "small", "ncols": columns, "borderaxespad": 0}
        legend = ax.legend(loc="lower left", bbox_to_anchor=(0, 1.02), **options)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return ax


def one_or_two(parameters: Any, names: Sequence[str]) -> list[int]:
    """Which parameters to draw: by default the first two."""
    if parameters is None:
        return list(range(min(2, len(names))))
    chosen = [parameters] if isinstance(parameters, str) else list(parameters)
    if len(set(chosen)) != len(chosen) or not 1 <= len(chosen) <= 2:
        raise ValueError(f"parameters is {parameters!r} but must name one or two")
    return [position_of(name, names, "parameters") for name in chosen]


def position_of(quantity: Any, labels: Sequence[Any], argument: str = "quantity") -> int:
    """Which of several quantities to draw: by its label in the summary, or else by number."""
    labels = list(labels)
    if quantity in labels:
        return labels.index(quantity)
    if isinstance(quantity, int) and 0 <= quantity < len(labels):
        return quantity
    raise ValueError(
        f"{argument} is {quantity!r} but must be one of {shown(labels, 12)}"
        + suggestion(quantity, labels)
    )
