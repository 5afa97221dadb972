"""Scoring two predictions of one truth, which change places row by row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import sort_by
from quincunx.data.numbers import for_kernels
from quincunx.data.offsets import Offsets, in_every_row
from quincunx.data.samples import Panel
from quincunx.kernels.statistics.confusion import rival_gaps
from quincunx.resampling.permutation.arrangements import Arrangements, CoinFlips
from quincunx.resampling.permutation.assembly import exchanges, interleaved
from quincunx.resampling.permutation.reweighted import CountingScorer, MaskScorer
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.runner import Task, spread
from quincunx.statistics.base import Statistic
from quincunx.statistics.reweighted.confusion import Confusion


def where_rivals_differ(statistic: Statistic, panel: Panel) -> tuple[Panel, Array]:
    """The panel as its predictions can change places, and the rows in which that matters."""
    arrays, sets = statistic.ranked_once(panel.samples, "samples", [panel.sets] * 3)[1], panel.sets
    moves = (arrays[1] != arrays[2]).reshape(-1, panel.size).any(axis=0)
    moves[sets.starts] |= in_every_row(~moves, sets)  # a design needs a row
    return replace(panel, samples=tuple(arrays)), moves


def adds_gains(statistic: Any) -> bool:
    return bool(statistic.kernel == "tables" and statistic.is_additive)


def rival_scorer(statistic: Any, panel: Panel, tail: str) -> Scorer:
    panel, moves = where_rivals_differ(statistic, panel)
    return (_GainScorer if adds_gains(statistic) else _SwapScorer)(statistic, panel, moves, tail)


class _SwapScorer(MaskScorer):
    """Only the rows that ``moves`` marks are arranged. The others are in both groups."""

    def __init__(self, statistic: Statistic, panel: Panel, moves: Array, tail: str) -> None:
        moving, self.still = panel.where(moves), panel.where(~moves)
        super().__init__(statistic, exchanges(statistic.grouped(moving.samples), moving, 2), tail)

    def _pool(self, units: list[Array]) -> tuple[Sequence[Array], list[Array], Offsets]:
        design, still = self.design, self.still
        order, edges = sort_by(np.concatenate([design.row_sets.owners(), still.sets.owners()]))
        always = np.full(still.size, 2 * design.count)
        pool = [np.concatenate(parts, axis=-1) for parts in zip(design.pool, still.samples)]
        units = [np.append(own, always)[order] for own in units]
        return [variable.take(order, -1) for variable in pool], units, Offsets(edges)

    def shuffles(self, key: Array) -> Arrangements:
        return CoinFlips(self.design, key)


class _GainScorer(CountingScorer):
    """For a ratio of two sums over the rows, where what one prediction gains the other loses."""

    statistic: Confusion

    def __init__(self, statistic: Confusion, panel: Panel, moves: Array, tail: str) -> None:
        truth, *rivals = (sample.reshape(-1, panel.size) for sample in panel.samples)
        base, (first, second) = statistic.terms_of_rows(truth, rivals, panel.sets)
        # Each one's sums if all the rows changed places.
        self.swapped = np.array([base + panel.sets.sum(own) for own in (second, first)])
        gains, self.sizes = (first - second)[..., moves], np.tile(panel.sets.sizes, len(truth))
        gains = gains[: 1 + int(gains[1].any())].reshape(-1, gains.shape[-1])
        design = exchanges([(gains,), (0 * gains,)], panel.where(moves), 2)
        super().__init__(statistic, design, tail)

    @property
    def n_samples(self) -> int:
        return 3

    def prepare(self) -> None:
        design = self.design
        self.gains = np.ascontiguousarray(design.per_unit(design.pool[0])[:, ::2])
        self._observe(self._of_gains(design.strata_sets.sum(self.gains)[..., None]), self.sizes)

    def _of_gains(self, gains: Array) -> Array:
        """The statistic, written over the total gains of the rows that stay as they are."""
        count = self.sizes.size
        gains = for_kernels(gains).reshape(-1, count, gains.shape[-1])
        arguments = gains, self.swapped.reshape(4, count), float(self.statistic.undefined)
        spread(rival_gaps, count, *arguments, cost=10 + 0.5 * gains.shape[-1])
        return np.asarray(gains[0])

    def shuffles(self, key: Array) -> Arrangements:
        return CoinFlips(self.design, key)

    def task(self, arrangements: Arrangements) -> Task:
        cost = arrangements.cost(len(self.gains)) + 8 * self.sizes.size
        return self._tiled(self._gained, arrangements, cost, 24 * self.sizes.size)

    def _gained(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        if isinstance(arrangements, CoinFlips):
            return self._of_gains(arrangements.sums_of_differences(self.gains, first_tile, n_tiles))
        gains = interleaved([self.gains, 0 * self.gains])
        return self._of_gains(arrangements.sums(gains, 1, first_tile, n_tiles))
