"""Information criteria, likelihood-ratio tests, outliers and joint likelihoods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from tests.fitting.curves import AB, COUNTS, hill, line, saturating
from tests.laws import assert_rate

X = np.random.default_rng(1).gamma(2, 3, 12)


@pytest.mark.parametrize("criterion", ["aic", "aicc", "bic"])
def test_compare(criterion):
    fits = {"normal": qx.fit(qx.Normal, X), "exponential": qx.fit(qx.Exponential, X[::-1])}
    table = qx.compare(**fits, criterion=criterion).loc[list(fits)]
    logliks = [stats.norm.logpdf(X, X.mean(), X.std()), stats.expon.logpdf(X, scale=X.mean())]
    assert_allclose(table["loglik"], np.sum(logliks, axis=1))
    values = np.array([getattr(fit, criterion) for fit in fits.values()])
    assert_allclose(table[criterion], values)
    assert_allclose(table["weight"], np.exp(-values / 2) / np.exp(-values / 2).sum())


def own(x):
    loglik = qx.Likelihood.from_function(lambda x, rate: np.log(rate) - rate * x, x)
    return loglik.fit({"rate": 1})


def test_fits_to_other_data_are_refused():
    normal = qx.fit(qx.Normal, X)
    for other in (qx.fit(qx.Normal, np.log(X)), qx.fit(qx.Normal, X[1:]), own(2 * X)):
        with pytest.raises(ValueError, match="different data"):
            qx.compare(normal=normal, other=other)
    with pytest.raises(ValueError, match="not at a maximum"):
        qx.compare(normal=normal, other=qx.fit(qx.Gamma, X, method="moments"))
    assert len(qx.compare(normal=normal, other=own(X))) == 2


def test_likelihood_ratio_by_chi_square_and_by_simulation():
    null, full = qx.fit(qx.Normal, X, mu=4), qx.fit(qx.Normal, X)
    t = stats.ttest_1samp(X, 4)
    test = qx.likelihood_ratio_test(null, full)
    assert_allclose(test.statistic, 12 * np.log1p(t.statistic**2 / 11))
    assert_allclose(test.pvalue, stats.chi2.sf(test.statistic, 1))
    simulated = qx.likelihood_ratio_test(null, full, n_resamples=40_000, rng=1)
    assert abs(simulated.pvalue - t.pvalue) < 4.5 * (t.pvalue / 40_000) ** 0.5
    with pytest.raises(ValueError, match="smaller model first"):
        qx.likelihood_ratio_test(full, null)
    with pytest.raises(ValueError, match="does not contain"):
        qx.likelihood_ratio_test(qx.fit(qx.Gamma, X, shape=3), full)


def test_a_null_on_a_bound():
    x = np.array(COUNTS * 3 + [0, 0, 9, 11])
    null, full = qx.fit(qx.Poisson, x), qx.fit(qx.NegativeBinomial, x)
    test = qx.likelihood_ratio_test(null, full)
    assert "size on its bound" in test.method
    assert_allclose(test.pvalue, stats.chi2.sf(test.statistic, 1) / 2)
    values = qx.likelihood_ratio_test(null, full, n_resamples=300, rng=1).null_distribution
    samples = null.simulate_responses(qx.kernels.key(1), 0, 300)
    # A negative binomial gains exactly when the variance exceeds the mean.
    excess = samples.var(axis=1) / samples.mean(axis=1) - 1
    assert (values[excess <= 0] < 1e-6).all()
    assert (values[excess > 0.01] > 1e-5).all()
    worst = samples[values.argmax()]
    gain = qx.fit(qx.NegativeBinomial, worst).loglik - qx.fit(qx.Poisson, worst).loglik
    assert_allclose(values.max(), 2 * gain, 1e-6)


@pytest.mark.parametrize("family", [qx.StudentT, qx.ContaminatedNormal])
def test_heavy_tails_resist_outliers(family):
    data = saturating()
    clean = qx.fit(qx.Normal, "y", data, mu=hill, start=AB)
    data["y"][[5, 30, 38]] += [900, -400, 2000]
    fit = qx.fit(family, "y", data, mu=hill, start=AB)
    assert (abs(fit.params - clean.params) / clean.standard_error)[["a", "b"]].max() < 2


def test_joint_shares_functions_parameters_and_keeps_the_rest_apart():
    first, second = (
        qx.Likelihood(qx.Normal, "y", saturating(n, seed=n), mu=hill) for n in (20, 30)
    )
    both = qx.joint(first, second)
    assert both.parameters == ("a", "b", "sigma_1", "sigma_2")
    total = first.loglik(a=2, b=30, sigma=1) + second.loglik(a=2, b=30, sigma=2)
    assert both.loglik(a=2, b=30, sigma_1=1, sigma_2=2) == pytest.approx(total)
    pooled = {name: np.r_[saturating(20, 20)[name], saturating(30, 30)[name]] for name in "xy"}
    expected = qx.fit(qx.Normal, "y", pooled, mu=hill, start=AB)
    fit = qx.joint(first, second, shared="sigma").fit(AB)
    assert_allclose(fit.params, expected.params, 1e-7)
    assert_allclose(fit.interval(), expected.interval(), 1e-5)
    assert qx.likelihood_ratio_test(fit, both.fit(AB), n_resamples=50, rng=1).df == 1
    for scheme in ("parametric", "rows"):
        errors = fit.bootstrap(200, scheme=scheme, rng=1).standard_error
        assert_allclose(errors, expected.standard_error, 0.35)


def sources(gap):
    rng = np.random.default_rng(1)
    return [qx.Likelihood(qx.Normal, rng.normal(mu, 1, n)) for mu, n in ((0, 25), (gap, 20))]


def test_doubt_follows_its_formula():
    parts, point = sources(3), {"mu": 1.0, "sigma": 1.3}
    expected = 0
    for part, doubt in zip(parts, (0.1, 0.02)):
        value, top = np.exp(part.loglik(**point)), np.exp(part.fit().loglik)
        flat = top / (10 * (1 + 2 * np.log(top / value) / 100))
        expected += np.log((1 - doubt) * value + doubt * flat)
    both = qx.joint(*parts, shared=["mu", "sigma"], doubt=[0.1, 0.02])
    assert both.loglik(**point) == pytest.approx(expected)


@pytest.mark.parametrize("gap", [3, 30, 1e6])
def test_sources_that_disagree_give_two_peaks(gap):
    parts = sources(gap)
    fit = qx.joint(*parts, shared=["mu"], doubt=0.05).fit()
    peaks = sorted([fit.params["mu"], fit.other_optima[0]["mu"]])
    assert_allclose(peaks, [part.fit().params["mu"] for part in parts], atol=0.03)
    with pytest.warns(qx.QuincunxWarning, match="separate pieces"):
        low, high = fit.interval()
    assert low["mu"] < peaks[0] < peaks[1] < high["mu"]


def test_sources_that_agree_lose_little_to_doubt():
    trusting, doubting = (qx.joint(*sources(0), shared=["mu"], doubt=d).fit() for d in (0, 0.05))
    assert_allclose(doubting.interval(), trusting.interval(), atol=0.02)


def test_doubt_with_curves():
    x, rng = np.arange(10.0), np.random.default_rng(1)
    parts = [
        qx.Likelihood(qx.Normal, rng.normal(slope * x, 0.5), {"x": x}, mu=line) for slope in (1, 3)
    ]
    fit = qx.joint(*parts, doubt=0.1).fit(AB)
    assert_allclose(sorted([fit.params["b"], fit.other_optima[0]["b"]]), [1, 3], atol=0.2)
    with pytest.raises(ValueError, match="doubt"):
        fit.bootstrap()


def test_a_narrow_density_is_not_compared_with_probabilities():
    rare, common = (qx.Poisson(rate).rvs(200, rng=1) for rate in (0.08, 30))
    for normal in (qx.fit(qx.Normal, rare), qx.linear_model(rare, np.arange(200))):
        with pytest.raises(ValueError, match="normal is a continuous model"):
            qx.compare(poisson=qx.fit(qx.Poisson, rare), normal=normal)
    table = qx.compare(poisson=qx.fit(qx.Poisson, common), normal=qx.fit(qx.Normal, common))
    assert np.ptp(table.loglik) < 5


def test_counts_are_not_nested_in_a_continuous_model():
    counts = [31, 45, 22, 60, 38, 51]
    with pytest.raises(ValueError, match="never nested"):
        qx.likelihood_ratio_test(qx.fit(qx.Poisson, counts), qx.fit(qx.Normal, counts))


def test_the_boundary_test_holds_its_level():
    samples = qx.Poisson(6).rvs((500, 100), rng=1)
    tests = [
        qx.likelihood_ratio_test(qx.fit(qx.Poisson, x), qx.fit(qx.NegativeBinomial, x))
        for x in samples
    ]
    pvalues = np.array([test.pvalue for test in tests])
    assert_rate((pvalues < 0.2).sum(), 500, 0.18)
    assert (pvalues[samples.var(axis=1) <= samples.mean(axis=1)] == 1).all()


@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
def test_a_bound_among_several_added_parameters():
    x = np.linspace(0, 1, 80)
    y = qx.NegativeBinomial(mu=np.exp(1.5 + 0.3 * x), size=15).rvs(rng=1)
    model = {"mu": lambda x, a, b: np.exp(a + b * x), "start": AB}
    full = qx.fit(qx.NegativeBinomial, y, {"x": x}, **model)
    test = qx.likelihood_ratio_test(qx.fit(qx.Poisson, y), full)
    assert (test.df, test.on_bound) == (2, ("size",))
    assert_allclose(test.pvalue, stats.chi2.sf(test.statistic, [1, 2]).mean())
    inside = qx.likelihood_ratio_test(qx.fit(qx.NegativeBinomial, y), full)
    assert inside.on_bound == ()
    assert_allclose(inside.pvalue, stats.chi2.sf(inside.statistic, 1))


def test_a_slope_that_cannot_be_negative_gives_a_one_sided_test():
    data = {"x": np.arange(12.0), "y": X + 0.4 * np.arange(12)}
    full = qx.fit(qx.Normal, "y", data, mu=line, start=AB, bounds={"b": (0, None)})
    test = qx.likelihood_ratio_test(qx.fit(qx.Normal, "y", data), full)
    assert_allclose(test.pvalue, stats.norm.sf(test.statistic**0.5))


def test_a_null_that_leaves_a_parameter_without_effect_is_simulated():
    x = np.r_[np.random.default_rng(1).normal(size=40), 9, -8, 7]
    null, full = qx.fit(qx.Normal, x), qx.fit(qx.ContaminatedNormal, x)
    test = qx.likelihood_ratio_test(null, full, rng=1)
    assert test.pvalue == qx.likelihood_ratio_test(null, full, n_resamples=999, rng=1).pvalue
    assert test.method == "parametric bootstrap, 999 resamples"


@pytest.mark.parametrize(
    ("family", "name"), [(qx.ZeroInflatedPoisson, "zero"), (qx.NegativeBinomial, "size")]
)
@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
def test_a_bound_of_a_parameter_that_has_a_formula(family, name):
    rng = np.random.default_rng(3)
    data = {"x": np.linspace(0, 1, 150), "y": rng.poisson(3, 150) * (np.arange(150) % 5 > 0)}
    null = qx.fit(qx.Poisson, "y ~ x", data)
    plain, same, sloped = (qx.fit(family, "y ~ x", data, **{name: f}) for f in (None, "~ 1", "~ x"))
    expected, found = (qx.likelihood_ratio_test(null, full) for full in (plain, same))
    assert (found.on_bound, found.pvalue) == ((name,), pytest.approx(expected.pvalue, 1e-5, 0))
    assert "bootstrap" in qx.likelihood_ratio_test(null, sloped, rng=1).method
    assert qx.likelihood_ratio_test(plain, sloped).method == "chi-square"
