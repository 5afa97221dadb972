"""How a formula is stated, what it predicts, and what is refused."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import quincunx as qx
from tests.regressions import FORMULA, TRIALS, assert_same_fit, design_of, sample

COUNTS = sample(qx.Poisson, 80)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.astype({"g": pd.CategoricalDtype(list("abcd")), "y": "uint8"}),
        lambda frame: frame.set_index(frame.index[::-1] % 5),
    ],
    ids=["polars", "nullable", "lists", "categories", "index"],
)
def test_data_as_users_hold_them(convert):
    for formula in FORMULA, "y ~ x * g + np.log(z)":
        fit, plain = (qx.fit(qx.Poisson, formula, data) for data in (convert(COUNTS), COUNTS))
        assert_same_fit(fit, plain, 1e-12)
        assert_allclose(fit.predict(convert(COUNTS)), plain.predict())


def test_a_yes_or_no_response_needs_no_trials():
    frame = COUNTS.assign(flag=COUNTS["y"] > 2, number=1 * (COUNTS["y"] > 2))
    frame["word"] = np.where(frame["flag"], "yes", "no")
    expected = qx.fit(qx.Binomial, "number ~ x", frame, n=1)
    for response in "flag", "number", "I(y > 2)", "I(word == 'yes')":
        assert_same_fit(qx.fit(qx.Binomial, f"{response} ~ x", frame), expected)


def test_a_binomial_predicts_the_proportion_without_trials():
    frame = sample(qx.Binomial).assign(trials=TRIALS)
    for n in TRIALS, "trials", frame["trials"].to_numpy():
        fit = qx.fit(qx.Binomial, FORMULA, frame, n=n)
        p = expit(design_of(frame) @ fit.params.to_numpy())
        assert_allclose(fit.predict(), TRIALS * p)
        assert_allclose(fit.predict(frame[["x", "g"]], n=5), 5 * p)
        if not isinstance(n, int):
            assert_allclose(fit.predict(frame[["x", "g"]]), p)
    assert_allclose(qx.fit(qx.Binomial, FORMULA, frame, n="trials").predict(frame), TRIALS * p)


def test_offsets_as_expressions_columns_and_numbers():
    frame = COUNTS.assign(logs=np.log(COUNTS["z"]))
    fit, named, numbers = (
        qx.fit(qx.Poisson, FORMULA, frame, offset=offset)
        for offset in ("np.log(z)", "logs", frame["logs"])
    )
    assert_same_fit(named, fit)
    assert_same_fit(numbers, fit)
    assert_allclose(fit.predict(frame.assign(z=2 * frame["z"])), 2 * fit.predict())
    assert_allclose(numbers.predict(frame, offset=0), fit.predict() / frame["z"])
    with pytest.raises(ValueError, match="offset was given for the old rows only"):
        numbers.predict(frame)


def test_new_rows_keep_the_centres_and_levels_of_the_fit():
    fit = qx.fit(qx.Gamma, "z ~ scale(x) * g + poly(y, 2)", COUNTS)
    rows = np.flatnonzero(COUNTS["g"] == "c")[:3]
    assert_allclose(fit.predict(COUNTS.iloc[rows]), fit.predict()[rows])
    assert np.isnan(fit.predict({"x": [np.nan, 0], "g": "a", "y": 1})).tolist() == [True, False]


def test_missing_rows_are_omitted_from_every_formula():
    frame = COUNTS.copy()
    frame.loc[3, "x"], frame.loc[5, "h"], frame.loc[7, "z"] = np.nan, None, 0.0
    options = {"sigma": "~ h", "offset": "np.log(z)"}
    fit = qx.fit(qx.Normal, FORMULA, frame, nan_policy="omit", **options)
    assert (fit.n, fit.n_omitted) == (77, 3)
    assert_allclose(fit.params, qx.fit(qx.Normal, FORMULA, frame.drop([3, 5, 7]), **options).params)


@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
def test_a_dot_leaves_out_the_columns_that_keywords_name():
    frame = COUNTS[["y", "x", "z"]].assign(times=2)
    fit = qx.fit(qx.Poisson, "y ~ .", frame, offset="np.log(z)", counts="times")
    assert list(fit.params.index) == ["Intercept", "x"]


def test_a_column_with_the_name_of_a_parameter():
    fit = qx.fit(qx.Normal, "y ~ sigma", COUNTS.assign(sigma=COUNTS["x"]))
    assert list(fit.params.index) == ["Intercept", "mu.sigma", "sigma"]


def test_a_fit_prints_its_links_and_survives_pickling():
    fit = qx.fit(qx.Gamma, "z ~ np.exp(x) * g", COUNTS, shape="~ h", offset="x")
    assert "z ~ Gamma(log(shape) ~ h, log(mean) ~ np.exp(x) * g + offset(x))" in repr(fit)
    again = pickle.loads(pickle.dumps(fit))
    assert_allclose(again.predict(COUNTS), fit.predict())
    assert_allclose(again.interval(), fit.interval())


@pytest.mark.parametrize(
    ("family", "instead"),
    [
        (qx.Beta, "BetaProportion"),
        (qx.Uniform, "Normal"),
        (qx.DiscreteUniform, "Binomial"),
        (qx.Hypergeometric, "Binomial"),
    ],
)
def test_other_families_name_the_one_to_use(family, instead):
    given = {parameter.name: 20 for parameter in family.parameters if parameter.given}
    with pytest.raises(TypeError, match=rf"takes no formula.*qx\.{instead}"):
        qx.fit(family, "y ~ x", COUNTS, **given)


def changed(name, row, value):
    frame = COUNTS.astype({"y": float})
    frame.loc[row, name] = value
    return frame


@pytest.mark.parametrize(
    ("formula", "frame", "options", "message"),
    [
        ("y ~ x + z + w", COUNTS.assign(w=COUNTS.x - COUNTS.z), {}, "'w' is a comb.* 'x'.* 'z'"),
        ("y ~ g + w", COUNTS.assign(w=COUNTS.g), {}, r"'w\[T.b\]' is a combination of 'g\[T.b\]'"),
        ("y ~ x + w", COUNTS.assign(w=3), {}, "'w' is a combination of 'Intercept'"),
        ("y ~ g * h", COUNTS.query("g != 'c' or h != 'v'"), {}, r"'g\[T.c\]:h\[T.v\]' is all zero"),
        ("y ~ g", COUNTS.assign(g="a"), {}, "'g' has a single level"),
        ("y ~ x + z", COUNTS[:2], {}, "3 coefficients, which 2"),
        ("y ~ xx", COUNTS, {}, "'xx'"),
        ("y ~ x +", COUNTS, {}, "cannot be read"),
        ("y ~ x + (1 | g)", COUNTS, {}, "no random effects"),
        ("y ~ x + offset(np.log(z))", COUNTS, {}, r"offset='np.log\(z\)'"),
        ("y ~ 0", COUNTS, {}, "no terms"),
        ("g ~ x", COUNTS, {}, "'g'"),
        ("y ~ x", changed("x", 4, np.nan), {}, "'x'.* position 4"),
        ("y ~ x", changed("x", 4, np.inf), {}, "'x'.* position 4"),
        ("y ~ x", changed("y", 4, -1), {}, "'y'.* -1 in row 4"),
        ("y ~ x", changed("y", 4, 0.5), {}, "'y'.* 0.5 in row 4"),
        ("y ~ np.log(z)", changed("z", 4, 0), {}, r"np.log\(z\).* position 4"),
        ("y ~ x", changed("z", 4, 0), {"offset": "np.log(z)"}, r"np.log\(z\).* position 4"),
        ("y ~ x", COUNTS, {"offset": [1, 2]}, "offset"),
        ("y ~ x", COUNTS, {"link": "logit"}, "for a probability"),
        ("y ~ x", COUNTS, {"link": "sqrt"}, "link is 'sqrt'"),
        ("y ~ x", COUNTS, {"rate": 2}, "the formula 'y ~ x' sets it"),
        ("y ~ x", COUNTS, {"method": "moments"}, "cannot fit a formula"),
        ("y", COUNTS, {"link": "log"}, "link needs a formula"),
        ("y", COUNTS, {"rate": "y ~ x"}, "write '~ x'"),
        ("y ~ x", None, {}, "data= is needed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_statements_name_their_cause(formula, frame, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        qx.fit(qx.Poisson, formula, frame, **options)


def test_a_rank_deficient_formula_for_another_parameter():
    with pytest.raises(ValueError, match=r"'sigma\.w' is a combination of 'sigma\.x'"):
        qx.fit(qx.Normal, "y ~ 1", COUNTS.assign(w=2 * COUNTS["x"]), sigma="~ x + w")


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x * g", "y ~ x + C(g)", "y ~ 0 + x + g"])
def test_bad_new_rows_name_their_cause(formula):
    fit = qx.fit(qx.Poisson, formula, COUNTS)
    with pytest.raises(ValueError, match=r"g\)?' has levels .* 'd'"):
        fit.predict({"x": [0, 1], "g": ["a", "d"]})
    with pytest.raises(ValueError, match="'x'"):
        fit.predict({"g": ["a"]})


@pytest.mark.parametrize("terms", ["name", "C(number)", "C(number):x", "name * x"])
def test_a_design_too_large_is_refused_before_it_is_built(terms):
    number = np.arange(400_000) // 4
    frame = pd.DataFrame({"number": number, "x": number % 7, "y": 1})
    frame["name"] = pd.Categorical.from_codes(number, [f"id_{i}" for i in range(100_000)])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"design matrix of 400,000 rows .* GiB"):
            qx.fit(qx.Poisson, f"y ~ {terms}", frame)
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("family", "x", "options", "message"),
    [
        (qx.Poisson, FORMULA, {"weights": "x"}, "use counts="),
        (qx.Poisson, FORMULA, {"cluster": "g"}, r"\.bootstrap\(\)"),
        (qx.Poisson, FORMULA, {"exposure": "x"}, "offset="),
        (qx.Poisson, FORMULA, {"fixed": {"g": 0}}, r"not among the parameters.*g\[T.b\]"),
        (qx.Binomial, "g ~ x", {}, r"I\(g == 'yes'\)"),
        (qx.Binomial, "I(y / 100) ~ x", {"n": 100}, "successes of n="),
        (qx.Binomial, "cbind(y, 100 - y) ~ x", {}, "trials as n="),
        (qx.Normal, "Surv(y, x) ~ g", {}, "right_censored="),
        (qx.Normal, FORMULA, {"right_censored": "~x"}, "work the flags out"),
        (qx.Weibull, stats.CensoredData([1, 2], right=[3]), {}, "right_censored="),
    ],
)
def test_the_habits_of_other_programs_are_pointed_the_right_way(family, x, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        qx.fit(family, x, COUNTS, **options)


def test_the_trials_of_new_rows_are_checked():
    fit = qx.fit(qx.Binomial, "y ~ x", {"y": [1, 3, 6], "x": [1, 2, 3], "m": [8, 9, 9]}, n="m")
    with pytest.raises(ValueError, match=r"n \(column 'm'\) holds -3 in row 1"):
        fit.predict({"x": [1, 2], "m": [np.nan, -3]})
    with pytest.raises(ValueError, match="one for each of the 2 rows"):
        fit.predict({"x": [1, 2]}, n=[1, 2, 3])


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_an_impossible_mean_gets_no_interval(interval):
    fit = qx.fit(qx.Poisson, "y ~ x", {"y": [2, 5, 6, 9], "x": [1, 2, 3, 4]}, link="identity")
    with pytest.warns(qx.QuincunxWarning, match="in row 1, which the family cannot have"):
        table = fit.predict({"x": [2, -50]}, interval=interval)
    assert table.isna().to_numpy().tolist() == [[False] * 3, [False, True, True]]


def test_a_gammas_mean_needs_no_columns_of_its_shape():
    fit = qx.fit(qx.Gamma, "y ~ x", sample(qx.Gamma, 80), shape="~ g")
    whole = fit.predict({"x": [0, 1], "g": "b"}, interval="confidence")
    assert_allclose(fit.predict({"x": [0, 1]}, interval="confidence")["mean"], whole["mean"])
    with pytest.raises(ValueError, match="shape names 'g'"):
        fit.predict({"x": [0, 1]}, interval="prediction")


def test_one_formula_on_tables_of_other_kinds_and_sizes():
    data = {"y": [1, 3, 2, 7, 6, 9], "u": [0, 1, 2, 0, 1, 2], "v": [1, 0, 2, 1, 4, 2]}

    def names(formula, table):
        return qx.fit(qx.Poisson, formula, table).params.index.tolist()[1:]

    assert names("y ~ u", data) == names("y ~ u", {k: v[:5] for k, v in data.items()}) == ["u"]
    assert names("y ~ u", data | {"u": [*"abcabc"]}) == ["u[T.b]", "u[T.c]"]
    assert names("y ~ u:v", data) + names("y ~ v:u", data) == ["u:v", "v:u"]
