"""Pearson's dispersion, and whether counts plainly vary more than their family allows."""

import math
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions import Binomial, Poisson
from quincunx.fitting.checking.rows import FittedRows, families_of
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.separation import ways_of_rows
from quincunx.fitting.setup import Setup
from quincunx.models.censoring import limits_of
from quincunx.models.family import FamilyModel
from quincunx.models.joint import JointModel
from quincunx.models.parts import parts_of

INSTEAD: dict[Any, str] = {Poisson: "NegativeBinomial", Binomial: "BetaBinomial"}
_MATTERS = 1.5  # a dispersion at which standard errors should be a fifth larger
_FALSE_ALARMS = 1e-4  # for a fit, or for all the groups of one
_WORTH_A_LOOK = 1.25  # deviance for each degree of freedom, or if more, two standard deviations up


def _squares(rows: FittedRows, x: Array) -> tuple[Array, Array]:
    """The squared residuals and their variances."""
    mean, variance = rows.moments()
    return (x - mean) ** 2, variance


def pearson_terms(rows: FittedRows, x: Array) -> Array:
    """A row that is certain, and came out so, adds nothing. One with no finite variance is NaN."""
    squares, variance = _squares(rows, x)
    return np.where(variance < np.inf, np.where(squares > 0, squares / variance, 0.0), np.nan)


def _weights(model: FamilyModel) -> Array:
    """How often each row counts. One of no trials does not."""
    weights = model.occurrences
    return weights * (model.known["n"] > 0) if "n" in model.known else weights


def _lost_df(model: Any, peak: Peak) -> int:
    """The rows that a fit at infinity makes certain, less the coefficients spent on them.

    Such rows cannot vary, so to count them would dilute the dispersion of the others.
    """
    if peak.limit is None or (ways := ways_of_rows(model, peak)) is None:
        return 0
    return int(_weights(model) @ (ways != 0) - peak.limit.held[model.uses[model.quantity]].sum())


def residual_df(setup: Setup, peak: Peak) -> int:
    rows = sum(_weights(part).sum() for part, _ in families_of(setup.model, "dispersion"))
    return int(rows - setup.free.sum()) - _lost_df(setup.model, peak)


@np.errstate(all="ignore")
def dispersion(setup: Setup, peak: Peak) -> float:
    parts = families_of(setup.model, "dispersion")
    if limits_of(setup.model) is not None:
        raise ValueError(
            "censored rows have no Pearson residuals, so there is no dispersion; see "
            '.plot(kind="qq")'
        )
    total = sum(
        pearson_terms(FittedRows.at(part, peak.point[None, slots]), part.response[None])[0]
        @ _weights(part)
        for part, slots in parts
    )
    return float(total / df) if (df := residual_df(setup, peak)) > 0 else math.nan


class Excess(NamedTuple):
    """Sums over the rows of each of some Poisson or binomial fits.

    Pearson's statistic has a long tail where means are small, as one event among them then counts
    for hundreds. So the evidence comes from squares that are divided by the variance plus one.

    Attributes
    ----------
    pearson, df : Pearson's statistic and its degrees of freedom.
    squares, mean, variance : that evidence, and its moments if the model is right.
    """

    pearson: Array
    df: Array
    squares: Array
    mean: Array
    variance: Array

    @classmethod
    def of(cls, rows: FittedRows, starts: Any, parameters: int) -> "Excess":
        """``starts`` has the first row of each fit."""
        model, weights = rows.model, _weights(rows.model)
        squares, variance = (np.ravel(v) for v in _squares(rows, model.response))
        damping, skewed = 1 / (variance + 1), variance  # the fourth cumulant
        if model.family is Binomial:
            skewed = variance * (1 - 6 * variance / np.maximum(np.ravel(rows.values["n"]), 1))
        pearson = np.where(squares > 0, squares / variance, 0.0)
        terms = 1, pearson, squares * damping, variance * damping
        size, pearson, squares, mean, variance = (
            np.add.reduceat(weights * values, starts)
            for values in (*terms, (2 * variance * variance + skewed) * damping * damping)
        )
        share = np.maximum(size - parameters, 0) / size
        return cls(pearson, size * share, squares, mean * share, variance * share)

    @classmethod
    def at(cls, model: FamilyModel, peak: Peak, slots: Any, parameters: int) -> "Excess":
        """For one fit, whose parameters are at these slots of the peak."""
        found = cls.of(FittedRows.at(model, peak.point[None, slots]), [0], parameters)
        is_whole = len(model.names) == peak.point.size
        return found._replace(df=found.df - _lost_df(model, peak)) if is_whole else found

    @property
    def ratio(self) -> Array:
        return self.pearson / self.df

    def is_plain(self) -> Array:
        """Which fits are overdispersed by enough to matter, and beyond doubt."""
        matters = (self.df > 0) & (np.minimum(self.ratio, self.squares / self.mean) >= _MATTERS)
        if not matters.any():
            return matters
        from scipy.special import chdtrc

        scale = 2 * self.mean / self.variance  # Satterthwaite's chi-square
        chance = chdtrc(scale * self.mean, scale * self.squares)
        return matters & (chance < _FALSE_ALARMS / matters.size)


def can_be_overdispersed(model: Any) -> bool:
    """A single trial has the variance that its mean gives it, whatever the model."""
    family = getattr(model, "family", None)
    return family is Poisson or (family is Binomial and _most_trials(model) > 1)


def _most_trials(model: FamilyModel) -> float:
    trials = model.known.get("n", math.inf)
    return float(trials.max() if trials.ndim else trials) if "n" in model.known else math.inf


def _is_cleared(model: FamilyModel, loglik: float, df: int) -> bool:
    """By its deviance, which costs nothing: the terms with no parameter are the saturated model's.

    Counts that are mostly 0 have a small deviance however they vary, so it says nothing of them.
    """
    saturated = model.summed._fixed_part.item()
    limit = max(_WORTH_A_LOOK * df, df + math.sqrt(8 * df))
    return 2 * (saturated - loglik) < limit and -2 * saturated > df


def advice(family: type) -> str:
    return (
        f"so the standard errors and intervals are too small; try qx.{INSTEAD[family]}, or "
        "look for a term that the mean lacks"
    )


def overdispersion(setup: Setup, peak: Peak) -> str | None:
    """What to tell the user, if the model or one of its data sets is plainly overdispersed."""
    model = setup.model
    if not isinstance(model, JointModel):
        if not can_be_overdispersed(model):
            return None
        assert isinstance(model, FamilyModel)
        df = (model.n or 0) - setup.free.tolist().count(True) - _lost_df(model, peak)
        if df < 1 or _is_cleared(model, peak.value, df):
            return None
    for part, slots in parts_of(model) if model.is_density else ():
        if can_be_overdispersed(part) and (parameters := int(setup.free[slots].sum())):
            assert isinstance(part, FamilyModel)
            with np.errstate(all="ignore"):
                excess = Excess.at(part, peak, slots, parameters)
                if excess.is_plain().item():
                    return (
                        f"{part.label} varies {times(excess.ratio.item())} as much as its "
                        f"{part.family.__name__} model allows, {advice(part.family)}"
                    )
    return None


def times(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 10 else 1}f} times"
