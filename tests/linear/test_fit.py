import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from tests.linear import naive
from tests.reference import case, data_path, field

CASES = ["cars_origin", "howell_adults", "howell_adults_multiple", "howell_all", "rodent_loglog"]
COVARIANCES = ["classical", "HC0", "HC1", "HC2", "HC3"]


@pytest.mark.parametrize("name", CASES)
def test_matches_r(name):
    record, frame = case(f"lm_{name}")
    formula, r = record["spec"]["formula_R"], record["result"]
    m, rows = qx.linear_model(formula, data=frame), r["at_rows"]["row0"]
    new = frame.iloc[rows]
    found = {
        "n": m.n,
        "coef": m.params,
        "se": m.standard_error,
        "t": m.statistic,
        "p": m.pvalue,
        "ci95": np.transpose(m.interval()),
        "vcov": m.covariance,
        "sigma": m.sigma,
        "df_resid": m.df_residual,
        "r2": m.r_squared,
        "adj_r2": m.adjusted_r_squared,
        "f": m.f_test().statistic,
        "f_p": m.f_test().pvalue,
        "loglik": m.loglik,
        "aic": m.aic,
        "bic": m.bic,
        "fitted": m.predict(new),
        "confidence95": m.predict(new, interval="confidence")[["low", "high"]],
        "prediction95": m.predict(interval="prediction").iloc[rows, 1:],
        "leverage": m.leverage[rows],
        "cooks_distance": m.cooks_distance[rows],
    }
    for key, value in found.items():
        assert_allclose(value, (r | r["at_rows"])[key], rtol=1e-9, err_msg=key)
    for kind, expected in r["robust_se"].items():
        robust = qx.linear_model(formula, data=frame, covariance=kind)
        assert_allclose(robust.standard_error, expected, rtol=1e-9)


@pytest.mark.parametrize("name", ["howell_adults", "rodent_loglog"])
def test_slope_gives_pearsons_test(name):
    record, frame = case(f"cor_{name}")
    r, m = record["result"]["pearson"], qx.linear_model(frame.y, frame.x)
    found = [np.sqrt(m.r_squared), m.statistic["x"], m.df_residual, m.pvalue["x"]]
    assert_allclose(found, [r["estimate"][0], r["t"], r["df"], r["p"]["two_sided"]], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:the model fits y exactly")
@pytest.mark.parametrize("name", ["Filip", "Longley", "NoInt1", "Norris", "Wampler1", "Wampler4"])
def test_nist_to_seven_digits(name):
    path = data_path("nist", "linear", f"{name}.dat")
    text, table = path.read_text(), np.loadtxt(path, skiprows=60)
    params, errors = np.array(re.findall(r"B\d+ +(\S+\d) +(\S+\d) *$", text, re.M), float).T
    X = table[:, 1:]
    if X.shape[1] == 1 and name != "NoInt1":
        X = X ** np.arange(1, params.size)
    m = qx.linear_model(table[:, 0], X, intercept=name != "NoInt1")
    assert_allclose(m.params, params, rtol=1e-7)
    assert_allclose(m.standard_error, errors, rtol=1e-7)
    assert_allclose(m.sigma, float(re.search(r"Standard Deviation +(\d\S+)", text)[1]), rtol=1e-7)
    assert_allclose(m.r_squared, float(re.search(r"R-Squared +(\S+)", text)[1]), rtol=1e-7)
    f = float(re.search(r"^Regression .* (\S+) *$", text, re.M)[1])
    assert_allclose(m.f_test().statistic, f, rtol=1e-7)


def test_large_residuals_on_an_ill_conditioned_design():
    # Sixth differences are orthogonal to a quintic, so every coefficient is exactly 1.
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    noise = np.convolve(np.random.default_rng(0).integers(-9, 9, 15), [1, -6, 15, -20, 15, -6, 1])
    assert_allclose(qx.linear_model(1 + X.sum(axis=1) + 1e7 * noise, X).params, 1, rtol=1e-12)


@pytest.mark.parametrize(("n", "p"), [(3, 2), (64, 9), (65, 64), (9000, 6), (300_000, 2)])
@pytest.mark.parametrize("likeness", [0, 1e4])
def test_any_shape_agrees_with_lapack(n, p, likeness):
    y, X, _ = naive.sample(n, p)
    X += likeness * np.random.default_rng(1).normal(size=(n, 1))
    basis, triangle = np.linalg.qr(np.column_stack([np.ones(n), X]))
    m = qx.linear_model(y, X)
    assert_allclose(m.params, np.linalg.solve(triangle, y @ basis), rtol=1e-7)
    assert_allclose(m.leverage, (basis**2).sum(axis=1), rtol=1e-8)
    assert m.leverage.sum() == pytest.approx(p, rel=1e-14)


def test_rodents():
    mammals = field("SSDinMammals")
    species = mammals[mammals.Order == "Rodentia"].drop_duplicates("Scientific_Name")
    rodents = pd.wide_to_long(species, ["mass", "length"], "Scientific_Name", "sex", suffix="[MF]")
    formula = "np.log(mass) ~ np.log(length)"
    m = qx.linear_model(formula, data=rodents, nan_policy="omit")
    robust = qx.linear_model(formula, data=rodents, nan_policy="omit", covariance="HC3")
    assert (m.n, m.n_omitted) == (152, len(rodents) - 152)
    assert_allclose(m.params, [-0.8730517, 1.9445550], atol=1e-7)
    assert_allclose(
        [m.standard_error.iloc[1], robust.standard_error.iloc[1]], [0.1639, 0.3409], 1e-4
    )
    assert (abs(m.residuals) > 5 * m.sigma).sum() >= 1


@pytest.mark.parametrize("kind", COVARIANCES)
def test_matches_the_textbook_formulas(kind):
    y, X, design = naive.sample(300, 5)
    m, variance = qx.linear_model(y, X, covariance=kind), naive.covariance(design, y, kind)
    assert_allclose(m.params, naive.fit(design, y))
    assert_allclose(m.covariance, variance)
    assert_allclose(m.leverage, naive.leverage(design))
    assert_allclose(m.fitted + m.residuals, m.response)
    assert_allclose(m.loglik, stats.norm(0, m.residuals.std()).logpdf(m.residuals).sum())
    assert_allclose(m.aicc, m.aic + 2 * 6 * 7 / (300 - 7))
    assert_allclose(m.f_test().statistic, naive.statistic(design, y, [1, 2, 3, 4], kind))
    test = m.f_test(["x3", "x1"])
    assert_allclose(test.statistic, naive.statistic(design, y, [1, 3], kind))
    assert_allclose(test.summary().pvalue, stats.f.sf(test.statistic, 2, 295))
    assert_allclose(m.f_test("x1").pvalue, m.pvalue["x1"])
    band = m.predict(X[0], interval="confidence", confidence_level=0.8)
    reach = stats.t.ppf(0.9, 295) * np.sqrt(design[0] @ variance @ design[0])
    assert_allclose(band.iloc[0], m.fitted[0] + np.array([0, -reach, reach]))


@pytest.mark.parametrize("kind", ["classical", "HC3"])
def test_offsets_and_units_change_nothing(kind):
    y, X, _ = naive.sample(200, 3)
    y, X = (y + 1e9) - 1e9, (X + 1e9) - 1e9
    plain = qx.linear_model(y, X, covariance=kind)
    for moved in ((y + 1e9, X + 1e9), (y * 1e-120, X * [1e100, 1e-100])):
        m = qx.linear_model(*moved, covariance=kind)
        assert_allclose(m.statistic.iloc[1:], plain.statistic.iloc[1:], rtol=1e-10)
        assert_allclose(m.r_squared, plain.r_squared, rtol=1e-10)
        assert_allclose(m.f_test(["x1", "x2"]).statistic, plain.f_test().statistic, rtol=1e-10)
        assert_allclose(m.predict(moved[1]), m.fitted, rtol=1e-12)


def test_a_constant_in_any_form_centres_r_squared():
    frame = pd.DataFrame({"y": naive.sample(30, 2)[0] + 5, "g": list("abc") * 10})
    means, contrasts = (qx.linear_model(f, data=frame) for f in ("y ~ 0 + g", "y ~ g"))
    assert means.r_squared == pytest.approx(contrasts.r_squared)
    anova = stats.f_oneway(*(part for _, part in frame.groupby("g").y))
    assert means.f_test().pvalue == pytest.approx(anova.pvalue)
    assert contrasts.f_test("g").pvalue == pytest.approx(anova.pvalue)


def test_the_mean_alone_is_a_one_sample_t_test():
    y = naive.sample(30, 2)[0]
    m = qx.linear_model("y ~ 1", data={"y": y})
    assert m.pvalue["Intercept"] == pytest.approx(stats.ttest_1samp(y, 0).pvalue)
    assert m.r_squared == 0
    assert np.isnan(m.f_test().pvalue)
    assert_allclose(m.predict({"other": [1, 2]}), [y.mean()] * 2)


@pytest.mark.parametrize("n", [20, 200_000])
@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (
            "y ~ a + b + c + I(a + 0.1 * c)",
            r"'I\(a \+ 0.1 \* c\)' is a combination of 'a', 'c', so",
        ),
        ("y ~ a + I(0 * a + 0.3)", "is a combination of 'Intercept', so"),
        ("y ~ I(a + 1e8) + I(b + 1e8) + I(a - b)", r"'I\(a - b\)' is a combination of"),
        ("y ~ I(a > 0) + b + I(a <= 0)", r"combination of 'Intercept', 'I\(a > 0\)', so"),
        ("y ~ a + I(0 * b)", r"'I\(0 \* b\)' is all zero"),
    ],
)
def test_collinear_columns_are_named(n, formula, message):
    data = dict(zip("yabc", np.random.default_rng(0).normal(size=(4, n))))
    with pytest.raises(ValueError, match=message):
        qx.linear_model(formula, data=data)


@pytest.mark.parametrize("y", [[0.1, 0.2, 0.3, 0.4], [0.7] * 4, [0.0] * 4])
def test_an_exact_fit_warns(y):
    with pytest.warns(qx.DegenerateDataWarning, match="fits y exactly"):
        m = qx.linear_model(y, [1, 2, 3, 4])
    assert m.sigma == 0
    assert m.pvalue.isna().all()
    assert "sigma 0" in repr(m)
    assert np.isnan(m.r_squared) if y[0] == y[1] else m.r_squared == 1


def test_a_row_that_is_fitted_alone():
    data = {"y": [1, 2, 4, 9, 5, 7], "g": list("aaabcc")}
    with pytest.raises(ValueError, match=r"1 - leverage, which is 0 at position\(s\) 3"):
        qx.linear_model("y ~ g", data=data, covariance="HC3")
    distances = qx.linear_model("y ~ g", data=data).cooks_distance
    assert np.flatnonzero(np.isnan(distances)).tolist() == [3]


def test_the_result_prints_pickles_and_stays_as_it_is():
    data = {"<b>": [1, 2, 3, 4, 5, None], "y": [2.0, 4.5, 5.5, 8.5, 9.5, 1.0]}
    m = qx.linear_model("y ~ `<b>`", data=data, nan_policy="omit")
    assert repr(pickle.loads(pickle.dumps(m))) == repr(m)
    assert repr(m).splitlines()[0] == "Linear model of y (5 rows, classical standard errors)"
    assert repr(m).splitlines()[-1] == "  rows omitted: 1"
    assert m.summary().loc["<b>", "estimate"] == pytest.approx(1.9)
    assert "<b>" not in m._repr_html_()
    assert "on 1 and 3 degrees of freedom" in repr(m.f_test())
    with pytest.raises(ValueError, match="read-only"):
        m.residuals[0] = 0


@pytest.mark.parametrize("given", ["formula", "frame", "arrays"])
def test_editing_the_answers_or_the_data_changes_nothing_later(given):
    y, X, _ = naive.sample(30, 2)
    frame = pd.DataFrame({"y": y, "x": X[:, 0], "g": np.arange(30) % 10})
    arguments = {"formula": ("y ~ x", frame), "frame": (frame.y, frame[["x"]]), "arrays": (y, X)}
    m = qx.linear_model(*arguments[given])
    cluster = "g" if given == "formula" else np.arange(30) % 10
    names = ["params", "standard_error", "statistic", "pvalue", "covariance"]
    names += ["fitted", "residuals", "leverage", "cooks_distance"] * (given != "arrays")

    def answers():
        tables = [m.summary(), m.predict(interval="confidence"), m.f_test().summary()]
        return [*(getattr(m, name) for name in names), *m.interval(), *tables]

    def resampled():
        return m.bootstrap(cluster=cluster, rng=1).summary()

    before = [answer.copy(deep=True).to_csv() for answer in [*answers(), resampled()]]
    for answer in answers():
        answer.iloc[:] = 0
        answer.index.name = "edited"
    m.predict()[:] = 0
    frame.iloc[:], y[:], X[:] = 0, 0, 0
    assert [answer.to_csv() for answer in [*answers(), resampled()]] == before


@pytest.mark.parametrize("gap", [1.0, 1e-2, 2e-4, 5e-5, 1e-9])
def test_the_basis_is_orthonormal_on_either_side_of_the_limit_of_cholesky(gap):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 1)) + gap * rng.normal(size=(300, 6))
    fit = qx.linear_model(rng.normal(size=300), X * 10.0 ** np.arange(-9, 9, 3))._fit
    np.testing.assert_allclose(fit.basis @ fit.basis.T, np.eye(7), atol=2e-14)
    singular = np.linalg.svd(np.c_[np.ones(300), X] / np.sqrt(300), compute_uv=False)
    assert 0.2 < fit.condition * singular[-1] < 2
