"""Blocks of resamples are selected and ordered by kernels, with the answers of sorting."""

import numpy as np
import pytest

import quincunx as qx
from quincunx.statistics.choosing import as_statistic
from quincunx.statistics.reweighted.ranking import argsort

RNG = np.random.default_rng(0)
SHAPE = 90, 403
BLOCKS = {
    "normal": RNG.normal(size=SHAPE),
    "tied": RNG.poisson(0.4, SHAPE) * 1.0,
    "constant": np.ones(SHAPE),
    "offset": 1e12 + RNG.normal(size=SHAPE),
    "outliers": RNG.lognormal(0, 30, SHAPE),
    "infinite": np.where(RNG.random(SHAPE) < 0.02, np.inf, RNG.normal(size=SHAPE)),
    "widest": 1.7e308 * RNG.uniform(-1, 1, SHAPE),
}


@pytest.mark.parametrize("block", list(BLOCKS.values())[:-1], ids=list(BLOCKS)[:-1])
@pytest.mark.parametrize(
    "statistic",
    ["median", "iqr", qx.quantile([0, 0.333, 0.9]), qx.trimmed_mean(0.1), qx.trimmed_mean(0.499)],
    ids=["median", "iqr", "quantiles", "trimmed", "nearly all trimmed"],
)
def test_selection_agrees_with_sorting(statistic, block):
    statistic, before = as_statistic(statistic, None), block.copy()
    rounding = 4 * np.spacing(np.median(abs(block)))
    for rows in (block, block[:, 1:]):
        found = statistic.on_resamples([rows])
        np.testing.assert_allclose(found, statistic([rows]), 1e-12, rounding)
    np.testing.assert_array_equal(block, before)


def test_a_sample_with_nan_has_no_median():
    block = BLOCKS["normal"].copy()
    block[7, 100] = np.nan
    found = as_statistic("median", None).on_resamples([block])
    np.testing.assert_allclose(found, np.median(block, axis=1))


@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
def test_orders_sort(block):
    block = block.copy()
    block[3, 5] = np.nan
    order = argsort(block)
    np.testing.assert_array_equal(np.sort(order), np.indices(SHAPE)[1])
    np.testing.assert_array_equal(np.take_along_axis(block, order, 1), np.sort(block))


@pytest.mark.parametrize("n", [3, 23])
@pytest.mark.parametrize("name", ["pearson", "slope", "covariance", "paired_ratio"])
def test_sums_of_pairs(name, n):
    statistic, blocks = as_statistic(name, None), 1e6 + RNG.normal(size=(2, 3, 50, n))
    np.testing.assert_allclose(statistic.on_resamples(blocks), statistic(blocks), 1e-10)
