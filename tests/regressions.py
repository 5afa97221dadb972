"""Data for regressions, and each family's log density by SciPy from a formula's quantity."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special, stats

import quincunx as qx

INVERSES = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}
TRIALS = 12


class Mixture:
    def __init__(self, share, first, second):
        self.share, self.laws = share, (first, second)

    def rvs(self, size, random_state):
        first, second = (law.rvs(size=size, random_state=random_state) for law in self.laws)
        return np.where(random_state.random(size) < self.share, first, second)

    def log_density(self, x):
        first, second = (log_density(law, x) for law in self.laws)
        return np.logaddexp(np.log(self.share) + first, np.log1p(-self.share) + second)


def log_density(law, x):
    if isinstance(law, Mixture):
        return law.log_density(x)
    return law.logpmf(x) if hasattr(law.dist, "pmf") else law.logpdf(x)


def _negative_binomial(mu, size):
    return stats.nbinom(size, size / (size + mu))


# Each family's default link, its law, its other parameters' true values, and what must be given.
FAMILIES = {
    qx.Normal: ("identity", lambda q, sigma: stats.norm(q, sigma), {"sigma": 0.7}, {}),
    qx.StudentT: (
        "identity",
        lambda q, df, sigma: stats.t(df, q, sigma),
        {"df": 3, "sigma": 0.7},
        {},
    ),
    qx.ContaminatedNormal: (
        "identity",
        lambda q, sigma, fraction: Mixture(
            fraction, stats.norm(q, 8 * sigma), stats.norm(q, sigma)
        ),
        {"sigma": 0.5, "fraction": 0.2},
        {"inflation": 8},
    ),
    qx.TruncatedNormal: (
        "identity",
        lambda q, sigma: stats.truncnorm(-q / sigma, np.inf, q, sigma),
        {"sigma": 0.7},
        {"low": 0, "high": np.inf},
    ),
    qx.LogNormal: (
        "identity",
        lambda q, sigma: stats.lognorm(sigma, scale=np.exp(q)),
        {"sigma": 0.7},
        {},
    ),
    qx.GeneralizedExtremeValue: (
        "identity",
        lambda q, sigma, xi: stats.genextreme(-xi, q, sigma),
        {"sigma": 0.7, "xi": 0.2},
        {},
    ),
    qx.Poisson: ("log", stats.poisson, {}, {}),
    qx.NegativeBinomial: ("log", _negative_binomial, {"size": 2}, {}),
    qx.ZeroInflatedPoisson: (
        "log",
        lambda q, zero: Mixture(zero, stats.randint(0, 1), stats.poisson(q)),
        {"zero": 0.3},
        {},
    ),
    qx.ZeroInflatedNegativeBinomial: (
        "log",
        lambda q, size, zero: Mixture(zero, stats.randint(0, 1), _negative_binomial(q, size)),
        {"size": 3, "zero": 0.3},
        {},
    ),
    qx.Gamma: ("log", lambda q, shape: stats.gamma(shape, scale=q / shape), {"shape": 3}, {}),
    qx.Exponential: ("log", lambda q: stats.expon(scale=q), {}, {}),
    qx.Weibull: ("log", lambda q, shape: stats.weibull_min(shape, scale=q), {"shape": 1.5}, {}),
    qx.Binomial: ("logit", lambda q: stats.binom(TRIALS, q), {}, {"n": TRIALS}),
    qx.Geometric: ("logit", stats.geom, {}, {}),
    qx.BetaBinomial: (
        "logit",
        lambda q, phi: stats.betabinom(TRIALS, q * phi, (1 - q) * phi),
        {"phi": 5},
        {"n": TRIALS},
    ),
    qx.BetaProportion: ("logit", lambda q, phi: stats.beta(q * phi, (1 - q) * phi), {"phi": 9}, {}),
}
FORMULA, TRUTH = "y ~ x + g", np.array([1.2, 0.4, -0.5, 0.3])


def design_of(frame):
    return np.column_stack([np.ones(len(frame)), frame["x"], frame["g"] == "b", frame["g"] == "c"])


def sample(family, size=300, seed=0):
    """A frame with a response y that follows FORMULA, and other columns that play no part."""
    rng, (link, law, others, _) = np.random.default_rng(seed), FAMILIES[family]
    frame = pd.DataFrame({"x": rng.uniform(-1, 1, size), "g": rng.choice(list("abc"), size)})
    frame["z"], frame["h"] = rng.uniform(1, 2, size), rng.choice(list("uv"), size)
    quantity = INVERSES[link](design_of(frame) @ TRUTH)
    return frame.assign(y=law(quantity, **others).rvs(size=size, random_state=rng))


def assert_is_the_maximum(fit, loglik):
    """That a fit has this function's height, zero slope and curvature, by finite differences."""
    point, errors = fit.params.to_numpy(), fit.standard_error.to_numpy()
    assert_allclose(fit.loglik, loglik(point), rtol=1e-9)
    # In these steps the information is the identity.
    steps = 0.01 * np.linalg.cholesky(fit.covariance.to_numpy() / errors / errors[:, None]).T
    steps, first = steps * errors, np.roll(steps * errors, 1, axis=0)
    up, down = (np.array([loglik(point + side * step) for step in steps]) for side in (1, -1))
    assert_allclose((up - down) / 0.02, 0, atol=1e-3)
    assert_allclose((2 * fit.loglik - up - down) / 1e-4, 1, atol=2e-3)
    across = [loglik(point + step) + loglik(point - step) for step in steps + first]
    assert_allclose((2 * fit.loglik - np.array(across)) / 1e-4, 2, atol=5e-3)


def assert_same_fit(ours, theirs, rtol=1e-5):
    assert list(ours.params.index) == list(theirs.params.index)
    assert_allclose(ours.params, theirs.params, rtol, rtol / 10)
    assert_allclose(ours.standard_error, theirs.standard_error, 100 * rtol)
    assert_allclose([ours.loglik, ours.bic, ours.aicc], [theirs.loglik, theirs.bic, theirs.aicc])
    assert (ours.n, ours.n_omitted) == (theirs.n, theirs.n_omitted)
