"""Fits by group, beside a loop of single fits."""

import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from quincunx.fitting.batch import Batch
from tests.fitting.corpus.curves import dose, gaussian, hinge
from tests.fitting.curves import AB, hill, logistic

DOSE = {"mu": dose, "start": {"bottom": 1, "top": 100, "ec50": 1, "slope": 1}}


def table(draw, count=40, sizes=(18, 30)):
    """Groups of unequal sizes, with their rows shuffled together."""
    rng, parts = np.random.default_rng(1), []
    for group in range(count):
        x = np.linspace(0.2, 10, rng.integers(*sizes))
        parts.append(pd.DataFrame({"g": group, "x": x, "y": draw(rng, x), "error": 1 + x / 9}))
    return pd.concat(parts, ignore_index=True).sample(frac=1, random_state=1)


def doses(rng, x):
    return rng.normal(dose(x, *rng.uniform([0, 90, 1, 2], [10, 110, 4, 3])), 2)


def saturating(rng, x):
    return hill(x, rng.uniform(1, 3), rng.uniform(20, 60))


CASES = {
    "dose": (qx.Normal, doses, DOSE),
    "any units": (qx.Normal, lambda r, x: doses(r, x) * 10 ** r.uniform(-5, 5), DOSE),
    "held and bounded": (
        qx.Normal,
        doses,
        DOSE | {"fixed": {"bottom": 5}, "bounds": {"top": (0, 101)}},
    ),
    "weighted": (qx.Normal, doses, DOSE | {"sigma": "error"}),
    "counts": (qx.Poisson, lambda r, x: r.poisson(saturating(r, x)), {"rate": hill, "start": AB}),
    "overdispersed or not": (
        qx.NegativeBinomial,
        lambda r, x: r.poisson(saturating(r, x) * r.gamma(60, 1 / 60, x.size)),
        {"mu": hill, "start": AB},
    ),
    "some separated": (
        qx.Binomial,
        lambda r, x: 1 * (r.random(x.size) < logistic(x, -7, 1.4)),
        {"n": 1, "p": logistic, "start": AB},
    ),
    "outliers": (
        qx.StudentT,
        lambda r, x: saturating(r, x) + r.standard_cauchy(x.size),
        {"df": 2, "mu": hill, "start": AB},
    ),
    "peaks anywhere": (
        qx.Normal,
        lambda r, x: r.normal(gaussian(x, 1, 9, r.uniform(1, 9), 0.6), 0.3),
        {"mu": gaussian, "start": {"base": 1, "rise": 1, "centre": 5, "width": 1}},
    ),
    "kinks": (
        qx.Normal,
        lambda r, x: r.normal(hinge(x, 1, 2, 5), 0.5),
        {"mu": hinge, "start": {"level": 1, "slope": 1, "knot": 4}},
    ),
    "spread alone": (
        qx.Normal,
        lambda r, x: r.normal(3, 1 + x),
        {"sigma": lambda x, a, b: np.exp(a + b * x), "start": AB},
    ),
    "centred in its group": (
        qx.Normal,
        lambda r, x: r.normal(x),
        {"mu": lambda x, a, b: a + b * (x - np.median(x[x > 1])), "start": AB},
    ),
    "closed form": (qx.Gamma, lambda r, x: r.gamma(3, 10 ** r.uniform(-3, 3), x.size), {}),
    "edges": (qx.Uniform, lambda r, x: r.uniform(1, 5, x.size), {}),
    "no closed form": (qx.Beta, lambda r, x: r.beta(2, 5, x.size), {}),
    "heavy tails": (qx.StudentT, lambda r, x: r.standard_t(3, x.size), {"df": 3}),
}


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
@pytest.mark.parametrize("name", CASES)
def test_each_group_gets_its_own_fit(name):
    family, draw, given = CASES[name]
    data = table(draw)
    fits = qx.fit(family, "y", data, by="g", **given)
    summary = fits.summary()
    for label, rows in data.groupby("g"):
        try:
            alone = qx.fit(family, "y", rows, **given)
        except qx.FitError:
            assert label in fits.failures
            continue
        pd.testing.assert_frame_equal(fits[label].summary(), alone.summary(), rtol=1e-4)
        ours = summary.loc[label, list(alone.summary())].to_numpy(float)
        assert_allclose(ours, alone.summary().to_numpy(float), 1e-4)
        assert_allclose([fits[label].loglik, fits[label].n], [alone.loglik, alone.n], 1e-9)
    assert bool(fits.failures) == (name == "some separated")


def test_groups_are_one_batch_whose_fits_are_built_on_demand():
    calls = []

    def mean(x, bottom, top, ec50, slope):
        calls.append(x)
        return dose(x, bottom, top, ec50, slope)

    data = table(doses, 300)
    fits = qx.fit(qx.Normal, "y", data, by="g", **DOSE | {"mu": mean})
    assert len(fits.summary()) == 5 * 300
    assert len(calls) < 10
    assert len(fits._results.made) < 30
    alone = qx.fit(qx.Normal, "y", data.query("g == 200"), **DOSE)
    for fit in (fits[200], pickle.loads(pickle.dumps(fits))[200]):
        assert_allclose(fit.interval(), alone.interval(), 1e-6)
        assert_allclose(fit.predict({"x": [1, 2]}), alone.predict({"x": [1, 2]}), 1e-7)


def test_missing_rows_and_failures_belong_to_their_groups():
    data = table(doses)
    data.loc[data.query("g == 5").index[:3], "y"] = np.nan
    data.loc[data.g == 8, "y"] = 7.0
    with pytest.warns(qx.QuincunxWarning, match="1 of 40 groups could not"):
        fits = qx.fit(qx.Normal, "y", data, by="g", nan_policy="omit", **DOSE)
    assert (fits[5].n_omitted, fits[6].n_omitted, list(fits.failures)) == (3, 0, [8])
    assert_allclose(
        fits[5].params, qx.fit(qx.Normal, "y", data.query("g == 5").dropna(), **DOSE).params, 1e-6
    )


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
@pytest.mark.parametrize("is_screen", [False, True])
def test_groups_have_the_same_bits_however_they_are_run(capsys, is_screen):
    data = compounds(200, 5) if is_screen else table(doses, 200)
    local = qx.fit(qx.Normal, "y", data, by="g", progress=True, **DOSE).summary()
    assert "/200" in capsys.readouterr().err
    for pool in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, get_context("spawn"))):
        with pool:
            assert local.equals(
                qx.fit(qx.Normal, "y", data, by="g", executor=pool, **DOSE).summary()
            )


def test_one_large_group_does_not_set_the_memory_of_the_others():
    def peak_bytes(small, large):
        rng = np.random.default_rng(1)
        group = np.append(np.repeat(np.arange(small), 20), np.full(large, small))
        x = rng.uniform(0.2, 10, group.size)
        data = {"x": x, "y": rng.normal(8 * x / (2 + x), 0.2), "group": group}
        start = {"a": 5, "b": 1}
        tracemalloc.start()
        try:
            qx.fit(
                qx.Normal, "y", data, mu=lambda x, a, b: a * x / (b + x), start=start, by="group"
            )
            return tracemalloc.get_traced_memory()[1] / group.size
        finally:
            tracemalloc.stop()

    peak_bytes(20, 20)  # loading the kernels takes memory too
    assert peak_bytes(2000, 40_000) < 400  # padded to the largest group, it would be 16,000


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
@pytest.mark.parametrize(
    ("family", "response", "given"),
    [
        (qx.Poisson, "count ~ f + x", {}),
        (qx.Normal, "y ~ f * x", {}),
        (qx.Weibull, "y ~ np.log(x)", {"right_censored": "alive"}),
        (qx.Gamma, "y", {}),
    ],
)
def test_a_few_groups_of_any_size_get_their_own_fits_without_pilots(family, response, given):
    data = table(lambda r, x: r.gamma(3, x) * 10 ** r.uniform(-3, 6), 5)
    rng = np.random.default_rng(2)
    data["f"] = np.where(
        data.g == 1, rng.choice(["b", "c"], len(data)), np.resize([*"abc"], len(data))
    )
    data["count"], data["alive"] = rng.poisson(3 * 10.0**data.g), rng.random(len(data)) < 0.3
    fits = qx.fit(family, response, data, by="g", **given)
    assert set(fits._results.made) == ({1} if " f " in response else set())
    summary = fits.summary()
    for label, rows in data.groupby("g"):
        alone = qx.fit(family, response, rows, **given).summary()
        pd.testing.assert_frame_equal(summary.loc[label], alone, rtol=1e-5)


def assert_each_is_as_alone(fits, data, given, borderline=0):
    """So many ``borderline`` groups may fail only in the batch, or only alone."""
    for label, rows in data.groupby("g"):
        try:
            alone = qx.fit(qx.Normal, "y", rows, **given)
        except qx.FitError:
            borderline -= label in fits
            continue
        if label in fits.failures:
            borderline -= 1
            continue
        pd.testing.assert_frame_equal(fits[label].summary(), alone.summary(), rtol=1e-2)
        assert_allclose(fits[label].loglik, alone.loglik, 1e-8)
    assert borderline >= 0


def compounds(count, seed):
    """In turn: flat, weak, one-sided, steep and plain."""
    rng, x = np.random.default_rng(seed), np.repeat(np.geomspace(0.01, 100, 8), 3)
    truth = rng.uniform([0, 90, 0.3, 0.8], [10, 110, 3, 1.6], (count, 4))
    flat, weak, one_sided, steep = (truth[kind::5] for kind in range(4))
    flat[:, 1], weak[:, 1] = flat[:, 0], weak[:, 0] + rng.uniform(4, 25, len(weak))
    one_sided[:, 2] **= 5
    steep[:, 3] *= 5
    y = rng.normal(dose(x, *truth.T[:, :, None]), 4)
    return pd.DataFrame({"g": np.arange(count).repeat(24), "x": np.tile(x, count), "y": y.ravel()})


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
@pytest.mark.parametrize(
    ("count", "given"),
    [(300, {}), (10, {}), (45, {"sigma": 4}), (45, {"bounds": {"slope": (0.2, 8)}})],
)
def test_a_screen_gives_each_compound_its_own_fit_or_failure(count, given):
    data = compounds(count, 3)
    fits = qx.fit(qx.Normal, "y", data, by="g", **DOSE | given)
    assert_each_is_as_alone(fits, data, DOSE | given, count // 200)
    assert given or count / 10 <= len(fits.failures) < count / 2


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
def test_few_compounds_of_a_screen_are_fitted_alone(monkeypatch):
    alone, fit_alone = [], Batch._alone
    monkeypatch.setattr(Batch, "_alone", lambda *given: alone.append(1) or fit_alone(*given))
    fits = qx.fit(qx.Normal, "y", compounds(200, 4), by="g", **DOSE)
    assert len(alone) < 15 < 40 < len(fits.failures)
    assert "not identifiable" in fits.failures[0]


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
def test_a_group_whose_curve_has_a_limit_at_infinity_is_no_failure():
    rng, x = np.random.default_rng(1), np.repeat(np.arange(5.0), 4)
    y = rng.normal(2 + 9 * (x == 0), 1, (14, x.size))
    data = pd.DataFrame({"g": np.arange(14).repeat(20), "x": np.tile(x, 14), "y": y.ravel()})
    given = {"mu": lambda x, a, b, c: a + b * np.exp(-c * x), "start": {"a": 1, "b": 1, "c": 1}}
    fits = qx.fit(qx.Normal, "y", data, by="g", **given)
    rates = [qx.fit(qx.Normal, "y", rows, **given).params["c"] for _, rows in data.groupby("g")]
    assert np.inf in rates
    assert_allclose([fits[label].params["c"] for label in range(14)], rates, 1e-4)


def step(x, a, b, middle, width):
    return a + b / (1 + np.exp((middle - x) / width))


def bump(x, a, b, middle, width):
    return a + b * np.exp(-0.5 * ((x - middle) / width) ** 2)


def two_decays(x, a, b, c, d):
    return a * np.exp(-b * x) + c * np.exp(-d * x)


SHAPES = {
    "step": (step, np.arange(11.0).repeat(2), [1, 50, 5, 1], [5, 90, 2, 0.3], [5, 90, 9, 2]),
    "bump": (bump, np.linspace(0, 10, 41), [1, 50, 5, 1], [5, 90, 2, 0.3], [5, 90, 8, 1.5]),
    "decays": (
        two_decays,
        np.geomspace(0.05, 20, 20),
        [50, 2, 20, 0.2],
        [10, 1, 30, 0.05],
        [90, 3, 30, 0.3],
    ),
}


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
@pytest.mark.parametrize("name", SHAPES)
def test_screens_of_other_shapes_give_each_group_its_own_fit_or_failure(name):
    """Steps lose their width, noise has bumps of its own, and decays can change places."""
    (curve, x, start, low, high), rng, count = SHAPES[name], np.random.default_rng(1), 90
    truth = rng.uniform(low, high, (count, 4))
    truth[::3, int(curve is not two_decays)] = 0
    y = rng.normal(curve(x, *truth.T[:, :, None]), 4).ravel()
    data = pd.DataFrame({"g": np.arange(count).repeat(x.size), "x": np.tile(x, count), "y": y})
    given = {"mu": curve, "start": dict(zip(curve.__code__.co_varnames[1:], start))}
    assert_each_is_as_alone(qx.fit(qx.Normal, "y", data, by="g", **given), data, given, 1)


@pytest.mark.parametrize(("family", "mean"), [(qx.Normal, "mu"), (qx.Poisson, "rate")])
def test_a_bump_far_from_those_of_the_other_groups_is_not_taken_for_a_dip(family, mean):
    rng, x = np.random.default_rng(1), np.linspace(0, 10, 41)
    truth = rng.uniform([5, 90, 7, 0.5], [5, 90, 8, 1.5], (60, 4))
    truth[1, 2:] = 2, 1.4
    y = rng.poisson(bump(x, *truth.T[:, :, None])).ravel()
    data = pd.DataFrame({"g": np.arange(60).repeat(x.size), "x": np.tile(x, 60), "y": y})
    start = {"a": 1, "b": 50, "middle": 5, "width": 1}
    fits = qx.fit(family, "y", data, by="g", start=start, **{mean: bump})
    assert fits[1].params["middle"] == pytest.approx(2, abs=0.3)


@pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
def test_a_group_whose_maximum_lies_beyond_a_pole_is_no_failure():
    x, y = np.linspace(0, 10, 25), np.random.default_rng(1).normal(10, 4, 60 * 25)
    data = pd.DataFrame({"g": np.arange(60).repeat(25), "x": np.tile(x, 60), "y": y})
    given = {"mu": lambda x, a, b, c: a * np.exp(-b * np.exp(-c * x))}
    given["start"] = {"a": 50, "b": 3, "c": 0.5}
    assert_each_is_as_alone(qx.fit(qx.Normal, "y", data, by="g", **given), data, given, 2)
