"""Comparing fitted models: information criteria and likelihood-ratio tests."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.options import as_choice, as_count, listed
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.fitting.boundaries import bounds_under_null
from quincunx.fitting.criteria import CRITERIA, criterion_value
from quincunx.fitting.fits import Fit
from quincunx.fitting.protocol import FittedModel
from quincunx.fitting.sameness import Tally, is_censored, require_comparable
from quincunx.fitting.stacked import as_one
from quincunx.results.base import Result, read_only
from quincunx.results.grouped import GroupedResults
from quincunx.runner import Runner, Task, require_memory
from quincunx.seeds import Seed, key_from

if TYPE_CHECKING:
    import pandas as pd

# Maxima that differ by less than this are the same maximum, found twice.
_TIE = 1e-5
_RESAMPLES_UNASKED = 999
Compared = FittedModel | GroupedResults[Fit]


def compare(*, criterion: str = "aic", **fits: Compared) -> "pd.DataFrame":
    """Rank models of the same data by an information criterion.

    Parameters
    ----------
    criterion : ``"aic"``, ``"aicc"`` (for fewer than about 40 rows a parameter) or ``"bic"``.
    **fits : fitted models, under the names that the table should use. The fits of ``by``
        groups count as one model, with all their parameters.

    Returns
    -------
    A row for each model, best first: ``loglik``, ``k`` (the number of parameters), the criterion,
    ``delta`` (its excess over the best) and ``weight`` (exp(-delta / 2), scaled to sum to 1).

    Examples
    --------
    >>> import quincunx as qx
    >>> x = [1.2, 0.4, 3.1, 0.9, 7.5, 2.2, 0.6, 1.7]
    >>> qx.compare(normal=qx.fit(qx.Normal, x), gamma=qx.fit(qx.Gamma, x)).round(2)
            loglik  k    aic  delta  weight
    model
    gamma   -14.06  2  32.12   0.00    0.97
    normal  -17.55  2  39.09   6.97    0.03
    """
    import pandas as pd

    criterion = as_choice(criterion, "criterion", CRITERIA)
    if not fits:
        raise TypeError("compare needs fitted models as keywords: compare(gamma=fit1, normal=fit2)")
    models = {name: as_one(fit, name) for name, fit in fits.items()}
    require_comparable(models)
    rows = [(fit.loglik, fit.n_parameters) for fit in models.values()]
    table = pd.DataFrame(rows, pd.Index(fits, name="model"), ["loglik", "k"])
    table[criterion] = [
        criterion_value(criterion, *row, f.n) for row, f in zip(rows, models.values())
    ]
    if table[criterion].isna().any() or table[criterion].min() == np.inf:
        raise ValueError(f'{criterion} needs a known number of rows, above k + 1; use "aic"')
    table["delta"] = table[criterion] - table[criterion].min()
    odds = np.exp(-table["delta"] / 2)
    table["weight"] = odds / odds.sum()
    return table.sort_values("delta", kind="stable")


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioResult(Result):
    """A likelihood-ratio test.

    Attributes
    ----------
    statistic : twice the gain in log-likelihood.
    df : the number of parameters that the full model adds.
    null_distribution : the simulated statistics, NaN where a refit failed; None for chi-square.
    n_undefined : the number of those failures.
    on_bound : the full model's parameters that the null model puts on a bound.
    """

    statistic: float
    df: int
    pvalue: float
    null_distribution: Array | None
    n_undefined: int
    on_bound: tuple[str, ...] = ()

    @property
    def method(self) -> str:
        if self.null_distribution is None:
            return "chi-square" + f" mixture, with {''.join(self.on_bound)} on its bound" * bool(
                self.on_bound
            )
        return f"parametric bootstrap, {self.null_distribution.size:,} resamples"

    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        columns = ("statistic", "df", "pvalue", "method")
        return pd.DataFrame({name: [getattr(self, name)] for name in columns}, ["likelihood ratio"])

    def __repr__(self) -> str:
        lines = [
            f"Likelihood-ratio test ({self.method})",
            f"  statistic {self.statistic:.6g} on {self.df} df, p = {self.pvalue:.4g}",
        ]
        return "\n".join(
            lines + [f"  failed refits: {self.n_undefined:,}"] * (self.n_undefined > 0)
        )


def _null_statistics(
    null: FittedModel, full: FittedModel, key: Key, start: int, stop: int
) -> Array:
    responses = null.simulate_responses(key, start, stop)
    return np.maximum(2 * (full.refit_logliks(responses) - null.refit_logliks(responses)), 0)


def likelihood_ratio_test(
    null_fit: Compared,
    full_fit: Compared,
    *,
    n_resamples: int | None = None,
    rng: Seed = None,
    executor: Any = None,
    progress: bool | None = None,
) -> LikelihoodRatioResult:
    """Test a model against a larger one that contains it.

    The large-sample law is chi-square, with a degree of freedom for each of the k added parameters.
    If the null puts one of them on a bound, as a Poisson does a negative binomial's size, it is
    half chi-square(k - 1) and half chi-square(k) (Self and Liang 1987). If it puts several there,
    or leaves a parameter without effect, there is no such law and 999 data sets are simulated.

    Parameters
    ----------
    null_fit, full_fit : the two models, fitted to the same data. The fits of ``by`` groups count
        as one model, so a test against the pooled fit asks whether the groups differ at all.
    n_resamples : None for the large-sample p-value. Otherwise this many data sets are drawn from
        the null fit and both models are refitted to each: the right test for small samples.
    rng, executor, progress : as everywhere.

    Examples
    --------
    >>> import quincunx as qx
    >>> x = [1.2, 0.4, 3.1, 0.9, 7.5, 2.2, 0.6, 1.7]
    >>> qx.likelihood_ratio_test(qx.fit(qx.Gamma, x, shape=1), qx.fit(qx.Gamma, x))
    Likelihood-ratio test (chi-square)
      statistic 0.496883 on 1 df, p = 0.4809
    """
    pair = as_one(null_fit, "null_fit"), as_one(full_fit, "full_fit")
    return _test(*pair, n_resamples, rng, Runner(executor, progress))


def _test(
    null_fit: FittedModel, full_fit: FittedModel, n_resamples: int | None, rng: Seed, runner: Runner
) -> LikelihoodRatioResult:
    from scipy.special import chdtrc

    require_comparable({"null_fit": null_fit, "full_fit": full_fit})
    if any(getattr(fit, "n_clusters", None) for fit in (null_fit, full_fit)):
        raise ValueError(
            "a likelihood takes the rows as independent, and these have clusters; use the full "
            "model's f_test"
        )
    kinds = {
        getattr(fit, "discrete", False) for fit in (null_fit, full_fit) if fit.response is not None
    }
    if len(kinds) > 1:
        raise ValueError("a model of counts and a continuous one are never nested; use qx.compare")
    df = full_fit.n_parameters - null_fit.n_parameters
    if df < 1:
        raise ValueError(
            f"full_fit has {full_fit.n_parameters} parameters and null_fit has "
            f"{null_fit.n_parameters}, but the full model must have more; give the smaller model "
            "first, or use qx.compare for models that are not nested"
        )
    statistic = 2 * (full_fit.loglik - null_fit.loglik)
    tie = _TIE + 1e-12 * abs(null_fit.loglik)
    if statistic < -tie:
        raise ValueError(
            f"full_fit has a lower log-likelihood ({full_fit.loglik:.8g}) than null_fit "
            f"({null_fit.loglik:.8g}), so it does not contain it; use qx.compare"
        )
    statistic = max(statistic, 0.0)
    null, full = null_fit.response, full_fit.response
    can_simulate = (
        null is not None
        and full is not None
        and Tally.of(null, null_fit).matches(Tally.of(full, full_fit))
        and not is_censored(full_fit)
    )
    on_bound: tuple[str, ...] = ()
    if n_resamples is None:
        on_bound, is_identified = bounds_under_null(null_fit, full_fit)
        pvalue, has_law = float(chdtrc(df, statistic)), is_identified and len(on_bound) < 2
        if on_bound and has_law:
            pvalue = (
                1.0
                if statistic < tie
                else (pvalue + (float(chdtrc(df - 1, statistic)) if df > 1 else 0)) / 2
            )
        if has_law:
            return LikelihoodRatioResult(statistic, df, pvalue, None, 0, on_bound)
        if not can_simulate:
            warn(
                f"the null model is the full one with {listed(on_bound)} on a bound, where the "
                "chi-square p-value is wrong; it is simulated for models that are both stated with "
                "families, and not censored"
            )
            return LikelihoodRatioResult(statistic, df, pvalue, None, 0)

    count = _RESAMPLES_UNASKED if n_resamples is None else as_count(n_resamples, "n_resamples")
    if null is None or not can_simulate:
        raise ValueError(
            "n_resamples needs two models stated with families, on the same rows in the same "
            "order, and censored responses cannot be simulated; leave it out for the chi-square "
            "test"
        )
    require_memory(24 * count, f"{count:,} resamples", "lower n_resamples")
    compute, rows = partial(_null_statistics, null_fit, full_fit, key_from(rng)), null_fit.n or 1
    values = runner.collect(Task(compute, 2e4 + 200 * rows, 8 * rows), count)
    failed = int(np.isnan(values).sum())
    if failed:
        warn(
            f"a refit failed on {failed:,} of {count:,} resamples; the p-value describes the rest",
            DegenerateDataWarning,
        )
    extreme = int((values >= statistic - tie).sum())
    pvalue = (1 + extreme) / (1 + count - failed) if failed < count else math.nan
    return LikelihoodRatioResult(statistic, df, pvalue, read_only(values), failed, on_bound)
