"""Of several points that are the same fit, choosing the one most like the user's start."""

import itertools
import math

import numpy as np

from quincunx.arrays import Array, indices
from quincunx.fitting.maxima.solver import Solver, replaced
from quincunx.fitting.maxima.tops import SAME_HEIGHT
from quincunx.kernels.solver.steps import LINEAR

_WRONG_SIGN = 1e3  # counts for more than any difference in size
_TRIED_EACH_WAY = np.linspace(-1, 1, 17)


def unlikeness(points: Array, start: Array, some: Array) -> Array:
    """How far some parameters of each point are from the start's, in sign and then in size."""
    ratios = (points / start)[:, some & (start != 0)]
    return (np.log(np.abs(ratios) + 1e-300) ** 2 + _WRONG_SIGN * (ratios < 0)).sum(axis=1)


def _is_in_order(point: list[float], start: list[float], some: list[int]) -> bool:
    """With the start's signs, and sizes in its order, no swap can make a point more like it."""
    for i, j in itertools.combinations_with_replacement(some, 2):
        gaps = abs(point[i]) - abs(point[j]), abs(start[i]) - abs(start[j])
        if point[i] * start[i] < 0 or gaps[0] * gaps[1] < 0:
            return False
    return True


def relabelled(solver: Solver, top: Array, start: Array, free: Array, *sets: Array) -> Array:
    """The top after the changes of sign and the swaps that cost nothing, and lead to the start.

    A curve's linear parameters are solved for again, so an amplitude follows its rate.
    """
    goal, point, kinds = start.tolist(), top.tolist(), solver.kinds.tolist()
    named = [i for i in indices(free) if kinds[i] != LINEAR and goal[i] and math.isfinite(point[i])]
    for _ in named:
        if _is_in_order(point := top.tolist(), goal, named):
            break
        linear = free & (solver.kinds == LINEAR)
        variants = np.tile(top, (1 + len(named) * (len(named) + 1) // 2, 1))
        for variant, (i, j) in zip(variants[1:], itertools.combinations_with_replacement(named, 2)):
            variant[i], variant[j] = (-point[i], -point[i]) if i == j else (point[j], point[i])
        distances = unlikeness(variants, start, np.bincount(named, minlength=top.size) > 0)
        closer = [i for i in distances.argsort().tolist() if distances[i] < distances[0] - 1e-3]
        if not closer:
            break
        tried = solver.clip(variants[[0, *closer]])
        found = solver.climb(tried, linear, *sets, steps=int(linear.any()))
        ties = np.abs(found.values[1:] - found.values[0]) < 10 * (SAME_HEIGHT + found.noises[0])
        if not ties.any():
            break
        top = found.points[1 + ties.argmax()]
    return top


def nearest_cycle(
    solver: Solver, top: Array, start: Array, errors: Array, periodic: Array
) -> Array:
    """The top with each periodic parameter moved by whole cycles to lie nearest its start.

    The period is not known. So the line about the start is searched for a peak of the same height,
    at every scale from the top's distance down to its standard error.
    """
    for index in indices(periodic & (np.abs(top - start) > 2 * errors) & (errors > 0)):
        axis, reach = np.arange(top.size) == index, abs(top[index] - start[index])
        # A cosine falls half as far as its parabola only within half a cycle.
        short = min(errors[index] / reach, 0.1) / 10
        shares = (start - top)[index] * np.array([0, short, -short, 1])
        own, *near, far = solver.values(solver.clip(replaced(top, index, top[index] + shares)))
        if 0 < (2 * own - sum(near)) / short**2 < 4 * (own - far) < np.inf:
            continue
        height = None
        while reach > 2 * errors[index]:
            line = solver.clip(replaced(top, index, start[index] + reach * _TRIED_EACH_WAY))
            heights = np.concatenate([[-np.inf], solver.values(line), [-np.inf]])
            is_hill = (heights[1:-1] > heights[:-2]) & (heights[1:-1] > heights[2:])
            is_hill &= np.abs(line[:, index] - top[index]) > reach / 4
            if is_hill.any():
                height = height or solver.climb(top, axis)
                found = solver.climb(line[is_hill], axis, steps=30)
                slack = 10 * (SAME_HEIGHT + height.noises[0])
                gaps = np.abs(found.points[:, index] - start[index])
                gaps[np.abs(found.values - height.values[0]) > slack] = np.inf
                if gaps.min() < abs(top[index] - start[index]) - errors[index]:
                    top, reach = found.points[gaps.argmin()], gaps.min()
                    continue
            reach /= 8
    return top
