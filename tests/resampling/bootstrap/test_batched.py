"""A batch of groups gives the bits of a loop over them."""

import numpy as np
import pytest

import quincunx as qx
from tests.resampling.bootstrap.grouped import DATA, answer, same_as_loop, table, variation

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")


def spread_of_two(x, y):
    return (np.median(x) - np.median(y)) / np.sqrt(x.var() + y.var())


ONE = {
    "mean": "mean",
    "sum": "sum",
    "kurtosis": "kurtosis",
    "median": "median",
    "quantiles": qx.quantile([0.9, 0.1, 0.12]),
    "trimmed": qx.trimmed_mean(0.2),
    "from_means": qx.from_means(lambda x: (x, np.log(x)), lambda a, b: np.log(a) - b),
    "traced": variation,
    "traced quantiles": lambda x: np.quantile(x, 0.8) - np.median(x),
    "traced mean": lambda x: np.mean(x > 1),
    "traced subset": lambda x: np.median(x[x > 0.5]),
}
DESIGNS = {
    "plain": {},
    "strata": {"strata": "stratum"},
    "clusters": {"cluster": "cluster"},
    "both": {"strata": "stratum", "cluster": "cluster"},
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", ONE)
def test_one_sample(monkeypatch, name, design):
    same_as_loop(monkeypatch, ONE[name], columns="x", **DESIGNS[design])


@pytest.mark.parametrize("design", [{}, {"strata": "stratum"}, {"cluster": "apart"}], ids=str)
@pytest.mark.parametrize(
    "statistic", ["mean", "t", "iqr", ONE["quantiles"], ONE["trimmed"], spread_of_two]
)
def test_two_samples(monkeypatch, statistic, design):
    data = table([30, 40, 25, 40, 30, 22, 2, 6, 50, 31, 29, 33])
    same_as_loop(monkeypatch, statistic, data, columns="x", group="arm", **design)


@pytest.mark.parametrize("design", ["plain", "both"])
@pytest.mark.parametrize(
    "statistic", ["pearson", "paired_ratio", "std", "median", lambda x, y: x.sum() / y.std()]
)
def test_pairs(monkeypatch, statistic, design):
    same_as_loop(monkeypatch, statistic, columns=["x", "y"], **DESIGNS[design])


@pytest.mark.parametrize("statistic", ["mean", "var", "median", ONE["quantiles"]])
@pytest.mark.parametrize("columns", ["gaps", ["x", "y"], ["gaps", "y", "holes"]], ids=str)
def test_missing_values_and_many_outcomes(monkeypatch, statistic, columns):
    options = {"columns": columns, "group": "arm", "nan_policy": "omit"}
    same_as_loop(
        monkeypatch, statistic, DATA[DATA.site.isin([0, 1, 2, 3, 8, 9, 13, 16])], **options
    )


@pytest.mark.parametrize("design", ["plain", "both"])
@pytest.mark.parametrize(
    ("statistic", "columns"),
    [
        *((name, "x y") for name in ("spearman", "kendall")),
        *((name, "truth x") for name in ("auc", "average_precision")),
        ("auc", "truth x y"),
        ("precision", "truth guess"),
        ("accuracy", "truth guess arm"),
        *((name, "grade mark") for name in ("f1", "mcc", "chi2")),
    ],
)
def test_reweighted_pairs(monkeypatch, statistic, columns, design):
    same_as_loop(monkeypatch, statistic, columns=columns.split(), **DESIGNS[design])


@pytest.mark.parametrize(
    "options",
    [{"columns": "x", "cluster": "apart"}, {"columns": ["x", "y"]}],
    ids=["clusters", "outcomes"],
)
@pytest.mark.parametrize("statistic", ["rank_sum", "cliff_delta", "ks", "kruskal"])
def test_reweighted_groups(monkeypatch, statistic, options):
    data = table([30, 40, 25, 40, 30, 22, 2, 6, 50, 300, 29, 33])
    same_as_loop(monkeypatch, statistic, data, group="arm", **options)


@pytest.mark.parametrize(("statistic", "design"), [("mean", "plain"), ("sum", "both")])
def test_sampling_weights(monkeypatch, statistic, design):
    data = DATA.assign(w=DATA.grade * (DATA.site != 12), x=DATA.x.mask(DATA.site == 9, 1.0))
    same_as_loop(monkeypatch, statistic, data, columns="x", weights="w", **DESIGNS[design])


def test_a_function_that_skips_nan(monkeypatch):
    same_as_loop(monkeypatch, lambda x: np.nanmean(x) / np.nanstd(x), columns="gaps")


def test_a_ratio_of_counts(monkeypatch):
    same_as_loop(monkeypatch, lambda a, b: (a * b).sum() / b.sum(), columns=["x", "guess"])


@pytest.mark.parametrize(
    "options",
    [
        {"method": "BCa", "alternative": "less"},
        {"method": "basic", "confidence_level": 0.8},
        {"method": "normal"},
        {"scheme": qx.Bayesian(), "strata": "stratum"},
        {"group": "arm", "contrast": "ratio"},
    ],
    ids=lambda options: str(next(iter(options.values()))),
)
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_options(monkeypatch, statistic, options):
    same_as_loop(monkeypatch, statistic, columns="x", **options)


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("mean", {"columns": "x", "strata": "stratum", "cluster": "cluster"}),
        ("std", {"columns": ["x", "y"], "group": "arm"}),
        ("pearson", {"columns": ["x", "y"]}),
        (ONE["from_means"], {"columns": "x"}),
        (lambda x: x.std() / x.mean(), {"columns": "y", "strata": "stratum"}),
        ("median", {"columns": "x", "cluster": "cluster"}),
        (spread_of_two, {"columns": "y", "group": "arm"}),
        ("auc", {"columns": ["truth", "x"]}),
        ("mean", {"columns": "x", "scheme": qx.Blocks()}),
    ],
)
def test_studentized(monkeypatch, statistic, options):
    same_as_loop(monkeypatch, statistic, method="studentized", **options)


def test_studentizing_leaves_the_replicates_as_they_are():
    ours, plain = (
        answer(DATA, "std", columns="y", method=m)[0][9] for m in ("studentized", "basic")
    )
    np.testing.assert_array_equal(ours.bootstrap_distribution, plain.bootstrap_distribution)
    assert ours.confidence_interval == plain.interval(method="studentized")


SERIES = table([60, 30, 25, 40, 90, 42, 1, 2, 3, 70, 40, 33, 400, 30, 60, 60]).sort_index()
SERIES["y"] = SERIES.y.rolling(4, min_periods=1).mean().mask(SERIES.index == 5, 1e12)


@pytest.mark.parametrize("scheme", [qx.Blocks(), qx.Stationary(), qx.Blocks(3)], ids=repr)
@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("mean", {"columns": "y", "group": "arm", "strata": "truth"}),
        ("var", {"columns": ["x", "y"], "group": "arm"}),
        (variation, {"columns": "y"}),
        ("median", {"columns": "y"}),
        ("pearson", {"columns": ["x", "y"]}),
    ],
)
def test_blocks(monkeypatch, statistic, options, scheme):
    same_as_loop(monkeypatch, statistic, SERIES, scheme=scheme, **options)


COUNTED = DATA.assign(
    n=(1 + DATA.grade) * np.array([1, 500, 70, 10**6])[DATA.site % 4] * (DATA.x > 0)
)


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("mean", {"columns": "truth", "group": "arm"}),
        ("mean", {"columns": "x", "weights": "mark", "strata": "stratum"}),
        ("std", {"columns": "gaps", "nan_policy": "omit", "method": "studentized"}),
        ("var", {"columns": ["x", "y"], "cluster": "cluster"}),
        ("var", {"columns": "x", "scheme": qx.Bayesian()}),
        ("median", {"columns": "x"}),
        ("median", {"columns": "x", "cluster": "cluster"}),
        (ONE["quantiles"], {"columns": "x", "group": "arm"}),
        (ONE["trimmed"], {"columns": "x", "strata": "stratum"}),
        (variation, {"columns": "x"}),
        (spread_of_two, {"columns": "y", "group": "arm"}),
        ("spearman", {"columns": ["grade", "mark"]}),
        ("kendall", {"columns": ["grade", "y"], "scheme": qx.Bayesian()}),
        ("auc", {"columns": ["truth", "grade", "x"], "strata": "stratum"}),
        ("kruskal", {"columns": "grade", "group": "arm"}),
        ("chi2", {"columns": ["grade", "mark"]}),
        ("recall", {"columns": ["truth", "guess"], "cluster": "cluster"}),
    ],
)
def test_counts(monkeypatch, statistic, options):
    same_as_loop(monkeypatch, statistic, COUNTED, counts="n", **options)


def test_counts_in_blocks_and_in_nested_resamples(monkeypatch):
    options = {"columns": "x", "counts": "mark"}
    with monkeypatch.context() as patch:
        same_as_loop(patch, "mean", SERIES, scheme=qx.Blocks(), **options)
    data = table([4, 5, 3, 6, 4]).assign(mark=1000)
    same_as_loop(monkeypatch, "median", data, method="studentized", **options)


LONG = table([300, 30, 1030, 40, 1100, 22, 2, 6, 1024, 257, 33])


@pytest.mark.parametrize(
    ("data", "design"),
    [
        (LONG, {}),
        (LONG, {"scheme": qx.Bayesian()}),
        (DATA, {"scheme": qx.Bayesian(), "cluster": "cluster"}),
    ],
    ids=["long", "long Bayesian", "Bayesian clusters"],
)
@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        *((name, {"columns": ["grade", "x"]}) for name in ("spearman", "kendall")),
        ("average_precision", {"columns": ["truth", "grade"]}),
        *((name, {"columns": "grade", "group": "arm"}) for name in ("ks", "kruskal", "rank_sum")),
        *((name, {"columns": ["grade", "mark"]}) for name in ("f1", "chi2")),
    ],
)
def test_reweighted_rows_that_are_many_or_have_real_weights(
    monkeypatch, statistic, options, data, design
):
    same_as_loop(monkeypatch, statistic, data, **options, **design)


@pytest.mark.parametrize("statistic", ["accuracy", "f1", "kappa", "mcc", "chi2"])
def test_many_classes(monkeypatch, statistic):
    data = DATA.assign(grade=DATA.grade + 3 * DATA.site, mark=DATA.mark + 3 * DATA.site)
    same_as_loop(monkeypatch, statistic, data, columns=["grade", "mark"])


def guarded(x):
    if len(x) < 3:
        return np.nan
    return x.std() / np.sqrt(x.size) if len(x) < 28 else np.median(x)


@pytest.mark.parametrize("design", [{}, {"counts": "n"}], ids=str)
def test_a_function_that_branches_on_its_rows(monkeypatch, design):
    data = DATA.assign(n=DATA.mark + 90 * DATA.site.isin([4, 9]))
    same_as_loop(monkeypatch, guarded, data, columns="y", **design)


def test_a_guard_on_the_rows_of_clusters(monkeypatch):
    same_as_loop(
        monkeypatch, lambda x: x.mean() if len(x) > 1 else 0, columns="y", cluster="cluster"
    )


def test_branches_that_give_different_quantities():
    def shapes(x):
        return {"mean": x.mean()} if len(x) < 35 else {"mean": x.mean(), "sd": x.std()}

    found = answer(table([20, 20, 20, 50, 50]), shapes, columns="y")[0].summary()
    assert found.index.get_level_values(0).tolist() == [0, 1, 2, 3, 3, 4, 4]


@pytest.mark.parametrize(("statistic", "columns"), [("mean", "truth"), ("kendall", "truth mark")])
def test_heavily_tied_groups(monkeypatch, statistic, columns):
    data = table([2000, 2000, 30, 1700, 1900, 2500, 2000, 1600, 9000])
    same_as_loop(monkeypatch, statistic, data, columns=columns.split())


def test_large_and_heavily_tied_groups_among_small_ones(monkeypatch):
    data = table([20, 2000, 30, 17_000, 9, 12, 2000, 20, 17_000, 15, 20, 11])
    same_as_loop(monkeypatch, "std", data, columns="x")
