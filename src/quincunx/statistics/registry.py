"""The statistics that users ask for by name, or by one of NumPy's functions."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from quincunx.statistics import moments, order, ranks
from quincunx.statistics.base import Statistic
from quincunx.statistics.reweighted import confusion, kendall, tables, walks

Name: TypeAlias = Literal[
    "mean", "sum", "var", "std", "median", "iqr", "skew", "kurtosis",
    "covariance", "pearson", "spearman", "kendall", "chi2", "slope", "paired_ratio",
    "t", "cohen_d", "rank_sum", "cliff_delta", "ks", "f", "kruskal",
    "auc", "average_precision", "accuracy", "precision", "recall", "f1", "kappa", "mcc",
]  # fmt: skip

NAMED: dict[str, Statistic] = {
    statistic.name: statistic
    for statistic in (
        *(moments.MEAN, moments.SUM, moments.VAR, moments.STD, order.MEDIAN, order.IQR),
        *(moments.SKEW, moments.KURTOSIS),
        *(moments.COVARIANCE, moments.PEARSON, ranks.SPEARMAN, kendall.KENDALL, tables.CHI2),
        *(moments.SLOPE, moments.PAIRED_RATIO),
        *(moments.T, moments.COHEN_D, ranks.RANK_SUM, ranks.CLIFF_DELTA, walks.KS),
        *(moments.F, ranks.KRUSKAL),
        *(ranks.AUC, ranks.AVERAGE_PRECISION),
        *(confusion.ACCURACY, confusion.PRECISION, confusion.RECALL, confusion.F1),
        *(confusion.KAPPA, confusion.MCC),
    )
}

# With NumPy's meaning.
RECOGNISED: dict[Any, Statistic] = {
    np.mean: moments.MEAN,
    np.sum: moments.SUM,
    np.median: order.MEDIAN,
    np.var: replace(moments.VAR, formula=lambda group: group.squares() / group.n),
    np.std: replace(moments.STD, formula=lambda group: np.sqrt(group.squares() / group.n)),
}
