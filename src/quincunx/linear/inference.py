"""Normal-theory and sandwich inference from a least-squares fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.data.formulas.terms import Hypothesis
from quincunx.data.options import as_level
from quincunx.linear.algebra import combine, inverse_transpose, lengths, triangle_of
from quincunx.linear.least_squares import LeastSquares
from quincunx.results.base import Result, brief

if TYPE_CHECKING:
    import pandas as pd


def t_quantile(confidence_level: Any, df: Any, sides: int = 2) -> Any:
    """How many standard errors an interval reaches from its estimate."""
    from scipy.special import stdtrit

    return -stdtrit(df, (1 - as_level(confidence_level)) / sides)


class Errors(NamedTuple):
    """Of each contrast."""

    standard_error: Array
    df: Array


@dataclass(frozen=True)
class Independent:
    """The classical or a sandwich covariance of independent rows. `ClusterRobust` is its like."""

    fit: LeastSquares
    kind: str

    @property
    def df(self) -> int:
        return self.fit.df

    @cached_property
    def root(self) -> Array:
        """Times its transpose, it gives the covariance of the effects Q'y."""
        fit = self.fit
        if self.kind == "classical":
            return np.eye(fit.params.size) * (fit.residual_length / np.sqrt(fit.df))
        scale = fit.residual_length or 1.0
        sizes = fit.residuals / scale * np.sqrt(fit.robust_factors(self.kind))
        return triangle_of(fit.basis * sizes).T * scale

    def errors(self, contrasts: Array) -> Errors:
        errors = lengths(combine(self.root.T, contrasts.T).T)
        return Errors(errors, np.full(errors.size, float(self.df)))

    def f_test(self, directions: Array, effects: Array) -> tuple[float, float]:
        return wald(directions, effects, self.root), self.df


def tested_directions(fit: LeastSquares, hypothesis: Hypothesis) -> tuple[Array, Array]:
    """Orthonormal directions that the tested columns add to the smaller model, and the fit on them.

    The row of the inverse of R for a coefficient is orthogonal to every other column. So rows for
    the columns set aside span what the larger model lacks, and the next rows what it adds.
    """
    columns, count = hypothesis.set_aside + hypothesis.tested, len(hypothesis.tested)
    axes, triangle = np.linalg.qr(fit.inverse[columns].T)
    effects = np.einsum("jk,k->j", inverse_transpose(triangle), fit.params[columns])
    signs = np.sign(triangle.diagonal())  # so that an effect has its coefficient's sign
    return (axes * signs).T[-count:], (effects * signs)[-count:]


def wald(directions: Array, effects: Array, root: Array) -> float:
    """The F statistic of a fit with these ``effects`` along orthonormal rows of ``directions``.

    It is undefined if the residuals leave some direction without noise.
    """
    if not len(directions) or not root.any():
        return np.inf if effects.any() else np.nan
    axes, sizes, _ = np.linalg.svd(directions @ root, full_matrices=False)
    if sizes[-1] < 1e-13 * sizes[0]:
        return np.nan
    return float(np.mean((effects @ axes / sizes) ** 2))


@dataclass(frozen=True, eq=False, repr=False)
class FTestResult(Result):
    """The F test of a model against a smaller one.

    Attributes
    ----------
    df : of the numerator and the denominator. With clusters the second is estimated.
    label, comparison : what was tested, and the two models that were compared.
    covariance_type : the estimator of the full model's error.
    """

    statistic: float
    df: tuple[int, float]
    label: str
    comparison: str
    covariance_type: str

    @property
    def pvalue(self) -> float:
        from scipy.special import fdtrc

        return float(fdtrc(*self.df, self.statistic))

    def summary(self) -> "pd.DataFrame":
        """One row: the statistic, its degrees of freedom and its p-value."""
        import pandas as pd

        numbers = {"statistic": self.statistic, "df": self.df[0], "df_residual": self.df[1]}
        return pd.DataFrame(numbers | {"pvalue": self.pvalue}, index=[self.label])

    def __repr__(self) -> str:
        df = brief(self.df[1]) if self.df[1] % 1 else int(self.df[1])
        return (
            f"F test of {self.label} ({self.covariance_type} covariance)\n"
            f"  compares {self.comparison}\n"
            f"  statistic {brief(self.statistic)} on {self.df[0]} and "
            f"{df} degrees of freedom\n  p-value {brief(self.pvalue)}"
        )
