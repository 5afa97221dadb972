"""Counting the replicates that are at least as extreme as the data."""

from typing import TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import inline, kernel

Known: TypeAlias = tuple[Array, Array, Array]  # observed scores, centres and tolerances


@inline
def cuts_of(known: Known, j: int) -> tuple[float, float, float, float]:
    """The ends of the lower and the upper tail, and of the two that mirror each other."""
    observed, centre, tolerance = known
    score, slack = observed[j], tolerance[j % tolerance.size]
    mirror = 2 * centre[j % centre.size] - score
    low, high = np.minimum(score, mirror), np.maximum(score, mirror)
    return score + slack, score - slack, low + slack, high - slack


@kernel
def count_tails(start: int, stop: int, scores: Array, known: Known, counts: Array) -> None:
    """Count each outcome's scores in the lower tail, the upper and the mirrored two, and NaN.

    ``counts`` is (pieces, outcomes, 4 or more), for equal pieces of the replicates.
    """
    pieces, outcomes, n = counts.shape[0], scores.shape[0], scores.shape[1]
    for item in range(start, stop):
        piece, j = item // outcomes, item % outcomes
        part = scores[j, n * piece // pieces : n * (piece + 1) // pieces]
        at_most, at_least, low, high = cuts_of(known, j)
        less = greater = outside = undefined = 0
        for r in range(part.size):
            less += part[r] <= at_most
            greater += part[r] >= at_least
            outside += (part[r] <= low) | (part[r] >= high)
            undefined += part[r] != part[r]
        counts[piece, j, 0], counts[piece, j, 1] = less, greater
        counts[piece, j, 2], counts[piece, j, 3] = outside, undefined


@kernel
def weigh_tails(
    start: int, stop: int, scores: Array, chances: Array, known: Known, shares: Array
) -> None:
    """The first three of `count_tails`, as shares of the defined scores' chance.

    ``chances`` has a row for each data set. A tail holds the observed arrangement, even if its
    chance is too small for a float.
    """
    for j in range(start, stop):
        own, less, greater, outside, defined = chances[j % len(chances)], 0.0, 0.0, 0.0, 0.0
        at_most, at_least, low, high = cuts_of(known, j)
        for r in range(own.size):
            score = scores[j, r]
            less += own[r] * (score <= at_most)
            greater += own[r] * (score >= at_least)
            outside += own[r] * ((score <= low) | (score >= high))
            defined += own[r] * (score == score)
        for tail, chance in enumerate((less, greater, outside)):
            shares[j, tail] = max(chance, 5e-324) / defined if defined else np.nan


@inline
def _stronger(score: float, rule: tuple[float, ...], strongest: float) -> float:
    """The factor on the score's own side of the centre gives the greater product."""
    distance = score - rule[0]
    above, below = distance * rule[1], distance * rule[2]
    strength = above if above > below else below
    return strength if strength > strongest else strongest


@inline
def _rule(rules: Array, j: int) -> tuple[float, ...]:
    return rules[j, 0], rules[j, 1], rules[j, 2], rules[j, 3]


@kernel
def count_step_down(
    start: int, stop: int, scores: Array, ranking: Array, edges: Array, rules: Array, counts: Array
) -> None:
    """Count the replicates whose strongest outcome so far reaches each outcome's own strength.

    Each data set's outcomes lie between two ``edges`` of the ``ranking``, weakest first. A row of
    ``rules`` is (centre, factor above it, factor below it, strength to reach). ``counts`` is
    (pieces, outcomes), and an item is one piece of one set. Rows in that order lie far apart, so
    four are fetched at once; the last may repeat, which changes nothing.
    """
    pieces, n = counts.shape[0], scores.shape[1]
    for item in range(start, stop):
        own, piece = divmod(item, pieces)
        order, last = ranking[edges[own] : edges[own + 1]], edges[own + 1] - edges[own] - 1
        low, high = n * piece // pieces, n * (piece + 1) // pieces
        strongest = np.full(high - low, -np.inf)
        for at in range(0, order.size, 4):
            j, k = order[at], order[min(at + 1, last)]
            m, o = order[min(at + 2, last)], order[min(at + 3, last)]
            row_j, row_k = scores[j, low:high], scores[k, low:high]
            row_m, row_o = scores[m, low:high], scores[o, low:high]
            rule_j, rule_k = _rule(rules, j), _rule(rules, k)
            rule_m, rule_o = _rule(rules, m), _rule(rules, o)
            by_j = by_k = by_m = by_o = 0
            for r in range(strongest.size):
                strength = _stronger(row_j[r], rule_j, strongest[r])
                by_j += strength >= rule_j[3]
                strength = _stronger(row_k[r], rule_k, strength)
                by_k += strength >= rule_k[3]
                strength = _stronger(row_m[r], rule_m, strength)
                by_m += strength >= rule_m[3]
                strongest[r] = strength = _stronger(row_o[r], rule_o, strength)
                by_o += strength >= rule_o[3]
            counts[piece, j], counts[piece, k] = by_j, by_k
            counts[piece, m], counts[piece, o] = by_m, by_o
