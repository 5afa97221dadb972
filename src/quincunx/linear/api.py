"""``qx.linear_model``."""

import sys
from collections import ChainMap
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack, get_args, overload

import numpy as np

from quincunx.arrays import count
from quincunx.data.columns import Column
from quincunx.data.counts import read_counts, read_weights
from quincunx.data.formulas.design import DesignMatrix
from quincunx.data.frames import shown
from quincunx.data.groups import Labels, read_grouping
from quincunx.data.labels import compact
from quincunx.data.options import NanPolicy, as_choice, as_flag, omits_missing
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.linear.least_squares import FITTED_EXACTLY, solve
from quincunx.linear.model import LinearModel
from quincunx.linear.reading import Reader, count_rows
from quincunx.runner import require_memory

Covariance = Literal["classical", "HC0", "HC1", "HC2", "HC3", "CR2"]


class _Options(TypedDict, total=False):
    data: Any
    intercept: bool | None
    covariance: Covariance | None
    cluster: Labels | None
    weights: Any
    counts: Any
    nan_policy: NanPolicy


@overload
def linear_model(
    y: str | Sequence[float], X: Any = None, **options: Unpack[_Options]
) -> LinearModel: ...
@overload
def linear_model(y: Any, X: Any = None, **options: Unpack[_Options]) -> Any: ...
def linear_model(
    y: Any,
    X: Any = None,
    *,
    data: Any = None,
    intercept: bool | None = None,
    covariance: Covariance | None = None,
    cluster: Labels | None = None,
    weights: Any = None,
    counts: Any = None,
    nan_policy: NanPolicy = "raise",
) -> Any:
    """Fit a linear model by least squares, from a formula or from arrays.

    Parameters
    ----------
    y : a formula such as ``"np.log(mass) ~ length * sex"``, or the response. For many responses,
        a formula such as ``"[mass, height] ~ sex"``, a table with a column for each, or their
        names in ``data``.
    X : the predictors: one array, a table of shape (rows, columns), a data frame of numbers, or a
        formula of the columns of ``data`` such as ``"~ length * sex"``.
    data : the data frame, or mapping of arrays, whose columns a formula names. Text and
        categorical columns are factors.
    intercept : whether to add one to ``X``, as by default. A formula drops its own with ``- 1``.
    covariance : "classical", the default, or "HC0" to "HC3" for standard errors, tests and
        intervals that allow unequal variances. "HC3" is the safest of those in small samples.
    cluster : labels, or a column's name, for rows that may share their errors. The covariance is
        then "CR2", with Satterthwaite's degrees of freedom, and resampling is by cluster.
    weights : precisions, as an array or a column's name: a row's error has variance
        ``sigma**2 / weight``. Rows of weight 0 are not used. Survey weights are not precisions,
        so they need ``covariance="HC3"`` or ``cluster``.
    counts : how many times each row occurs. Every answer is that of the repeated rows.
    nan_policy : "raise", or "omit" to leave out rows where a variable is missing or a transform
        gives no finite number. Each of many responses keeps all the rows that it has.

    Returns
    -------
    A `LinearModel`, whose `bootstrap` and `permutation_test` give the resampling answers; or for
    many responses, `LinearModels`.

    References
    ----------
    MacKinnon and White (1985), Some heteroskedasticity-consistent covariance matrix estimators
    with improved finite sample properties, Journal of Econometrics 29, 305-325.
    Bell and McCaffrey (2002), Bias reduction in standard errors for linear regression with
    multi-stage samples, Survey Methodology 28, 169-181.

    Examples
    --------
    >>> import quincunx as qx
    >>> plants = {"water": [1, 2, 3, 4, 5, 6], "height": [2.1, 3.9, 6.2, 7.8, 10.3, 11.7]}
    >>> model = qx.linear_model("height ~ water", data=plants)
    >>> print(round(model.params["water"], 3), round(model.standard_error["water"], 3))
    1.966 0.061
    >>> print(round(model.permutation_test("water", rng=1).pvalue * 720))
    2
    """
    estimator, omit = _estimator(covariance, cluster is not None), omits_missing(nan_policy)
    if isinstance(y, str) or (isinstance(X, str) and data is not None):
        if isinstance(y, str) and (X is None) == (data is None):
            raise TypeError("a formula needs one table, as in linear_model('y ~ x', data=df)")
        if intercept is not None:
            raise TypeError("intercept is for arrays; a formula drops its own with '- 1'")
        caller = sys._getframe(1)
        names = ChainMap(dict(caller.f_locals), caller.f_globals)
        table = X if data is None else data
        size = 0 if cluster is None else count_rows(table)
        beside = _beside(table, size, counts, weights, cluster)
        reader = Reader(omit, beside, table, names, _named(counts, weights, cluster))
        read = reader.of_formula(y) if isinstance(y, str) else reader.beside_formula(y, X)
    elif X is None or data is not None or isinstance(X, str):
        raise TypeError("give a formula with data, or the arrays y and X without it")
    else:
        beside = _beside(None, 0 if cluster is None else count_rows(y), counts, weights, cluster)
        has_intercept = intercept is None or as_flag(intercept, "intercept")
        read = Reader(omit, beside).of_arrays(y, X, has_intercept)
    weights_column = weights if np.isscalar(weights) else None
    if isinstance(read, DesignMatrix):
        return _fit(read, estimator, weights_column)
    from quincunx.linear.many import LinearModels

    return LinearModels(read.each(lambda design: _fit(design, estimator, weights_column)))


def _estimator(covariance: Any, is_clustered: bool) -> str:
    if covariance is None:
        return "CR2" if is_clustered else "classical"
    estimator = as_choice(covariance, "covariance", get_args(Covariance))
    if estimator == "CR2" and not is_clustered:
        raise ValueError("covariance='CR2' needs cluster; for single rows it is 'HC2'")
    if estimator != "CR2" and is_clustered:
        raise ValueError(
            f"covariance={covariance!r} takes the rows as independent, and cluster does not; leave "
            "covariance out, for errors that allow both clusters and unequal variances"
        )
    return estimator


def _named(counts: Any, weights: Any, cluster: Any) -> set[str]:
    """The columns that keywords name, which a dot in the formula leaves out."""
    several = cluster if isinstance(cluster, list | tuple) else [cluster]
    return {name for name in (counts, weights, *several) if isinstance(name, str)}


def _beside(table: Any, size: int, counts: Any, weights: Any, cluster: Any) -> dict[str, Column]:
    columns = {}
    if counts is not None:
        columns["counts"] = read_counts(counts, table)
    if weights is not None:
        columns["weights"] = read_weights(weights, table)
    if cluster is not None:
        columns["cluster"] = read_grouping(cluster, "cluster", table, size)[1]
    return columns


def _fit(design: DesignMatrix, covariance: str, weights_column: Any) -> LinearModel:
    counts, weights, clusters = map(design.beside.get, ("counts", "weights", "cluster"))
    counts = None if counts is None else counts.astype(np.int64)
    p, rows = design.columns.shape
    n = rows if counts is None else int(counts.sum())
    if p == 0:
        raise ValueError("the model has no coefficients; give it an intercept or a predictor")
    if n <= p:
        after = " once missing values are left out" * bool(design.n_omitted)
        raise ValueError(f"{p} coefficient(s) need at least {p + 1} rows, but there are {n}{after}")
    if clusters is not None and not (clusters := compact(clusters)).any():
        raise ValueError("cluster has a single label, but errors by cluster need at least 2")
    responses = design.response.size // rows
    needed = 24 * rows * p + responses * (32 * rows + 24 * p * p * (covariance != "classical"))
    what = f"fitting {rows:,} rows by {p:,} columns" + f" to {responses:,} responses" * (
        responses > 1
    )
    require_memory(needed, what, "use fewer of either")
    fit = solve(design.columns, design.response, design.names, counts, weights)
    if covariance in ("HC2", "HC3") and count(alone := fit.leverage > 1 - FITTED_EXACTLY):
        raise ValueError(
            f"covariance={covariance!r} divides by 1 - leverage, which is 0 at position(s) "
            f"{shown(np.flatnonzero(design.kept)[alone])}, as when a level has a single row; "
            "merge or drop such rows, or use 'HC1'"
        )
    if exact := np.count_nonzero(fit.residual_length == 0):
        which = f"{exact:,} of " * (responses > 1) + design.response_name
        whose = "its" if exact == 1 else "their"
        warn(
            f"the model fits {which} exactly, so {whose} standard errors are zero and {whose} "
            "tests mean nothing",
            DegenerateDataWarning,
        )
    model = LinearModel(design, fit, covariance, clusters, weights_column)
    if clusters is not None and model.resting_on_one:
        from quincunx.linear.cluster_robust import rests_on_one

        warn(rests_on_one(model.resting_on_one, "cluster"), DegenerateDataWarning)
    return model
