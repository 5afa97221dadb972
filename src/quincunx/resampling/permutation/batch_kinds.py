"""Which data sets a lone test would treat alike, so that they can be tested together."""

import functools
import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import in_every_row
from quincunx.data.samples import Samples
from quincunx.kernels.permutation import designs
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.batches import ALONE, by_case
from quincunx.resampling.permutation.assembly import surveyed
from quincunx.resampling.permutation.convolution import are_quick_to_convolve
from quincunx.resampling.permutation.counted.cells import Tables
from quincunx.resampling.permutation.counted.merging import are_merged
from quincunx.resampling.permutation.counted.testing import are_sampled, cells_of, most_listed
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.planning import as_classes, by_class, scorer_for
from quincunx.resampling.permutation.rivals import adds_gains, where_rivals_differ
from quincunx.resampling.permutation.running import ALWAYS_ENUMERATED
from quincunx.resampling.permutation.standardising import MOST_AVERAGED
from quincunx.resampling.permutation.testing import PermutationTest
from quincunx.resampling.permutation.traced import traced_kinds
from quincunx.resampling.repeats import merged, pays_to_repeat, repeated
from quincunx.statistics.base import Statistic, Sum
from quincunx.statistics.tracing.statistic import Traced

_MOST_CELLS = 2**10  # with more, a tenth of a second goes to a thousand of its tables
_MOST_LISTED, _HELD_AT_ONCE = 2**18, 2**21  # values, of one data set and of a batch


def are_counted(job: PermutationTest, statistic: Statistic, batch: Samples) -> Array:
    """Which data sets are tested as their distinct rows, with counts."""
    found = np.full(batch.batch_shape, batch.counted) | job.may_be_tables(batch)
    if (own := np.flatnonzero(found)).size:
        few = merged(batch.take(own))
        found[own] = ~pays_to_repeat(few, job.draws(few))
    least = job.least_rows_merged(statistic)
    if (own := np.flatnonzero(~found & (batch.set_totals > least))).size:
        found[own] = are_merged(statistic, repeated(batch.take(own)), job.kind, least)
    return np.asarray(found)


def kinds_of(job: PermutationTest, statistic: Statistic, batch: Samples) -> Array:
    """A number for each data set, or `ALONE`."""

    def kinds_in(is_counted: bool, some: Samples) -> Array:
        if not is_counted:
            return _of_rows(job, statistic, repeated(some))
        refused = surveyed(some := merged(some), job.kind)[1] | some.clustered
        return by_case(some, ALONE * refused, lambda _, own: _of_tables(job, statistic, own))

    return by_case(batch, 1 * are_counted(job, statistic, batch), kinds_in)


def _is_measured(job: PermutationTest) -> bool:
    """Whether the centre or the width of the null distribution may affect the p-value."""
    return job.tail == "absolute" or job.run.stop_at is not None


def _joined(alone: Array, *parts: Any) -> Array:
    table = np.array(np.broadcast_arrays(alone, *parts)[1:], np.int64) * ~alone
    return np.where(alone, ALONE, np.ravel_multi_index(tuple(table), table.max(axis=1) + 1))


def _scale(counts: Array) -> Array:
    """What is equal for counts within a factor of 4, or within a tile."""
    return np.asarray((np.frexp(np.maximum(counts, TILE) - 1)[1] + 1) // 2)


def _sizes(statistic: Statistic, rows: Array) -> Any:
    """Sets of like sizes need few rows to fill them out."""
    return np.frexp(rows)[1] * (statistic.kernel not in ("sums", "windows", "traced"))


def _of_tables(job: PermutationTest, statistic: Statistic, batch: Samples) -> Array:
    if (found := cells_of(statistic, batch, job.kind)) is None:
        return np.full(batch.batch_shape, ALONE)
    cells, run = cast(Tables, found.cells), job.run
    alone, is_exact = cells.sizes > _MOST_CELLS, ~are_sampled(cells, run)
    most = most_listed(statistic, cells, batch, job.kind, run) * is_exact
    counts = cells.count_tables(np.minimum(most, _MOST_LISTED))
    alone |= (most > _MOST_LISTED) & (counts == 0)
    if job.run.counts_resamples:
        alone |= counts > 0  # its summary has no n_resamples
    scales, held = _scale(counts) * (counts > 0), np.zeros(batch.batch_shape)
    for scale in np.unique(scales[scales > 0]):
        held[scales == scale] = 4.0**scale * cells.sizes[scales == scale].cumsum()
    ways = np.zeros(batch.batch_shape, np.int64)
    if (own := np.flatnonzero(is_exact & (counts == 0) & ~alone)).size:
        ways[own] = 1 + (kinds := _of_rows(job, statistic, repeated(batch.take(own))))
        alone[own] = kinds == ALONE
    shapes = (2 * cells.balanced + cells.stratified) * _is_measured(job)
    sizes = _sizes(statistic, cells.sizes)
    return _joined(alone, ways, scales, held // _HELD_AT_ONCE, shapes, sizes)


def _of_rows(job: PermutationTest, statistic: Statistic, batch: Samples) -> Array:
    panel, of_design = batch.panels[0], functools.partial(_of_design, job, statistic)
    if statistic.is_comparison(len(batch.arrays)):
        moving = panel.where(where_rivals_differ(statistic, panel)[1])
        swapped = batch.with_panels([replace(moving, samples=moving.samples[1:])])
        return of_design(batch, swapped, job.kind)
    if job.kind == "shuffle":  # whose design has as many groups as any data set has values
        return by_case(batch, _scale(batch.set_sizes), lambda _, own: of_design(own, own, job.kind))
    if job.kind != "pairings" or not statistic.labels:
        return of_design(batch, batch, job.kind)

    def kinds_in(classes: int, some: Samples) -> Array:
        if not classes:
            return of_design(some, some, job.kind)
        groups = by_class(some.panels[0], as_classes(some.panels[0])[0])
        return of_design(some, some.with_panels(groups), "independent")

    return by_case(batch, as_classes(panel)[1], kinds_in)


def _of_design(
    job: PermutationTest, statistic: Statistic, batch: Samples, moved: Samples, kind: str
) -> Array:
    """``moved`` are the rows of the batch as this ``kind`` of permutation rearranges them."""
    (design, alone), is_traced = surveyed(moved, kind), statistic.kernel == "traced"
    counts, traits, ways = design.arrangements, design.traits, np.zeros(batch.batch_shape, np.int64)
    if kind == "pairings":  # a function's samples all move, and else all but the last
        with np.errstate(over="ignore"):
            counts = counts ** (len(batch.arrays) - (not is_traced))
    is_exact = counts <= job.run.n_resamples
    is_long = is_exact & (counts > ALWAYS_ENUMERATED)
    alone = alone | (traits & designs.SHORT_STRATA == 0)
    # Max-T may enumerate them, and stop_after screens them.
    if batch.shape or job.run.counts_resamples:
        alone |= is_long
    # Like numbers of arrangements go together, unless the mean over just their own is needed.
    lengths = np.minimum(counts, ALWAYS_ENUMERATED)
    lengths = is_exact * (lengths if job.tail == "absolute" else _scale(lengths))
    if job.tail == "absolute" and Sum.STUDENTIZED in statistic.rises_with:
        lengths = 2 * lengths + (counts > MOST_AVERAGED)  # which have a `CurvedScorer`
    if is_traced and (own := np.flatnonzero(~alone)).size:
        given = batch.take(own), kind, traits[own]
        ways[own], alone[own] = traced_kinds(cast(Traced, statistic), *given)
    if kind == "shuffle" and _is_measured(job):  # empty groups hide whether the others are balanced
        sets = design.strata_sets
        groups = sets.reduce(np.maximum, (design.sizes > 0).sum(axis=1))
        is_even = design.sizes.max(axis=1) * sets.to_rows(groups) == np.diff(design.edges)
        ways = ways + 2 * groups * in_every_row(is_even, sets)
    traits = traits & _deciding_traits(job, statistic)
    kinds = _joined(alone, lengths, is_long, traits, ways, _sharing(job, statistic, batch, design))

    def are_slow(_: int, some: Samples) -> Array:
        scorer = scorer_for(statistic, some, job.kind, job.tail)[0]
        return ALONE * ~are_quick_to_convolve(scorer)[: some.batch_shape[0]]

    if (own := np.flatnonzero(is_long & ~alone)).size:
        kinds[own[by_case(batch.take(own), kinds[own], are_slow) == ALONE]] = ALONE
    return kinds


def _sharing(job: PermutationTest, statistic: Statistic, batch: Samples, design: Design) -> Any:
    """What keeps data sets apart only so that memory follows their rows."""
    if job.kind == "pairings" and statistic.kernel == "sums":
        units = design.unit_sets.sizes * (design.traits & designs.FEW_UNITS > 0)
        pairs = math.prod(batch.shape) * units**2 * (statistic.users_own or batch.clustered)
        return np.cumsum(pairs) // _HELD_AT_ONCE
    if statistic.is_comparison(len(batch.arrays)) and adds_gains(statistic):
        return 0
    is_masked = statistic.kernel == "walk" or batch.clustered
    is_masked |= statistic.arity > 1 and job.kind != "pairings"
    return _sizes(statistic, batch.set_sizes) * is_masked


def _deciding_traits(job: PermutationTest, statistic: Statistic) -> int:
    """Those by which a lone test chooses its scorer, its shuffles or the centre of its null."""
    traits = designs.KEEPS_ROWS | designs.FEW_UNITS * (job.kind in ("pairings", "shuffle"))
    if Sum.BALANCED_FIRST in statistic.rises_with:
        traits |= designs.EQUAL_ROWS
    if _is_measured(job):
        traits |= designs.BALANCED | designs.STRATIFIED
    return traits | designs.PAIRS * (statistic.kernel == "traced")
