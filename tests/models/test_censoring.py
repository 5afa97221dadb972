"""Fits to censored data, as users state them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import quincunx as qx
from tests.distributions.families import CASES
from tests.distributions.test_censored import every_continuous_family
from tests.reference import case, floats

INF = np.inf
KINDS = ["right", "left", "both sides", "intervals"]


def censored(law, n, kind, seed=1):
    """Each row's limits, and the response and keywords that state them."""
    x, *visits = law.rvs((3, n), rng=seed)
    first, second = np.sort(visits, axis=0)
    if kind == "intervals":
        stage = np.where(np.arange(n) % 4, (x > first) * 1 + (x > second), 3)
        lower = np.choose(stage, [-INF, first, second, x])
        upper = np.choose(stage, [first, second, INF, x])
        return lower, upper, {"x": lower, "upper": upper}
    left, right = (x < first) & (kind != "right"), (x > second) & (kind != "left")
    x = np.where(left, first, np.where(right, second, x))
    flags = {"left_censored": left, "right_censored": right}
    keywords = {name: flag for name, flag in flags.items() if flag.any()}
    return np.where(left, -INF, x), np.where(right, INF, x), {"x": x, **keywords}


@np.errstate(divide="ignore", invalid="ignore")
def loglik_of(twin, lower, upper):
    mass = np.where(lower < upper, twin.cdf(upper) - twin.cdf(lower), twin.pdf(lower))
    return np.log(np.where(upper == INF, twin.sf(lower), mass)).sum(axis=-1)


def patients(n=90, seed=1):
    rng = np.random.default_rng(seed)
    age, is_treated = rng.normal(size=n).round(1), np.arange(n) % 3 == 0
    life = np.exp(2 - 0.3 * age + 0.5 * is_treated) * rng.weibull(1.5, n)
    end = rng.uniform(2, 20, n)
    time, alive = np.minimum(life, end), life > end
    columns = {"time": time, "alive": alive, "age": age, "arm": np.where(is_treated, "new", "old")}
    limits = {"low": np.floor(time), "high": np.where(alive, INF, np.floor(time) + 1)}
    return pd.DataFrame({**columns, **limits, "k": rng.integers(0, 4, n)})


STATEMENTS = pytest.mark.parametrize(
    ("y", "keywords"),
    [
        ("time", {"right_censored": "alive"}),
        ("time", {"left_censored": "alive"}),
        ("low", {"upper": "high"}),
    ],
    ids=["right", "left", "intervals"],
)


def assert_same_fit(a, b):
    assert_allclose(a.params, b.params, 1e-6)
    assert_allclose(a.standard_error, b.standard_error, 1e-5)
    assert_allclose([a.loglik, a.bic, a.n], [b.loglik, b.bic, b.n], 1e-10)


# Answers computed elsewhere


@pytest.mark.parametrize("name", ["lung_weibull", "salinity_interval"])
def test_cases_computed_in_r(name):
    record, data = case(f"model_{name}")
    if "right" in data:
        data["right"] = floats(data["right"])
    spec, expected = record["spec"], record["result"]
    fit = qx.fit(getattr(qx, spec["family"]), spec["formula"], data, **spec["options"])
    assert_allclose(fit.params, pd.Series(expected["estimate"])[fit.params.index], 1e-7)
    assert_allclose(fit.standard_error[list(expected["se"])], list(expected["se"].values()), 1e-6)
    assert_allclose([fit.loglik, fit.n], [expected["loglik"], expected["n"]], 1e-11)


SCIPY = {
    qx.Normal: stats.norm.fit,
    qx.Weibull: lambda data: stats.weibull_min.fit(data, floc=0)[::2],
    qx.Gamma: lambda data: stats.gamma.fit(data, floc=0)[::2],
    qx.Beta: lambda data: stats.beta.fit(data, floc=0, fscale=1)[:2],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", SCIPY, ids=lambda family: family.__name__)
def test_estimates_agree_with_scipy(family, kind):
    entry = next(entry for entry in CASES if entry.family is family)
    lower, upper, statement = censored(entry.build(entry.usual), 40, kind)
    theirs = SCIPY[family](stats.CensoredData.interval_censored(lower, upper))
    assert_allclose(qx.fit(family, **statement).params, theirs, 1e-4)


@every_continuous_family
@pytest.mark.parametrize("kind", KINDS)
def test_every_family_reaches_the_maximum_of_scipys_likelihood(case, kind):
    """It falls alike on both sides of the estimate, by as much as the covariance says."""
    law = qx.StudentT(2, 1, 2) if case.family is qx.StudentT else case.build(case.usual)
    lower, upper, statement = censored(law, 400, kind, seed=4)
    given = {p.name: law.params[p.name] for p in case.family.parameters if p.given}
    fit = qx.fit(case.family, **statement, **given)

    def loglik(points):
        values = given | dict(zip(fit.params.index, np.atleast_2d(points).T[..., None]))
        return loglik_of(case.twin(*(values[name] for name in law.params)), lower, upper)

    point = fit.params.to_numpy()
    assert_allclose(fit.loglik, loglik(point), 1e-10)
    if case.family is qx.Uniform:  # its maximum lies on an edge or a kink
        steps = np.random.default_rng(1).normal(0, 0.01, (200, 2))
        assert (loglik(point + steps) < fit.loglik).all()
        return
    steps = 0.01 * np.linalg.cholesky(fit.covariance).T
    up, down = fit.loglik - loglik(point + steps), fit.loglik - loglik(point - steps)
    assert_allclose(up + down, 1e-4, 0.01)
    assert_allclose(up, down, 0.1)


def test_wide_intervals_with_one_open():
    fit = qx.fit(qx.Weibull, [2, 20, 200, 5, 500], upper=[20, 200, 2000, 50, INF])
    assert_allclose(fit.params, [0.5388348, 253.34378], 1e-6)


def test_an_exponential_rate_is_events_over_exposure():
    data = patients()
    fit, events = qx.fit(qx.Exponential, "time", data, right_censored="alive"), (~data.alive).sum()
    assert_allclose(fit.params, events / data.time.sum(), 1e-9)
    assert_allclose(fit.standard_error, events**0.5 / data.time.sum(), 1e-7)


def test_one_inspection_of_each_row_is_a_probit_regression():
    rng = np.random.default_rng(1)
    age = rng.uniform(8, 18, 200)
    begun = rng.normal(13, 1.5, 200) < age
    mu, sigma = qx.fit(qx.Normal, age, left_censored=begun, right_censored=~begun).params
    probit = qx.fit(qx.Binomial, "begun ~ age", {"begun": begun, "age": age}, link="probit")
    assert_allclose([-mu / sigma, 1 / sigma], probit.params, 1e-6)


@pytest.mark.parametrize("family", [qx.Normal, qx.Weibull, qx.Gamma, qx.LogNormal])
def test_very_narrow_intervals_give_the_exact_fit(family):
    x = patients().time.to_numpy()
    exact, narrow = qx.fit(family, x), qx.fit(family, x, upper=(upper := x * (1 + 1e-13)))
    assert_allclose(narrow.params, exact.params, 1e-7)
    assert_allclose(narrow.standard_error, exact.standard_error, 1e-6)
    assert_allclose(narrow.loglik, exact.loglik + np.log(upper - x).sum(), 1e-11)


def test_a_row_censored_beyond_underflow_pulls_the_fit_as_it_should():
    x = np.append(qx.Normal(0, 1).rvs(9, rng=1), 1000)
    fit = qx.fit(qx.Normal, x, right_censored=x == 1000, sigma=1)
    hazard = lambda z: np.exp(stats.norm.logpdf(z) - stats.norm.logsf(z))  # noqa: E731
    root = optimize.brentq(lambda mu: (x[:-1] - mu).sum() + hazard(1000 - mu), 0, 200)
    assert_allclose(fit.params, root, 1e-9)


# With the rest of the interface


@STATEMENTS
def test_a_curve_and_a_formula_agree(y, keywords):
    data = patients()
    curve = qx.Likelihood(
        qx.Weibull, y, data, scale=lambda age, a, b: np.exp(a + b * age), **keywords
    ).fit({"a": 0, "b": 0})
    formula = qx.fit(qx.Weibull, f"{y} ~ age", data, **keywords)
    ours = ["a", "b", "shape"]
    assert_allclose(curve.params[ours], formula.params, 1e-6)
    assert_allclose([end[ours] for end in curve.interval()], formula.interval(), 1e-5)
    assert_allclose(curve.predict({"age": [0, 1]}), formula.predict({"age": [0, 1]}), 1e-6)


@pytest.mark.parametrize("kind", ["right", "intervals"])
@pytest.mark.parametrize(
    ("law", "spread"),
    [
        (qx.Normal(10, 3), "sigma"),
        (qx.LogNormal(1, 0.5), "sigma"),
        (qx.Exponential(0.5), None),
        (qx.Gamma(2.5, scale=3), "shape"),
        (qx.Weibull(1.5, scale=10), "shape"),
        (qx.BetaProportion(0.3, 8), "phi"),
    ],
    ids=str,
)
def test_a_factor_in_every_parameter_fits_its_levels_apart(law, spread, kind):
    keywords = censored(law, 80, kind)[2]
    data = pd.DataFrame({"x": keywords.pop("x"), "site": np.repeat(["a", "b"], 40)})
    formulas = {spread: "~ site"} if spread else {}
    fit = qx.fit(type(law), "x ~ site", data, **keywords, **formulas)
    apart = qx.fit(type(law), "x", data, by="site", **keywords)
    assert_allclose(fit.loglik, apart["a"].loglik + apart["b"].loglik, 1e-10)
    means = [apart[site].distribution.mean() for site in "ab"]
    assert_allclose(fit.predict({"site": ["a", "b"]}), means, 1e-6)


def test_a_level_with_no_events_has_an_infinite_coefficient():
    data = patients()
    data.loc[data.arm == "old", "alive"] = True
    with pytest.warns(qx.QuincunxWarning, match=r"arm\[T.old\]"):
        fit = qx.fit(qx.Weibull, "time ~ age + arm", data, right_censored="alive")
    rest = qx.fit(qx.Weibull, "time ~ age", data[data.arm == "new"], right_censored="alive")
    assert fit.params["arm[T.old]"] == INF
    assert_allclose(fit.params[rest.params.index], rest.params, 1e-6)
    assert_allclose(fit.standard_error[rest.params.index], rest.standard_error, 1e-5)


def test_a_joint_fit_takes_a_table_whose_rows_are_all_censored():
    data = patients()
    dead, alive = (rows for _, rows in data.groupby("alive"))
    parts = (qx.Likelihood(qx.Weibull, "time", t, right_censored="alive") for t in (dead, alive))
    joint = qx.joint(*parts, shared=["shape", "scale"])
    assert_same_fit(joint.fit(), qx.fit(qx.Weibull, "time", data, right_censored="alive"))


@STATEMENTS
@pytest.mark.parametrize("terms", ["", " ~ age + arm"])
@pytest.mark.parametrize("family", [qx.Weibull, qx.Gamma])
def test_counts_are_repeated_rows(family, terms, y, keywords):
    data = patients()
    counted = qx.fit(family, y + terms, data, counts="k", **keywords)
    repeated = qx.fit(family, y + terms, data.loc[data.index.repeat(data.k)], **keywords)
    assert_same_fit(counted, repeated)
    assert repr(counted).splitlines()[0] == repr(repeated).splitlines()[0]


@STATEMENTS
@pytest.mark.parametrize("terms", ["", " ~ age"])
def test_groups_are_fitted_as_if_alone_even_if_one_has_no_censored_row(terms, y, keywords):
    data = patients()
    seen = data.arm == "new"
    data.loc[seen, "alive"], data.loc[seen, ["low", "high"]] = False, data.time[seen]
    fits = qx.fit(qx.LogNormal, y + terms, data, by="arm", **keywords)
    for arm, rows in data.groupby("arm"):
        assert_same_fit(fits[arm], qx.fit(qx.LogNormal, y + terms, rows, **keywords))


@STATEMENTS
def test_a_profile_ends_where_the_deviance_reaches_its_cut(y, keywords):
    likelihood = qx.Likelihood(qx.Gamma, y, patients(), **keywords)
    fit = likelihood.fit()
    for end in fit.interval():
        for name, value in end.items():
            held = likelihood.fit(fixed={name: value})
            assert_allclose(2 * (fit.loglik - held.loglik), stats.chi2.ppf(0.95, 1), 1e-5)
    grid = likelihood.grid(**{name: [0.9 * v, v, 1.1 * v] for name, v in fit.params.items()})
    assert_allclose([grid.loglik[1, 1], grid.loglik.max()], fit.loglik, 1e-12)


@pytest.mark.filterwarnings("ignore:.*the refit failed")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", [qx.Weibull, qx.Gamma])
def test_every_row_refit_is_the_fit_of_some_resample(family, kind):
    """Of the 35 resamples of 4 rows, those that have a maximum give all the replicates."""
    lower = np.array([1, 2, 4, 1.0])  # the refits merge the rows that are alike
    upper = lower.copy()
    lower[1], upper[1] = {"right": (2, INF), "intervals": (2, 3)}.get(kind, (0, 2))
    upper[2] = INF if kind == "both sides" else upper[2]
    likelihood = qx.Likelihood(family, lower, upper=upper)
    possible = []
    for counts in np.ndindex(5, 5, 5, 5):
        if sum(counts) == 4:
            rows = qx.Likelihood(family, lower, upper=upper, counts=counts)
            try:
                possible.append(rows.fit(fixed={"shape": 2}).params["scale"])
            except (qx.FitError, ValueError):
                continue
    refits = likelihood.fit(fixed={"shape": 2}).bootstrap(99, scheme="rows", rng=1)
    found = np.ravel(refits.bootstrap_distribution)
    found = found[np.isfinite(found)]
    assert np.unique(found.round(6)).size > 8
    assert np.abs(found[:, None] / possible - 1).min(axis=1).max() < 1e-5


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("law", [qx.Weibull(1.5, scale=10), qx.LogNormal(1, 0.5)], ids=str)
def test_profile_intervals_cover_in_samples_of_30(law, kind):
    """Their true coverage is 0.93 to 0.95; three Monte Carlo errors are allowed beyond that."""
    sets = 400
    statement = censored(law, 30 * sets, kind)[2]
    fits = qx.fit(type(law), **statement, by=np.arange(sets).repeat(30))
    low, high = np.array([fits[key].interval() for key in range(sets)]).swapaxes(0, 1)
    truth = np.array(list(law.params.values()))
    coverage = ((low < truth) & (truth < high)).mean(axis=0)
    assert_allclose(coverage, 0.94, atol=0.01 + 3 * np.sqrt(0.06 * 0.94 / sets))


def test_flags_of_any_type_give_one_fit_and_are_left_as_they_were():
    pl = pytest.importorskip("polars")
    data = patients()
    expected = qx.fit(qx.Weibull, "time", data, right_censored="alive")
    for dtype in ("boolean", "Int8", "uint8", "float32", "category", object):
        frame = data.astype({"alive": dtype})
        before = frame.copy()
        assert_same_fit(qx.fit(qx.Weibull, "time", frame, right_censored="alive"), expected)
        pd.testing.assert_frame_equal(frame, before)
    frame = pl.DataFrame({name: data[name].to_numpy() for name in ("time", "alive")})
    assert_same_fit(qx.fit(qx.Weibull, "time", frame, right_censored="alive"), expected)
    assert_same_fit(qx.fit(qx.Weibull, list(data.time), right_censored=list(data.alive)), expected)


def test_a_row_with_a_missing_flag_is_omitted_on_request():
    data = patients().astype({"alive": "boolean"})
    data.loc[3, "alive"] = pd.NA
    with pytest.raises(ValueError, match="alive"):
        qx.fit(qx.Weibull, "time", data, right_censored="alive")
    fit = qx.fit(qx.Weibull, "time", data, right_censored="alive", nan_policy="omit")
    assert_same_fit(fit, qx.fit(qx.Weibull, "time", data.drop(3), right_censored="alive"))
    assert fit.n_omitted == 1


def test_the_ends_of_the_support_are_open_ends():
    expected = qx.fit(qx.Beta, [0.1, 0.3, 0.5, 0.6], left_censored=[1, 0, 0, 0])
    for low in (0, -INF):
        assert_same_fit(qx.fit(qx.Beta, [low, 0.3, 0.5, 0.6], upper=[0.1, 0.3, 0.5, 0.6]), expected)
    more = qx.fit(qx.Beta, [0, 0.3, 0.5, 0.6, 0], upper=[0.1, 0.3, 0.5, 0.6, 1])
    assert_allclose([*more.params, more.loglik], [*expected.params, expected.loglik], 1e-7)


def test_a_fit_says_how_many_rows_are_censored_and_can_be_pickled():
    fit = qx.fit(qx.Gamma, [0, 1, 2, 3, 4, 5], upper=[2, 1, 3, 5, INF, 5])
    assert "1 right-censored, 1 left-censored, 2 interval-censored" in repr(fit)
    assert type(fit.distribution) is qx.Gamma
    assert_array_equal(pickle.loads(pickle.dumps(fit)).interval(), fit.interval())


# Refusals


TABLE = pd.DataFrame(
    {
        "time": [3.0, 5, 8, 13],
        "alive": [False, True, False, True],
        "status": [2, 1, 2, 1],
        "state": ["dead", "alive", "dead", "alive"],
        "always": [True] * 4,
        "early": [4, 5, 7, INF],
        "open": [4, 5, 9, np.nan],
        "debt": [3.0, -5, 8, 13],
    }
)


@pytest.mark.parametrize(
    ("y", "keywords", "error", "message"),
    [
        ("time", {"upper": "early"}, ValueError, r"'early'\) holds 7 in row 2.*wrong order"),
        ("time", {"right_censored": "always"}, ValueError, "every row of time .* on the right"),
        ("time ~ 1", {"left_censored": "always"}, ValueError, "every row of time .* on the left"),
        ("time", {"right_censored": "status"}, ValueError, r"'status'\) holds 2 in row 0"),
        ("time", {"right_censored": "state"}, TypeError, r"'state'\) holds 'dead'"),
        ("time", {"right_censored": True}, TypeError, "right_censored is True"),
        ("time", {"right_censored": [True]}, ValueError, "right_censored"),
        ("time", {"right_censored": "alive", "left_censored": "always"}, ValueError, "in row 1"),
        ("time", {"right_censored": "alive", "upper": "early"}, TypeError, "use upper alone"),
        ("time", {"upper": "open", "nan_policy": "omit"}, ValueError, r"'open'\) .* row 3.*np.inf"),
        ("debt", {"right_censored": "alive"}, ValueError, r"'debt'\) .* -5 and inf in row 1"),
        ("early", {"right_censored": "alive"}, ValueError, "early"),
        ("time", {"right_censored": "alive", "method": "moments"}, ValueError, "no sample moments"),
    ],
)
def test_bad_input_is_named(y, keywords, error, message):
    with pytest.raises(error, match=message):
        qx.fit(qx.Weibull, y, TABLE, **keywords)


@pytest.mark.parametrize("family", [qx.Poisson, qx.ZeroInflatedPoisson])
def test_counts_cannot_be_censored(family):
    with pytest.raises(TypeError, match=rf"'alive'\) was given, but {family.__name__}"):
        qx.fit(family, "time", TABLE, right_censored="alive")


@pytest.mark.parametrize(
    ("times", "alive"),
    [([7100, 8200, 11900, 13100, 13900], [1, 1, 1, 1, 0]), ([30, 50, 80, 80], [1, 1, 0, 0])],
)
def test_failures_only_at_the_last_time_blame_the_shape(times, alive):
    with pytest.raises(qx.FitError, match=r"shape goes to \+inf") as caught:
        qx.fit(qx.Weibull, times, right_censored=alive)
    assert "scale goes" not in str(caught.value)


def test_the_bootstrap_redraws_rows_unless_told_otherwise():
    fit = qx.fit(qx.Weibull, "time", patients(), right_censored="alive")
    unasked, rows = fit.bootstrap(999, rng=1), fit.bootstrap(999, scheme="rows", rng=1)
    assert np.array_equal(unasked.bootstrap_distribution, rows.bootstrap_distribution)


def test_whatever_needs_new_responses_says_why_there_are_none():
    data = patients()
    small, large = (
        qx.fit(qx.Weibull, f"time ~ {terms}", data, right_censored="alive")
        for terms in ("1", "age")
    )
    for call in (
        lambda: large.bootstrap(99, scheme="parametric"),
        lambda: qx.likelihood_ratio_test(small, large, n_resamples=99),
        large.simulate,
        large.goodness_of_fit,
    ):
        with pytest.raises(ValueError, match="censored responses cannot be simulated"):
            call()
