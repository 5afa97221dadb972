"""`Likelihood`, `fit` and `joint`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from quincunx.data.groups import Labels
from quincunx.data.numbers import finite_floats
from quincunx.data.options import NanPolicy, omits_missing
from quincunx.fitting.fits import Fit
from quincunx.fitting.grids import evaluate_points
from quincunx.fitting.groups import fit_groups
from quincunx.fitting.maxima.search import own_maxima
from quincunx.fitting.setup import Setup
from quincunx.likelihood.grid import Grid
from quincunx.models.function import FunctionModel
from quincunx.models.joint import JointModel
from quincunx.models.model import Model
from quincunx.models.parameters import numbers_by_parameter
from quincunx.models.regression.links import LinkName
from quincunx.models.statement import Statement
from quincunx.results.base import Result
from quincunx.results.grouped import GroupedResults
from quincunx.runner import Runner
from quincunx.seeds import Seed

if TYPE_CHECKING:
    from quincunx.bayesian.mcmc import PosteriorSample

Numbers = Mapping[str, float] | None
Bounds = Mapping[str, tuple[float | None, float | None]] | None


class Likelihood:
    """A model of some data, as a function of its unknown parameters.

    Parameters
    ----------
    family : a class such as ``qx.Normal``.
    x : the response: numbers, the name of a column of ``data``, or a formula such as
        ``"dead ~ sex * np.log(dose)"`` for the family's mean, location or probability.
    data : a data frame, or a dict of columns.
    link : a formula's: ``"identity"``, ``"log"``, ``"logit"``, ``"probit"`` or ``"cloglog"``. By
        default the log for what is positive, and the logit for a probability.
    offset : added to a formula's linear predictor: an expression such as ``"np.log(area)"``, a
        column name, or numbers.
    counts : a column name or a number for each row: how many times the row occurs. Every answer
        is that of the repeated rows.
    right_censored, left_censored : a column name or a flag for each row, true where the value is
        only a lower limit, or only an upper one.
    upper : a column name or a number for each row; the value lies between ``x`` and this. Either
        may be an end of the support, and equal limits are an exact value.
    nan_policy : ``"raise"``, or ``"omit"`` to leave out rows that miss a value in a column used.
    **given : for any of the family's parameters, a number, a value for each row, a column name, a
        formula such as ``"~ sex"``, or a function. The rest are free. A function's arguments are
        columns of ``data`` where the names match, and free parameters otherwise. Write a plain
        function for whole columns, or a ``@numba.njit`` function for numbers. Either is traced if
        it can be; see `Fit.traced`.

    Examples
    --------
    >>> import quincunx as qx
    >>> recaptures = qx.Likelihood(qx.Poisson, [5, 3, 4], rate=lambda N: 100 * 100 / N)
    >>> recaptures.fit(start={"N": 1000}).interval()
          low   high
    N 1490.61 4668.6
    """

    _model: Model
    __getstate__, __setstate__ = Result.__getstate__, Result.__setstate__

    def __init__(
        self,
        family: Any,
        x: Any,
        data: Any = None,
        *,
        link: LinkName | None = None,
        offset: Any = None,
        counts: Any = None,
        right_censored: Any = None,
        left_censored: Any = None,
        upper: Any = None,
        nan_policy: NanPolicy = "raise",
        **given: Any,
    ) -> None:
        keywords = counts, (right_censored, left_censored, upper), (link, offset), sys._getframe(1)
        self._model = Statement(family, x, data, nan_policy, given, *keywords).model()

    @classmethod
    def _of(cls, model: Model) -> "Likelihood":
        likelihood = cls.__new__(cls)
        likelihood._model = model
        return likelihood

    @classmethod
    def from_function(
        cls,
        loglik: Callable[..., Any],
        data: Any = None,
        *,
        counts: Any = None,
        nan_policy: NanPolicy = "raise",
    ) -> "Likelihood":
        """Your own log-likelihood, which returns a term for each row or their total.

        Its arguments are columns of ``data`` where the names match, and parameters otherwise. If
        ``data`` is a bare array, it is the first argument. ``counts`` is a column name or a number
        for each row: how many times the row occurs.

        >>> import numpy as np, quincunx as qx
        >>> waits = qx.Likelihood.from_function(lambda t, rate: np.log(rate) - rate * t, [1, 3, 8])
        >>> print(waits.fit(start={"rate": 1}).params["rate"].round(6))
        0.25
        """
        return cls._of(FunctionModel(loglik, data, omit=omits_missing(nan_policy), counts=counts))

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the free parameters."""
        return self._model.names

    def __repr__(self) -> str:
        return f"Likelihood of {', '.join(self.parameters) or 'nothing'}: {self._model.title}"

    def loglik(self, /, **values: Any) -> Any:
        """The log-likelihood, with all its constants; minus infinity where values are impossible.

        Every free parameter needs a value. Arrays broadcast, and give an array.
        """
        return evaluate_points(self._model, values)

    def grid(self, /, *, executor: Any = None, progress: bool | None = None, **values: Any) -> Grid:
        """The log-likelihood at every combination of values.

        Each keyword that is an array makes an axis, in keyword order; a number holds its parameter.

        >>> import numpy as np, quincunx as qx
        >>> qx.Likelihood(qx.Binomial, [3, 5], n=[10, 10]).grid(p=np.linspace(0, 1, 11)).best
        {'p': 0.4}
        """
        return Grid.of(self._model, values, Runner(executor, progress))

    def fit(
        self,
        start: Numbers = None,
        *,
        bounds: Bounds = None,
        fixed: Numbers = None,
        method: Literal["likelihood", "moments"] = "likelihood",
    ) -> Fit:
        """Find the maximum, and check that it is one.

        Parameters
        ----------
        start : a guess at each parameter of a function. It need not be good: the search also
            starts from the data. A family's own parameters and a formula's need none.
        bounds : ``{name: (low, high)}``, with None for no limit.
        fixed : parameters to hold, and their values.
        method : ``"likelihood"``, or ``"moments"`` (with ddof 1) for a family without functions.

        Raises
        ------
        FitError : the likelihood is unbounded, or some parameters are not identifiable.
        """
        return Fit.of(Setup.read(self._model, start, bounds, fixed), method)

    def sample_posterior(
        self,
        priors: Mapping[str, Any] | None = None,
        *,
        start: Numbers = None,
        bounds: Bounds = None,
        fixed: Numbers = None,
        n_steps: int = 2000,
        n_warmup: int = 500,
        n_walkers: int | None = None,
        rng: Seed = None,
        progress: bool | None = None,
    ) -> "PosteriorSample":
        """Draw from the posterior with emcee's ensemble sampler (``pip install quincunx[mcmc]``).

        Parameters
        ----------
        priors : for each parameter a distribution (ours, or SciPy's) or a function that gives its
            density. A parameter that is left out has a flat prior.
        start, bounds, fixed : as for `fit`. The walkers set out from the posterior's peaks.
        n_steps, n_warmup : the steps of each walker that are kept, and that are first discarded.
        n_walkers : by default 32, or four for each parameter if that is more.
        """
        from quincunx.bayesian.mcmc import sample

        setup = Setup.read(self._model, start, bounds, fixed)
        chain = sample(setup, priors, n_steps, n_warmup, n_walkers, rng, Runner(None, progress))
        chain.warn_unless_converged()
        return chain


@overload
def fit(
    family: Any,
    x: Any,
    data: Any = None,
    *,
    by: None = None,
    method: Literal["likelihood", "moments"] = ...,
    start: Numbers = ...,
    bounds: Bounds = ...,
    fixed: Numbers = ...,
    link: LinkName | None = ...,
    offset: Any = ...,
    counts: Any = ...,
    right_censored: Any = ...,
    left_censored: Any = ...,
    upper: Any = ...,
    nan_policy: NanPolicy = ...,
    executor: Any = ...,
    progress: bool | None = ...,
    **given: Any,
) -> Fit: ...
@overload
def fit(
    family: Any,
    x: Any,
    data: Any = None,
    *,
    by: Labels,
    method: Literal["likelihood", "moments"] = ...,
    start: Numbers = ...,
    bounds: Bounds = ...,
    fixed: Numbers = ...,
    link: LinkName | None = ...,
    offset: Any = ...,
    counts: Any = ...,
    right_censored: Any = ...,
    left_censored: Any = ...,
    upper: Any = ...,
    nan_policy: NanPolicy = ...,
    executor: Any = ...,
    progress: bool | None = ...,
    **given: Any,
) -> GroupedResults[Fit]: ...
def fit(
    family: Any,
    x: Any,
    data: Any = None,
    *,
    by: Labels | None = None,
    method: Literal["likelihood", "moments"] = "likelihood",
    start: Numbers = None,
    bounds: Bounds = None,
    fixed: Numbers = None,
    link: LinkName | None = None,
    offset: Any = None,
    counts: Any = None,
    right_censored: Any = None,
    left_censored: Any = None,
    upper: Any = None,
    nan_policy: NanPolicy = "raise",
    executor: Any = None,
    progress: bool | None = None,
    **given: Any,
) -> Fit | GroupedResults[Fit]:
    """State a model and fit it: ``Likelihood(family, x, data, **given).fit(...)``.

    `Likelihood` describes formulas, ``link``, ``offset``, ``counts``, censoring and ``given``, and
    `Likelihood.fit` describes ``start``, ``bounds``, ``fixed`` and ``method``.

    With ``by`` (a column of ``data``, a list of them, or a label for each row), each group is
    fitted apart, and the result maps each label to its fit. The groups go to the solver as one
    batch, which takes ``executor`` and ``progress``. Together they can be compared with a pooled
    fit, by `compare` or `likelihood_ratio_test`.

    Examples
    --------
    >>> import quincunx as qx
    >>> qx.fit(qx.Gamma, [1, 2, 3, 5, 9])
    Maximum likelihood: x ~ Gamma(shape, scale), n = 5
      shape  2.02626       standard error 1.191
      scale  1.97409       standard error 1.316
      log-likelihood -11.332805, AIC 26.665609
    >>> trials = {"dose": [1, 2, 4, 8], "dead": [1, 4, 6, 9]}
    >>> qx.fit(qx.Binomial, "dead ~ np.log2(dose)", trials, n=10).params.round(3).to_dict()
    {'Intercept': -1.992, 'np.log2(dose)': 1.328}
    """
    keywords = counts, (right_censored, left_censored, upper), (link, offset), sys._getframe(1), by
    statement = Statement(family, x, data, nan_policy, given, *keywords)
    runner = Runner(executor, progress)
    if by is None:
        return Fit.of(Setup.read(statement.model(), start, bounds, fixed), method)
    return fit_groups(statement, statement.groups(by), (start, bounds, fixed), method, runner)


def joint(
    *likelihoods: Likelihood,
    shared: str | Sequence[str] = (),
    doubt: Any = 0.0,
    start: Numbers = None,
) -> Likelihood:
    """Combine independent data sets that have parameters in common.

    Parameters
    ----------
    shared : functions' parameters are shared by name. A family's own are kept apart, as
        ``sigma_1`` and ``sigma_2``, unless they are listed here.
    doubt : the probability that a data set does not measure what it claims: one for all, or one
        for each. Its likelihood L, whose own maximum is M, becomes

            (1 - doubt) L + doubt M / (10 (1 + D / 100)),   where D = 2 log(M / L).

        Sources that agree combine as before; sources that do not give a peak each.
    start : with doubt, where to begin looking for each M. By default functions' parameters are 1.

    Examples
    --------
    >>> import quincunx as qx
    >>> first = qx.Likelihood(qx.Normal, [9.8, 10.1, 10.4], sigma=0.3)
    >>> second = qx.Likelihood(qx.Normal, [14.9, 15.3], sigma=0.3)
    >>> fit = qx.joint(first, second, shared=["mu"], doubt=0.05).fit()
    >>> print(fit.params["mu"].round(1), fit.other_optima[0]["mu"].round(1))
    10.1 15.1
    """
    if len(likelihoods) < 2 or not all(isinstance(part, Likelihood) for part in likelihoods):
        kinds = ", ".join(type(part).__name__ for part in likelihoods)
        raise TypeError(f"joint was given ({kinds}) but needs two or more Likelihood objects")
    doubts = finite_floats(doubt, "doubt")
    if doubts.shape not in ((), (len(likelihoods),)) or ((doubts < 0) | (doubts >= 1)).any():
        raise ValueError(
            f"doubt is {doubt!r} but must be at least 0 and below 1: one number, or one for each "
            "likelihood"
        )
    parts = [likelihood._model for likelihood in likelihoods]
    names = [shared] if isinstance(shared, str) else list(shared or ())
    model = JointModel(parts, names, doubts + np.zeros(len(parts)))
    model.tops = own_maxima(model, np.array(numbers_by_parameter(model, start, "start")))
    return Likelihood._of(model)
