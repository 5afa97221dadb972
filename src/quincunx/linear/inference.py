"""Normal-theory and sandwich inference from a least-squares fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.formulas.terms import Hypothesis
from quincunx.data.options import as_level
from quincunx.linear.algebra import (
    combine,
    divisor,
    in_pieces,
    inverse_transpose,
    lengths,
    triangle_of,
)
from quincunx.linear.least_squares import LeastSquares
from quincunx.results.base import Result, brief
from quincunx.results.discoveries import Discoveries

if TYPE_CHECKING:
    import pandas as pd


def t_quantile(confidence_level: Any, df: Any, sides: int = 2) -> Any:
    """How many standard errors an interval reaches from its estimate."""
    from scipy.special import stdtrit

    return -stdtrit(df, (1 - as_level(confidence_level)) / sides)


class Errors(NamedTuple):
    """Of each contrast. Many responses lie along a first axis, and share their ``df``."""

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
            return np.asarray(np.multiply.outer(fit.sigma, np.eye(len(fit.basis))))
        scale = divisor(fit.residual_length)
        sizes = fit.residuals / scale * np.sqrt(fit.robust_factors(self.kind))
        triangle = in_pieces(
            lambda some: triangle_of(fit.basis * some[..., None, :]), sizes, fit.basis.size
        )
        return np.asarray(triangle.swapaxes(-1, -2) * scale[..., None])

    def errors(self, contrasts: Array) -> Errors:
        df = np.full(len(contrasts), float(self.df))
        if self.kind == "classical":
            return Errors(np.multiply.outer(self.fit.sigma, lengths(contrasts)), df)
        return Errors(standard_errors(self.root, contrasts), df)

    def f_test(self, directions: Array, effects: Array) -> tuple[Any, float]:
        if self.kind != "classical":
            return wald(directions, effects, self.root), self.df
        with np.errstate(all="ignore"):
            return (lengths(effects) / self.fit.sigma) ** 2 / len(directions), self.df


def standard_errors(root: Array, contrasts: Array) -> Array:
    """Of contrasts of the effects, from the root of their covariance."""

    def of(some: Array) -> Array:
        return lengths(combine(some.swapaxes(-1, -2), contrasts.T).swapaxes(-1, -2))

    return in_pieces(of, root, contrasts.size, ndim=2)


def tested_directions(fit: LeastSquares, hypothesis: Hypothesis) -> tuple[Array, Array]:
    """Orthonormal directions that the tested columns add to the smaller model, and the fit on them.

    The row of the inverse of R for a coefficient is orthogonal to every other column. So rows for
    the columns set aside span what the larger model lacks, and the next rows what it adds.
    """
    columns, count = hypothesis.set_aside + hypothesis.tested, len(hypothesis.tested)
    axes, triangle = np.linalg.qr(fit.inverse[columns].T)
    effects = np.einsum("jk,...k->...j", inverse_transpose(triangle), fit.params[..., columns])
    signs = np.sign(triangle.diagonal())  # so that an effect has its coefficient's sign
    return (axes * signs).T[-count:], (effects * signs)[..., -count:]


def wald(directions: Array, effects: Array, root: Array) -> Array:
    """The F statistic of a fit with these ``effects`` along orthonormal rows of ``directions``.

    It is undefined if the residuals leave some direction without noise.
    """
    if not len(directions):
        return np.full(effects.shape[:-1], np.nan)
    axes, sizes, _ = np.linalg.svd(directions @ root, full_matrices=False)
    with np.errstate(all="ignore"):
        found = np.mean((np.einsum("...j,...jk->...k", effects, axes) / sizes) ** 2, axis=-1)
    found = np.where(sizes[..., -1] < 1e-13 * sizes[..., 0], np.nan, found)
    return np.where(root.any(axis=(-2, -1)), found, np.where(effects.any(axis=-1), np.inf, np.nan))


@dataclass(frozen=True, eq=False, repr=False)
class FTestResult(Result, Discoveries):
    """The F test of a model against a smaller one.

    Attributes
    ----------
    statistic, pvalue, qvalue : floats, or for many responses Series.
    df : of the numerator and the denominator. With clusters the second is estimated.
    label, comparison : what was tested, and the two models that were compared.
    covariance_type : the estimator of the full model's error.
    """

    statistic: Any
    df: tuple[int, Any]
    label: str
    comparison: str
    covariance_type: str

    @property
    def pvalue(self) -> Any:
        from scipy.special import fdtrc

        found = fdtrc(*self.df, self.statistic)
        return found if np.ndim(found) else float(found)

    def summary(self) -> "pd.DataFrame":
        """A row for each response: the statistic, its degrees of freedom and its p-value."""
        import pandas as pd

        numbers = {"statistic": self.statistic, "df": self.df[0], "df_residual": self.df[1]}
        index = self.statistic.index if np.ndim(self.statistic) else [self.label]
        return pd.DataFrame(numbers | {"pvalue": self.pvalue} | self._qvalue_column(), index=index)

    def __repr__(self) -> str:
        lines = [
            f"F test of {self.label} ({self.covariance_type} covariance)",
            f"  compares {self.comparison}",
        ]
        if np.ndim(self.statistic):
            return "\n".join(lines + self._table("statistic", "df", "df_residual", "pvalue"))
        df = brief(self.df[1]) if self.df[1] % 1 else int(self.df[1])
        lines += [
            f"  statistic {brief(self.statistic)} on {self.df[0]} and {df} degrees of freedom"
        ]
        return "\n".join([*lines, f"  p-value {brief(self.pvalue)}"])
