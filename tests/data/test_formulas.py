import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import quincunx as qx
from quincunx.runner import memory
from tests.linear import naive

FORMULA = "y ~ np.log(x) * g + flag + C(dose)"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "y": rng.normal(size=60),
        "x": rng.integers(1, 100, 60),
        "g": rng.choice(["b", "a", "c"], 60),
        "flag": rng.random(60) < 0.5,
        "dose": rng.choice([5, 10], 60),
        "unused": np.nan,
    }
    return pd.DataFrame(columns, index=np.arange(60)[::-1] // 2)


def test_factors_transforms_and_interactions(frame):
    log, b, c = np.log(frame.x), frame.g == "b", frame.g == "c"
    design = np.column_stack([log**0, log, b, c, frame.flag, frame.dose == 10, log * b, log * c])
    m = qx.linear_model(FORMULA, data=frame)
    assert_allclose(m.params, naive.fit(design, frame.y))
    assert list(m.params.index[2:6]) == ["g[T.b]", "g[T.c]", "flag", "C(dose)[T.10]"]
    assert m.residuals.index.equals(frame.index)
    expected = naive.statistic(design, frame.y.to_numpy(), [6, 7], "classical")
    assert m.f_test("g : np.log(x)").statistic == pytest.approx(expected)


HOLDERS = {
    "nullable": lambda f: f.convert_dtypes(),
    "arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda f: f.astype(object),
    "small": lambda f: f.astype({"x": np.uint8, "dose": np.float32}),
    "spare level": lambda f: f.astype({"g": pd.CategoricalDtype(["a", "z", "b", "c"])}),
    "polars": lambda f: pl.from_pandas(f),
    "polars enum": lambda f: pl.from_pandas(f).cast({"g": pl.Enum(["a", "z", "b", "c"])}),
    "lists": lambda f: f.to_dict("list"),
    "arrays": lambda f: {name: np.array(values) for name, values in f.to_dict("list").items()},
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_data_as_users_hold_it(frame, holder):
    clean, held = qx.linear_model(FORMULA, data=frame), HOLDERS[holder](frame)
    m = qx.linear_model(FORMULA, data=held)
    pd.testing.assert_series_equal(m.params, clean.params)
    assert_allclose(m.predict(held), clean.fitted)
    assert_allclose(clean.predict(HOLDERS[holder](frame.head(1))), clean.fitted.iloc[:1])


@pytest.mark.parametrize("name", ["y", "x", "g", "flag", "dose"])
@pytest.mark.parametrize("holder", [lambda f: f, pl.from_pandas])
def test_missing_values(frame, name, holder):
    gapped = frame.convert_dtypes()
    gapped.iloc[3, list(frame).index(name)] = pd.NA
    before = gapped.copy()
    with pytest.raises(ValueError, match=f"column '{name}' has 1 missing.*position 3.*nan_policy"):
        qx.linear_model(FORMULA, data=holder(gapped))
    m = qx.linear_model(FORMULA, data=holder(gapped), nan_policy="omit")
    complete = qx.linear_model(FORMULA, data=frame[np.arange(60) != 3])
    pd.testing.assert_series_equal(m.params, complete.params)
    assert m.n_omitted == 1
    pd.testing.assert_frame_equal(gapped, before)


@pytest.mark.parametrize("value", [0, -1])
def test_what_a_transform_leaves_undefined_is_missing(frame, value):
    frame.iloc[4, 1:5] = [value, "only here", True, 99]
    frame.iloc[1, 0] = np.nan
    with pytest.raises(ValueError, match=r"np.log\(x\).*1 missing.*position 2.*nan_policy"):
        qx.linear_model(FORMULA, data=frame.iloc[2:])
    m = qx.linear_model(FORMULA, data=frame, nan_policy="omit")
    complete = qx.linear_model(FORMULA, data=frame[~np.isin(np.arange(60), [1, 4])])
    pd.testing.assert_series_equal(m.params, complete.params)
    pd.testing.assert_series_equal(m.residuals, complete.residuals)
    assert m.n_omitted == 2


@pytest.mark.parametrize("terms", ["center(x)", "poly(x, 2)", "bs(x, df=4)", "scale(x) * g"])
def test_transforms_learn_from_the_rows_that_are_used(frame, terms):
    frame.iloc[4, :2] = [0, 1000]
    formula = f"np.log(abs(y)) ~ {terms}"
    m = qx.linear_model(formula, data=frame, nan_policy="omit")
    complete = qx.linear_model(formula, data=frame[frame.y != 0])
    assert_allclose(m.params, complete.params)
    assert_allclose(m.predict(frame.head(3)), complete.fitted.iloc[:3])


def test_powers_of_whole_numbers_do_not_overflow(frame):
    m = qx.linear_model("y ~ I(x ** 12)", data=frame)
    assert_allclose(m.params, qx.linear_model(frame.y, frame.x.astype(float) ** 12).params)


def test_the_callers_functions_and_constants_travel(frame):
    knot = 40

    def hinge(values, at):
        return np.maximum(values - at, 0)

    m = pickle.loads(pickle.dumps(qx.linear_model("y ~ hinge(x, knot)", data=frame)))
    by_hand = qx.linear_model(frame.y, hinge(frame.x, knot))
    assert_allclose(m.predict({"x": 70}), by_hand.predict(30))


@pytest.mark.parametrize("name", ["scale", "C", "log", "Sepal.Length", "two words"])
def test_awkward_column_names(frame, name):
    expected = qx.linear_model("y ~ x + np.sqrt(x)", data=frame).params
    m = qx.linear_model(f"y ~ `{name}` + np.sqrt(`{name}`)", frame.rename(columns={"x": name}))
    assert_allclose(m.params, expected)


def test_other_ways_to_write_a_model(frame):
    expected = qx.linear_model("y ~ x + g", data=frame).fitted
    assert_allclose(qx.linear_model("y ~ .", data=frame[["y", "x", "g"]]).fitted, expected)
    based = qx.linear_model("y ~ x + C(g, contr.treatment('c'))", data=frame)
    assert_allclose(based.predict(frame.head(2)), expected.iloc[:2])
    logical = qx.linear_model("y ~ I(~flag & (g == 'a'))", data=frame)
    assert_allclose(logical.params, qx.linear_model(frame.y, ~frame.flag & (frame.g == "a")).params)
    assert_allclose(logical.predict({"flag": True, "g": "b"}), logical.params.iloc[0])


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("x.astype(int)", "x"),
        ("Q('x')", "x"),
        ("x.map(lambda v: 2 * v)", "x"),
        ("center(np.log(x + 0.5))", "np.log(x + 0.5)"),
        ("g.str.upper()", "g"),
        ("C(day.dt.month)", "C(dose)"),
        ("C(long_id)", "C(dose)"),
    ],
)
def test_python_within_a_formula(frame, written, plain):
    frame["day"] = pd.to_datetime(frame.dose.map("2020-{:02}-01".format))
    frame["long_id"] = frame.dose + 2**60
    m, expected = (qx.linear_model(f"y ~ {terms}", data=frame) for terms in (written, plain))
    assert_allclose(m.predict(frame.head(2)), expected.fitted.iloc[:2])


def test_arrays_and_their_names(frame):
    X = frame[["x", "flag"]]
    m = qx.linear_model(frame.y, X)
    assert list(m.params.index) == ["Intercept", "x", "flag"]
    for new in (frame, X[["flag", "x"]], X.to_numpy(), pl.from_pandas(frame)):
        assert_allclose(m.predict(new), m.fitted)
    masked = np.ma.masked_array(X.to_numpy(float), np.arange(120).reshape(60, 2) == 1)
    omitted = qx.linear_model(list(frame.y), masked, nan_policy="omit", intercept=False)
    assert_allclose(omitted.params, naive.fit(masked.data[1:], frame.y.iloc[1:]))
    assert list(omitted.params.index) == ["x1", "x2"]


@pytest.mark.parametrize(
    ("formula", "changes", "error", "message"),
    [
        ("y ~ dos", {}, ValueError, "'dos'.*did you mean 'dose'"),
        ("y ~ np.log(dos)", {}, ValueError, "'dos'.*did you mean 'dose'"),
        ("y ~ np.log(outside)", {}, ValueError, "'outside', which is not in data"),
        ("y ~ nothing(x)", {}, ValueError, "cannot be evaluated.*nothing"),
        ("y ~ max(x)", {}, ValueError, "cannot be evaluated"),
        ("y ~ I(x * 1e305)", {}, ValueError, "overflows"),
        ("y ~ x +* g", {}, ValueError, "cannot be read"),
        ("x + g", {}, ValueError, "response ~ terms"),
        ("y * x ~ g", {}, ValueError, "response ~ terms"),
        ("y ~ x | g", {}, ValueError, "response ~ terms"),
        ("y ~ 0", {}, ValueError, "no coefficients"),
        ("g ~ x", {}, TypeError, "response must be one column of numbers"),
        ("y ~ g", {"g": "a"}, ValueError, "'g' has a single level"),
        ("y ~ x", {"x": ["1,5", "2", "3"] * 20}, TypeError, "holds '1,5'.*to_numeric"),
        ("y ~ x", {"x": [1, 2, "n/a"] * 20}, TypeError, "holds 'n/a'"),
        ("y ~ x", {"x": pd.Timestamp("2020")}, TypeError, "column 'x'.*convert it"),
        ("y ~ x", {"x": np.inf}, ValueError, "column 'x' holds inf"),
        ("y ~ unused", {}, ValueError, "no complete rows"),
        ("y ~ np.log(-x)", {}, ValueError, r"np.log\(-x\).*60 missing"),
        ("y ~ lag(x)", {"x": [np.nan, 1, 2] * 20}, ValueError, "depends on other rows"),
        ("y ~ C(x)", {"x": range(60)}, ValueError, "at least 61 rows"),
    ],
)
def test_bad_formulas_and_columns(frame, formula, changes, error, message):
    outside = np.arange(1, 61)  # noqa: F841
    with pytest.raises(error, match=message):
        qx.linear_model(formula, data=frame.assign(**changes), nan_policy="omit")


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (("y ~ x",), {}, TypeError, "needs one table"),
        (("y ~ x",), {"data": np.ones((3, 2))}, TypeError, "must be a data frame"),
        (("y ~ x", {}), {"intercept": False}, TypeError, "'- 1'"),
        (("y ~ x", {"y": [1, 2, 3], "x": [1, 2]}), {}, ValueError, "2 values for 3 rows"),
        (([1, 2, 3],), {}, TypeError, "arrays y and X"),
        (([1, 2, 3], [1, 2]), {}, ValueError, "X has 2 values for 3 rows of y"),
        (([], []), {}, ValueError, "at least 3 rows"),
        (([1, 2, 3], [1, None, 2]), {}, ValueError, "X has 1 missing"),
        (([1, 2, 3], list("abc")), {}, TypeError, "X must hold numbers"),
        ((np.ones((3, 2, 2)), [1, 2, 3]), {}, ValueError, "y has shape.*one value for each row"),
        (([1, 2, 4], [1, 2, 3]), {"covariance": "HC4"}, ValueError, "covariance is 'HC4'"),
        ((pd.Series([1, 2]), pd.Series([1, 2], [1, 0])), {}, ValueError, "indexes differ"),
    ],
)
def test_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=message):
        qx.linear_model(*arguments, **options)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"g": "z"}, ValueError, "no coefficient for.*'z'"),
        ({"dose": 7}, ValueError, "no coefficient for.*7"),
        ({"x": np.nan}, ValueError, "column 'x' has 60 missing"),
        ({"x": 0}, ValueError, r"np.log\(x\)"),
        ({"x": "high"}, TypeError, "column 'x' must hold numbers"),
    ],
)
def test_bad_new_data(frame, changes, error, message):
    with pytest.raises(error, match=message):
        qx.linear_model(FORMULA, data=frame).predict(frame.assign(**changes))


@pytest.mark.parametrize("term", ["g", "C(n)"])
def test_a_factor_with_a_level_for_each_row_is_refused(term):
    n = np.arange(400_000)
    with pytest.raises(ValueError, match=r"400,000 columns.*GiB"):
        qx.linear_model(f"y ~ {term}", data={"y": n, "n": n, "g": pd.Categorical(n)})


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("a * b", "10,000"),
        ("a:b", "10,000"),
        ("C(n % 100) * C(n // 400)", "10,000"),
        ("a * pd.cut(n, 50)", "5,000"),
        ("a * bs(n, df=29)", "3,000"),
    ],
)
def test_too_many_columns_are_refused_before_any_is_built(terms, columns, monkeypatch):
    monkeypatch.setattr(memory, "_room", lambda: 2**32)
    n = np.arange(40_000)
    data = {"y": n, "n": n, "a": pd.Categorical(n % 100), "b": pd.Categorical(n // 400)}
    tracemalloc.start()
    with pytest.raises(ValueError, match=rf"^a design matrix of 40,000 rows by {columns} col.*GiB"):
        qx.linear_model(f"y ~ {terms}", data=data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**27


def test_too_many_rows_to_read_or_predict_are_refused(monkeypatch):
    n = np.arange(200_000)
    data = pd.DataFrame({"y": np.sin(n), "g": pd.Categorical(n % 100)})
    model = qx.linear_model("y ~ g", data=data[:300])
    monkeypatch.setattr(memory, "_room", lambda: 2**28)
    with pytest.raises(ValueError, match=r"200,000 rows by 100 columns.*GiB"):
        model.predict(data[data.g == 0].sample(200_000, replace=True, random_state=0))
    with pytest.raises(ValueError, match=r"from X, of shape \(200000, 100\).*GiB"):
        qx.linear_model(n, np.zeros((200_000, 100), bool))


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(x / x.max())", "I(x > x.median())"])
def test_a_term_that_looks_across_rows_is_not_moved_to_new_ones(frame, term):
    model = qx.linear_model(f"y ~ np.log(x) + {term}", data=frame)
    with pytest.raises(ValueError, match="depends on the others"):
        model.predict({"x": [1, 2]})
    assert_allclose(
        model.plot(Figure().subplots()).lines[-1].get_ydata(), model.predict()[np.argsort(frame.x)]
    )
