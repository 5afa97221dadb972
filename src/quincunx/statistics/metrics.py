"""scikit-learn's metrics, recognised with their own meaning and without importing it."""

import functools
import inspect
import math
import sys
from dataclasses import replace
from typing import Any

from quincunx.statistics.base import Statistic
from quincunx.statistics.ranks import AUC, AVERAGE_PRECISION
from quincunx.statistics.reweighted import confusion
from quincunx.statistics.reweighted.walks import Precisions


class _PrecisionsOrZero(Precisions):
    of_none = 0.0


def _rate(
    rate: confusion.Rate,
    *,
    average: Any = "binary",
    pos_label: Any = 1,
    zero_division: Any = "warn",
) -> Statistic | None:
    undefined = 0.0 if zero_division == "warn" else zero_division
    is_known = isinstance(undefined, int | float) and (undefined in (0, 1) or math.isnan(undefined))
    if average == "micro":
        return confusion.ACCURACY
    if average not in ("binary", "macro", "weighted") or not is_known:
        return None
    if average == "weighted" and undefined != 0:  # its rule for weights that are all 0 is its own
        return None
    return replace(rate, average=average, pos_label=pos_label, undefined=float(undefined))


def _average_precision(*, pos_label: Any = 1) -> Statistic:
    return replace(AVERAGE_PRECISION, rows=_PrecisionsOrZero, pos_label=pos_label)


# Each takes just the keywords that it can honour.
_METRICS: dict[str, Any] = {
    "roc_auc_score": lambda: replace(AUC, pos_label=max),  # whatever the order of categories
    "average_precision_score": _average_precision,
    "accuracy_score": lambda: confusion.ACCURACY,
    "precision_score": functools.partial(_rate, confusion.PRECISION),
    "recall_score": functools.partial(_rate, confusion.RECALL),
    "f1_score": functools.partial(_rate, confusion.F1),
    "cohen_kappa_score": lambda: confusion.KAPPA,
    "matthews_corrcoef": lambda: replace(confusion.MCC, undefined=0.0),
}


def recognised_metric(function: Any) -> Statistic | None:
    """The statistic that equals one of its functions, or a ``functools.partial`` of one."""
    keywords: dict[str, Any] = {}
    if type(function) is functools.partial and not function.args:
        function, keywords = function.func, function.keywords
    name = getattr(function, "__name__", "")
    if (
        name not in _METRICS
        or getattr(sys.modules.get("sklearn.metrics"), name, None) is not function
    ):
        return None
    if not keywords.keys() <= inspect.signature(_METRICS[name]).parameters.keys():
        return None
    statistic: Statistic | None = _METRICS[name](**keywords)
    return statistic and replace(statistic, name=name)
