"""Tests of fit by the parametric bootstrap: every simulated data set is fitted afresh."""

from dataclasses import dataclass

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.caching import cached_property
from quincunx.data.options import ALTERNATIVES, as_choice
from quincunx.distributions import Binomial
from quincunx.distributions.censored.graph_term import GraphTerm
from quincunx.distributions.censored.pieces import log_complement
from quincunx.distributions.terms import UNLIMITED
from quincunx.fitting.checking.dispersion import can_be_overdispersed, pearson_terms, residual_df
from quincunx.fitting.checking.residuals import tails_of
from quincunx.fitting.checking.rows import FittedRows, families_of
from quincunx.fitting.estimates import Estimates
from quincunx.fitting.refitting.refits import Refitter
from quincunx.models.censoring import refuse_simulation
from quincunx.models.family import FamilyModel
from quincunx.models.model import Resamples
from quincunx.resampling.null_result import NullTestResult
from quincunx.results.pvalues import Tally
from quincunx.results.tails import Tails
from quincunx.runner import Runner, Task, require_memory

_MOST_GROUPS, _ROWS_IN_A_GROUP = 10, 5  # Hosmer and Lemeshow's tenths; the usual rule for cells
_TIE = 1e-6  # of the statistic; equal data are refitted from another start, and so differ by this
_NANOSECONDS, _BYTES = 100, 64  # for each simulated response

_WEIGHTED_TAILS = GraphTerm(
    lambda v: v["weight"] * v["log"] + (2 - v["weight"]) * log_complement(v["log"]),
    ("log", "weight"),
    (),
)


def anderson_darling(log_survivals: Array) -> Array:
    """A² for each row of the log chances above some responses."""
    n = log_survivals.shape[-1]
    values = {"log": np.sort(log_survivals), "weight": np.arange(1.0, 2 * n, 2) / n}
    return -n - _WEIGHTED_TAILS.total(values, UNLIMITED)[:, 0]


@dataclass(frozen=True)
class _Outcomes:
    """Rows of one trial each, which say something of a model only once they are added up.

    ``patterns`` numbers the rows that are alike, if there are enough of each. Otherwise the rows
    are cut into groups by their fitted chances (Hosmer and Lemeshow 1980).
    """

    patterns: Array | None
    groups: int

    @classmethod
    def of(cls, model: FamilyModel, point: Array, parameters: int) -> "_Outcomes":
        chances, size = FittedRows.at(model, point[None]).values["p"], model.response.size
        distinct, patterns = np.unique(chances + np.zeros(size), return_inverse=True)
        if distinct.size <= parameters:
            raise ValueError(
                f"{model.title} gives every kind of row a chance of its own, and outcomes of 0 or "
                "1 cannot contradict that, so there is nothing to test; if the rows come in "
                "litters or batches, fit the totals of those"
            )
        if distinct.size * _ROWS_IN_A_GROUP <= size or distinct.size <= _MOST_GROUPS:
            return cls(patterns.ravel(), distinct.size)
        return cls(None, min(_MOST_GROUPS, max(size // _ROWS_IN_A_GROUP, 3)))

    def pearson(self, rows: FittedRows, x: Array) -> Array:
        mean, variance = (np.broadcast_to(values, x.shape) for values in rows.moments())
        if (groups := self.patterns) is None:  # equal chances stay together
            cuts = np.quantile(mean, np.arange(1, self.groups) / self.groups, axis=1)
            groups = (mean > cuts[..., None]).sum(axis=0)
        cells = (groups + self.groups * np.arange(len(x))[:, None]).ravel()
        misses, variance = (
            np.bincount(cells, values.ravel(), len(x) * self.groups)
            for values in (x - mean, variance)
        )
        return np.where(misses != 0, misses**2 / variance, 0).reshape(len(x), -1).sum(axis=1)


@dataclass(frozen=True)
class _Test:
    refitter: Refitter
    by_moments: bool
    is_pearson: bool
    key: Key

    @cached_property
    def outcomes(self) -> list[_Outcomes | None]:
        """For each data set, how its rows are added up if they are single trials."""
        setup, point = self.refitter.setup, self.refitter.peaks[0].point
        return [
            _Outcomes.of(part, point[slots], int(setup.free[slots].sum()) * (part is setup.model))
            if part.family is Binomial and not can_be_overdispersed(part)
            else None
            for part, slots in families_of(setup.model, "test of fit")
        ]

    def statistics(self, points: Array, responses: Array, first: int) -> Array:
        model = self.refitter.setup.model
        if not self.is_pearson:
            logs = tails_of(model, points, responses, self.key, first, FittedRows.log_survivals)
            return anderson_darling(logs)
        total, start = np.zeros(len(points)), 0
        for (part, slots), outcomes in zip(families_of(model, "test of fit"), self.outcomes):
            rows = FittedRows.at(part, points[:, slots])
            x, start = responses[:, start : start + part.response.size], start + part.response.size
            total += outcomes.pearson(rows, x) if outcomes else pearson_terms(rows, x).sum(axis=1)
        return total

    @np.errstate(all="ignore")
    def replicates(self, start: int, stop: int) -> Array:
        setup, point = self.refitter.setup, self.refitter.peaks[0].point
        responses = setup.model.simulate(point, self.key, start, stop)
        if self.by_moments:
            points = setup.model.moments(setup.start, setup.free, Resamples(responses))
            points[~(setup.model.loglik(points) < np.inf)] = np.nan
        else:
            points = self.refitter.highest(Resamples(responses))
        failed = np.isnan(points).any(axis=1)
        points[failed] = point
        return np.where(failed, np.nan, self.statistics(points, responses, 1 + start))


@np.errstate(all="ignore")
def goodness_of_fit(
    fit: Estimates,
    count: int,
    statistic: str | None,
    alternative: str | None,
    key: Key,
    runner: Runner,
) -> NullTestResult:
    model = fit._setup.model
    parts = [part for part, _ in families_of(model, "test of fit")]
    refuse_simulation(model)
    default = "pearson" if model.discrete else "anderson-darling"
    name = as_choice(statistic or default, "statistic", ("anderson-darling", "pearson"))
    test = _Test(fit._refitter, fit.method == "moments", name == "pearson", key)
    # A family that fits its own variance can miss it on either side.
    fits_variance = any(len(part.slots) + len(part.curves) > 1 for part in parts)
    default = "two-sided" if test.is_pearson and fits_variance else "greater"
    sides = as_choice(alternative or default, "alternative", ALTERNATIVES)
    if test.is_pearson and not model.discrete:
        raise ValueError('statistic="pearson" is for counts; use "anderson-darling"')
    if residual_df(fit._setup, fit._peaks[0]) < 1:
        raise ValueError(
            f"{fit.n_parameters} parameters were fitted to {fit.n} rows, which leaves nothing to "
            "test the fit with"
        )
    require_memory(32 * count, f"{count:,} resamples", "lower n_resamples")
    setup, point = test.refitter.setup, fit._peaks[0].point
    assert setup.model.response is not None
    setup.model.simulate(point, key, 0, 1)  # a model that cannot says so before any work
    size, label = setup.model.response.size, "Anderson-Darling statistic"
    if not any(test.outcomes) and test.is_pearson:
        label = "Pearson statistic"
    elif test.is_pearson:
        label = f"Pearson statistic of {sum(o.groups for o in test.outcomes if o):,} groups of rows"
    observed = test.statistics(point[None], setup.model.response[None], 0)
    cost = 4 * setup.solver.objective.cost + _NANOSECONDS * size
    null = runner.collect(Task(test.replicates, cost, _BYTES * size), count)
    tolerance = _TIE * (1 + np.nan_to_num(observed, posinf=0))
    tails = Tails(sides.replace("two-sided", "doubled"), observed, np.zeros(1), tolerance, None)
    return NullTestResult.from_tally(
        observed.reshape(()),
        Tally(tails, tails.count(null[None]), count, exact=False),
        null.view,
        title="Goodness-of-fit test",
        label=label,
        design=f"{model.title}, simulated and fitted again",
        n_omitted=fit.n_omitted,
    )
