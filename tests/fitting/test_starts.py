"""Maxima that only a particular kind of start leads to."""

import numpy as np
import pytest
from scipy import stats

import quincunx as qx


def test_a_narrow_peak_on_a_cluster_of_rows_is_found():
    x = np.random.default_rng(2).standard_t(2, 10)
    df, mu, sigma = stats.t.fit(x, 0.5, loc=0.33, scale=0.07)
    assert qx.fit(qx.StudentT, x).loglik > stats.t.logpdf(x, df, mu, sigma).sum() - 1e-6


def test_a_frequency_is_found_among_its_many_rivals():
    rng = np.random.default_rng(9)
    x = rng.uniform(0, 20, 60)
    likelihood = qx.Likelihood(
        qx.Normal,
        rng.normal(np.sin(3.3 * x + 1), 0.5),
        {"x": x},
        mu=lambda x, a, b, w: a * np.sin(w * x) + b * np.cos(w * x),
    )
    informed = likelihood.fit({"a": 0.5, "b": 0.8, "w": 3.3})
    assert likelihood.fit({"a": 1, "b": 1, "w": 1}).loglik == pytest.approx(informed.loglik)


@pytest.mark.parametrize("start", [-9.0, -2.0, 0.9, 3.9, 4.3, 7.0, 40.0])
@pytest.mark.parametrize("is_traced", [True, False])
def test_a_phase_is_in_the_cycle_nearest_its_start(start, is_traced):
    def wave(x, phase):
        return np.sin(x + phase) if is_traced or phase < np.inf else x

    x = np.linspace(0, 12, 60)
    y = np.random.default_rng(1).normal(np.sin(x + 1), 0.1)
    phase = qx.fit(qx.Normal, y, {"x": x}, mu=wave, start={"phase": start}).params["phase"]
    assert abs(phase - start) < np.pi
    assert np.cos(phase - 1) > 0.99
