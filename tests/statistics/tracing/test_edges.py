"""Resamples that the trials seldom meet: with no chosen rows, or just at a jump."""

import numpy as np
import pandas as pd
import pytest

import quincunx as qx
from tests.statistics.tracing.cases import (
    assert_bootstrap_is_as_written,
    assert_exact_test_is_as_written,
)

DATA = np.array([0.1, 5.3, 3.3, 7.1]), np.array([2.2, 4.5, 0.1, 0.1])
FUNCTIONS = {
    "nan_to_num of a list": lambda x, y: np.nan_to_num([x[x > 4].mean(), y[y > 4].mean()]),
    "nan_to_num of a matrix": lambda x, y: np.nan_to_num(np.corrcoef(x > 4, x))[0, 1] - y.mean(),
    "an empty sum of shares": lambda x, y: np.sum((x[x > 4] / x[x > 4].sum()) ** 2) + y.mean(),
    "an empty sum over 0": lambda x, y: np.sum(x[x > 4] / x[x > 4].sum()) + y.mean(),
    "a jump after a shift": lambda x, y: int(((x > 3).mean() - 0.8) * 10) - y.mean(),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_they_are_as_written(function):
    assert_bootstrap_is_as_written(DATA, function, count=128)
    assert_exact_test_is_as_written(DATA, function)


def test_pandas_keeps_its_degrees_of_freedom():
    """So far from zero, the trials could not tell ddof 1 from ddof 0."""
    x = 1e10 + qx.Normal(0, 1).rvs(2000, rng=1)
    options = {"n_resamples": 200, "method": "basic", "rng": 1}
    result = qx.bootstrap(x, lambda x: pd.Series(x[x > 0]).std(), **options)
    assert result.estimate == pytest.approx(x.std(ddof=1), 1e-6)
    assert "pandas" in result.why_not_traced
