"""Confidence bands for the mean response, and prediction intervals for a new one."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.frames import index_of
from quincunx.errors import warn
from quincunx.fitting.derived.geometry import Geometry
from quincunx.fitting.derived.ranges import Piece
from quincunx.fitting.derived.rows import NewRows
from quincunx.fitting.derived.spread import allowance
from quincunx.fitting.estimates import Estimates
from quincunx.fitting.separation import means_at
from quincunx.models.family import FamilyModel
from quincunx.runner import require_memory

if TYPE_CHECKING:
    import pandas as pd

_SIDES = np.array([[-1.0], [1.0]])
_ANGLES: list[Any] = [0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 1.2, np.pi / 2]
_PROBES = np.array([-2, -0.3, 0.3, 2])  # in standard errors: rows that agree there are alike
_BYTES = 64  # for each row and parameter
_LEAST_TAIL = 1e-300


class Band:
    """Intervals at one level for the rows of some data.

    A row's mean is taken to be normal on its scale. Where it has no standard error, as for a group
    with no events or a parameter on its bound, its profile interval is used.
    """

    def __init__(
        self, fit: Estimates, data: Any, given: Mapping[str, Any], level: float, whole: bool = False
    ) -> None:
        model, self.point = fit._setup.model, fit._peaks[0].point
        if not isinstance(model, FamilyModel):
            model.predict(self.point, data, given)  # it words the refusal
        assert isinstance(model, FamilyModel)
        self.rows = rows = NewRows(model, self.point, data, given, whole)
        self.mean = rows.mean_at(self.point[None])[0]
        what = f"a band for {self.mean.size:,} rows"
        require_memory(_BYTES * self.mean.size * (8 + self.point.size), what, "predict in parts")
        self.geometry: Geometry = fit._geometry
        self.level, self.least_drop = level, fit._drops(level).max(initial=0)
        self.allowance = allowance(
            self.geometry,
            rows.mean,
            rows.size,
            lambda: NewRows(model, self.point, None, {}, False).mean,
        )
        self.reach = self.allowance.reach(level)
        self.slopes = self.geometry.slopes(rows.mean) + np.zeros(rows.size)
        self.errors = np.sqrt(np.einsum("ji,ji->i", self.slopes, self.slopes))
        self.profiled = np.flatnonzero(~np.isfinite(self.errors) & np.isfinite(self.mean))

    @cached_property
    def _by_errors(self) -> Array:
        """The means that lie so many standard errors down their scale, and up it."""
        scaled = self.rows.mean
        return scaled.back(scaled.at(self.point[None]) + _SIDES * self.reach * self.errors)

    def confidence(self) -> Array:
        """The low and the high end for each row's mean."""
        ends = np.where(self.errors == 0, self.mean, np.sort(self._by_errors, axis=0))
        for rows, found in self._profiles:
            ends[:, rows] = [[end.value] for end in found]
        ends = np.clip(ends, self.rows.low, self.rows.high)
        return np.where(np.isfinite(self.mean), ends, np.nan)

    @cached_property
    def _profiles(self) -> list[tuple[Array, Piece]]:
        """Each set of like rows that must be profiled, with the ends of its interval."""
        geometry, found = self.geometry, []
        if not self.profiled.size:
            return []
        steps = np.multiply.outer(_PROBES, geometry.axes).reshape(-1, self.point.size)
        around = geometry.setup.solver.clip(np.vstack([self.point, geometry.start + steps]))
        means = self.rows.mean_at(around)[:, self.profiled]
        kinds = np.unique(means, axis=1, return_inverse=True)[1].ravel()
        drops = np.maximum(self.allowance.drop(self.level), self.least_drop)
        for kind in range(kinds.max() + 1):
            rows = self.profiled[kinds == kind]
            row = rows.item(0)
            found.append((rows, self.rows.profiled(row, geometry, drops[row], self.mean.item(row))))
        return found

    def prediction(self) -> Array:
        """The low and the high end for a new response at each row.

        A response is far out if its mean is, if its own error is, or partly by each. Each end is
        the farthest quantile on the circle of such shares, which for normal errors is the familiar
        root of the sum of squares. It stays among the possible values, and counts stay whole.
        """
        ends, is_whole = np.full((2, self.mean.size), np.nan), np.isfinite(self.mean)
        for value in self.rows.values.values():
            is_whole &= ~np.isnan(np.ravel(value))
        if (rows := np.flatnonzero(is_whole)).size:
            for side in 0, 1:
                ends[side, rows] = self._farthest(side, rows)
        return ends

    def _farthest(self, side: int, rows: Array) -> Array:
        from scipy.special import ndtr

        paths = {name: self._path(name, side) for name in self.rows.move_the_mean()}

        def at(angle: Any, rows: Array) -> tuple[Any, Array]:
            """The laws of these rows that far round the circle, and the tails that go with them."""
            shares, zeros = np.sin(angle), np.zeros((1, self.mean.size))
            values = self.rows.values | {name: path(shares) for name, path in paths.items()}
            law = self.rows.model.family(**{n: (v + zeros)[0, rows] for n, v in values.items()})
            return law, np.maximum(ndtr(-(np.cos(angle) * self.reach)[rows]), _LEAST_TAIL)

        def quantiles(law: Any, tails: Any) -> Array:
            return np.array(law.isf(tails) if side else law.ppf(tails))

        law, tails = at(0.0, rows)
        ends, angles = quantiles(law, tails), _ANGLES
        if not law.discrete:  # this angle is the farthest if quantiles move in straight lines
            middle, best = law.ppf(0.5), np.zeros(self.mean.size)
            moved = quantiles(*at(np.pi / 2, rows))
            best[rows] = np.nan_to_num(np.arctan2(np.abs(moved - middle), np.abs(ends - middle)))
            angles = [best, *_ANGLES[2::2]]
        for angle in angles:  # a quantile costs many tails, so only the farther ones are found
            law, tails = at(angle, rows)
            is_farther = (law.sf(ends) if side else law.cdf(ends - law.discrete)) > tails
            if is_farther.any():
                ends[is_farther] = quantiles(*at(angle, rows[is_farther]))
        return ends

    def _path(self, name: str, side: int) -> Callable[[Array], Array]:
        """One of the family's parameters, as each row's mean goes a share of the way to its end."""
        scaled, root = self.rows.parameter(name), self.geometry.root
        own, centre = self.rows.value_of(name, self.point[None]), scaled.at(self.point[None])
        move = np.full(self.mean.size, np.nan)
        if len(root):
            move = np.einsum("ji,ji->i", scaled.slopes(root, self.point), self.slopes) / self.errors
            is_up = (self._by_errors[1] >= self._by_errors[0]) == bool(side)
            move *= np.where(is_up, self.reach, -self.reach)
        far = own.copy()
        for rows, ends in self._profiles:
            far[0, rows] = self.rows.value_of(name, ends[side].point[None])[0, rows]
        is_smooth, limits = np.isfinite(centre + move), self.rows.model.family._domains[name][:2]

        def path(shares: Array) -> Array:
            straight = np.where(np.isfinite(far - own), own + shares * (far - own), far)
            return np.clip(
                np.where(is_smooth, scaled.back(centre + shares * move), straight), *limits
            )

        return path


def band_table(
    fit: Estimates, data: Any, given: Mapping[str, Any], level: float, is_prediction: bool
) -> "pd.DataFrame":
    import pandas as pd

    band, origin = Band(fit, data, given, level, is_prediction), fit._setup.model.origin
    low, high = band.prediction() if is_prediction else band.confidence()
    peak = fit._peaks[0]
    mean = band.mean if peak.limit is None else means_at(fit._setup.model, peak, data, given)
    low, high = np.where(mean < band.mean, mean, low), np.where(mean > band.mean, mean, high)
    if (is_impossible := (mean < band.rows.low) | (mean > band.rows.high)).any():
        low[is_impossible] = high[is_impossible] = np.nan
        warn(
            f"the mean is {mean[is_impossible][0]:.4g} in row {is_impossible.argmax()}, which the "
            f"family cannot have, so such rows ({is_impossible.sum():,} of {mean.size:,}) get no "
            "interval; the model does not reach that far"
        )
    index = index_of(data)
    if data is None and origin is not None and origin.index is not None:
        index = origin.index if origin.positions is None else origin.index[origin.positions]
    return pd.DataFrame({"mean": mean, "low": low, "high": high}, index)
