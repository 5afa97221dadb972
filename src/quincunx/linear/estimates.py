"""What a linear model says of each coefficient and each row."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.linear.algebra import combine, lengths
from quincunx.linear.inference import Errors, Independent, t_quantile
from quincunx.linear.least_squares import FITTED_EXACTLY, LeastSquares
from quincunx.linear.normal_errors import NormalErrors
from quincunx.results.base import Interval, read_only

if TYPE_CHECKING:
    import pandas as pd

    from quincunx.linear.cluster_robust import ClusterRobust


def covariance_of(
    fit: LeastSquares, kind: str, clusters: Array | None
) -> "Independent | ClusterRobust":
    if clusters is None:
        return Independent(fit, kind)
    from quincunx.linear.cluster_robust import ClusterRobust, placed

    return ClusterRobust(fit, placed(clusters))


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(NormalErrors):
    """The attributes of a `LinearModel`, which describes them."""

    covariance_type: str
    _clusters: Array | None

    def _named(self, values: Array) -> Any:
        """A copy, so that nothing done to it can change the model."""
        import pandas as pd

        if self._is_part:
            return np.broadcast_to(values, self._fit.params.shape)
        return pd.Series(values.copy(), self._design.labels.view(), copy=False)

    def _by_row(self, values: Array) -> Any:
        if self._design.index is None or self._is_part:
            return read_only(values)
        import pandas as pd

        return pd.Series(values, index=self._index, copy=True)

    @property
    def _index(self) -> Any:
        """That of the rows that were used, if the data had one."""
        design = self._design
        return None if design.index is None else design.index[design.kept]

    @cached_property
    def _covariance(self) -> "Independent | ClusterRobust":
        return covariance_of(self._fit, self.covariance_type, self._clusters)

    @cached_property
    def _errors(self) -> Errors:
        return self._covariance.errors(self._fit.inverse)

    @property
    def n_omitted(self) -> int:
        return self._design.n_omitted

    @property
    def n_clusters(self) -> int | None:
        return None if self._clusters is None else int(self._clusters.max()) + 1

    @property
    def resting_on_one(self) -> list[Any]:
        """The coefficients that rest on a single cluster, and so have no standard error."""
        return [name for name, df in zip(self._design.names, self._errors.df) if np.isnan(df)]

    @property
    def df_residual(self) -> int:
        return self._fit.df

    @property
    def params(self) -> "pd.Series":
        return self._named(self._fit.params)

    @property
    def standard_error(self) -> "pd.Series":
        return self._named(self._errors.standard_error)

    @property
    def df(self) -> "pd.Series":
        return self._named(self._errors.df)

    @property
    def covariance(self) -> "pd.DataFrame":
        import pandas as pd

        half, names = combine(self._fit.inverse, self._covariance.root), list(self._design.names)
        table, unknown = combine(half, half.T), np.isnan(self._errors.df)
        table[unknown] = table[:, unknown] = np.nan
        return pd.DataFrame(table, index=names, columns=names)

    @property
    def statistic(self) -> "pd.Series":
        errors = self._errors.standard_error
        with np.errstate(all="ignore"):
            return self._named(self._fit.params / np.where(errors, errors, np.nan))

    @property
    def pvalue(self) -> "pd.Series":
        from scipy.special import stdtr

        return 2 * stdtr(self._errors.df, -abs(self.statistic))

    def interval(self, confidence_level: float = 0.95) -> Interval:
        """The t interval of each coefficient."""
        reach = t_quantile(confidence_level, self._errors.df) * self._errors.standard_error
        return Interval(*(self._named(self._fit.params + side * reach) for side in (-1, 1)))

    @property
    def sigma(self) -> float:
        return self._of_each(self._fit.sigma)

    @cached_property
    def _explained(self) -> tuple[Array, Array]:
        """Orthonormal contrasts of Q'y that leave out the constant, and their values."""
        fit, response = self._fit, self._design.response
        directions = np.eye(len(fit.basis))
        if fit.constant is not None:
            directions = np.linalg.svd(fit.constant[None])[2][1:]
            response = response - response[..., :1]
        return directions, fit.effects_of(fit.scaled(response) - fit.residuals) @ directions.T

    @property
    def r_squared(self) -> float:
        explained = lengths(self._explained[1])
        with np.errstate(invalid="ignore"):
            return self._of_each((explained / np.hypot(explained, self._fit.residual_length)) ** 2)

    @property
    def adjusted_r_squared(self) -> float:
        return 1 - (1 - self.r_squared) * (1 + len(self._explained[0]) / self.df_residual)

    @property
    def fitted(self) -> Any:
        return self._by_row(self._design.response - self._fit.unscaled(self._fit.residuals))

    @property
    def residuals(self) -> Any:
        return self._by_row(self._fit.unscaled(self._fit.residuals))

    @property
    def leverage(self) -> Any:
        return self._by_row(self._fit.leverage)

    @property
    def cooks_distance(self) -> Any:
        fit = self._fit
        room = np.where(fit.leverage > 1 - FITTED_EXACTLY, np.nan, 1 - fit.leverage)
        with np.errstate(invalid="ignore"):
            moved = (fit.of_one_copy(fit.residuals) / fit.sigma[..., None] / room) ** 2
        return self._by_row(moved * fit.leverage / len(fit.basis))
