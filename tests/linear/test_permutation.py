import itertools
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from quincunx.linear.permutation import rows
from tests.laws import assert_rate, assert_same_law
from tests.linear import naive


@pytest.mark.parametrize("kind", ["classical", "HC1", "HC3"])
@pytest.mark.parametrize("tested", [[1], [2], [1, 2]])
def test_exact_test_equals_a_refitting_loop(kind, tested):
    y, X, design = naive.sample(6, 3)
    expected = naive.freedman_lane(design, y, tested, kind, itertools.permutations(range(6)))
    m = qx.linear_model(y, X, covariance=kind)
    test = m.permutation_test([f"x{j}" for j in tested], alternative="greater")
    assert (test.exact, test.n_resamples) == (True, 720)
    assert test.statistic == pytest.approx(expected[0])
    assert_allclose(np.sort(test.null_distribution), np.sort(expected), rtol=1e-7)
    assert test.pvalue == pytest.approx(np.mean(expected >= expected[0]))
    both = m.permutation_test("x1", two_sided="absolute")
    assert both.pvalue == np.mean(abs(both.null_distribution) >= abs(both.statistic))


@pytest.mark.parametrize(
    ("n", "p", "tested", "kind"),
    [(25, 4, [1], "classical"), (70, 12, [2, 5, 6], "classical"), (70, 12, [1, 3], "HC3")],
)
def test_random_test_has_the_law_of_a_refitting_loop(n, p, tested, kind):
    y, X, design = naive.sample(n, p)
    rng, terms = np.random.default_rng(2), [f"x{j}" for j in tested]
    expected = naive.freedman_lane(
        design, y, tested, kind, (rng.permutation(n) for _ in range(2000))
    )
    test = qx.linear_model(y, X, covariance=kind).permutation_test(terms, rng=1)
    assert test.statistic == pytest.approx(naive.statistic(design, y, tested, kind))
    assert test.alternative == ("two-sided" if len(tested) == 1 else "greater")
    assert_same_law(test.null_distribution, expected)


@pytest.mark.parametrize("n", [6, 90])
def test_long_robust_statistics_are_those_of_the_short_path(n, monkeypatch):
    m = qx.linear_model(*naive.sample(n, 4)[:2], covariance="HC3")
    expected = m.permutation_test(["x1", "x3"], n_resamples=200, rng=1).null_distribution
    monkeypatch.setattr(rows, "_LONGEST_WALD", 0)
    found = m.permutation_test(["x1", "x3"], n_resamples=200, rng=1).null_distribution
    assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("kind", ["classical", "HC0"])
def test_rounding_hides_no_ties(offset, kind):
    tenths = [371, 368, 370, 369, 368, 367, 369, 365]
    sums = [sum(chosen) for chosen in itertools.combinations(tenths, 4)]
    expected = Fraction(sum(total >= sum(tenths[:4]) for total in sums), len(sums))
    m = qx.linear_model(np.array(tenths) / 10 + offset, [1] * 4 + [0] * 4, covariance=kind)
    test = m.permutation_test("x", alternative="greater", n_resamples=np.inf)
    assert test.pvalue == pytest.approx(float(expected), abs=1e-12)


def test_a_factor_is_tested_whole():
    y = naive.sample(30, 2)[0]
    m = qx.linear_model("y ~ g", data={"y": y, "g": list("abc") * 10})
    ours, plain = (
        m.permutation_test("g", rng=1),
        qx.permutation_test(list(y.reshape(10, 3).T), "f", rng=2),
    )
    assert ours.statistic == pytest.approx(plain.statistic)
    assert_same_law(ours.null_distribution, plain.null_distribution)
    assert repr(ours).startswith("Freedman-Lane test of the F of g (9,999 resamples)")
    assert m.permutation_test("g[T.b]", rng=1).statistic == pytest.approx(m.statistic["g[T.b]"])


@pytest.mark.parametrize(("kind", "unequal"), [("classical", False), ("HC3", True)])
def test_level_holds_beside_a_correlated_nuisance(kind, unequal):
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(1000):
        X = rng.normal(size=(60, 2)) + rng.normal(size=(60, 1))
        y = 5 * X[:, 1] + rng.laplace(size=60) * (X[:, 0] if unequal else 1)
        m = qx.linear_model(y, X, covariance=kind)
        rejected += m.permutation_test("x1", n_resamples=199, rng=rng).pvalue <= 0.05
    assert_rate(rejected, 1000, 0.05)


def test_a_strong_effect_gets_the_smallest_pvalue():
    y, X, _ = naive.sample(40, 3)
    m = qx.linear_model(y - 1e9 * X[:, 0], X)
    test = m.permutation_test("x1", alternative="less", n_resamples=999, rng=1)
    assert test.statistic == pytest.approx(m.statistic["x1"])
    assert test.pvalue == 1 / 1000


def test_exact_fits():
    x, z = np.arange(20.0), np.arange(20.0) ** 2 % 7
    with pytest.warns(qx.DegenerateDataWarning):
        m = qx.linear_model("y ~ x + z", data={"y": 0.1 * x, "x": x, "z": z})
    test = m.permutation_test("x", rng=1)
    assert (test.statistic, test.pvalue) == (np.inf, 2 / 10_000)
    with pytest.warns(qx.DegenerateDataWarning, match="undefined"):
        assert np.isnan(m.permutation_test("z", rng=1).pvalue)


def test_long_runs_need_not_be_kept_or_finished():
    m = qx.linear_model(*naive.sample(40, 3)[:2])
    counted = m.permutation_test("x1", keep=False, rng=1)
    assert counted.null_distribution is None
    assert counted.pvalue == m.permutation_test("x1", rng=1).pvalue
    assert m.permutation_test("x2", n_resamples=10**9, stop_at=0.05, rng=1).stopped_early


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("x11", {}, "did you mean 'x1'"),
        ([], {}, "term is empty"),
        ("Intercept", {}, "constant"),
        ("x1", {"alternative": "above"}, "alternative"),
        ("x1", {"n_resamples": np.inf}, "finite n_resamples"),
        ("x1", {"n_resamples": 10**13, "keep": True}, "keep=False"),
    ],
)
def test_bad_options(term, options, message):
    with pytest.raises(ValueError, match=message):
        qx.linear_model(*naive.sample(40, 3)[:2]).permutation_test(term, **options)


def test_t_keeps_its_sign_where_the_columns_are_factorised_by_reflections():
    y, X, _ = naive.sample(6, 3)
    plain, huge = (
        qx.linear_model(y, X * unit).permutation_test("x1", alternative="greater")
        for unit in (1, 1e150)
    )
    assert_allclose([huge.statistic, huge.pvalue], [plain.statistic, plain.pvalue])
