"""From features to sums to the statistic, for the bootstrap and permutation tests alike."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.statistics.programs import Program, program_for
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.sums import Moments, features_of

_RECOMPUTED_AT_ONCE = 2**20


class Summands:
    """The features of each group's variables, and the way back from their sums.

    ``sizes`` are the groups' numbers of rows. If None they vary, and a last feature counts them.
    Groups that are drawn from one pool give its variables once, with the number of ``repeats``.
    """

    def __init__(
        self,
        statistic: Smooth,
        variables: Sequence[Sequence[Array]],
        sizes: Sequence[Any] | None,
        repeats: int = 1,
    ) -> None:
        self.statistic, self.variables, self.sizes = statistic, list(variables) * repeats, sizes
        self.origins = [[statistic.origin_for(v) for v in group] for group in variables] * repeats

    def features(self, groups: slice = slice(None)) -> list[Array]:
        """For each group, (terms, outcomes, rows)."""
        result = []
        for variables, origins in zip(self.variables[groups], self.origins[groups]):
            terms = features_of(variables, origins, self.statistic.products)
            if self.sizes is None:
                terms.append(np.ones_like(terms[0]))
            result.append(terms[0][None] if len(terms) == 1 else np.stack(terms))
        return result

    def of_group(self, group: int, sums: Array, rows_dropped: int = 0) -> Moments:
        n = sums[-1] if self.sizes is None else self.sizes[group] - rows_dropped
        return Moments(n, self.origins[group], sums, self.statistic.products)

    def moments(self, sums: Sequence[Array] | Array) -> list[Moments]:
        return [self.of_group(group, group_sums) for group, group_sums in enumerate(sums)]

    def combine(
        self, groups: Sequence[Moments], wholes: Sequence[Moments] | None = None
    ) -> tuple[Array, Array | None]:
        """The statistic, and a mask of the values that cancellation may have spoilt, if any."""
        values = self.statistic.combine(groups)
        if not self.statistic.products:
            return values, None
        cancelled = np.zeros(values.shape, bool)
        with np.errstate(all="ignore"):
            for index, group in enumerate(groups):
                cancelled |= group.cancelled(wholes[index] if wholes else None)
        return values, cancelled if cancelled.any() else None

    @functools.cached_property
    def _program(self) -> tuple[Program, Array]:
        layout = len(self.origins), len(self.origins[0]), self.sizes is None
        program = program_for(self.statistic, self.statistic.formula, *layout)
        sizes = [[]] * len(self.origins) if self.sizes is None else [[n] for n in self.sizes]
        given = [value for origins, size in zip(self.origins, sizes) for value in (*origins, *size)]
        return program, program.constants(given, self.origins[0][0].size)

    def values(self, sums: Array) -> tuple[Array, Array | None]:
        """`combine` for whole tiles of sums, laid out as (groups, terms, outcomes, replicates)."""
        if self.statistic.users_own:
            return self.combine(self.moments(sums))
        program, constants = self._program
        terms = sums.reshape(-1, *sums.shape[2:])
        values, cancelled = program.run(constants, terms, range(len(terms)))
        return values[0], cancelled

    def in_two_passes(self, weights: Sequence[Array], outcomes: tuple[Array, ...] = ()) -> Array:
        """The statistic in two passes, from each group's row weights, for the chosen outcomes."""
        pairs = zip(self.variables, weights)
        two_pass = self.statistic.two_pass
        return self.statistic.combine([two_pass([v[outcomes] for v in vs], w) for vs, w in pairs])

    def recompute_cancelled(
        self, values: Array, cancelled: Array | None, weights_of: Callable[[int, int], list[Array]]
    ) -> None:
        """Redo cancelled values. ``weights_of(tile, count)`` gives (replicates, rows) by group."""
        if cancelled is not None:
            rows = sum(group[0].shape[-1] for group in self.variables)
            redo_cancelled(
                values, cancelled, rows, weights_of, lambda w, at, _: self.in_two_passes(w, at)
            )


def redo_cancelled(
    values: Array,
    cancelled: Array,
    rows: int,
    weights_of: Callable[[int, int], list[Array]],
    again: Callable[[list[Array], tuple[Array, ...], Array], Array],
) -> None:
    """Put in ``again(weights, outcomes, replicates)`` where sums have cancelled, in batches."""
    at_once = max(1, _RECOMPUTED_AT_ONCE // rows)
    width = max(1, at_once // TILE) * TILE
    for low in range(0, values.shape[-1], width):
        if (flags := cancelled[..., low : low + width]).any():
            weights = weights_of(low // TILE, flags.shape[-1] // TILE)
            found = np.array(np.nonzero(flags))
            for begin in range(0, found.shape[1], at_once):
                *outcomes, lanes = found[:, begin : begin + at_once]
                chosen = [w[lanes].astype(np.float64) for w in weights]
                values[(..., *outcomes, low + lanes)] = again(chosen, tuple(outcomes), low + lanes)
