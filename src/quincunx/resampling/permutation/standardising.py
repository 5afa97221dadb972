"""Where the null distribution is centred and how wide it is, where no formula says.

The absolute rule measures from that centre, and max-T divides by that width. Both come from all
the arrangements, or from random ones other than the test's own. Either way they do not depend on
which arrangement was observed, so the test keeps its level.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.arrangements import Enumeration
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.replicates import finite_moments
from quincunx.runner import Runner

MOST_AVERAGED = 2**20  # arrangements, of an exact test whose null's moments are exact too
_PILOT_SHARE, _LEAST_PILOT, _MOST_PILOT = 10, 128, 4096
_PILOT_STREAMS = np.uint64(0x70696C6F74)  # keys that differ in any bit have unrelated streams
_CHANCE = 3.0  # standard errors within which a pilot's mean says nothing against the null value
_ELSEWHERE = 0.5  # a null that lies this many standard deviations from 0 is not centred there
_SCORES_AT_ONCE = 2**21
_ABOVE_ROUNDING = 1e4  # a null that never moves must not magnify its own rounding
_ROUNDING = 1e-10  # of the mean of all arrangements, in standard deviations


class _Moments(NamedTuple):
    mean: Array
    spread: Array
    error: Array


def _null_moments(
    scorer: Scorer, count: int, exact: bool, key: Key, runner: Runner, batch: int | None
) -> _Moments:
    """Those of the finite scores."""
    enumerated = exact and count <= MOST_AVERAGED
    if enumerated:
        task = scorer.task(Enumeration(scorer.design))
    else:
        key = np.zeros_like(key) if exact else key  # an exact test does not depend on the seed
        task = scorer.task(scorer.shuffles(key ^ _PILOT_STREAMS))
        count = int(np.clip(count // _PILOT_SHARE, _LEAST_PILOT, _MOST_PILOT))
    n, mean, squares = np.zeros((3, scorer.tails.observed.size))
    # Blocks of a fixed size, so that the sums round alike however the run is timed or batched.
    size = max(1, _SCORES_AT_ONCE // (mean.size * 2 // key.size) // TILE) * TILE
    for first in range(0, count, size):
        scores = runner.collect(replace(task, batch=batch), min(size, count - first), first=first)
        more, spread, n_undefined = finite_moments(scores)
        added = scores.shape[-1] - n_undefined
        gap, n = np.nan_to_num(more - mean), n + added
        share = added / np.maximum(n, 1)
        squares += np.nan_to_num(spread**2) * (added - 1) + gap**2 * share * (n - added)
        mean += gap * share
    spread = np.sqrt(squares / np.maximum(n, 1))
    return _Moments(mean, spread, spread * (_ROUNDING if enumerated else _CHANCE / np.sqrt(count)))


def standardise(
    scorer: Scorer, count: int, exact: bool, key: Key, runner: Runner, batch: int | None
) -> None:
    """Set the centre and scale of the scorer's tails, if the test will use them."""
    _measure(scorer, lambda: _null_moments(scorer, count, exact, key, runner, batch))


def standardise_by_law(scorer: Scorer, scores: Array, chances: Array) -> None:
    """The same, from (columns, values) scores and their (data sets, values) chances."""

    def moments() -> _Moments:
        finite = np.ma.masked_invalid(scores)
        weights = np.tile(chances, (len(scores) // len(chances), 1))
        mean = np.ma.filled(np.ma.average(finite, -1, weights), 0.0)
        spread = np.sqrt(np.ma.filled(np.ma.average((finite - mean[:, None]) ** 2, -1, weights), 0))
        return _Moments(mean, spread, spread * _ROUNDING)

    _measure(scorer, moments)


def _measure(scorer: Scorer, moments: Callable[[], _Moments]) -> None:
    tails, is_absolute = scorer.tails, scorer.tails.tail == "absolute"
    is_joint = tails.observed.size > 1 and tails.scale is not None
    if scorer.knows_its_null or not (is_absolute or is_joint):
        return
    statistic, design = scorer.statistic, scorer.design
    is_symmetric = design.is_balanced and (statistic.odd or statistic.is_contrast)
    is_declared = statistic.null_on(scorer.n_samples) is not None
    has_centre = is_declared and (is_symmetric or not design.is_stratified)
    has_scale = not is_joint or (statistic.pivotal and not design.is_stratified)
    if has_centre and has_scale:
        return
    mean, spread, error = moments()
    centre = tails.centre
    if not has_centre:
        # Without strata, a function such as t is still measured from 0 though it is a bit skewed.
        is_plain = (
            is_absolute and not is_declared and (design.is_balanced or not design.is_stratified)
        )
        allowed = np.maximum(error, _ELSEWHERE * spread * is_plain) + scorer.rounding
        # Moved a little towards the data, so that rounding cannot hide a tie with their mirror.
        slack = _ROUNDING * spread + scorer.rounding
        mean += np.clip(np.nan_to_num(tails.observed - mean), -slack, slack)
        centre = np.where(abs(mean - centre) <= allowed + slack, centre, mean)
    scorer.measure_from(centre, 1 / np.maximum(spread, _ABOVE_ROUNDING * scorer.rounding + 1e-100))
    if tails.scale is None:
        scorer.tails = replace(scorer.tails, scale=None)
