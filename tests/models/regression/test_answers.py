"""Formulas against R's answers, statsmodels, and SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import quincunx as qx
from tests.reference import case
from tests.regressions import (
    FAMILIES,
    FORMULA,
    INVERSES,
    TRIALS,
    assert_is_the_maximum,
    assert_same_fit,
    design_of,
    log_density,
    sample,
)

CASES = [
    *("birthwt_logit", "cats_unequal_sigma", "cbpp_betabinomial", "insurance_offset"),
    *("quine_negbin", "snails_probit", "titanic_counts", "trees_gamma", "articles_zero_negbin"),
]


def name_of(family):
    return family.__name__


@pytest.mark.parametrize("name", CASES)
def test_published_models(name):
    record, frame = case(f"model_{name}")
    spec, known = record["spec"], record["result"]
    fit = qx.fit(getattr(qx, spec["family"]), spec["formula"], frame, **spec["options"])
    assert (fit.n, set(fit.params.index)) == (known["n"], set(known["estimate"]))
    assert known["loglik"] - 1e-8 < fit.loglik < known["loglik"] + 1e-5
    gaps = (fit.params - pd.Series(known["estimate"])) / fit.standard_error
    assert_allclose(gaps, 0, atol=2e-3)
    assert_allclose(fit.standard_error[list(known["se"])], list(known["se"].values()), 1e-3)


@pytest.mark.parametrize("family", FAMILIES, ids=name_of)
def test_every_family_without_a_start(family):
    frame, (link, law, others, given) = sample(family), FAMILIES[family]
    fit, design = qx.fit(family, FORMULA, frame, **given), design_of(frame)
    assert list(fit.params.index) == ["Intercept", "x", "g[T.b]", "g[T.c]", *others]

    def loglik(point):
        return log_density(law(INVERSES[link](design @ point[:4]), *point[4:]), frame["y"]).sum()

    assert_is_the_maximum(fit, loglik)


@pytest.mark.parametrize(
    ("family", "name"),
    [(family, name) for family, (_, _, others, _) in FAMILIES.items() for name in others],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_formula_for_every_other_parameter(family, name):
    frame, (link, law, others, given) = sample(family, 600), FAMILIES[family]
    fit, design = qx.fit(family, FORMULA, frame, **given, **{name: "~ x"}), design_of(frame)
    inverse = INVERSES[{"zero": "logit", "fraction": "logit", "xi": "identity"}.get(name, "log")]

    def loglik(point):
        p = dict(zip(fit.params.index, point))
        p[name] = inverse(p[f"{name}.Intercept"] + p[f"{name}.x"] * design[:, 1])
        quantity = INVERSES[link](design @ point[:4])
        return log_density(law(quantity, *(p[other] for other in others)), frame["y"]).sum()

    assert_is_the_maximum(fit, loglik)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("family", "link"),
    [
        *((qx.Binomial, link) for link in ("logit", "probit", "cloglog", "log", "identity")),
        *((qx.Poisson, link) for link in ("log", "identity")),
        *((family, link) for family in (qx.Gamma, qx.Normal) for link in ("log", "identity")),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_links_and_offsets_match_statsmodels(family, link):
    frame, formula = sample(family), "y ~ x * g + np.log(z)"
    kind = getattr(sm.families, "Gaussian" if family is qx.Normal else family.__name__)
    kind = kind(getattr(sm.families.links, "CLogLog" if link == "cloglog" else link.title())())
    fit = qx.fit(family, formula, frame, link=link, offset="z / 20", **FAMILIES[family][3])
    frame["rest"] = TRIALS - frame["y"]
    formula = formula.replace("y ~", "y + rest ~") if family is qx.Binomial else formula
    model = smf.glm(formula, frame, family=kind, offset=frame["z"] / 20)
    theirs = model.fit(0.99 * fit.params[model.exog_names].to_numpy(), tol=1e-12)
    assert_allclose(fit.params[model.exog_names], theirs.params, atol=1e-5)
    trials = TRIALS if family is qx.Binomial else 1
    assert_allclose(fit.predict(frame.iloc[:9]) / trials, theirs.fittedvalues[:9], 1e-5)
    if family.discrete:
        assert_allclose(fit.loglik, theirs.llf)
        covariance = np.linalg.inv(-model.hessian(theirs.params, observed=True))
        assert_allclose(fit.standard_error[model.exog_names], covariance.diagonal() ** 0.5, 1e-4)


@pytest.mark.parametrize("size", [7, 16, 17, 513, 40_000])
@pytest.mark.parametrize("family", [qx.Binomial, qx.Poisson], ids=name_of)
def test_logistic_and_poisson_of_any_length(family, size):
    rng = np.random.default_rng(size)
    frame = pd.DataFrame({"x": np.arange(size) % 3, "z": rng.normal(size=size)})
    frame["y"] = (np.arange(size) % 2) * (1 if family is qx.Binomial else 1 + frame["x"])
    fit = qx.fit(family, "y ~ x + z", frame)
    theirs = (smf.logit if family is qx.Binomial else smf.poisson)("y ~ x + z", frame).fit(disp=0)
    assert_allclose(fit.params, theirs.params, atol=1e-7)
    assert_allclose(fit.covariance, theirs.cov_params(), 1e-4, 1e-9)
    assert_allclose(fit.loglik, theirs.llf, 1e-11)


@pytest.mark.parametrize("rare", [0, 3])
def test_many_rows_are_searched_on_a_sample_only_if_it_has_every_level(rare):
    frame = sample(qx.StudentT, 6000)
    frame.loc[frame.index[frame["g"] == "c"][rare:], "g"] = "b" if rare else "c"
    fit, design = qx.fit(qx.StudentT, FORMULA, frame), design_of(frame)
    assert (fit._setup.model.thinned(fit.params.to_numpy()) is None) == bool(rare)
    assert_is_the_maximum(
        fit, lambda p: stats.t.logpdf(frame["y"], p[4], design @ p[:4], p[5]).sum()
    )


def test_five_hundred_coefficients():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"g": np.arange(3000) % 499, "x": rng.normal(size=3000)})
    frame["y"] = rng.poisson(np.exp(2 + 0.3 * frame["x"]))
    fit = qx.fit(qx.Poisson, "y ~ C(g) + x", frame)
    design = np.column_stack([np.ones(3000), np.eye(499)[frame["g"], 1:], frame["x"]])
    rates = np.exp(design @ fit.params.to_numpy())
    assert_allclose((frame["y"] - rates) @ design, 0, atol=1e-5)
    covariance = np.linalg.inv(design.T * rates @ design)
    assert_allclose(fit.standard_error, covariance.diagonal() ** 0.5, 1e-4)


@pytest.mark.parametrize("mean", [1e-2, 1e3, 1e9])
def test_poisson_counts_of_any_size(mean):
    rng = np.random.default_rng(1)
    x = rng.uniform(size=2000)
    y = rng.poisson(mean * np.exp(x))
    fit = qx.fit(qx.Poisson, "y ~ x", {"x": x, "y": y})
    assert_is_the_maximum(fit, lambda b: qx.Poisson(np.exp(b[0] + b[1] * x)).logpmf(y).sum())


@pytest.mark.parametrize("family", [qx.Binomial, qx.Poisson, qx.Gamma, qx.StudentT], ids=name_of)
def test_units_and_origins_do_not_matter(family):
    frame, given = sample(family), FAMILIES[family][3]
    plain = qx.fit(family, FORMULA, frame, **given)
    for scale, shift in (1e-9, 0), (1e12, 0), (1, 2020):
        fit = qx.fit(family, FORMULA, frame.assign(x=frame["x"] * scale + shift), **given)
        assert_allclose(fit.loglik, plain.loglik, 1e-9)
        assert_allclose(fit.params["x"] * scale, plain.params["x"], 1e-5)
        assert_allclose(fit.standard_error["x"] * scale, plain.standard_error["x"], 1e-3)


@pytest.mark.parametrize("family", [qx.Weibull, qx.LogNormal, qx.Gamma], ids=name_of)
def test_censored_formulas(family):
    frame, (link, law, others, _) = sample(family), FAMILIES[family]
    frame["low"], frame["high"] = np.floor(frame["y"]), np.floor(frame["y"]) + 1
    frame.loc[frame["y"] > 6, ["low", "high"]] = 6, np.inf
    (name,) = others
    fit = qx.fit(family, "low ~ x + g", frame, upper="high", **{name: "~ 1"})

    def loglik(point):
        fitted = law(INVERSES[link](design_of(frame) @ point[:4]), np.exp(point[4]))
        return np.log(fitted.sf(frame["low"]) - fitted.sf(frame["high"])).sum()

    assert_is_the_maximum(fit, loglik)


def test_a_formula_beside_a_function():
    frame = sample(qx.Normal)
    fit = qx.fit(qx.Normal, FORMULA, frame, sigma=lambda z, a, b: a * z**b, start={"a": 1, "b": 0})
    same = qx.fit(qx.Normal, FORMULA, frame, sigma="~ np.log(z)")
    assert_allclose([fit.loglik, fit.params["b"]], [same.loglik, same.params.iloc[-1]], 1e-5)
    mean = {"mu": lambda x, a, b: a + b * x, "start": {"a": 0, "b": 0}}
    fit = qx.fit(qx.Normal, "y", frame, sigma="~ g", **mean)
    assert_allclose(fit.loglik, qx.fit(qx.Normal, "y ~ x", frame, sigma="~ g").loglik)


def test_profile_intervals_are_where_the_deviance_is_cut():
    frame = sample(qx.Poisson, 40)
    ends = qx.fit(qx.Poisson, FORMULA, frame).interval(parameters=["x"])
    top = smf.poisson(FORMULA, frame).fit(disp=0).llf
    for end in ends:
        held = smf.poisson("y ~ g", frame, offset=end["x"] * frame["x"]).fit(disp=0).llf
        assert_allclose(2 * (top - held), stats.chi2(1).ppf(0.95), 1e-4)


def test_fixed_and_bounded_coefficients():
    frame = sample(qx.Poisson)
    offset = qx.fit(qx.Poisson, "y ~ g", frame, offset="0.1 * x")
    fixed = qx.fit(qx.Poisson, FORMULA, frame, fixed={"x": 0.1})
    bounded = qx.fit(qx.Poisson, FORMULA, frame, bounds={"x": (None, 0.1)})
    assert bounded.at_bound == ("x",)
    for fit in fixed, bounded:
        assert_allclose(fit.params.drop("x"), offset.params, 1e-6)


@pytest.mark.parametrize("family", [qx.Binomial, qx.Poisson], ids=name_of)
def test_grids_far_into_the_tails(family):
    frame = sample(qx.Poisson, 50)
    frame["y"] = frame["y"] > 2 if family is qx.Binomial else frame["y"]
    values = np.array([-900, -40, -1, 0, 0.5, 40, 600.0])
    likelihood = qx.Likelihood(family, "y ~ x", frame)
    eta = values[:, None, None] + values[2:5, None] * frame["x"].to_numpy()
    y = frame["y"].to_numpy(float)
    if family is qx.Binomial:
        expected = special.log_expit((2 * y - 1) * eta).sum(-1)
    else:
        expected = (y * eta - np.exp(eta) - special.gammaln(y + 1)).sum(-1)
    assert_allclose(likelihood.grid(Intercept=values, x=values[2:5]).loglik, expected, 1e-12)


@pytest.mark.parametrize("scheme", ["rows", "parametric"])
@pytest.mark.parametrize("family", [qx.Binomial, qx.Poisson, qx.Gamma], ids=name_of)
def test_refits_are_those_of_the_same_curve_as_a_function(family, scheme):
    frame = sample(family, 150)
    frame["y"] = frame["y"] > 9 if family is qx.Binomial else frame["y"]
    curves = {
        qx.Binomial: {"n": 1, "p": lambda x, a, b: 1 / (1 + np.exp(-a - b * x))},
        qx.Poisson: {"rate": lambda x, a, b: np.exp(a + b * x)},
        qx.Gamma: {"scale": lambda x, a, b, shape: np.exp(a + b * x) / shape},
    }
    by_hand = qx.fit(family, "y", frame, start={"a": 0, "b": 0}, **curves[family])
    ours, theirs = (
        fit.bootstrap(200, scheme=scheme, rng=1).bootstrap_distribution
        for fit in (qx.fit(family, "y ~ x", frame), by_hand)
    )
    order = [list(by_hand.params.index).index(name) for name in "ab"]
    assert_allclose(ours[:2], theirs[order], atol=1e-4)


def test_joint_formulas_share_coefficients():
    frame = sample(qx.Poisson)
    parts = [qx.Likelihood(qx.Poisson, "y ~ x", frame[frame["h"] == h]) for h in "uv"]
    fit, one = qx.joint(*parts, shared="x").fit(), qx.fit(qx.Poisson, "y ~ x + h", frame)
    assert_allclose([fit.loglik, fit.params["x"]], [one.loglik, one.params["x"]], 1e-6)


@pytest.mark.parametrize("groups", [3, 20])
@pytest.mark.parametrize("family", [qx.Poisson, qx.Gamma, qx.StudentT], ids=name_of)
def test_groups_are_fitted_as_if_alone(family, groups):
    frame = sample(family, 60 * groups).assign(site=np.arange(60 * groups) % groups)
    frame.loc[frame["site"] == 1, "g"] = frame["g"].replace("a", "b")  # another baseline
    given = {"df": 4} if family is qx.StudentT else {}
    fits = qx.fit(family, FORMULA, frame, by="site", offset="np.log(z)", **given)
    for site, rows in frame.groupby("site"):
        assert_same_fit(fits[site], qx.fit(family, FORMULA, rows, offset="np.log(z)", **given))
    assert len(fits.summary()) == sum(len(fit.params) for fit in fits.values())


def test_wald_and_profile_intervals_cover():
    rng, groups = np.random.default_rng(1), 400
    x, site = rng.uniform(-1, 1, 60 * groups), np.arange(60 * groups) % groups
    y = rng.binomial(1, special.expit(0.3 + x))
    fits = qx.fit(qx.Binomial, "y ~ x", {"x": x, "y": y}, by=site)
    for method in "wald", "profile":
        ends = np.array([fit.interval(method=method, parameters="x") for fit in fits.values()])
        covered = np.mean((ends[:, 0] < 1) & (ends[:, 1] > 1))
        assert abs(covered - 0.95) < 3.5 * np.sqrt(0.95 * 0.05 / groups)


@pytest.mark.parametrize("family", [qx.Binomial, qx.Poisson])
def test_a_wide_regression_sets_out_from_beside_its_peak(family):
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=3000) for j in range(160)}
    linear = 0.3 + sum(rng.normal(0, 0.06) * x for x in data.values())
    data["y"] = rng.poisson(np.exp(linear)) if family is qx.Poisson else rng.logistic(linear) > 0
    fit = qx.fit(family, "y ~ .", data)
    (start,) = fit._setup.model.completions(fit._setup.start)
    assert 0 <= fit.loglik - fit._setup.solver.values(start)[0] < 0.01
