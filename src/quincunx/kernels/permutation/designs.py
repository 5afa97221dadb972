"""What must be known of each data set's design before anything is shuffled."""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import kernel, routine
from quincunx.kernels.permutation.masks import MOST_ROWS
from quincunx.kernels.permutation.shuffles import MOST_IN_LANES

COUNTABLE = 2.0**46  # arrangements, so that rounding a product of ratios gives their number

BALANCED = 1  # every stratum is shared equally among the groups
STRATIFIED = 2
MOVABLE = 4  # some stratum holds more than one group
KEEPS_ROWS = 8  # the units of each stratum have equal numbers of rows
EQUAL_ROWS = 16  # so have the observed groups
FEW_UNITS = 32  # for `shuffle_in_lanes`
SHORT_STRATA = 64  # none has to be cut into pieces
PAIRS = 128  # every stratum has one unit in each of two groups


@routine
def _arrangements(sizes: Array, ordered: bool) -> float:
    """Those of one stratum, or infinity if they are too many to count."""
    ways, placed = 1.0, 0
    for size in sizes:
        for taken in range(1, size + 1 if placed or ordered else 0):
            ways = np.rint(ways * (placed + taken) / (1 if ordered else taken))
            if ways >= COUNTABLE:
                return math.inf
        placed += size
    return ways


@kernel
def survey(
    sizes: Array,
    sets: Array,
    bounds: Array,
    ordered: bool,
    plain_strata: int,
    strata: Array,
    tallies: Array,
    counts: Array,
) -> tuple[int, int]:
    """Describe the data sets, whose strata lie between ``sets``. Give the shared traits and units.

    ``bounds`` is empty if every unit is one row, and up to ``plain_strata`` strata are as good as
    none. ``strata`` gets the first unit and the arrangements of each stratum. For each set,
    ``tallies`` gets its traits and then each group's rows, and ``counts`` gets its arrangements and
    the least common multiple of its strata's sizes, which may be infinite.
    """
    shared, unit = -1, 0
    for own in range(sets.size - 1):
        traits = KEEPS_ROWS | EQUAL_ROWS | SHORT_STRATA | (0 if ordered else BALANCED)
        traits |= PAIRS if sizes.shape[1] == 2 else 0
        arrangements, multiple, first = 1.0, 1, unit
        for group in range(sizes.shape[1]):
            tallies[1 + group, own] = 0
        for stratum in range(sets[own], sets[own + 1]):
            low = strata[0, stratum] = unit
            for group in range(sizes.shape[1]):
                size = sizes[stratum, group]
                traits &= -1 if size == sizes[stratum, 0] else ~BALANCED
                traits &= -1 if size == 1 else ~PAIRS
                traits |= MOVABLE if size and unit > low else 0
                rows = bounds[unit + size] - bounds[unit] if bounds.size else size
                tallies[1 + group, own] += rows
                unit += size
            for other in range(low + 1, unit if bounds.size else 0):
                if bounds[other + 1] - bounds[other] != bounds[low + 1] - bounds[low]:
                    traits &= ~KEEPS_ROWS
            traits &= -1 if unit - low <= MOST_ROWS else ~SHORT_STRATA
            if unit > low and multiple % (unit - low):
                factor = (unit - low) // math.gcd(multiple, unit - low)
                multiple = multiple * factor if multiple < 2**62 // factor else 0
            ways = _arrangements(sizes[stratum], ordered)
            strata[1, stratum] = np.int64(ways) if ways < COUNTABLE else 0
            arrangements *= ways
        for group in range(sizes.shape[1]):
            traits &= -1 if tallies[1 + group, own] == tallies[1, own] else ~EQUAL_ROWS
        traits |= STRATIFIED if sets[own + 1] - sets[own] > plain_strata else 0
        traits |= FEW_UNITS if unit - first <= MOST_IN_LANES else 0
        tallies[0, own], shared = traits, shared & traits
        counts[0, own] = arrangements if arrangements < COUNTABLE else math.inf
        counts[1, own] = multiple if multiple else math.inf
    strata[0, sizes.shape[0]] = unit
    return shared, unit
