"""Statistics that are functions of sums, so that a kernel need only add up features."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.data.offsets import Offsets, in_every_row
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.origins import find_origins
from quincunx.kernels.statistics.pair_sums import PAIR_PRODUCTS
from quincunx.runner import spread
from quincunx.statistics.base import Statistic
from quincunx.statistics.naming import in_order, names_of
from quincunx.statistics.sums import (
    Moments,
    Product,
    central_sums,
    features_of,
    sums_of_pairs,
    sums_of_powers,
)

_UNWANTED = np.empty(0)


def origins_of(
    variable: Array,
    sets: Offsets | None,
    *,
    only_if_far: bool = False,
    deviations: Array = _UNWANTED,
) -> Array:
    """A value to take sums about, for each outcome and, along the last axis, each data set.

    It is the median of a few rows: an outlier cannot drag it off, and whole numbers stay whole.
    With ``only_if_far`` it is zero, so that zeros add up to zero, unless the data lie far from it.
    A contiguous array for ``deviations`` gets the variable less its origins.
    """
    sets = sets or Offsets.of_one(variable.shape[-1])
    origins = np.empty((*variable.shape[:-1], sets.count))
    flat, count = for_kernels(variable).ravel(), origins.size
    found, less, cost = origins.ravel(), deviations.ravel(), 200 + 0.5 * deviations.size / count
    spread(find_origins, count, flat, sets.edges, only_if_far, found, less, cost=cost)
    return origins


@dataclass(frozen=True, kw_only=True, repr=False)
class Smooth(Statistic):
    """A formula applied to `Moments`.

    Attributes
    ----------
    formula : the statistic from one group's `Moments`, or from every group's if ``joint``.
    products : the products of centred variables whose sums the formula needs.
    variables : turns a group's samples into the variables, where these differ.
    pooling : if the formula takes the groups' sums of squares only in a weighted total, the weight
        of a group of n rows.
    """

    kernel = "sums"
    # Functions do not compare equal after pickling, and the other fields tell statistics apart.
    formula: Callable[..., Any] = field(compare=False)
    products: tuple[Product, ...] = ()
    joint: bool = False
    variables: Callable[..., Sequence[Array]] | None = field(default=None, compare=False)
    pooling: Callable[[Any], Any] | None = field(default=None, compare=False)
    smooth: bool = True

    def __hash__(self) -> int:
        return hash(self.name)  # programs are looked up in every call, and all fields take long

    @property
    def is_contrast(self) -> bool:
        return not self.joint

    @property
    def needs_spread(self) -> tuple[bool, bool]:
        """For each variable, whether it is divided by its spread, and so undefined without any."""
        powers = (*self.dimension, 1) if self.products and self.dimension else (1, 1)
        return powers[0] <= 0, powers[1] <= 0

    @property
    def degree(self) -> int:
        return max(map(len, self.products), default=1)

    def copies(self) -> int:
        return 4 + 2 * len(self.products)

    def variables_of(self, samples: Sequence[Array]) -> list[Sequence[Array]]:
        """The variables of each group."""
        groups = self.grouped(samples)
        return groups if self.variables is None else [self.variables(*group) for group in groups]

    def applies_to(self, batch: Samples) -> Any:
        """Where its variables are finite, unless they depend on the other data sets' rows."""
        if self.variables is None:
            return True
        groups = [*zip(self.variables_of(batch.arrays), self.grouped(batch.offsets))]
        for number in {0, batch.batch_shape[0] - 1} if self.users_own else ():
            for (group, at), own in zip(groups, self.variables_of(batch.alone(number).arrays)):
                rows = slice(*at[0].edges[number : number + 2])
                if not np.array_equal([v[..., rows] for v in group], own, equal_nan=True):
                    return False
        finite = [in_every_row(np.isfinite(v), at[0]) for group, at in groups for v in group]
        return np.reshape(finite, (-1, *batch.batch_shape)).all(axis=0)

    def terms_of(self, samples: Sequence[Array]) -> Sequence[Array]:
        terms = []
        for group in self.variables_of(samples):
            means = [variable.mean(axis=-1, keepdims=True) for variable in group]
            terms += features_of(group, means, self.products)
        return terms

    def of_groups(self, groups: Sequence[Moments]) -> Any:
        if self.joint:
            return self.formula(*groups)
        return self.contrasted([*map(self.formula, groups)])

    def cancelled(self, groups: Sequence[Moments], wholes: Sequence[Moments]) -> Any:
        """Positive where rounding may have spoilt it. A constant group spoils no pooled total."""
        if self.pooling is None:
            return sum(map(Moments.cancelled, groups, wholes))
        pairs = zip(groups, wholes)
        return sum(self.pooling(g.n) * g.shortfall(whole) for g, whole in pairs) > 0

    @np.errstate(all="ignore")
    def combine(self, groups: Sequence[Moments]) -> Array:
        return np.asarray(self.of_groups(groups))

    def __call__(self, samples: Sequence[Array]) -> Array:
        return self.combine([self.two_pass(group) for group in self.variables_of(samples)])

    def on_resamples(self, blocks: Sequence[Array]) -> Array:
        return self.combine([*map(self._two_pass_by_rows, self.variables_of(blocks))])

    def on_sets(self, samples: Sequence[Array], sets: Sequence[Offsets]) -> Array:
        groups, variables = [], self.variables_of(samples)
        count, shape = len(variables[0]), (*variables[0][0].shape[:-1], sets[0].count)
        # Plain arithmetic on scalars is quick, and rounds alike.
        is_scalar = math.prod(shape) == 1 and not self.users_own
        for group, own in zip(variables, sets[:: self.arity]):
            sums = central_sums(group, own, self.products)
            sums = sums.ravel() if is_scalar else sums.reshape(-1, *shape)
            n = float(group[0].size) if is_scalar else own.sizes
            groups.append(Moments(n, sums[:count], sums[count:], self.products))
        values = self.combine(groups)
        return values.reshape(values.shape + shape) if is_scalar else values

    def two_pass(self, variables: Sequence[Array], weights: Array | None = None) -> Moments:
        """Moments about the group's own means, where nothing cancels. They may be of Decimals."""

        def add_up(values: Array) -> Any:
            return np.add.reduce(values if weights is None else values * weights, axis=-1)

        n = variables[0].shape[-1] if weights is None else weights.sum(axis=-1)
        if not self.products:
            return Moments(n, [0] * len(variables), [add_up(v) for v in variables], ())
        with np.errstate(all="ignore"):
            means = [add_up(variable) / n for variable in variables]
            origins = [np.asarray(mean)[..., None] for mean in means]
            features = features_of(variables, origins, self.products)
            return Moments(n, means, [add_up(feature) for feature in features], self.products)

    def _two_pass_by_rows(self, variables: Sequence[Array]) -> Moments:
        *shape, n = variables[0].shape
        count, products = len(variables), self.products
        if count == 1:
            sums = sums_of_powers(variables[0], 1 + len(products))
        elif count == 2 and products and set(products) <= set(PAIR_PRODUCTS):
            sums, products = sums_of_pairs(*variables), PAIR_PRODUCTS
        else:
            sums = central_sums(variables, Offsets.of_one(n), products).reshape(-1, *shape)
        return Moments(n, sums[:count], sums[count:], products)


@dataclass(frozen=True)
class _Features:
    function: Callable[..., Any]

    def __call__(self, *samples: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            made = self.function(*(sample.copy() for sample in samples))
        shape = samples[0].shape
        made = [made] if isinstance(made, np.ndarray) and made.shape == shape else made
        if not np.iterable(made) or any(np.shape(feature) not in (shape, ()) for feature in made):
            raise ValueError("features must return arrays with one value for each row of the data")
        return [np.array(np.broadcast_to(feature, shape), np.float64) for feature in made]


@dataclass(frozen=True)
class _OfMeans:
    function: Callable[..., Any]

    def __call__(self, group: Moments) -> Array:
        means = map(group.mean, range(len(group.origins)))
        return np.asarray(
            in_order(value := self.function(*means), names_of(value), "combine"), np.float64
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class _FromMeans(Smooth):
    @property
    def components(self) -> tuple[Any, ...] | None:
        return self.names

    def checked_on(self, samples: Samples) -> Statistic:
        """It learns the names of its values, if they have any."""
        assert isinstance(self.formula, _OfMeans)
        features = self.variables_of(samples.arrays[: self.arity])[0]
        with np.errstate(all="ignore"):
            value = self.formula.function(*(feature.mean(axis=-1) for feature in features))
        return replace(self, names=names_of(value))


def from_means(features: Callable[..., Any], combine: Callable[..., Any]) -> Statistic:
    """Any function of means, at the speed of a named statistic and with nothing to compile.

    Parameters
    ----------
    features : takes one array for each paired sample, and returns a tuple of arrays, each computed
        row by row. It is called on the data, not on each resample.
    combine : takes the mean of each feature and returns the statistic, or a tuple or dict. The
        means are arrays, so use NumPy's functions. With two groups the first minus the second is
        taken.

    Examples
    --------
    The coefficient of variation:

    >>> import numpy as np, quincunx as qx
    >>> cv = qx.from_means(lambda x: (x, x * x), lambda m1, m2: np.sqrt(m2 - m1**2) / m1)
    >>> print(round(qx.bootstrap([2, 4, 4, 4, 5, 5, 7, 9], cv, rng=1).estimate, 3))
    0.4
    """
    for name, function in (("features", features), ("combine", combine)):
        if not callable(function):
            raise TypeError(f"{name} is {function!r} but must be a function")
    if isinstance(features, np.ufunc):
        arity = features.nin
    else:
        parameters = inspect.signature(features).parameters.values()
        arity = sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
    if arity == 0:
        raise TypeError("features must name one argument for each sample, as in lambda x, y: ...")
    return _FromMeans(
        name="function of means",
        users_own=True,
        takes_weights=True,
        arity=arity,
        variables=_Features(features),
        formula=_OfMeans(combine),
    )
