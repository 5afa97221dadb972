"""The interval kernels beside their naive twins, alone and among other rows."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quincunx.resampling.bootstrap.answers import Answers
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.bootstrap.methods import METHODS, Refinements
from quincunx.resampling.bootstrap.variance import Strata
from quincunx.resampling.replicates import finite_moments, quantiles_of_sorted
from quincunx.runner import Runner
from tests.resampling.bootstrap import naive_intervals as naive

RNG = np.random.default_rng(0)
COLUMNS = ("standard_error", "bias", "low", "high", "n_undefined", "faults")


def spoilt(values, share, *kinds):
    return np.where(RNG.random(values.size) < share, RNG.choice(kinds, values.size), values)


SHAPES = {
    "normal": lambda n: RNG.normal(size=n),
    "skewed": lambda n: -(RNG.exponential(size=n) ** 3),
    "heavy": lambda n: RNG.standard_cauchy(n),
    "tied": lambda n: RNG.binomial(9, 0.5, n) / 9,
    "nearly tied": lambda n: RNG.binomial(9, 0.5, n) + 1e-8 * RNG.normal(size=n),
    "ascending": lambda n: np.sort(RNG.normal(size=n)),
    "some undefined": lambda n: spoilt(RNG.normal(size=n), 0.3, np.nan),
    "some infinite": lambda n: spoilt(RNG.normal(size=n), 0.05, np.inf, -np.inf, np.nan),
}


def answers(estimate, values, method, level=0.95, acceleration=None, known=None, pivots=None):
    refinements = Refinements(
        None if acceleration is None else lambda runner: acceleration,
        lambda runner: (pivots, None),
        lambda runner: known,
    )
    distribution = BootstrapDistribution.of(estimate, values, refinements)
    return Answers.of(distribution, Runner(), level, method, "two-sided")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_the_textbooks(method, shape):
    for count, level in ((30, 0.5), (64, 0.9), (999, 0.95), (3001, 0.9999)):
        values, pivots = SHAPES[shape](count), SHAPES[shape](count)
        estimate = np.sort(values[np.isfinite(values)])[count // 4]
        known = Correction(RNG.uniform(3, 20), RNG.uniform(0, 2), 1.05, by_quantiles=count > 500)
        given = RNG.uniform(-0.3, 0.3), known, pivots
        found = answers(estimate, values, method, level, *given)
        expected = naive.interval(method, values, estimate, (1 - level) / 2, *given)
        np.testing.assert_allclose((found.low, found.high), expected, 1e-9)


@pytest.mark.parametrize("acceleration", [None, 0.05])
@pytest.mark.parametrize("high", [np.inf, 1.0])
def test_ends_are_stretched_on_the_scale_of_their_range(high, acceleration):
    values, known = RNG.beta(2, 5, 999), Correction(4.0, 0.2, low=0.0, high=high)
    found = answers(0.27, values, "corrected", 0.95, acceleration, known)
    expected = naive.corrected(values, 0.27, acceleration, 0.025, known)
    np.testing.assert_allclose((found.low, found.high), expected, 1e-9)


@given(
    st.lists(st.sampled_from([0.0, 1.0, np.inf, -np.inf, np.nan]) | st.floats(-9, 9), min_size=1),
    st.integers(1, 40),
    st.floats(0.001, 0.999),
)
def test_selection_finds_what_a_sort_does(values, repeats, level):
    values = np.tile(values, repeats)
    found, tail = answers(0.0, values, "percentile", level), (1 - level) / 2
    expected = [np.nan] * 2 if np.isnan(values).all() else naive.percentile(values, tail)
    np.testing.assert_allclose((found.low, found.high), expected, 1e-13, 1e-13)
    in_order = quantiles_of_sorted(np.sort(values)[None], np.array([tail, 1 - tail]))
    np.testing.assert_array_equal(in_order[0], (found.low, found.high))


@pytest.mark.parametrize("scale", [1.0, 2.0**-700, 2.0**700])
@pytest.mark.parametrize("count", [2, 7, 8, 9, 999])
def test_moments_leave_out_what_is_not_finite_at_any_scale(count, scale):
    values = 1e6 + RNG.normal(size=count)
    mean, deviation, n_undefined = finite_moments(scale * np.r_[np.nan, values, -np.inf])
    assert (mean / scale, n_undefined) == (pytest.approx(values.mean(), rel=1e-15), 2)
    assert deviation / scale == pytest.approx(values.std(ddof=1), rel=1e-12)
    assert finite_moments(np.full(count, 0.1 * scale))[:2] == (0.1 * scale, 0)


@pytest.mark.parametrize("method", METHODS)
def test_a_row_among_many_has_the_bits_and_the_warning_that_it_has_alone(method):
    values = np.array([SHAPES[shape](199) for shape in SHAPES for _ in range(30)])
    estimate, df = np.nanmedian(values, axis=1), RNG.uniform(2, 30, len(values))
    acceleration, pivots = RNG.normal(0, 0.1, len(values)), RNG.normal(size=values.shape)
    values[0], values[1], estimate[2], estimate[3], df[4] = estimate[0], np.nan, np.nan, 9, np.nan
    known = Correction(df, 1.1, by_quantiles=df > 10, reason="too few")
    together = answers(estimate, values, method, 0.98, acceleration, known, pivots)
    causes = ["the same in every", "on 199 of 199", "undefined on the data", "lies beyond"]
    causes += ["too few"] * (method == "corrected")
    for row in range(len(values)):
        own = replace(known, df=df[row], by_quantiles=df[row] > 10)
        alone = answers(
            estimate[row], values[row], method, 0.98, acceleration[row], own, pivots[row]
        )
        for name in COLUMNS:
            np.testing.assert_array_equal(getattr(together, name)[row], getattr(alone, name))
        assert row >= len(causes) or causes[row] in alone.warning("mean")


def strata_of(sizes, groups=None):
    """Spans in the order given, whose units lie in the opposite order."""
    ends = np.cumsum(sizes[::-1])[::-1]
    spans = np.column_stack([ends - sizes, ends, np.zeros_like(ends)])
    return Strata.of(SimpleNamespace(spans=spans), groups=groups)


def test_ragged_groups_get_the_survey_formulas():
    groups = [[RNG.gamma(1, size=n) for n in sizes] for sizes in ([30], [2, 9, 4], [3], [50, 5])]
    expected = [naive.stratified_mean(strata[::-1]) for strata in groups]
    strata = strata_of([s.size for strata in groups for s in strata], np.array([0, 1, 4, 5, 7]))
    jackknife = np.concatenate([found[0] for found in expected[::-1]])
    summary = strata.summarise(np.array([jackknife, 2 * jackknife]))
    np.testing.assert_allclose(summary[:3, 0].T, [found[1:] for found in expected], 1e-9)
    np.testing.assert_array_equal(summary[1, 1], 2 * summary[1, 0])
    counts = strata.by_counts()
    np.testing.assert_allclose(counts.df[[0, 2]], [29, 2])
    np.testing.assert_allclose(counts.inflation[[0, 2]] ** 2, [30 / 29, 3 / 2])


def test_a_group_of_lone_units_spoils_no_other():
    strata = strata_of([1, 1, 6, 1, 5], np.array([0, 2, 3, 5]))
    known = strata.by_jackknife(strata.summarise(RNG.normal(size=14)))
    assert np.isnan(known.df).tolist() == [True, False, False]
    assert "single row" in known.reason
    assert strata.n_alone.tolist() == [0, 0, 1]
