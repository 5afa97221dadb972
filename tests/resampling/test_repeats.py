"""Heavily tied rows are bootstrapped as counts, with the law and the intervals of the rows."""

import numpy as np
import pytest

import quincunx as qx
from quincunx.resampling import repeats
from tests.laws import assert_same_law

RNG = np.random.default_rng(0)
N = 4001
X, Y = RNG.integers(1, 5, (2, N)) / 10
CASES = {
    "trimmed": (X, qx.trimmed_mean(0.25), {}),
    "median in strata": (X, "median", {"strata": np.arange(N) % 3}),
    "paired medians": ((X, Y), "median", {"paired": True}),
    "traced, with a kink": (X, lambda x: abs(x.mean() - np.median(x)), {}),
    "outcomes": ((np.c_[X, Y],), "std", {}),
    "Bayesian mean": (X > 0.1, "mean", {"scheme": qx.Bayesian()}),
    "Bayesian ranks": ((X, X + Y), "spearman", {"scheme": qx.Bayesian()}),
    "Bayesian trimmed": (X, qx.trimmed_mean(0.25), {"scheme": qx.Bayesian()}),
}

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.errors.QuincunxWarning")


@pytest.mark.parametrize(("data", "statistic", "options"), CASES.values(), ids=CASES)
def test_the_law_is_that_of_the_rows(data, statistic, options, monkeypatch):
    table = qx.bootstrap(data, statistic, rng=1, **options)
    monkeypatch.setattr(repeats, "_LEAST_SEARCHED", np.inf)
    rows = qx.bootstrap(data, statistic, rng=1, **options)
    np.testing.assert_allclose(table.estimate, rows.estimate, 1e-12, 1e-15)
    assert not np.allclose(table.bootstrap_distribution, rows.bootstrap_distribution)
    assert_same_law(*(np.atleast_2d(r.bootstrap_distribution)[0] for r in (table, rows)))
    # An end's Monte Carlo error is about 0.03 standard errors.
    error = 0.2 * np.max(rows.standard_error)
    np.testing.assert_allclose(table.confidence_interval, rows.confidence_interval, atol=error)


@pytest.mark.parametrize(("data", "statistic", "options"), CASES.values(), ids=CASES)
def test_a_merged_group_has_one_answer(data, statistic, options):
    by = np.minimum(np.arange(N) // 20, 5)
    results = qx.bootstrap(data, statistic, by=by, n_resamples=499, rng=1, **options)
    alone = np.ravel([results[label].standard_error for label in range(6)])
    np.testing.assert_array_equal(results.summary().standard_error, alone)
