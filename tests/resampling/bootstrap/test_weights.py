"""Sampling weights: rows are drawn with equal chances, and carry their weights with them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import quincunx as qx
from tests.laws import assert_same_law

R = np.random.default_rng(4)
N = 40
TABLE = pd.DataFrame(
    {
        "x": R.gamma(3, size=N),
        "y": R.gamma(5, size=N),
        "w": R.lognormal(size=N),
        "arm": np.arange(N) % 2,
        "block": np.arange(N) // 20,
        "plot": np.arange(N) // 4,
        "n": np.arange(N) % 3 + 1,
    }
)
SQUARES = qx.from_means(lambda x: (x, x * x), lambda a, b: b - a * a)


def variance(x, y, w):
    return np.average((x - np.average(x, weights=w)) ** 2, weights=w)


@pytest.mark.parametrize(
    "design",
    [{}, {"strata": "block"}, {"cluster": "plot"}, {"counts": "n"}, {"scheme": qx.Blocks(3)}],
    ids=str,
)
@pytest.mark.parametrize(
    ("statistic", "columns", "naive"),
    [
        ("mean", "x", lambda x, y, w: w @ x / w.sum()),
        (np.mean, "x", lambda x, y, w: w @ x / w.sum()),
        ("sum", "x", lambda x, y, w: w @ x),
        ("mean", ["x", "y"], lambda x, y, w: w @ (x - y) / w.sum()),
        ("paired_ratio", ["x", "y"], lambda x, y, w: w @ x / (w @ y)),
        (SQUARES, "x", variance),
    ],
    ids=["mean", "np.mean", "sum", "paired", "ratio", "from_means"],
)
def test_replicates_have_the_law_of_the_naive_function(statistic, columns, naive, design):
    options = {"n_resamples": 1500, "method": "percentile", **design}
    ours = qx.bootstrap(TABLE, statistic, columns=columns, weights="w", rng=1, **options)
    theirs = qx.bootstrap(TABLE, lambda *a: float(naive(*a)), columns=[*"xyw"], rng=2, **options)
    assert ours.estimate == pytest.approx(theirs.estimate, rel=1e-12)
    assert_same_law(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    assert "under sampling weights" in repr(ours)


def test_the_error_of_a_stratified_total_is_the_textbooks():
    found = qx.bootstrap(TABLE, "sum", columns="x", weights="w", strata="block", cluster="plot")
    totals = (TABLE.x * TABLE.w).to_numpy().reshape(2, 5, 4).sum(axis=2)
    textbook = np.sqrt(5 * totals.var(axis=1, ddof=1).sum())
    assert found.standard_error == pytest.approx(textbook, rel=0.04)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_equal_weights_change_no_mean(scale):
    ours = qx.bootstrap(TABLE.x, "mean", weights=np.full(N, scale), rng=1)
    pd.testing.assert_frame_equal(ours.summary(), qx.bootstrap(TABLE.x, "mean", rng=1).summary())


def test_groups_and_containers_agree():
    first, second = (TABLE[TABLE.arm == arm] for arm in (0, 1))
    expected = qx.bootstrap((first.x, second.x), "mean", weights=(first.w, second.w), rng=1)
    means = [np.average(part.x, weights=part.w) for part in (first, second)]
    assert expected.estimate == pytest.approx(means[0] - means[1])
    for table in (TABLE.convert_dtypes(), pl.DataFrame(TABLE.to_dict("list"))):
        found = qx.bootstrap(table, "mean", columns="x", group="arm", weights="w", rng=1)
        assert found.confidence_interval == expected.confidence_interval


def test_a_proportion_with_no_successes_has_wilsons_interval_for_its_effective_size():
    weights = np.repeat([0, 1, 3], [4, 10, 10])  # 40^2 / 100 = 16 effective rows
    x, high = weights == 0, stats.binomtest(0, 16).proportion_ci(method="wilson").high
    for statistic, whole in (("mean", 1), ("sum", 40)):
        found = qx.bootstrap(x, statistic, weights=weights, rng=1)
        np.testing.assert_allclose(found.confidence_interval, (0, whole * high))
    gap = qx.bootstrap((x, x), "mean", weights=(weights, weights), rng=1)
    np.testing.assert_allclose(gap.confidence_interval, (-high, high))


def tilted(rng, n, tilt=0.4):
    """Rows that are sampled more often the larger they are, from a population with mean 3."""
    z = rng.normal(tilt, 1, n)
    return 3 + z + rng.normal(size=n), np.exp(tilt * tilt / 2 - tilt * z)


def total(rng):
    x, weights = tilted(rng, 60)
    return x, "sum", {"weights": weights / 60}


def ratio(rng):
    x, weights = tilted(rng, 60)
    return (x, rng.gamma(9, 1 / 9, 60)), "paired_ratio", {"weights": weights}


def survey(rng):
    x, weights = tilted(rng, 60)
    design = {"cluster": np.arange(60) // 5, "strata": np.arange(60) // 20}
    return x + np.repeat(rng.normal(size=12), 5), "mean", {"weights": weights, **design}


def unbalanced(rng):
    (x, v), (y, w) = tilted(rng, 12), tilted(rng, 80, -0.4)
    return (x + 3, y), "mean", {"weights": (v, w)}


def rare(rng):
    return rng.random(40) < 0.05, "mean", {"weights": rng.lognormal(0, 0.7, 40)}


@pytest.mark.filterwarnings("ignore:.*only the most extreme")
@pytest.mark.parametrize(
    ("study", "truth"), [(total, 3), (ratio, 3), (survey, 3), (unbalanced, 3), (rare, 0.05)]
)
def test_intervals_cover(study, truth):
    rng, count, covered = np.random.default_rng(1), 500, 0
    for _ in range(count):
        data, statistic, options = study(rng)
        found = qx.bootstrap(data, statistic, n_resamples=511, rng=rng, **options)
        covered += truth in found.confidence_interval
    assert covered / count > 0.95 - 3.5 * np.sqrt(0.95 * 0.05 / count)


@pytest.mark.parametrize(
    ("statistic", "options", "message"),
    [
        ("median", {"weights": "w"}, "is not settled"),
        (lambda x: x.mean(), {"weights": "w"}, "one more paired sample"),
        ("mean", {"weights": "signed"}, r"column 'signed'\) holds -1\.0 at position 0"),
        ("mean", {"weights": np.zeros(N)}, "0 in every row"),
        ("mean", {"weights": np.ones(N - 1)}, "39"),
        ("mean", {"counts": "signed"}, r"column 'signed'\) holds -1\.0 at position 0"),
        ("mean", {"counts": "w"}, r"column 'w'\) holds .* whole numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_amounts_are_refused(statistic, options, message):
    with pytest.raises(ValueError, match=message):
        qx.bootstrap(TABLE.assign(signed=TABLE.arm - 1), statistic, columns="x", **options)
