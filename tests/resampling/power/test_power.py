import itertools
import pickle

import numba
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import quincunx as qx
from quincunx.resampling.power import verdicts
from quincunx.runner import chunks
from tests.laws import assert_rate

SHIFTED = qx.Normal(1, 2), qx.Normal(0, 2)


def assert_power(result, expected, slack=0.0):
    for power, rate in zip(np.ravel(result.power), np.ravel(expected), strict=True):
        assert_rate(power * result.n_simulations, result.n_simulations, rate, slack)


def power_of_t(centre, df):
    cut = stats.t.isf(0.025, df)
    return stats.nct.sf(cut, df, centre) + stats.nct.sf(cut, df, -centre)


def correlated(rng, size):
    before = rng.normal(0, 5, size)
    return before + rng.normal(0.5, 1, size), before


@pytest.mark.parametrize(
    ("model", "statistic", "size", "options"),
    [
        ([qx.Exponential(1)] * 2, "t", (6, 30), {}),
        ([qx.LogNormal(0, 1)] * 2, "mean", (25, 8), {"alternative": "greater"}),
        ([qx.Normal(3, 1)] * 3, "f", 6, {}),
        (qx.StudentT(3), "t", 12, {"two_sided": "absolute"}),
        ((qx.Normal(), qx.Exponential(1)), "pearson", 10, {}),
    ],
)
def test_the_level_is_held_under_the_null(model, statistic, size, options):
    options |= {"n_resamples": 39, "n_simulations": 20_000, "rng": 1}
    assert_power(qx.power(model, statistic, size=size, **options), 0.05)


def test_an_exact_test_has_the_level_that_its_arrangements_allow():
    result = qx.power([qx.Normal()] * 2, "t", size=[3, 4, 5], n_simulations=20_000, rng=1)
    assert result.exact.all()
    assert_power(result, [0, 2 / 70, 12 / 252])


def test_normal_samples_have_nearly_the_power_of_the_t_test():
    # A permutation test with 999 arrangements loses up to about a hundredth.
    n = np.array([15, 30, 64])
    result = qx.power(SHIFTED, "t", size=n, rng=1)
    assert_power(result, power_of_t(0.5 * np.sqrt(n / 2), 2 * n - 2), slack=0.01)
    one_sample = power_of_t(0.5 * np.sqrt(25), 24)
    assert_power(qx.power(SHIFTED[0], "t", size=25, rng=1), one_sample, slack=0.01)
    paired = qx.power(correlated, "t", size=25, paired=True, n_simulations=3000, rng=1)
    assert_power(paired, one_sample, slack=0.01)


def test_binary_outcomes_have_the_power_of_fishers_exact_test():
    expected = sum(
        stats.binom.pmf(a, 6, 0.8) * stats.binom.pmf(b, 7, 0.2)
        for a, b in itertools.product(range(7), range(8))
        if stats.hypergeom.sf(a - 1, 13, a + b, 6) <= 0.05
    )
    model, options = (qx.Binomial(1, 0.8), qx.Binomial(1, 0.2)), {"n_resamples": 1716, "rng": 1}
    result = qx.power(model, "mean", size=(6, 7), alternative="greater", **options)
    assert_power(result, expected)


@pytest.mark.parametrize(
    ("shift", "statistic", "size", "is_binomial"),
    [(1.3, "t", 8, True), (99, "mean", (1, 209), False)],
)
def test_the_monte_carlo_error_is_the_spread_between_seeds(
    shift, statistic, size, is_binomial, monkeypatch
):
    """In the second design, studies on the same arrangements all have the same p-value."""
    monkeypatch.setattr(verdicts.InLanes, "of", lambda *given: None)
    model, level = (qx.Normal(shift), qx.Normal()), 0.05 if is_binomial else 0.01
    options = {"size": size, "n_simulations": 1800, "n_resamples": 199, "significance": level}
    results = [qx.power(model, statistic, rng=seed, **options) for seed in range(60)]
    powers, errors = np.transpose([(r.power, r.monte_carlo_error) for r in results])
    assert 1e-4 < stats.chi2.cdf(60 * powers.var() / np.mean(errors**2), 59) < 1 - 1e-4
    binomial = np.sqrt(powers * (1 - powers) / 1800)
    assert np.median(errors / binomial) == pytest.approx(1 if is_binomial else np.sqrt(6))


@pytest.mark.parametrize("model", [SHIFTED, correlated])
def test_a_size_depends_on_no_other_size_nor_on_threads_or_chunks(model, monkeypatch):
    options = {"n_simulations": 1003, "n_resamples": 199, "significance": 0.4, "rng": 1}
    whole, threads = qx.power(model, "t", size=[4, 10, 20], **options), numba.get_num_threads()
    numba.set_num_threads(1)
    monkeypatch.setattr(chunks, "_CHUNK_BYTES_PER_THREAD", 200_000)
    monkeypatch.setattr(verdicts, "_ROOM", 0)
    try:
        assert qx.power(model, "t", size=10, **options).power == whole.power[1]
        assert list(qx.power(model, "t", size=[20, 4], **options).power) == list(whole.power[::-2])
    finally:
        numba.set_num_threads(threads)


def test_the_forms_of_size():
    def power(size, model=SHIFTED):
        return qx.power(model, "t", size=size, n_simulations=200, rng=1)

    one, pair, mixed = power(10), power((10, 20)), power([(10, 10), [10, 20], 10.0])
    assert (one.size, pair.size, mixed.size) == (10, (10, 20), [(10, 10), (10, 20), 10])
    assert isinstance(one.power, float)
    assert list(mixed.power) == [one.power, pair.power, one.power]
    assert power([10]).power.shape == (1,)
    assert power(range(10, 30, 10)).size == power(np.array([10, 20])).size == [10, 20]
    assert power(np.array([[10, 20]])).power == pair.power
    assert power(None, (qx.Normal(np.ones(10), 2), qx.Normal(np.zeros(20), 2))).size == (10, 20)


def test_a_study_function_gets_the_size_as_given_and_may_reuse_its_arrays():
    sizes, buffer = set(), np.empty(12)

    def study(rng, size):
        sizes.add(size)
        return rng.standard_normal(out=buffer)

    options = {"size": [12, (3, 4)], "n_simulations": 200, "significance": 0.5, "rng": 1}
    assert_power(qx.power(study, "t", **options), [0.5, 0.5])
    assert sizes == {12, (3, 4)}


def test_counts_reach_a_function_as_whole_numbers():
    def zeros(x, y):
        return np.bincount(x)[0] - np.bincount(y)[0]

    model = qx.Poisson(0.1), qx.Poisson(5)
    assert qx.power(model, zeros, size=15, n_simulations=5, n_resamples=99, rng=1).power == 1


def test_studies_without_a_pvalue_are_counted_and_do_not_reject():
    def study(rng, size):
        x = rng.normal(size=size)
        return x, x * (rng.random() < 0.7)

    with pytest.warns(qx.DegenerateDataWarning, match="of 500 studies have no p-value") as caught:
        result = qx.power(study, "pearson", size=10, n_simulations=500, rng=1)
    assert len(caught) == 1
    assert_rate(result.n_undefined, 500, 0.3)
    assert result.power == pytest.approx(1 - result.n_undefined / 500)
    assert f"no p-value: {result.n_undefined}" in repr(result)


def test_studies_that_are_all_undefined_are_not_called_exact():
    with pytest.warns(qx.DegenerateDataWarning):
        assert not qx.power([qx.Binomial(1, 0)] * 2, "t", size=20, n_simulations=9, rng=1).exact


def test_an_error_in_the_users_statistic_is_not_taken_for_an_undefined_study():
    def picky(x, y):
        if sorted([*x, *y])[-1] > 6:
            raise ValueError("too large")
        return x[0]

    with pytest.raises(ValueError, match="too large"):
        qx.power(SHIFTED, picky, size=3, n_simulations=500, rng=1)


def test_the_result():
    result = qx.power(SHIFTED, "t", size=[40, 5, 20], n_simulations=400, rng=1)
    assert isinstance(result, qx.PowerResult)
    table = pickle.loads(pickle.dumps(result)).summary()
    assert list(table.index) == [40, 5, 20]
    assert list(table.exact) == [False, True, False]
    np.testing.assert_array_equal(table.power, result.power)
    np.testing.assert_array_equal(table.monte_carlo_error, result.monte_carlo_error)
    assert f"{result.power[0]:.4f}" in repr(result).splitlines()[5]
    ax = result.plot(label="$a")
    curve = ax.containers[0][0]
    np.testing.assert_array_equal(curve.get_xdata(), [5, 20, 40])
    np.testing.assert_array_equal(curve.get_ydata(), result.power[[1, 2, 0]])
    assert result.plot(ax).containers[1][0].get_color() != curve.get_color()
    ax.figure.canvas.draw()
    splits = qx.power(SHIFTED, "t", size=[(10, 30), (20, 20)], n_simulations=50, rng=1).plot()
    assert [text.get_text() for text in splits.get_xticklabels()] == ["10, 30", "20, 20"]
    assert len(set(splits.get_xticks())) == 2
    pyplot.close("all")


def test_one_bar_covers_all_sizes(capsys):
    qx.power(SHIFTED, "t", size=[10, 20, 30], n_simulations=100, rng=1, progress=True)
    bars = [line for line in capsys.readouterr().err.split("\r") if line.strip()]
    assert bars
    assert all("/300" in bar for bar in bars)


def sometimes_three(rng, size):
    return tuple(rng.normal(size=(2 + (rng.random() < 0.5), size)))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"model": [1.0, 2.0]}, TypeError, r"study\(rng, size\)"),
        ({"model": qx.Normal}, TypeError, "must be a distribution"),
        ({"model": (stats.norm.rvs, stats.norm.rvs)}, TypeError, r"study\(rng, size\)"),
        ({"model": qx.Normal(), "statistic": "mean"}, ValueError, "permutation_type"),
        ({"model": [qx.Normal()] * 3}, ValueError, "at most 2 groups"),
        ({"model": lambda rng, n: rng.normal(size=(n, 2))}, ValueError, "one-dimensional"),
        ({"model": lambda rng, n: 0.5}, ValueError, "one-dimensional"),
        ({"model": lambda rng, n: ()}, ValueError, "empty"),
        ({"model": lambda rng, n: np.full(n, np.nan)}, ValueError, "leave them out"),
        ({"model": lambda rng, n: np.ma.masked_less(np.arange(n), 2)}, ValueError, "masked"),
        ({"model": sometimes_three, "statistic": "f"}, ValueError, "the same number"),
        ({"size": None}, TypeError, "size is None"),
        ({"size": []}, ValueError, "size is empty"),
        ({"size": [10, 0]}, ValueError, "size is 0"),
        ({"size": 2.5}, ValueError, "whole number"),
        ({"size": (10, 20, 40)}, ValueError, "list"),
        ({"size": [10, 1]}, ValueError, "at least 2"),
        ({"size": (10, 12), "paired": True}, ValueError, "10 and 12"),
        ({"statistic": "tt"}, ValueError, "did you mean"),
        ({"statistic": qx.quantile([0.25, 0.75])}, ValueError, "one number"),
        ({"statistic": qx.from_rows(len)}, TypeError, "whole rows"),
        ({"permutation_type": "pairings"}, ValueError, "cannot test t"),
        ({"significance": 5}, ValueError, "try 0.05"),
        ({"significance": 0.001}, ValueError, "n_resamples=19999"),
        ({"n_simulations": 0}, ValueError, "n_simulations"),
        ({"n_resamples": -1}, ValueError, "n_resamples"),
        ({"alternative": "larger"}, ValueError, "alternative"),
    ],
)
def test_bad_input_is_refused_before_any_work(change, error, words):
    options = {"model": SHIFTED, "statistic": "t", "size": 10, "n_simulations": 10**7} | change
    with pytest.raises(error, match=words):
        qx.power(rng=1, **options)
