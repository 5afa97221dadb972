import numpy as np
import pytest
from scipy import stats

from quincunx.statistics.reweighted.ranking import midranks


@pytest.mark.parametrize("n", [1, 15, 16, 17, 128, 129])
def test_many_short_rows_are_ranked_as_one_is(n):
    rows = np.random.default_rng(n).choice([-np.inf, -1, -0.0, 0, *range(n), np.inf], (300, n))
    np.testing.assert_array_equal(midranks(rows), stats.rankdata(rows, axis=1))
    rows[::2, n // 2] = np.nan
    np.testing.assert_array_equal(midranks(rows), [midranks(row) for row in rows])
