"""Far tails, limits and edges, against mpmath, closed forms and enumeration."""

import itertools

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quincunx as qx
from quincunx.distributions.families import weibull
from quincunx.distributions.family import family_of
from tests.distributions.families import assert_follows
from tests.reference import field

INF = np.inf


@pytest.fixture(autouse=True)
def _many_digits():
    with mpmath.workdps(60):
        yield


def test_worked_examples():
    adults = field("Howell1").query("age > 20").height
    heights = qx.Normal(**family_of(qx.Normal).moment_estimates(adults))
    assert_allclose([heights.mu, heights.sigma], [154.7477, 7.799343], 1e-6)
    assert_allclose(heights.cdf([170, 150]), [0.974743, 0.2713504], 1e-6)
    assert family_of(qx.Normal).maximum_likelihood(adults)["sigma"] == pytest.approx(7.787552)


def test_two_ways_to_name_a_distribution():
    x = np.linspace(0, 1, 11)
    assert_allclose(qx.Beta(6, 4).pdf(x), qx.BetaProportion(0.6, 10).pdf(x), 1e-13)
    assert qx.NegativeBinomial(mu=2, size=0.8).var() == 7
    assert qx.NegativeBinomial.from_successes(3, 0.4).pmf(2) == pytest.approx(6 * 0.4**3 * 0.6**2)


@pytest.mark.parametrize("large", [1e15, 1e300, INF])
def test_limits(large):
    k = np.arange(11)
    assert qx.NegativeBinomial(mu=3, size=large).logpmf(3) == pytest.approx(
        -1.4959226032, abs=1e-10
    )
    for law, limit in [
        (qx.NegativeBinomial(mu=3, size=large), stats.poisson(3)),
        (qx.BetaBinomial(10, 0.3, large), stats.binom(10, 0.3)),
        (qx.StudentT(large, 4, 2), stats.norm(4, 2)),
    ]:
        expected = limit.logpmf(k) if law.discrete else limit.logpdf(k)
        assert_allclose(law.log_density(k), expected, 1e-11)
        assert_allclose(law.sf(k), limit.sf(k), 1e-10)
        assert_allclose([law.var(), law.skew(), law.kurtosis()], limit.stats("vsk"), 1e-9, 1e-9)
        assert_follows(law.rvs(50_000, rng=1), limit)
        x = law.rvs(100, rng=1)
        assert family_of(law).summed(x)(**law.params) == pytest.approx(
            law.log_density(x).sum(), rel=1e-12
        )


@pytest.mark.parametrize(
    ("law", "value"),
    [
        (qx.Binomial(10, 0), 0),
        (qx.Binomial(10, 1), 10),
        (qx.Binomial(0, 0.3), 0),
        (qx.Poisson(0), 0),
        (qx.Geometric(1), 1),
        (qx.NegativeBinomial(mu=0, size=2), 0),
        (qx.BetaBinomial(5, 0, 2), 0),
        (qx.BetaBinomial(5, 1, 2), 5),
        (qx.Hypergeometric(9, 4, 9), 4),
        (qx.Hypergeometric(5, 0, 3), 0),
        (qx.Hypergeometric(0, 0, 0), 0),
        (qx.DiscreteUniform(3, 3), 3),
    ],
    ids=repr,
)
def test_certain_outcomes(law, value):
    k = np.arange(-1, 12)
    assert_allclose(law.pmf(k), k == value, 1e-14)
    assert_allclose(law.cdf(k), k >= value, 1e-14)
    assert_allclose(law.logsf(k), np.where(k < value, 0, -INF), atol=1e-14)
    assert [law.mean(), law.var(), *law.ppf([0.1, 0.9])] == [value, 0, value, value]
    by_column = type(law)(**{name: [v, v] for name, v in law.params.items()})
    assert {*law.rvs(40, rng=1), *by_column.rvs((20, 2), rng=1).flat} == {value}
    assert family_of(law).summed([value] * 3)(**law.params) == pytest.approx(0, abs=1e-13)
    assert family_of(law).summed([value, value + 1])(**law.params) == -INF


@pytest.mark.parametrize(
    ("n", "mu", "phi"), [(10**9, 0.3, 1e7), (50, 1e-9, 1e-6), (800, 0.99, 1e12)]
)
def test_beta_binomial_at_extremes(n, mu, phi):
    a, b = mpmath.mpf(mu) * phi, (1 - mpmath.mpf(mu)) * phi
    k = [0, 1, int(n * mu), n - 1, n]
    masses = [mpmath.binomial(n, x) * mpmath.beta(a + x, b + n - x) / mpmath.beta(a, b) for x in k]
    exact = [float(mpmath.log(mass)) for mass in masses]
    assert_allclose(qx.BetaBinomial(n, mu, phi).logpmf(k), exact, 1e-11, 1e-13)


def test_vanishing_shapes_put_the_mass_at_the_ends():
    assert_allclose(
        qx.NegativeBinomial(mu=2, size=1e-200).logpmf([0, 1]), [0, np.log(1e-200)], 0, 1e-12
    )
    assert_allclose(qx.BetaBinomial(40, 0.3, 1e-200).pmf([0, 20, 40]), [0.7, 0, 0.3], 0, 1e-13)


def test_contaminated_normal_far_out():
    law = qx.ContaminatedNormal(0, 1, [0, 1e-200, 0.1], 3)
    wide = stats.norm.logpdf(500, 0, 3)
    assert_allclose(law.logpdf(500), [stats.norm.logpdf(500), *(wide + np.log([1e-200, 0.1]))])
    assert_allclose(law.sf(law.isf(1e-250)), 1e-250, 1e-9)


@pytest.mark.parametrize(
    ("low", "high"), [(9, INF), (-INF, -1e3), (1, 1.000001), (-30, 2), (40, 41)]
)
def test_truncated_normal_moments(low, high):
    near = min(max(0, low), high)
    reach = 90 / max(abs(near), 6)
    cuts = mpmath.linspace(max(low, near - reach), min(high, near + reach), 6)

    def integral(function):
        return mpmath.quad(lambda x: function(x) * mpmath.exp((near**2 - x**2) / 2), cuts)

    with mpmath.workdps(30):
        mass = integral(lambda x: 1)
        mean = integral(lambda x: x) / mass
        m2, m3, m4 = (integral(lambda x, k=k: (x - mean) ** k) / mass for k in (2, 3, 4))
    law = qx.TruncatedNormal(0, 1, low, high)
    assert_allclose([law.mean(), law.var()], [float(mean), float(m2)], 1e-9)
    assert_allclose(
        [law.skew(), law.kurtosis()], [float(m3 / m2**1.5), float(m4 / m2**2 - 3)], 0, 1e-8
    )
    assert law.logpdf(near) == pytest.approx(-float(mpmath.log(mass)), rel=1e-10)


def test_tails_where_scipy_falls_short():
    assert qx.Poisson(1e9).sf(1.0002e9) == pytest.approx(1.271375265829e-10, rel=1e-9, abs=0)
    assert qx.Gamma(2).logsf(2000) == pytest.approx(np.log(2001) - 2000, rel=1e-12)
    assert qx.Binomial(5000, 0.5).logcdf(1) == pytest.approx(np.log(5001) - 5000 * np.log(2))
    assert qx.Beta(9, 1).ppf(1e-300) == pytest.approx(1e-300 ** (1 / 9), rel=1e-10, abs=0)
    assert qx.TruncatedNormal(0, 1, 0, INF).isf(1e-100) == pytest.approx(stats.norm.isf(5e-101))


@pytest.mark.parametrize("p", [1e-12, 1e-4, 0.5])
def test_slow_tails_beyond_underflow(p):
    k = np.round(np.array([650, 5000]) / p)
    assert_allclose(qx.Geometric(p).logsf(k), k * np.log1p(-p), 1e-12)
    assert_allclose(qx.NegativeBinomial.from_successes(1, p).logsf(k - 1), k * np.log1p(-p), 1e-7)


def test_truncated_normal_that_is_almost_uniform():
    assert_allclose(qx.TruncatedNormal(0, 1e12, 2, 3).ppf([0.1, 0.5, 0.7]), [2.1, 2.5, 2.7], 1e-9)


def test_poisson_binomial_against_enumeration():
    p = np.array([0.1, 0.0, 0.5, 1.0, 0.93, 0.3])
    flips = np.array(list(itertools.product([0, 1], repeat=p.size)))
    masses = np.bincount(flips.sum(axis=1), np.where(flips, p, 1 - p).prod(axis=1))
    law, twin, k = (
        qx.PoissonBinomial(p),
        stats.rv_discrete(values=(range(7), masses))(),
        range(-1, 8),
    )
    assert_allclose(
        [law.pmf(k), law.cdf(k), law.sf(k)], [twin.pmf(k), twin.cdf(k), twin.sf(k)], 0, 1e-15
    )
    assert_allclose([law.mean(), law.var(), law.skew(), law.kurtosis()], twin.stats("mvsk"))
    assert_array_equal(law.ppf([0, 0.3, 0.9, 1]), [1, *twin.ppf([0.3, 0.9]), 5])
    assert_follows(law.rvs(100_000, rng=1), twin)


def test_poisson_binomial_far_beyond_underflow():
    law, k = qx.PoissonBinomial([0.2] * 4000 + [1, 0]), np.arange(4001)
    assert_allclose(law.logpmf(k + 1), stats.binom.logpmf(k, 4000, 0.2), 1e-10)
    assert law.logsf(4000) == pytest.approx(4000 * np.log(0.2))
    assert law.logcdf(1) == pytest.approx(4000 * np.log(0.8))


@pytest.mark.parametrize("power", [-200, -9, 0, 9, 200])
def test_estimates_and_grids_do_not_depend_on_units(power):
    x, unit = np.array([1.0, 2, 3, 5, 9]), 10.0**power
    best = family_of(qx.Gamma).maximum_likelihood(x * unit)
    assert_allclose([best["shape"], best["scale"] / unit], [2.026255, 1.974085], 1e-6)
    assert family_of(qx.Normal).maximum_likelihood(x * unit)["sigma"] / unit == pytest.approx(
        8**0.5
    )
    for mu in (3.0, x[::-1]):
        found = family_of(qx.Normal).summed(x * unit)(mu=mu * unit, sigma=2 * unit) + 5 * np.log(
            unit
        )
        assert found == pytest.approx(stats.norm.logpdf(x, mu, 2).sum(), abs=1e-11)


@pytest.mark.parametrize(
    "law",
    [
        qx.Normal(1e12, 1),
        qx.TruncatedNormal(1e12, 1, 1e12, INF),
        qx.Gamma(1e12, scale=1e-3),
        qx.Beta(1e11, 3e11),
        qx.Poisson(1e14),
        qx.Binomial(10**15, 1 - 1e-12),
    ],
    ids=repr,
)
def test_sufficient_statistics_do_not_cancel(law):
    x = law.rvs(1000, rng=1)
    assert family_of(law).summed(x, **law.params)() == pytest.approx(
        law.log_density(x).sum(), rel=1e-10
    )


def test_gamma_shape_for_nearly_constant_data():
    x = 1e6 + np.array([1.0, 2, 3, 5, 9])
    assert family_of(qx.Gamma).maximum_likelihood(x)["shape"] == pytest.approx(
        x.mean() ** 2 / x.var(), rel=1e-5
    )


@pytest.mark.parametrize("outlier", [1e12, 1e200])
@pytest.mark.parametrize("copies", [1, 300])
def test_student_t_products_survive_outliers(outlier, copies):
    x = np.append(np.linspace(-3, 3, 333), [outlier] * copies)
    sigma = np.array([[1e-30], [1.0], [1e30]])
    logs = [[mpmath.log1p((mpmath.mpf(v) / s) ** 2) for v in x] for s in sigma[:, 0]]
    exact = -np.array(logs, float).sum(axis=1) - x.size * np.log(np.pi * sigma[:, 0])
    assert_allclose(family_of(qx.StudentT).summed(x)(df=1, mu=0, sigma=sigma), exact, 1e-13)


@pytest.mark.parametrize("n", [16, 17, 32, 384, 385, 400, 401, 8192, 8193, 9000])
def test_products_count_each_row_once_however_often_they_fill_up(n):
    x, curve = np.random.default_rng(n).normal(size=(2, n))
    sigma = np.array([[1e-4], [0.1], [1.0], [1e9]])
    for mu in (0.3, curve):
        found = family_of(qx.StudentT).summed(x)(df=3, mu=mu, sigma=sigma)
        assert_allclose(found, stats.t.logpdf(x, 3, mu, sigma).sum(axis=1), 1e-13)


def assert_sums_row_by_row(family, x, counts=None, **axes):
    points = dict(zip(axes, (axis[..., None] for axis in np.ix_(*axes.values()))))
    terms = family_of(family).log_densities(x, **points)
    with np.errstate(over="ignore"):
        expected = (terms if counts is None else np.repeat(terms, counts, -1)).sum(axis=-1)
    assert np.isfinite(expected).any()
    assert np.isinf(expected).any()
    assert_allclose(family_of(family).summed(x, counts)(**points), expected, 1e-12)


@pytest.mark.parametrize("n", [64, 65, 127, 385, 8193])
def test_extreme_value_sums_agree_with_their_rows_up_to_the_ends_and_beyond(n):
    assert_sums_row_by_row(
        qx.GeneralizedExtremeValue,
        np.linspace(-2, 2, n),
        mu=[0, 1, -1e9, INF, np.nan],
        sigma=[2, 1, 3.7, 2 / 705, 1e-3, 1e-310, 1e250, 0, -1],
        xi=[0, 1e-200, -1e-17, 1e-9, 0.1, 0.5, -0.5, -1, 1, -1.5, 40, np.nan],
    )


@pytest.mark.parametrize("extra", [1.0, 1e-99, 1e30, 1e-300, 0.0])
@pytest.mark.parametrize("copies", [None, 0, 3])
def test_weibull_sums_agree_with_their_rows_at_any_shape_and_scale(extra, copies):
    x = np.append(np.linspace(0.5, 2, 99), extra)
    counts = None if copies is None else np.append(np.arange(99) % 3, copies)
    shapes, scales = [1e-9, 0.3, 1, 2.5, 300, 1e6, 0, -1], [1e-305, 1e-9, 1, 2, 1e31, 1e305, 0]
    assert_sums_row_by_row(qx.Weibull, x, counts, shape=shapes, scale=scales)


def test_a_weibull_grid_passes_over_the_rows_once_for_each_shape(monkeypatch):
    x, passes, total = qx.Weibull(1.5).rvs(300, rng=1), [], weibull._power.total

    def counted(values, *rest):
        passes.append(values["shape"].size)
        return total(values, *rest)

    monkeypatch.setattr(weibull._power, "total", counted)
    shape, scale = np.array([2, 0.7, 1.4]), np.linspace(0.5, 2, 7)
    found = qx.Likelihood(qx.Weibull, x).grid(shape=shape, scale=scale).loglik
    expected = stats.weibull_min.logpdf(x, shape[:, None, None], scale=scale[:, None]).sum(-1)
    assert_allclose(found, expected, 1e-13)
    assert sum(passes) == shape.size


@pytest.mark.parametrize("copies", [1, 300])
def test_contaminated_products_survive_outliers(copies):
    x = np.append(np.linspace(-3, 3, 333), [60.0] * copies)
    fraction = np.array([[0], [1e-290], [1e-30], [0.1], [1]])
    with np.errstate(divide="ignore"):
        parts = (
            np.log1p(-fraction) + stats.norm.logpdf(x),
            np.log(fraction) + stats.norm.logpdf(x, 0, 4),
        )
    found = family_of(qx.ContaminatedNormal).summed(x)(
        mu=0, sigma=1, fraction=fraction, inflation=4
    )
    assert_allclose(found, np.logaddexp(*parts).sum(axis=1), 1e-13)


def test_wide_discrete_uniform_is_unbiased_where_rejection_matters():
    law = qx.DiscreteUniform(-(10**15), 10**15)
    assert_follows(law.rvs(100_000, rng=1) / 1e15, stats.uniform(-1, 2))


def test_counts_too_large_for_integers_come_as_floats():
    assert_follows(qx.Geometric(1e-25).rvs(50_000, rng=1), stats.expon(scale=1e25))


def test_the_search_for_a_quantile_ends_at_the_limits_of_floats():
    assert qx.Poisson(1e300).ppf(0.7) == pytest.approx(1e300)
    assert qx.Geometric(1e-307).isf(1e-100) == INF


def test_data_as_users_hold_it():
    law = qx.Poisson(pd.Series([1, 2], dtype="Int64"))
    x = np.array([1.0, 3.0])
    x.flags.writeable = False
    for held in (x, pd.Series(x), x.astype(np.uint8), np.array([3.0, 0, 1])[::-2], [True, 3]):
        assert_array_equal(law.pmf(held), law.pmf([1, 3]))
    assert_array_equal(law.pmf(pd.Series([1, None], dtype="Int64")), [law.pmf(1)[0], np.nan])
    assert isinstance(qx.Normal().pdf(0), float)


def test_a_distribution_owns_its_parameters():
    mu = np.array([1.0, 2.0])
    law = qx.Normal(mu, 1)
    mu[0] = 9
    assert repr(law) == "Normal(mu=[1, 2], sigma=1)"
    with pytest.raises(AttributeError, match="cannot be changed"):
        law.mu = 3


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: qx.Normal(0, -1), "sigma is -1 but must be a finite number above 0"),
        (
            lambda: qx.Binomial(5, [0.5, 30]),
            "p holds 30 at position 1 but must be a number at least 0",
        ),
        (lambda: qx.Normal("a", 1), "mu must hold numbers"),
        (lambda: qx.Normal([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda: qx.Uniform(2, 2), "low must be below high"),
        (lambda: qx.TruncatedNormal(0, 1, [0, 3], 2), "impossible at position 1"),
        (lambda: qx.Hypergeometric(5, 6, 2), "cannot exceed population"),
        (lambda: qx.PoissonBinomial(0.5), "one probability a trial"),
        (lambda: qx.Gamma(2, 3), "positional"),
        (lambda: qx.Normal().ppf(95), "q is 95"),
        (lambda: qx.Normal().rvs(-1), "size is -1"),
        (lambda: qx.Normal([1, 2], 1).rvs(3), "must end in the shape"),
        (lambda: qx.Normal().rvs(10**15), "GiB of memory"),
        (lambda: qx.Poisson(3).pdf(1), "use pmf"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        mistake()


def test_a_log_normal_whose_median_overflows():
    law = qx.LogNormal(800, 500)
    assert law.cdf(np.exp(300)) == pytest.approx(0.158655253931457)
    assert np.log(law.ppf([0.158655253931457, 0.5])) == pytest.approx([300, np.inf])
