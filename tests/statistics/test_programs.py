"""A named statistic's program, and that of its gradient."""

import numpy as np
import pytest

import quincunx as qx
from quincunx.resampling.bootstrap.plans.smooth import SmoothPlan
from quincunx.resampling.bootstrap.plans.sums import SumPlan
from quincunx.statistics.moments import F
from quincunx.statistics.programs import program_for

RNG = np.random.default_rng(0)
X = RNG.gamma(3, size=(5, 40)) + np.arange(5)[:, None]
SAMPLES = {"mean": 2, "std": 1, "kurtosis": 1, "pearson": 2, "slope": 2, "t": 2, "f": 5}


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(40) // 2}], ids=["rows", "clusters"])
@pytest.mark.parametrize("name", SAMPLES)
def test_the_exact_gradient_agrees_with_central_differences(name, options, monkeypatch):
    def interval():
        data = tuple(X[: SAMPLES[name]])
        found = qx.bootstrap(data, name, method="studentized", n_resamples=499, rng=1, **options)
        return found.confidence_interval

    exact = interval()
    monkeypatch.setattr(SmoothPlan, "_gradient", SumPlan._gradient)
    assert exact == pytest.approx(interval(), rel=1e-5)


def test_the_gradient_of_f_grows_with_the_groups_and_no_faster():
    few, many = (program_for(F, F.formula, k, 1, False).gradient._code.size for k in (10, 40))
    assert many < 4.5 * few
