"""Many outcomes have the very answers that each would have among a few."""

import numpy as np
import pytest

import quincunx as qx
from quincunx.resampling import outcomes, summing

RNG = np.random.default_rng(0)
N, WIDTH = 24, 67
CONTINUOUS = RNG.gamma(3, size=(2, N, WIDTH))
CONTINUOUS[0, 3, 5] = 1e7  # sums without it have cancelled
TIED = RNG.integers(1, 4, size=(2, N, WIDTH)) / 10
DESIGNS = {
    "rows": {},
    "strata": {"strata": np.arange(N) % 2},
    "clusters": {"cluster": np.arange(N) // 2},
}

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.errors.QuincunxWarning")


def both_ways(call, monkeypatch):
    used, values = [], outcomes.ManyOutcomes.values
    monkeypatch.setattr(outcomes.ManyOutcomes, "values", lambda *a: used.append(1) or values(*a))
    together = call()
    assert used
    monkeypatch.setattr(outcomes, "_LEAST_OUTCOMES", np.inf)
    return together, call()


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mean", {"paired": True}),
        ("kurtosis", {}),
        ("pearson", {}),
        ("t", {}),
        (lambda x, y, axis: x.std(axis) / y.mean(axis), {}),
    ],
)
def test_bootstrap(name, options, design, monkeypatch):
    def call():
        given = {"n_resamples": 601, "rng": 1} | options | design
        first = qx.bootstrap(tuple(CONTINUOUS), name, **given)
        return qx.bootstrap(tuple(CONTINUOUS), name, bootstrap_result=first, **given)

    found, expected = both_ways(call, monkeypatch)
    np.testing.assert_array_equal(found.bootstrap_distribution, expected.bootstrap_distribution)


@pytest.mark.parametrize("data", [CONTINUOUS, TIED], ids=["continuous", "tied"])
@pytest.mark.parametrize(
    ("name", "ends", "options"),
    [
        ("t", [8, 24], {}),
        ("t", [3, 9], {"two_sided": "absolute"}),
        ("std", [8, 12], {}),
        ("f", [5, 9, 16], {}),
    ],
)
def test_permutations(data, name, ends, options, monkeypatch):
    groups = np.split(data[0], ends)[:-1]
    found, expected = both_ways(
        lambda: qx.permutation_test(groups, name, n_resamples=601, rng=1, **options), monkeypatch
    )
    for field in ("null_distribution", "pvalue", "adjusted_pvalue"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))


def test_equal_means_tie_whatever_the_spreads():
    x, y = np.array([1, 2, 3.0]), np.array([0, 1, 1, 3, 3, 4.0])
    by_t, by_mean = (
        qx.permutation_test((x, y), name, alternative="less") for name in ("t", "mean")
    )
    assert by_t.pvalue == by_mean.pvalue  # t is at most zero just where the difference is


@pytest.mark.parametrize("name", ["t", "f"])
def test_a_constant_group_does_not_cancel_a_pooled_sum(name, monkeypatch):
    groups = np.array([1, 1, 1.0]), np.array([1, 1, 2, 3, 5, 5, 5, 7.0])
    monkeypatch.setattr(summing.Summing, "from_rows", None)
    assert np.isfinite(qx.permutation_test(groups, name).null_distribution).all()


@pytest.mark.parametrize("data", [CONTINUOUS, TIED], ids=["continuous", "tied"])
@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("mean", 24, {"strata": np.arange(24) % 3}),
        ("rank_sum", 5, {}),
        ("mean", 24, {"paired": True}),
        ("t", 8, {"paired": True}),
        ("pearson", 24, {}),
    ],
)
def test_single_sums_are_those_of_each_outcome_alone(data, name, rows, options):
    x, y = data[0, :rows], data[1, :rows]
    x = x[:, 0] if name == "pearson" else x
    found = qx.permutation_test((x, y), name, n_resamples=601, rng=1, **options)
    for j in (0, 5, WIDTH - 1):
        own = x if x.ndim == 1 else x[:, j], y[:, j]
        alone = qx.permutation_test(own, name, n_resamples=601, rng=1, **options)
        np.testing.assert_allclose(found.null_distribution[:, j], alone.null_distribution, 1e-9)
        assert found.pvalue[j] == alone.pvalue
