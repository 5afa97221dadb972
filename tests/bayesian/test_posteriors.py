"""Bayes' rule and posteriors, beside conjugate closed forms."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quincunx as qx
from tests.fitting.curves import COUNTS

X = np.random.default_rng(1).normal(5, 2, 15)
COINS = qx.Likelihood(qx.Binomial, 6, n=9)


def test_discrete_hypotheses():
    result = qx.bayes([0.5, 0.3, 0.2], [0.3, 0.6, 0.9])
    assert_allclose(result.evidence, 0.51)
    assert_allclose(result.posterior, np.array([0.15, 0.18, 0.18]) / 0.51)
    named = qx.bayes({"a": 0.25, "b": 0.75}, {"b": 1e-320, "a": 3e-320})
    assert_allclose(named.posterior["a"], 0.5)


@pytest.mark.parametrize(
    ("prior", "likelihood", "message"),
    [
        ([0.5, 0.4], [1, 1], "sums to 0.9"),
        ([0.5, 0.5], [1, -1], "negative"),
        ([1, 0], [0, 1], "0 under every"),
        ([0.5, 0.5], [1], "has 2 values"),
        ({"a": 1}, {"b": 1}, "must name"),
    ],
)
def test_bad_hypotheses(prior, likelihood, message):
    with pytest.raises(ValueError, match=message):
        qx.bayes(prior, likelihood)


EVEN = np.linspace(0, 1, 1001)


@pytest.mark.parametrize("axis", [EVEN, EVEN**3, EVEN[::-1] ** 0.5], ids=["even", "cubes", "down"])
@pytest.mark.parametrize("form", ["ours", "scipy", "function", "table"])
def test_beta_posterior_on_any_spacing(axis, form):
    law, exact = stats.beta(2, 3), stats.beta(8, 6)
    prior = {"ours": qx.Beta(2, 3), "scipy": law, "function": law.pdf, "table": law.pdf(axis)}[form]
    posterior = COINS.grid(p=axis).posterior({"p": prior})
    assert_allclose(
        [posterior.mean()["p"], posterior.std()["p"]], [exact.mean(), exact.std()], 1e-5
    )
    assert_allclose(np.ravel(posterior.interval(0.9)), exact.interval(0.9), 1e-4)
    assert_allclose(posterior.mode()["p"], 7 / 12, atol=2e-3)
    assert_allclose(posterior.marginal("p"), exact.pdf(np.sort(axis)), atol=1e-4)
    assert_allclose(posterior.log_evidence, stats.betabinom.logpmf(6, 9, 2, 3), 1e-5)
    assert stats.kstest(posterior.rvs(5000, rng=1)["p"], exact.cdf).pvalue > 1e-5


def test_a_prior_with_a_pole_and_the_shortest_interval():
    grid = qx.Likelihood(qx.Binomial, 0, n=10).grid(p=EVEN)
    posterior, exact = grid.posterior({"p": qx.Beta(0.5, 0.5)}), stats.beta(0.5, 10.5)
    assert_allclose(posterior.mean(), exact.mean(), 2e-3)
    assert_allclose(np.ravel(posterior.interval(method="shortest")), [0, exact.ppf(0.95)], 2e-3)


def test_normal_mean_is_a_student_t():
    axes = {"sigma": np.geomspace(0.4, 12, 300), "mu": np.linspace(-2, 12, 701)}
    posterior = qx.Likelihood(qx.Normal, X).grid(**axes).posterior({"sigma": lambda s: 1 / s})
    exact = stats.t(14, X.mean(), stats.sem(X))
    assert_allclose([end["mu"] for end in posterior.interval()], exact.interval(0.95), 2e-4)
    assert pickle.loads(pickle.dumps(posterior)).mean().equals(posterior.mean())


def test_a_whole_number():
    sizes = np.arange(60, 400)
    tanks = qx.Likelihood(qx.DiscreteUniform, [12, 60, 31], low=1).grid(high=sizes)
    posterior = tanks.posterior({"high": qx.DiscreteUniform(60, 399)})
    masses = sizes**-3.0 / (sizes**-3.0).sum()
    assert_allclose(posterior.marginal("high"), masses)
    assert_array_equal(
        np.ravel(posterior.interval()), sizes[masses.cumsum().searchsorted([0.025, 0.975])]
    )


@pytest.mark.parametrize(
    ("axis", "message"), [(EVEN[:700], "edge at p = 0.699"), ([0, 0.3, 0.7, 1], "finer grid")]
)
def test_a_grid_that_cannot_hold_the_posterior(axis, message):
    with pytest.warns(qx.QuincunxWarning, match=message):
        COINS.grid(p=axis).posterior()


def assert_draws_fit(sample, name, exact):
    error = exact.std() / np.sqrt(sample.effective_size[name])
    assert abs(sample.mean()[name] - exact.mean()) < 4.5 * error
    thinned = sample.chain[
        :: int(3 * sample.autocorrelation_time[name]), :, sample.names.index(name)
    ]
    assert stats.kstest(thinned.ravel(), exact.cdf).pvalue > 1e-5


def test_chains_match_conjugate_posteriors():
    rates = qx.Likelihood(qx.Poisson, COUNTS).sample_posterior(
        {"rate": qx.Gamma(2, scale=0.5)}, n_steps=600, n_warmup=100, rng=1
    )
    assert_draws_fit(rates, "rate", stats.gamma(26, scale=0.1))
    none = qx.Likelihood(qx.Binomial, 0, n=10).sample_posterior(
        {"p": qx.Beta(0.5, 0.5)}, n_steps=600, n_warmup=100, rng=1
    )
    assert_draws_fit(none, "p", stats.beta(0.5, 10.5))
    means = qx.Likelihood(qx.Normal, 1e9 * X).sample_posterior(
        {"sigma": lambda s: 1 / s}, n_steps=800, n_warmup=100, rng=1
    )
    assert_draws_fit(means, "mu", stats.t(14, 1e9 * X.mean(), 1e9 * stats.sem(X)))
    assert means.converged


def test_a_chain_weighs_two_peaks_as_a_grid_does():
    parts = [qx.Likelihood(qx.Normal, [mu], sigma=s) for mu, s in ((0, 0.5), (12, 1))]
    both, priors = qx.joint(*parts, shared=["mu"], doubt=0.05), {"mu": qx.Uniform(-10, 20)}
    grid = both.grid(mu=np.linspace(-10, 20, 3001)).posterior(priors)
    chain = both.sample_posterior(priors, rng=1)
    assert (
        abs(chain.mean() - grid.mean())["mu"] < 4.5 * (grid.std() / chain.effective_size**0.5)["mu"]
    )


def test_the_seed_fixes_a_chain_and_a_short_one_is_flagged():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    with pytest.warns(qx.QuincunxWarning, match="not converged"):
        chains = [COINS.sample_posterior(n_steps=20, n_warmup=0, rng=s).chain for s in (1, 1, 2)]
    assert_array_equal(chains[0], chains[1])
    assert not np.array_equal(chains[0], chains[2])
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_an_improper_posterior_is_refused():
    likelihood = qx.Likelihood(qx.Normal, X, mu=lambda a, b: a + b)
    with pytest.raises(qx.FitError, match="firmer priors"):
        likelihood.sample_posterior(start={"a": 1, "b": 1}, rng=1)


def test_a_chain_answers_as_the_conjugate_posterior_does():
    posterior = qx.Likelihood(qx.Normal, X, sigma=2).sample_posterior(rng=1)
    exact = stats.norm(X.mean(), 2 / np.sqrt(X.size))
    error = exact.std() / np.sqrt(posterior.effective_size["mu"])
    row = posterior.summary().loc["mu", ["mean", "std", "low", "high"]]
    assert_allclose(row, [exact.mean(), exact.std(), *exact.interval(0.95)], atol=12 * error)
    density = posterior.marginal("mu")
    assert_allclose(np.average(density.index, weights=density), exact.mean(), atol=5 * error)
    assert posterior.rvs(50, rng=1)["mu"].isin(posterior.draws["mu"]).all()


@pytest.mark.parametrize(
    ("prior", "error", "message"),
    [
        (qx.Beta, TypeError, "is a family"),
        (0.5, TypeError, "must be a distribution"),
        (qx.Beta([1, 2], 1), ValueError, "arrays as parameters"),
        (lambda p: np.log(p / 2), ValueError, "not its logarithm"),
        ([1, 2], ValueError, "a density for each"),
        (qx.Uniform(2, 3), ValueError, "rule out every point"),
    ],
)
def test_bad_priors(prior, error, message):
    with pytest.raises(error, match=message):
        COINS.grid(p=np.linspace(0.01, 0.99, 50)).posterior({"p": prior})
