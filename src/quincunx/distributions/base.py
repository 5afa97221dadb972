"""A distribution as users meet it: densities, tails, quantiles, moments and draws."""

import functools
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.numbers import first_position, has_nan, to_floats
from quincunx.data.options import as_count
from quincunx.distributions.definition import Definition
from quincunx.distributions.family import Family
from quincunx.distributions.parameters import probability
from quincunx.distributions.terms import Values
from quincunx.results.base import brief
from quincunx.results.plots import curves
from quincunx.results.plots.canvas import Axes
from quincunx.runner import require_memory
from quincunx.seeds import Seed, key_from

_UNDRAWN_TAIL = 5e-4
_DRAWS_BETWEEN_INTERRUPTS = 2**22
NEAR_UNDERFLOW = -600.0  # a log probability


def _as_input(values: Any, name: str) -> Array:
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values  # only ever read
    return to_floats(values, name)


def masked(values: Any, mask: Array) -> Array:
    return np.broadcast_to(values, mask.shape)[mask]


class Distribution(Definition):
    """A family with values for its parameters, which may be arrays that broadcast.

    Attributes
    ----------
    params : the parameters by name. Each is also an attribute.
    batch_shape : the shape that they broadcast to.

    Examples
    --------
    >>> import quincunx as qx
    >>> heights = qx.Normal(154.7, 7.8)
    >>> print(heights.sf(170).round(4), heights.ppf([0.05, 0.95]).round(1))
    0.0249 [141.9 167.5]
    >>> heights.rvs((2, 3), rng=1).shape
    (2, 3)
    """

    _has_log_tails = False  # most of SciPy's are logs of tails, and so underflow
    _family: ClassVar[Family]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._family = Family(cls)

    def __init__(self, *values: Any) -> None:
        checked = {p.name: p.check(value) for p, value in zip(self.parameters, values)}
        try:
            shape = np.broadcast(*checked.values()).shape
        except ValueError:
            shapes = ", ".join(f"{name} {value.shape}" for name, value in checked.items())
            raise ValueError(f"the parameters' shapes do not broadcast: {shapes}") from None
        self.__dict__.update(checked, batch_shape=shape)

    def __getattr__(self, name: str) -> Any:
        sibling = {"pdf": "pmf", "logpdf": "logpmf", "pmf": "pdf", "logpmf": "logpdf"}.get(name)
        hint = f"; use {sibling}" if sibling else ""
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a distribution cannot be changed; make a new {type(self).__name__}")

    def __getstate__(self) -> dict[str, Any]:
        return {**self.params, "batch_shape": self.batch_shape}

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={brief(value)}" for name, value in self.params.items())
        return f"{type(self).__name__}({listed})"

    @property
    def params(self) -> Mapping[str, Any]:
        return MappingProxyType({p.name: self.__dict__[p.name] for p in self.parameters})

    def _require(self, holds: Any, rule: str) -> None:
        """Refuse parameters that are each valid but do not go together."""
        if not np.all(holds):
            where = f" at {first_position(~holds)}" if np.ndim(holds) else ""
            raise ValueError(f"{self!r} is impossible{where}: {rule}")

    def _scipy(self, stats: Any) -> Any:
        """The same law from ``scipy.stats``, or anything with the same methods."""
        raise NotImplementedError

    @functools.cached_property
    def _law(self) -> Any:
        from scipy import stats

        return self._scipy(stats)

    def _ask(self, method: str, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self._law, method)(*arguments), np.float64)[()]

    def log_density(self, x: Any) -> Any:
        """`logpdf` or `logpmf`, whichever the family has."""
        x = _as_input(x, "x")
        value = self._log_density(x, self.params)
        return (np.where(np.isnan(x), np.nan, value) if has_nan(x) else value)[()]

    def _log_density(self, x: Array, values: Values) -> Array:
        return self._family.log_densities(x, **values)

    def _density(self, x: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.exp(self.log_density(x))

    def cdf(self, x: Any) -> Any:
        """The probability of x or less."""
        return self._ask("cdf", _as_input(x, "x"))

    def sf(self, x: Any) -> Any:
        """The probability of more than x."""
        return self._ask("sf", _as_input(x, "x"))

    def logcdf(self, x: Any) -> Any:
        return self._log_tail(_as_input(x, "x"), upper=False)

    def logsf(self, x: Any) -> Any:
        return self._log_tail(_as_input(x, "x"), upper=True)

    @np.errstate(all="ignore")
    def _log_tail(self, x: Array, upper: bool) -> Any:
        rest = self._ask("cdf" if upper else "sf", x)
        value = np.where(
            rest < 0.5, np.log1p(-rest) + 0.0, self._ask("logsf" if upper else "logcdf", x)
        )
        if self._has_log_tails:
            return value[()]
        end = self._range(self.params)[upper]
        inside = x < end if upper else (x > end) | ((x == end) & self.discrete)
        lost = inside & (value < NEAR_UNDERFLOW)
        if lost.any():
            value[lost] = self._far_log_tail(x, lost, upper)
        return value[()]

    def _far_log_tail(self, x: Array, mask: Array, upper: bool) -> Array:
        raise NotImplementedError

    def _values_at(self, mask: Array) -> Values:
        return {name: masked(value, mask) for name, value in self.params.items()}

    def ppf(self, q: Any) -> Any:
        """The least value whose `cdf` reaches q."""
        return self._quantile("ppf", q)

    def isf(self, q: Any) -> Any:
        """The least value whose `sf` is q or less."""
        return self._quantile("isf", q)

    def _quantile(self, method: str, q: Any) -> Any:
        q = _as_input(q, "q")
        probability("q").check(np.where(np.isnan(q), 0.5, q))
        low, high = self._range(self.params)[:: 1 if method == "ppf" else -1]
        return np.where(q == 0, low, np.where(q == 1, high, self._invert(method, q)))[()]

    def _invert(self, method: str, q: Array) -> Array:
        raise NotImplementedError

    def mean(self) -> Any:
        return (self._family.mean_of(**self.params) + np.zeros(self.batch_shape))[()]

    def var(self) -> Any:
        return self._moment(0)

    def std(self) -> Any:
        return np.sqrt(self.var())

    def skew(self) -> Any:
        return self._moment(1)

    def kurtosis(self) -> Any:
        """The excess kurtosis, which is 0 for a normal."""
        return self._moment(2)

    @np.errstate(all="ignore")
    def _moment(self, index: int) -> Any:
        return (self._moments()[index] + np.zeros(self.batch_shape))[()]

    def _moments(self) -> tuple[Any, Any, Any]:
        """The variance, skewness and excess kurtosis."""
        return self._law.stats("vsk")

    def plot(self, ax: Axes | None = None) -> Axes:
        """The density or probabilities, with a curve for each set of parameters."""
        low, high = np.min(self.ppf(_UNDRAWN_TAIL)), np.max(self.isf(_UNDRAWN_TAIL))
        first, last = np.min(self.ppf(0.1)), np.max(self.isf(0.1))
        if last > first:  # heavy tails would squash the rest
            low, high = max(low, first - 3 * (last - first)), min(high, last + 3 * (last - first))
        x = np.linspace(low, high, 500)
        x = np.unique(np.round(x)) if self.discrete else x
        heights = self._density(x.reshape(-1, *[1] * len(self.batch_shape))).reshape(x.size, -1).T
        labels = [repr(self)]
        if self.batch_shape:
            varied = {
                n: np.broadcast_to(v, self.batch_shape)
                for n, v in self.params.items()
                if np.ndim(v)
            }
            labels = [
                ", ".join(f"{name} = {brief(values[index])}" for name, values in varied.items())
                for index in np.ndindex(self.batch_shape)
            ]
        return curves.law(ax, x, heights, labels, self.discrete)

    def rvs(self, size: Any = None, rng: Seed = None, *, random_state: Seed = None) -> Any:
        """Random values: an array of shape ``size``, or else one for each set of parameters.

        With the same seed, a longer run begins with the shorter one.
        """
        shape = self.batch_shape
        if size is not None:
            shape = tuple(as_count(n, "size", least=0) for n in (size if np.ndim(size) else [size]))
        tail = shape[max(0, len(shape) - len(self.batch_shape)) :]
        if len(tail) < len(self.batch_shape) or any(
            have not in (1, want) for have, want in zip(self.batch_shape, tail)
        ):
            raise ValueError(
                f"size is {size} but must end in the shape of the parameters, {self.batch_shape}"
            )
        require_memory(8 * math.prod(shape), f"{math.prod(shape):,} values", "ask for fewer")
        key = key_from(rng, random_state)
        out = np.empty(shape, np.int64 if self._fits_integers() else np.float64)
        flat = out.reshape(-1)
        step = max(_DRAWS_BETWEEN_INTERRUPTS, math.prod(tail))
        for first in range(0, flat.size, step):
            self._fill(flat[first : first + step], key, first, tail)
        return out[()]

    def _fits_integers(self) -> bool:
        return False

    def _fill(self, out: Array, key: Key, first: int, shape: tuple[int, ...]) -> None:
        values = self.params
        if self.batch_shape:
            values = {name: np.broadcast_to(value, shape) for name, value in values.items()}
        self._sampler.fill(out, key, first, values)


def draw_samples(
    law: Distribution, key: Key, start: int, stop: int, size: int, out: Array | None = None
) -> Array:
    """Replicates ``start`` to ``stop`` of a sample of ``size``, as rows of float64.

    Row r is a pure function of (key, r). Parameters are numbers, or have one value for each column.
    """
    out = np.empty((stop - start, size)) if out is None else out
    law._fill(out.reshape(-1), key, int(start) * int(size), (size,))
    return out
