"""Kinds of fit that are easy to get wrong. Answers come from closed forms or from SciPy alone."""

import itertools

import numpy as np
import pytest
from numpy import exp, log
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import quincunx as qx
from tests.reference import field

from_function = qx.Likelihood.from_function
CUT, EDGE_CUT = stats.chi2.ppf(0.95, [1, 2])
POSITIVE = (0, None)
FIVE = np.array([1.0, 2, 3, 5, 9])
WEIBULL = {"start": {"shape": 1, "scale": 100}, "bounds": {"shape": POSITIVE, "scale": POSITIVE}}


def least(cost, low, high):
    return optimize.minimize_scalar(cost, bounds=(low, high), options={"xatol": 1e-12})


def simplex(cost, start):
    options = {"xatol": 1e-9, "fatol": 1e-11, "maxfev": 20_000, "adaptive": True}
    return optimize.minimize(cost, start, method="Nelder-Mead", options=options)


# A bound at or near the maximum


@pytest.mark.parametrize(
    ("mean", "low", "high"),
    [
        *[(-1, 0, np.inf), (1, 1.01, 5), (1, 0.999999, 5), (1, 1 + 1e-9, 5)],
        *[(1, -np.inf, 0), (1, -5, 0.99), (1, -5, 1.000001), (1, 0.9999, 1.0001), (1, 1e3, 2e3)],
    ],
)
def test_a_bounded_normal_mean(mean, low, high):
    fit = qx.fit(qx.Normal, np.array([-3, -1, 0, 1, 3]) + mean, sigma=3, bounds={"mu": (low, high)})
    best, error = np.clip(mean, low, high), 3 / 5**0.5
    assert_allclose(fit.params["mu"], best, atol=1e-8)
    assert fit.at_bound == (() if best == mean else ("mu",))
    assert_allclose(fit.standard_error["mu"], error if best == mean else np.nan, 1e-6)
    reach = np.sqrt((best - mean) ** 2 + CUT * error**2)
    assert_allclose(
        np.ravel(fit.interval()), np.clip([mean - reach, mean + reach], low, high), 1e-6
    )


@pytest.mark.parametrize(
    ("family", "given", "name", "bounds", "expected"),
    [
        (qx.Poisson, {}, "rate", (3, None), 3),
        (qx.Poisson, {}, "rate", (None, 1), 1),
        (qx.Exponential, {}, "rate", (0.6, None), 0.6),
        (qx.Binomial, {"n": 5}, "p", (0.5, 1), 0.5),
        (qx.Normal, {}, "sigma", (2, None), 2),
        (qx.Gamma, {}, "shape", (None, 1), 1),
    ],
)
def test_a_bound_holds_a_familys_own_parameter(family, given, name, bounds, expected):
    fit = qx.fit(family, [1, 2, 3, 1], bounds={name: bounds}, **given)
    assert (fit.params[name], fit.at_bound) == (expected, (name,))
    assert_allclose(fit.predict()[0], 1.75 if len(fit.params) > 1 else fit.distribution.mean())


# Curved ridges


@pytest.mark.parametrize(
    "curve",
    [
        lambda x, k, a, b, c: k + a * exp(b * x + c),
        lambda x, k, a, b, c: k + a * exp(b * (x - c)),
        lambda x, k, a, b, c: k + a * exp(b * x) / c,
        lambda x, k, a, b, c: k + exp(a + b * x + c),
    ],
    ids=["factor", "delay", "quotient", "sum"],
)
def test_a_redundant_parameter_of_a_decay_is_named(curve):
    x = np.arange(1.0, 13)
    y = np.random.default_rng(1).normal(3 + 10 * exp(-0.3 * x), 0.05)
    with pytest.raises(qx.FitError, match=r"^a and c are not identifiable"):
        qx.fit(qx.Normal, y, {"x": x}, mu=curve, start={"k": 1, "a": 1, "b": -0.1, "c": 1})


# Profile ends


def trend_deviance(x, y, log_a):
    """Of a in a exp(b x), through the curve's log height at the middle of the data."""
    middle, level = x.mean(), log(y.mean())

    def squares(log_a):
        def at(height):
            return np.sum((y - exp(log_a + (height - log_a) * x / middle)) ** 2)

        return least(at, level - 2, level + 2).fun

    return x.size * log(squares(log_a) / least(squares, -200, 200).fun)


@pytest.mark.parametrize(("seed", "rate"), [(1, 0.05), (2, 0.05), (3, 0.05), (1, -0.03), (1, 0.08)])
def test_profile_ends_orders_of_magnitude_from_the_estimate(seed, rate):
    x = np.arange(1980.0, 2020)
    y = np.random.default_rng(seed).normal(10 * exp(rate * (x - 1980)), 3)
    start = {"a": 1, "b": 0.01}
    fit = qx.fit(qx.Normal, y, {"x": x}, mu=lambda x, a, b: a * exp(b * x), start=start)
    low, high = (end["a"] for end in fit.interval())
    assert 0 < low < fit.params["a"] < high
    assert_allclose([trend_deviance(x, y, log(end)) for end in (low, high)], CUT, 1e-4)
    if (seed, rate) == (1, 0.05):
        assert_allclose(low, 2.249e-45, 1e-3)


DECAY = {
    "x": 1e-4 * np.array(
        [139, 373, 856, 979, 1033, 1195, 1722, 1833, 2037, 2049, 2636, 2721, 2824, 2825, 2928]
    ),
    "y": np.array([209, 117, 82, 73, 62, 46, 46, 46, 43, 36, 32, 38, 28, 31, 22]),
}  # fmt: skip


def two_decays(x, a, b, c, d):
    return a * exp(-b * x) + c * exp(-d * x)


def decay_deviance(rate):
    """With one rate held, and the other one slower."""

    def cost(*values):
        return -stats.poisson.logpmf(DECAY["y"], two_decays(DECAY["x"], *np.abs(values))).sum()

    held = simplex(lambda p: cost(p[0], rate, *p[1:]), [200, 80, 3])
    return 2 * (held.fun - simplex(lambda p: cost(*p), [200, 50, 80, 3]).fun)


@pytest.mark.parametrize(
    ("start", "fast", "slow"), [((325, 93, 70, 10.7), "b", "d"), ((70, 10.7, 325, 93), "d", "b")]
)
def test_a_profile_keeps_its_labelling(start, fast, slow):
    fit = qx.fit(qx.Poisson, "y", DECAY, rate=two_decays, start=dict(zip("abcd", start)))
    low, high = fit.interval()
    assert_allclose([low[fast], low[slow]], [19.692, 1.34], 5e-3)
    assert_allclose(decay_deviance(low[fast]), CUT, 1e-4)
    assert high[slow] < low[fast]


# Kinks at the data's x


def squares_of(columns, y):
    return np.sum((y - columns @ np.linalg.lstsq(columns, y)[0]) ** 2)


def over_every_gap(squares, knots):
    """The least value of a function that is smooth between the knots."""
    return min(least(squares, *gap).fun for gap in itertools.pairwise(knots))


def briere_data(seed):
    x = np.linspace(5, 41, 40)
    return x, briere(x, 1e-4, 4, 39) + np.random.default_rng(seed).normal(0, 0.01, 40)


def briere(x, a, b, c):
    return a * x * (x - b) * np.sqrt(np.maximum(c - x, 0))


def briere_loglik(x, y):
    def squares(c):
        return squares_of(np.c_[x * x, x] * np.sqrt(np.maximum(c - x, 0))[:, None], y)

    return -x.size / 2 * (log(2 * np.pi * over_every_gap(squares, [*x[25:], 60]) / x.size) + 1)


@pytest.mark.parametrize("seed", range(12, 20))
def test_the_best_gap_for_a_thermal_limit(seed):
    x, y = briere_data(seed)
    fit = qx.fit(qx.Normal, y, {"x": x}, mu=briere, start={"a": 1, "b": 1, "c": 50})
    assert_allclose(fit.loglik, briere_loglik(x, y), atol=1e-5)
    if seed == 15:
        assert_allclose(fit.loglik, 129.334, atol=5e-4)


def hinge(x, a, b, c):
    return a + b * np.maximum(x - c, 0)


def hinge_squares(x, y, a=None, b=None, c=None):
    """The least sum of squares with at most one parameter held."""

    def squares(c):
        ones, rise = np.ones((x.size, 1)), np.maximum(x - c, 0)[:, None]
        if a is not None:
            return squares_of(rise, y - a)
        return (
            squares_of(np.c_[ones, rise], y) if b is None else squares_of(ones, y - b * rise[:, 0])
        )

    return over_every_gap(squares, x) if c is None else squares(c)


@pytest.mark.parametrize("seed", [0, 9, 16, 17, 27, 30, 45, 50])
def test_a_hinges_profile_ends_lie_on_the_cut(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, 30))
    y = rng.normal(hinge(x, 2, 1.5, 5), 0.8)
    fit = qx.fit(qx.Normal, y, {"x": x}, mu=hinge, start={"a": 1, "b": 1, "c": 4})
    best = hinge_squares(x, y)
    assert_allclose(x.size * fit.params["sigma"] ** 2, best, 1e-6)
    for end in fit.interval():
        held = np.array([hinge_squares(x, y, **{name: end[name]}) for name in "abc"])
        assert_allclose(x.size * log(held / best), CUT, 1e-3)


# A parameter that an observation stops


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_an_own_uniform_has_the_interval_of_the_family(unit):
    model = from_function(lambda u, h: np.where(u <= h, -log(h), -np.inf), unit * FIVE)
    ends = np.ravel(model.fit({"h": 20 * unit}).interval()) / unit
    assert_allclose(ends, [9, 9 * exp(EDGE_CUT / 10)], 1e-6)
    assert_allclose(ends, np.ravel(qx.fit(qx.Uniform, FIVE, low=0).interval()), 1e-6)


def test_only_the_threshold_of_a_shifted_exponential_has_the_wider_cut():
    def loglik(t, onset, scale):
        return np.where(t >= onset, -log(scale) - (t - onset) / scale, -np.inf)

    fit = from_function(loglik, FIVE).fit({"onset": 0, "scale": 1}, bounds={"scale": POSITIVE})
    assert_allclose(fit.params, [1, 3], 1e-6)
    low, high = fit.interval()
    assert_allclose([low["onset"], high["onset"]], [4 - 3 * exp(EDGE_CUT / 10), 1], 1e-5)
    ratios = 3 / np.array([low["scale"], high["scale"]])
    assert_allclose(10 * (ratios - 1 - log(ratios)), CUT, 1e-5)


def test_a_guard_that_ignores_the_data_keeps_the_usual_cut():
    model = from_function(lambda y, mu: np.where(mu >= 5, -((y - mu) ** 2) / 2, -np.inf), FIVE)
    assert_allclose(np.ravel(model.fit({"mu": 7}).interval()), [5, 4 + np.sqrt(1 + CUT / 5)], 1e-6)


def test_a_bound_that_comes_before_the_observation_keeps_the_usual_cut():
    model = from_function(lambda u, h: np.where(u <= h, -log(h), -np.inf), FIVE)
    fit = model.fit({"h": 20}, bounds={"h": (10, None)})
    assert_allclose(np.ravel(fit.interval()), [10, 10 * exp(CUT / 10)], 1e-6)


# Many data sets


@pytest.mark.parametrize("count", [30, 40, 100])
def test_many_normal_sets_with_a_shared_mean(count):
    rng = np.random.default_rng(1)
    sets = rng.normal(5, rng.uniform(0.5, 3, (count, 1)), (count, 20))
    fit = qx.joint(*(qx.Likelihood(qx.Normal, x) for x in sets), shared=["mu"]).fit()
    mu = least(lambda mu: log(((sets - mu) ** 2).mean(axis=1)).sum(), 4, 6).x
    sigmas = np.sqrt(((sets - mu) ** 2).mean(axis=1))
    assert_allclose(fit.params["mu"], mu, 1e-6)
    assert_allclose(fit.params.drop("mu"), sigmas, 1e-5)


def test_many_lines_with_a_shared_slope():
    x = np.linspace(1, 10, 20)
    sets = np.random.default_rng(1).normal(2 * x, np.linspace(0.5, 3, 40)[:, None])
    parts = [qx.Likelihood(qx.Normal, y, {"x": x}, mu=lambda x, b: b * x) for y in sets]
    slope = least(lambda b: log(((sets - b * x) ** 2).sum(axis=1)).sum(), 1, 3).x
    assert_allclose(qx.joint(*parts).fit({"b": 1}).params["b"], slope, 1e-6)


# Some parameters at infinity


def diseases():
    data = field("disease_distance")
    kinds = ("fungi", "helminth", "protozoa", "virus", "arthropod")
    columns = {kind: 1.0 * (data["ParaType"] == kind).to_numpy() for kind in kinds}
    isolation = data["EvoIso"].to_numpy()
    columns["isolation"] = (isolation - isolation.mean()) / isolation.std()
    return data["Deaths"].to_numpy(), data["Cases"].to_numpy(), columns


def mortality(fungi, helminth, protozoa, virus, arthropod, isolation, base, f, h, p, v, a, slope):
    kinds = f * fungi + h * helminth + p * protozoa + v * virus + a * arthropod
    return 1 / (1 + exp(-(base + kinds + slope * isolation)))


def disease_maximum(fungal):
    """The cost with the fungi's coefficient held, and base, h, p, v, a, slope and log phi."""
    deaths, cases, columns = diseases()

    def cost(values):
        mu, phi = mortality(*columns.values(), values[0], fungal, *values[1:-1]), exp(values[-1])
        a, b = mu * phi, (1 - mu) * phi
        return np.sum(special.betaln(a, b) - special.betaln(a + deaths, b + cases - deaths))

    return optimize.minimize(cost, [-2, 0, 0, 0, 0, 0, 0], jac="3-point")


def test_a_kind_of_parasite_that_never_kills():
    deaths, cases, columns = diseases()
    start = dict.fromkeys(["base", "f", "h", "p", "v", "a", "slope"], 0)
    with pytest.warns(qx.QuincunxWarning, match=r"\bf\b"):
        fit = qx.fit(qx.BetaBinomial, deaths, columns, n=cases, mu=mortality, start=start)
    assert (fit.params["f"], fit.at_bound) == (-np.inf, ("f",))
    limit = disease_maximum(-40)
    assert_allclose(fit.params.drop("f"), [*limit.x[:-1], exp(limit.x[-1])], atol=1e-3)
    assert list(fit.standard_error.index[fit.standard_error.isna()]) == ["f"]
    low, high = (end["f"] for end in fit.interval())
    assert low == -np.inf
    assert_allclose(2 * (disease_maximum(high).fun - limit.fun), CUT, 1e-3)


def log_linear(x, a, b):
    return exp(a + b * x)


def test_a_group_with_no_events():
    with pytest.warns(qx.QuincunxWarning, match=r"\bb\b"):
        fit = qx.fit(
            qx.Poisson, [3, 4, 0, 0], {"x": [0, 0, 1, 1]}, rate=log_linear, start={"a": 1, "b": 1}
        )
    assert fit.at_bound == ("b",)
    assert_allclose(fit.params, [log(3.5), -np.inf], 1e-6)
    assert_allclose(fit.standard_error, [7**-0.5, np.nan], 1e-5)
    assert_allclose(fit.predict({"x": [0, 1]}), [3.5, 0], atol=1e-6)
    # With a at its best, the deviance is 14 log(1 + exp(b)).
    assert_allclose([end["b"] for end in fit.interval()], [-np.inf, log(np.expm1(CUT / 14))], 1e-5)


def test_a_reference_group_with_no_events():
    def rate(first, second, a, b, c):
        return exp(a + b * first + c * second)

    data = {"y": [0, 0, 3, 4, 8, 6], "first": [0, 0, 1, 1, 0, 0], "second": [0, 0, 0, 0, 1, 1]}
    with pytest.warns(qx.QuincunxWarning):
        fit = qx.fit(qx.Poisson, "y", data, rate=rate, start=dict.fromkeys("abc", 0))
    assert fit.at_bound == ("a", "b", "c")
    assert list(fit.params) == [-np.inf, np.inf, np.inf]
    assert fit.standard_error.isna().all()
    assert_allclose(fit.predict(), [0, 0, 3.5, 3.5, 7, 7], atol=1e-6)


def test_intervals_of_parameters_that_diverge_together():
    group, y = np.repeat([0.0, 1, 2], [2, 5, 2]), np.array([0, 0, 1, 3, 2, 2, 2, 8, 8])

    def p(group, a, b, c):
        return special.expit(a + b * (group == 1) + c * (group == 2))

    with pytest.warns(qx.QuincunxWarning):
        fit = qx.fit(qx.Binomial, y, {"group": group}, n=8, p=p, start=dict.fromkeys("abc", 0))
    low = fit.interval().low

    def deviance(held, value):
        rows = (group == 0) | (group == held)

        def cost(a):
            return -stats.binom.logpmf(y, 8, p(group, a, value, value))[rows].sum()

        best = stats.binom.logpmf(y, 8, np.repeat([0, 0.25, 1], [2, 5, 2]))[rows].sum()
        return 2 * (best + optimize.minimize_scalar(cost, bounds=(-20, 0)).fun)

    assert_allclose([deviance(1, low["b"]), deviance(2, low["c"])], 3.841459, atol=1e-4)


def test_a_group_in_which_all_succeed():
    def chance(x, a, b):
        return special.expit(a + b * x)

    with pytest.warns(qx.QuincunxWarning, match=r"\bb\b"):
        fit = qx.fit(qx.Binomial, [3, 10], {"x": [0, 1]}, n=10, p=chance, start={"a": 0, "b": 0})
    assert_allclose(fit.params, [log(3 / 7), np.inf], 1e-6)
    assert_allclose(fit.predict(), [3, 10], 1e-6)


def negative_binomial(y, mu, size):
    ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
    return ways + size * log(size / (size + mu)) + y * log(mu / (size + mu))


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
def test_an_own_zero_inflated_negative_binomial_that_is_a_poisson():
    def loglik(y, zero, mu, size):
        return log(zero * (y == 0) + (1 - zero) * exp(negative_binomial(y, mu, size)))

    model = from_function(loglik, [0] * 8 + [3, 4, 4, 5, 5, 5, 6, 7])
    bounds = {"zero": (0, 1), "mu": POSITIVE, "size": POSITIVE}
    fit = model.fit({"zero": 0.3, "mu": 3, "size": 1}, bounds=bounds)
    mu = optimize.brentq(lambda mu: mu / -np.expm1(-mu) - 39 / 8, 1, 9)  # 4.836311
    assert_allclose(fit.params, [1 + 0.5 / np.expm1(-mu), mu, np.inf], 1e-5)
    assert fit.at_bound == ("size",)


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
def test_an_own_negative_binomial_that_is_a_poisson():
    y = [2, 3, 3, 3, 4, 3, 2, 4]
    fit = from_function(negative_binomial, y).fit({"mu": 1, "size": 1}, bounds={"size": POSITIVE})
    assert_allclose(fit.params, [3, np.inf], 1e-5)
    assert_allclose(fit.loglik, stats.poisson.logpmf(y, 3).sum(), atol=1e-4)


# Refusals that name the cause


def censored_weibull(t, seen, shape, scale):
    return seen * (log(shape / t) + shape * log(t / scale)) - (t / scale) ** shape


@pytest.mark.parametrize(
    ("times", "seen"),
    [([7100, 8200, 11900, 13100, 13900], [0, 0, 0, 0, 1]), ([30, 50, 80, 80], [0, 0, 1, 1])],
)
def test_failures_only_at_the_last_time_blame_the_shape(times, seen):
    with pytest.raises(qx.FitError, match=r"unbounded.* shape goes to \+inf") as caught:
        from_function(censored_weibull, {"t": times, "seen": seen}).fit(**WEIBULL)
    assert "scale goes" not in str(caught.value)


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize(
    "cost",
    [
        lambda y, a, b: log(b) + (y - a) ** 2 / (2 * b**2),
        lambda y, a, b: -censored_weibull(y, 1, a, b),
        lambda y, a, b: -np.sum(stats.gamma.logpdf(y, a, scale=b)),
    ],
    ids=["normal", "weibull", "total"],
)
def test_a_negative_log_likelihood_prompts_a_question_about_the_sign(cost, bounded):
    with pytest.raises(qx.FitError, match=r"negative log-?lik|\bsign\b") as caught:
        from_function(cost, FIVE).fit({"a": 1, "b": 2}, bounds={"b": POSITIVE} if bounded else None)
    assert "constant, tied or too few" not in str(caught.value), "the data are not to blame"


# Periodic parameters


@pytest.mark.parametrize(("start", "turns"), [(0, 0), (6, 0), (3, 0), (-1, -1), (7, 1), (100, 15)])
def test_a_direction_is_the_one_nearest_its_start(start, turns):
    def von_mises(angle, mu, kappa):
        return kappa * np.cos(angle - mu) - log(2 * np.pi * special.i0(kappa))

    angles = np.array([2.6, 2.9, 3.0, 3.1, -3.1, -2.9, -2.7, 2.3])
    fit = from_function(von_mises, angles).fit(
        {"mu": start, "kappa": 1}, bounds={"kappa": POSITIVE}
    )
    assert_allclose(fit.params["mu"], stats.circmean(angles) + 2 * np.pi * turns, 1e-6)  # 3.009848


@pytest.mark.parametrize(("start", "days"), [(4, 0), (26, 0), (1, -1), (28, 1)])
def test_a_peak_hour_is_the_one_nearest_its_start(start, days):
    def rhythm(t, mean, swing, peak):
        return mean + swing * np.cos(2 * np.pi * (t - peak) / 24)

    t = np.arange(48.0)
    y = np.random.default_rng(1).normal(rhythm(t, 10, 3, 15), 0.3)
    start = {"mean": 1, "swing": 1, "peak": start}
    fit = qx.fit(qx.Normal, y, {"t": t}, mu=rhythm, start=start, bounds={"swing": POSITIVE})
    peak = np.angle(y @ exp(2j * np.pi * t / 24)) * 12 / np.pi % 24
    assert_allclose(fit.params["peak"], peak + 24 * days, 1e-6)


# Infinite values in a column


def weibull_between(low, high, shape, scale):
    return log(exp(-((low / scale) ** shape)) - exp(-((high / scale) ** shape)))


@pytest.mark.parametrize("first", [2, 0])
def test_an_own_likelihood_takes_open_ended_intervals(first):
    low, high = np.array([[first, 20, 200, 5, 500], [20, 200, 2000, 50, np.inf]])
    fit = from_function(weibull_between, {"low": low, "high": high}).fit(**WEIBULL)
    best = simplex(lambda p: -weibull_between(low, high, *exp(p)).sum(), [0, 5])
    assert_allclose(fit.params, exp(best.x), 1e-5)
    assert np.isfinite(fit.standard_error).all()
    if first == 2:
        assert_allclose(fit.params, [0.5388348, 253.34378], 1e-6)


def test_an_own_likelihood_takes_intervals_open_at_either_end():
    def between(low, high, mu, sigma):
        return log(special.ndtr((high - mu) / sigma) - special.ndtr((low - mu) / sigma))

    low, high = np.array([[-np.inf, 0, 1, 1, 2, 4], [0, 1, 2, 3, 4, np.inf]])
    fit = from_function(between, {"low": low, "high": high}).fit({"mu": 0, "sigma": 1})
    assert_allclose(fit.params, simplex(lambda p: -between(low, high, *p).sum(), [2, 2]).x, 1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_two_empty_levels_of_which_one_is_the_baseline(seed):
    rng = np.random.default_rng(seed)
    level, x = np.repeat(np.arange(4), 12), rng.normal(size=48)
    y = rng.poisson(np.array([0, 0, 3, 5])[level] * np.exp(0.4 * x))
    data = {"y": y, "x": x} | {name: 1.0 * (level == k) for k, name in enumerate("uvw", 1)}

    def rate(x, u, v, w, a, b, c, d, slope):
        return np.exp(a + b * u + c * v + d * w + slope * x)

    start = dict.fromkeys(["a", "b", "c", "d", "slope"], 0)
    with pytest.warns(UserWarning, match="highest in the limit"):
        fit = qx.fit(qx.Poisson, "y", data, rate=rate, start=start)
    rest = qx.fit(qx.Poisson, "y ~ w + x", {name: v[level > 1] for name, v in data.items()})
    assert fit.at_bound == ("a", "b", "c", "d")
    assert fit.loglik == pytest.approx(rest.loglik, abs=1e-6)
    assert fit.params["slope"] == pytest.approx(rest.params["x"], abs=1e-5)
    np.testing.assert_allclose(fit.predict(), np.append(np.zeros(24), rest.predict()), atol=1e-4)
    low, high = fit.interval()
    assert (low["b"], high["b"]) == (-np.inf, np.inf)
    assert high["slope"] == pytest.approx(rest.interval().high["x"], abs=1e-4)
