"""Every family's draws, log densities and grids beside NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import quincunx as qx
from bench.timing import Share
from quincunx.distributions.family import family_of
from tests.distributions.families import CASES, every_family

RNG = np.random.default_rng(1)
HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)


def _contaminated(mu, sigma, fraction, inflation, size):
    return RNG.normal(mu, np.where(RNG.random(size) < fraction, sigma * inflation, sigma))


def _truncated(mu, sigma, low, high, size):
    ends = special.ndtr((low - mu) / sigma), special.ndtr((high - mu) / sigma)
    return mu + sigma * special.ndtri(RNG.uniform(*ends, size))


def _whole(value):
    return np.asarray(value, np.int64)


NUMPY_DRAWS = {
    qx.Normal: RNG.normal,
    qx.LogNormal: RNG.lognormal,
    qx.TruncatedNormal: _truncated,
    qx.StudentT: lambda df, mu, sigma, size: mu + sigma * RNG.standard_t(df, size),
    qx.ContaminatedNormal: _contaminated,
    qx.Uniform: RNG.uniform,
    qx.Exponential: lambda rate, size: RNG.exponential(1 / rate, size),
    qx.Gamma: RNG.gamma,
    qx.Weibull: lambda shape, scale, size: scale * RNG.weibull(shape, size),
    qx.GeneralizedExtremeValue: lambda mu, sigma, xi, size: (
        mu + sigma / xi * (RNG.standard_exponential(size) ** -xi - 1)
    ),
    qx.Beta: RNG.beta,
    qx.BetaProportion: lambda mu, phi, size: RNG.beta(mu * phi, phi - mu * phi, size),
    qx.BetaBinomial: lambda n, mu, phi, size: RNG.binomial(
        _whole(n), RNG.beta(mu * phi, phi - mu * phi, size)
    ),
    qx.Binomial: lambda n, p, size: RNG.binomial(_whole(n), p, size),
    qx.Poisson: RNG.poisson,
    qx.Geometric: RNG.geometric,
    qx.NegativeBinomial: lambda mu, r, size: RNG.negative_binomial(r, r / (r + mu), size),
    qx.ZeroInflatedPoisson: lambda rate, zero, size: (
        RNG.poisson(rate, size) * (RNG.random(size) >= zero)
    ),
    qx.ZeroInflatedNegativeBinomial: lambda mu, r, zero, size: (
        RNG.negative_binomial(r, r / (r + mu), size) * (RNG.random(size) >= zero)
    ),
    qx.Hypergeometric: lambda total, marked, draws, size: RNG.hypergeometric(
        _whole(marked), _whole(total - marked), _whole(draws), size
    ),
    qx.DiscreteUniform: lambda low, high, size: RNG.integers(low, high + 1, size),
}


def same_mean(ours, theirs):
    assert abs(ours.mean() - theirs.mean()) < 6 * theirs.std() * np.sqrt(2 / theirs.size)


def same_start(ours, theirs):
    np.testing.assert_allclose(ours[: len(theirs)], theirs, 1e-8)


def race_draws(race, case, values, size, floor=None):
    law, rival = case.build(values), NUMPY_DRAWS[case.family]
    rivals = {"NumPy": lambda: rival(*values, size)}
    race(lambda: law.rvs(size, rng=1), rivals, agree=same_mean, floor=floor)


@every_family
def test_rvs(race, case):
    race_draws(race, case, case.usual, 10**6, floor=2)


@every_family
def test_rvs_with_parameters_by_column(race, case):
    values = np.resize([case.usual, case.nearby], (500, len(case.usual))).T
    race_draws(race, case, values, (1000, 500))


@pytest.mark.parametrize(
    ("family", "values", "size"),
    [
        (qx.Gamma, (0.3, 1), 10**6),
        (qx.Gamma, (1, 1), 10**6),
        (qx.Beta, (0.5, 0.5), 10**6),
        (qx.Binomial, (1, 0.5), 10**6),
        (qx.Binomial, (10**9, 0.3), 10**6),
        (qx.Poisson, (0.1,), 10**6),
        (qx.Poisson, (1e7,), 10**6),
        (qx.NegativeBinomial, (3000, 2), 10**6),
        (qx.Hypergeometric, (10**8, 10**7, 10**7), 10**6),
        (qx.Normal, (0, 1), 20_000),
        (qx.Poisson, (7,), 20_000),
    ],
    ids=lambda item: getattr(item, "__name__", str(item).replace(" ", "")),
)
def test_rvs_sweep(race, family, values, size):
    race_draws(race, next(case for case in CASES if case.family is family), values, size)


def test_rvs_poisson_binomial(race):
    p = RNG.random(200)
    rival = Share(0.01, lambda: (RNG.random((10**4, p.size)) < p).sum(axis=1))
    race(
        lambda: qx.PoissonBinomial(p).rvs(10**6, rng=1), {"NumPy": rival}, agree=same_mean, floor=2
    )


@every_family
@pytest.mark.parametrize("size", [100, 10**6])
def test_log_density(race, case, size):
    law, twin = case.build(case.usual), case.twin(*case.usual)
    x, method = law.rvs(size, rng=1), twin.logpmf if law.discrete else twin.logpdf
    rivals, floor = {"SciPy": lambda: method(x)}, 2 if size == 10**6 else None
    race(lambda: law.log_density(x), rivals, agree=same_start, floor=floor)


def _choose(n, k):
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def _normal(x, mu, sigma):
    z = (x - mu) / sigma
    return -0.5 * (z @ z) - x.size * (np.log(sigma) + HALF_LOG_TWO_PI)


def _student(x, df, mu, sigma):
    constant = -special.betaln(df / 2, 0.5) - np.log(sigma * np.sqrt(df))
    return x.size * constant - (df + 1) / 2 * np.log1p(((x - mu) / sigma) ** 2 / df).sum()


def _mixture(x, mu, sigma, fraction, inflation):
    half = -0.5 * ((x - mu) / sigma) ** 2
    density = (1 - fraction) * np.exp(half) + fraction / inflation * np.exp(half / inflation**2)
    return np.log(density).sum() - x.size * (np.log(sigma) + HALF_LOG_TWO_PI)


def _beta(x, a, b):
    return (a - 1) * np.log(x).sum() + (b - 1) * np.log1p(-x).sum() - x.size * special.betaln(a, b)


def _beta_binomial(x, n, mu, phi):
    a, b = mu * phi, phi - mu * phi
    return (_choose(n, x) + special.betaln(a + x, b + n - x)).sum() - x.size * special.betaln(a, b)


def _weibull(x, shape, scale):
    logs = np.log(x / scale)
    return x.size * np.log(shape / scale) + (shape - 1) * logs.sum() - np.exp(shape * logs).sum()


def _extreme_value(x, mu, sigma, xi):
    y = np.log1p(xi / sigma * (x - mu)) / xi
    return -x.size * np.log(sigma) - (1 + xi) * y.sum() - np.exp(-y).sum()


def _inflated(family):
    def total(x, *values):
        (*plain, zero), counts = values, x[x > 0]
        at_zero = np.log(zero + (1 - zero) * np.exp(NUMPY_SUMS[family](np.zeros(1), *plain)))
        rest = counts.size * np.log1p(-zero) + NUMPY_SUMS[family](counts, *plain)
        return (x.size - counts.size) * at_zero + rest

    return total


def _between(x, low, high, width):
    return -x.size * np.log(width) if low <= x.min() and x.max() <= high else -np.inf


# The log-likelihood at one point, as a NumPy user would write it.
NUMPY_SUMS = {
    qx.Normal: _normal,
    qx.LogNormal: lambda x, mu, sigma: _normal(logs := np.log(x), mu, sigma) - logs.sum(),
    qx.TruncatedNormal: lambda x, mu, s, low, high: (
        _normal(x, mu, s)
        - x.size * np.log(special.ndtr((high - mu) / s) - special.ndtr((low - mu) / s))
    ),
    qx.StudentT: _student,
    qx.ContaminatedNormal: _mixture,
    qx.Uniform: lambda x, low, high: _between(x, low, high, high - low),
    qx.Exponential: lambda x, rate: x.size * np.log(rate) - rate * x.sum(),
    qx.Gamma: lambda x, a, scale: (
        (a - 1) * np.log(x).sum()
        - x.sum() / scale
        - x.size * (special.gammaln(a) + a * np.log(scale))
    ),
    qx.Weibull: _weibull,
    qx.GeneralizedExtremeValue: _extreme_value,
    qx.Beta: _beta,
    qx.BetaProportion: lambda x, mu, phi: _beta(x, mu * phi, phi - mu * phi),
    qx.BetaBinomial: _beta_binomial,
    qx.Binomial: lambda x, n, p: (_choose(n, x) + x * np.log(p) + (n - x) * np.log1p(-p)).sum(),
    qx.Poisson: lambda x, rate: (x * np.log(rate) - rate - special.gammaln(x + 1)).sum(),
    qx.Geometric: lambda x, p: x.size * np.log(p) + (x.sum() - x.size) * np.log1p(-p),
    qx.NegativeBinomial: lambda x, mu, r: (
        _choose(x + r - 1, x) + x * np.log(mu / (r + mu)) - r * np.log1p(mu / r)
    ).sum(),
    qx.ZeroInflatedPoisson: _inflated(qx.Poisson),
    qx.ZeroInflatedNegativeBinomial: _inflated(qx.NegativeBinomial),
    qx.Hypergeometric: lambda x, total, marked, n: (
        (_choose(marked, x) + _choose(total - marked, n - x)).sum() - x.size * _choose(total, n)
    ),
    qx.DiscreteUniform: lambda x, low, high: _between(x, low, high, high - low + 1),
}


@every_family
@pytest.mark.parametrize(("n", "points"), [(30, 40_000), (10_000, 5000)])
def test_family_grid(race, case, n, points):
    """The kernel's share of `Likelihood.grid`, with the preparation of the data."""
    x = case.build(case.usual).rvs(n, rng=1).astype(float)
    table = np.linspace(case.usual, case.nearby, points)
    table = np.where([p.whole for p in case.family.parameters], table.round(), table)
    given, free = case.split(case.usual)[0], case.split(table.T[..., None].copy())[1]
    total = NUMPY_SUMS[case.family]
    rivals = {"NumPy loop": Share(0.02, lambda: [total(x, *row) for row in table[: points // 50]])}
    floor = 8 if case.family is qx.StudentT else 5
    race(
        lambda: family_of(case.family).summed(x, **given)(**free),
        rivals,
        agree=same_start,
        floor=floor,
    )


@pytest.mark.parametrize(
    "case",
    [
        c
        for c in CASES
        if c.family in (qx.Normal, qx.StudentT, qx.Poisson, qx.Binomial, qx.NegativeBinomial)
    ],
    ids=lambda case: case.family.__name__,
)
def test_family_grid_of_curves(race, case):
    """The mean differs in every row at every point, so no summary of the data helps."""
    x = case.build(case.usual).rvs(2000, rng=1).astype(float)
    known = case.named(case.usual)
    (name,) = family_of(case.family).row_estimates(x, **known)
    curves = known.pop(name) * RNG.uniform(0.8, 1.2, (500, x.size))

    def rival():
        points = ({**case.named(case.usual), name: curve} for curve in curves[:50])
        return [NUMPY_SUMS[case.family](x, *point.values()) for point in points]

    summed = family_of(case.family).summed(x, **known)
    race(lambda: summed(**{name: curves}), {"NumPy loop": Share(0.1, rival)}, agree=same_start)


def test_gamma_estimates_of_many_samples(race):
    x = qx.Gamma(4, scale=18).rvs((9999, 250), rng=1)
    rival = Share(0.01, lambda: [stats.gamma.fit(row, floc=0)[0] for row in x[:100]])
    race(
        lambda: family_of(qx.Gamma).maximum_likelihood(x)["shape"],
        {"SciPy": rival},
        agree=same_start,
    )
