"""Windows of ranks under weights, wherever the walk to them starts."""

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from quincunx.resampling.ordering import SortedSample

RNG = np.random.default_rng(0)
LEVELS = [0, 0.05, 0.5, 1]


@pytest.mark.parametrize("n", [300, 6000])
@pytest.mark.parametrize(
    ("statistic", "twin"),
    [
        (qx.quantile(LEVELS), lambda x: np.quantile(x, LEVELS)),
        (qx.trimmed_mean(0.2), lambda x: stats.trim_mean(x, 0.2)),
    ],
    ids=["quantiles", "trimmed"],
)
def test_windows_are_those_of_the_repeated_rows(statistic, twin, n):
    x = RNG.standard_cauchy(n)
    counts = RNG.multinomial(n, np.full(n, 1 / n), 64)
    tiles = counts.T[None].astype(np.uint8, order="C")
    found = SortedSample.of(x, np.arange(n)).weighted(statistic, tiles, n)
    np.testing.assert_allclose(found.T, [twin(np.repeat(x, own)) for own in counts], atol=1e-11)
