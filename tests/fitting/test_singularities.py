"""Models that tend to another kind of model as a parameter goes to zero or infinity."""

import contextlib

import numpy as np
import pytest
from scipy import optimize, special, stats

import quincunx as qx
from tests.fitting.corpus.curves import dose

X = np.linspace(0.5, 10, 20)
CUT = stats.chi2.ppf(0.95, 1)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
@pytest.mark.parametrize("power", [0.08, -0.08])
def test_a_profile_runs_through_the_power_zero(power, unit):
    y = unit * np.random.default_rng(1).normal(np.expm1(power * np.log(X)) / power, 0.25)
    start = {"a": unit, "b": power, "c": 0}
    fit = qx.fit(qx.Normal, "y", {"x": X, "y": y}, mu=lambda x, a, b, c: c + a * x**b, start=start)

    def deviance(b):  # of the same curves in Box and Cox's form, which has no pole
        squares = np.polyfit(np.expm1(b * np.log(X)) / b, y, 1, full=True)[1][0]
        return X.size * np.log(squares / (X.size * fit.params["sigma"] ** 2))

    ends = [
        optimize.brentq(lambda b: deviance(b) - CUT, fit.params["b"], far) for far in (-2.1, 2.1)
    ]
    assert ends[0] < 0 < ends[1]
    assert [end["b"] for end in fit.interval()] == pytest.approx(ends, abs=1e-5)


@pytest.mark.parametrize("unit", np.linspace(1, 1.01, 8))  # each has its own rounding at the pole
def test_a_saturating_curve_finds_its_convex_optimum_beyond_the_rate_zero(unit):
    x = np.r_[0.41, 1.74, 1.75, 3.02, 3.45, 3.51, 3.63, 4.42, 6.5, 6.56, 7.41, 7.52, 7.93, 8.11]
    x = unit * np.r_[x, 8.36, 9.64]
    y = [7, 5, 8, 15, 10, 29, 14, 12, 28, 19, 21, 14, 18, 33, 32, 39]

    def curve(x, a, b, c):
        return a * (1 - np.exp(-b * (x - c)))

    def cost(theta):  # by the intercept and first slope, in which the rate zero is no pole
        intercept, slope, b, size = theta
        mean = intercept - slope * np.expm1(-b * x) / b
        return -stats.nbinom.logpmf(y, size, size / (size + mean)).sum()

    best = optimize.minimize(cost, [5, 3, 0.05, 10], method="Nelder-Mead", tol=1e-10)
    start = {"a": 1, "b": 1, "c": 1}
    fit = qx.fit(qx.NegativeBinomial, "y", {"x": x, "y": y}, mu=curve, start=start)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert fit.params["b"] == pytest.approx(best.x[2], abs=1e-4)


def test_a_ridge_that_ends_at_the_largest_floats_is_no_spike():
    x = [3.5645, 3.8664, 5.9616, 6.9495, 7.1191, 8.0229, 8.4418, 8.6328, 8.8865, 9.2109]
    y = [12.4506, 13.015, 14.8254, 12.2884, 15.5651, 17.4194, 14.421, 16.1503, 16.038, 18.0818]
    with pytest.raises(qx.FitError, match="not identifiable"):
        qx.fit(
            qx.StudentT,
            "y",
            {"x": x, "y": y},
            mu=lambda x, a, b, c: a * np.exp(-b * np.exp(-c * x)),
            df=4,
            start={"a": 20, "b": 3, "c": 0.6},
        )


@pytest.mark.parametrize("mean", [3, 1e4])
def test_the_poisson_limit_is_a_maximum_only_without_overdispersion(mean):
    """The slope in 1 / size, at the limit, has the sign of the variance less the mean."""
    counts = np.random.default_rng(2).negative_binomial(2 * mean, 2 / 3, (300, 30))
    is_poisson = counts.var(axis=1) <= counts.mean(axis=1)
    assert 10 < is_poisson.sum() < 100
    for sample, expected in zip(counts[:60], is_poisson):
        fit = qx.fit(qx.NegativeBinomial, sample)
        assert (fit.at_bound == ("size",)) == expected
        assert not fit.other_optima
    fits = qx.fit(qx.NegativeBinomial, counts.ravel(), by=np.arange(300).repeat(30))
    assert [fit.at_bound == ("size",) for fit in fits.values()] == is_poisson.tolist()


def test_the_normal_limit_is_no_rival_of_heavy_tails():
    samples = np.random.default_rng(1).standard_t(4, (60, 30))
    heavy = samples[stats.kurtosis(samples, axis=1) > 0]  # so the likelihood rises from the limit
    for sample in heavy:
        fit = qx.fit(qx.StudentT, sample)
        assert all(peak["df"] < np.inf for peak in [fit.params, *fit.other_optima])


def test_refits_whose_variance_is_exactly_their_mean_reach_the_limit():
    fit = qx.fit(qx.NegativeBinomial, np.random.default_rng(2).negative_binomial(5, 0.5, 8))
    with pytest.warns(qx.QuincunxWarning):
        refits = fit.bootstrap(rng=1)
    assert refits.n_undefined[0] == 0


def test_a_step_between_two_rows_has_no_width():
    x = np.arange(8.0).repeat(2)
    y = 10 * (x > 3.5) + np.tile([-1, 1], 8) - 1.0 * (x == 3) + 1.0 * (x == 4)
    with pytest.raises(qx.FitError, match=r"width.* not identifiable"):
        qx.fit(
            qx.Normal,
            y,
            {"x": x},
            mu=lambda x, a, b, middle, width: a + b / (1 + np.exp((middle - x) / width)),
            start={"a": 1, "b": 5, "middle": 3, "width": 1},
        )


def test_an_edge_at_zero_is_no_plateau():
    x = np.arange(8.0).repeat(2)
    y = np.sqrt(x) + np.tile([-0.1, 0.1], 8) - 1.0 * (x == 0)
    given = {"mu": lambda x, a, b, c: a + b * np.sqrt(x - c), "start": {"a": 1, "b": 1, "c": -1}}
    assert abs(qx.fit(qx.Normal, y, {"x": x}, **given).params["c"]) < 1e-9


def test_a_tiny_amplitude_keeps_its_standard_error():
    """Its error is hundreds of times itself, but only because the years are far from zero."""
    x = np.arange(2000.0, 2008)
    y = np.exp(0.1 * (x - 2000)) + np.tile([-0.6, 0.6], 4)
    given = {"mu": lambda x, a, b: a * np.exp(b * x), "start": {"a": 1e-87, "b": 0.1}}
    fit = qx.fit(qx.Normal, y, {"x": x}, **given)
    assert 100 * fit.params["a"] < fit.standard_error["a"] < np.inf


def test_a_whole_power_of_a_negative_number_is_no_spike():
    y = [16.6, 5.9, 2.8, 13.6, 13.7, 6.9, 4.0, 9.7, 2.8, 8.5, 1.1, 8.9, 1.4, 8.9, 15.9, 8.8, 12.9]
    y += [7.3, 6.2, 3.8, 14.0, 9.6, 16.3, 5.1]
    x, start = (
        np.geomspace(0.01, 100, 8).repeat(3),
        {"bottom": 1, "top": 100, "ec50": 1, "slope": 1},
    )
    with pytest.raises(qx.FitError, match="not identifiable"):
        qx.fit(qx.Normal, y, {"x": x}, mu=dose, start=start)


@pytest.mark.filterwarnings("ignore:the likelihood is highest in the limit")
def test_a_curve_of_noise_is_not_fitted_to_its_own_rounding():
    """With lo near 1e15, the curve moves in stairs of an eighth, on which no profile rises."""

    def sigmoid(x, lo, hi, c, s):
        return lo + (hi - lo) * special.expit(s * (np.log(x) - c))

    rng, start, sizes = np.random.default_rng(21), {"lo": 0, "hi": 5, "c": 1, "s": 1}, []
    for _ in range(150):
        x, y = rng.choice([0.1, 0.3, 1, 3, 5, 10], 12), rng.normal(0, 0.5, 12)
        with contextlib.suppress(qx.FitError):
            sizes += qx.fit(qx.Normal, y, {"x": x}, mu=sigmoid, start=start).params.abs().tolist()
    assert sizes
    assert not any(1e12 < size < np.inf for size in sizes)
