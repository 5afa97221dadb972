"""Profile likelihood curves and intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array, count, indices
from quincunx.errors import FitError, warn
from quincunx.fitting.maxima.crossing import crossing
from quincunx.fitting.maxima.profile import Profile
from quincunx.fitting.maxima.search import CLEARLY_HIGHER
from quincunx.fitting.maxima.solver import replaced
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.setup import Setup
from quincunx.fitting.spreads import spike_beyond
from quincunx.fitting.steep import steep_parameter
from quincunx.results.base import Result, read_only
from quincunx.results.plots import curves
from quincunx.results.plots.canvas import Axes

if TYPE_CHECKING:
    import pandas as pd

_DRAWN_DROP = 4.5  # three standard errors
_DRAWN_POINTS = 20
_HAIR = np.append(0, 10.0 ** np.arange(-14, -2))  # of a parameter's size


@dataclass(frozen=True, eq=False, repr=False)
class ProfileCurve(Result):
    """The highest log-likelihood at each value of one parameter. As an array it is ``loglik``.

    Attributes
    ----------
    name, values : the parameter, and the values at which it was held.
    maximum : the highest log-likelihood over all the parameters.
    """

    name: str
    values: Array
    loglik: Array
    maximum: float

    @property
    def support(self) -> Array:
        """The likelihood as a share of the maximum."""
        return np.exp(self.loglik - self.maximum)

    @property
    def deviance(self) -> Array:
        """Twice the fall from the maximum; the 95% interval is where this is below 3.84."""
        return 2 * (self.maximum - self.loglik)

    def __len__(self) -> int:
        return self.values.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.loglik, dtype, copy=copy)

    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {"loglik": self.loglik, "support": self.support, "deviance": self.deviance}
        return pd.DataFrame(columns, pd.Index(self.values, name=self.name))

    def plot(self, ax: Axes | None = None) -> Axes:
        """The curve, with the cut that gives the 95% interval."""
        return curves.likelihood(ax, self.values, self.loglik - self.maximum, self.name)

    def __repr__(self) -> str:
        return (
            f"Profile of {self.name} at {len(self)} values from {self.values.min():.6g} to "
            f"{self.values.max():.6g}\n  highest at {self.values[self.loglik.argmax()]:.6g}, "
            f"log-likelihood {self.loglik.max():.8g}"
        )


def is_above(setup: Setup, height: float, top: float) -> bool:
    """Whether a log-likelihood passes the fit's by more than the search and rounding allow."""
    return height >= top + CLEARLY_HIGHER + 100 * setup.noise + 1e-11 * abs(height)


def not_highest(setup: Setup, point: Array, found: str) -> FitError:
    return FitError(
        f"{found}, so this fit is not the highest maximum; fit again with "
        f"start={setup.shown(point)}"
    )


@np.errstate(all="ignore")
def _spike_above(setup: Setup, peak: Peak, profiles: Sequence[Profile]) -> str | None:
    """A warning if the profiles rose above the peak on a few rows. Any other rise is an error."""
    message = None
    for profile in profiles:
        point, value = profile.highest
        if not is_above(setup, value, peak.value):
            continue
        found = (
            f"profiling {setup.model.names[profile.index]} found a higher likelihood "
            f"({value:.10g} against {peak.value:.10g})"
        )
        if cause := spike_beyond(setup, point):
            message = (
                f"{found} on the way to a spike, where {cause} and a few rows are matched exactly. "
                "There are too few rows for this model; bound or fix a parameter"
            )
        elif name := steep_parameter(setup.model, point):
            message = (
                f"{found} where a few rows have a {name} of their own. The intervals are measured "
                f"from this fit, and so are a little wide; simplify the formula for {name}"
            )
        else:
            raise not_highest(setup, point, found)
    return message


@np.errstate(all="ignore")
def _reaches(
    setup: Setup, peaks: Sequence[Peak], index: int, drop: float
) -> list[tuple[Profile, float, float]]:
    """For each peak within the drop of the first, its profile and the two ends of that."""
    level, reaches = peaks[0].value - drop, []
    known: list[float] = []
    for peak in peaks:
        if peak.value > level:
            profile = Profile(setup.solver, setup.free, peak, index)
            low, high = (
                side * np.inf if side * np.inf in known else crossing(profile, side, level)
                for side in (-1, 1)
            )
            known += [low, high]
            reaches.append((profile, low, high))
    return reaches


def edges_beside(setup: Setup, peak: Peak) -> dict[int, Array]:
    """For each estimate within a hair of impossible values, a point among those."""
    point, solver, found = peak.point, setup.solver, {}
    for index in indices(setup.free & ~solver.on_bound(point)):
        size = max(
            abs(point[index]), *(solver.conditional_scales(point, [index], s)[0] for s in (-1, 1))
        )
        for side in (-1, 1):
            line = solver.clip(replaced(point, index, point[index] + side * size * _HAIR))
            heights = solver.values(line)
            if heights[first := np.argmax(heights < peak.value - CLEARLY_HIGHER)] == -np.inf:
                found[index] = line[first]
    return found


def profile_ends(
    setup: Setup, peaks: Sequence[Peak], drops: Array, wanted: Sequence[int] | None = None
) -> Array:
    """Each parameter's least and greatest value within its drop of the maximum.

    Given the positions of those that are ``wanted``, the others have their estimates.
    """
    peak, broken = peaks[0], []
    alone = len(peaks) == 1 or peaks[1].value < peak.value - drops.max()
    if (
        alone
        and peak.is_regular(setup.free)
        and not count(setup.solver.objective.kinked & setup.free)
    ):
        ends = setup.solver.ends(peak, drops.item(0), wanted)
        if not count(np.isnan(ends)):
            return ends
    else:
        asked = setup.free & (wanted is None or np.isin(np.arange(peak.point.size), wanted))
        ends = np.where(asked, np.nan, [peak.point] * 2)
    profiles = []
    for index in np.flatnonzero(np.isnan(ends).any(axis=0)).tolist():
        reaches = _reaches(setup, peaks, index, drops[index])
        profiles += [reach[0] for reach in reaches]
        spans = np.array(sorted(reach[1:] for reach in reaches))
        ends[:, index] = spans.min(), spans.max()
        if (spans[1:, 0] > np.maximum.accumulate(spans[:-1, 1])).any():
            pieces = ", ".join(f"{low:.6g} to {high:.6g}" for low, high in spans)
            broken.append(f"{setup.model.names[index]} ({pieces})")
    if spike := _spike_above(setup, peak, profiles):
        warn(spike)
    if broken:
        warn(
            f"the likely values lie in separate pieces for {'; '.join(broken)}; the interval "
            "spans them all, and values in the gaps fit poorly (see other_optima)"
        )
    return ends


def _drawn_values(centre: float, low: float, high: float) -> Array:
    """Values between two ends; where one is infinite, out to where the curve has levelled off."""
    known = [value for value in (low, centre, high) if np.isfinite(value)] or [0.0]
    reach = 5 * (np.ptp(known) or 4 * abs(known[0]) or 1)
    low, high = max(low, known[0] - reach), min(high, known[-1] + reach)
    middle = centre if np.isfinite(centre) else (low + high) / 2
    return np.concatenate([np.linspace(middle, end, _DRAWN_POINTS + 1) for end in (low, high)])


def profile_curve(
    setup: Setup, peaks: Sequence[Peak], index: int, values: Array | None
) -> ProfileCurve:
    with np.errstate(all="ignore"):
        if values is None:
            reaches = _reaches(setup, peaks, index, _DRAWN_DROP)
            runs = [_drawn_values(p.peak.estimate[index], low, high) for p, low, high in reaches]
            values = np.unique(np.concatenate(runs))
        heights = np.full(values.size, -np.inf)
        inside = np.flatnonzero((values >= setup.low[index]) & (values <= setup.high[index]))
        profiles = [Profile(setup.solver, setup.free, peak, index) for peak in peaks[:3]]
        for profile in profiles:
            distances = np.abs(values[inside] - profile.peak.point[index])
            for i in inside[np.lexsort([-values[inside], distances])]:
                heights[i] = max(heights[i], profile.at(values[i]))
    if spike := _spike_above(setup, peaks[0], profiles):
        warn(spike)
    name = setup.model.names[index]
    return ProfileCurve(name, read_only(values), read_only(heights), peaks[0].value)
