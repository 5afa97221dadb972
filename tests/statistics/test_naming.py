"""A statistic that names its values gives results with those names."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quincunx as qx

X, Y = np.random.default_rng(2).normal(size=(2, 15))
Ends = namedtuple("Ends", ["mid", "wide"])
FEW = {"n_resamples": 499, "rng": 1}
FORMS = {
    "dict": lambda a, b: {"mid": a, "wide": b},
    "tuple": Ends,
    "Series": lambda a, b: pd.Series({"mid": a, "wide": b}),
    "Polars": lambda a, b: pl.DataFrame({"mid": a, "wide": b}),
}
CALLS = {
    "estimate": lambda f: qx.bootstrap(X, f, method="percentile", **FEW),
    "pvalue": lambda f: qx.permutation_test((X, Y), lambda x, y: f(x), **FEW),
    "statistic": lambda f: qx.monte_carlo_test(X, qx.Normal(0, 1), f, **FEW),
    "mean": lambda f: qx.simulate(qx.Normal(0, 1), f, size=9, **FEW),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("answer", CALLS)
def test_every_call_keeps_the_names(answer, form):
    named = CALLS[answer](lambda x: form(np.sort(x)[3], np.ptp(x)))
    plain = CALLS[answer](lambda x: [np.sort(x)[3], np.ptp(x)])
    assert getattr(named, answer).to_dict() == dict(zip(Ends._fields, getattr(plain, answer)))
    assert list(named.summary().index) == ["mid", "wide"]
    np.testing.assert_array_equal(named.summary(), plain.summary())


def test_names_come_first_among_many_outcomes():
    def statistic(x, axis):
        return {"mid": np.sort(x, axis)[..., 7], "wide": np.ptp(x, axis)}

    found = qx.bootstrap((np.column_stack([X, Y]),), statistic, method="basic", **FEW).summary()
    assert found.estimate[("wide", 1)] == np.ptp(Y)


def test_what_scipy_gives_as_an_array_can_still_be_indexed_by_position():
    low = qx.bootstrap((X,), lambda x: Ends(np.sort(x)[7], x.std()), rng=1).confidence_interval.low
    assert (low[0], low[-1]) == (low["mid"], low["wide"])


def test_values_are_matched_by_name_and_an_absent_one_is_undefined():
    table = pd.DataFrame({"kind": list("aabbcaabbaabbab"), "x": X})
    with pytest.warns(qx.DegenerateDataWarning, match="undefined"):
        found = qx.bootstrap(table, lambda d: d.groupby("kind", sort=False).x.max(), **FEW)
    for values, kind in zip(found.bootstrap_distribution, "abc"):
        assert set(values[~np.isnan(values)]) <= set(table.x[table.kind == kind])
    assert found.n_undefined[2] == pytest.approx(499 * (14 / 15) ** 15, abs=45)


def test_new_names_are_refused():
    with pytest.raises(ValueError, match="same names each time"):
        qx.bootstrap(X, lambda x: {f"{x[0]:.2f}": x[0]}, rng=1)


def test_a_function_of_means_keeps_its_names():
    statistic = qx.from_means(lambda x: (x, x * x), lambda a, b: {"mean": a, "square": b})
    found = qx.bootstrap(X, statistic, weights=Y**2, rng=1).estimate
    expected = {"mean": np.average(X, weights=Y**2), "square": np.average(X**2, weights=Y**2)}
    assert found.to_dict() == pytest.approx(expected)
