"""A fitted linear model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from quincunx.arrays import EPSILON, Array, Key
from quincunx.data.formulas.terms import INTERCEPT
from quincunx.data.frames import shown
from quincunx.data.groups import Labels
from quincunx.data.options import Alternative
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.linear.algebra import lengths
from quincunx.linear.estimates import covariance_of
from quincunx.linear.inference import FTestResult, tested_directions
from quincunx.linear.predictions import Predictions
from quincunx.results.base import brief
from quincunx.results.discoveries import benjamini_hochberg, with_qvalues
from quincunx.results.plots import curves
from quincunx.results.plots.canvas import Axes
from quincunx.results.tails import TwoSided
from quincunx.runner import Runner
from quincunx.seeds import Seed, key_from

if TYPE_CHECKING:
    import pandas as pd

    from quincunx.resampling.bootstrap.methods import Method
    from quincunx.resampling.bootstrap.result import BootstrapResult
    from quincunx.resampling.null_result import NullTestResult
    from quincunx.resampling.permutation.running import Run

_PRECISIONS = "  weights taken as precisions; survey weights need covariance='HC3' or cluster"
_ANY_WEIGHTS = "  weighted; these standard errors hold for precisions and for survey weights"


def summary_columns(model: Any, confidence_level: float) -> dict[str, Any]:
    """Of one response's model, or of many."""
    table = {"estimate": model.params, "standard_error": model.standard_error}
    table |= {"statistic": model.statistic} | ({} if model.n_clusters is None else {"df": model.df})
    return table | {"pvalue": model.pvalue} | dict(model.interval(confidence_level)._asdict())


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Predictions):
    """A least-squares fit, its classical or robust inference, and its resampling answers.

    Attributes
    ----------
    params, standard_error, statistic, df, pvalue : Series, named by coefficient. The last three
        are the two-sided t tests of zero. With clusters, ``df`` is Satterthwaite's.
    qvalue : for the false discovery rate across the coefficients; NaN for the intercept.
    covariance, covariance_type : the coefficients' covariance as a DataFrame, and its estimator.
    r_squared, adjusted_r_squared : about the mean, or about zero if the model spans no constant.
    sigma, df_residual : the standard deviation of an error of weight 1, and its degrees of freedom.
    loglik, aic, aicc, bic, n_parameters : under independent normal errors; sigma is a parameter.
    response, counts, weights : the values that were fitted, after any transform, with their counts
        and weights if they had any.
    fitted, residuals, leverage, cooks_distance : for each row that was used, or one of its copies;
        Series if the data had a pandas index, and otherwise arrays.
    n, n_omitted, n_clusters : the rows used, with their copies; those left out by
        ``nan_policy="omit"``; and the clusters, or None.
    """

    @property
    def qvalue(self) -> "pd.Series[float]":
        # An intercept is nearly always a discovery, which would lower the bar for the others.
        pvalues = self.pvalue.where(self.pvalue.index != INTERCEPT)
        return 0 * pvalues + benjamini_hochberg(pvalues)

    def f_test(self, term: Any = None) -> FTestResult:
        """Test that a term, or a list of terms, has no effect; by default, all but the intercept.

        The test is of type II: it compares the models with and without the term, both without the
        interactions that contain it. The error is the full model's, by its ``covariance``. A
        coefficient such as ``"diet[T.seeds]"`` is tested in the full model, as in `summary`.
        """
        fit, covariance = self._fit, self._covariance
        if term is None:
            (directions, effects), label = self._explained, "the whole model"
            comparison = "all terms against " + ("none" if fit.constant is None else "a constant")
        else:
            hypothesis = self._design.terms.hypothesis(term)
            if hypothesis.recoded is not None:
                columns, names = hypothesis.recoded
                fit = fit.with_columns(columns, self._design.response, names)
                covariance = covariance_of(fit, self.covariance_type, self._clusters)
            directions, effects = tested_directions(fit, hypothesis)
            label, comparison = hypothesis.label, hypothesis.comparison
        if not fit.residual_length.all():  # beside no error, mere rounding would give F = inf
            rounding = EPSILON * lengths(fit.scaled(self._design.response))
            effects = (
                effects * (lengths(effects) > rounding * (fit.residual_length == 0))[..., None]
            )
        statistic, df = covariance.f_test(directions, effects)
        if np.isnan(df) and len(directions):
            warn(
                f"{self.n_clusters:,} clusters cannot test the {len(directions):,} coefficient(s) "
                f"of {label}: they are too few, or some estimate rests on a single one of them",
                DegenerateDataWarning,
            )
        statistic = self._of_each(statistic)
        return FTestResult(statistic, (len(directions), df), label, comparison, covariance.kind)

    def anova(self) -> "pd.DataFrame":
        """The `f_test` of each term, and its ``qvalue`` across the terms."""
        import pandas as pd

        terms = list(self._design.terms.places)
        tests = [self.f_test([term]) for term in terms]
        table = pd.DataFrame(
            [(test.statistic, *test.df, test.pvalue) for test in tests],
            pd.Index(terms, name="term", tupleize_cols=False),
            ["statistic", "df", "df_residual", "pvalue"],
        )
        return with_qvalues(table)

    def _clusters_for(self, cluster: Any) -> Array | None:
        if cluster is None or cluster is False:
            return self._clusters if cluster is None else None
        return self._design.codes(cluster, "cluster")

    def bootstrap(
        self,
        n_resamples: int = 9999,
        *,
        scheme: Literal["rows", "residual", "wild"] = "rows",
        cluster: Labels | None = None,
        confidence_level: float = 0.95,
        method: "Method" = "corrected",
        alternative: Alternative = "two-sided",
        rng: Seed = None,
        executor: Any = None,
        progress: bool | None = None,
    ) -> "BootstrapResult":
        """Intervals and standard errors for the coefficients, by resampling.

        Parameters
        ----------
        scheme : "rows" redraws whole rows. "wild" keeps the predictors and gives each residual a
            random sign. Both allow unequal variances. "residual" redraws the residuals, and so
            assumes that they share one distribution.
        cluster : labels, or a column's name. Clusters are drawn whole, or share one sign. By
            default they are the model's own; False resamples rows all the same.
        method : as in `bootstrap`. "corrected" widens BCa, or for the wild and residual schemes
            the percentile interval, to hold its level with few rows or clusters, or a few of high
            leverage. It uses HC2 ("wild": HC3) or CR2 errors with Bell and McCaffrey's degrees of
            freedom, or for "residual" the classical ones.
        n_resamples, confidence_level, alternative, rng, executor, progress : as in `bootstrap`.

        Returns
        -------
        A `BootstrapResult`, named by coefficient. Singular resamples are in ``n_undefined``. A
        coefficient that rests on a single row or cluster has no interval (NaN), and is warned of.
        """
        from quincunx.linear.bootstrap.api import bootstrap_model

        return bootstrap_model(
            self._design,
            self._fit,
            scheme=scheme,
            cluster=self._clusters_for(cluster),
            n_resamples=n_resamples,
            confidence_level=confidence_level,
            method=method,
            alternative=alternative,
            key=key_from(rng),
            runner=Runner(executor, progress),
        )

    def permutation_test(
        self,
        term: Any,
        *,
        strata: Labels | None = None,
        cluster: Labels | None = None,
        n_resamples: float = 9999,
        alternative: Alternative | None = None,
        two_sided: TwoSided = "doubled",
        stop_at: float | None = None,
        stop_after: int | None = None,
        keep: bool | None = None,
        rng: Seed = None,
        executor: Any = None,
        progress: bool | None = None,
    ) -> "NullTestResult":
        """Test a term given the others, by permuting the residuals of the model without it.

        ``term`` names a term, a coefficient or a list of them, as in `f_test`. The statistic is t
        for one coefficient and F for several, with the model's covariance: choose "HC3" if
        variances may differ.

        Parameters
        ----------
        strata : labels, or a column's name. Nothing leaves its stratum, and the statistic is that
            of the model with a level for each.
        cluster : likewise; by default the model's own, and False for none. The statistic then has
            CR2 errors. A term that is constant within clusters has its values shuffled among them.
            For any other, each cluster's residuals get a random sign.
        n_resamples, alternative, two_sided, stop_at, stop_after, keep, rng, executor, progress :
            as in `permutation_test`.

        References
        ----------
        Freedman and Lane (1983), A nonstochastic interpretation of reported significance levels,
        Journal of Business and Economic Statistics 1, 292-298.
        """
        from quincunx.resampling.permutation.running import Run

        run = Run.checked(n_resamples, keep, stop_at, None, Runner(executor, progress), stop_after)
        return self._permuted(term, strata, cluster, alternative, two_sided, run, key_from(rng))

    def _permuted(
        self,
        term: Any,
        strata: Labels | None,
        cluster: Labels | None,
        alternative: Alternative | None,
        two_sided: TwoSided,
        run: "Run",
        key: Key,
        names: tuple[Any, ...] | None = None,
    ) -> "NullTestResult":
        from quincunx.linear.permutation.api import permute_model

        return permute_model(
            self._design,
            self._fit,
            self._design.terms.hypothesis(term),
            covariance=self.covariance_type,
            strata=None if strata is None else self._design.codes(strata, "strata"),
            cluster=self._clusters_for(cluster),
            alternative=alternative,
            two_sided=two_sided,
            run=run,
            key=key,
            responses=names,
        )

    def summary(self, confidence_level: float = 0.95) -> "pd.DataFrame":
        """A row for each coefficient: its estimate, standard error, t test and interval.

        With clusters each has its own degrees of freedom, ``df``.
        """
        import pandas as pd

        return pd.DataFrame(summary_columns(self, confidence_level)).rename_axis("coefficient")

    def plot(self, ax: Axes | None = None, *, residuals: bool = False) -> Axes:
        """The fitted line and its confidence band over the data, if there is one predictor.

        Otherwise, or on request, the residuals against the fitted values.
        """
        design, fit = self._design, self._fit
        predictor = None if residuals else design.single_predictor()
        if predictor is None:
            left = fit.of_one_copy(fit.residuals)  # weighted, so that they share one variance
            return curves.residuals(ax, np.asarray(self.fitted), left, design.response_name)
        name, x, columns_at = predictor
        try:
            grid = np.linspace(x.min(), x.max(), 200)
            rows = fit.locate(columns_at(grid))
        except ValueError:  # the line is defined only at the rows that were fitted
            grid, rows = np.sort(x), fit.unscaled(fit.basis).take(np.argsort(x), axis=1)
        mean, margin = self._mean_at(rows), self._margin_at(rows, 0.95)
        band, names = (mean - margin, mean + margin), (name, design.response_name)
        return curves.over_data(ax, (x, design.response), (grid, mean), band, names)

    def _rows_in_words(self) -> str:
        rows = f"{self.n:,} rows"
        rows += f" counted from {self._fit.n_rows:,}" * (self.counts is not None)
        return rows + (f" in {self.n_clusters:,} clusters" if self.n_clusters else "")

    def _notes(self) -> list[str]:
        lines = []
        if self.weights is not None:
            lines += [_PRECISIONS if self.covariance_type == "classical" else _ANY_WEIGHTS]
        if self.resting_on_one:
            lines += [f"  resting on a single cluster: {shown(self.resting_on_one)}"]
        return lines

    def __repr__(self) -> str:
        table = (
            self.summary().rename_axis(None).to_string(float_format="{:.4g}".format, max_rows=20)
        )
        lines = [
            f"Linear model of {self._design.response_name} ({self._rows_in_words()}, "
            f"{self.covariance_type} standard errors)",
            *(f"  {line}" for line in table.splitlines()),
            f"  sigma {brief(self.sigma)} on {self.df_residual:,} degrees of freedom, "
            f"r-squared {brief(self.r_squared)}, AIC {brief(self.aic)}",
        ]
        return "\n".join(lines + self._notes() + self._footnotes(0, self.n_omitted))
