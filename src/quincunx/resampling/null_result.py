"""The result of a permutation or Monte Carlo test."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.options import as_choice, as_level
from quincunx.errors import DegenerateDataWarning, gathered_warnings, warn
from quincunx.results.base import (
    Interval,
    Result,
    brief,
    crossed,
    how_many,
    labelled,
    quantity_index,
    read_only,
    summary_table,
)
from quincunx.results.discoveries import Discoveries, benjamini_hochberg, warn_of_floor
from quincunx.results.outcomes import Outcomes
from quincunx.results.plots import histograms
from quincunx.results.plots.canvas import Axes
from quincunx.results.plots.histograms import Histogram
from quincunx.results.plots.pvalues import qq
from quincunx.results.pvalues import Tally
from quincunx.results.tails import UNDEFINED

if TYPE_CHECKING:
    import pandas as pd

RULES = {
    "doubled": "two-sided: twice the smaller tail",
    "absolute": "two-sided: by distance from the null's centre",
}


def spelled_out(count: int) -> str:
    """A count for a message, however large."""
    return f"{count:,}" if count < 10**15 else f"{Decimal(count):.3g}"


@dataclass(frozen=True, eq=False, repr=False)
class NullTestResult(Result, Discoveries):
    """A statistic, its null distribution and its p-value.

    Attributes
    ----------
    statistic, pvalue : floats, or for many outcomes arrays or Series.
    null_distribution : the replicates along the first axis; None if they were not kept.
    exact : every arrangement was counted, so the p-value has no Monte Carlo error.
    n_resamples : the replicates run, or the number of arrangements if exact. Where ``counts``
        makes that longer than 4,000 digits, it is the number of tables that they give. Under
        ``stop_after``, outcomes that are not all exact have one each.
    stopped_early : ``stop_at`` ended the run, or ``stop_after`` that of an outcome.
    n_omitted : rows left out by ``nan_policy="omit"``.
    label : what was tested, and for two groups which was taken from which.
    design : how the null distribution was made.
    traced, why_not_traced : as for a `BootstrapResult`.
    """

    statistic: Any
    pvalue: Any
    exact: bool
    n_resamples: Any
    stopped_early: bool
    n_omitted: int
    label: str
    design: str
    why_not_traced: str | None
    _null: Callable[[], Array] | None
    _title: str
    _tally: Tally
    _names: Any
    _components: Any
    _invert: Callable[[float], Array] | None
    _law: Callable[[int], tuple[Array, Array]] | None

    @classmethod
    def from_tally(
        cls,
        statistic: Array,
        tally: Tally,
        null: Callable[[], Array] | None,
        n_resamples: int | None = None,
        stopped_early: bool = False,
        law: Callable[[int], tuple[Array, Array]] | None = None,
        *,
        title: str,
        label: str,
        design: str = "",
        n_omitted: int = 0,
        names: Any = None,
        components: Any = None,
        invert: Callable[[float], Array] | None = None,
        why_not_traced: str | None = None,
    ) -> "NullTestResult":
        """``null()`` gives the replicates, along the last axis; ``invert(level)``, a shift's ends.

        ``law(row)`` gives a null's values and probabilities, where those were computed instead.
        """
        shape = statistic.shape
        exact = tally.exact is True or (tally.exact is not False and bool(tally.exact.all()))
        if tally.stop_after is not None and not exact:
            each = np.where(tally.exact, n_resamples or 0, tally.total).astype(np.int64)
            n_resamples = labelled(each.reshape(shape), names) if shape else int(each[0])
        result = cls._with_fields(
            statistic=labelled(statistic, names),
            pvalue=labelled(tally.pvalue.copy().reshape(shape), names)
            if shape
            else tally.pvalue[0],
            _null=null,
            exact=exact,
            n_resamples=int(tally.total) if n_resamples is None else n_resamples,
            stopped_early=stopped_early,
            n_omitted=n_omitted,
            label=label,
            design=design,
            why_not_traced=why_not_traced,
            _title=title,
            _tally=tally,
            _names=names,
            _components=components,
            _invert=invert,
            _law=law,
        )
        if count(tally.degenerate):
            result._warn_of_degeneracy()
        return result

    @classmethod
    def joined(
        cls, parts: Sequence[tuple[Array, "NullTestResult"]], about: Outcomes
    ) -> "NullTestResult":
        """One result from those of outcomes that were tested apart."""
        first, results = parts[0][1], [part for _, part in parts]
        statistic = about.join((at, part.statistic) for at, part in parts)
        tally = Tally.joined([(at, part._tally) for at, part in parts], about)
        names = about.names_for(statistic.shape)
        is_kept = all(part._null is not None for part in results)
        if tally.stop_after is None:
            count = max(part.n_resamples for part in results)
        else:
            each = ((at, np.broadcast_to(p.n_resamples, np.shape(p.statistic))) for at, p in parts)
            count = labelled(about.join(each, 0), names)
        return replace(
            first,
            statistic=labelled(statistic, names),
            pvalue=labelled(tally.pvalue.copy().reshape(statistic.shape), names),
            exact=all(part.exact for part in results),
            n_resamples=count,
            stopped_early=any(part.stopped_early for part in results),
            n_omitted=about.n_omitted,
            design=f"{first.design}; each outcome has its own observed rows",
            _null=functools.partial(_joined_null, parts, about) if is_kept else None,
            _tally=tally,
            _names=names,
            _components=crossed(first._components, about.names, statistic.shape),
            _invert=first._invert and functools.partial(_joined_ends, parts, about),
            _law=None,
        )

    def _shaped(self, values: Array) -> Any:
        return labelled(values.reshape(np.shape(self.statistic)), self._names)

    @property
    def _most_resamples(self) -> int:
        return int(np.max(self.n_resamples) if np.ndim(self.n_resamples) else self.n_resamples)

    @functools.cached_property
    def null_distribution(self) -> Array | None:
        return None if self._null is None else read_only(np.moveaxis(self._null(), -1, 0))

    @property
    def traced(self) -> bool:
        return self.why_not_traced is None

    @property
    def alternative(self) -> str:
        tail = self._tally.tails.tail
        return tail if tail in ("less", "greater") else "two-sided"

    @property
    def n_undefined(self) -> Any:
        """Replicates on which the statistic was NaN. The p-value is a share of the others."""
        counts = self._tally.counts[:, UNDEFINED].astype(np.int64)
        return (
            counts.reshape(np.shape(self.statistic)) if np.ndim(self.statistic) else int(counts[0])
        )

    @functools.cached_property
    def adjusted_pvalue(self) -> Any:
        """P-values that hold the family-wise error over all outcomes, by step-down max-T.

        Outcomes that did not share their resamples are adjusted by Holm's method.
        """
        return self._shaped(self._tally.adjusted_pvalue)

    @property
    def qvalue(self) -> Any:
        """Benjamini and Hochberg's adjustment, which holds the false discovery rate.

        It warns if too few resamples are what stops a discovery.
        """
        qvalues, tally = super().qvalue, self._tally
        warn_of_floor(tally.pvalue, np.ravel(qvalues), tally.at_floor, tally.adjusted_pvalue)
        return qvalues

    @functools.cached_property
    def pvalue_interval(self) -> Interval:
        """95% limits for the p-value that endless resampling would give."""
        return Interval(*map(self._shaped, self._tally.interval()))

    def interval(self, confidence_level: float = 0.95) -> Interval:
        """The shifts of the first sample from the second that this test would not reject."""
        level = as_level(confidence_level)
        if self._invert is None:
            raise ValueError(
                "an interval for the shift needs a permutation test of two samples or of pairs, "
                f"with one statistic of location; this is of the {self.label}. Try qx.bootstrap"
            )
        return Interval(*map(self._shaped, self._invert(level)))

    def _warn_of_degeneracy(self) -> None:
        tally = self._tally
        undefined = np.isnan(tally.tails.observed)
        where = functools.partial(how_many, names=self._names)
        if undefined.any():
            message = (
                f"is undefined{where(undefined)}, and so is its p-value; are the data constant?"
            )
        elif worst := tally.counts[:, UNDEFINED].max():
            message = (
                f"is undefined on {int(worst):,} of {self._most_resamples:,} resamples (see "
                "n_undefined); the p-value is a share of the others"
            )
        else:
            message = (
                f"is the same on every resample{where(tally.unmoved)}, so the test can detect "
                "nothing: the data are constant, or this design cannot move the statistic"
            )
        warn(f"the {self.label} {message}", DegenerateDataWarning)

    def summary(self) -> "pd.DataFrame":
        """A row for each outcome: the statistic, and its p-value with Monte Carlo limits."""
        numbers = {"statistic": self.statistic, "pvalue": self.pvalue}
        if np.size(self.statistic) > 1:
            numbers["adjusted_pvalue"] = self.adjusted_pvalue
        numbers |= self._qvalue_column()
        numbers |= dict(zip(("pvalue_low", "pvalue_high"), self.pvalue_interval))
        if self._tally.stop_after is not None:
            numbers["n_resamples"] = np.resize(self.n_resamples, np.size(self.statistic))
        labels = self._components if self._names is None else self._names
        index = quantity_index(self.label, np.shape(self.statistic), labels)
        return summary_table(numbers, index, alternative=self.alternative, exact=self._tally.exact)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        quantity: Any = None,
        kind: Literal["null", "qq"] | None = None,
    ) -> Axes:
        """The null distribution, the observed value and the tail that gives the p-value.

        Of many outcomes it shows ``quantity``, or else the one with the smallest p-value.
        ``kind="qq"`` sets all their p-values against those expected of no effects, and is the
        default if their null distributions were not kept.
        """
        pvalues = np.ravel(self.pvalue)
        if kind is None:
            has_null = self._null is not None or self._law is not None
            kind = "null" if has_null or pvalues.size == 1 or quantity is not None else "qq"
        if as_choice(kind, "kind", ("null", "qq")) == "qq":
            return qq(ax, pvalues, benjamini_hochberg(pvalues))
        with gathered_warnings():  # of q-values, which the picture does not show
            if quantity is None:
                quantity = self.summary().index[np.argmin(np.nan_to_num(pvalues, nan=2))]
            row, name = self._quantity(quantity, self.label)
        if (null := self.null_distribution) is not None:
            null = np.broadcast_to(null, (len(null), *np.shape(self.statistic)))
            histogram = Histogram.of(null.reshape(len(null), pvalues.size)[:, row])
        elif self._law is not None:
            histogram = Histogram.of(*self._law(row))
        else:
            raise ValueError("the null distribution was not kept; run the test with keep=True")
        observed, tails = np.ravel(self.statistic)[row], self._tally.tail_shares(row)
        return histograms.null(ax, histogram, observed, tails, pvalues[row], name)

    @property
    def _heading(self) -> str:
        return f"{self._title} of the {self.label}"

    def __repr__(self) -> str:
        count, tail = spelled_out(self._most_resamples), self._tally.tails.tail
        count = "up to " * bool(np.ndim(self.n_resamples)) + count
        how = f"exact, {count} arrangements" if self.exact else f"{count} resamples"
        if self.stopped_early:
            after = self._tally.stop_after
            how += ", stopped early" if after is None else f", stopping at {after:,} extreme ones"
        lines = [
            f"{self._heading} ({how})",
            *[f"  {self.design}"] * bool(self.design),
        ]
        rule = RULES.get(tail, tail)
        if np.size(self.statistic) > 1:
            method = "Holm's method" if self._tally.tails.scale is None else "max-T"
            lines += [f"  p-values ({rule}), adjusted by {method}"]
            with gathered_warnings() as notes:
                lines += self._table("statistic", "pvalue", "adjusted_pvalue", "qvalue")
            lines += [f"  {note}" for note, _ in notes]
        else:
            lines += [f"  statistic {brief(self.statistic)}"]
            lines += [f"  p-value {brief(self.pvalue)} ({rule})"]
        undefined = self.n_undefined * ~np.isnan(np.asarray(self.statistic))
        return "\n".join(lines + self._footnotes(undefined, self.n_omitted, self.why_not_traced))


def _joined_null(parts: Sequence[tuple[Array, Any]], about: Outcomes) -> Array:
    """An outcome with fewer replicates than the others ends in NaN."""
    count = max(len(part.null_distribution) for _, part in parts)

    def padded(null: Array) -> Array:
        return np.concatenate([null, np.full((count - len(null), *null.shape[1:]), np.nan)])

    return np.moveaxis(
        about.join((at, padded(part.null_distribution)) for at, part in parts), 0, -1
    )


def _joined_ends(parts: Sequence[tuple[Array, Any]], about: Outcomes, level: float) -> Array:
    return about.join((at, part._invert(level)) for at, part in parts)
