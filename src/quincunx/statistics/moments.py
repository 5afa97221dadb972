"""The named statistics that are formulas of moments.

Formulas use only the operations that can be traced, and whole-number constants. So they also run
on symbols, to make a kernel's program, and on Decimals, which is how permutation tests settle ties.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.statistics.base import Sum
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.sums import Moments

_SQUARE = ((0, 0),)
_CUBE = (*_SQUARE, (0, 0, 0))


def _variance(group: Moments) -> Any:
    return group.squares() / (group.n - 1)


def _skew(group: Moments) -> Any:
    return group.cubes() / group.squares() / np.sqrt(group.squares() / group.n)


def _kurtosis(group: Moments) -> Any:
    return group.n * (group.fourth_powers() / group.squares()) / group.squares() - 3


def _pearson(pairs: Moments) -> Any:
    r = pairs.cross(0, 1) / (np.sqrt(pairs.squares(0)) * np.sqrt(pairs.squares(1)))
    return np.maximum(np.minimum(r, 1), -1)


def _t(first: Moments, second: Moments | None = None) -> Any:
    if second is None:
        return first.mean() / np.sqrt(_variance(first) / first.n)
    m, n = first.n, second.n
    error = first.squares() / (m * (m - 1)) + second.squares() / (n * (n - 1))
    return first.lead_over(second) / np.sqrt(error)


def _cohen_d(first: Moments, second: Moments) -> Any:
    pooled = (first.squares() + second.squares()) / (first.n + second.n - 2)
    return first.lead_over(second) / np.sqrt(pooled)


def sums_of_squares(groups: Sequence[Moments]) -> tuple[Any, Any]:
    """Those between the groups and within them."""
    n = sum(group.n for group in groups)
    leads = [group.lead_over(groups[0]) for group in groups]
    centre = sum(group.n * lead for group, lead in zip(groups, leads)) / n
    between = sum(group.n * (lead - centre) * (lead - centre) for group, lead in zip(groups, leads))
    return between, sum(group.squares() for group in groups)


def _f(*groups: Moments) -> Any:
    n, (between, within) = sum(group.n for group in groups), sums_of_squares(groups)
    return between * (n - len(groups)) / (within * (len(groups) - 1))


MEAN = Smooth(
    name="mean",
    formula=Moments.mean,
    null_value=0,
    keeps_sign=True,
    share_of_ones=True,
    takes_weights=True,
    dimension=(1,),
    rises_with_shift=True,
    rises_with=Sum.FIRST | Sum.SIGNED,
)
SUM = replace(
    MEAN,
    name="sum",
    formula=Moments.total,
    share_of_ones=False,
    count_of_ones=True,
    rises_with=MEAN.rises_with | Sum.UNCENTRED_FIRST,
)

VAR = Smooth(
    name="var",
    formula=_variance,
    products=_SQUARE,
    least_rows=2,
    range=(0, math.inf),
    dimension=(2,),
    rises_with_shift=False,
)
STD = replace(VAR, name="std", formula=lambda group: np.sqrt(_variance(group)), dimension=(1,))
SKEW = replace(
    VAR, name="skew", formula=_skew, products=_CUBE, range=(-math.inf, math.inf), dimension=(0,)
)
KURTOSIS = replace(
    SKEW, name="kurtosis", formula=_kurtosis, products=(*_CUBE, (0, 0, 0, 0)), range=(-2, math.inf)
)

COVARIANCE = Smooth(
    name="covariance",
    formula=lambda pairs: pairs.cross(0, 1) / (pairs.n - 1),
    products=((0, 0), (0, 1), (1, 1)),  # the squares show when the sums have cancelled
    arity=2,
    least_rows=2,
    designs=("pairings",),
    null_value=0,
    dimension=(1, 1),
    rises_with_shift=False,
    rises_with=Sum.PRODUCTS,
)
PEARSON = replace(COVARIANCE, name="pearson", formula=_pearson, range=(-1, 1), dimension=(0, 0))
SLOPE = replace(
    COVARIANCE,
    name="slope",
    formula=lambda pairs: pairs.cross(0, 1) / pairs.squares(0),
    products=((0, 0), (0, 1)),
    dimension=(-1, 1),
)
PAIRED_RATIO = Smooth(
    name="paired_ratio",
    formula=lambda pairs: pairs.total(0) / pairs.total(1),
    arity=2,
    designs=("samples",),
    null_value=1,
    keeps_sign=True,
    takes_weights=True,
    dimension=(1, -1),
    rises_with_shift=False,
)

_T = Smooth(
    name="t",
    formula=_t,
    pooling=lambda n: 1 / (n * (n - 1)),
    products=_SQUARE,
    joint=True,
    least_rows=2,
    null_value=0,
    dimension=(0,),
    pivotal=True,
    odd=True,
    rises_with_shift=True,
    rises_with=Sum.BALANCED_FIRST | Sum.STUDENTIZED | Sum.WELCH | Sum.SIGNED,
)
_PAIRED_T = replace(
    _T, arity=2, groups=(1, 1), variables=lambda x, y: (x - y,), rises_with=Sum.NONE, signed_form=_T
)
T = replace(_T, paired_form=_PAIRED_T)
COHEN_D = replace(
    _T,
    name="cohen_d",
    formula=_cohen_d,
    pooling=lambda n: 1,
    groups=(2, 2),
    rises_with=Sum.FIRST | Sum.STUDENTIZED,
)
F = Smooth(
    name="f",
    formula=_f,
    pooling=lambda n: 1,
    products=_SQUARE,
    joint=True,
    groups=(2, math.inf),
    null_value=0,
    alternative="greater",
    range=(0, math.inf),
    dimension=(0,),
    pivotal=True,
    rises_with_shift=False,
    rises_with=Sum.BETWEEN_SQUARES,
)
