"""Direct terms are coded as formulaic codes them, and counts stand for repeated rows."""

import formulaic
import numpy as np
import pandas as pd
import pytest

import quincunx as qx
from quincunx.data.counts import read_counts
from quincunx.data.formulas.reading import from_formula


@pytest.fixture(scope="module")
def table():
    r = np.random.default_rng(0)
    columns = {name: r.normal(size=60) for name in ("y", "x", "z", "a b", "c:d")}
    columns |= {"f": r.choice(list("pqr"), 60), "g": r.choice(list("uv"), 60)}
    columns["k"] = pd.Categorical(r.choice([3, 1, 2], 60), [3, 1, 2])
    return pd.DataFrame(columns | {"n": r.integers(0, 4, 60)})


@pytest.mark.parametrize(
    "terms",
    [
        "x + f + k",
        "0 + x + f + g",
        "f + x:g + z",
        "x + f * g + np.exp(x) + k",
        "`a b` + `c:d` + f:g + k",
        "x + 2:z",
        "1",
    ],
)
def test_direct_terms_have_formulaics_columns(table, terms):
    design = from_formula(f"y ~ {terms}", table, {}, False)
    expected = formulaic.model_matrix(terms, table)
    assert design.names == tuple(expected.columns)
    np.testing.assert_array_equal(design.columns.T, expected)
    np.testing.assert_array_equal(design.columns_of(table[5:7]).T, expected[5:7])


def test_random_formulas_have_formulaics_columns(table):
    rng, direct = np.random.default_rng(1), 0
    variables = ["x", "f", "g", "C(k)", "C(n)", "I(z**2 - x / 3)", "np.log(np.abs(z))", "scale(z)"]
    variables += ["center(exp(-x))", "poly(x, 2)", "C(g, contr.sum)"]
    for _ in range(60):
        terms = " + ".join(
            rng.choice([" * ", " * ", ":", " / "]).join(rng.choice(variables, size, replace=False))
            for size in rng.integers(1, 4, rng.integers(1, 3))
        ) + " - 1" * (rng.random() < 0.2)
        design = from_formula(f"y ~ {terms}", table, {}, False)
        expected = formulaic.model_matrix(terms, table)
        assert design.names == tuple(expected.columns), terms
        np.testing.assert_allclose(design.columns.T, expected, 1e-13, err_msg=terms)
        np.testing.assert_allclose(design.columns_of(table[5:7]).T, expected[5:7], 1e-13)
        direct += design.columns_of.spec is None
    assert 15 < direct < 45


def test_a_wide_frame_is_read_as_its_columns_are():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 16)), index=range(5, 35)).add_prefix("x")
    frame = frame.assign(x3=frame.x3.astype("Float64"), x4=frame.x4 > 0, x5=[*"ab"] * 15)
    frame.loc[7, "x9"] = np.nan
    whole, apart = (from_formula("x0 ~ .", data, {}, True) for data in (frame, dict(frame)))
    assert (whole.names, whole.n_omitted) == (apart.names, 1)
    assert whole.index.equals(frame.index)
    np.testing.assert_array_equal(whole.columns, apart.columns)
    with pytest.raises(ValueError, match="x99"):
        from_formula("x0 ~ . + x99", frame, {}, True)


def test_the_callers_own_function_is_not_taken_for_numpys(table):
    design = from_formula("y ~ log(x)", table, {"log": np.square}, False)
    np.testing.assert_array_equal(design.columns[1], table.x**2)


@pytest.mark.parametrize("terms", ["scale(x) + f", "bs(x, df=4)", "I(x - x.mean())", "0 + f * g"])
def test_counted_rows_have_the_columns_of_repeated_ones(table, terms):
    table = table.assign(f=table.f.where(table.n > 0, "never"), y=table.y.where(table.n > 0))
    beside = {"counts": read_counts("n", table)}
    counted = from_formula(f"y ~ {terms}", table, {}, False, beside)
    repeated = from_formula(f"y ~ {terms}", table.loc[table.index.repeat(table.n)], {}, False)
    assert (counted.names, counted.n_omitted) == (repeated.names, 0)
    np.testing.assert_array_equal(counted.kept, table.n > 0)
    repeats = counted.beside["counts"].astype(int)
    np.testing.assert_allclose(counted.columns.repeat(repeats, axis=1), repeated.columns)


@pytest.mark.parametrize(
    ("terms", "message"),
    [("I(x * 1e150)", "change its units"), ("x + I(x + z / 1e8)", "nearly collinear")],
)
def test_columns_that_floats_cannot_fit(table, terms, message):
    with pytest.raises(ValueError, match=message):
        qx.fit(qx.Normal, f"y ~ {terms}", data=table)


def test_new_numbers_may_come_as_categories(table):
    model, x = qx.linear_model("y ~ bs(x, df=4)", data=table), [0.0, 0.5]
    assert (model.predict(pd.DataFrame({"x": pd.Categorical(x)})) == model.predict({"x": x})).all()
