"""``qx.t_test``."""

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
from quincunx.resampling.batches import ALONE, NO_KEY, Columns
from quincunx.resampling.calling import DataOptions, analyse
from quincunx.results.base import (
    Interval,
    Result,
    brief,
    how_many,
    labelled,
    quantity_index,
    summary_table,
)
from quincunx.results.discoveries import Discoveries
from quincunx.results.grouped import GroupedResults
from quincunx.results.outcomes import Outcomes
from quincunx.runner import Runner
from quincunx.statistics.sums import sums_of_powers

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = ("estimate", "standard_error", "statistic", "df", "pvalue")
_COLUMNS = (*_NUMBERS, "low", "high")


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
        estimate, error, df = map(np.asarray, (self.estimate, self.standard_error, self.df))
        ends = _ends(estimate, error, df, self.alternative, confidence_level)
        return Interval(*(labelled(end, self._names) for end in ends))

    def summary(self, confidence_level: float = 0.95) -> "pd.DataFrame":
        """A row for each outcome: the estimate, the test and the interval."""
        numbers = {name: getattr(self, name) for name in _NUMBERS}
        numbers |= self._qvalue_column() | self.interval(confidence_level)._asdict()
        index = quantity_index(self.label, np.shape(self.estimate), self._names)
        return summary_table(numbers, index, alternative=self.alternative)

    @property
    def _heading(self) -> str:
        against = f" against {brief(self.popmean)}" if self.popmean else ""
        return f"{self.kind} t test of the {self.label}{against}"

    def __repr__(self) -> str:
        low, high = self.interval()
        lines = [
            self._heading,
            f"  estimate {brief(self.estimate)}, 95% interval {brief(low)} to {brief(high)}",
            f"  statistic {brief(self.statistic)} on {brief(self.df)} degrees of freedom",
            f"  p-value {brief(self.pvalue)} ({self.alternative})",
        ]
        if np.ndim(self.estimate):
            pvalues = "pvalue", *self._qvalue_column()
            table = self._table("estimate", "low", "high", "statistic", "df", *pvalues)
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
    job = _TTest(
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
    data = x if y is None else (x, y)
    return analyse(data, request, NO_KEY, job.run, Runner(), together=job.together)


def _ends(
    estimate: Array, error: Array, df: Array, alternative: str, level: float = 0.95
) -> tuple[Array, Array]:
    reach = t_quantile(level, df, 1 + (alternative == "two-sided")) * error
    below = np.inf if alternative == "less" else reach
    above = np.inf if alternative == "greater" else reach
    return np.asarray(estimate - below), np.asarray(estimate + above)


@dataclass(frozen=True)
class _TTest:
    """The checked options. It is a `Batched`, and a lone data set is a batch of one."""

    pooled: bool
    paired: bool
    popmean: float
    alternative: str
    cost: float = 0
    footprint: float = 0
    couples_outcomes: bool = False

    def _names(self, samples: Samples) -> list[str]:
        """Those of the samples, or an error if they do not suit the test."""
        count, names = len(samples.arrays), [str(name) for name in samples.names]
        if samples.one_table:
            names = names[:: len(names) // count]
        if count > 2 or (self.paired and not samples.paired):
            raise ValueError(
                f"a t test needs {'two paired samples' if self.paired else 'one or two samples'}, "
                f"but has {count} ({shown(names, 12)}); correct the labels, or compare more groups "
                "with qx.linear_model"
            )
        if self.pooled and len(samples.panels) < 2:
            raise ValueError("equal_var needs two independent samples; leave it out")
        return names

    @np.errstate(all="ignore")
    def _numbers(self, samples: Samples) -> tuple[tuple[Array, ...], Array]:
        """The `_NUMBERS`, and where the data are constant. A batch has a last axis for its sets."""
        from scipy.special import stdtr

        arrays, panels = samples.arrays, samples.panels
        firsts = [abs(a[..., at.starts if at else 0]) for a, at in zip(arrays, samples.offsets)]
        rounding, sizes = (
            2 * EPSILON * np.maximum(firsts[0], firsts[-1]),
            [1.0 * p.set_totals for p in panels],
        )
        arrays = [arrays[0] - arrays[1]] if samples.paired else arrays
        estimate, error, df = _moments(list(map(_centred_sums, arrays, panels)), sizes, self.pooled)
        constant = error * np.sqrt(np.minimum(sizes[0], sizes[-1])) <= rounding
        error, shift = np.where(constant, 0.0, error), estimate - self.popmean
        statistic = np.where(constant & (abs(shift) <= rounding), np.nan, shift / error)
        tails = {"less": statistic, "greater": -statistic, "two-sided": -abs(statistic)}
        pvalue = stdtr(df, tails[self.alternative]) * (1 + (self.alternative == "two-sided"))
        return (estimate, error, statistic, df, pvalue), constant

    def run(self, samples: Samples, key: Key, runner: Runner) -> TTestResult:
        names, (numbers, constant) = self._names(samples), self._numbers(samples)
        if not np.isfinite(numbers[1]).all():
            raise ValueError("the data are so large that their variance overflows; rescale them")
        outcomes = samples.outcomes if len(samples.outcomes or ()) == constant.size else None
        if constant.any():
            what, where = "differences" if samples.paired else "data", how_many(constant, outcomes)
            message = f"the {what} are constant{where}, so t is infinite or undefined"
            warn(message, DegenerateDataWarning)
        kind = "Paired" if samples.paired else "One-sample"
        if len(samples.panels) == 2:
            kind = "Pooled" if self.pooled else "Welch"
        label = "mean" + (f" of {samples.variable}" if samples.variable else "")
        if names != ["x"]:
            label += (", " if len(names) == 2 else " of ") + " - ".join(names)
        return TTestResult(
            **{name: labelled(own, outcomes) for name, own in zip(_NUMBERS, numbers)},
            popmean=self.popmean,
            alternative=self.alternative,
            kind=kind,
            n_omitted=samples.n_omitted,
            label=label,
            _names=outcomes,
        )

    def together(self, pilots: Samples) -> "_TTest":
        self._names(pilots)
        size = pilots.size / pilots.batch_shape[0]
        return replace(self, cost=2000 + 30 * size, footprint=64 * size)

    def kinds(self, samples: Samples) -> Array:
        return np.zeros(samples.batch_shape, np.int64)

    def columns(self, samples: Samples, keys: Array, runner: Runner) -> tuple[Columns, Array]:
        numbers, constant = self._numbers(samples)
        estimate, error, _, df, _ = numbers
        found = zip(_COLUMNS, (*numbers, *_ends(estimate, error, df, self.alternative)))
        overflows, warns = (
            flags.reshape(-1, len(keys)).any(axis=0) for flags in (~np.isfinite(error), constant)
        )
        columns = {name: np.moveaxis(values, -1, 0) for name, values in found}
        return columns, np.where(overflows, ALONE, warns)

    def columns_of(self, result: TTestResult) -> Columns:
        found = (*(getattr(result, name) for name in _NUMBERS), *result.interval())
        return {name: np.asarray(values)[None] for name, values in zip(_COLUMNS, found)}


def _centred_sums(array: Array, panel: Panel) -> Array:
    """An origin near the mean, and the sums of the distances from it and of their squares."""
    sets, counts = panel.sets, panel.counts
    if counts is None:
        sums = sums_of_powers(array, 2, sets)
    else:
        origin = sets.sum(array * (counts / sets.to_rows(panel.set_totals)))
        distances = array - sets.to_rows(origin)
        sums = np.array([origin, sets.sum(distances * counts), sets.sum(distances**2 * counts)])
    return sums if panel.offsets else sums[..., 0]


def _moments(sums: list[Array], sizes: list[Any], pooled: bool) -> tuple[Array, Array, Array]:
    """The estimate, its standard error and that error's degrees of freedom."""
    origins, means, roots = [], [], []
    for (origin, total, squares), size in zip(sums, sizes):
        origins.append(origin)  # kept apart, so that an offset which both samples share cancels
        means.append(total / size)
        roots.append(np.sqrt(np.maximum(squares - total * total / size, 0.0)))
    df = np.full(means[0].shape, sum(sizes) - len(sizes))
    if len(sums) == 1:
        return origins[0] + means[0], roots[0] / np.sqrt(df * sizes[0]), df
    estimate = (origins[0] - origins[1]) + (means[0] - means[1])
    if pooled:
        return estimate, np.hypot(*roots) * np.sqrt((1 / sizes[0] + 1 / sizes[1]) / df), df
    errors = [root / np.sqrt(size * (size - 1)) for root, size in zip(roots, sizes)]
    error = np.hypot(*errors)
    shares = [np.square(np.square(own / error)) / (size - 1) for own, size in zip(errors, sizes)]
    return estimate, error, np.where(error > 0, 1 / sum(shares), df)
