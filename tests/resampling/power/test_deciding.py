import numpy as np
import pytest

from quincunx.resampling.power.deciding import deciding_count


@pytest.mark.parametrize(("tail", "sides"), [("doubled", 2), ("less", 1), ("absolute", 1)])
def test_the_deciding_count_is_the_first_that_does_not_reject(tail, sides):
    for n_resamples in (199, 200, 299, 999, 1000, 4999):
        pvalues = sides * (np.arange(1, n_resamples + 2) / (n_resamples + 1))
        for level in (0.01, 0.05, 0.07, 0.29, 0.57, 1 / 3, 0.999):
            assert deciding_count(n_resamples, tail, level) == np.sum(pvalues <= level)
            exact = deciding_count(n_resamples + 1, tail, level, exact=True)
            assert exact == 1 + np.sum(pvalues <= level)
