"""One permutation test, of plain rows or of rows with counts."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.labels import cross
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Panel, Samples
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.plans.choice import UnderCounts
from quincunx.resampling.permutation.assembly import independent
from quincunx.resampling.permutation.counted.cells import (
    Cells,
    Exchanged,
    Regrouped,
    RePaired,
    Tables,
)
from quincunx.resampling.permutation.counted.clusters import Clustered
from quincunx.resampling.permutation.counted.scorers import TableScorer, UnderMargins
from quincunx.resampling.permutation.decimals import Decimals, as_written, differences
from quincunx.resampling.permutation.narrowing import Narrowing
from quincunx.resampling.permutation.planning import scorer_for
from quincunx.resampling.permutation.running import ALWAYS_ENUMERATED, Outcome, Run
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.shuffling import ShuffleScorer
from quincunx.resampling.permutation.standardising import standardise_by_law
from quincunx.resampling.repeats import is_small, repeated
from quincunx.resampling.whole_rows import offset_of
from quincunx.statistics.base import Statistic, Sum

_HARMLESS_OFFSET = 1e4  # the usual tolerance for ties allows for data this many spreads from zero
_MOST_EXCHANGED = 4  # samples, whose orders are each a cell
_MOST_LISTED = 2**24  # counts, in all the tables of an exact test
_LISTED_BEFORE_CONVOLUTION = 2**20  # beyond which the law of a sum is quicker to convolve
_FEW_LISTED = 2**12  # which are quicker than even a short enumeration
_LONG = math.log(ALWAYS_ENUMERATED + 0.5)
_SCORED_AT_ONCE = 2**17  # counts
_LONGEST_COUNT = 4000 * math.log(10)  # Python prints whole numbers of up to 4,300 digits


def draws_for(kind: str, samples: Samples) -> Any:
    """What each data set's random table costs, in bootstrap draws against the repeated rows."""
    if samples.clustered:  # which cost little more to move for being repeated
        return samples.set_sizes / 4
    if kind == "pairings" and len(samples.arrays) == 2:
        # Repeated rows must be shuffled, which is slower than masks.
        return RePaired.count(samples.panels[0]) / 4
    return samples.set_sizes * max(1, len(samples.panels) - 1)


def are_sampled(cells: Tables, run: Run) -> Array:
    return cells.log_arrangements() > math.log(run.n_resamples + 0.5)


def most_listed(
    statistic: Statistic, cells: Tables, samples: Samples, kind: str, run: Run
) -> Array:
    """For each data set, the most counts that are listed in place of all the arrangements."""
    is_long = (cells.log_arrangements() > _LONG) & (not run.keep)
    is_of_classes = statistic.kernel == "tables" and kind == "pairings"
    few = _FEW_LISTED * (is_of_classes and run.n_resamples == math.inf)
    return np.where(is_long | np.logical_not(is_small(samples)), _MOST_LISTED, few)


def scorer_of(statistic: Statistic, samples: Samples, kind: str, tail: str) -> Scorer:
    """That of random arrangements."""
    scorer = _table_scorer(statistic, samples, kind, tail) if samples.counted else None
    return scorer or _scorer(statistic, repeated(samples), kind, tail)[0]


def outcome_of(
    statistic: Statistic, samples: Samples, kind: str, tail: str, run: Run, key: Key
) -> Outcome:
    """The data sets of a batch must be of one kind."""
    if samples.counted and (scorer := _table_scorer(statistic, samples, kind, tail)):
        cells = scorer.cells
        of_tables = functools.partial(_table_scorer, kind=kind, tail=tail)
        narrowing = Narrowing.of_samples(statistic, samples, of_tables)
        if not isinstance(cells, Tables):
            return run.of(scorer, scorer.observed, key, narrowing)
        if are_sampled(cells, run)[0]:
            return run.at_random(scorer, scorer.observed, key, narrowing)
        if (most := most_listed(statistic, cells, samples, kind, run))[0]:
            can_repeat = np.all(is_small(samples))
            if scorer.knows_its_null and kind != "pairings" and can_repeat:
                most = np.minimum(most, _LISTED_BEFORE_CONVOLUTION)
            if (counts := cells.count_tables(most)).all():
                run.choose_adjustment(scorer, key)
                return _exactly(scorer, cells, counts, can_repeat and run.keep is not False)
            if not can_repeat:
                raise ValueError(
                    "these counts can be shuffled into too many tables for an exact test; use "
                    "a finite n_resamples, such as 10**6, whose p-value is just as valid"
                )
    rows = repeated(samples, "this design has to move them one by one")
    of_rows, observed = _scorer(statistic, rows, kind, tail)
    if not rows.shape:  # one outcome cannot be narrowed
        return run.of(of_rows, observed, key)
    narrowing = Narrowing.of_samples(
        statistic, rows, lambda own, some: _scorer(own, some, kind, tail)[0]
    )
    return run.of(of_rows, observed, key, narrowing)


def _scorer(statistic: Statistic, rows: Samples, kind: str, tail: str) -> tuple[Scorer, Array]:
    if kind == "shuffle" and statistic.opaque:
        plain: Scorer = ShuffleScorer(statistic, rows.panels[0], tail)
        observed = statistic.estimate(rows.arrays)
    else:
        plain, observed = scorer_for(statistic, rows, kind, tail)
    if (offset := offset_of(statistic)) > _HARMLESS_OFFSET:
        plain.design = replace(plain.design, least_offset=offset)
        plain.prepare()
    return plain, observed


@np.errstate(all="ignore")
def _exactly(scorer: TableScorer, cells: Tables, counts: Array, may_keep: Any) -> Outcome:
    tiles, chances = cells.listed(counts)
    step, columns = max(1, _SCORED_AT_ONCE // tiles[0].size), scorer.observed.size
    parts = np.split(tiles, range(step, len(tiles), step))
    scores = np.hstack([scorer.under_counts(part).reshape(columns, -1) for part in parts])
    logs = cells.log_arrangements()
    # Few arrangements are counted, so that the p-value is the very fraction.
    short = logs <= _LONG
    chances[short] = np.rint(chances[short] * np.exp(logs[short, None]))
    standardise_by_law(scorer, scores, chances)
    is_countable = cells.n_sets == 1 and logs[0] < _LONGEST_COUNT
    count = cells.arrangements() if is_countable else int(counts.max())
    outcome = Outcome.of_law(scorer, scorer.observed, scores, chances, count)
    if cells.n_sets == 1 and short[0] and may_keep:
        null = scorer.null_values(scores, scorer.observed)
        outcome.null = functools.partial(np.repeat, null, chances[0].astype(np.int64), -1)
    return outcome


class _Counted(NamedTuple):
    """The ``statistic`` of the cells' rows, and the sums that it rises with between groups."""

    statistic: Statistic
    cells: Cells
    is_linear: bool
    sums: Sum


def cells_of(statistic: Statistic, samples: Samples, kind: str) -> _Counted | None:
    """None for the few designs whose arrangements no table describes."""
    cells: Cells
    panel, sums = samples.panels[0], Sum.NONE
    if kind == "samples":
        statistic, panel = _ranked_for_exchanges(statistic, panel)
        forms = _forms(statistic, panel)
        if not forms or (samples.clustered and len(forms) > 2):
            return None
        counts_all = not statistic.is_comparison(len(panel.samples))
        cells = (
            Clustered.between_forms(forms) if samples.clustered else Exchanged(forms, counts_all)
        )
        is_linear = statistic.of_differences is not None
    elif kind == "pairings":
        if len(panel.samples) != 2 or (samples.clustered and not statistic.labels):
            return None
        if not samples.clustered:
            cells = RePaired(panel, bool(statistic.labels))
        elif (classes := Clustered.between_classes(panel)) is None:
            return None
        else:
            cells = classes
        is_linear = Sum.PRODUCTS in statistic.ranked_once(samples.arrays, "pairings")[0].rises_with
        if statistic.between_classes:  # a rank sum
            is_linear = not isinstance(cells, Clustered) or cells.keeps_sizes
    else:
        sums = statistic.ranked_once(samples.arrays, "independent")[0].rises_with
        if samples.clustered:
            cells = Clustered.between_groups(samples.panels, samples.shared_labels)
        else:
            independent(samples.panels, samples.shared_labels)  # for its checks
            cells = Regrouped(samples.panels)
        is_linear = Sum.FIRST in sums  # t needs balance, and is then centred on its null value
    can_weigh = statistic.can_weigh(samples.with_panels(cells.panels))
    return _Counted(statistic, cells, is_linear, sums) if can_weigh else None


def _table_scorer(
    statistic: Statistic, samples: Samples, kind: str, tail: str
) -> TableScorer | None:
    if (found := cells_of(statistic, samples, kind)) is None:
        return None
    (statistic, cells, is_linear, sums), panel = found, samples.panels[0]
    is_one_table = not (samples.shape or samples.stratified or samples.clustered)
    if kind == "pairings" and statistic.kernel == "tables" and is_one_table:
        return TableScorer(statistic, cells, tail, UnderMargins(statistic, cells), is_linear)
    under_counts: Callable[[Array], Array] = UnderCounts(
        statistic, samples.with_panels(cells.panels)
    )
    if isinstance(cells, Clustered) and kind == "independent" and not cells.keeps_sizes:
        is_linear = bool(sums & (Sum.UNCENTRED_FIRST | Sum.CENTRED_FIRST))
        if Sum.CENTRED_FIRST in sums:
            middle = (cells.counts.sum() + 1) / 2
            under_counts = _AtObservedSize(under_counts, cells.counts.size, panel.total, middle)
    if (written := _as_written(statistic, cells.panels)) is None:
        return TableScorer(statistic, cells, tail, under_counts, is_linear)
    of_written = UnderCounts(statistic, samples.with_panels(written))
    scorer = TableScorer(statistic, cells, tail, of_written, is_linear)
    scorer.observed = under_counts(cells.observed[None, :, None].repeat(TILE, -1))[..., 0]
    return scorer


def _as_written(statistic: Statistic, panels: tuple[Panel, ...]) -> tuple[Panel, ...] | None:
    """The cells, which all groups share, if their decimals are too blurred for sums to tie."""
    if not statistic.has_exact_ties or statistic.kernel not in ("sums", "windows"):
        return None
    given = panels[0].samples
    written = tuple(as_written(sample, panels[0].sets) for sample in given)
    if all(map(operator.is_, written, given)):
        return None
    return (replace(panels[0], samples=written),) * len(panels)


@dataclass(frozen=True)
class _AtObservedSize:
    """A rank sum, corrected to the observed size of its group, whose cells come first."""

    rank_sum: Callable[[Array], Array]
    cells: int
    size: int
    middle: float

    def __call__(self, tiles: Array) -> Array:
        sizes = tiles[:, : self.cells].sum(axis=1).ravel()
        return self.rank_sum(tiles) - self.middle * (sizes - self.size)


def _forms(statistic: Statistic, panel: Panel) -> list[Panel]:
    """Each way in which the values of a row can be exchanged, starting with the data's own."""
    samples = panel.samples
    orders: list[tuple[Array, ...]]
    if len(samples) == 1:
        orders = [samples, (-samples[0],)]
    elif statistic.is_comparison(len(samples)):
        orders = [samples, (samples[0], samples[2], samples[1])]
    elif statistic.arity > 2 or len(samples) > _MOST_EXCHANGED:
        return []
    else:
        orders = list(itertools.permutations(samples))
    return [replace(panel, samples=order) for order in orders]


def _ranked_for_exchanges(statistic: Statistic, panel: Panel) -> tuple[Statistic, Panel]:
    """Ranks that exchanges carry along are taken first, as they are for plain rows."""
    one_sample, samples, sets = statistic.of_differences, panel.samples, panel.sets
    if statistic.is_comparison(len(samples)) and statistic.kernel == "walk":
        rivals = (_midranks(scores, panel) for scores in samples[1:])
        return statistic, replace(panel, samples=(samples[0], *rivals))
    if one_sample is None or one_sample.kernel != "ranks":
        return statistic, panel
    signed = samples[0] if len(samples) == 1 else differences(samples[0], samples[1], sets)
    whole = Decimals(signed, sets).scaled.reshape(signed.shape)
    zeros = sets.to_rows(sets.sum((whole == 0) * panel.occurrences))
    ranks = np.sign(whole) * (_midranks(abs(whole), panel) - zeros)
    return one_sample.ranked_once([whole], "samples")[0], replace(panel, samples=(ranks,))


def _midranks(values: Array, panel: Panel) -> Array:
    """Those that the values have in their data sets once each is repeated."""
    sets, counts = panel.sets, panel.occurrences
    earlier = sets.to_rows(Offsets.of_sizes(sets.sum(counts)).starts)

    def of_one(row: Array) -> Array:
        which = cross(sets.owners(), np.unique(row, return_inverse=True)[1])
        tied = np.bincount(which, counts).astype(np.int64)
        return (np.cumsum(tied)[which] - earlier) - (tied[which] - 1) / 2

    return np.apply_along_axis(of_one, -1, values)
