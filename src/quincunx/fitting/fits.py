"""A fitted model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from quincunx.arrays import Array
from quincunx.data.groups import Labels
from quincunx.data.numbers import finite_floats
from quincunx.data.options import Alternative, as_choice, as_count, as_level
from quincunx.errors import FitError
from quincunx.fitting.checking.causes import other_cause
from quincunx.fitting.checking.cautions import warn_of
from quincunx.fitting.derived.geometry import normal_quantile
from quincunx.fitting.estimates import Estimates
from quincunx.fitting.maxima.search import find_maxima
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.profiles import ProfileCurve, profile_curve, profile_ends
from quincunx.fitting.separation import means_at
from quincunx.fitting.setup import Setup
from quincunx.fitting.spreads import unbounded_spread
from quincunx.models.censoring import limits_of, require_estimable
from quincunx.models.parameters import index_of
from quincunx.results.base import Interval, names_index
from quincunx.results.named_interval import NamedInterval
from quincunx.results.plots.canvas import Axes
from quincunx.results.plots.models import normal_quantiles
from quincunx.runner import Runner, require_memory
from quincunx.seeds import Seed, key_from

if TYPE_CHECKING:
    import pandas as pd

    from quincunx.fitting.derived.result import DerivedResult
    from quincunx.resampling.bootstrap.result import BootstrapResult
    from quincunx.resampling.null_result import NullTestResult


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimates):
    """Estimates, their uncertainty, and what follows from them.

    Attributes
    ----------
    params, standard_error, covariance : of every parameter, from the observed information. A fixed
        parameter's error is 0. It is NaN on a bound, at a kink, and for the method of moments.
    loglik, aic, aicc, bic : with all constants; the last two are NaN if ``n`` is not known.
    dispersion : Pearson's chi-square over its degrees of freedom; about 1 if the variance is right.
    n_parameters, n, n_omitted : the numbers of free parameters, rows used and rows missing.
    at_bound : the names of the estimates that lie on a bound, at the edge of what is possible, or
        at infinity.
    traced : whether the model's functions were traced, so that its derivatives are exact. If not,
        they ran as written, with finite differences, and ``why_not_traced`` gives the reason.
    other_optima : rival maxima, best first, each a Series of its parameters and its ``loglik``.
    method : ``"likelihood"`` or ``"moments"``.
    """

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, setup: Setup, method: str, *, in_group: bool = False) -> "Fit":
        """Groups are checked for overdispersion together, so one ``in_group`` is not."""
        method = as_choice(method, "method", ("likelihood", "moments"))
        require_estimable(setup.model, setup.free, method)
        setup = setup.traced()
        if method == "likelihood":
            try:
                setup, peaks, higher = find_maxima(setup)
            except FitError as error:
                raise (unbounded_spread(setup) or other_cause(setup) or error) from None
            warn_of(setup, peaks[0], higher, in_group)
            return cls(method, setup, peaks)
        model = setup.model
        point = model.moments(setup.start, setup.free)
        try:
            model.distribution(point)
        except ValueError as error:
            raise FitError(f"the moments of these data give no estimate: {error}") from None
        for i in np.flatnonzero((point < setup.low) | (point > setup.high)).tolist():
            raise FitError(f"the moments put {model.names[i]} at {point[i]:g}, outside its bounds")
        peak = Peak(point, float(setup.solver.values(point)[0]), None)
        warn_of(setup, peak, None, in_group)
        return cls(method, setup, (peak,))

    @np.errstate(all="ignore")
    def predict(
        self,
        data: Any = None,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        confidence_level: float = 0.95,
        **given: Any,
    ) -> Any:
        """The mean response at the rows of ``data``, or at those that were fitted.

        The answer is an array; with an ``interval``, a DataFrame of ``mean``, ``low`` and ``high``.
        "confidence" bounds the mean, and "prediction" one new response. ``given`` supplies a
        family's parameter for the new rows, such as ``n=20`` for a binomial, or their ``offset``.
        """
        level = as_level(confidence_level)
        if interval is None:
            return means_at(self._setup.model, self._peaks[0], data, given)
        from quincunx.fitting.derived.bands import band_table

        kind = as_choice(interval, "interval", ("confidence", "prediction"))
        self._require_maximum("intervals")
        return band_table(self, data, given, level, kind == "prediction")

    def interval(
        self,
        confidence_level: float = 0.95,
        *,
        method: Literal["profile", "wald"] = "profile",
        parameters: str | Iterable[str] | None = None,
    ) -> Interval:
        """Confidence intervals for every parameter, or for those named in ``parameters``.

        ``"profile"`` gives the values that a likelihood-ratio test does not reject. It respects
        bounds, and an end is infinite where the data set no limit. ``"wald"`` gives the estimate
        plus or minus so many standard errors.
        """
        level = as_level(confidence_level)
        is_wald = as_choice(method, "method", ("profile", "wald")) == "wald"
        wanted = None if parameters is None else self._positions(parameters)
        self._require_maximum("intervals")
        if is_wald:
            estimate, error, _ = self._columns()
            reach = normal_quantile(level) * error
            return self._interval_of(np.array([estimate - reach, estimate + reach]), wanted)
        ends = profile_ends(self._setup, self._distinct_peaks, self._drops(level), wanted)
        return self._interval_of(ends, wanted)

    def _positions(self, parameters: Any) -> list[int]:
        chosen = dict.fromkeys([parameters] if np.isscalar(parameters) else parameters)
        return [index_of(self._setup.model.names, name, "parameters") for name in chosen]

    def _interval_of(self, ends: Array, wanted: list[int] | None) -> Interval:
        names = self._setup.model.names
        if wanted is not None:
            ends, names = ends[:, wanted], tuple(names[index] for index in wanted)
        return NamedInterval.of(ends, names)

    def profile(self, name: str, values: Any = None) -> ProfileCurve:
        """One parameter's profile log-likelihood, by default over three standard errors a side."""
        self._require_maximum("profile")
        index = index_of(self._setup.model.names, name, "name")
        if not self._setup.free[index]:
            raise ValueError(f"{name} was fixed, so it has no profile; leave it out of fixed")
        values = None if values is None else finite_floats(values, "values").ravel()
        return profile_curve(self._setup, self._distinct_peaks, index, values)

    def derive(self, function: Callable[["pd.Series"], Any]) -> "DerivedResult":
        """A function of the parameters, with its standard error and profile interval.

        ``function`` gets a Series like `params`. It returns a number, an array, or a dict or Series
        of numbers. The same function serves ``fit.bootstrap().derive``.

        Examples
        --------
        >>> import quincunx as qx
        >>> fit = qx.fit(qx.Gamma, [1, 2, 3, 5, 9])
        >>> fit.derive(lambda p: p["shape"] * p["scale"]).interval()
        Interval(low=2.08706, high=9.17304)
        """
        from quincunx.fitting.derived.result import DerivedResult

        return DerivedResult.of(self, function)

    def anova(self) -> "pd.DataFrame":
        """A likelihood-ratio test of each term of the formulas: ``statistic``, ``df``, ``pvalue``.

        The tests are of type II: both models lack the interactions that contain the term.
        ``qvalue`` holds the false discovery rate across the terms.
        """
        from quincunx.fitting.anova import anova

        self._require_maximum("tests")
        return anova(self._setup, self._peaks[0])

    def bootstrap(
        self,
        n_resamples: int = 9999,
        *,
        scheme: Literal["parametric", "rows"] | None = None,
        strata: Labels | None = None,
        cluster: Labels | None = None,
        confidence_level: float = 0.95,
        method: str | None = None,
        rng: Seed = None,
        executor: Any = None,
        progress: bool | None = None,
    ) -> "BootstrapResult":
        """Refit the free parameters to resampled data.

        Parameters
        ----------
        scheme : ``"parametric"`` draws new responses from the fitted model. ``"rows"`` redraws
            the rows, and so does not take the model to be right. The default is the first, unless
            there are ``strata``, a ``cluster`` or censored rows.
        strata, cluster : the name of a column of the data, or a label for each of its rows. Rows
            are redrawn within strata, and clusters are redrawn whole.
        method : ``"corrected"`` (the default), ``"BCa"``, ``"percentile"``, ``"basic"`` or
            ``"normal"``. BCa needs a smooth maximum inside the bounds.

        Refits that have no maximum are NaN; they are counted in ``n_undefined``, with a warning.
        """
        from quincunx.fitting.refitting.bootstrap import bootstrap_fit

        has_design = strata is not None or cluster is not None
        needs_rows = has_design or limits_of(self._setup.model) is not None
        chosen = scheme or ("rows" if needs_rows else "parametric")
        is_parametric = as_choice(chosen, "scheme", ("parametric", "rows")) == "parametric"
        if is_parametric and has_design:
            raise ValueError(
                'scheme="parametric" simulates independent rows, so it has no use for strata or '
                'cluster; use scheme="rows"'
            )
        return bootstrap_fit(
            self,
            as_count(n_resamples, "n_resamples"),
            is_parametric=is_parametric,
            strata=strata,
            cluster=cluster,
            level=as_level(confidence_level),
            method=method,
            key=key_from(rng),
            runner=Runner(executor, progress),
        )

    def summary(self, confidence_level: float | None = None) -> "pd.DataFrame":
        """A row for each parameter: its estimate, its standard error, and whether on a bound.

        A ``confidence_level`` adds ``low`` and ``high``, the ends of the profile interval.
        """
        import pandas as pd

        estimate, error, at_bound = self._columns()
        table = {"estimate": estimate, "standard_error": error}
        if confidence_level is not None:
            table["low"], table["high"] = np.array(self.interval(confidence_level))
        index = names_index(self._setup.model.names).rename("parameter")
        return pd.DataFrame(table | {"at_bound": at_bound}, index)

    def simulate(self, size: int | None = None, *, rng: Seed = None) -> Array:
        """New responses for the fitted rows, or ``size`` sets of them, one to a row of the answer.

        They are drawn at the estimates, as those of the parametric bootstrap are.
        """
        count, rows = 1 if size is None else as_count(size, "size"), self.n or 1
        require_memory(16 * count * rows, f"{count * rows:,} responses", "ask for fewer")
        drawn = self.simulate_responses(key_from(rng), 0, count)
        if self.discrete and np.abs(drawn).max() < 2.0**63:
            drawn = drawn.astype(np.int64)
        return drawn[0] if size is None else drawn

    def goodness_of_fit(
        self,
        n_resamples: int = 9999,
        *,
        statistic: Literal["anderson-darling", "pearson"] | None = None,
        alternative: Alternative | None = None,
        rng: Seed = None,
        executor: Any = None,
        progress: bool | None = None,
    ) -> "NullTestResult":
        """Test whether the data could have come from this model.

        Responses are simulated from the fit and each set is fitted afresh, so the p-value allows
        for the parameters' being estimated.

        Parameters
        ----------
        statistic : by default Anderson and Darling's for continuous responses, and Pearson's
            chi-square for counts. Outcomes of 0 or 1 are first added up in groups. Pearson's looks
            only at the variance; Anderson and Darling's, of `quantile_residuals`, at the shape too.
        alternative : by default "greater". For Pearson's in a family that fits its own variance, as
            the negative binomial does, it is "two-sided".

        Examples
        --------
        >>> import quincunx as qx
        >>> waits = qx.Exponential(1).rvs(60, rng=1)
        >>> print(qx.fit(qx.Normal, waits).goodness_of_fit(rng=1).pvalue)
        0.0001
        """
        from quincunx.fitting.checking.goodness import goodness_of_fit

        count, runner = as_count(n_resamples, "n_resamples"), Runner(executor, progress)
        return goodness_of_fit(self, count, statistic, alternative, key_from(rng), runner)

    def quantile_residuals(self, *, rng: Seed = None) -> Array:
        """Each response's place in its fitted distribution, as a normal quantile.

        They are standard normal if the model is right. A count or a censored value stands for a
        range of places, and one of those is picked at random.
        """
        from quincunx.fitting.checking.residuals import quantile_residuals

        return quantile_residuals(self._setup.model, self._peaks[0].point, key_from(rng))

    @np.errstate(all="ignore")
    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: Literal["fit", "residuals", "qq"] = "fit",
        rng: Seed = None,
    ) -> Axes:
        """The model over its data, or its residuals.

        ``"fit"`` draws the density if the rows are alike. If the mean depends on one number and a
        few factors, it draws that with a 95% band, in a colour for each level. Otherwise it draws
        ``"residuals"``, against the fitted means; they are Pearson's if the rows' variances differ.
        ``"qq"`` draws the `quantile_residuals`, which take ``rng``, against a normal's.
        """
        from quincunx.fitting import pictures

        chosen = as_choice(kind, "kind", ("fit", "residuals", "qq"))
        if chosen == "qq":
            name = getattr(self._setup.model, "label", "the responses")
            return normal_quantiles(ax, self.quantile_residuals(rng=rng), name)
        return (pictures.plot_fit if chosen == "fit" else pictures.plot_residuals)(ax, self)

    @staticmethod
    @np.errstate(all="ignore")
    def _plot_together(ax: Axes | None, fits: Mapping[str, "Fit"]) -> Axes:
        from quincunx.fitting.pictures import plot_groups

        return plot_groups(ax, fits)
