"""Functions of matrices, frames and text, and shuffling one column among the rest."""

import itertools
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import quincunx as qx
from quincunx.resampling import whole_rows

R = np.random.default_rng(5)
N = 24
COLUMNS = {
    "x": R.normal(size=N),
    "y": R.normal(size=N).round(1),
    "treated": np.tile([0, 1, 1], N // 3),
    "site": np.repeat(list("abcdef"), [2, 3, 4, 5, 6, 4]),
    "block": np.repeat([0, 1], [9, 15]),
}
FRAME = pd.DataFrame(COLUMNS, index=np.arange(N)[::-1] * 2)
TABLES = {"pandas": FRAME, "polars": pl.DataFrame(COLUMNS), "dict": COLUMNS}
MATRIX = np.column_stack([COLUMNS["x"], COLUMNS["y"]])
FEW = {"n_resamples": 199, "rng": 1}

pytestmark = pytest.mark.filterwarnings("ignore:.*only the most extreme")


def product(x, y):
    return float(np.sort(np.asarray(x) * np.asarray(y))[1:].mean())


def gap(y, treated):
    y, treated = np.asarray(y), np.asarray(treated)
    return y[treated == 1].mean() - y[treated == 0].mean()


def assert_same(first, second):
    np.testing.assert_allclose(*(r.summary().select_dtypes("number") for r in (first, second)))


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize(
    "options",
    [{}, {"strata": "block"}, {"cluster": "site"}, {"by": "block"}, {"scheme": qx.Blocks(3)}],
    ids=str,
)
def test_a_function_of_a_table_is_resampled_as_one_of_its_columns(table, options):
    def of_table(d):
        assert type(d) is type(table)
        return product(d["x"], d["y"])

    columns = qx.bootstrap(table, product, columns=["x", "y"], **options, **FEW)
    assert_same(qx.bootstrap(table, of_table, **options, **FEW), columns)


@pytest.mark.parametrize(
    "container",
    [np.array, np.asfortranarray, sparse.coo_array, pd.DataFrame, pl.DataFrame, np.ma.array],
)
def test_containers_keep_their_kind_and_their_rows_together(container):
    def statistic(matrix, words, x):
        assert sparse.issparse(matrix) or type(matrix) is type(container(MATRIX))
        matrix = matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)
        assert list(words) == [f"is {value}" for value in matrix[:, 0]]
        return product(x, matrix[:, 1])

    data = container(MATRIX), [f"is {value}" for value in MATRIX[:, 0]], MATRIX[:, 0]
    expected = qx.bootstrap(tuple(MATRIX.T), product, paired=True, **FEW)
    assert_same(qx.bootstrap(data, qx.from_rows(statistic), **FEW), expected)


def test_a_table_of_one_column_is_whichever_the_function_takes():
    for statistic in (lambda d: d.x.max(), lambda d: d["x"].max(), lambda x: np.sort(x)[-1]):
        assert qx.bootstrap(FRAME[["x"]], statistic, **FEW).estimate == FRAME.x.max()


def test_a_list_of_anything_is_one_sample():
    records = [{"x": x, "y": y} for x, y in MATRIX]
    found = qx.bootstrap(records, qx.from_rows(lambda rs: max(r["x"] for r in rs)), **FEW)
    assert found.estimate == MATRIX[:, 0].max()


def test_only_an_index_that_says_something_is_kept():
    assert qx.bootstrap(FRAME, lambda d: d.y.loc[d.x.idxmax()] + d.x[0], **FEW).n_undefined == 0
    by_site = qx.bootstrap(FRAME.set_index("site"), lambda d: np.mean(d.index == "a"), **FEW)
    assert by_site.estimate == 2 / N


def test_the_bayesian_bootstrap_gives_weights_beside_the_rows():
    def mean(d, weights):
        return np.average(d.x, weights=weights)

    ours = qx.bootstrap(FRAME, mean, scheme=qx.Bayesian(), **FEW)
    plain = qx.bootstrap(FRAME.x, "mean", scheme=qx.Bayesian(), **FEW)
    np.testing.assert_allclose(ours.bootstrap_distribution, plain.bootstrap_distribution)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("counts", [None, np.arange(N) % 3 + 1])
def test_copies_of_a_cluster_are_not_merged_by_a_function_that_groups_by_it(table, counts):
    def mean_of_means(d):
        sites = np.unique(np.asarray(d["site"]), return_inverse=True)[1]
        return np.mean(np.bincount(sites, np.asarray(d["y"])) / np.bincount(sites))

    rows = FRAME if counts is None else FRAME.iloc[np.repeat(np.arange(N), counts)]
    means = rows.groupby("site").y.mean().to_numpy()
    expected = qx.bootstrap(means, lambda m: sum(m.tolist()) / 6, cluster=np.arange(6), **FEW)
    found = qx.bootstrap(table, mean_of_means, cluster="site", counts=counts, **FEW)
    assert_same(found, expected)
    assert "a label of its own" in repr(found)


def test_a_function_that_reads_the_labels_of_clusters_keeps_them():
    found = qx.bootstrap(FRAME, lambda d: (d.site < "c").mean(), cluster="site", **FEW)
    assert (found.estimate, len(found.description)) == (5 / N, 1)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_function_may_change_what_it_is_given(table):
    def spoiling(d):
        value = gap(d["y"], d["treated"])
        if isinstance(d, pl.DataFrame):
            d[0, "y"] = 99.0
            d.drop_in_place("treated")
        elif isinstance(d, pd.DataFrame):
            d.loc[:, "y"] = 99.0
            del d["treated"]
        else:
            d["y"][:] = d.pop("treated")[:] = 99
        return value

    before = pickle.dumps({name: list(table[name]) for name in COLUMNS})
    for call, options in ((qx.bootstrap, {}), (qx.permutation_test, {"shuffle": "treated"})):
        careful = call(table, lambda d: gap(d["y"], d["treated"]), **options, **FEW)
        assert_same(call(table, spoiling, **options, **FEW), careful)
    assert pickle.dumps({name: list(table[name]) for name in COLUMNS}) == before


def test_later_changes_to_the_data_do_not_reach_a_result():
    matrix, statistic = MATRIX.copy(), qx.from_rows(lambda m: product(*m.T))
    found = qx.bootstrap(matrix, statistic, method="percentile", **FEW)
    matrix[:] = 0
    assert found.interval(method="BCa") == qx.bootstrap(MATRIX, statistic, **FEW).interval(
        method="BCa"
    )


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, dict])
def test_missing_values_are_the_functions_to_skip_unless_a_policy_is_given(kind):
    table = kind(COLUMNS | {"x": np.where(np.arange(N) == 3, np.nan, COLUMNS["x"])})

    def mean_of(name):
        return lambda d: np.asarray(d[name]).mean()

    assert qx.bootstrap(table, mean_of("y"), **FEW).estimate == pytest.approx(FRAME.y.mean())
    omitted = qx.bootstrap(table, mean_of("x"), nan_policy="omit", **FEW)
    assert (omitted.estimate, omitted.n_omitted) == (np.delete(COLUMNS["x"], 3).mean(), 1)
    for name, policy in (("x", None), ("y", "raise")):
        with pytest.raises(ValueError, match=r"column 'x'\) has 1 missing value .* position 3"):
            qx.bootstrap(table, mean_of(name), nan_policy=policy)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_shuffled_column_makes_each_arrangement_once(table):
    rows = {name: np.asarray(table[name])[5:13] for name in COLUMNS}
    found = qx.permutation_test(
        type(table)(rows), lambda d: gap(d["y"], d["treated"]), shuffle="treated", strata="block"
    )
    halves = [set(itertools.permutations(half)) for half in rows["treated"].reshape(2, 4)]
    naive = [gap(rows["y"], np.ravel(labels)) for labels in itertools.product(*halves)]
    np.testing.assert_allclose(np.sort(found.null_distribution), np.sort(naive), atol=1e-15)
    named = qx.permutation_test(
        rows, "mean", columns="y", group="treated", order=[1, 0], strata="block"
    )
    assert found.pvalue == named.pvalue
    assert found.design == "treated shuffled among the rows, within 2 strata"


def test_random_shuffles_give_each_row_each_value_of_its_stratum_alike():
    table = {"dose": np.array([1, 1, 2, 5, 7, 7, 8, 9, 9.0] * 2), "row": np.arange(18)}
    table["block"] = np.array([0, 1] * 9)

    def doses(d):
        assert (d["row"] == np.arange(18)).all()
        return d["dose"]

    null = qx.permutation_test(
        table, doses, shuffle="dose", strata="block", n_resamples=3000, rng=1
    )
    for block in (0, 1):
        values = null.null_distribution[:, block::2]
        assert (np.sort(values) == np.sort(table["dose"][block::2])).all()
        assert abs(values.mean(axis=0) - values.mean()).max() < 4.5 * values.std() / np.sqrt(3000)


def test_clusters_of_any_size_trade_their_values():
    table = FRAME.assign(treated=FRAME.site.isin(["a", "d", "e"]) * 1)
    found = qx.permutation_test(
        table, lambda d: gap(d.y, d.treated), shuffle="treated", cluster="site"
    )
    named = qx.permutation_test(table, "mean", columns="y", group="treated", cluster="site")
    assert (found.n_resamples, found.pvalue) == (20, named.pvalue)


def test_shuffled_columns_move_together_and_keep_their_types():
    table = FRAME.astype({"site": "category", "block": "Int8"})

    def statistic(d):
        assert (d.dtypes == table.dtypes).all()
        assert ((d.site > "c" if d.site.cat.ordered else d.site.cat.codes > 2) == d.block).all()
        return gap(d.y, d.block)

    assert qx.permutation_test(table, statistic, shuffle=["site", "block"], **FEW).pvalue > 0


def test_every_way_of_saying_what_is_shuffled_agrees():
    y, treated = FRAME.y, FRAME.treated
    expected = qx.permutation_test(FRAME, lambda d: gap(d.y, d.treated), shuffle="treated", **FEW)
    aligned = qx.from_rows(lambda d, t: d.y[t == 1].mean() - d.y[t == 0].mean())
    for found in (
        qx.permutation_test(FRAME, gap, columns=["y", "treated"], shuffle="treated", **FEW),
        qx.permutation_test((y, treated), gap, shuffle=1, **FEW),
        qx.permutation_test((FRAME, treated), aligned, **FEW),
        qx.permutation_test((FRAME.set_index("x"), FRAME.set_index("x").treated), aligned, **FEW),
    ):
        np.testing.assert_allclose(found.null_distribution, expected.null_distribution, atol=1e-15)
    named = qx.permutation_test(FRAME, "pearson", columns=["x", "y"], shuffle="x", **FEW)
    assert_same(named, qx.permutation_test(FRAME, "pearson", columns=["x", "y"], **FEW))


def test_ties_survive_a_large_offset_in_whole_rows():
    table = {"y": 1e9 + np.arange(9) / 10, "treated": np.array([0, 1, 0, 0, 1, 0, 1, 0, 1])}
    named = qx.permutation_test(table, "mean", columns="y", group="treated")
    shuffled = qx.permutation_test(table, lambda d: gap(d["y"], d["treated"]), shuffle="treated")
    grouped = qx.permutation_test(
        table, lambda a, b: a["y"].mean() - b["y"].mean(), group="treated"
    )
    assert shuffled.pvalue == grouped.pvalue == named.pvalue


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame, pl.DataFrame])
def test_whole_rows_move_between_samples(container):
    def lead(a, b):
        a, b = (m.toarray() if sparse.issparse(m) else np.asarray(m) for m in (a, b))
        return np.prod(a, axis=1).mean() - np.prod(b, axis=1).mean()

    parts = MATRIX[:4], MATRIX[4:9]
    found = qx.permutation_test(tuple(map(container, parts)), qx.from_rows(lead))
    assert found.pvalue == qx.permutation_test([m.prod(axis=1) for m in parts], "mean").pvalue


def test_text_reaches_a_function_as_text():
    first, second = ["cat", "dog", "cat", "cat", "eel"], pd.Series(["dog", "dog", "ant", "cat"])
    cats = [np.equal(np.array(words, str), "cat") for words in (first, second)]

    def lead(a, b, axis=-1):
        return np.mean(a == "cat", axis) - np.mean(b == "cat", axis)

    for statistic in (lead, lambda a, b: lead(a, b)):
        assert qx.permutation_test((first, second), statistic).pvalue == pytest.approx(
            qx.permutation_test(cats, "mean").pvalue
        )
    found = qx.bootstrap(FRAME, lambda y, s: y[s > "b"].mean(), columns=["y", "site"], **FEW)
    assert found.estimate == pytest.approx(FRAME.y[FRAME.site > "b"].mean())
    omitted = qx.bootstrap([*first, None], lambda s: np.mean(s == "cat"), nan_policy="omit", **FEW)
    assert (omitted.estimate, omitted.n_omitted) == (0.6, 1)


def test_counts_repeat_the_rows_of_a_table():
    table = FRAME.assign(n=np.arange(N) % 4)
    rows = FRAME.iloc[np.repeat(np.arange(N), table.n)]
    for call, options in ((qx.bootstrap, {}), (qx.permutation_test, {"shuffle": "treated"})):
        found = call(
            table, lambda d: gap(d.y, d.treated) + d.shape[1], counts="n", **options, **FEW
        )
        assert_same(found, call(rows, lambda d: gap(d.y, d.treated) + 5, **options, **FEW))


def test_whole_rows_travel_to_other_processes():
    def statistic(d):
        return gap(d["y"], d["treated"])

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for call, options in ((qx.bootstrap, {}), (qx.permutation_test, {"shuffle": "treated"})):
            far = call(COLUMNS, statistic, executor=pool, **options, **FEW)
            assert_same(pickle.loads(pickle.dumps(far)), call(COLUMNS, statistic, **options, **FEW))


ROWS = qx.from_rows(lambda *parts: 0.0)


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        (FRAME, len, {}, "needs shuffle"),
        (FRAME, len, {"shuffle": "treat"}, "did you mean 'treated'"),
        (FRAME, len, {"shuffle": "x", "cluster": "site"}, "vary within a cluster"),
        (FRAME, len, {"shuffle": "block", "strata": "site"}, "nothing can be permuted"),
        (FRAME, len, {"shuffle": "x", "group": "treated"}, "leave out group"),
        (FRAME, len, {"shuffle": list(COLUMNS)}, "some and not all"),
        (FRAME, gap, {"shuffle": "treated", "columns": ["x", "y"]}, "some and not all"),
        (FRAME, "t", {"shuffle": "treated", "columns": "y"}, "name their column with group"),
        (FRAME.assign(block=None), len, {"shuffle": "block"}, "shuffle has 24 missing"),
        ((MATRIX, MATRIX), ROWS, {}, "needs to know what moves"),
        ((MATRIX, MATRIX), ROWS, {"shuffle": 2}, "holds 2 samples"),
        ((MATRIX, MATRIX[:5, 0]), ROWS, {}, "of one kind"),
        ((MATRIX, MATRIX[:5]), ROWS, {"shuffle": 1}, "have 5, 24 rows"),
        ((FRAME, FRAME.y.sort_values()), ROWS, {}, "indexes differ"),
        (MATRIX, ROWS, {"permutation_type": "samples"}, "no sign to flip"),
        ((["a", "b"], [1, 2]), product, {}, "of one kind"),
        ((["1.5", "2", "n/a"], [1, 2]), product, {}, "must hold numbers but holds 'n/a'"),
        (tuple(MATRIX.T), np.std, {}, r"lambda x, y: np.std\(x\) - np.std\(y\)"),
        (tuple(MATRIX.T), lambda x: x[0], {}, r"takes one sample, but data holds 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_call_that_cannot_work_says_what_to_write(data, statistic, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        qx.permutation_test(data, statistic, **options)


@pytest.mark.parametrize("holder", ["pandas", "labelled", "polars", "dict"])
@pytest.mark.parametrize("call", [qx.bootstrap, qx.permutation_test])
def test_rows_taken_together_are_those_taken_apart(holder, call, monkeypatch):
    columns = {"x": np.arange(20.0) ** 2, "word": np.array(list("abcd") * 5)}
    frame = pd.DataFrame(columns)
    table = {
        "pandas": frame,
        "labelled": frame.set_axis([f"row {i}" for i in range(20)]),
        "polars": pl.DataFrame(columns),
        "dict": columns,
    }[holder]

    def seen():
        tables = []

        def spoiling(rows):
            tables.append(f"{rows} {getattr(rows, 'index', '')}")
            value = np.asarray(rows["x"]) @ (np.asarray(rows["word"]) == "a")
            if holder == "dict":
                rows["x"][:] = 0
            elif holder != "polars":
                rows.iloc[:, 0] = 0.0
            return value

        options = {"method": "percentile"} if call is qx.bootstrap else {"shuffle": "word"}
        call(table, qx.from_rows(spoiling), n_resamples=40, rng=1, **options)
        return set(tables)

    together = seen()
    monkeypatch.setattr(whole_rows, "_VALUES_AT_ONCE", 0)
    assert len(together) > 40
    assert together == seen()
