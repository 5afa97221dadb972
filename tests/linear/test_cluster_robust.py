import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from quincunx.linear import cluster_robust
from quincunx.linear.cluster_robust import ClusterRobust
from quincunx.linear.least_squares import solve
from quincunx.resampling.bootstrap.units import Units
from tests.linear import naive


def robust(design, y, cluster=None, exact=True):
    fit = solve(np.ascontiguousarray(design.T, float), y, range(design.shape[1]))
    return ClusterRobust(fit, Units.of_rows(y.size, cluster=cluster).placements[0]).errors(
        fit.inverse, exact=exact
    )


def shuffled(sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))


@pytest.mark.parametrize("sizes", [[1] * 30, [2, 3] * 8, [30, 9, 12], [1, 2, 4, 5, 40, 4, 1, 17]])
def test_matches_the_textbook_formulas(sizes):
    cluster = shuffled(sizes)
    y, _, design = naive.sample(cluster.size, 4)
    design[:, 1] = np.exp(2 * design[:, 1])
    assert_allclose(robust(design, y, cluster), naive.cr2(design, y, cluster), rtol=1e-8)


def test_single_rows_give_hc2():
    y, X, design = naive.sample(40, 3)
    found = robust(design, y)
    assert_allclose(found.standard_error, qx.linear_model(y, X, covariance="HC2").standard_error)
    assert_allclose(found, naive.cr2(design, y, np.arange(40)))


def test_the_mean_of_equal_clusters_is_a_t_test_of_their_means():
    y = naive.sample(35, 2)[0]
    expected = y.reshape(7, 5).mean(axis=1).std(ddof=1) / np.sqrt(7)
    assert_allclose(robust(np.ones((35, 1)), y, np.arange(35) // 5), [[expected], [6]])


@pytest.mark.parametrize("sizes", [[3, 4, 2] * 4, [30, 9, 12, 3]])
def test_fixed_effects_have_no_errors_and_spare_the_slopes(sizes):
    cluster = shuffled(sizes)
    y, X, _ = naive.sample(cluster.size, 3)
    design = np.column_stack([X, np.eye(len(sizes))[cluster]])
    found = np.array(robust(design, y, cluster))
    assert_allclose(found[:, :2], np.array(naive.cr2(design, y, cluster))[:, :2], rtol=1e-8)
    assert np.isnan(found[:, 2:]).all()


@pytest.mark.parametrize("size", [1, 3])
def test_bounded_degrees_of_freedom_err_a_little_on_the_safe_side(size):
    y, _, design = naive.sample(150 * size, 16)
    cluster = np.arange(y.size) // size
    design[:, 1], design[:, 2] = np.exp(2 * design[:, 1]), cluster < 3
    (errors, df), (expected, exact) = (
        robust(design, y, cluster, False),
        naive.cr2(design, y, cluster),
    )
    assert_allclose(robust(design, y, cluster).df, exact)
    assert_allclose(errors, expected)
    excess = 1 / df - 1 / exact
    assert excess.min() > 0
    assert excess.max() < cluster_robust._DF_TOLERANCE


def test_units_change_nothing():
    y, _, design = naive.sample(60, 3)
    errors, df = robust(design, y, np.arange(60) % 7)
    scaled = robust(design * 1e-100, y * 1e100, np.arange(60) % 7)
    assert_allclose(scaled, [errors * 1e200, df])


@pytest.mark.parametrize("size", [1, 2, 5, 20_000])
def test_memory_grows_with_the_design_and_not_its_square(size):
    y, _, design = naive.sample(60_000, 4)
    cluster = np.arange(y.size) // size
    robust(design[:50], y[:50], np.arange(50) % 9)
    tracemalloc.start()
    robust(design, y, cluster)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * design.nbytes
