"""``qx.t_test``."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack, overload

import numpy as np

from quincunx.arrays import EPSILON, Array, Key
from quincunx.data.dataset import Request
from quincunx.data.frames import is_table, shown
from quincunx.data.groups import Labels
from quincunx.data.options import (
    ALTERNATIVES,
    Alternative,
    NanPolicy,
    as_choice,
    as_flag,
    as_real,
)
from quincunx.data.samples import Panel, Samples
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.linear.inference import t_quantile
from quincunx.resampling.calling import DataOptions, analyse
from quincunx.results.base import Interval, Result, brief, labelled, quantity_index
from quincunx.results.discoveries import Discoveries
from quincunx.results.grouped import GroupedResults
from quincunx.results.outcomes import Outcomes
from quincunx.runner import Runner
from quincunx.statistics.sums import sums_of_powers

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = ("estimate", "standard_error", "statistic", "df", "pvalue")


@dataclass(frozen=True, eq=False, repr=False)
class TTestResult(Result, Discoveries):
    """A t test, with the estimate and interval that go with it.

    Attributes
    ----------
    estimate, standard_error : of the mean, or of the first mean minus the second.
    statistic, df, pvalue : floats, or for many outcomes arrays or Series.
    kind : "Welch", "Pooled", "Paired" or "One-sample".
    n_omitted : rows left out by ``nan_policy="omit"``.
    label : what was estimated, and for two groups which was taken from which.
    """

    estimate: Any
    standard_error: Any
    statistic: Any
    df: Any
    pvalue: Any
    popmean: float
    alternative: str
    kind: str
    n_omitted: int
    label: str
    _names: Any

    @classmethod
    def joined(cls, parts: Sequence[tuple[Array, "TTestResult"]], about: Outcomes) -> "TTestResult":
        """One result from those of outcomes that were tested apart."""
        names = about.names_for(about.shape)
        numbers = {
            name: labelled(about.join((at, getattr(part, name)) for at, part in parts), names)
            for name in _NUMBERS
        }
        return replace(parts[0][1], **numbers, n_omitted=about.n_omitted, _names=names)

    def interval(self, confidence_level: float = 0.95) -> Interval:
        """The values of ``popmean`` that this test would not reject; one-sided if it is."""
        quantile = t_quantile(confidence_level, self.df, 1 + (self.alternative == "two-sided"))
        reach = np.asarray(quantile * self.standard_error)
        below = np.inf if self.alternative == "less" else reach
        above = np.inf if self.alternative == "greater" else reach
        estimate = np.asarray(self.estimate)
        return Interval(*(labelled(estimate + step, self._names) for step in (-below, above)))

    def summary(self) -> "pd.DataFrame":
        """A row for each outcome: the estimate, the test and the 95% interval."""
        import pandas as pd

        numbers = {name: getattr(self, name) for name in _NUMBERS}
        numbers |= self._qvalue_column() | self.interval()._asdict()
        index = quantity_index(self.label, np.shape(self.estimate), self._names)
        table = pd.DataFrame({name: np.ravel(values) for name, values in numbers.items()}, index)
        return table.assign(alternative=self.alternative)

    def __repr__(self) -> str:
        low, high = self.interval()
        against = f" against {brief(self.popmean)}" if self.popmean else ""
        lines = [
            f"{self.kind} t test of the {self.label}{against}",
            f"  estimate {brief(self.estimate)}, 95% interval {brief(low)} to {brief(high)}",
            f"  statistic {brief(self.statistic)} on {brief(self.df)} degrees of freedom",
            f"  p-value {brief(self.pvalue)} ({self.alternative})",
        ]
        if np.ndim(self.estimate):
            table = self._table("estimate", "low", "high", "statistic", "df", "pvalue")
            lines[1:] = [f"  95% intervals and p-values ({self.alternative})", *table]
        return "\n".join(lines + self._footnotes(0, self.n_omitted))


class _TTestOptions(DataOptions, total=False):
    paired: bool | None
    equal_var: bool
    popmean: float
    alternative: Alternative
    counts: Any


@overload
def t_test(
    x: Any, y: Any = None, *, by: None = None, **options: Unpack[_TTestOptions]
) -> TTestResult: ...
@overload
def t_test(
    x: Any, y: Any = None, *, by: Labels, **options: Unpack[_TTestOptions]
) -> GroupedResults[TTestResult]: ...
def t_test(
    x: Any,
    y: Any = None,
    *,
    paired: bool | None = None,
    equal_var: bool = False,
    popmean: float = 0.0,
    alternative: Alternative = "two-sided",
    counts: Any = None,
    columns: Any = None,
    group: Labels | None = None,
    order: Iterable[Any] | None = None,
    by: Labels | None = None,
    nan_policy: NanPolicy | None = None,
    axis: int = 0,
) -> TTestResult | GroupedResults[TTestResult]:
    """The classical test of a mean, or of the first of two means minus the second.

    It is exact for normal data (Welch's nearly so). For small skewed samples, set it beside
    ``permutation_test((x, y), "t")``, which takes the same data.

    Parameters
    ----------
    x, y : one sample, two, or a pair ``(x, y)``; or a data frame alone.
    paired : test the differences of matched rows, as for two ``columns`` of a data frame.
    equal_var : pool the two variances. By default they may differ, as in Welch's test.
    popmean : the mean, or the difference of means, under the null hypothesis.
    alternative : "two-sided", "less" or "greater".
    counts, columns, group, order, by, nan_policy, axis : as for `bootstrap`.

    Returns
    -------
    A `TTestResult`; with ``by``, a mapping from each label to one.

    Examples
    --------
    >>> import quincunx as qx
    >>> qx.t_test([37.1, 36.8, 37.0, 37.1, 36.9], [36.8, 36.7, 36.9, 36.8, 36.5])
    Welch t test of the mean, x - y
      estimate 0.24, 95% interval 0.0329341 to 0.447066
      statistic 2.68328 on 7.82396 degrees of freedom
      p-value 0.0283438 (two-sided)
    """
    if y is not None and np.isscalar(y):
        raise TypeError(f"y is {y!r} but must be a sample; for a null value write popmean=")
    if not np.isfinite(as_real(popmean, "popmean")):
        raise ValueError(f"popmean is {popmean!r} but must be finite")
    test = functools.partial(
        _test,
        pooled=as_flag(equal_var, "equal_var"),
        paired=paired is not None and as_flag(paired, "paired"),
        popmean=float(popmean),
        alternative=as_choice(alternative, "alternative", ALTERNATIVES),
    )
    request = Request(
        arity=1,
        paired=paired,
        axis=axis,
        columns=columns,
        group=group,
        order=order,
        by=by,
        nan_policy=nan_policy,
        least=2,
        counts=counts,
    )
    if y is not None and is_table(x) and not is_table(y):
        raise TypeError("with a data frame, name the data with columns= and group=, without y")
    return analyse(x if y is None else (x, y), request, np.zeros(2, np.uint64), test, Runner())


def _test(
    samples: Samples,
    key: Key,
    runner: Runner,
    *,
    pooled: bool,
    paired: bool,
    popmean: float,
    alternative: str,
) -> TTestResult:
    from scipy.special import stdtr

    arrays, names = samples.arrays, [str(name) for name in samples.names]
    if samples.one_table:
        names = names[:: len(names) // len(arrays)]
    if len(arrays) > 2 or (paired and not samples.paired):
        raise ValueError(
            f"a t test needs {'two paired samples' if paired else 'one or two samples'}, but has "
            f"{len(arrays)} ({shown(names, 12)}); correct the labels, or compare more groups with "
            "qx.linear_model"
        )
    kind = "Paired" if samples.paired else "One-sample"
    if len(samples.panels) == 2:
        kind = "Pooled" if pooled else "Welch"
    elif pooled:
        raise ValueError("equal_var needs two independent samples; leave it out")
    rounding = 2 * EPSILON * np.max([abs(array[..., 0]) for array in arrays], axis=0)
    with np.errstate(all="ignore"):
        estimate, error, df = _moments(
            [arrays[0] - arrays[1]] if samples.paired else arrays, samples.panels, pooled
        )
        constant = error * np.sqrt(min(samples.totals)) <= rounding
        error, shift = np.where(constant, 0.0, error), estimate - popmean
        statistic = np.where(constant & (abs(shift) <= rounding), np.nan, shift / error)
    if not np.isfinite(error).all():
        raise ValueError("the data are so large that their variance overflows; rescale them")
    if constant.any():
        what = "differences" if samples.paired else "data"
        warn(f"the {what} are constant, so t is infinite or undefined", DegenerateDataWarning)
    tail = {"less": statistic, "greater": -statistic, "two-sided": -abs(statistic)}[alternative]
    pvalue = stdtr(df, tail) * (1 + (alternative == "two-sided"))
    label = "mean" + (f" of {samples.variable}" if samples.variable else "")
    if names != ["x"]:
        label += (", " if len(names) == 2 else " of ") + " - ".join(names)
    outcomes = samples.outcomes if len(samples.outcomes or ()) == estimate.size else None
    estimate, error, statistic, df, pvalue = (
        labelled(values, outcomes) for values in (estimate, error, statistic, df, pvalue)
    )
    return TTestResult(
        estimate,
        error,
        statistic,
        df,
        pvalue,
        popmean,
        alternative,
        kind,
        samples.n_omitted,
        label,
        outcomes,
    )


def _centred_sums(array: Array, counts: Array | None) -> Any:
    """An origin near the mean, and the sums of the distances from it and of their squares."""
    if counts is None:
        return sums_of_powers(array, 2)
    origin = np.einsum("...i,i", array, counts / counts.sum())
    distances = array - origin[..., None]
    return origin, (distances * counts).sum(axis=-1), (distances**2 * counts).sum(axis=-1)


def _moments(
    arrays: list[Array], panels: Sequence[Panel], pooled: bool
) -> tuple[Array, Array, Array]:
    """The estimate, its standard error and that error's degrees of freedom."""
    origins, means, roots, sizes = [], [], [], [float(panel.total) for panel in panels]
    for array, panel, size in zip(arrays, panels, sizes):
        origin, total, squares = _centred_sums(array, panel.counts)
        origins.append(origin)  # kept apart, so that an offset which both samples share cancels
        means.append(total / size)
        roots.append(np.sqrt(np.maximum(squares - total * total / size, 0.0)))
    df = np.full(means[0].shape, float(sum(sizes) - len(sizes)))
    if len(arrays) == 1:
        return origins[0] + means[0], roots[0] / np.sqrt(df * sizes[0]), df
    estimate = (origins[0] - origins[1]) + (means[0] - means[1])
    if pooled:
        return estimate, np.hypot(*roots) * np.sqrt((1 / sizes[0] + 1 / sizes[1]) / df), df
    errors = [root / np.sqrt(size * (size - 1)) for root, size in zip(roots, sizes)]
    error = np.hypot(*errors)
    welch = 1 / sum((own / error) ** 4 / (size - 1) for own, size in zip(errors, sizes))
    return estimate, error, np.where(error > 0, welch, df)
