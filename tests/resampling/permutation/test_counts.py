"""Shuffling rows with counts is shuffling the repeated rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from tests.resampling.counted import DRAWS, FALSE_ALARM, TRACED, assert_same_law, both, name_of

TESTS = [
    *[(s, {"columns": "x", "group": "arm"}) for s in ("mean", "t", "var", "median", "rank_sum")],
    ("t", {"columns": ["x", "y"], "group": "arm"}),
    ("f", {"columns": "x", "group": "dose"}),
    ("pearson", {"columns": ["x", "y"], "group": "arm"}),
    ("slope", {"columns": ["x", "y"]}),
    ("spearman", {"columns": ["x", "y"]}),
    *[(s, {"columns": ["x", "y"]}) for s in ("t", "median", "rank_sum", "paired_ratio")],
    ("f", {"columns": ["x", "y", "dose"]}),
    *[(s, {"columns": "x", "group": "arm"}) for s in ("cohen_d", "cliff_delta", "ks", "iqr")],
    *[(s, {"columns": ["x", "y"]}) for s in ("cliff_delta", "kendall")],
    ("kruskal", {"columns": "x", "group": "dose"}),
    *[(s, {"columns": ["arm", "x"]}) for s in ("auc", "average_precision")],
    ("auc", {"columns": ["arm", "x", "y"]}),
    *[(s, {"columns": ["kind", "guess"]}) for s in ("chi2", "kappa")],
    ("mcc", {"columns": ["kind", "guess", "rival"]}),
    *TRACED,
    ("t", {"columns": "change"}),
    ("rank_sum", {"columns": "change", "permutation_type": "samples"}),
]


@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize("strata", [None, "block"])
@pytest.mark.parametrize(("statistic", "data"), TESTS, ids=name_of)
def test_a_permutation_test_is_that_of_the_repeated_rows(statistic, data, strata):
    options = {"n_resamples": DRAWS, "two_sided": "absolute", "strata": strata, **data}
    counted, rows = both(qx.permutation_test, statistic, **options)
    np.testing.assert_allclose(counted.statistic, rows.statistic, 1e-12, 1e-14)
    assert_same_law(counted.null_distribution.T, rows.null_distribution.T)
    # With no formula, the centre is the mean of DRAWS / 10 more; the mirror moves twice as far.
    of_centre = 2 * (2 * stats.norm.pdf(0)) ** 2 * 10 * (statistic == "average_precision")
    error = np.sqrt((0.5 + of_centre) / DRAWS)
    np.testing.assert_allclose(counted.pvalue, rows.pvalue, atol=4.5 * error)


@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize("two_sided", ["doubled", "absolute"])
@pytest.mark.parametrize(
    ("statistic", "data"),
    [
        *[(s, {"columns": "x", "group": "side"}) for s in ("mean", "sum", "median", "rank_sum")],
        ("t", {"columns": ["x", "y"], "group": "side", "strata": "block"}),
        ("chi2", {"columns": ["side", "guess"]}),
        ("accuracy", {"columns": ["third", "dose"]}),
        ("auc", {"columns": ["side", "x"]}),
        ("auc", {"columns": ["arm", "x", "y"]}),
        *[(s, {"columns": ["x", "y"]}) for s in ("t", "median", "rank_sum")],
    ],
    ids=str,
)
def test_clusters_move_with_their_counts(statistic, data, two_sided):
    counted, rows = both(
        qx.permutation_test, statistic, cluster="plot", two_sided=two_sided, **data
    )
    assert (counted.exact, counted.n_resamples) == (True, rows.n_resamples)
    np.testing.assert_allclose(counted.pvalue, rows.pvalue, 1e-12)
    np.testing.assert_allclose(counted.adjusted_pvalue, rows.adjusted_pvalue, 1e-12)


@pytest.mark.parametrize("two_sided", ["doubled", "absolute"])
@pytest.mark.parametrize(
    ("statistic", "data"),
    [
        *[(s, {"columns": "x", "group": "arm"}) for s in ("mean", "t", "median", "rank_sum")],
        ("mean", {"columns": "x", "group": "arm", "strata": "block"}),
        ("t", {"columns": ["x", "y"], "group": "arm"}),
        ("f", {"columns": "x", "group": "dose"}),
        ("pearson", {"columns": ["x", "y"], "strata": "block"}),
        ("ks", {"columns": "x", "group": "arm"}),
        ("chi2", {"columns": ["arm", "x"], "strata": "block"}),
        ("auc", {"columns": ["arm", "x"]}),
        ("average_precision", {"columns": ["arm", "x"]}),
        ("auc", {"columns": ["arm", "x", "y"]}),
        *[(s, {"columns": ["x", "y"]}) for s in ("t", "median", "rank_sum")],
        ("f", {"columns": ["x", "y", "dose"]}),
    ],
    ids=str,
)
def test_listed_tables_give_the_p_value_of_all_arrangements(
    statistic, data, two_sided, monkeypatch
):
    table = pd.DataFrame(
        {
            "x": [0.1, 0.3, 0.2, 0.3, 0.7, 0.1],
            "y": [0.3, 0.3, 0.1, 0.6, 0.2, 0.4],
            "arm": list("aabbba"),
            "dose": [1, 1, 2, 2, 3, 3],
            "block": [0, 0, 0, 1, 1, 1],
            "n": [1] * 6 if "dose" in data["columns"] else [3, 1, 2, 1, 2, 2],
        }
    )
    options = {"n_resamples": np.inf, "two_sided": two_sided, **data}
    rows = qx.permutation_test(table.loc[table.index.repeat(table.n)], statistic, **options)
    monkeypatch.setattr("quincunx.resampling.permutation.counted.testing.is_small", lambda _: False)
    counted = qx.permutation_test(table, statistic, counts="n", **options)
    assert counted.null_distribution is None
    assert (counted.exact, counted.n_resamples) == (True, rows.n_resamples)
    np.testing.assert_allclose(counted.pvalue, rows.pvalue, 1e-10)
    np.testing.assert_allclose(counted.adjusted_pvalue, rows.adjusted_pvalue, 1e-10)


@pytest.mark.parametrize(
    "table",
    [
        [[12, 30], [25, 19]],
        [[8, 2 * 10**8], [21, 10**8]],
        [[10**8, 10**8], [10**8 + 30_000, 10**8]],
    ],
)
def test_the_exact_test_of_two_proportions_is_fishers(table):
    table = np.array(table)
    (a, b), (c, _) = table
    ours = qx.permutation_test(
        ([1, 0], [1, 0]), "mean", counts=tuple(table), alternative="less", n_resamples=np.inf
    )
    assert ours.pvalue == pytest.approx(stats.hypergeom.cdf(a, table.sum(), a + c, a + b), rel=1e-6)
    assert "exact" in repr(ours)


def test_a_contingency_table_costs_the_same_as_counts_or_as_rows():
    table = np.array([[3000, 2000], [2900, 2150]])
    cells = np.repeat(["f", "m"], 2), np.tile(["no", "yes"], 2)
    rows = tuple(np.repeat(labels, table.ravel()) for labels in cells)
    found = qx.permutation_test(cells, "chi2", counts=table.ravel(), n_resamples=np.inf)
    assert found.pvalue == qx.permutation_test(rows, "chi2", n_resamples=np.inf).pvalue
    law, first = stats.hypergeom(table.sum(), 5900, 5000), np.arange(5001)
    is_as_far = abs(first - law.mean()) >= 3000 - law.mean()
    assert found.pvalue == pytest.approx(law.pmf(first)[is_as_far].sum(), rel=1e-9)
    vast = qx.permutation_test(cells, "chi2", counts=table.ravel() * 10**5, rng=1)
    assert vast.statistic == pytest.approx(1e5 * stats.chi2_contingency(table, False).statistic)
    assert stats.kstest(vast.null_distribution, stats.chi2(1).cdf).pvalue > FALSE_ALARM


def test_a_class_that_never_occurs_is_no_class():
    truth, guess = ["ill", "ill", "well", "well", "dead"], ["ill", "well", "ill", "well", "ill"]
    counts = [30, 10, 5, 55, 0]
    rows = np.repeat(truth, counts), np.repeat(guess, counts)
    found = qx.bootstrap((truth, guess), "f1", counts=counts, rng=1)
    pd.testing.assert_frame_equal(found.summary(), qx.bootstrap(rows, "f1", rng=1).summary())


def test_the_exact_test_of_paired_proportions_is_mcnemars():
    ours = qx.permutation_test(
        ([0, 0, 1, 1], [0, 1, 0, 1]),
        "mean",
        paired=True,
        counts=[3 * 10**8, 5000, 5200, 10**8],
        n_resamples=np.inf,
    )
    assert ours.pvalue == pytest.approx(stats.binomtest(5000, 10200).pvalue, rel=1e-9)


def test_rare_events_among_many_rows_tie_with_their_mirror_image():
    counts = ([5, 10**8 - 5], [12, 10**8 - 12])
    options = {"counts": counts, "n_resamples": np.inf, "two_sided": "absolute"}
    for statistic in ("mean", "t", "f", "rank_sum"):
        found = qx.permutation_test(([2.3, 2.1], [2.3, 2.1]), statistic, **options)
        assert found.pvalue == pytest.approx(stats.binomtest(5, 17).pvalue, rel=1e-5)


def test_the_interval_for_a_shift_allows_for_counts(never_repeated):
    counted, rows = both(qx.permutation_test, "mean", columns="x", group="arm", n_resamples=DRAWS)
    np.testing.assert_allclose(counted.interval(0.9), rows.interval(0.9), atol=0.06)


@pytest.mark.parametrize("statistic", ["chi2", "kappa"])
def test_a_small_table_that_is_listed_has_the_null_of_its_enumeration(statistic):
    data = [0, 0, 0, 1, 1, 1, 1, 2, 2, 2], [0, 0, 1, 0, 1, 1, 1, 2, 2, 1]
    listed, visited = (
        qx.permutation_test(data, statistic, n_resamples=count) for count in (np.inf, 5000)
    )
    assert (listed.pvalue, listed.n_resamples) == (visited.pvalue, 4200)
    nulls = (np.sort(test.null_distribution) for test in (listed, visited))
    np.testing.assert_allclose(*nulls, atol=1e-12)


@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize(
    ("statistic", "data"),
    [
        ("f", {"columns": ["x", "y", "dose", "change", "third"]}),
        ("f", {"columns": ["x", "y", "dose"], "cluster": "plot"}),
    ],
    ids=str,
)
def test_a_design_that_no_table_describes_moves_the_repeated_rows(statistic, data):
    counted, rows = both(qx.permutation_test, statistic, n_resamples=DRAWS, **data)
    np.testing.assert_allclose(counted.statistic, rows.statistic)
    assert_same_law(counted.null_distribution, rows.null_distribution)
