"""Monte Carlo tests of a batch of groups give the bits of a loop over them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from quincunx.resampling.simulation.testing import BatchedMonteCarlo, MonteCarloTest
from tests.resampling.grouped import assert_same, with_notes

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"site": np.repeat(np.arange(14), np.arange(1, 15))})
FRAME["x"], FRAME["y"] = RNG.poisson(3, (2, len(FRAME))) * 1.0
FRAME["arm"], FRAME["z"] = FRAME.index % 2, FRAME.y.mask(FRAME.index % 9 == 0)
LAW = qx.Poisson(3)


def dispersion(x):
    return x.var() / x.mean()


CASES = {
    "mean": (LAW, "mean", {"columns": "x"}),
    "two samples": ((LAW, LAW), "t", {"columns": "x", "group": "arm"}),
    "pairs": ((LAW, LAW), "kendall", {"columns": ["x", "y"]}),
    "quantiles": (LAW, qx.quantile([0.2, 0.5]), {"columns": "x"}),
    "traced": (LAW, dispersion, {"columns": "x", "alternative": "greater"}),
    "outcomes": (
        (LAW, LAW),
        "mean",
        {"columns": ["x", "z"], "group": "arm", "nan_policy": "omit"},
    ),
    "stopping": (LAW, qx.quantile([0.2, 0.5]), {"columns": "x", "stop_after": 5}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_batch_gives_the_bits_of_the_loop(case, monkeypatch):
    law, statistic, options = CASES[case]
    options = options | {"by": "site", "n_resamples": 2000, "rng": 1}

    def call():
        return with_notes(lambda: qx.monte_carlo_test(FRAME, law, statistic, **options))

    alone, test = [], MonteCarloTest.test
    monkeypatch.setattr(MonteCarloTest, "test", lambda *given: alone.append(1) or test(*given))
    batch = call()
    assert len(alone) <= 4
    monkeypatch.setattr(BatchedMonteCarlo, "of", lambda *given: None)
    assert_same(batch, loop := call())
    np.testing.assert_array_equal(*(own.results[9].null_distribution for own in (batch, loop)))


def test_each_group_has_the_null_of_its_own_size():
    options = {"columns": "x", "by": "site", "alternative": "less", "rng": 1}
    found = qx.monte_carlo_test(FRAME, LAW, "sum", **options).summary().pvalue
    totals = FRAME.groupby("site").x
    exact = stats.poisson.cdf(totals.sum(), 3 * totals.size())
    assert (abs(found - exact) < 4 * np.sqrt(exact * (1 - exact) / 9999) + 2e-4).all()
