"""Checks that draws follow a law. Each fails by chance once in 100,000 seeds."""

import numpy as np
from scipy import stats

FALSE_ALARM = 1e-5
Z = stats.norm.isf(FALSE_ALARM / 2)


def assert_counts_fit(observed, probabilities):
    """Chi-square, with neighbouring cells pooled until each expects 20."""
    observed, probabilities = np.asarray(observed), np.asarray(probabilities, float)
    assert observed[probabilities == 0].sum() == 0, "an impossible value was drawn"
    expected = probabilities / probabilities.sum() * observed.sum()
    cells, seen, due = [], 0, 0
    for count, mean in zip(observed, expected):
        seen, due = seen + count, due + mean
        if due >= 20:
            cells.append([seen, due])
            seen = due = 0
    cells = np.array(cells, float)
    cells[-1] += seen, due
    assert len(cells) > 1, "too few cells to test anything"
    assert stats.chisquare(cells[:, 0], cells[:, 1]).pvalue > FALSE_ALARM


def assert_integers_fit(draws, law):
    """Whole-number draws against a frozen SciPy distribution."""
    whole = np.rint(draws).astype(np.int64)
    np.testing.assert_allclose(draws, whole, atol=1e-6)
    values = np.arange(whole.min(), whole.max() + 1)
    probabilities = law.pmf(values)
    assert probabilities[0] > 0
    assert probabilities[-1] > 0
    probabilities[0] += law.cdf(values[0] - 1)
    probabilities[-1] += law.sf(values[-1])
    assert_counts_fit(np.bincount(whole - values[0]), probabilities)


def assert_matches_enumeration(draws, outcomes, decimals=8):
    """Draws against a list of equally likely outcomes."""
    values, counts = np.unique(np.round(outcomes, decimals), return_counts=True)
    draws = np.round(draws, decimals)
    assert np.isin(draws, values).all(), "an impossible value was drawn"
    assert_counts_fit(np.bincount(np.searchsorted(values, draws), minlength=values.size), counts)


def assert_same_law(draws, naive, decimals=8):
    """Two-sample Kolmogorov-Smirnov, which is conservative under ties."""
    result = stats.ks_2samp(np.round(draws, decimals), np.round(naive, decimals), method="asymp")
    assert result.pvalue > FALSE_ALARM


def assert_rate(hits, trials, rate, slack=0.0):
    """A frequency within Monte Carlo error of a rate; slack is for a method's known bias."""
    assert abs(hits / trials - rate) <= Z * np.sqrt(rate * (1 - rate) / trials) + slack
