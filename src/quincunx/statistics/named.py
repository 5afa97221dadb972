"""The named statistics.

Formulas use only the operations that `tracing` knows, and whole-number constants. So they also run
on symbols, to make a kernel's program, and on Decimals, which is how permutation tests settle ties.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.statistics.base import Statistic
from quincunx.statistics.moments import Moments
from quincunx.statistics.ranked import Ranked
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.windows import Quantile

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
    error = _variance(first) / first.n + _variance(second) / second.n
    return first.lead_over(second) / np.sqrt(error)


def _f(*groups: Moments) -> Any:
    n = sum(group.n for group in groups)
    leads = [group.lead_over(groups[0]) for group in groups]
    centre = sum(group.n * lead for group, lead in zip(groups, leads)) / n
    between = sum(group.n * (lead - centre) * (lead - centre) for group, lead in zip(groups, leads))
    within = sum(group.squares() for group in groups)
    return between * (n - len(groups)) / (within * (len(groups) - 1))


MEAN = Smooth(name="mean", formula=Moments.mean, dimension=(1,))
SUM = Smooth(name="sum", formula=Moments.total, dimension=(1,))
VAR = Smooth(name="var", formula=_variance, products=_SQUARE, dimension=(2,))
STD = replace(VAR, name="std", formula=lambda group: np.sqrt(_variance(group)), dimension=(1,))
MEDIAN = Quantile(name="median", q=0.5)
T = Smooth(name="t", formula=_t, products=_SQUARE, joint=True)
PAIRED_T = replace(T, arity=2, groups=(1, 1), variables=lambda x, y: (x - y,))
F = Smooth(name="f", formula=_f, products=_SQUARE, joint=True, groups=(2, np.inf))
PEARSON = Smooth(name="pearson", arity=2, formula=_pearson, products=((0, 0), (0, 1), (1, 1)))
FIRST_SUM = replace(SUM, name="rank_sum", formula=lambda first, *rest: first.total(), joint=True)
RANK_SUM = Ranked(name="rank_sum", of_ranks=FIRST_SUM, pooled=True, groups=(2, 2))
# Of signed ranks: the sum of the positive ones.
SIGNED_RANK_SUM = Smooth(
    name="rank_sum",
    variables=lambda ranks: (ranks, abs(ranks)),
    formula=lambda group: (group.total(0) + group.total(1)) / 2,
    dimension=(1,),
)
PAIRED_RATIO = Smooth(name="paired_ratio", arity=2, formula=lambda m: m.total(0) / m.total(1))

NAMED: dict[str, Statistic] = {
    statistic.name: statistic
    for statistic in (
        MEAN,
        SUM,
        VAR,
        STD,
        MEDIAN,
        Smooth(name="skew", formula=_skew, products=_CUBE),
        Smooth(name="kurtosis", formula=_kurtosis, products=(*_CUBE, (0, 0, 0, 0))),
        Smooth(
            name="covariance",
            arity=2,
            formula=lambda pairs: pairs.cross(0, 1) / (pairs.n - 1),
            products=((0, 0), (0, 1), (1, 1)),  # the squares show when the sums have cancelled
            dimension=(1, 1),
        ),
        PEARSON,
        Ranked(name="spearman", arity=2, of_ranks=PEARSON, pooled=False),
        Smooth(
            name="slope",
            arity=2,
            formula=lambda pairs: pairs.cross(0, 1) / pairs.squares(0),
            products=((0, 0), (0, 1)),
            dimension=(-1, 1),
        ),
        PAIRED_RATIO,
        T,
        RANK_SUM,
        F,
    )
}

# NumPy's functions, with NumPy's meaning.
RECOGNISED: dict[Any, Statistic] = {
    np.mean: MEAN,
    np.sum: SUM,
    np.median: MEDIAN,
    np.var: replace(VAR, formula=lambda group: group.squares() / group.n),
    np.std: replace(STD, formula=lambda group: np.sqrt(group.squares() / group.n)),
}
