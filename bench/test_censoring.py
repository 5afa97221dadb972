"""Censored fits and the newer families, as whole calls with standard errors, beside SciPy."""

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from bench.timing import Share

# A law, and SciPy's fit of its family as our parameters. SciPy gives no standard errors.
LAWS = {
    "weibull": (qx.Weibull(1.5, scale=10), lambda d: stats.weibull_min.fit(d, floc=0)[::2]),
    "normal": (qx.Normal(10, 3), stats.norm.fit),
    "gamma": (qx.Gamma(2.5, scale=3), lambda d: stats.gamma.fit(d, floc=0)[::2]),
    "beta": (qx.Beta(6, 4), lambda d: stats.beta.fit(d, floc=0, fscale=1)[:2]),
    "t": (qx.StudentT(3, 1, 2), stats.t.fit),
}


def close(ours, theirs):
    np.testing.assert_allclose(ours[: len(theirs)], theirs, 2e-3)


def estimates(fit):
    assert fit.standard_error.to_numpy().all()
    return fit.params.to_numpy()


def followed_up(law, n):
    """Lifetimes and follow-up times alike, so that about half the rows are censored."""
    life, end = law.rvs((2, n), rng=1)
    return np.minimum(life, end), life > end


@pytest.mark.parametrize(
    ("name", "n"), [*((name, 300) for name in LAWS), ("weibull", 30), ("weibull", 30_000)]
)
def test_right_censored(race, name, n):
    law, rival = LAWS[name]
    time, alive = followed_up(law, n)
    race(
        lambda: estimates(qx.fit(type(law), time, right_censored=alive)),
        {"SciPy": lambda: rival(stats.CensoredData.right_censored(time, alive))},
        agree=close,
        floor=20 if (name, n) == ("weibull", 300) else None,
    )


@pytest.mark.parametrize("name", ["weibull", "gamma"])
def test_interval_censored(race, name):
    law, rival = LAWS[name]
    x, (before, after) = law.rvs(300, rng=1), np.random.default_rng(1).random((2, 300))
    low, high = x * (1 - before / 2), x * (1 + after)
    race(
        lambda: estimates(qx.fit(type(law), low, upper=high)),
        {"SciPy": lambda: rival(stats.CensoredData.interval_censored(low, high))},
        agree=close,
    )


def test_censored_row_refits(race):
    law, rival = LAWS["weibull"]
    time, alive = followed_up(law, 300)
    fit, draws = qx.fit(qx.Weibull, time, right_censored=alive), 5

    def loop():
        rows = np.random.default_rng(1).integers(0, time.size, (draws, time.size))
        return [rival(stats.CensoredData.right_censored(time[r], alive[r])) for r in rows]

    def near(ours, theirs):
        assert (np.abs(theirs - fit.params.to_numpy()) < 5 * np.asarray(ours)).all()

    race(
        lambda: fit.bootstrap(999, scheme="rows", rng=1).standard_error,
        {"SciPy loop": Share(draws / 999, loop)},
        agree=near,
    )


def test_censored_grid(race):
    time, alive = followed_up(LAWS["weibull"][0], 300)
    shapes, scales = np.linspace(1, 2, 100), np.linspace(8, 12, 100)
    likelihood = qx.Likelihood(qx.Weibull, time, right_censored=alive)

    def loop():
        k, died = shapes[0], time[~alive]
        return [
            (np.log(k / s) + (k - 1) * np.log(died / s)).sum() - ((time / s) ** k).sum()
            for s in scales
        ]

    race(
        lambda: likelihood.grid(shape=shapes, scale=scales).loglik[0],
        {"NumPy loop": Share(1 / shapes.size, loop)},
        agree=close,
    )


def test_extreme_value_fit(race):
    x = qx.GeneralizedExtremeValue(10, 3, 0.2).rvs(100, rng=1)
    race(
        lambda: estimates(qx.fit(qx.GeneralizedExtremeValue, x)),
        {"SciPy": lambda: np.roll(stats.genextreme.fit(x), -1) * [1, 1, -1]},
        agree=close,
    )
