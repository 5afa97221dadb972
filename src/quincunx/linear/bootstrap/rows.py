"""The bootstrap that redraws rows, or whole clusters.

A replicate's coefficients are a function of the weighted sums of all products of the columns of
Q and the residuals. Where those sums have cancelled, the resample is refitted from its own rows.
"""

import functools

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.caching import cached_property
from quincunx.kernels.linear.normal_equations import ROWS, gram_sums, solve_grams
from quincunx.kernels.linear.refits import refit
from quincunx.kernels.linear.sandwiches import redrawn_variances
from quincunx.kernels.statistics.weighted_sums import PART, TILE
from quincunx.linear.algebra import combine, lengths, powers_of_two
from quincunx.linear.bootstrap.products import Products
from quincunx.linear.least_squares import LeastSquares
from quincunx.linear.projection import require_tiles
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.bootstrap.units import Units
from quincunx.resampling.bootstrap.variance import acceleration_from
from quincunx.runner import Runner, Task, spread
from quincunx.runner.steps import steps
from quincunx.runner.tiling import Tiled

_SAFE_ROOM = 1e-4  # the least 1 - leverage that the jackknife's closed form may divide by
_WEIGHTS_AT_ONCE = 2**22


class RowScheme:
    """The columns and the response are scaled as one draw of a unit has them."""

    def __init__(
        self, columns: Array, response: Array, fit: LeastSquares, units: Units, key: Key
    ) -> None:
        self.fit, self.units = fit, units
        self.copies = fit.counts if units.placements[0].bounds is None else None
        self.resampler = Scheme().resampler(units, key, self.copies)
        self.products, self.n = Products(fit, units), fit.residuals.size
        sizes = lengths(fit.inverse)[:, None]  # taken out, so that variances cannot overflow
        self._inverse, self._scales = fit.inverse / sizes, self.products.scale * sizes
        self._data = (columns, response[None])

    def _solve(self, sums: Array, with_errors: bool = False) -> Array:
        """`solve_grams`, in units of `_scales`."""
        p, width = self.fit.params.size, sums.shape[0] * sums.shape[2]
        answers = np.empty((p * (p + 2 if with_errors else 1), width))
        cost = (500.0 + p**3 * (12 if with_errors else 2)) * PART / TILE
        for some in steps(width // PART, cost):
            arguments = (some.start, sums, self._inverse, answers)
            spread(solve_grams, some.stop - some.start, *arguments, cost=cost)
        return answers

    def _refit(self, counts: Array, with_errors: bool = False) -> Array:
        """(coefficients, and perhaps their errors) by (coefficient, replicate); NaN if singular."""
        fits = np.full((len(counts), 1 + with_errors, self.fit.params.size), np.nan)
        for some in steps(len(counts), self._refit_cost):
            arguments = (counts[some], self.products.bounds, self._scaled[0], fits[some])
            spread(refit, some.stop - some.start, *arguments, cost=self._refit_cost)
        fits[:, 1:] **= 0.5
        return np.moveaxis(fits * self._scaled[1], 0, -1)

    @cached_property
    def _scaled(self) -> tuple[Array, Array]:
        """The table in powers of two whose squares cannot overflow, and the coefficients' units."""
        table = self.units.placements[0].in_order(np.concatenate(self._data))
        sizes = powers_of_two(lengths(table))
        return table / sizes[:, None], sizes[-1] / sizes[:-1]

    @property
    def _refit_cost(self) -> float:
        return 100 + self.n * (2 + 0.3 * self.products.count)

    def task(self, with_errors: bool) -> Task:
        """Its answers are the replicates, stacked on their sandwich errors if those are wanted."""
        count, size = self.units.count, len(self.products.variables)
        rows, footprint = (
            (self.n if self.products.stored is None else count),
            16 * self.products.count,
        )
        cost = self.resampler.cost(0) + self.products.count * (0.02 * rows + 0.03 * size)
        sandwiched = None
        if with_errors:
            sandwiched = self.products.scores()
            cost += 0.05 * (count * size**2 + 2 * sandwiched[0].size)
        drawn = count * self.resampler.bytes_per_weight
        keeps_draws = with_errors or self.products.stored is None or self.copies is not None
        footprint += (drawn + 8 * size**2) * keeps_draws
        require_tiles(footprint + drawn + self.products.variables.nbytes / TILE, self.n)
        return Task(Tiled(functools.partial(self._replicates, sandwiched)), cost, footprint, TILE)

    def own_errors(self) -> Array:
        scores = self.units.placements[0].per_unit(self.fit.basis * self.fit.residuals)
        scores = scores if self.copies is None else self.fit.of_one_copy(scores)
        return lengths(combine(self.fit.inverse, scores))

    def _replicates(
        self, sandwiched: tuple[Array, Array] | None, first_tile: int, n_tiles: int
    ) -> Array:
        counts, with_errors, p = None, sandwiched is not None, self.fit.params.size
        if self.products.stored is None:
            counts = self.resampler.tiles(first_tile, n_tiles)
            sums = np.zeros((n_tiles, self.products.count, TILE))
            unit_of = np.repeat(np.arange(self.units.count), np.diff(self.products.bounds))
            cost = 1.5 * ROWS * self.products.count
            for some in steps(-(-self.n // ROWS), cost * n_tiles, shared=False):
                arguments = (counts, unit_of, self.products.variables, some.start, some.stop, sums)
                spread(gram_sums, n_tiles, *arguments, cost=cost * (some.stop - some.start))
        else:
            sums = self.resampler.sums(self.products.stored, first_tile, n_tiles)
        solved = self._solve(sums, with_errors)
        answers = np.zeros((1 + with_errors, p, n_tiles * TILE))
        answers[0] = solved[:p] * self._scales + self.fit.params[:, None]
        if sandwiched is not None:
            rows, bounds = sandwiched
            counts = self.resampler.tiles(first_tile, n_tiles) if counts is None else counts
            cost = 3.0 * (p**2 + 2 * rows.size / self.units.count)
            for some in steps(self.units.count, cost * n_tiles, shared=False):
                given = (counts, some.start, some.stop, bounds, rows, solved[p:], answers[1])
                spread(redrawn_variances, n_tiles, *given, cost=cost * (some.stop - some.start))
            answers[1] = np.sqrt(answers[1]) * self._scales
        self._refit_cancelled(answers, first_tile)
        return answers

    def _refit_cancelled(self, answers: Array, first_tile: int) -> None:
        cancelled = np.isnan(answers[0, 0]).reshape(-1, TILE)
        step = max(1, _WEIGHTS_AT_ONCE // (TILE * self.units.count))
        for low in range(0, len(cancelled), step):
            tile, lane = np.nonzero(cancelled[low : low + step])
            if tile.size:
                tiles = self.resampler.tiles(first_tile + low, int(tile[-1]) + 1)
                counts = np.ascontiguousarray(tiles[tile, :, lane])
                answers[..., (low + tile) * TILE + lane] = self._refit(counts, len(answers) > 1)

    def acceleration(self, runner: Runner) -> Array:
        fit, count = self.fit, self.units.count
        if not self.products.clustered:
            room = np.where(fit.leverage < 1 - _SAFE_ROOM, 1 - fit.leverage, np.nan)
            shifts = fit.pseudoinverse() * (-fit.residuals / room)
            shifts = shifts if self.copies is None else shifts / self.copies
        else:
            cost = self.products.count * (2 * self.n / count + 0.03 * len(self.products.variables))
            shifts = runner.collect(
                Task(self._without, cost, 24 * self.products.count, TILE), count
            )
        for unit in np.flatnonzero(np.isnan(shifts[0])).tolist():
            shifts[:, unit] = self.refit_without(unit) - fit.params
        return acceleration_from(shifts, self.copies)

    def refit_without(self, unit: int) -> Array:
        """The coefficients without one unit; NaN if the rest are collinear."""
        counts = np.ones(self.units.count, np.uint8) if self.copies is None else 1.0 * self.copies
        counts[unit] -= 1
        return self._refit(counts[None])[0, :, 0]

    def _without(self, start: int, stop: int) -> Array:
        """The change in the coefficients without each cluster. The whole sums are the identity."""
        sums = np.zeros((1, self.products.count, -(-(stop - start) // TILE) * TILE))
        size = len(self.products.variables)
        sums[0] = np.eye(size)[np.triu_indices(size)][:, None]
        sums[0, :, : stop - start] -= self.products.of(start, stop)
        return self._solve(sums)[:, : stop - start] * self._scales
