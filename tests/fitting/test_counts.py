"""A row with a count is that many rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from tests.regressions import FAMILIES, FORMULA, assert_same_fit, sample


def both(family, size=60):
    """A frame with counts k, some of them zero, and the frame of its repeated rows."""
    frame = sample(family, size).assign(k=np.random.default_rng(1).integers(0, 6, size))
    return frame, frame.loc[frame.index.repeat(frame["k"])].reset_index(drop=True)


def fits(family, x, size=60, **options):
    frame, repeated = both(family, size)
    options |= FAMILIES[family][3]
    return qx.fit(family, x, frame, counts="k", **options), qx.fit(family, x, repeated, **options)


@pytest.mark.parametrize("x", ["y", FORMULA])
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
def test_every_family(family, x):
    assert_same_fit(*fits(family, x, 150))


STATEMENTS = {
    "moments": (qx.Gamma, "y", {"method": "moments"}),
    "plain": (qx.Gamma, "y", {}),
    "formula": (qx.Poisson, FORMULA, {"offset": "np.log(z)"}),
    "logistic": (qx.Binomial, "I(y > 9) ~ x", {}),
    "centred": (qx.Normal, "y ~ scale(x) + poly(z, 2)", {"sigma": "~ center(z)"}),
    "curve": (qx.Normal, "y", {"mu": lambda x, a, b: a * b**x, "start": {"a": 1, "b": 1}}),
    "mean inside": (
        qx.Normal,
        "y",
        {"mu": lambda x, a, b: a + b * (x - x.mean()), "start": {"a": 1, "b": 1}},
    ),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_every_answer(name):
    family, x, options = STATEMENTS[name]
    frame, repeated = both(family)
    counted, plain = (
        qx.fit(family, x, data, counts=k, **options) for data, k in ((frame, "k"), (repeated, None))
    )
    assert_same_fit(counted, plain)
    if name != "moments":
        assert_allclose(counted.interval(), plain.interval(), 1e-4)
    if "~" in x:
        assert_allclose(counted.anova(), plain.anova(), 1e-5)
        assert_allclose(counted.predict(frame), plain.predict(frame), 1e-6)
    for scheme in "rows", "parametric":
        ours, theirs = (f.bootstrap(1500, scheme=scheme, rng=1) for f in (counted, plain))
        errors = np.asarray(theirs.standard_error)
        assert_allclose(ours.standard_error, errors, 5 / np.sqrt(1500))
        gaps = np.subtract(ours.confidence_interval, theirs.confidence_interval) / errors
        assert_allclose(gaps, 0, atol=0.6)  # an end's Monte Carlo error is a tenth of this unit


def test_censored_rows():
    frame, repeated = (f.assign(late=f["z"] > 1.7) for f in both(qx.Weibull))
    assert_same_fit(
        qx.fit(qx.Weibull, FORMULA, frame, right_censored="late", counts="k"),
        qx.fit(qx.Weibull, FORMULA, repeated, right_censored="late"),
    )


def test_grids_and_joint_likelihoods():
    frame, repeated = both(qx.Poisson)
    other = qx.Likelihood(qx.Poisson, [1, 2, 6])
    pair = (
        qx.Likelihood(qx.Poisson, frame["y"], counts=frame["k"]),
        qx.Likelihood(qx.Poisson, repeated["y"]),
    )
    assert_allclose(*(own.grid(rate=np.linspace(1, 5, 9)).loglik for own in pair))
    assert_same_fit(*(qx.joint(own, other, shared="rate").fit() for own in pair))


@pytest.mark.parametrize(
    "loglik",
    [
        lambda y, rate: np.log(rate) - rate * y,
        lambda y, rate: len(y) * np.log(rate) - rate * y.sum(),
        lambda y, rate: np.array([np.log(rate) - rate * float(value) for value in y]),
    ],
    ids=["terms", "total", "untraced"],
)
def test_own_log_likelihoods(loglik):
    frame, repeated = both(qx.Exponential, 25)
    counted = qx.Likelihood.from_function(loglik, frame, counts="k")
    plain = qx.Likelihood.from_function(loglik, repeated)
    assert_allclose(counted.loglik(rate=[0.1, 2]), plain.loglik(rate=[0.1, 2]))
    counted, plain = counted.fit({"rate": 1}), plain.fit({"rate": 1})
    assert_same_fit(counted, plain)
    errors = (f.bootstrap(200, scheme="rows", rng=1).standard_error for f in (counted, plain))
    assert_allclose(*errors, 5 / np.sqrt(200))


@pytest.mark.parametrize("groups", [2, 15])
@pytest.mark.parametrize("x", ["y", "y ~ x"])
def test_groups(x, groups):
    frame, repeated = (f.assign(s=(f.z * 1e4).astype(int) % groups) for f in both(qx.Gamma, 300))
    counted, plain = (
        qx.fit(qx.Gamma, x, frame, counts="k", by="s"),
        qx.fit(qx.Gamma, x, repeated, by="s"),
    )
    for label, fit in plain.items():
        assert_same_fit(counted[label], fit)


def test_counted_and_repeated_fits_can_be_compared():
    (null, plain_null), (full, plain_full) = (
        fits(qx.Poisson, "y ~ x + g"),
        fits(qx.Poisson, "y ~ x + g + h"),
    )
    assert_allclose(qx.compare(a=full, b=plain_full, criterion="bic")["delta"], 0, atol=1e-7)
    pvalues = [
        qx.likelihood_ratio_test(*pair, n_resamples=999, rng=1).pvalue
        for pair in ((null, full), (plain_null, plain_full), (null, plain_full))
    ]
    assert_allclose(pvalues, pvalues[1], atol=5 * np.sqrt(0.5 / 999))
    with pytest.raises(ValueError, match="different data"):
        qx.compare(a=full, b=qx.fit(qx.Poisson, FORMULA, both(qx.Poisson)[0]))


@pytest.mark.parametrize("family", [qx.Binomial, qx.Poisson])
def test_billions_cost_only_their_distinct_rows(family):
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "k": [4e9, 1e9, 2e9, 3e9]})
    fit = qx.fit(family, "y ~ x", table, counts="k")
    assert fit.n == 10**10
    assert_allclose(fit.params["x"], np.log(6 if family is qx.Binomial else 3), 1e-9)
    errors = fit.bootstrap(400, scheme="rows", rng=1).standard_error
    if family is qx.Binomial:
        assert_allclose(errors, fit.standard_error, 5 / np.sqrt(800))


def test_one_distinct_row():
    assert_same_fit(qx.fit(qx.Poisson, [3], counts=[5]), qx.fit(qx.Poisson, [3] * 5))


def test_a_missing_row_is_omitted_as_often_as_it_occurs():
    fit = qx.fit(qx.Poisson, [1, np.nan, 3, np.nan], counts=[2, 7, 3, 0], nan_policy="omit")
    assert (fit.n, fit.n_omitted) == (5, 7)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, -2, 1], "'k'.* -2.0 at position 1"),
        ([1, 1, 0.5], "'k'.* 0.5 at position 2"),
        ([1, np.nan, 1], "'k'.* position 1"),
        ([0, 0, 0], "'k'"),
    ],
)
def test_bad_counts_name_their_column_and_row(counts, message):
    data = {"y": [1, 2, 3], "k": counts}
    with pytest.raises(ValueError, match=message):
        qx.fit(qx.Poisson, "y ~ 1", data, counts="k")
    with pytest.raises(ValueError, match=message):
        qx.Likelihood.from_function(lambda y, a: -((y - a) ** 2), data, counts="k")
