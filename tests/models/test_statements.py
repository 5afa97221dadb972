"""Models and data as users hold them, and the messages for those that are wrong."""

import functools

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

import quincunx as qx
from tests.fitting.curves import AB, hill, line

FRAME = pd.DataFrame({"x": [1, 2, 3, 4, 6, 9], "y": [4, 7, 8, 11, 11, 13], "note": None})
POINT = {"a": 2, "b": 15, "sigma": 1}
CURVE = qx.Likelihood(qx.Normal, "y", FRAME, mu=hill)


@pytest.mark.parametrize(
    "data",
    [
        FRAME.astype({"x": "Int8", "y": "Float32"}),
        FRAME.astype({"x": "category", "y": object}),
        pl.DataFrame({"x": FRAME["x"].tolist(), "y": FRAME["y"].tolist()}),
        {"x": tuple(FRAME["x"]), "y": FRAME["y"].to_numpy(np.uint8)},
    ],
    ids=["nullable", "category", "polars", "dict"],
)
def test_any_table_gives_the_same_likelihood(data):
    assert qx.Likelihood(qx.Normal, "y", data, mu=hill).loglik(**POINT) == CURVE.loglik(**POINT)


def test_missing_rows_are_refused_or_omitted():
    holed = pd.concat([FRAME, pd.DataFrame({"x": [None, 3], "y": [5, None]})], ignore_index=True)
    with pytest.raises(ValueError, match="nan_policy"):
        qx.Likelihood(qx.Normal, "y", holed, mu=hill)
    fit = qx.fit(qx.Normal, "y", holed, mu=hill, start=AB, nan_policy="omit")
    assert (fit.n, fit.n_omitted) == (6, 2)
    assert_array_equal(fit.params, CURVE.fit(AB).params)


def test_functions_can_select_with_text_and_booleans():
    data = FRAME.assign(sex=pd.Categorical(list("MFMFMF")), male=[True, False] * 3)
    for mean in (
        lambda sex, a, b: np.where(sex == "M", a, b),
        lambda male, a, b: a * male + b * ~male,
    ):
        fit = qx.fit(qx.Normal, "y", data, mu=mean, start=AB)
        assert_allclose(fit.params[:2], [23 / 3, 31 / 3])
        assert_allclose(fit.predict(data[1:3]), [31 / 3, 23 / 3])


def test_defaults_partials_and_compiled_functions_of_arrays():
    def general(x, a, b, power=1):
        return b * x**power / (a + x**power)

    on_arrays = numba.njit(lambda x, a, b: b * x[:] / (a + x))
    for mean in (general, functools.partial(general, power=1), numba.njit(general), on_arrays):
        value = qx.Likelihood(qx.Normal, "y", FRAME, mu=mean).loglik(**POINT)
        assert value == pytest.approx(CURVE.loglik(**POINT))


def test_the_users_data_cannot_change_and_later_changes_do_not_count():
    def careless(x, a):
        x *= a
        return x

    data = {"x": np.arange(3.0), "y": np.arange(3.0)}
    with pytest.raises(ValueError, match="read-only"):
        qx.fit(qx.Normal, "y", data, mu=careless, start={"a": 2})
    likelihood = qx.Likelihood(qx.Normal, "y", data, mu=line)
    before = likelihood.loglik(**POINT)
    data["x"] += 1
    assert likelihood.loglik(**POINT) == before
    assert_array_equal(data["x"], [1, 2, 3])


def curve(mean, data=FRAME):
    return qx.Likelihood(qx.Normal, "y", data, mu=mean)


WRONG = [
    (lambda: qx.fit(qx.Normal(0, 1), [1, 2]), "the class itself"),
    (lambda: qx.fit(qx.Normal, [1, 2], sigam=1), "did you mean 'sigma'"),
    (lambda: qx.fit(qx.Normal, [1, 2], sigma=-1), "sigma is -1"),
    (lambda: qx.fit(qx.Normal, [1, 2], sigma=[1, 0]), "sigma holds 0 in row 1"),
    (lambda: qx.fit(qx.Normal, [1, 2], sigma=[1, 1, 1]), "sigma has 3 values"),
    (lambda: qx.fit(qx.Normal, []), "empty"),
    (lambda: qx.fit(qx.Normal, [1, np.inf]), "infinite"),
    (lambda: qx.fit(qx.Normal, np.ones((3, 2))), "shape \\(3, 2\\)"),
    (lambda: qx.fit(qx.Normal, "y"), "data= is needed"),
    (lambda: qx.fit(qx.Normal, "Y", FRAME), "did you mean 'y'"),
    (lambda: qx.fit(qx.Binomial, [1, 2]), "needs n"),
    (lambda: qx.fit(qx.Binomial, [1, 7], n=[5, 6]), "holds 7 in row 1.* n is 6"),
    (lambda: qx.fit(qx.Poisson, [1, 2.5]), "2.5 in row 1.* whole number"),
    (lambda: qx.fit(qx.Gamma, [np.nan, 1, 0], nan_policy="omit"), "holds 0 in row 2"),
    (lambda: qx.fit(qx.DiscreteUniform, [1, 2], low=1), "use .grid"),
    (lambda: qx.fit(qx.PoissonBinomial, [1, 2]), "PoissonBinomial"),
    (lambda: curve(lambda X, a, b: a + b * X).fit(AB), "no value was given for X.*mean 'x'"),
    (lambda: CURVE.fit(AB | {"x": 1}), "also a column"),
    (lambda: CURVE.fit(AB | {"c": 1}), "not among the parameters"),
    (lambda: CURVE.fit([1, 1]), "must be a dict"),
    (lambda: CURVE.fit({"a": np.nan, "b": 1}), "must be finite"),
    (lambda: CURVE.fit(AB, bounds={"a": (2, 3)}), "must lie between 2 and 3"),
    (lambda: CURVE.fit(AB, bounds={"a": (3, 0)}), "leaves no room"),
    (lambda: CURVE.fit(AB, bounds={"a": 0}), "must be a pair"),
    (lambda: CURVE.fit(AB, method="moments"), "not functions"),
    (lambda: CURVE.fit(AB).interval(95), "try 0.95"),
    (lambda: CURVE.loglik(a=1, b=1), "no value was given for sigma"),
    (lambda: CURVE.grid(a=[1, np.nan], b=1, sigma=1), "a is missing"),
    (lambda: CURVE.grid(a=np.ones((2, 2)), b=1, sigma=1), "forms the combinations"),
    (lambda: curve(lambda x, a, b: (a + b * x)[1:]).fit(AB), "shape \\(5,\\)"),
    (lambda: curve(lambda x, a, b: None).fit(AB), "returned None"),
    (lambda: curve(np.exp), "no named arguments"),
    (lambda: curve(hill, FRAME.assign(x="1,5")).fit(AB), "'1,5'"),
    (lambda: qx.Likelihood(qx.Normal, FRAME["y"][::-1], FRAME, mu=hill), "indexes differ"),
    (lambda: qx.joint(CURVE, CURVE, shared=["mu"]), "shared names 'mu'"),
    (lambda: qx.joint(CURVE, CURVE, doubt=1), "below 1"),
    (lambda: qx.joint(CURVE), "two or more"),
]


@pytest.mark.parametrize(("call", "message"), WRONG, ids=[message for _, message in WRONG])
def test_mistakes_are_explained(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_groups_are_matched_to_their_own_rows():
    frame = FRAME.assign(g=list("aaabbb"))
    for by in (frame.g, list(frame.g)):
        assert_allclose(qx.fit(qx.Poisson, frame.y, by=by)["b"].params["rate"], 35 / 3)
    backwards = frame.y[::-1]
    for x, data in [(backwards, frame), ("y", {"y": backwards, "g": frame.g})]:
        with pytest.raises(ValueError, match="indexes differ"):
            qx.fit(qx.Poisson, x, data, by="g")


@pytest.mark.parametrize("hold", [list, pd.Series, pl.Series, lambda v: pd.array(v, "boolean")])
def test_truth_values_with_gaps_reach_a_function_as_such(hold):
    data = {"y": FRAME.y.to_numpy(), "dead": hold([None, True, True, False, False, False])}
    model = {"rate": lambda dead, a, b: a * dead + b * ~dead, "start": AB}
    assert_allclose(qx.fit(qx.Poisson, "y", data, nan_policy="omit", **model).params, [7.5, 35 / 3])


def test_a_count_that_is_nearly_whole_is_shown_in_full():
    with pytest.raises(ValueError, match=r"holds 7\.000000000000001 in row 0"):
        qx.fit(qx.Binomial, [0.07 * 100], n=100)


@pytest.mark.parametrize(
    "mu", [lambda x, a, b: a + b * (x - x.mean()), lambda x, a, b: a + b * x / x.max()]
)
def test_a_curve_that_looks_across_rows_is_not_moved_to_new_ones(mu):
    fit = qx.fit(qx.Normal, "y", FRAME, mu=mu, start=AB)
    assert_allclose(fit.predict(FRAME), np.polyval(np.polyfit(FRAME.x, FRAME.y, 1), FRAME.x))
    for x in ([1, 2], [*FRAME.x, 20]):
        with pytest.raises(ValueError, match="depends on the others"):
            fit.predict({"x": x})
    assert_allclose(fit.plot(Figure().subplots()).lines[-1].get_ydata(), fit.predict())


def test_a_running_total_can_be_continued():
    fit = qx.fit(qx.Normal, "y", FRAME, mu=lambda x, a, b: a + b * np.cumsum(x), start=AB)
    assert_allclose(fit.predict({"x": [*FRAME.x, 5]})[-1], fit.params.a + 30 * fit.params.b)


def test_a_function_written_for_numbers_is_told_of_columns():
    with pytest.raises(ValueError, match="called with whole columns"):
        qx.fit(qx.Normal, "y", FRAME, mu=lambda x, a, b: a if x > 3 else b, start=AB)


def test_a_solved_differential_equation_predicts_at_new_times():
    def decay(t, a, b):
        return solve_ivp(lambda _, n: -a * n, (0, t.max()), [b], t_eval=t, rtol=1e-6).y[0]

    data = {"t": np.arange(6), "y": [101, 59, 38, 21, 14, 8]}
    fit = qx.fit(qx.Normal, "y", data, mu=decay, start={"b": 90}, fixed={"a": 0.5})
    assert_allclose(fit.predict({"t": [7]}), fit.params.b * np.exp(-3.5), rtol=1e-4)


def test_new_rows_are_read_like_the_old():
    def mu(g, x, a, b):
        return a * (g == "m") + b * x

    fit = qx.fit(qx.Normal, "y", FRAME.assign(g=list("mfmfmf")), mu=mu, start=AB)
    a, b, _ = fit.params
    assert_allclose(fit.predict({"g": "m", "x": [1, 2, None]}), [a + b, a + 2 * b, np.nan])
    with pytest.raises(ValueError, match="indexes differ"):
        fit.predict({"g": pd.Series(["m", "f"], [1, 0]), "x": pd.Series([1, 2])})


def test_an_unnamed_response_is_not_called_after_a_column():
    fit = qx.fit(qx.Normal, FRAME.y.to_numpy(), FRAME, mu=hill, start=AB)
    assert "response ~ Normal(mu=f(x, a, b), sigma)" in repr(fit)


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (lambda: qx.fit("y ~ x", FRAME, qx.Poisson), r"qx.fit\(qx.Poisson, 'y ~ x', data\)"),
        (lambda: qx.fit(qx.Weibull, "y", FRAME, event="x"), "right_censored="),
        (lambda: qx.fit(qx.Poisson, "body mass ~ x", FRAME), "backticks"),
        (lambda: qx.fit(qx.Binomial, "x/y ~ 1", FRAME), "use n="),
        (lambda: qx.fit(qx.Normal, "y", FRAME[["y"]].assign(age=1), mu=hill), "it has 'y', 'age'"),
    ],
)
def test_a_habit_from_elsewhere_is_shown_the_way(call, way_out):
    with pytest.raises((TypeError, ValueError), match=way_out):
        call()
