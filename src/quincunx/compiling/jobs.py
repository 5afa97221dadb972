"""Small calls that between them reach every cached kernel, with each set of types that it takes.

A new kernel needs a call here, and a test says so. Jobs share few kernels, since two processes that
need one at the same moment both compile it.
"""

import contextlib
import functools
import importlib
import itertools
from collections.abc import Callable
from typing import Any, get_args

import numba
import numpy as np

import quincunx as qx
from quincunx.arrays import Array
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term
from quincunx.expressions import operations
from quincunx.jit.cache import is_own
from quincunx.jit.compile import Compiled
from quincunx.jit.inventory import instances_of
from quincunx.kernels.statistics.text import LONGEST, match_labels
from quincunx.results.base import read_only
from quincunx.runner import spread
from quincunx.statistics.base import Kernel, Statistic
from quincunx.statistics.registry import NAMED

_FEW: dict[str, Any] = {"n_resamples": 130, "rng": 1}
_ERRORS: Any = {}, {"covariance": "HC3"}, {"cluster": "litter"}  # of linear models
_LONG = 70_000  # rows: more than any kernel takes in one piece


def _normal(*shape: int) -> Array:
    return np.random.default_rng(shape).normal(size=shape)


def _table(n: int = 60) -> dict[str, Array]:
    (x, z, noise), rows = _normal(3, n), np.arange(n)
    y = x + noise
    labels = {"site": rows % 4, "litter": rows // 3, "arm": rows // 3 % 2, "copies": 10**5 + rows}
    return {
        "x": x,
        "z": z,
        "y": y,
        "time": np.exp(y),
        "count": np.exp(y) // 1,
        "ill": y > 0,
    } | labels


def _samples_for(statistic: Statistic, n: int, groups: int) -> tuple[Array, ...]:
    columns = _normal(groups * statistic.arity, n)
    return tuple(
        column > 0 if place % statistic.arity in statistic.labels else column
        for place, column in enumerate(columns)
    )


def _in_each_design(call: Callable[..., Any], samples: tuple[Array, ...], *designs: Any) -> None:
    for design in designs:
        with contextlib.suppress(ValueError):  # not every statistic suits every design
            call(samples, **(_FEW | design))


def _labels(name: str, values: Array, groups: int) -> dict[str, Any]:
    return {name: values if groups == 1 else (values,) * groups}


def _bootstraps(statistic: Any, samples: tuple[Array, ...], groups: int) -> None:
    rows = np.arange(len(samples[0]))
    counts = _labels("counts", 50 + rows, groups)
    _in_each_design(
        lambda data, **options: qx.bootstrap(data, statistic, **options).monte_carlo_error,
        samples,
        *({}, {"method": "studentized"}, {"scheme": qx.Bayesian()}, {"scheme": qx.Stationary(3)}),
        _labels("cluster", np.sqrt(9 * rows) // 1, groups),
        *(counts, counts | {"scheme": qx.Bayesian()}, counts | {"method": "studentized"}),
        _labels("weights", 1 + rows, groups),
    )


def _tests(statistic: Any, samples: tuple[Array, ...], groups: int) -> None:
    rows = np.arange(len(samples[0]))
    _in_each_design(
        lambda data, **options: qx.permutation_test(data, statistic, **options),
        samples,
        *({}, {"permutation_type": "samples"}, {"permutation_type": "pairings"}, {"stop_after": 5}),
        _labels("strata", rows % 2, groups),
        _labels("cluster", np.sqrt(9 * rows) // 1, groups),
        _labels("counts", 50 + rows, groups),
    )


def _named(analyses: Callable[..., None], sizes: tuple[int, ...], kernels: set[str]) -> None:
    for statistic in (own for own in NAMED.values() if own.kernel in kernels):
        least, most = statistic.groups
        for groups in range(least, int(min(most, 3)) + 1):
            for n in sizes:
                samples = _samples_for(statistic, n, groups)
                analyses(statistic.name, samples, groups)
                analyses(statistic.name, tuple(np.round(1.0 * own) for own in samples), groups)
                if statistic.compares and groups == 1:
                    analyses(statistic.name, (*samples, samples[1][::-1]), groups)


def _own_statistics() -> None:
    def traced(x: Any, y: Any) -> Any:
        return np.std(x) / np.median(np.exp(y))

    def as_written(x: Any, y: Any, axis: int) -> Any:
        return np.ptp(np.cumsum(x, axis), axis) - y[..., 0]

    def weighted(x: Any, weights: Any) -> Any:
        return np.cumsum(weights)[0] * x[0]

    qx.bootstrap(_normal(30), weighted, scheme=qx.Bayesian(), **_FEW)
    for statistic in traced, as_written:
        _bootstraps(statistic, tuple(_normal(2, 20)), 2)
        for n in 4, 30, 200:
            _tests(statistic, tuple(_normal(2, n)), 2)


def _large_and_exact() -> None:
    x, y = _normal(2, _LONG)
    qx.bootstrap(x, "mean", **_FEW)
    qx.bootstrap(x.round(), "mean", **_FEW)
    qx.bootstrap(x, "mean", strata=np.arange(_LONG) % 3, **_FEW)
    qx.t_test(x, by=np.arange(_LONG) % 5)
    qx.permutation_test((x, y), "t", **_FEW)
    qx.permutation_test(np.split(x[:1200], 40), "f", **_FEW)
    qx.permutation_test((x[:20].round(1), y[:20].round(1)), "mean", n_resamples=np.inf).interval()
    for rows in np.arange(30), np.arange(200):
        qx.permutation_test((rows % (rows.size // 10), rows // 10), "chi2", **_FEW)
    qx.permutation_test(
        ([0, 0, 1, 1, 2, 2] * 4, [0, 1, 1, 2, 0, 2] * 4), "chi2", n_resamples=np.inf
    )
    for rows in x[:60], x[:200]:
        qx.permutation_test({"x": rows, "y": y[: rows.size]}, _first, shuffle="x", **_FEW)


def _text() -> None:
    """Directly, since only PyArrow's columns lead here, and it may be installed later."""
    letters, numbers = np.zeros(LONGEST, np.uint8), np.zeros(1, np.int64)
    edges = read_only(np.zeros(2, np.int64))
    spread(match_labels, 1, letters, edges, letters, numbers, numbers.copy(), cost=1)


def _first(table: Any) -> Any:
    return table["x"][0]


def _many_outcomes() -> None:
    samples = tuple(_normal(2, 20, 300).round(1))
    for statistic in "mean", "t", "var", "f", "rank_sum", "median", "pearson":
        qx.bootstrap(samples, statistic, **_FEW)
        qx.permutation_test(samples, statistic, **_FEW).summary()


def _distances() -> None:
    for n in 24, 600:
        first, second = abs(_normal(2, n, 1) - _normal(2, n, 1).transpose(0, 2, 1))
        qx.mantel(first, second, **_FEW)
        for groups in 2, n // 2:
            qx.permanova(first, np.arange(n) % groups, **_FEW)


def _simulations() -> None:
    for seed in range(30):  # the first few are hashed without a kernel
        qx.gene_flips([0.2, 0.5], 99, rng=seed)
    qx.simulate(qx.Poisson(3), "std", size=9, n_resamples=9999, rng=1)
    qx.PoissonBinomial(np.linspace(0.1, 0.9, 99)).pmf(40)
    for statistic in "median", "pearson", "spearman":
        qx.simulate((qx.Normal(0, 1),) * NAMED[statistic].arity, statistic, size=2000, **_FEW)
    laws = qx.Poisson(3), qx.Poisson(4)
    qx.power(laws, "rank_sum", size=20, n_simulations=300, rng=1)
    qx.power([qx.Poisson(0.01)] * 2, "mean", size=20, n_simulations=9, rng=1)  # in doubles


def _as_a_users(function: Callable[..., Any]) -> Compiled:
    function.__module__ = "__main__"
    return numba.njit(function)


def _compiled_by_users() -> None:
    """Their workers cannot be cached, but what hands those to the threads can."""
    qx.simulate(_as_a_users(lambda rng: 0.0), **_FEW)
    qx.bootstrap(_normal(9), _as_a_users(lambda x: x[0]), **_FEW)
    qx.permutation_test(tuple(_normal(2, 9)), _as_a_users(lambda x, y: x[0] - y[0]), **_FEW)


def _linear_models() -> None:
    formulas = "y ~ x + arm", "y ~ x * z * arm + C(site)"
    for formula, options in itertools.product(formulas, (*_ERRORS, {"counts": "copies"})):
        model = qx.linear_model(formula, data=_table(), **options)
        model.summary()
        for scheme in "rows", "residual", "wild":
            with contextlib.suppress(ValueError):
                model.bootstrap(scheme=scheme, **_FEW).interval(method="studentized")
        for term in "x", "arm", ["x", "arm"]:
            for design in {}, {"cluster": "litter"}:
                with contextlib.suppress(ValueError):
                    model.permutation_test(term, **design, **_FEW)
    data = _table() | {"rare": np.arange(60) == 0}
    model = qx.linear_model("y ~ x + rare", data=data)
    model.bootstrap(**_FEW)  # some resamples are singular
    qx.likelihood_ratio_test(qx.linear_model("y ~ x", data=data), model, **_FEW)


def _many_responses() -> None:
    for options in _ERRORS:
        models = qx.linear_model(_normal(60, 500), "~ x + arm", data=_table(), **options)
        for term in "x", "arm":
            models.permutation_test(term, **_FEW).adjusted_pvalue  # noqa: B018


def _curves() -> None:
    data = _table()
    for mu in (lambda x, a: a * x, lambda x, a: float(a) * x, lambda x, a: abs(x - a)):
        qx.fit(qx.Normal, "y", data, mu=mu, start={"a": 1}).interval()
    for family, n in itertools.product((qx.StudentT, qx.ContaminatedNormal), (9, 30, 300)):
        model: Any = qx.Likelihood(family, _normal(n))
        model.grid(**dict.fromkeys(model.parameters, 0.5) | {"mu": _normal(600)})
    qx.Likelihood(qx.GeneralizedExtremeValue, _normal(99)).grid(mu=[0, 1], sigma=1, xi=[0, 0.9])
    qx.Likelihood(qx.Weibull, np.exp(_normal(99))).grid(shape=[1, 2], scale=1)
    kinked = qx.Likelihood.from_function(lambda y, x, a, b: -abs(y - a - b * x), data)
    kinked.fit(start={"a": 0, "b": 1})
    qx.Likelihood(qx.Normal, "y", data, mu=lambda x, a: a * x, sigma=1).grid(a=[0, 1])
    untraced = qx.Likelihood.from_function(lambda y, a: -((y - float(a)) ** 2), data)
    untraced.fit(start={"a": 1})
    str(qx.Likelihood(qx.Poisson, data["count"]).grid(rate=np.linspace(0.1, 9, 50)))


def _regressions() -> None:
    data = _table()
    fits = [
        qx.fit(qx.Poisson, "count ~ x", data),
        qx.fit(qx.Binomial, "ill ~ x", data),
        qx.fit(qx.Weibull, "time ~ x", data, right_censored="arm"),
    ]
    for fit in fits:
        fit.bootstrap(20, scheme="rows", rng=1)
    for quantity in (lambda p: np.exp(p["x"]), lambda p: abs(float(p["x"]))):
        fits[0].derive(quantity).interval()
    qx.fit(qx.Poisson, "count ~ x * z * C(site)", _table(_LONG))
    fits[0].goodness_of_fit(n_resamples=20, rng=1)
    shared = qx.Likelihood(qx.Normal, "y", data, mu=lambda x, a: a * x)
    qx.joint(shared, qx.Likelihood(qx.Poisson, "count ~ x", data)).fit(start={"a": 1})


def _own(kind: type, formula: str) -> list[Any]:
    """The families' terms or samplers, each of which has loops of its own."""
    importlib.import_module("quincunx.distributions.censored.family")
    found = (each for each in instances_of(kind) if hasattr(each, formula))
    return [each for each in found if is_own(getattr(each, formula).py_func)]


def _terms(loop: str) -> None:
    for term in _own(Term, "formula"):
        getattr(term, loop)


def _samplers() -> None:
    for sampler in _own(Sampler, "draw"):
        sampler.fill(np.empty(0), qx.kernels.key(1), 0, dict.fromkeys(sampler.names, 1.0))


def _functions_of_curves() -> None:
    for operation in vars(operations).values():
        if isinstance(operation, operations.Operation) and operation.loop:
            operation.loop(0)


_KINDS = {"sums"}, {"windows", "ranks"}, set(get_args(Kernel)) - {"sums", "windows", "ranks"}
_BOOTSTRAPS = [functools.partial(_named, _bootstraps, (20, 70), kinds) for kinds in _KINDS]
_TESTS = [functools.partial(_named, _tests, (4, 30, 300), kinds) for kinds in _KINDS]

# Those that lay the ground for others come first.
JOBS: list[Callable[[], None]] = [
    _BOOTSTRAPS[0],
    _TESTS[0],
    _linear_models,
    functools.partial(_terms, "derivative_loop"),
    _curves,
    functools.partial(_terms, "value_loop"),
    _samplers,
    _functions_of_curves,
    _distances,
    *_BOOTSTRAPS[1:],
    *_TESTS[1:],
    _many_responses,
    _regressions,
    _own_statistics,
    _large_and_exact,
    _text,
    _many_outcomes,
    _simulations,
    _compiled_by_users,
]
