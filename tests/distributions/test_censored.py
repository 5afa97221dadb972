"""Every continuous family's censored log-likelihood and its derivatives, against mpmath."""

import itertools
import pickle

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quincunx as qx
from quincunx.distributions.censored.family import LOWER, UPPER
from quincunx.distributions.family import family_of
from quincunx.kernels.expressions.interpreter import DERIVATIVES, tabulate
from quincunx.models.family import FamilyModel
from tests.distributions.families import CASES
from tests.distributions.test_derivatives import estimable, orders

INF = np.inf
CONTINUOUS = [case for case in CASES if not case.family.discrete]
every_continuous_family = pytest.mark.parametrize(
    "case", CONTINUOUS, ids=lambda case: case.family.__name__
)


def normal(x, mu, sigma):
    return mp.ncdf((x - mu) / sigma), mp.ncdf((mu - x) / sigma)


def of_hazard(hazard):
    return -mp.expm1(-hazard), mp.exp(-hazard)


def truncated_normal(x, mu, sigma, low, high):
    def mass(a, b):
        side = int(a > mu)
        return abs(normal(a, mu, sigma)[side] - normal(b, mu, sigma)[side])

    return mass(low, x) / mass(low, high), mass(x, high) / mass(low, high)


def contaminated_normal(x, mu, sigma, fraction, inflation):
    parts = zip(normal(x, mu, sigma), normal(x, mu, sigma * inflation))
    return [(1 - fraction) * narrow + fraction * wide for narrow, wide in parts]


def beta(x, a, b):
    """By the hypergeometric series whose terms are all positive, from the nearer end."""
    if x > 0.5:
        return beta(1 - x, b, a)[::-1]
    series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**5)
    below = series * x**a * (1 - x) ** b / (a * mp.beta(a, b))
    return below, 1 - below


def gamma(x, shape, scale):
    y = x / scale
    if y > 3 * shape + 80:
        above = mp.gammainc(shape, y, regularized=True)
        return 1 - above, above
    below = mp.hyp1f1(1, shape + 1, y, maxterms=10**5) * y**shape * mp.exp(-y) / mp.gamma(shape + 1)
    return below, 1 - below


def student_t(x, df, mu, sigma):
    z = (x - mu) / sigma
    small = beta(df / (df + z * z), df / 2, mp.mpf(0.5))[0] / 2
    return (1 - small, small) if z > 0 else (small, 1 - small)


def extreme_value(x, mu, sigma, xi):
    t = (x - mu) / sigma
    return of_hazard(mp.exp(-mp.log1p(xi * t) / xi if xi else -t))[::-1]


# Each family's lower and upper tail, and the parameters to try beyond its usual ones.
TAILS = {
    qx.Normal: (normal, [(1e3, 0.1)]),
    qx.LogNormal: (lambda x, mu, sigma: normal(mp.log(x), mu, sigma), [(-20, 5)]),
    qx.TruncatedNormal: (truncated_normal, [(0, 1, 9, INF), (0, 1, -INF, 0.5), (-300, 1, 0, 5)]),
    qx.StudentT: (student_t, [(df, 1, 2) for df in (0.3, 1, 150, 1e10)]),
    qx.ContaminatedNormal: (contaminated_normal, [(0, 1, 0.01, 30)]),
    qx.Uniform: (lambda x, a, b: ((x - a) / (b - a), (b - x) / (b - a)), []),
    qx.Exponential: (lambda x, rate: of_hazard(rate * x), []),
    qx.Gamma: (gamma, [(0.001, 1), (0.3, 1e-6), (1, 1), (12, 2), (3000, 0.5)]),
    qx.Weibull: (lambda x, shape, scale: of_hazard((x / scale) ** shape), [(0.2, 1), (60, 2)]),
    qx.GeneralizedExtremeValue: (extreme_value, [(0, 1, xi) for xi in (0, 1e-9, -0.2, 1.5)]),
    qx.Beta: (beta, [(0.02, 0.05), (0.3, 400), (1e5, 2), (300, 500)]),
    qx.BetaProportion: (lambda x, mu, phi: beta(x, mu * phi, (1 - mu) * phi), [(0.01, 40)]),
}


def rows_for(law):
    """Both sides of points in each tail and the middle, and intervals from wide to very narrow."""
    least, greatest = law._range(law.params)
    far = 1e-3 if isinstance(law, qx.Uniform | qx.TruncatedNormal) else 1e-30
    x = np.unique([*law.ppf([far, 0.02, 0.45]), *law.isf([far, 0.02, 0.4])])
    x = x[(x > least + 1e-250) & (x < greatest - 1e-7)]
    rows = [(-INF, a) for a in x] + [(a, INF) for a in x] + [(x[0], x[-1]), *itertools.pairwise(x)]
    for a in x[::2]:
        tail = min(law.logcdf(a), law.logsf(a))
        unit = min(np.exp(tail - law.logpdf(a)), a - least, greatest - a)
        rows += [(a, a + share * unit) for share in (1e-6, 0.009, 0.011)]
    return [(a, b) for a, b in rows if a < b]


def evaluated(family, lower, upper, values):
    """A row's log probability and its derivatives, as the solver gets them."""
    x = upper if lower == -INF else lower if upper == INF else lower / 2 + upper / 2
    names = estimable(family)
    known = {name: np.float64(v) for name, v in values.items() if name not in names}
    known |= {LOWER: np.full(2, lower), UPPER: np.full(2, upper)}
    objective = FamilyModel(family, np.full(2, x), known, {}, {}).objective
    assert objective.is_exact
    size, point = len(names), np.array([[values[name] for name in names]], float)
    out = np.zeros((1, 1 + size + size * size))
    tabulate(0, 1, *objective.arguments(True), DERIVATIVES, point, out)
    information = out[0, 1 + size :].reshape(size, size)
    return np.append(out[0, : 1 + size], -information.T[np.triu_indices(size)]) / 2


def exactly(tails, lower, upper, values, names):
    """The same by central differences, which at 120 digits are exact to float precision."""
    step = {name: mp.mpf(10) ** -18 * (abs(values[name]) or 1) for name in names}
    found = {}

    def at(*moves):
        moved = {name: mp.mpf(value) for name, value in values.items()}
        for name, sign in moves:
            moved[name] += sign * step[name]
        key = tuple(moved.values())
        if key not in found:
            a = (0, 1) if lower == -INF else tails(mp.mpf(lower), *key)
            b = (1, 0) if upper == INF else tails(mp.mpf(upper), *key)
            found[key] = mp.log(a[1] - b[1] if a[1] < b[0] else b[0] - a[0])
        return found[key]

    def derivative(p, q=None):
        if q is None:
            return (at((p, 1)) - at((p, -1))) / (2 * step[p])
        if p == q:
            return (at((p, 1)) - 2 * at() + at((p, -1))) / step[p] ** 2
        twice = at((p, 1), (q, 1)) + at((p, -1), (q, -1)) - 2 * at()
        own = derivative(p, p) * step[p] ** 2 + derivative(q, q) * step[q] ** 2
        return (twice - own) / (2 * step[p] * step[q])

    with mp.workdps(120):
        return [float(mp.re(v)) for v in (at(), *(derivative(*order) for order in orders(names)))]


@every_continuous_family
def test_log_probabilities_and_derivatives_agree_with_mpmath(case):
    """An error is judged against the derivative's size, or its median size where it is near 0."""
    tails, extremes = TAILS[case.family]
    names, kinds = estimable(case.family), case.family._censored
    for parameters in (case.usual, *extremes):
        values, rows = case.named(parameters), rows_for(case.build(parameters))
        table = np.array([exactly(tails, *row, values, names) for row in rows])
        sizes, scores = np.abs(table) + np.median(np.abs(table), axis=0), table[:, 1:].T
        pairs = itertools.combinations_with_replacement(scores[: len(names)], 2)
        sizes[:, 1 + len(names) :] += 1e-4 * np.transpose([np.abs(p * q) for p, q in pairs])
        for (lower, upper), expected, size in zip(rows, table, sizes):
            is_open = bool(lower == -INF or upper == INF)
            for kind in (
                [kinds.intervals] + [kinds.sides] * is_open + [kinds.right] * bool(upper == INF)
            ):
                found = evaluated(kind, lower, upper, values)
                errors = np.abs(found - expected) / size
                assert errors[0] < 1e-11, f"{values} from {lower} to {upper}"
                assert errors.max() < 1e-8, f"{values} from {lower} to {upper}"


def some_rows(law, n, seed=1):
    """Exact, one-sided and two-sided rows, with their log-likelihoods from the law's own tails."""
    rng = np.random.default_rng(seed)
    lower, upper = np.sort(law.rvs((2, n), rng=rng), axis=0)
    x, kind = lower / 2 + upper / 2, rng.permutation(np.arange(n) % 4)
    lower, upper = np.choose(kind, [lower, -INF, x, x]), np.choose(kind, [upper, x, INF, x])
    return x, {LOWER: lower, UPPER: upper}


def naively(twin, x, limits):
    lower, upper = limits.values()
    below, above = twin.cdf(upper) - twin.cdf(lower), twin.sf(lower) - twin.sf(upper)
    return np.log(
        np.where(lower < upper, np.where(twin.cdf(lower) < 0.5, below, above), twin.pdf(x))
    )


@every_continuous_family
@pytest.mark.parametrize("n", [1, 37, 4100])
def test_sums_agree_with_scipy_for_every_layout(case, n):
    x, limits = some_rows(case.build(case.usual), n)
    family, rng = family_of(case.family._censored.intervals), np.random.default_rng(n)
    sets = np.array([case.usual, case.nearby], float)
    for shape, counts in [
        ((), None),
        ((n,), None),
        ((3, 1), rng.integers(0, 3, n)),
        ((2, n), None),
    ]:
        values = np.moveaxis(sets[rng.integers(0, 2, shape)], -1, 0)
        terms, named = naively(case.twin(*values), x, limits), case.named(values)
        assert_allclose(family.log_densities(x, **limits, **named), terms, 1e-7, 1e-9)
        expected = (terms if counts is None else counts * terms).sum(axis=-1)
        assert_allclose(family.summed(x, counts, **limits)(**named), expected, 1e-10)


@every_continuous_family
def test_invalid_parameters_give_minus_infinity_and_a_point_keeps_its_bits(case):
    x, limits = some_rows(case.build(case.usual), 40)
    usual = case.named(map(float, case.usual))
    summed = family_of(case.family._censored.intervals).summed(x, **limits)
    summed = pickle.loads(pickle.dumps(summed))
    for p in case.family.parameters:
        candidates = np.array([np.nan, p.low, p.low - 1, p.high, p.high + 1])
        values = np.append(usual[p.name], candidates[~p.contains(candidates)])
        expected = [summed(**usual)] + [-INF] * (values.size - 1)
        assert_array_equal(summed(**{**usual, p.name: values[:, None]}), expected)


@pytest.mark.parametrize(
    ("law", "lower", "upper", "expected"),
    [
        (qx.Normal(0, 1), 1e5, 2e5, qx.Normal(0, 1).logsf(1e5)),
        (qx.Normal(0, 1), -2e5, -1e5, qx.Normal(0, 1).logsf(1e5)),
        (qx.Normal(0, 1), 0, 1e-300, np.log(1e-300 / np.sqrt(2 * np.pi))),
        (qx.Gamma(2), 1e6, INF, np.log1p(1e6) - 1e6),
        (qx.Gamma(1e12), -INF, 1e12, np.log(0.5 + 1e-6 / 3 / np.sqrt(2 * np.pi))),
        (qx.Gamma(1e-200), 1, INF, np.log(1e-200 * float(mp.e1(1)))),
        (qx.Beta(1e-9, 1), -INF, 0.5, 1e-9 * np.log(0.5)),
        (qx.StudentT(1e-200), 3, INF, np.log(0.5)),
        (qx.Weibull(50), -INF, 1e-100, -5000 * np.log(10)),
        (qx.StudentT(1), 1e250, INF, -np.log(1e250 * np.pi)),
        (qx.StudentT(INF), 50, INF, qx.Normal(0, 1).logsf(50)),
        (qx.Beta(900, 1), 1e-9, 1e-8, 900 * np.log(1e-8)),
        (qx.ContaminatedNormal(0, 1, 0, 3), 90, INF, qx.Normal(0, 1).logsf(90)),
        (qx.GeneralizedExtremeValue(0, 1, 0), 900, INF, -900),
        (qx.GeneralizedExtremeValue(0, 1, -0.5), 3, INF, -INF),
        (qx.GeneralizedExtremeValue(0, 1, -0.5), 1, 3, np.log(-np.expm1(-0.25))),
        (qx.GeneralizedExtremeValue(0, 1, 0.5), -3, INF, 0),
        (qx.GeneralizedExtremeValue(0, 1, 0.5), -4, -3, -INF),
        (qx.Uniform(0, 4), -1, 1, np.log(0.25)),
        (qx.Uniform(0, 4), 5, 6, -INF),
    ],
    ids=str,
)
def test_far_tails_and_ends_of_the_support(law, lower, upper, expected):
    x = upper if lower == -INF else lower if upper == INF else lower / 2 + upper / 2
    family = family_of(law._censored.intervals)
    found = family.log_densities(x, **{LOWER: lower, UPPER: upper}, **law.params)
    assert_allclose(found, expected, 1e-9)
