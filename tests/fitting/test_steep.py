import numpy as np
import pytest
from scipy import optimize, stats

import quincunx as qx

pytestmark = pytest.mark.filterwarnings("ignore:the likelihood is highest in the limit")


def poisson_counts(seed, rows, intercept=1.5):
    rng = np.random.default_rng(seed)
    data = {"x": rng.normal(size=rows), "t": rng.normal(size=rows), "u": rng.uniform(size=rows)}
    return data | {"y": rng.poisson(np.exp(intercept + 0.3 * data["x"]))}


def height_with_one_row_apart(data, row):
    """The others are Poisson, which a steep enough formula for size makes them."""
    x, y, is_other = data["x"], data["y"], np.arange(data["y"].size) != row

    def cost(point):
        means, size = np.exp(point[0] + point[1] * x), np.exp(min(point[2], 15))
        own = stats.nbinom.logpmf(y[row], size, size / (size + means[row]))
        return -stats.poisson.logpmf(y, means)[is_other].sum() - own

    return -optimize.minimize(cost, [1.5, 0.3, 1.0], method="L-BFGS-B").fun


def test_a_formula_for_size_finds_the_peak_at_either_end_of_its_covariate():
    for seed in range(30):
        data = poisson_counts(seed, 20)
        fit = qx.fit(qx.NegativeBinomial, "y ~ x", data, size="~ t")
        for row in data["t"].argmin(), data["t"].argmax():
            assert fit.loglik > height_with_one_row_apart(data, row) - 1e-5, seed


@pytest.mark.parametrize(
    ("family", "given"),
    [(qx.NegativeBinomial, {"size": "~ t"}), (qx.ZeroInflatedPoisson, {"zero": "~ t"})],
)
def test_profiles_of_poisson_counts_find_nothing_higher(family, given):
    for seed in range(20):
        fit = qx.fit(family, "y ~ x", poisson_counts(seed, 20, 0.5), **given)
        low, high = fit.interval()
        assert low["x"] < fit.params["x"] < high["x"]


def test_many_overdispersed_rows_are_spared_the_steep_starts(monkeypatch):
    monkeypatch.delattr("quincunx.fitting.steep._ramps")
    data = poisson_counts(1, 2000)
    data["y"] = np.random.default_rng(1).negative_binomial(2, 0.3, 2000)
    fit = qx.fit(qx.NegativeBinomial, "y ~ x", data, size="~ t")
    assert fit.params["size.Intercept"] == pytest.approx(np.log(2), abs=0.2)


def test_a_peak_in_a_corner_of_two_covariates_leaves_the_intervals_standing():
    rng = np.random.default_rng(190)
    data = {"x": rng.normal(size=40), "t": rng.normal(size=40), "u": rng.uniform(size=40)}
    rng.choice(2, 40)
    data["y"] = rng.poisson(np.exp(1.5 + 0.3 * data["x"]))
    fit = qx.fit(qx.NegativeBinomial, "y ~ x", data, size="~ t + u")
    with pytest.warns(UserWarning, match="a few rows have a size of their own"):
        ends = np.array(fit.interval())[:, 1]
    plain = np.array(qx.fit(qx.Poisson, "y ~ x", data).interval())[:, 1]
    np.testing.assert_allclose(ends, plain, atol=0.3 * np.ptp(plain))


@pytest.mark.parametrize(("seed", "xi"), [(0, -0.2), (3, 0.0), (18, 0.3), (258, 0.3)])
def test_the_spike_of_a_small_extreme_value_sample_is_no_higher_maximum(seed, xi):
    x = qx.GeneralizedExtremeValue(10, 3, xi).rvs(10, rng=seed)
    limits = np.random.default_rng(seed).uniform(10, 22, 10)
    fit = qx.fit(qx.GeneralizedExtremeValue, np.minimum(x, limits), right_censored=x > limits)
    with pytest.warns(UserWarning, match="on the way to a spike"):
        low, high = fit.interval()
    assert (low < fit.params).all()
    assert (fit.params < high).all()
