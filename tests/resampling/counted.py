"""A table with counts, its repeated rows, and ways to compare their answers."""

import numpy as np
import pandas as pd
from scipy import stats

R = np.random.default_rng(3)
TABLE = pd.DataFrame(
    {
        "x": R.integers(0, 7, 24) / 2,
        "y": R.integers(0, 5, 24) / 10 + 1,
        "arm": np.tile(["a", "a", "b", "b", "b", "a"], 4),
        "dose": np.tile([1, 2, 3], 8),
        "block": np.repeat([1, 0], 12),
        "plot": np.arange(24) // 2,
        "n": R.integers(0, 6, 24),
    }
).assign(side=lambda d: d["plot"] % 2, change=lambda d: d.x - 1.5)
TABLE["kind"], TABLE["guess"] = np.array(["cat", "dog", "eel"])[
    [TABLE.dose - 1, (TABLE.x % 3).astype(int)]
]
TABLE["third"] = np.digitize(TABLE["plot"], [2, 4]) + 1
TABLE["rival"] = np.where(TABLE.y > 1.2, "cat", TABLE.kind)
ROWS = TABLE.loc[TABLE.index.repeat(TABLE.n)].reset_index(drop=True)
FALSE_ALARM = 1e-5
DRAWS = 4000


def both(call, statistic, **options):
    return (
        call(TABLE, statistic, counts="n", rng=1, **options),
        call(ROWS, statistic, rng=2, **options),
    )


def assert_same_law(first, second):
    """Along the last axis. Rounding keeps the two ways' arithmetic from splitting ties."""
    found = stats.ks_2samp(first.round(7), second.round(7), method="asymp", axis=-1)
    assert found.pvalue.min() > FALSE_ALARM


def over_spread(x, y):
    return (x.mean() - y.mean()) / np.sqrt(x.var(ddof=1) + y.var())


def less_median(x, y):
    return np.quantile(x, 0.6) - np.median(y) + len(x) * y.mean() / 100


TRACED = [
    (f, data)
    for f in (over_spread, less_median)
    for data in ({"columns": "x", "group": "arm"}, {"columns": ["x", "y"], "paired": True})
]


def name_of(value):
    return getattr(value, "__name__", None) or str(value)
