"""Choosing what a test of a term rearranges."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.formulas.design import DesignMatrix
from quincunx.data.formulas.terms import Hypothesis
from quincunx.data.labels import sort_by
from quincunx.data.samples import Panel
from quincunx.linear.algebra import lengths
from quincunx.linear.least_squares import LeastSquares
from quincunx.linear.permutation.clusters import Reassignment, SignFlips
from quincunx.linear.permutation.responses import Scoring
from quincunx.linear.permutation.rows import RowScorer
from quincunx.linear.permutation.scorer import TermFit
from quincunx.linear.permutation.strata import within_strata
from quincunx.linear.repeating import is_worth_repeating, repeat_rows
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.narrowing import Narrowing
from quincunx.resampling.permutation.running import Run
from quincunx.results.tails import TwoSided, as_tail
from quincunx.runner import require_memory

_NO_PART = 1e-6  # of the constant along the tested columns, allowing for rounding in Q
# Rows that are shuffled in the time of one draw from the counts. Counts that pass this have a
# stratum of over 20 rows, whose orders no run enumerates.
_COPIES_PER_DRAW = 20


def permute_model(
    design: DesignMatrix,
    fit: LeastSquares,
    hypothesis: Hypothesis,
    *,
    covariance: str,
    strata: Array | None,
    cluster: Array | None,
    alternative: str | None,
    two_sided: TwoSided,
    run: Run,
    key: Key,
    responses: tuple[Any, ...] | None,
) -> NullTestResult:
    """``responses`` names those of a matrix, if they have names."""
    tested, set_aside, label = hypothesis.tested, hypothesis.set_aside, hypothesis.label
    as_tail(alternative, two_sided, "greater")  # checked before any work
    columns, names = hypothesis.recoded or (design.columns, design.names)
    what = f"a permutation test of {columns.shape[1]:,} rows by {len(columns):,} columns"
    require_memory(6 * (columns.nbytes + design.response.nbytes), what, "use fewer of either")
    nuisance = sorted(set(range(len(names))).difference(tested, set_aside))
    order, span = nuisance + tested + set_aside, slice(len(nuisance), len(nuisance) + len(tested))
    response = design.response
    if hypothesis.recoded or order != sorted(order):
        columns, names = columns[order], tuple(names[j] for j in order)
        if hypothesis.recoded:
            fit = fit.with_columns(columns, response, names)
        else:
            fit = fit.reordered(columns, names, order)
    if cluster is None and is_worth_repeating(fit, _COPIES_PER_DRAW, True, strata):
        strata = None if strata is None else fit.repeated(strata)
        columns, response, fit = repeat_rows(columns, response, names, fit)

    test = _Test(columns, response, fit, span, label, alternative, two_sided)
    if cluster is None:
        covariance = "HC2" if covariance == "CR2" else covariance
        title, scoring = "Freedman-Lane test", test.of_rows(strata, covariance)
        moved = f"residuals shuffled among {fit.n:,} rows"
    else:
        covariance, scoring = "CR2", test.of_clusters(strata, cluster)
        title, units = "Permutation test", f"{cluster.max() + 1:,} clusters"
        moved = f"the values of {label} shuffled among {units}"
        if scoring.kind is SignFlips:
            title, moved = "Sign-flip test", f"a random sign for the residuals of each of {units}"
    if strata is not None:
        moved += f" within {strata.max() + 1:,} strata, each with its own level"
    scorer, narrowing = scoring.scorer(), Narrowing(np.size(scoring.term.size), scoring.scorer)
    return run.of(scorer, np.asarray(scorer.observed), key, narrowing).result(
        title=title,
        label=f"{'t' if scorer.tested == 1 else 'F'} of {label}",
        design=f"{moved}, with {covariance} errors, to compare {hypothesis.comparison}",
        n_omitted=design.n_omitted,
        names=responses,
    )


@dataclass(frozen=True)
class _Test:
    """A model whose columns are in the order of a `TermFit`, and the tail to test it in."""

    columns: Array
    response: Array
    fit: LeastSquares
    span: slice
    label: str
    alternative: str | None
    two_sided: TwoSided

    def _tail(self, term: TermFit) -> str:
        is_t = term.span.stop - term.span.start == 1
        return as_tail(self.alternative, self.two_sided, "two-sided" if is_t else "greater")

    @property
    def _whole(self) -> TermFit:
        return TermFit(self.fit, self.span, lengths(self.fit.scaled(self.response)))

    @property
    def _carries_constant(self) -> bool:
        constant = self.fit.constant
        if constant is None:
            return False
        return bool(lengths(constant[self.span]) > _NO_PART * lengths(constant))

    def of_rows(self, strata: Array | None, covariance: str) -> Scoring:
        if self._carries_constant:
            raise ValueError(
                f"term {self.label!r} carries the model's constant, which permuting rows cannot "
                "move; test it beside an intercept, or use .bootstrap()"
            )
        if strata is None:
            term, edges = self._whole, np.array([0, self.fit.n_rows])
        else:
            fit, (order, edges) = self.fit, sort_by(strata)
            counts, weights = (None if v is None else v[order] for v in (fit.counts, fit.weights))
            rows = replace(fit, counts=counts, weights=weights)
            columns, response = (v.take(order, axis=-1) for v in (self.columns, self.response))
            term = within_strata(columns, response, self.span, rows, strata[order], self.label)[0]
        return Scoring(RowScorer, term, (edges, covariance, self._tail(term)))

    def of_clusters(self, strata: Array | None, cluster: Array) -> Scoring:
        Panel((self.response,), strata, cluster).require_nested()
        count, tested = int(cluster.max()) + 1, self.span.stop - self.span.start
        if count <= tested + 1:
            raise ValueError(
                f"testing the {tested:,} coefficient(s) of {self.label} needs at least "
                f"{tested + 2:,} clusters, but there are {count:,}"
            )
        if strata is not None and strata.max() + 1 == count:
            raise ValueError(
                "each stratum is a single cluster, so no cluster can move; to shuffle rows within "
                "the strata, pass cluster=False"
            )
        first = np.empty(count, np.int64)
        first[cluster] = np.arange(cluster.size)
        values = self.columns[self.span][:, first]
        belongs_to_clusters = (values[:, cluster] == self.columns[self.span]).all()
        has_level = strata is not None or self.fit.constant is not None
        if not belongs_to_clusters or self._carries_constant or not has_level:
            term = self._whole if strata is None else self._with_dummies(strata)
            return Scoring(SignFlips, term, (cluster, self.label, self._tail(term)))
        # Interactions with the term would have to move with it. Neither compared model has them.
        columns = self.columns[: self.span.stop]
        strata = np.zeros(cluster.size, np.int64) if strata is None else strata
        term, kept = within_strata(columns, self.response, self.span, self.fit, strata, self.label)
        values = self.columns[kept[term.span]][:, first]
        return Scoring(Reassignment, term, (cluster, values, strata[first], self._tail(term)))

    def _with_dummies(self, strata: Array) -> TermFit:
        """The fit with a column for each stratum, whose level a change of signs moves."""
        term, kept = within_strata(
            self.columns, self.response, self.span, self.fit, strata, self.label
        )
        count = int(strata.max()) + 1
        what = f"a level for each of {count:,} strata, on {strata.size:,} rows,"
        require_memory(48 * count * strata.size, what, "merge strata")
        columns = np.concatenate([strata == np.arange(count)[:, None], self.columns[kept]])
        fit = self.fit.with_columns(columns, self.response, range(len(columns)))
        return TermFit(fit, slice(term.span.start + count, term.span.stop + count), term.size)
