"""Each of many responses gets the answers of its own model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import false_discovery_control

import quincunx as qx
from quincunx.runner import steps

N, RESPONSES = 36, list("ABCDE")
OPTIONS = [
    {},
    {"covariance": "HC3"},
    {"weights": "w"},
    {"counts": "c", "covariance": "HC1"},
    {"cluster": "site"},
    {"cluster": "pair", "weights": "w", "counts": "c"},
]


def table(seed=0):
    rng = np.random.default_rng(seed)
    rows = np.arange(N)
    data = pd.DataFrame({"x": rng.normal(size=N), "g": np.array(list("uvw"))[rows % 3]}, rows + 100)
    data = data.assign(w=rng.uniform(0.5, 3, N), c=1 + rows % 4, site=rows // 5, pair=rows // 2)
    for k, name in enumerate(RESPONSES):
        data[name] = (k * data["x"] + rng.exponential(size=N)) * 1e3 ** (k - 2) + k**4
    return data


LEFT = f"[{', '.join(RESPONSES)}]"


def assert_own(models, name, own, new):
    def same(found, expected):
        assert_allclose(found, expected, rtol=1e-8)

    same(models.summary(0.9).loc[name].drop(columns="qvalue"), own.summary(0.9))
    same(*(table.drop(columns="qvalue") for table in (models.anova().loc[name], own.anova())))
    same(models.f_test().pvalue[name], own.f_test().pvalue)
    same(models[name].summary(), own.summary())
    for attribute in ("sigma", "r_squared", "adjusted_r_squared", "loglik", "aic", "aicc", "bic"):
        same(getattr(models, attribute)[name], getattr(own, attribute))
    for attribute in ("fitted", "residuals", "leverage", "cooks_distance"):
        found = getattr(models, attribute)[name].dropna()
        same(found, getattr(own, attribute))
        assert found.index.equals(own.fitted.index)
    same(models.predict(new)[name], own.predict(new))
    for data, interval in [(new, "confidence"), (new, "prediction"), (None, "prediction")]:
        found = models.predict(data, interval=interval).xs(name, axis=1, level="response")
        same(found.dropna(), own.predict(data, interval=interval))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_answer_is_that_of_the_responses_own_model(options):
    data = table()
    models = qx.linear_model(f"{LEFT} ~ x * g", data=data, **options)
    for name in ("A", "E"):
        own = qx.linear_model(f"{name} ~ x * g", data=data, **options)
        assert_own(models, name, own, table(1)[:4])
    assert (models.n, models.df_residual, models.n_clusters) == (
        own.n,
        own.df_residual,
        own.n_clusters,
    )


def test_q_values_are_across_the_responses():
    models = qx.linear_model(f"{LEFT} ~ x + g", data=table())
    expected = false_discovery_control(models.pvalue, axis=1)
    assert_allclose(models.qvalue, expected)
    assert_allclose(models.summary()["qvalue"], expected.T.ravel())
    assert_allclose(models.f_test("x").qvalue, models.qvalue.loc["x"])
    assert_allclose(models.anova().xs("x", level="term")["qvalue"], models.qvalue.loc["x"])


def test_estimates_are_those_of_numpy():
    rng = np.random.default_rng(0)
    Y, X = rng.normal(size=(300, 40)), rng.normal(size=(300, 3))
    models = qx.linear_model(Y, X)
    params, squares = np.linalg.lstsq(np.column_stack([np.ones(300), X]), Y)[:2]
    assert_allclose(models.params, params)
    assert_allclose(models.sigma**2, squares / 296)
    assert list(models) == list(range(40))
    assert_allclose(models.predict(X[:2]), Y[:2] - models.residuals[:2])


@pytest.mark.parametrize("options", [{"covariance": "HC3"}, {"cluster": "site"}], ids=str)
def test_working_in_pieces_changes_nothing(options, monkeypatch):
    def answers():
        models = qx.linear_model(f"{LEFT} ~ x + g", data=table(), **options)
        return models.summary(), models.permutation_test("x", n_resamples=99, rng=1).summary()

    whole = answers()
    monkeypatch.setattr(steps, "_STEP", 1.0)
    for found, expected in zip(answers(), whole):
        pd.testing.assert_frame_equal(found, expected)


def test_the_ways_to_give_responses_agree():
    data = table()[[*RESPONSES, "x", "w"]]
    Y, X, columns = data[RESPONSES], data[["x", "w"]], {k: v.tolist() for k, v in data.items()}
    expected, before = qx.linear_model(Y, X).params, data.copy()
    for models in [
        qx.linear_model(Y.to_numpy(), X.to_numpy()),
        qx.linear_model(Y.to_numpy().tolist(), X),
        qx.linear_model(Y.convert_dtypes(), X),
        qx.linear_model(dict(Y.items()), X),
        qx.linear_model(pl.DataFrame(columns)[RESPONSES], X),
        qx.linear_model(Y, "~ x + w", data=X),
        qx.linear_model(Y, "~ .", data=data),
        qx.linear_model(RESPONSES, "~ .", data=data),
        qx.linear_model(f"{LEFT} ~ .", data=data),
        qx.linear_model(f"{LEFT} ~ x + w", data=columns),
        qx.linear_model(f"{LEFT} ~ x + w", data=pl.DataFrame(columns)),
        qx.linear_model("A + `B` + I(C + 0) + D + E ~ .", data=data),
    ]:
        assert_allclose(models.params, expected)
    assert list(models) == ["A", "B", "I(C + 0)", "D", "E"]
    pd.testing.assert_frame_equal(data, before)
    assert_allclose(qx.linear_model(Y["B"], "~ x + w", data=X).params, expected["B"])
    assert isinstance(qx.linear_model(Y[["A"]], X), qx.LinearModel)
    assert isinstance(qx.linear_model("[A] ~ x", data=data), qx.LinearModels)


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}], ids=str)
def test_each_response_keeps_the_rows_that_it_has(options):
    data, options = table(), options | {"nan_policy": "omit"}
    data.loc[[101, 107], ["B", "D"]] = np.nan
    data.loc[103, ["x", "C"]] = np.nan
    data.loc[110, "A"] = -1.0
    names = ["np.log(A)", "B", "C", "D", "E"]
    models = qx.linear_model(f"[{', '.join(names)}] ~ scale(x) + g", data=data, **options)
    test = models.permutation_test("g", n_resamples=99, rng=1)
    assert models.n.tolist() == [34, 33, 35, 33, 35]
    for name in names:
        own = qx.linear_model(f"{name} ~ scale(x) + g", data=data, **options)
        assert_own(models, name, own, table(1)[:4])
        assert test.pvalue[name] == own.permutation_test("g", n_resamples=99, rng=1).pvalue
    assert "Holm" in repr(test)
    assert "own observed rows" in repr(models)


@pytest.mark.parametrize(
    ("missing", "reason"),
    [(np.arange(N) > 2, "at least 5 rows"), (np.arange(N) % 3 == 0, "other levels")],
)
def test_a_response_that_cannot_be_fitted_is_nan_with_a_warning(missing, reason):
    data = table()
    data.loc[missing, "B"] = np.nan
    with pytest.warns(qx.DegenerateDataWarning, match=f"1 of 5 .*'B'.*{reason}"):
        models = qx.linear_model(f"{LEFT} ~ x + g", data=data, nan_policy="omit")
    test = models.permutation_test("x", n_resamples=99, rng=1)
    for values in (models.params.loc["x"], models.f_test().pvalue, test.adjusted_pvalue):
        assert_array_equal(values.isna(), [False, True, False, False, False])
    with pytest.raises(KeyError, match="could not be fitted"):
        models["B"]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_constant_response_is_undefined_and_spoils_no_other(options):
    data = table().assign(K=0.1, Z=0.0)
    with pytest.warns(qx.DegenerateDataWarning, match="2 of 7 responses exactly"):
        models = qx.linear_model(f"[K, Z, {LEFT[1:]} ~ x + g", data=data, **options)
    with pytest.warns(qx.DegenerateDataWarning, match="undefined in 2 of 7"):
        test = models.permutation_test("x", n_resamples=99, rng=1)
    others = qx.linear_model(f"{LEFT} ~ x + g", data=data, **options)
    expected = others.permutation_test("x", n_resamples=99, rng=1).adjusted_pvalue
    assert_array_equal(test.adjusted_pvalue, [np.nan, np.nan, *expected])
    assert test.statistic[:2].isna().all()
    assert models.anova().loc[["K", "Z"], "pvalue"].isna().all()


def test_bad_responses_are_named():
    data = table()
    Y, X = data[RESPONSES], data[["x"]]
    for y, error, message in [
        (Y.T, ValueError, "transpose it"),
        (Y[:5], ValueError, r"must be \(36, responses\)"),
        (Y[[]], ValueError, "no responses"),
        (Y[["A", "A"]], ValueError, "more than one response is named 'A'"),
        (Y.assign(C=np.nan), ValueError, "response 'C' has 36 missing.*nan_policy"),
        (Y.assign(D=np.inf), ValueError, "response 'D' holds inf"),
        (Y[::-1], ValueError, "indexes differ"),
        (data[["A", "g"]], TypeError, "column 'g' must hold numbers"),
    ]:
        with pytest.raises(error, match=message):
            qx.linear_model(y, X)
    for formula, error, message in [
        ("[A, BB] ~ x", ValueError, "'BB', which is not among the columns"),
        ("[A, g] ~ x", TypeError, "column 'g' must hold numbers"),
        ("[] ~ x", ValueError, "no responses"),
        ("[A, B] ~ x + I(2 * x)", ValueError, "collinear"),
    ]:
        with pytest.raises(error, match=message):
            qx.linear_model(formula, data=data)
    with pytest.raises(ValueError, match="must have the form '~ terms'"):
        qx.linear_model(Y, "A ~ x", data=data)


def test_what_needs_one_response_says_how_to_pick_it():
    models = qx.linear_model(f"{LEFT} ~ x", data=table())
    for call in [
        lambda: models.bootstrap(rng=1),
        models.plot,
        lambda: models.covariance,
        lambda: qx.compare(one=models, other=models),
        lambda: qx.likelihood_ratio_test(models, models),
    ]:
        with pytest.raises((TypeError, ValueError, AttributeError), match=r"models\['A'\]"):
            call()
    with pytest.raises(KeyError, match="did you mean 'B'"):
        models["b"]
    own = qx.linear_model("B ~ x", data=table())
    ours, theirs = (m.bootstrap(n_resamples=999, rng=1).standard_error for m in (models["B"], own))
    assert_allclose(ours, theirs)


def test_it_prints_and_pickles():
    models = qx.linear_model(f"{LEFT} ~ x", data=table(), cluster="site")
    assert repr(models).startswith("Linear models of 5 responses (36 rows in 8 clusters, CR2")
    assert repr(pickle.loads(pickle.dumps(models))) == repr(models)
    assert repr(models.f_test("x")).splitlines()[-1].split()[0] == "E"


def test_responses_may_be_named_by_several_levels():
    data, names = table(), [("leaf", 1), ("leaf", 2), ("root", 1)]
    Y = data[RESPONSES[:3]].set_axis(pd.MultiIndex.from_tuples(names), axis=1)
    models = qx.linear_model(Y, data["x"])
    assert models["leaf", 2].sigma == models.sigma.iloc[1]
    assert list(models.permutation_test("x", n_resamples=99, rng=1).summary().index) == names


def test_a_predictor_may_be_called_y_beside_a_matrix_of_responses():
    data = table().rename(columns={"x": "y"})
    models = qx.linear_model(data[RESPONSES].to_numpy(), "~ y", data=data)
    assert_allclose(models.params[1], qx.linear_model("B ~ y", data=data).params)
