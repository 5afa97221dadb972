"""What it costs a band that the spread of the responses was itself estimated.

Maximum likelihood underestimates a spread, and takes it as known. For normal errors the cure is
Student's t on n - p degrees of freedom, and a variance n / (n - p) times larger. Here n is found
for each row from how far its variance moves with the spread's own error (Satterthwaite 1946), and
p / n from how far the information about the mean does (Cox and Reid 1987). That gives least
squares' own bands, a small group's when each has its own sigma, and no change for a Poisson.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.family import family_of
from quincunx.fitting.derived.geometry import Geometry
from quincunx.fitting.derived.scales import Scaled
from quincunx.models.family import FamilyModel

_STEP = 0.02  # in standard errors of the spread
_MANY_ROWS = 5000


class Allowance(NamedTuple):
    """The degrees of freedom of each row's variance, and the factor by which it is too small."""

    df: Array
    inflation: Array

    def reach(self, level: float) -> Array:
        """What stands in for the normal's z."""
        from scipy.special import stdtrit

        return np.asarray(-stdtrit(self.df, (1 - level) / 2) * np.sqrt(self.inflation))

    def drop(self, level: float) -> Array:
        """The fall in log-likelihood at that many standard errors, were the errors normal."""
        rows, squared = self.df * self.inflation, self.reach(level) ** 2
        return np.where(rows < np.inf, rows * np.log1p(squared / rows), squared) / 2


def _sets_the_mean(model: FamilyModel) -> Array:
    """The parameters of the formula or curve for the mean, or else the family's own for it."""
    names = family_of(model.family).row_estimates(model.response, **model.known)
    unknown = [*(n for n in names if n in model.curves), *(n for n in names if n in model.slots)]
    name, sets = model.quantity or next(iter(unknown), ""), np.zeros(len(model.names), bool)
    sets[model.uses.get(name, model.slots.get(name, []))] = True
    return sets


def allowance(
    geometry: Geometry, mean: Scaled, size: int, fitted_mean: Callable[[], Scaled]
) -> Allowance:
    """For the rows of ``mean``. ``fitted_mean`` gives the same for the rows that were fitted."""
    setup, point, model = geometry.setup, geometry.peaks[0].point, geometry.setup.model
    assert isinstance(model, FamilyModel)
    none, sets_mean = Allowance(np.full(size, np.inf), np.ones(size)), _sets_the_mean(model)
    centre, spread = geometry.moving & sets_mean, geometry.moving & ~sets_mean
    if not spread.any():
        return none
    n, p = model.n or 1, int((setup.free & sets_mean).sum())
    plain = none if model.discrete else _allowance(np.full(size, 2 / n), np.full(size, p / n))
    if not centre.any():
        return plain
    steps = np.linalg.qr(geometry.root[:, spread]).Q.T @ geometry.root
    room = np.minimum(point - setup.low, setup.high - point)
    lengths = np.fmin.reduce(room / np.abs(steps) / 4, axis=1, initial=_STEP, keepdims=True)
    tops = setup.solver.maximise(
        point + np.concatenate([lengths * steps, -lengths * steps]), centre, roots=True
    )
    if not tops.converged.all():
        return plain
    # The volume is taken of the means, since a parameter such as a gamma's scale moves with the
    # spread. With many rows that makes no difference to speak of.
    fitted = fitted_mean() if n < _MANY_ROWS else None
    logs = []
    for moved, root in zip(tops.points, tops.roots[:, centre]):
        own = root[:, centre] if fitted is None else np.nan_to_num(fitted.slopes(root, moved))
        volume = 2 * np.log(np.linalg.svdvals(own)).sum()
        errors = np.hypot.reduce(mean.slopes(root, moved), axis=0)
        logs.append(np.append(volume, 2 * np.log(errors)))
    up, down = np.reshape(logs, (2, len(steps), -1))
    volumes, changes = np.split((up - down) / (2 * lengths), [1], axis=1)
    found = _allowance((changes * changes).sum(axis=0), (changes * volumes).sum(axis=0) / 2)
    return Allowance(*np.where(np.isnan(found.df), plain, found))


def _allowance(noise: Array, bias: Array) -> Allowance:
    """From the variance of the log of an estimated variance, and the share that it falls short."""
    rows = np.maximum(2 / noise, 1)
    kept = np.maximum(np.minimum(1 - bias, 1), 1 / rows)
    return Allowance(rows * kept, 1 / kept)
