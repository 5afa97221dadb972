"""Random formulas on random data, against the same formulas run as written."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quincunx as qx
from tests.naive import as_written
from tests.statistics.tracing.cases import (
    assert_bootstrap_is_as_written,
    assert_close,
    assert_exact_test_is_as_written,
)

pytestmark = pytest.mark.filterwarnings("ignore")

# No formula divides by what may be zero, or takes the root of it: there rounding decides.
ON_ROWS = ["{} + {}", "{} - {}", "{} * {}", "np.maximum({}, {})", "np.where({} > 1, {}, 2)"]
ON_ROWS += ["1 * ({} <= {})", "{} // 2", "{} % 3", "abs({})", "np.tanh({})", "{} / 4", "-{}"]
REDUCTIONS = [
    *("np.mean({0})", "np.sum({0})", "np.var({0})", "np.var({0}, ddof=1)", "np.size({0})"),
    *("np.median({0})", "np.quantile({0}, 0.3)", "np.max({0})", "np.cov({0}, {1})[0, 1]"),
    *("np.sum({0}[{1} > 1])", "np.average({0}, weights={1} ** 2 + 1)", "np.dot({0}, {1})"),
    *("np.mean(({0} - np.mean({1})) ** 3)", "np.sum(({0} - np.min({0})) * {1})"),
]
ON_NUMBERS = ["{} + {}", "{} - {}", "{} * {}", "{} / (1 + {} ** 2)", "abs({})", "max({}, {})"]
ON_NUMBERS += ["np.arcsinh({})", "3 - {}"]


def formulas(leaves, forms):
    def grown(parts):
        return st.builds(lambda form, a, b: f"({form.format(a, b)})", forms, parts, parts)

    return st.recursive(leaves, grown, max_leaves=4)


def reductions_of(*names):
    rows = formulas(st.sampled_from(names), st.sampled_from(ON_ROWS))
    return st.builds(str.format, st.sampled_from(REDUCTIONS), rows, rows)


def functions(reductions):
    def compiled(text):
        function = eval(f"lambda x, y: {text} + np.mean(x) / 7", {"np": np})
        function.__name__ = text
        return function

    return formulas(reductions, st.sampled_from(ON_NUMBERS)).map(compiled)


OF_PAIRS = functions(reductions_of("x", "y"))
OF_GROUPS = functions(reductions_of("x") | reductions_of("y"))


@st.composite
def samples(draw, rows):
    """Whole numbers or tenths, with many ties."""
    values = np.random.default_rng(draw(st.integers(0, 999))).integers(-3, 9, (2, rows))
    return tuple(values * draw(st.sampled_from([1, 0.1, 1.0])))


@given(OF_PAIRS, samples(9), st.sampled_from(["strata", "cluster"]))
def test_bootstraps_of_pairs(function, data, design):
    labels = {design: [0, 0, 1, 1, 1, 2, 2, 3, 3]}
    assert_bootstrap_is_as_written(data, function, paired=True, count=20, **labels)


@settings(max_examples=40)
@given(OF_GROUPS, samples(4))
def test_exact_tests_between_groups(function, data):
    assert_exact_test_is_as_written((data[0], data[1][:3]), function, alternative="less")


@settings(max_examples=40)
@given(OF_PAIRS, samples(5))
def test_exact_tests_of_pairs(function, data):
    assert_exact_test_is_as_written(data, function, permutation_type="samples")
    assert_exact_test_is_as_written([s[:3] for s in data], function, permutation_type="pairings")


@settings(max_examples=40)
@given(OF_PAIRS)
def test_simulations(function):
    models = qx.Poisson(2), qx.Normal(1, 2)
    ours, theirs = (
        qx.simulate(models, f, size=6, n_resamples=20, rng=1)
        for f in (function, as_written(function))
    )
    assert ours.traced, ours.why_not_traced
    assert_close(ours.values, theirs.values)
