"""Every family's score and second derivatives, against textbook log densities in mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from mpmath import log, loggamma

import quincunx as qx
from quincunx.distributions.sample import Sample
from quincunx.distributions.summed import as_arrays
from quincunx.distributions.terms import Term
from tests.distributions.families import CASES
from tests.distributions.loops import run_loop

INF = np.inf
DIGITS, STEP = 200, mp.mpf(10) ** -45  # central differences that are exact to float precision
TOLERANCE = 1e-9
NOISE = 1e-50  # an exact derivative below this may be the differences' own error


def power(k, x):
    return k * log(x) if k else 0


def rising(a, k):
    return loggamma(a + k) - loggamma(a) if k else 0


def normal(x, mu, sigma):
    return -log(sigma) - ((x - mu) / sigma) ** 2 / 2


def truncated_normal(x, mu, sigma, low, high):
    left, right = (low - mu) / sigma, (high - mu) / sigma
    mass = mp.ncdf(-left) - mp.ncdf(-right) if left > 0 else mp.ncdf(right) - mp.ncdf(left)
    return normal(x, mu, sigma) - log(mass)


def student_t(x, df, mu, sigma):
    square = ((x - mu) / sigma) ** 2
    return rising(df / 2, 0.5) - log(df) / 2 - log(sigma) - (df + 1) / 2 * log(1 + square / df)


def contaminated_normal(x, mu, sigma, fraction, inflation):
    narrow, wide = mp.npdf(x, mu, sigma), mp.npdf(x, mu, sigma * inflation)
    return log((1 - fraction) * narrow + fraction * wide)


def gamma(x, shape, scale):
    return shape * log(x / scale) - x / scale - loggamma(shape)


def beta(x, a, b):
    return a * log(x) + b * log(1 - x) + rising(a, b) - loggamma(b)


def beta_binomial(x, n, mu, phi):
    return rising(mu * phi, x) + rising((1 - mu) * phi, n - x) - rising(phi, n)


def negative_binomial(x, mu, size):
    return rising(size, x) + size * log(size) + power(x, mu) - (size + x) * log(size + mu)


def extreme_value(x, mu, sigma, xi):
    y = mp.log1p(xi * (x - mu) / sigma) / xi if xi else (x - mu) / sigma
    return -log(sigma) - (1 + xi) * y - mp.exp(-y)


def inflated(x, plain, zero):
    return log(zero + (1 - zero) * mp.exp(plain)) if x == 0 else log(1 - zero) + plain


# Each log density up to a constant, and the parameters to try beyond those of the shared cases.
TEXTBOOK = {
    qx.Normal: (normal, [(1e6, 1e-3), (0, 1e-100), (0, 1e20)]),
    qx.LogNormal: (lambda x, mu, sigma: normal(log(x), mu, sigma), [(-200, 30), (0, 1e-3)]),
    qx.TruncatedNormal: (
        truncated_normal,
        [
            *[(0, 1, -INF, INF), (0, 1, -INF, -3), (0, 1, 0, 1), (0, 1, -12, 2), (0, 1, 5, 5.001)],
            *[(-1e3, 1, 0, INF), (-1e8, 1e4, 0, INF), (1e6, 1, -INF, 0), (0.3, 1e5, 0, 1)],
        ],
    ),
    qx.StudentT: (student_t, [(df, 1, 2) for df in (0.1, 1, 15, 16, 1e3, 1e6, 1e12)]),
    qx.ContaminatedNormal: (
        contaminated_normal,
        [(0, 1, 1e-9, 3), (0, 1e-6, 0.5, 1e4), (5, 2, 0.3, 1.001), (0, 1, 1 - 1e-9, 2)],
    ),
    qx.Uniform: (lambda x, low, high: -log(high - low), [(-1e-6, 1e-6)]),
    qx.Exponential: (lambda x, rate: log(rate) - rate * x, [(1e-100,), (1e20,)]),
    qx.Gamma: (gamma, [(7.99, 1e-6), (8, 1e6), (1e12, 0.25)]),
    qx.Weibull: (
        lambda x, shape, scale: log(shape) + shape * log(x / scale) - (x / scale) ** shape,
        [(0.03, 1e-6), (1e4, 1e6)],
    ),
    qx.GeneralizedExtremeValue: (
        extreme_value,
        [(0, 1, xi) for xi in (-1e-14, 1e-5, -0.02, 0.4)] + [(1e4, 10, -0.1), (0, 1e-50, 0.3)],
    ),
    qx.ZeroInflatedPoisson: (
        lambda x, rate, zero: inflated(x, power(x, rate) - rate, zero),
        [(0, 0.5), (1e-9, 0.2), (50, 0), (900, 1e-9), (3, 1 - 1e-9)],
    ),
    qx.ZeroInflatedNegativeBinomial: (
        lambda x, mu, size, zero: inflated(x, negative_binomial(x, mu, size), zero),
        [(mu, size, 0.2) for mu in (0, 1e-3, 4, 1e6) for size in (1e-2, 1e3, 1e12)],
    ),
    qx.Beta: (beta, [(1, 1e12), (1e9, 2), (2e9, 1e9)]),
    qx.BetaProportion: (
        lambda x, mu, phi: beta(x, mu * phi, (1 - mu) * phi),
        [(1e-9, 1e10), (1 - 1e-6, 1e7), (0.3, 1e9), (0.4, 0.8)],
    ),
    qx.BetaBinomial: (
        beta_binomial,
        [
            *[(20, 0.3, phi) for phi in (1e-3, 25, 1e3, 1e6, 1e12)],
            *[(20, mu, phi) for mu in (0, 1e-4, 1 - 1e-4, 1) for phi in (5, 1e12)],
            (10**6, 0.2, 1e12),
        ],
    ),
    qx.Binomial: (
        lambda x, n, p: power(x, p) + power(n - x, 1 - p),
        [(9, p) for p in (0, 1e-100, 1e-12, 1 - 1e-12, 1)] + [(0, 0.5)],
    ),
    qx.Poisson: (lambda x, rate: power(x, rate) - rate, [(0,), (1e-100,), (1e10,)]),
    qx.Geometric: (lambda x, p: log(p) + power(x - 1, 1 - p), [(1,), (1e-12,), (1 - 1e-12,)]),
    qx.NegativeBinomial: (
        negative_binomial,
        [(mu, size) for mu in (0, 1e-3, 4, 1e6) for size in (1e-2, 7.5, 1e3, 1e12)],
    ),
}
SMOOTH = [case for case in CASES if any(not (p.given or p.whole) for p in case.family.parameters)]
every_smooth_family = pytest.mark.parametrize("case", SMOOTH, ids=lambda c: c.family.__name__)


def estimable(family):
    return [p.name for p in family.parameters if not (p.given or p.whole)]


def orders(names):
    return [(name,) for name in names] + list(itertools.combinations_with_replacement(names, 2))


def derivatives_of(terms, **values):
    """The sum over the terms, by the names differentiated in."""
    sums = {}
    for term in terms:
        if term.wrt:
            arguments, wanted = [values[name] for name in term.names], orders(term.wrt)
            results = run_loop(term.derivative_loop, arguments, 1 + len(wanted))
            for order, result in zip(wanted, results[1:]):
                sums[order] = sums.get(order, 0) + result
    return sums


def exact_derivative(log_density, x, values, order):
    if not order:
        return log_density(x, **values)
    name, rest = order[0], order[1:]
    step = STEP * (abs(values[name]) or values.get("sigma", 1))
    up, down = ({**values, name: values[name] + sign * step} for sign in (1, -1))
    rise = exact_derivative(log_density, x, up, rest) - exact_derivative(log_density, x, down, rest)
    return rise / (2 * step)


def data_for(law):
    """Values from both tails and the middle, and the least count."""
    x = law.ppf([1e-6, 0.1, 0.45, 0.8, 1 - 1e-6])
    if law.discrete:
        x = np.append(x, [law.ppf(0), x[-1] + 1])
    return np.unique(x[law.support.contains(x) & np.isfinite(law.log_density(x))])


@every_smooth_family
def test_derivatives_agree_with_mpmath(case):
    """An error is judged against the derivative's size, or its median size where it is near 0."""
    log_density, extremes = TEXTBOOK[case.family]
    for parameters in (case.usual, case.nearby, *case.others, *extremes):
        values = case.named(parameters)
        if any(np.isinf(values[name]) for name in estimable(case.family)):
            continue
        x = data_for(case.build(parameters))
        found = derivatives_of(case.family._terms, x=x, **values)
        for order in orders(estimable(case.family)):
            with mp.workdps(DIGITS):
                exact = {name: mp.mpf(value) for name, value in values.items()}
                expected = [exact_derivative(log_density, mp.mpf(v), exact, order) for v in x]
            expected = np.array([float(mp.re(value)) for value in expected])
            typical = np.median(np.abs(expected))
            np.testing.assert_allclose(
                found.get(order, 0) + 0 * x,
                expected,
                rtol=TOLERANCE,
                atol=TOLERANCE * typical + NOISE,
                err_msg=f"in {order} at {values}, x = {x}",
            )


@pytest.mark.parametrize(
    ("family", "values", "limit", "renamed"),
    [
        (qx.StudentT, {"df": INF, "mu": 1, "sigma": 2}, qx.Normal, {}),
        (qx.NegativeBinomial, {"mu": 3, "size": INF}, qx.Poisson, {"mu": "rate"}),
        (qx.BetaBinomial, {"n": 9, "mu": 0.2, "phi": INF}, qx.Binomial, {"mu": "p"}),
        (
            qx.ZeroInflatedNegativeBinomial,
            {"mu": 3, "size": INF, "zero": 0.2},
            qx.ZeroInflatedPoisson,
            {"mu": "rate"},
        ),
    ],
)
def test_at_infinity_derivatives_are_those_of_the_limiting_family(family, values, limit, renamed):
    x = np.arange(10.0)
    limiting = {renamed.get(name, name): value for name, value in values.items()}
    expected = derivatives_of(limit._terms, x=x, **limiting)
    for order, found in derivatives_of(family._terms, x=x, **values).items():
        same = expected.get(tuple(renamed.get(name, name) for name in order), 0)
        np.testing.assert_allclose(found, same + 0 * found, rtol=1e-13, atol=1e-100)


@every_smooth_family
def test_every_term_is_differentiated_in_all_that_can_be_estimated(case):
    for term in filter(None, (*case.family._terms, case.family._mean_term)):
        assert list(term.wrt) == [name for name in term.names if name in estimable(case.family)]
        assert (term.derivative_loop is None) == (not term.wrt)


@every_smooth_family
def test_both_loops_give_the_same_bits(case):
    rng = np.random.default_rng(1)
    values = {"x": case.build(case.usual).rvs(1000, rng=1).astype(float)}
    known = as_arrays(case.split(case.usual)[0])
    values |= case.family._statistics(Sample(values["x"]), known) or {}
    for name, *ends in zip(case.named(case.usual), case.usual, case.nearby):
        values[name] = rng.uniform(min(ends), max(ends), 1000)
    for term in filter(None, (*case.family._terms, case.family._mean_term)):
        if term.wrt:
            arguments = [values[name] for name in term.names]
            together = run_loop(term.derivative_loop, arguments, 1 + len(orders(term.wrt)))
            np.testing.assert_array_equal(together[0], run_loop(term.value_loop, arguments, 1)[0])


@pytest.mark.parametrize(
    "case", [case for case in SMOOTH if case.family._mean_term], ids=lambda c: c.family.__name__
)
def test_sufficient_statistics_give_the_mean_of_the_derivatives(case):
    x = case.build(case.usual).rvs(50, rng=1).astype(float)
    statistics = case.family._statistics(Sample(x), as_arrays(case.split(case.nearby)[0]))
    values = case.named(case.nearby)
    by_row = derivatives_of(case.family._terms[-1:], x=x, **values)
    at_once = derivatives_of([case.family._mean_term], **values, **statistics)
    assert at_once.keys() == by_row.keys()
    for order, found in at_once.items():
        np.testing.assert_allclose(found, by_row[order].mean(), rtol=1e-11)


def test_derivatives_are_named_in_the_order_of_the_arguments():
    term = Term(lambda x, mu, scale: (mu - x) / scale)
    assert (term.wrt, term.derivative_loop) == ((), None)
    with pytest.raises(ValueError, match="must be in some of"):
        term.derivatives("scale", "mu")
