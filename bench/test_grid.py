"""Whole `Likelihood.grid` calls beside Python, Numba, NumPy and SciPy loops."""

import itertools
import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import quincunx as qx
from bench.test_fitting import compiled_hill, growth, hill
from bench.timing import Share

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
T_CONSTANT = math.lgamma(2.5) - math.lgamma(2) - 0.5 * math.log(4 * math.pi)


def t_term(x, mu, sigma):
    return T_CONSTANT - math.log(sigma) - 2.5 * math.log(1 + ((x - mu) / sigma) ** 2 / 4)


def normal_term(x, mu, sigma):
    return -HALF_LOG_TWO_PI - math.log(sigma) - 0.5 * ((x - mu) / sigma) ** 2


def poisson_term(x, rate, _):
    return x * math.log(rate) - rate - math.lgamma(x + 1)


def binomial_term(x, p, _):
    ways = math.lgamma(21.0) - math.lgamma(x + 1) - math.lgamma(21 - x)
    return ways + x * math.log(p) + (20 - x) * math.log1p(-p)


@numba.njit(parallel=True, fastmath=True)
def prange_loop(term, x, points):
    """Locals and fast-math let the compiler take what depends only on the point out of the loop."""
    out = np.empty(len(points))
    for g in numba.prange(len(points)):
        first, second, total = points[g, 0], points[g, 1], 0.0
        for value in x:
            total += term(value, first, second)
        out[g] = total
    return out


def numpy_sums(name, x):
    """The sum at one point, with whatever does not depend on the point taken out of the loop."""
    n = x.size
    if name == "student_t":
        return lambda mu, sigma: (
            n * (T_CONSTANT - math.log(sigma)) - 2.5 * np.log1p(((x - mu) / (2 * sigma)) ** 2).sum()
        )
    if name == "normal":
        return lambda mu, sigma: (
            -n * (HALF_LOG_TWO_PI + math.log(sigma)) - ((x - mu) ** 2).sum() / (2 * sigma**2)
        )
    if name == "poisson":
        constant = special.gammaln(x + 1).sum()
        return lambda rate, _: (x * math.log(rate)).sum() - n * rate - constant
    ways, misses = np.log(special.binom(20, x)).sum(), 20 - x
    return lambda p, _: ways + (x * math.log(p) + misses * math.log1p(-p)).sum()


def plane(points):
    return {"mu": np.linspace(-1, 1, points // 50), "sigma": np.linspace(0.5, 2, 50)}


# The distribution of the data, what is given, the axes, a naive term, and SciPy's.
JOBS = {
    "student_t": (qx.StudentT(4), {"df": 4}, plane, t_term, lambda x, *p: stats.t.logpdf(x, 4, *p)),
    "normal": (qx.Normal(), {}, plane, normal_term, stats.norm.logpdf),
    "poisson": (
        qx.Poisson(3),
        {},
        lambda points: {"rate": np.linspace(1, 5, points)},
        poisson_term,
        lambda x, rate, _: stats.poisson.logpmf(x, rate),
    ),
    "binomial": (
        qx.Binomial(20, 0.3),
        {"n": 20},
        lambda points: {"p": np.linspace(0.01, 0.99, points)},
        binomial_term,
        lambda x, p, _: stats.binom.logpmf(x, 20, p),
    ),
}
COMPILED = {name: numba.njit(job[3], fastmath=True) for name, job in JOBS.items()}


def same_start(ours, theirs):
    assert_allclose(ours.loglik.ravel()[: len(theirs)], theirs, 1e-10)


def share_of(points, rows, terms, compute):
    """A rival that does the first points only, about this many terms in all."""
    some = points[: max(2, terms // rows)]
    return Share(len(some) / len(points), lambda: compute(some))


@pytest.mark.parametrize(("n", "count"), [(14, 1000), (10_000, 5000), (300, 1_000_000)])
@pytest.mark.parametrize("name", JOBS)
def test_grid(race, name, n, count):
    law, given, make_axes, term, scipy_terms = JOBS[name]
    x, axes = law.rvs(n, rng=1).astype(float), make_axes(count)
    mesh = [values.ravel() for values in np.meshgrid(*axes.values(), indexing="ij")]
    points, values = np.column_stack([mesh[0], mesh[-1]]), x.tolist()

    def python(some):
        return [sum(term(value, *point) for value in values) for point in some.tolist()]

    def numpy(some):
        return list(itertools.starmap(numpy_sums(name, x), some.tolist()))

    rivals = {
        "Python": share_of(points, n, 10**5, python),
        "Numba prange": share_of(points, n, 10**7, lambda p: prange_loop(COMPILED[name], x, p)),
        "NumPy loop": share_of(points, n, 3 * 10**6, numpy),
        "SciPy": share_of(points, n, 10**5, lambda p: scipy_terms(x, *p.T[..., None]).sum(axis=1)),
    }
    floor = (22 if name == "student_t" else 8) if n == 10_000 else None
    race(
        lambda: qx.Likelihood(type(law), x, **given).grid(**axes),
        rivals,
        agree=same_start,
        floor=floor,
    )


@pytest.mark.parametrize("mean", [compiled_hill, hill], ids=["njit", "plain"])
@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_grid_of_a_curve(race, family, mean):
    data = growth(544)
    axes = {"a": np.linspace(1, 4, 50), "b": np.linspace(150, 175, 50)}
    sigmas = np.linspace(10, 20, 40)
    curves = np.array(list(itertools.product(*axes.values())))

    def numpy(some):
        sums = []
        for a, b in some:
            squares = (data["height"] - hill(data["age"], a, b)) ** 2
            if family == "normal":
                sums.append(-544 * HALF_LOG_TWO_PI - squares.sum() / (2 * sigmas**2))
            else:
                tails = np.log1p(squares / (4 * sigmas[:, None] ** 2)).sum(axis=1)
                sums.append(544 * T_CONSTANT - 2.5 * tails)
        return (np.array(sums) - 544 * np.log(sigmas)).ravel()

    def ours():
        law, given = (qx.Normal, {}) if family == "normal" else (qx.StudentT, {"df": 4})
        return qx.Likelihood(law, "height", data, mu=mean, **given).grid(**axes, sigma=sigmas)

    race(ours, {"NumPy loop": share_of(curves, 1, 250, numpy)}, agree=same_start)
