"""What a linear model expects of new rows."""

import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from quincunx.arrays import Array
from quincunx.data.counts import read_weights
from quincunx.data.frames import column_names, index_of, is_table, shared_index
from quincunx.data.numbers import refuse_missing
from quincunx.data.options import as_choice, as_level
from quincunx.errors import warn
from quincunx.linear.algebra import combine
from quincunx.linear.estimates import Estimates
from quincunx.linear.inference import t_quantile


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Estimates):
    """The means and intervals of a `LinearModel`."""

    _weights_column: Any = None

    def predict(
        self,
        data: Any = None,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        confidence_level: float = 0.95,
        weights: Any = None,
    ) -> Any:
        """The mean response for new rows, or by default for those that were fitted.

        ``data`` has the form that the model was given. The answer is an array; with an
        ``interval``, a DataFrame of ``mean``, ``low`` and ``high``. "confidence" bounds the mean,
        and "prediction" one new response with a normal error of variance ``sigma**2 / weights``.
        Those are a number, an array or a column's name; by default, as the model was given them.
        """
        mean, margin = self._predicted(data, interval, confidence_level, weights)
        if margin is None:
            return mean
        import pandas as pd

        index = self._index if data is None else index_of(data)
        return pd.DataFrame({"mean": mean, "low": mean - margin, "high": mean + margin}, index)

    def _predicted(
        self, data: Any, interval: str | None, confidence_level: float, weights: Any
    ) -> tuple[Array, Array | None]:
        """The mean, and how far its interval reaches."""
        if interval is not None:
            interval = as_choice(interval, "interval", ("confidence", "prediction"))
        if weights is not None and interval != "prediction":
            raise ValueError("weights set a new response's variance; give interval='prediction'")
        fit, level = self._fit, as_level(confidence_level)
        if data is None:
            rows = fit.unscaled(fit.basis)
        else:
            rows = fit.locate(self._design.columns_of(data))
        noise = None
        if interval == "prediction":
            precisions = self._new_weights(weights, data, rows.shape[1])
            with np.errstate(divide="ignore", invalid="ignore"):
                noise = fit.sigma[..., None] / np.sqrt(precisions)
        return self._mean_at(rows), None if interval is None else self._margin_at(
            rows, level, noise
        )

    def _new_weights(self, weights: Any, data: Any, size: int) -> Any:
        table = self._design.table if data is None else data if is_table(data) else None
        if weights is None:
            if self.weights is None or data is None:
                return 1.0 if self.weights is None else self.weights
            if table is None or self._weights_column not in column_names(table):
                warn("the model has weights, and the new rows are taken to have 1; give weights=")
                return 1.0
            weights = self._weights_column
        elif isinstance(weights, numbers.Real):
            weights = [weights]
        found = read_weights(weights, table)
        if data is None and found.values.size == self._design.kept.size:
            found = found.take(np.flatnonzero(self._design.kept))
        if found.values.size not in (1, size):
            raise ValueError(f"{found.name} has {found.values.size:,} values for {size:,} rows")
        if found.missing is not None and found.missing.any():
            refuse_missing(found.missing, found.name, has_policy=False)
        index = self._index if data is None else index_of(data)
        shared_index([("data", index), (found.name, found.index)])
        return found.values

    def _mean_at(self, rows: Array) -> Array:
        effects = self._fit.effects_of(self._fit.scaled(self._design.response))
        return combine(effects, rows)

    def _margin_at(self, rows: Array, level: float, noise: Any = None) -> Array:
        errors, df = self._covariance.errors(rows.T)
        if noise is not None:
            both = np.hypot(errors, noise)
            if self._clusters is not None:  # Satterthwaite's rule again, for the two variances
                share = np.divide(errors, both, where=both > 0, out=np.ones(both.shape)) ** 2
                df = 1 / (share**2 / df + (1 - share) ** 2 / self._covariance.df)
            errors = both
        return t_quantile(level, self.df_residual if self._clusters is None else df) * errors
