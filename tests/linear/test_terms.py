"""Tests of terms respect marginality."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from tests.laws import assert_rate, assert_same_law
from tests.linear import naive
from tests.reference import case


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 120
    data = pd.DataFrame({"x": rng.normal(5, 1, n), "z": rng.normal(2, 1, n)})
    data["a"] = rng.choice(list("pqr"), n, p=[0.45, 0.3, 0.25])
    data["b"] = np.where(rng.random(n) < 0.4 + 0.2 * (data.a == "p"), "s", "t")
    data["c"] = rng.choice(list("uv"), n)
    return data.assign(y=data.x * (data.b == "s") + (data.a == "q") + data.z * rng.normal(size=n))


def fitted(terms, frame, **options):
    return qx.linear_model(f"y ~ {terms}", data=frame, **options)


def test_potassium_in_yates_pea_trial():
    peas = case("perm_npk_stratified")[1].rename(columns={"x": "y", "g": "N"})
    peas["K"] = list(map(int, "100101100101011000111010"))
    m = fitted("C(block) + C(N) * C(K)", peas)
    assert m.f_test("C(K)").pvalue == pytest.approx(0.0211, abs=5e-5)
    assert m.permutation_test("C(K)", rng=1).pvalue == pytest.approx(0.0211, abs=0.01)


@pytest.mark.parametrize("terms", ["a * b", "a * x + z", "x * z", "a * b * c", "a * b * x"])
def test_matches_the_type_two_table_of_statsmodels(frame, terms):
    sm = pytest.importorskip("statsmodels.api")
    table = sm.stats.anova_lm(sm.OLS.from_formula(f"y ~ {terms}", frame).fit(), typ=2)
    m = fitted(terms, frame)
    for term, row in table.iloc[:-1].iterrows():
        test = m.f_test(term)
        assert_allclose([test.statistic, test.df[0], test.pvalue], row[["F", "df", "PR(>F)"]])
        permuted = m.permutation_test(term, n_resamples=9, rng=1).statistic
        assert_allclose(permuted ** (2 if row.df == 1 else 1), row.F)


@pytest.mark.parametrize(
    ("full", "term", "larger", "smaller"),
    [
        ("a * b", ["a", "b"], "a + b", "1"),
        ("a * b", ["a", "a:b"], "a * b", "b"),
        ("a * b * c", ["a", "b:c"], "a + b * c", "b + c"),
        ("a * b * x", ["a:b", "x"], "a * b + x", "a + b"),
        ("a + a:x", "a", "a", "1"),
        ("0 + a * b", "a", "a + b", "b"),
        ("0 + a + x", "a", "a + x", "0 + x"),
        ("a:x + b:x", "a:x", "a:x + b:x", "b:x"),
        ("a:b + a:c", "a:b", "a:b + a:c", "a:c"),
    ],
)
def test_compares_two_fitted_models(frame, full, term, larger, smaller):
    m, *pair = (fitted(terms, frame) for terms in (full, smaller, larger))
    gain = np.subtract(*(np.square(model.residuals).sum() for model in pair))
    df = pair[0].df_residual - pair[1].df_residual
    test = pickle.loads(pickle.dumps(m)).f_test(term)
    assert test.df == (df, m.df_residual)
    assert test.statistic == pytest.approx(gain / df / m.sigma**2)
    if full != "0 + a + x":
        assert m.permutation_test(term, n_resamples=9).statistic == pytest.approx(test.statistic)


@pytest.mark.parametrize("kind", ["classical", "HC3"])
def test_baselines_and_origins_change_nothing(frame, kind):
    moved = frame.assign(a=frame.a.replace("p", "zz"), b=frame.b.replace("s", "zz"), x=frame.x + 99)
    first, second = (fitted("a * b * x", data, covariance=kind) for data in (frame, moved))
    for term in ("a", "b", "x", "a:b", "b:x", ["a", "x"]):
        assert second.f_test(term).statistic == pytest.approx(first.f_test(term).statistic)
        nulls = [m.permutation_test(term, n_resamples=50, rng=1) for m in (first, second)]
        assert_allclose(*(abs(test.null_distribution) for test in nulls), rtol=1e-6)


@pytest.mark.parametrize("kind", ["classical", "HC3"])
@pytest.mark.parametrize("sign", [1, -1])
def test_equals_a_refitting_loop_with_the_interaction_made_orthogonal(frame, kind, sign):
    data = frame.assign(x=sign * frame.x)
    additive = np.column_stack([np.ones(len(data)), data.b == "t", data.x])
    product, y = additive[:, 1] * additive[:, 2], data.y.to_numpy()
    design = np.column_stack([additive, product - additive @ naive.fit(additive, product)])
    rng, m = np.random.default_rng(1), fitted("b * x", data, covariance=kind)
    test, t = m.permutation_test("x", rng=1), naive.statistic(design, y, [2], kind)
    assert test.statistic == pytest.approx(t)
    assert m.f_test("x").statistic == pytest.approx(t**2)
    orders = (rng.permutation(y.size) for _ in range(500))
    assert_same_law(test.null_distribution, naive.freedman_lane(design, y, [2], kind, orders))
    towards = m.permutation_test("x", alternative="greater" if t > 0 else "less", rng=1)
    assert towards.pvalue == pytest.approx(test.pvalue / 2)


def test_a_coefficient_is_tested_in_the_full_model(frame):
    m = fitted("a * b", frame)
    assert m.f_test("b[T.t]").pvalue == pytest.approx(m.pvalue["b[T.t]"])
    assert m.permutation_test("b[T.t]").statistic == pytest.approx(m.statistic["b[T.t]"])
    assert m.f_test("b").pvalue != pytest.approx(m.pvalue["b[T.t]"], rel=0.1, abs=0)


def test_level_holds_when_the_effect_differs_but_averages_zero():
    cells = pd.DataFrame(itertools.product("pq", "st", range(4)), columns=["a", "b", "i"])
    crossing = 2.0 * ((cells.a == "p") == (cells.b == "s")) + 3 * (cells.b == "t")
    rng, rejected = np.random.default_rng(0), np.zeros(2)
    for _ in range(250):
        m = fitted("a * b", cells.assign(y=crossing + rng.normal(size=16)))
        tests = m.f_test("a"), m.permutation_test("a", n_resamples=199, rng=rng)
        rejected += [test.pvalue <= 0.05 for test in tests]
    for count in rejected:
        assert_rate(count, 250, 0.05)


def test_the_result_says_what_was_compared(frame):
    m = fitted("z + a * b", frame)
    assert m.f_test("a").comparison == "z + b + a against z + b, both without a:b (type II)"
    assert "compares z + a + b + a:b against z + a + b\n" in repr(m.f_test("a:b"))
    assert m.permutation_test("a", n_resamples=99).design == (
        "residuals shuffled among 120 rows, with classical errors, to compare "
        + m.f_test("a").comparison
    )
    wide = qx.linear_model(*naive.sample(30, 12)[:2])
    assert wide.f_test(["x1", "x2"]).comparison == "9 terms + x1 + x2 against 9 terms"
    assert "with b[T.t] against the one without" in repr(m.f_test("b[T.t]"))


@pytest.mark.parametrize("term", [["a", "a:b:c"], ["a", "a[T.q]:b[T.t]"]])
def test_a_list_that_skips_a_term_between_its_own_is_refused(frame, term):
    with pytest.raises(ValueError, match="with and without 'a:b'; add it"):
        fitted("a * b * c", frame).f_test(term)


@pytest.mark.parametrize("kind", ["classical", "HC3"])
def test_anova_is_statsmodels_table_of_type_two(kind):
    smf, sm = map(pytest.importorskip, ("statsmodels.formula.api", "statsmodels.api"))
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.choice(list("pqr"), 60), "b": rng.choice(list("uv"), 60)})
    data["x"], data["y"] = rng.normal(size=(2, 60))
    formula = "y ~ a * b + x + b:x" if kind == "classical" else "y ~ a + b + x"
    table = qx.linear_model(formula, data=data, covariance=kind).anova()
    robust = None if kind == "classical" else "hc3"
    theirs = sm.stats.anova_lm(smf.ols(formula, data).fit(), typ=2, robust=robust)
    assert table.index.name == "term"
    assert set(table.index) == set(theirs.index[:-1])
    assert_allclose(
        table[["statistic", "df", "pvalue"]], theirs.loc[table.index, ["F", "df", "PR(>F)"]]
    )
    assert qx.linear_model("y ~ 1", data=data).anova().empty
