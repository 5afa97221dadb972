"""``stop_after``, against a loop over the replicates of the same test run to its end."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import quincunx as qx
from tests.laws import Z

RNG = np.random.default_rng(5)
SHIFTS = np.array([0, 0, 0, 0, 0, 0, 0.5, -0.8, 1, 1.2, -1.5, 4])
X, Y = RNG.normal(size=(14, 12)) + SHIFTS, RNG.normal(size=(17, 12))
STRATA = np.arange(14) % 3, np.arange(17) // 6
CLUSTERS = np.arange(14), 14 + np.arange(17) // 2


def besag_clifford(observed, null, h, alternative="two-sided"):
    """The p-value, and the replicates used."""
    less = greater = defined = used = 0
    for value in null:
        used, defined = used + 1, defined + (not np.isnan(value))
        less += value <= observed + 1e-11
        greater += value >= observed - 1e-11
        extreme = {"less": less, "greater": greater, "two-sided": min(less, greater)}[alternative]
        if extreme == h:
            share = h / defined
            break
    else:
        share = (extreme + 1) / (defined + 1)
    return min(1, share * (1 + (alternative == "two-sided"))), used


def assert_stops_as_the_loop(test, h=7, fold=np.asarray, **options):
    options = {"n_resamples": 2500, **options}
    whole, stopped = test(**options), test(**options, stop_after=h)
    size = np.size(whole.statistic)
    shape = (options["n_resamples"], *np.shape(whole.statistic))
    nulls = np.broadcast_to(whole.null_distribution, shape).reshape(-1, size).T
    alternative = whole.alternative if fold is np.asarray else "greater"
    pvalues, used = np.transpose(
        [
            besag_clifford(fold(observed), fold(null).tolist(), h, alternative)
            for observed, null in zip(np.ravel(whole.statistic), nulls)
        ]
    )
    np.testing.assert_array_equal(np.ravel(stopped.n_resamples), used)
    np.testing.assert_allclose(np.ravel(stopped.pvalue), pvalues, 1e-12)
    expected = np.where(np.arange(nulls.shape[1]) < used[:, None], nulls, np.nan)
    kept = stopped.null_distribution.reshape(-1, size).T
    np.testing.assert_allclose(kept, expected[:, : int(used.max())], 1e-9, 1e-9)
    assert used.min() < options["n_resamples"]
    return stopped


def permuting(data, statistic):
    return lambda **options: qx.permutation_test(data, statistic, rng=1, **options)


def as_written(x, y, axis):
    return np.cbrt(np.sort(x, axis).take(3, axis)) - np.asarray(y).mean(axis)


def moderated(x, y, axis):
    spreads = np.asarray(x).std(axis) + np.asarray(y).std(axis)
    return (x.mean(axis) - y.mean(axis)) / (spreads + spreads.mean(axis=-1, keepdims=True))


def weighted_by_outcome(x, y, axis):
    return (np.asarray(x).mean(axis) - y.mean(axis)) * np.arange(1, 13)


@pytest.mark.parametrize("alternative", ["less", "greater", "two-sided"])
@pytest.mark.parametrize("h", [1, 7, 64, 100])
def test_each_tail_stops_at_its_very_arrangement(alternative, h):
    test = permuting((X.round(), Y.round()), "mean")
    assert_stops_as_the_loop(test, h, alternative=alternative)


def test_the_absolute_rule():
    assert_stops_as_the_loop(permuting((X, Y), "t"), fold=np.abs, two_sided="absolute")


CASES = {
    "t": ((X, Y), "t", {}),
    "t of decimals in strata": ((X.round(1), Y.round(1)), "t", {"strata": STRATA}),
    "clusters": ((X, Y), "mean", {"cluster": CLUSTERS}),
    "median": ((X.round(1), Y.round(1)), "median", {}),
    "quantiles": ((X, Y), qx.quantile([0.25, 0.5]), {}),
    "ranks": ((X.round(), Y.round()), "rank_sum", {}),
    "ks": ((X, Y), "ks", {}),
    "f": ((X, Y[:8], Y[8:]), "f", {}),
    "pairs": ((X, Y[:14]), "t", {"paired": True}),
    "pearson": ((X * SHIFTS + Y[:14], np.tile(X[:, :1], 12)), "pearson", {}),
    "kendall": ((X * SHIFTS + Y[:14], X), "kendall", {}),
    "counts": ((X, Y), "mean", {"counts": (np.full(14, 900), np.full(17, 800))}),
    "two axes": ((X.reshape(14, 3, 4), Y.reshape(17, 3, 4)), "mean", {}),
    "traced": ((X, Y), lambda x, y, axis: x.mean(axis) / y.std(axis), {}),
    "as written": ((X, Y), as_written, {}),
    "one at a time": ((X[:, 5:], Y[:, 5:]), lambda x, y: sorted(x)[5] - sorted(y)[5], {}),
    "outcomes that borrow": ((X, Y), moderated, {}),
    "a function of the whole table": ((X, Y), weighted_by_outcome, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_statistic_and_design(case):
    data, statistic, options = CASES[case]
    if case == "counts":
        data = [sample - sample.mean(axis=0) + np.sign(sample[0]) * SHIFTS / 50 for sample in data]
    assert_stops_as_the_loop(permuting(tuple(data), statistic), **options)


def test_undefined_arrangements_are_no_part_of_the_share():
    def sometimes(x, y):
        return np.nan if x[0] < x[1] - 1 else sorted(x)[5] - y.mean()

    x = np.sort(X[:, 6])[::-1]
    with pytest.warns(qx.DegenerateDataWarning, match="undefined on"):
        assert assert_stops_as_the_loop(permuting((x, Y[:, 6]), sometimes)).n_undefined > 0


def test_other_tests_stop_too():
    points, other = pdist(X[:, :3]), pdist(Y[:14, :3])
    model = qx.linear_model("y ~ x + z", pd.DataFrame(Y[:, :3], columns=["x", "y", "z"]))
    for test in (
        lambda **o: qx.permanova(points, np.arange(14) % 3, rng=1, **o),
        lambda **o: qx.mantel(points, other, rng=1, **o),
        lambda **o: model.permutation_test("x", rng=1, **o),
        lambda **o: qx.monte_carlo_test(X, qx.Normal(0, 1), "mean", rng=1, **o),
        lambda **o: qx.monte_carlo_test(X, qx.Normal(0, 1), qx.quantile([0.3, 0.5]), rng=1, **o),
        lambda **o: qx.monte_carlo_test(X, np.random.default_rng(1).normal, np.mean, **o),
    ):
        assert_stops_as_the_loop(test)


@pytest.mark.parametrize("two_sided", ["doubled", "absolute"])
@pytest.mark.parametrize("statistic", ["mean", "t", "median"])
def test_an_outcome_does_not_depend_on_the_others(statistic, two_sided):
    options = {"strata": STRATA, "two_sided": two_sided, "stop_after": 5, "n_resamples": 20_000}
    together = permuting((X, Y), statistic)(**options)
    for j in (0, 7, 9, 10):
        alone = permuting((X[:, j], Y[:, j]), statistic)(**options)
        assert (alone.pvalue, alone.n_resamples) == (together.pvalue[j], together.n_resamples[j])


def test_threads_chunks_and_executors_change_nothing():
    def answer(statistic, **options):
        test = permuting((X, Y), statistic)(stop_after=9, n_resamples=3001, **options)
        return test.pvalue.tolist(), test.n_resamples.tolist()

    expected, threads = answer("t"), numba.get_num_threads()
    with ThreadPoolExecutor(2) as pool:
        assert answer("t", executor=pool, keep=False) == expected
    numba.set_num_threads(1)
    try:
        assert answer("t") == expected
    finally:
        numba.set_num_threads(threads)
    assert answer(as_written, batch=37) == answer(as_written)


@pytest.mark.parametrize(
    "options", [{"alternative": "greater"}, {}, {"two_sided": "absolute"}], ids=str
)
@pytest.mark.parametrize("tied", [False, True])
def test_the_level_is_kept(tied, options):
    rng, launches, width, found = np.random.default_rng(2), 300, 40, []
    for _ in range(launches):
        data = rng.poisson(1.5, (2, 12, width)) if tied else rng.normal(size=(2, 12, width))
        test = qx.permutation_test(
            tuple(data), "mean", n_resamples=199, stop_after=3, rng=rng, **options
        )
        found.append(test.pvalue)
    for level in (0.01, 0.02, 0.05, 0.1, 0.25, 0.5):
        rates = np.mean(np.array(found) <= level + 1e-12, axis=1)
        error = Z * rates.std() / np.sqrt(launches)
        assert rates.mean() <= level + error
        assert tied or rates.mean() >= level - error  # each of these levels can be reached


def test_stopped_outcomes_cost_nothing_more():
    calls = []

    def counted(x, y, axis):
        calls.append(np.asarray(x).size // 14)
        return as_written(x, y, axis)

    x, y = RNG.normal(size=(14, 200)), RNG.normal(size=(17, 200))
    x[:, 0] += 9
    test = permuting((x, y), counted)(stop_after=10, n_resamples=30_000)
    assert test.n_resamples[0] == 30_000
    assert sum(calls) < 3 * test.n_resamples.sum()


def test_a_long_run_holds_only_counts():
    data = X[:, 11], Y[:, 11]
    permuting(data, "mean")(stop_after=50)
    tracemalloc.start()
    test = permuting(data, "mean")(stop_after=50, n_resamples=4 * 10**7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert test.n_resamples == 4 * 10**7
    assert peak < 2**26
    assert test.null_distribution is None
    short = permuting((X[:, 0], Y[:, 0]), as_written)(stop_after=5, n_resamples=10**8)
    assert len(short.null_distribution) == short.n_resamples < 1000


def test_progress_and_interruption(capsys):
    permuting((X, Y), "t")(stop_after=5, progress=True)
    assert "/10.0k" in capsys.readouterr().err
    calls = iter(range(10**9))

    def interrupted(x, y, axis):
        if next(calls) == 25:
            raise KeyboardInterrupt
        return as_written(x, y, axis)

    with pytest.raises(KeyboardInterrupt):
        permuting((X, Y), interrupted)(stop_after=50, n_resamples=10**8)


def test_the_result():
    names = [f"g{j}" for j in range(12)]
    frames = pd.DataFrame(X, columns=names), pd.DataFrame(Y, columns=names)
    test = permuting(frames, "t")(stop_after=20, n_resamples=5000)
    assert test.n_resamples["g11"] == 5000
    assert test.stopped_early
    assert not test.exact
    ranked = np.sort(test.pvalue) * np.arange(12, 0, -1)
    holm = np.minimum(np.maximum.accumulate(ranked), 1)
    np.testing.assert_allclose(np.sort(test.adjusted_pvalue), holm)
    assert "(up to 5,000 resamples, stopping at 20 extreme ones)" in repr(test)
    assert "Holm" in repr(test)
    table = pickle.loads(pickle.dumps(test)).summary()
    assert table.n_resamples.tolist() == test.n_resamples.tolist()
    assert ((table.pvalue_low <= table.pvalue) & (table.pvalue <= table.pvalue_high)).all()
    assert test.plot(quantity="g0").patches
    assert test.interval().low["g11"] > 2


def test_limits_after_stopping_are_the_negative_binomials():
    test = permuting((X[:, 6], Y[:, 6]), "mean")(stop_after=6, alternative="greater")
    (low, high), misses = test.pvalue_interval, test.n_resamples - 6
    assert stats.nbinom.cdf(misses, 6, low) == pytest.approx(0.025)
    assert stats.nbinom.sf(misses - 1, 6, high) == pytest.approx(0.025)


def test_missing_and_constant_outcomes():
    x, y = X.copy(), Y.copy()
    x[:2, 8], x[3:, 9], x[:, 0], y[:, 0] = np.nan, np.nan, 1, 1
    with pytest.warns(qx.DegenerateDataWarning, match="constant"):
        test = permuting((x, y), "t")(stop_after=5, nan_policy="omit")
    alone = permuting((x[2:, 8], y[:, 8]), "t")(stop_after=5)
    assert (test.pvalue[8], test.n_resamples[8]) == (alone.pvalue, alone.n_resamples)
    assert test.n_resamples[[0, 9]].tolist() == [0, 1140]
    assert np.flatnonzero(test.summary().exact).tolist() == [9]
    assert np.flatnonzero(np.isnan(test.qvalue)).tolist() == [0]
    assert test.null_distribution.shape == (9999, 12)


def test_by():
    table = pd.DataFrame({"v": np.vstack([X, Y]).T.ravel(), "g": np.repeat(range(12), 31)})
    table["arm"] = np.tile(np.arange(31) < 14, 12)
    options = {"columns": "v", "group": "arm", "by": "g", "n_resamples": 999}
    whole = permuting(table, "t")(**options)
    found = permuting(table, "t")(**options, stop_after=4).summary()
    expected = [besag_clifford(t.statistic, t.null_distribution, 4) for t in whole.values()]
    np.testing.assert_allclose(found[["pvalue", "n_resamples"]], expected)


def test_a_short_exact_test_stays_exact():
    test = permuting((X[:6], Y[:6]), "t")
    found = test(stop_after=5)
    assert (found.exact, found.n_resamples, found.stopped_early) == (True, 924, False)
    np.testing.assert_array_equal(found.pvalue, test().pvalue)
    assert "Holm" in repr(found)


@pytest.mark.parametrize("decimals", [1, 15])
def test_a_long_exact_test_is_run_for_the_outcomes_that_do_not_stop(decimals):
    x, y = X[:11].round(decimals), Y[:12].round(decimals)
    test = permuting((x, y), "mean")
    found, drawn = test(stop_after=9, n_resamples=10**8), test(stop_after=9, n_resamples=1_352_077)
    exact = permuting((x[:, 11], y[:, 11]), "mean")(n_resamples=np.inf)
    assert np.flatnonzero(found.summary().exact).tolist() == [11]
    np.testing.assert_allclose(found.pvalue, [*drawn.pvalue[:11], exact.pvalue])
    assert found.n_resamples.tolist() == [*drawn.n_resamples[:11], 1_352_078]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop_after": 5, "stop_at": 0.05}, "give only one"),
        ({"stop_after": 0}, "at least 1"),
        ({"stop_after": 0.05}, "whole number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        permuting((X, Y), "t")(**options)
