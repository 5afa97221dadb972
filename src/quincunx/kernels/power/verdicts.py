"""Whole permutation tests of a set of studies, each of which stops once its verdict is settled.

One arrangement serves all the studies of a set, but each study's rows (or signs) are first shuffled
on their own. Uniform and independent arrangements are still so of shuffled rows, and so each test
has the law that it has alone. Studies that have stopped give up their lanes.

In single precision, a score within rounding of the observed one may or may not be extreme. A study
whose verdict hangs on such scores stays `OPEN`, to meet the same arrangements in double precision.
"""

from typing import NamedTuple

import numpy as np

from quincunx.arrays import EPSILON, Array, Key
from quincunx.jit import simd
from quincunx.jit.compile import inline
from quincunx.jit.pointers import pointer, pointer_kernel, pointer_routine
from quincunx.kernels.power.scores import (
    ABOVE,
    AT_LEAST,
    CENTRE,
    HIGH,
    LANES,
    LOW,
    ORIGIN,
    PARTNERS_ORIGIN,
    PRODUCTS,
    ROWS,
    SIGNED,
    STUDY,
    TIES,
    Scoring,
    filled,
    get,
    observe,
    score,
)
from quincunx.kernels.random.bounded import FIELDS, fill_below_each
from quincunx.kernels.random.streams import WIDE, seed

ACCEPTS, REJECTS, OPEN = range(3)
STRETCH = 48  # arrangements between looks
_LINE = 64  # bytes


class Rule(NamedTuple):
    """A study rejects unless each tail that counts has ``enough`` of all ``total`` arrangements."""

    total: int
    enough: int
    lower: bool
    upper: bool


@inline
def _column(table: Array, height: int, lane: int) -> Array:
    """A pointer to the study in a lane, whose numbers are `LANES` apart."""
    return pointer(table, lane // LANES * height + lane % LANES)


@inline
def _copy(source: Array, column: Array, height: int) -> None:
    for i in range(0, height, LANES):
        column[i] = source[i]


@pointer_routine
def _place(form: int, first: Array, second: Array, study: int, column: Array) -> None:
    """Each variable is taken about its first value, unless signs matter, before it is rounded."""
    picked, others, rows = first.shape[1], second.shape[1], pointer(column, ROWS)
    x, y = pointer(first, study * picked), pointer(second, study * others)
    origin = column[ORIGIN] = 0.0 if form == SIGNED else x[0]
    for i in range(picked):
        rows[i * LANES] = x[i] - origin
    origin = column[PARTNERS_ORIGIN] = y[0] if form == PRODUCTS else origin
    for i in range(others):
        rows[(picked + i) * LANES] = y[i] - origin


@pointer_routine
def _relabel(form: int, draws: Array, n: int, column: Array) -> None:
    """Give a study's rows random signs, or shuffle them by Fisher and Yates's method."""
    rows, flipped = pointer(column, ROWS), 0.0
    if form == SIGNED:
        for i in range(n):
            change = np.float64(rows[i * LANES]) * draws[i]
            rows[i * LANES], flipped = rows[i * LANES] - 2 * change, flipped + change
        column[CENTRE] -= flipped
    else:
        for i in range(n):
            here, there = i * LANES, (i + np.int64(draws[i])) * LANES
            rows[here], rows[there] = rows[there], rows[here]


@pointer_routine
def _pick(form: int, draws: Array, order: Array, picks: Array, picked: int) -> None:
    """A stretch of random arrangements. Shuffling the start of any order gives a uniform one."""
    for r in range(STRETCH):
        own, drawn = pointer(picks, r * (picked + 1)), pointer(draws, r * picked)
        size = np.int64(0 if form == SIGNED else picked)
        if form == SIGNED:
            for i in range(picked):
                own[size] = i * LANES
                size += np.int64(drawn[i])
        else:
            for i in range(picked):
                there = i + np.int64(drawn[i])
                row = order[there]
                order[there] = order[i]
                order[i] = own[i] = row
        own[picked] = size


@pointer_routine
def _count(scores: Array, count: int, block: Array) -> None:
    at_least, above, zeros = get(block, AT_LEAST), get(block, ABOVE), filled(block, 0.0)
    for r in range(0, count * LANES, LANES):
        at_least = at_least + simd.select(get(scores, r) >= get(block, LOW), 1.0, zeros)
        above = above + simd.select(get(scores, r) > get(block, HIGH), 1.0, zeros)
    simd.store(block, AT_LEAST, at_least)
    simd.store(block, ABOVE, above)


@inline
def _extreme(rule: Rule, lower: int, upper: int) -> int:
    return lower if not rule.upper or (rule.lower and lower < upper) else upper


@pointer_routine
def _settle(
    rule: Rule, is_last: bool, done: int, table: Array, height: int, live: int, verdicts: Array
) -> int:
    """Record the verdicts that no more arrangements can change. Gives how many studies go on."""
    left = rule.total - done
    for lane in range(live - 1, -1, -1):
        column = _column(table, height, lane)
        at_least, above = np.int64(column[AT_LEAST]), np.int64(column[ABOVE])
        most = _extreme(rule, done - above, at_least)
        least = most if is_last or column[TIES] else _extreme(rule, done - at_least, above)
        if column[LOW] <= column[HIGH]:  # neither is NaN
            if least >= rule.enough or most + left < rule.enough:
                verdicts[np.int64(column[STUDY])] = ACCEPTS if least >= rule.enough else REJECTS
            elif left:
                continue
        live -= 1
        _copy(_column(table, height, live), column, height if left else 0)
    return live


@pointer_kernel
def find_verdicts(
    start: int,
    stop: int,
    key: Key,
    first_set: int,
    width: int,
    first: Array,
    second: Array,
    how: Scoring,
    rule: Rule,
    listed: Array,
    precision: Array,
    verdicts: Array,
) -> None:
    """Settle `OPEN` verdicts in the type of ``precision``. Only undefined ones outlast doubles.

    An item is a set of ``width`` studies. Each has a row of ``first``, with the values that its
    own arrangement picks, and one of ``second``. Arrangements are random unless all are ``listed``.
    """
    form, picked, others = how.form, first.shape[1], second.shape[1]
    n, height = picked if form == PRODUCTS else picked + others, ROWS + (picked + others) * LANES
    memory = np.empty(_LINE + STRETCH * LANES + (width // LANES + 1) * height, precision.dtype)
    scores = pointer(memory, -np.int64(memory.ctypes.data) % _LINE // memory.itemsize)
    table, stream = pointer(scores, STRETCH * LANES), np.empty(WIDE, np.uint64)
    span = n + -n % FIELDS  # the bounds of the draws that shuffle a study, and of those that pick
    of_rows, of_picks = np.empty(span, np.uint32), np.empty(STRETCH * picked, np.uint32)
    for i in range(span):
        of_rows[i] = 2 if form == SIGNED else (n - i if i < n else 1)
    for i in range(of_picks.size):
        of_picks[i] = of_rows[i % picked]
    draws = np.empty(LANES * span + of_picks.size, np.uint32)
    room = np.empty((STRETCH + 1) * (picked + 1) + n, np.uint32)
    unmoved, order = pointer(room, 0), pointer(room, picked + 1)
    picks = pointer(order, n)
    for i in range(picked + 1):
        unmoved[i] = i * LANES if i < picked else picked
    for item in range(start, stop):
        low, live, ready = item * width, np.int64(0), np.int64(0)
        own = pointer(verdicts, low)
        size = width if low + width < len(first) else len(first) - low
        seed(stream, key, first_set + item)
        for study in range(size):
            # Every study takes its draws, so that both precisions meet the same ones.
            fill_below_each(stream, of_rows, draws[(live - ready) * span :])
            if own[study] == OPEN:
                column, live = _column(table, height, live), live + 1
                _place(form, first, second, low + study, column)
                column[STUDY], column[AT_LEAST], column[ABOVE] = study, 0.0, 0.0
            if live - ready == LANES or (study == size - 1 and live > ready):
                block = _column(table, height, ready)
                for lane in range(live - ready, LANES):  # stray bits could be slow subnormals
                    _copy(block, pointer(block, lane), height)
                observe(how, block, n, unmoved, picked, scores)
                for lane in range(live - ready):
                    _relabel(form, pointer(draws, lane * span), n, pointer(block, lane))
                ready = live
        for i in range(n):
            order[i] = i * LANES
        done, is_last = np.int64(0), how.epsilon == EPSILON
        while live:
            count = STRETCH if done + STRETCH < rule.total else rule.total - done
            arranged = pointer(listed, done * (picked + 1)) if listed.size else picks
            if not listed.size:
                fill_below_each(stream, of_picks, draws)
                _pick(form, pointer(draws, 0), order, picks, picked)
            for lane in range(0, live, LANES):
                block = _column(table, height, lane)
                score(how, block, arranged, picked, count, scores)
                _count(scores, count, block)
            done += count
            live = _settle(rule, is_last, done, table, height, live, own)
    memory[0] = room[0]  # pointers do not keep their arrays alive
