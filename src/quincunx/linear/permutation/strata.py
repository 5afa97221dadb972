"""A level for each stratum, without a column for each.

By the Frisch-Waugh-Lovell theorem, taking the strata's means out of the response and of every
column leaves the other coefficients and the residuals as those columns would.
"""

from dataclasses import replace

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.linear.refits import COLLINEAR
from quincunx.linear.algebra import lengths, triangle_of
from quincunx.linear.cluster_robust import placed
from quincunx.linear.least_squares import LeastSquares
from quincunx.linear.permutation.scorer import TermFit

_ALIASED = 1e-7  # of a centred column, left once the earlier ones are taken out; R's lm has this


def within_strata(
    columns: Array, response: Array, span: slice, rows: LeastSquares, strata: Array, label: str
) -> tuple[TermFit, Array]:
    """Fit the response, without the columns that the strata account for.

    ``rows`` is any fit with the counts and weights of these rows. The kept columns come second.
    """
    scales = rows.scaled(np.ones(strata.size))
    scales /= scales.max()
    levels = scales / np.sqrt(np.bincount(strata, scales**2))[strata]
    sizes, size = lengths(columns * scales), lengths(rows.scaled(response))
    placement = placed(strata)

    def centred(values: Array) -> Array:
        for _ in range(2):  # the second pass takes out the rounding of a large mean
            values = values - placement.per_unit(values * levels**2).take(strata, axis=-1)
        return values

    columns = centred(columns)
    varying = np.flatnonzero(lengths(columns * scales) > COLLINEAR * sizes)
    kept = varying[_independent(columns[varying] * scales)] if varying.size else varying
    span = slice(*np.searchsorted(kept, [span.start, span.stop]).tolist())
    if span.start == span.stop:
        raise ValueError(
            f"{label} does not vary within strata, beyond the model's other terms, so shuffling "
            "within them cannot test it; if it was assigned to whole strata, pass them as cluster"
        )
    fit = replace(rows.with_columns(columns[kept], centred(response), kept.tolist()), levels=levels)
    if fit.df < 1:
        raise ValueError("a level for each of the strata leaves no residuals; merge strata")
    return TermFit(fit, span, size), kept


def _independent(columns: Array) -> list[int]:
    """Those that are no combination of earlier ones."""
    kept: list[int] = []
    axes = np.zeros((len(columns), len(columns)))
    for j, column in enumerate(triangle_of(columns / lengths(columns)[:, None]).T):
        for _ in range(2):
            column = column - (axes[: len(kept)] @ column) @ axes[: len(kept)]
        if (length := np.linalg.norm(column)) > _ALIASED:
            axes[len(kept)] = column / length
            kept.append(j)
    return kept
