"""A fit's responses beside the distributions that it gives them."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions import Binomial, Poisson
from quincunx.distributions.base import masked
from quincunx.distributions.censored.graph_term import GraphTerm
from quincunx.distributions.family import family_of
from quincunx.models.censoring import limits_of
from quincunx.models.family import FamilyModel
from quincunx.models.model import Model
from quincunx.models.parts import parts_of
from quincunx.runner.threads import thread_count

_WORTH_A_THREAD = 20_000  # responses, which take a millisecond or more
_TINY = 1e-300
_ROUNDS = 1e-8  # one less a probability keeps only half its digits below this
_AT_AN_END = 1e-9  # of the support's width


def families_of(model: Model, what: str) -> list[tuple[FamilyModel, Array]]:
    """Each data set's model and the positions of its parameters, if all have a family."""
    parts: Any = parts_of(model)
    if not all(isinstance(part, FamilyModel) for part, _ in parts):
        raise ValueError(
            f"{model.title} has no {what}, since a log-likelihood of your own does not say how the "
            "responses are distributed; state the model with a family, or compare it with others "
            "by qx.compare"
        )
    return list(parts)


@functools.cache
def _log_survival(family: Any) -> GraphTerm:
    names = ("x", *(parameter.name for parameter in family.parameters))
    return GraphTerm(lambda values: family._traced_tail(values["x"], True, True, values), names, ())


class FittedRows(NamedTuple):
    """A family's parameters at some points, with a row for each point and a column for each row."""

    model: FamilyModel
    values: dict[str, Any]

    @classmethod
    def at(cls, model: FamilyModel, points: Array) -> "FittedRows":
        return cls(model, {**model.known, **model.values(points)})

    def moments(self) -> tuple[Array, Array]:
        """The means and the variances."""
        family, values = self.model.family, self.values
        if family is Poisson:
            return values["rate"], values["rate"]
        if family is Binomial:
            return (mean := values["n"] * values["p"]), mean * (1 - values["p"])
        return family_of(family).mean_of(**values), family(**values).var()

    def log_survivals(self, x: Array, uniforms: Array | None = None) -> Array:
        """The log of the upper of `tails`, which keeps the digits of both."""
        family: Any = self.model.family
        is_quick = uniforms is None and family._has_log_tails and not family._has_costly_tails
        if is_quick and not any(map(np.ndim, family._range(self.values))):
            values = {name: np.asarray(v)[..., None] for name, v in {**self.values, "x": x}.items()}
            logs = _log_survival(family).total(values, family._domains)[..., 0]
            return np.clip(logs, np.log(_TINY), -_TINY, out=logs)
        below, above = self.tails(x, uniforms)
        return np.log1p(-below, out=np.log(above), where=below < above)

    def tails(self, x: Array, uniforms: Array | None = None) -> Array:
        """The chances of a response below and above each of these.

        A count or a censored value stands for a range of chances, and ``uniforms`` pick from it.
        """
        threads = min(thread_count(), len(x), x.size // _WORTH_A_THREAD)
        if threads < 2:
            return self._tails(x, uniforms)

        def share(points: Array) -> Array:
            values = {name: v[points] if np.ndim(v) == 2 else v for name, v in self.values.items()}
            own = None if uniforms is None else uniforms[points]
            return FittedRows(self.model, values)._tails(x[points], own)

        with ThreadPoolExecutor(threads) as pool:  # SciPy's functions release the GIL
            return np.hstack(list(pool.map(share, np.array_split(np.arange(len(x)), threads))))

    @np.errstate(all="ignore")
    def _tails(self, x: Array, uniforms: Any) -> Array:
        law, limits = self.model.family(**self.values), limits_of(self.model)
        if limits is None and not law.discrete:
            below, above = self._both(law, x)
            low, high = law._range(law.params)
            if np.ndim(low) or np.ndim(high):  # an end that was fitted lies on a row
                near = _AT_AN_END * np.nan_to_num(high - low, posinf=0)
                below = np.where(x <= low + near, 0.5 / x.shape[-1], below)
                above = np.where(x >= high - near, 0.5 / x.shape[-1], above)
        else:
            ends = np.array([self._both(law, end) for end in limits or (x - 1, x)])
            below, above = ends[0] + uniforms * (ends[1] - ends[0])
        return np.maximum([below, above], _TINY)

    def _both(self, law: Any, x: Array) -> tuple[Array, Array]:
        below = law.cdf(x)
        above = 1 - below
        if (is_far := above < _ROUNDS).any():
            above[is_far] = type(law)(**law._values_at(is_far)).sf(masked(x, is_far))
        return below, above
