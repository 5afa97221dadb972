"""The loops that the interpreter calls."""

import numpy as np
import pytest

import quincunx as qx


def test_a_scalar_function_of_a_parameter_reaches_every_row():
    x = np.arange(20.0)
    y = 0.7 * x + np.random.default_rng(0).normal(size=x.size)
    data, start = {"x": x, "y": y}, {"a": 1}
    fit = qx.fit(qx.Normal, "y", data, mu=lambda x, a: np.hypot(np.arctan(a) * x, 1), start=start)
    plain = qx.fit(qx.Normal, "y", data, mu=lambda x, a: np.hypot(a * x, 1), start=start)
    assert fit.traced
    assert fit.loglik == pytest.approx(plain.loglik, rel=1e-12)
