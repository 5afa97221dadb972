"""Log-likelihoods and grids, beside a loop over SciPy's densities."""

import itertools
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quincunx as qx
from tests.calls import count_calls
from tests.fitting.curves import compiled_hill, hill, saturating

DATA = saturating(70)
X, Y = DATA["x"], DATA["y"]
COUNTS = np.round(Y)
AXES = {"a": np.linspace(1, 3, 4), "sigma": np.array([2, 1, 5.0]), "b": np.linspace(25, 35, 5)}
FEW = {"a": np.array([2.0]), "b": AXES["b"][:2], "sigma": np.linspace(1, 3, 9)}
CHANCES = np.linspace(0, 1, 6)

MODELS = {
    "normal": (
        lambda: qx.Likelihood(qx.Normal, Y),
        {"sigma": AXES["sigma"], "mu": AXES["b"]},
        lambda mu, sigma: stats.norm.logpdf(Y, mu, sigma),
    ),
    "binomial": (
        lambda: qx.Likelihood(qx.Binomial, COUNTS, n=COUNTS + np.arange(70)),
        {"p": CHANCES},
        lambda p: stats.binom.logpmf(COUNTS, COUNTS + np.arange(70), p),
    ),
    "poisson of a number": (
        lambda: qx.Likelihood(qx.Poisson, COUNTS, rate=lambda a, b: b / a),
        {"b": AXES["b"], "a": AXES["a"]},
        lambda a, b: stats.poisson.logpmf(COUNTS, b / a),
    ),
    "normal of a number": (
        lambda: qx.Likelihood(qx.Normal, Y, mu=lambda a, b: b / a),
        AXES,
        lambda a, b, sigma: stats.norm.logpdf(Y, b / a, sigma),
    ),
    "normal curve": (
        lambda: qx.Likelihood(qx.Normal, "y", DATA, mu=compiled_hill),
        AXES,
        lambda a, b, sigma: stats.norm.logpdf(Y, hill(X, a, b), sigma),
    ),
    "t curve": (
        lambda: qx.Likelihood(qx.StudentT, "y", DATA, mu=hill),
        AXES | {"df": np.array([1, 4.0])},
        lambda a, b, sigma, df: stats.t.logpdf(Y, df, hill(X, a, b), sigma),
    ),
    "t with few curves": (
        lambda: qx.Likelihood(qx.StudentT, Y, mu=lambda a, b: hill(X, a, b), df=3),
        FEW,
        lambda a, b, sigma: stats.t.logpdf(Y, 3, hill(X, a, b), sigma),
    ),
    "two functions": (
        lambda: qx.Likelihood(qx.Normal, "y", DATA, mu=hill, sigma=lambda x, sigma: sigma * x),
        AXES,
        lambda a, b, sigma: stats.norm.logpdf(Y, hill(X, a, b), sigma * X),
    ),
    "own": (
        lambda: qx.Likelihood.from_function(numba.njit(lambda a, x, b, y: -a * x - b / y), DATA),
        {"a": AXES["a"], "b": AXES["b"]},
        lambda a, b: -a * X - b / Y,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_grid_and_loglik_equal_the_naive_loop(name):
    build, axes, terms = MODELS[name]
    naive = [terms(**dict(zip(axes, cell))).sum() for cell in itertools.product(*axes.values())]
    naive = np.reshape(naive, [axis.size for axis in axes.values()])
    likelihood = build()
    grid = likelihood.grid(**axes)
    assert_allclose(grid.loglik, naive, 1e-12)
    assert_allclose(likelihood.loglik(**dict(zip(axes, np.ix_(*axes.values())))), naive, 1e-12)
    assert likelihood.loglik(**grid.best) == pytest.approx(naive.max())
    first = next(iter(axes))
    assert_allclose(grid.profile(first), naive.reshape(len(naive), -1).max(axis=1), 1e-12)
    assert_allclose(grid.summary()["support"], np.exp(naive - naive.max()).ravel(), 1e-8)


def test_a_number_holds_its_parameter():
    likelihood = MODELS["normal curve"][0]()
    grid = likelihood.grid(sigma=AXES["sigma"], a=2, b=30)
    assert_allclose(grid.loglik, likelihood.loglik(a=2, b=30, sigma=AXES["sigma"]), 1e-13)
    assert grid.best == {"sigma": AXES["sigma"][grid.loglik.argmax()], "a": 2, "b": 30}
    assert pickle.loads(pickle.dumps(grid)).best == grid.best


def test_impossible_values_are_minus_infinity():
    pole = qx.Likelihood(qx.Normal, "y", DATA, mu=compiled_hill)
    assert_array_equal(pole.loglik(a=[-X[3], 1, 1], b=1, sigma=[1, 0, -1]), -np.inf)
    grid = qx.Likelihood(qx.Poisson, [1]).grid(rate=[-1, 0])
    with pytest.raises(ValueError, match="impossible at every point"):
        grid.best  # noqa: B018


def test_an_untraced_function_runs_once_for_each_value_of_its_own_parameters():
    calls = []

    def mean(x, a, b):
        calls.append((float(a), float(b)))
        return hill(x, a, b)

    qx.Likelihood(qx.StudentT, "y", DATA, mu=mean, df=3).grid(**AXES)
    assert len(calls[1:]) == len(set(calls)) == 20, "after one call that tries it"


def test_a_large_grid_has_the_same_bits_however_it_is_run():
    likelihood = qx.Likelihood(qx.StudentT, "y", DATA, mu=lambda x, a, b: hill(x, a, b), df=3)
    axes = {
        "a": np.linspace(1, 3, 71),
        "sigma": np.linspace(1, 3, 37),
        "b": np.linspace(25, 35, 83),
    }
    local = likelihood.grid(**axes).loglik
    for pool in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, get_context("spawn"))):
        with pool:
            assert_array_equal(likelihood.grid(**axes, executor=pool).loglik, local)
    cells = np.random.default_rng(1).integers(local.shape, size=(50, 3)).T
    points = {name: axis[cell] for (name, axis), cell in zip(axes.items(), cells)}
    assert_allclose(local[tuple(cells)], likelihood.loglik(**points), 1e-13)


def test_progress_shows_a_bar(capsys):
    axis = np.linspace(1, 2, 1000)
    qx.Likelihood(qx.Normal, Y).grid(mu=axis, sigma=axis, progress=True)
    assert "1.00M" in capsys.readouterr().err


def test_an_oversized_grid_is_refused():
    axis = np.linspace(1, 2, 20_000)
    with pytest.raises(ValueError, match=r"8,000,000,000,000 cells would need .* GiB"):
        qx.Likelihood(qx.StudentT, Y).grid(df=axis, mu=axis, sigma=axis)


def test_the_users_own_exception_reaches_them():
    @numba.njit
    def mean(x, a):
        if a > 1.9:
            raise KeyError("mine")
        return a * x

    with pytest.raises(KeyError, match="mine"):
        qx.Likelihood(qx.Normal, "y", DATA, mu=mean, sigma=1).grid(a=np.linspace(0, 2, 50_000))


@pytest.mark.parametrize(
    ("family", "given", "axes", "most"),
    [
        (qx.Normal, {}, ["mu", "sigma"], 190),
        (qx.StudentT, {"df": 4}, ["mu", "sigma"], 195),
        (qx.Poisson, {}, ["rate"], 205),
        (qx.Binomial, {"n": 20}, ["p"], 235),
    ],
)
def test_a_small_grid_makes_few_calls(family, given, axes, most):
    x, values = np.arange(14.0), dict.fromkeys(axes, np.linspace(0.1, 0.9, 20))
    assert count_calls(lambda: qx.Likelihood(family, x, **given).grid(**values)) <= most
