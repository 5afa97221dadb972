"""The statistics of `scipy.stats` that are formulas of sums and quantiles, for symbols.

Each has SciPy's leading arguments. A call with any other runs as written.
"""

from typing import Any

import numpy as np

from quincunx.expressions.symbols import UntraceableError
from quincunx.statistics.tracing import reductions
from quincunx.statistics.tracing.reductions import mean, var


class Outcome:
    """A test's result, with its statistic alone."""

    def __init__(self, statistic: Any, **others: Any) -> None:
        self._first = next(iter(others.values()), statistic)
        vars(self).update(others, statistic=statistic)

    def __getitem__(self, index: int) -> Any:
        return self._first if index == 0 else self.pvalue

    def __iter__(self) -> Any:
        if "slope" in vars(self):
            return iter((self.slope, self.intercept, self.rvalue, Unknown(), Unknown()))
        return iter((self.statistic, Unknown()))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UntraceableError(f"it uses the {name} of one of SciPy's tests")


class Unknown:
    """What is unpacked from a result but cannot be used."""

    def __bool__(self) -> bool:
        raise UntraceableError("it uses more of one of SciPy's results than can be traced")


def moment(a: Any, order: int = 1, axis: int = 0) -> Any:
    return mean((a - mean(a, axis)) ** order, axis)


def skew(a: Any, axis: int = 0, bias: bool = True) -> Any:
    spread, n = np.sqrt(moment(a, 2, axis)), a.length
    value = moment(a, 3, axis) / spread**3
    return value if bias else np.where(n > 2, value * np.sqrt(n * (n - 1.0)) / (n - 2), value)


def kurtosis(a: Any, axis: int = 0, fisher: bool = True, bias: bool = True) -> Any:
    value, n = moment(a, 4, axis) / moment(a, 2, axis) ** 2, 1.0 * a.length
    if not bias:
        excess = ((n * n - 1) * value - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))
        value = np.where(n > 3, excess + 3, value)
    return value - 3 if fisher else value


def sem(a: Any, axis: int = 0, ddof: int = 1) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof) / a.length)


def variation(a: Any, axis: int = 0, *, ddof: int = 0) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof)) / mean(a, axis)


def gmean(a: Any, axis: int = 0) -> Any:
    return np.exp(mean(np.log(1.0 * a), axis))


def hmean(a: Any, axis: int = 0) -> Any:
    return 1 / mean(1 / np.where(a < 0, np.nan, a), axis)


def iqr(x: Any, axis: Any = None, rng: Any = (25, 75)) -> Any:
    low, high = reductions.percentile(x, sorted(rng), axis)
    return high - low


def trim_mean(a: Any, proportiontocut: float, axis: int = 0) -> Any:
    if not 0 <= proportiontocut < 0.5:
        raise ValueError("nothing is left")
    return reductions.window(a, axis, proportiontocut, trimmed=True)


def zscore(a: Any, axis: int = 0, ddof: int = 0) -> Any:
    return (a - mean(a, axis)) / np.sqrt(var(a, axis, ddof=ddof))


def _products(x: Any, y: Any, axis: int) -> tuple[Any, Any, Any]:
    x, y = reductions.as_rows([x, y])
    return mean(x, axis), mean(y, axis), reductions.products_about_means([x, y])


def pearsonr(x: Any, y: Any, *, alternative: str = "", axis: int = 0) -> Outcome:
    r = reductions.correlation(_products(x, y, axis)[2])
    return Outcome(r, correlation=r)


def linregress(x: Any, y: Any, alternative: str = "", *, axis: int = 0) -> Outcome:
    x_mean, y_mean, sums = _products(x, y, axis)
    slope = sums[0, 1] / sums[0, 0]
    r = reductions.correlation(sums)
    return Outcome(Unknown(), slope=slope, intercept=y_mean - slope * x_mean, rvalue=r)


def ttest_1samp(a: Any, popmean: float, axis: int = 0, *, alternative: str = "") -> Outcome:
    return Outcome((mean(a, axis) - popmean) / sem(a, axis))


def ttest_rel(a: Any, b: Any, axis: int = 0, *, alternative: str = "") -> Outcome:
    return ttest_1samp(a - b, 0, axis)


def _squares(a: Any, axis: int) -> Any:
    return reductions.total((a - mean(a, axis)) ** 2, axis)


def ttest_ind(
    a: Any, b: Any, *, axis: int = 0, equal_var: bool = True, alternative: str = ""
) -> Outcome:
    if equal_var:
        pooled = (_squares(a, axis) + _squares(b, axis)) / (a.length + b.length - 2)
        variance = pooled * (1 / a.length + 1 / b.length)
    else:
        variance = var(a, axis, ddof=1) / a.length + var(b, axis, ddof=1) / b.length
    return Outcome((mean(a, axis) - mean(b, axis)) / np.sqrt(variance))


def f_oneway(*samples: Any, axis: int = 0) -> Outcome:
    centre, count = mean(np.concatenate(samples, axis), axis), len(samples)
    between = sum(sample.length * (mean(sample, axis) - centre) ** 2 for sample in samples)
    within = sum(_squares(sample, axis) for sample in samples)
    rows = sum(sample.length for sample in samples)
    return Outcome(between / (count - 1) / (within / (rows - count)))


FORMULAS = {
    function.__name__: function
    for function in (
        *(moment, skew, kurtosis, sem, variation, gmean, hmean, iqr, trim_mean, zscore),
        *(pearsonr, linregress, ttest_1samp, ttest_rel, ttest_ind, f_oneway),
    )
}
