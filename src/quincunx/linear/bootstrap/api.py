"""The bootstrap of a linear model's coefficients."""

import functools

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.formulas.design import DesignMatrix
from quincunx.data.frames import shown
from quincunx.data.options import ALTERNATIVES, as_choice, as_count, as_level
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.linear.bootstrap.absorbed import partial_out
from quincunx.linear.bootstrap.counted import CountedScheme
from quincunx.linear.bootstrap.fixed import ResidualScheme, WildScheme, df_for_short_tails
from quincunx.linear.bootstrap.rows import RowScheme
from quincunx.linear.cluster_robust import ClusterRobust, rests_on_one
from quincunx.linear.least_squares import FITTED_EXACTLY, LeastSquares, row_scales, solve
from quincunx.linear.repeating import is_worth_repeating, repeat_rows
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.methods import METHODS, Refinements, choose_method
from quincunx.resampling.bootstrap.result import BootstrapResult
from quincunx.resampling.bootstrap.units import Units
from quincunx.runner import Runner, require_memory

_BYTES_PER_ENTRY = 80  # copies of the design matrix, and the products of its columns
_ENOUGH_TO_JUDGE = 100  # resamples, before their all being singular is an error
# How many rows each scheme redraws in the time of one draw from the counts.
_COPIES_PER_DRAW = {"rows": 40, "wild": 20, "residual": 40}
_WEIGHTED = ("each row keeps its weight", "the weights are taken as precisions")
_Scheme = RowScheme | ResidualScheme | WildScheme | CountedScheme


def bootstrap_model(
    design: DesignMatrix,
    fit: LeastSquares,
    *,
    scheme: str,
    cluster: Array | None,
    n_resamples: int,
    confidence_level: float,
    method: str | None,
    alternative: str,
    key: Key,
    runner: Runner,
) -> BootstrapResult:
    scheme = as_choice(scheme, "scheme", ("rows", "residual", "wild"))
    count, level = as_count(n_resamples, "n_resamples"), as_level(confidence_level)
    alternative = as_choice(alternative, "alternative", ALTERNATIVES)
    if cluster is not None and scheme == "residual":
        raise ValueError("scheme='residual' cannot keep clusters together; use 'wild' or 'rows'")
    allowed = tuple(name for name in METHODS if name != "BCa" or scheme == "rows")
    method = choose_method(method, allowed)
    columns, response = design.columns, design.response
    if cluster is None and is_worth_repeating(fit, _COPIES_PER_DRAW[scheme], scheme == "residual"):
        columns, response, fit = repeat_rows(columns, response, design.names, fit)
    p, n = columns.shape
    require_memory(
        (50 if method == "studentized" else 26) * p * count + _BYTES_PER_ENTRY * p * n,
        f"{count:,} resamples of {p:,} coefficient(s) on {n:,} rows",
        "lower n_resamples, or use fewer rows or columns",
    )
    units = Units.of_rows(n, cluster=cluster)
    unit = "row" if cluster is None else "cluster"

    plan: _Scheme
    sources = None
    is_counted = fit.counts is not None and cluster is None
    if scheme == "residual":
        plan = CountedScheme(fit, key, False) if is_counted else ResidualScheme(fit, units, key)
        errors, df = plan.own_errors(), np.full(p, float(fit.df))
    else:
        robust = ClusterRobust(fit, units.placements[0])
        is_by_row = scheme == "wild" and cluster is None and not is_counted
        weights = WildScheme.row_weights(fit) if is_by_row else None
        errors, df = robust.errors(fit.inverse, exact=False, weights=weights)
        if scheme == "wild":
            plan = (
                CountedScheme(fit, key, True)
                if is_counted
                else WildScheme(fit, units, key, weights)
            )
            if cluster is None:  # fixed predictors hide how much a few rows' variances matter
                errors = np.maximum(errors, plan.jackknife_errors())
        else:
            plan, sources = _row_scheme(columns, response, fit, units, key, robust.absorbed)
            errors = errors if sources is None else np.where(sources < 0, np.nan, errors)
        del robust
    reason = ""
    if alone := [name for name, error in zip(design.names, errors) if np.isnan(error)]:
        reason = rests_on_one(alone, unit)
    if len(alone) == p and sources is not None:
        raise ValueError(reason)

    replicates, *known = runner.collect(plan.task(method == "studentized"), count)
    if count >= _ENOUGH_TO_JUDGE and np.isnan(replicates[0]).all():
        raise ValueError(
            f"all {count:,} resamples are singular: there are too few rows or clusters for these "
            "columns, or levels that a resample cannot all contain; use scheme='wild'"
        )
    if scheme == "wild":
        df = df_for_short_tails(df, replicates, fit.params)
    correction = Correction(df, errors, reason=reason)
    undefined = "the columns are collinear (singular)"
    if sources is not None:
        undefined = f"{reason}. It is undefined"
    elif reason and (method != "corrected" or np.isnan(replicates[0]).any()):
        warn(reason, DegenerateDataWarning)
    return BootstrapResult.from_replicates(
        fit.params,
        _placed(sources, replicates),
        label="coefficient",
        refinements=Refinements(
            functools.partial(_acceleration, plan, sources)
            if isinstance(plan, RowScheme)
            else None,
            functools.partial(_pivots, plan, sources, replicates, known),
            lambda runner: correction,
        ),
        runner=runner,
        method=method,
        confidence_level=level,
        alternative=alternative,
        names=design.labels,
        n_omitted=design.n_omitted,
        description=[_in_words(scheme, fit.n, None if cluster is None else units.count)]
        + [_WEIGHTED[scheme == "residual"]] * (fit.weights is not None)
        + [f"resting on a single {unit}: {shown(alone)}"] * bool(alone),
        understated=cluster is not None,
        undefined=undefined,
    )


def _in_words(scheme: str, n: int, clusters: int | None) -> str:
    units = f"{n:,} rows" if clusters is None else f"{clusters:,} clusters ({n:,} rows)"
    return {
        "rows": f"rows scheme: {units} redrawn whole",
        "wild": f"wild scheme: a random sign for the residuals of each of {units}",
        "residual": f"residual scheme: the residuals of {units} redrawn, as if of one variance",
    }[scheme]


def _row_scheme(
    columns: Array, response: Array, fit: LeastSquares, units: Units, key: Key, absorbed: Array
) -> tuple[RowScheme, Array | None]:
    """The scheme, and where it has each coefficient if some were partialled out."""
    copies = fit.counts if units.placements[0].bounds is None else None
    if (scales := fit.scales if copies is None else row_scales(None, fit.weights)) is not None:
        columns, response = columns * scales, response * scales
    whole = RowScheme(columns, response, fit, units, key)
    if not len(absorbed):
        return whole, None
    table = np.concatenate([columns, response[None]])
    table, sources, alone = partial_out(table, fit, absorbed, units.placements[0].unit_of_rows())
    # A gross outlier has a leverage of 1 to rounding too, but resamples without it can be fitted.
    if not np.isnan(whole.refit_without(alone.max())[0]):
        return whole, None
    if len(table) == 1:
        return whole, sources
    columns, response = table[:-1], table[-1]
    smaller = solve(columns, response, range(len(columns)), copies)
    return RowScheme(columns, response, smaller, units, key), sources


def _placed(sources: Array | None, values: Array) -> Array:
    """A scheme's values as those of the model's coefficients."""
    if sources is None:
        return values
    values = values[sources]
    values[sources < 0] = np.nan
    return values


def _acceleration(plan: RowScheme, sources: Array | None, runner: Runner) -> Array:
    return _placed(sources, plan.acceleration(runner))


def _pivots(
    plan: _Scheme, sources: Array | None, replicates: Array, known: list[Array], runner: Runner
) -> tuple[Array, Array]:
    """The replicates' own standard errors are computed now, unless they are ``known``."""
    errors = known[0] if known else runner.collect(plan.task(True), replicates.shape[-1])[1]
    shifts = replicates - plan.fit.params[:, None]
    own_errors = plan.own_errors()
    rounding = FITTED_EXACTLY * own_errors[:, None]  # a resample fitted exactly has no error
    with np.errstate(all="ignore"):
        pivots = shifts / np.where(errors <= rounding, 0.0, errors)
    pivots[abs(shifts) <= rounding] = 0.0
    return _placed(sources, pivots), _placed(sources, own_errors)
