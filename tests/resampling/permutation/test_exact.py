"""Exact p-values and ties, against fractions and against R."""

import itertools
import math
from fractions import Fraction

import mpmath
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import quincunx as qx
from tests import naive
from tests.laws import Z
from tests.reference import case, field

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")

RNG = np.random.default_rng(0)
TAILS = ("less", "greater", "doubled", "absolute")


def mean_difference(x, y):
    return x.mean() - y.mean()


MEANS = ["mean", mean_difference, numba.njit(mean_difference)]


def exact(data, statistic, tail="doubled", **options):
    options |= naive.tail_options(tail)
    return qx.permutation_test(data, statistic, n_resamples=np.inf, **options)


@pytest.mark.parametrize("statistic", MEANS)
@pytest.mark.parametrize(
    ("x", "y", "tail", "expected"),
    [
        ([37.1, 36.8, 37.0, 37.1, 36.9], [36.8, 36.7, 36.9, 36.8, 36.5], "doubled", 14 / 252),
        ([0.1, 0.2, 0.3], [0.3, 0.2, 0.1], "greater", 14 / 20),
        ([0, 0, 0, 9], [0, 0, 0, 0], "absolute", 1),
        ([10, 11], [1, 2, 3, 4, 20], "doubled", 14 / 21),
        ([10, 11], [1, 2, 3, 4, 20], "absolute", 13 / 21),
    ],
)
@pytest.mark.usefixtures("both_ways")
def test_known_answers(statistic, x, y, tail, expected):
    assert exact((x, y), statistic, tail).pvalue == pytest.approx(expected, rel=1e-15)


def test_p_is_never_zero():
    data = (np.arange(100, 130), np.arange(30))
    assert (
        qx.permutation_test(data, "mean", n_resamples=999, alternative="greater", rng=1).pvalue
        == 1 / 1000
    )
    assert exact(data, "mean", "greater").pvalue == pytest.approx(1 / math.comb(60, 30), rel=1e-12)
    assert exact((np.ones(700), np.zeros(700)), "mean", "greater").pvalue > 0


def test_arrangements_are_counted_without_overflow():
    x, y = RNG.integers(50, size=(2, 64))
    assert exact((x, y), "mean", permutation_type="samples").n_resamples == 2**64
    assert exact((x[:34], y[:34]), "mean").n_resamples == math.comb(68, 34)
    assert not qx.permutation_test((x, y), "mean", permutation_type="samples", rng=1).exact


def mean(values):
    return sum(values) / len(values)


def moment(values, power):
    centre = mean(values)
    return sum((v - centre) ** power for v in values)


def variance(values):
    return moment(values, 2) / (len(values) - 1)


def quantile(values, q):
    ordered, position = sorted(values), (len(values) - 1) * q
    low = math.floor(position)
    return ordered[low] + (position - low) * (ordered[math.ceil(position)] - ordered[low])


def real(fraction):
    return mpmath.mpf(fraction.numerator) / fraction.denominator


def signed_square_of_t(x, y):
    gap, error = mean(x) - mean(y), variance(x) / len(x) + variance(y) / len(y)
    return gap * abs(gap) / error if error else math.copysign(math.inf, gap)


IN_FRACTIONS = {
    "mean": naive.difference(mean),
    "var": naive.difference(variance),
    "std": naive.difference(lambda v: mpmath.sqrt(real(variance(v)))),
    "t": signed_square_of_t,
    "median": naive.difference(lambda v: quantile(v, Fraction(1, 2))),
    qx.quantile(0.1): naive.difference(lambda v: quantile(v, Fraction(1, 10))),
    qx.quantile(1 / 3): naive.difference(lambda v: quantile(v, Fraction(1, 3))),
    qx.trimmed_mean(0.25): naive.difference(
        lambda v: mean(sorted(v)[len(v) // 4 : len(v) - len(v) // 4])
    ),
}


@st.composite
def decimals(draw, least=5, most=8):
    """Few distinct values, so that ties abound, with up to 12 digits in all."""
    offset = draw(st.sampled_from([0, 370, -(10**6), 10**11]))
    spread = draw(st.sampled_from([1, 1, 99_999_999_997]))
    steps = st.tuples(st.integers(0, 4), st.integers(0, 2))
    pairs = draw(st.lists(steps, min_size=least, max_size=most))
    whole = [offset + a * spread + b for a, b in pairs]
    scale = 10 ** draw(st.integers(0, 8))
    return [Fraction(w, scale) for w in whole]


@settings(max_examples=250)
@given(decimals(), st.integers(2, 3), st.sampled_from(list(IN_FRACTIONS)), st.sampled_from(TAILS))
def test_ties_between_groups_match_fractions(values, first, statistic, tail):
    if len(set(values)) == 1:
        return
    values, labels = np.array(values), np.arange(len(values)) < first
    twin = IN_FRACTIONS[statistic]
    with mpmath.workdps(80):
        null = [twin(values[s], values[~s]) for s in naive.relabellings(labels)]
        slack = mpmath.mpf(10) ** -60 if statistic == "std" else 0
        expected = naive.p_values(twin(values[labels], values[~labels]), null, tolerance=slack)
    floats = values.astype(float)
    assert exact((floats[labels], floats[~labels]), statistic, tail).pvalue == float(expected[tail])


@given(decimals(6, 7), st.sampled_from(TAILS[:2]))
def test_ties_among_three_groups_match_fractions(values, tail):
    if len(set(values)) > 3:
        values, labels = np.array(values), np.arange(len(values)) % 3

        def between(labels):
            return sum(sum(values[labels == g]) ** 2 / sum(labels == g) for g in range(3))

        expected = naive.p_values(between(labels), [between(s) for s in naive.relabellings(labels)])
        data = [values[labels == g].astype(float) for g in range(3)]
        assert exact(data, "f", tail).pvalue == float(expected[tail])


@given(decimals(10, 10), st.sampled_from(TAILS))
def test_ties_in_pairs_match_fractions(values, tail):
    x, y = np.array(values[:5]), np.array(values[5:])
    data = x.astype(float), y.astype(float)
    flipped = [sum((x - y) * signs) for signs in itertools.product([1, -1], repeat=5)]
    expected = naive.p_values(sum(x - y), flipped)[tail]
    assert exact(data, "mean", tail, permutation_type="samples").pvalue == float(expected)
    if len(set(x)) > 1 and len(set(y)) > 1:
        products = [sum(y * order) for order in itertools.permutations(x)]
        expected = naive.p_values(sum(x * y), products, centre=mean(products))[tail]
        assert exact(data, "pearson", tail).pvalue == float(expected)


@given(decimals(8, 8), st.sampled_from(["mean", "sum"]))
def test_absolute_measures_from_the_permutation_mean_in_unbalanced_strata(values, name):
    values, labels, strata = (
        np.array(values),
        np.array([1, 1, 0, 1, 0, 0, 0, 0]) > 0,
        np.arange(8) < 3,
    )
    sums = [sum(values[s]) for s in naive.relabellings(labels, strata)]
    expected = naive.p_values(sum(values[labels]), sums, centre=mean(sums))["absolute"]
    data = values[labels].astype(float), values[~labels].astype(float)
    assert exact(data, name, "absolute", strata=(strata[labels], strata[~labels])).pvalue == float(
        expected
    )


@pytest.mark.parametrize("offset", [0, 37, 1013, 10**6, 10**9])
@pytest.mark.parametrize("statistic", [*MEANS[1:], naive.welch])
@pytest.mark.usefixtures("both_ways")
def test_ties_in_functions_at_any_usual_offset(offset, statistic):
    for whole in RNG.integers(8, size=(15, 9)):
        data = np.split((10 * offset + whole) / 10, [4])
        name = "t" if statistic is naive.welch else "mean"
        assert exact(data, statistic).pvalue == exact(np.split(whole, [4]), name).pvalue


@pytest.mark.parametrize(
    "disguise",
    [
        lambda v: (v / 10 + 37).astype(np.float32),
        lambda v: (v / 10 + 98.6) - 98.6,
        lambda v: v / 3,
        lambda v: np.log(2.0**v),
        lambda v: v + 10**15,
    ],
    ids=["float32", "differences", "thirds", "logs", "large whole numbers"],
)
@pytest.mark.parametrize("name", ["mean", "t", "var", "median"])
def test_ties_survive_the_usual_histories_of_data(disguise, name):
    for whole in RNG.integers(8, size=(15, 9)):
        assert (
            exact(np.split(disguise(whole), [4]), name).pvalue
            == exact(np.split(whole, [4]), name).pvalue
        )


@pytest.mark.parametrize("trouble", ["offset", "outlier", "far apart"])
def test_sums_do_not_cancel(trouble):
    x, y = RNG.normal(size=(2, 9))
    x += {
        "offset": 1e9,
        "outlier": 1e12 * (np.arange(9) == 2),
        "far apart": 1e9 * (np.arange(9) < 4),
    }[trouble]
    labels = np.arange(9) < 4
    for name, twin in (("t", naive.welch), ("std", naive.difference(naive.ONE_SAMPLE["std"]))):
        shifted = x - 1e9 * (trouble == "offset")
        null = [twin(shifted[s], shifted[~s]) for s in naive.relabellings(labels)]
        result = exact((x[:4], x[4:]), name, "less")
        np.testing.assert_allclose(
            np.sort(result.null_distribution), np.sort(null), rtol=1e-8, atol=1e-6
        )
        if name == "t":
            assert result.pvalue == float(
                naive.p_values(twin(shifted[:4], shifted[4:]), null)["less"]
            )
    null = [naive.pearson(np.array(order), y[:6]) for order in itertools.permutations(x[:6])]
    np.testing.assert_allclose(
        np.sort(exact((x[:6], y[:6]), "pearson").null_distribution), np.sort(null), atol=1e-9
    )


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("design", ["groups", "strata", "pairs"])
def test_convolution_equals_enumeration(tail, design):
    values = RNG.gamma(2, size=44).round(1)
    data, options = (values[:13], values[13:24]), {}
    if design == "strata":
        data, options = (
            (values[:17], values[17:29]),
            {"strata": (np.arange(17) % 3, np.arange(12) % 3)},
        )
    if design == "pairs":
        data, options = (values[:21], values[21:42]), {"permutation_type": "samples"}
    for name in ("mean", "rank_sum"):
        convolved, listed = (exact(data, name, tail, keep=keep, **options) for keep in (None, True))
        assert convolved.null_distribution is None
        assert convolved.n_resamples == len(listed.null_distribution)
        assert convolved.pvalue == pytest.approx(listed.pvalue, rel=1e-12)


def test_large_exact_tests_agree_with_closed_forms():
    x, y = RNG.normal(size=(2, 100))
    expected = stats.mannwhitneyu(x, y, method="exact").pvalue
    assert exact((x, y), "rank_sum").pvalue == pytest.approx(expected, rel=1e-9)
    expected = stats.wilcoxon(x[:50], y[:50], method="exact").pvalue
    assert exact((x[:50], y[:50]), "rank_sum", paired=True).pvalue == pytest.approx(
        expected, rel=1e-9
    )
    a, b = np.arange(1500) < 700, np.arange(1400) < 500
    expected = stats.hypergeom(2900, 1200, 1500).sf(699)
    assert exact((a, b), "mean", "greater").pvalue == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("statistic", ["mean", "median", mean_difference])
def test_what_would_take_hours_is_refused(statistic):
    with pytest.raises(ValueError, match=r"1\.08e\+23 arrangements.*finite n_resamples"):
        exact(tuple(RNG.normal(size=(2, 40))), statistic)


R_TAILS = {
    "less": "less",
    "greater": "greater",
    "two_sided_abs": "absolute",
    "two_sided_doubled": "doubled",
}


@pytest.mark.parametrize(
    "name",
    [
        *("asat", "bod_correlation", "cars_correlation", "darwin", "mtcars_mpg", "npk_stratified"),
        *("plantgrowth_k", "rotarod", "sleep_paired", "sleep_two_sample", "warpbreaks_stratified"),
    ],
)
def test_agrees_with_r(name):
    record, table = case(f"perm_{name}")
    statistic, options = {
        "two_sample": ("mean", {"columns": "x", "group": "g"}),
        "stratified": ("mean", {"columns": "x", "group": "g", "strata": "block"}),
        "k_sample": ("f", {"columns": "x", "group": "g"}),
        "paired": ("mean", {"columns": ["x", "y"]}),
        "correlation": ("pearson", {"columns": ["x", "y"]}),
    }[record["spec"]["design"]]
    for tail, expected in record["result"]["p"].items():
        result = exact(table, statistic, R_TAILS[tail], **options)
        assert result.pvalue == pytest.approx(expected, rel=1e-9)
        assert result.statistic == pytest.approx(record["result"]["statistic"], rel=1e-9)
        assert result.n_resamples == pytest.approx(record["result"]["arrangements"], rel=1e-12)


def test_kangaroo_rats():
    rats = field("portal_data").query("species == 'merriami'")
    options = {"columns": "weight", "group": "sex", "order": ("M", "F"), "nan_policy": "omit"}
    result = qx.permutation_test(rats, "mean", alternative="greater", rng=1, **options)
    assert result.statistic == pytest.approx(2.743449, abs=5e-7)
    assert result.pvalue == 1 / 10_000
    assert result.null_distribution.std() == pytest.approx(0.136021, rel=Z / np.sqrt(2e4))
    assert result.n_omitted == len(rats) - 5808 - 4440
    assert "M - F" in result.label
    assert qx.permutation_test(rats, "t", rng=1, **options).statistic == pytest.approx(
        20.539, abs=5e-4
    )
