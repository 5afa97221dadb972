"""Quantile residuals, which are standard normal under any right model."""

from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.distributions import Uniform
from quincunx.distributions.base import draw_samples
from quincunx.fitting.checking.rows import FittedRows, families_of
from quincunx.models.model import Model
from quincunx.seeds import derive_key


def tails_of(
    model: Model,
    points: Array,
    responses: Array,
    key: Key,
    first: int,
    tails: Callable[..., Array] = FittedRows.tails,
) -> Array:
    """The chances below and above each response, at a point for each row of responses.

    Those rows are numbered from ``first``, which with the key fixes what is random in them.
    ``tails`` is the method that gives the chances.
    """
    found, start = [], 0
    for number, (part, slots) in enumerate(families_of(model, "residuals")):
        x, uniforms = responses[:, start : start + part.response.size], None
        if part.discrete or part.family._is_censored:
            own = derive_key(key, f"residuals {number}")
            uniforms = draw_samples(Uniform(0, 1), own, first, first + len(x), x.shape[1])
        found.append(tails(FittedRows.at(part, points[:, slots]), x, uniforms))
        start += part.response.size
    return np.concatenate(found, axis=-1) if len(found) > 1 else found[0]


@np.errstate(all="ignore")
def quantile_residuals(model: Model, point: Array, key: Key) -> Array:
    """Dunn and Smyth (1996), Randomized quantile residuals, JCGS 5, 236-244."""
    from scipy.special import ndtri

    model = model.repeated()
    responses = np.concatenate([part.response for part, _ in families_of(model, "residuals")])
    below, above = tails_of(model, point[None], responses[None], key, 0)[:, 0]
    return np.where(below < above, ndtri(below), -ndtri(above))
