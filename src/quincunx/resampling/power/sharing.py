"""Studies that are tested on the same arrangements, which cost more to draw than to score.

Each test is just as it would be alone, so the power is unbiased. But the verdicts within a set are
correlated: usually by under 1 / n_resamples, and by more where most p-values lie at the level.

In lanes each study's rows are first shuffled on their own. Its count of extreme arrangements then
has the same mean whichever the set has drawn, and sets can be far wider. The correlation that is
left is greatest where a few rows decide the p-value, which takes a small group.
"""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.permutation.testing import PermutationTest

_MOST_SHARING = 32
_RESAMPLES_PER_STUDY = 31  # so that a correlation of 1 / n_resamples adds 3% to the variance
_FEWEST_SETS = 300  # whose spread shows a larger one
BLOCK = 32  # studies in lanes that are scored as quickly as one
_MOST_IN_LANES = 256
_STUDIES_PER_ROW = 8  # of the smallest group
_FEWEST_SETS_IN_LANES = 50
_BEYOND_CHANCE = 3  # standard errors


def studies_sharing(job: PermutationTest, count: int) -> int:
    """How many of ``count`` studies form a set. A user's function must see one at a time."""
    statistic = job.statistic
    if statistic.users_own or statistic.opaque or statistic.labels:
        return 1
    most = min(count / _FEWEST_SETS, (job.run.n_resamples + 1) / _RESAMPLES_PER_STUDY)
    return max(1, int(min(most, _MOST_SHARING)))


def studies_in_lanes(count: int, fewest_rows: int, n_resamples: int, exact: bool) -> int:
    """The same for studies in lanes. Exact tests draw nothing, so they are independent."""
    if exact:
        return _MOST_IN_LANES
    blocks = max(1, count // (_FEWEST_SETS_IN_LANES * BLOCK))
    return min(blocks * BLOCK, _STUDIES_PER_ROW * fewest_rows, n_resamples + 1, _MOST_IN_LANES)


def standard_error(rejected: Array, width: int) -> float:
    """The binomial's, unless the sets vary more than it allows; then the cluster-robust one."""
    share, starts = rejected.mean(), np.arange(0, rejected.size, width)
    binomial = rejected.size * share * (1 - share)
    between = np.square(np.add.reduceat(rejected - share, starts)).sum()
    is_more = between > binomial * (1 + _BEYOND_CHANCE * math.sqrt(2 / starts.size))
    return math.sqrt(between if is_more else binomial) / rejected.size
