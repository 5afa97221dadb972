"""The design of each kind of permutation, for one data set or a batch of them."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import compact, cross, sort_by
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Panel, Samples, end_to_end, owners_in
from quincunx.kernels.permutation.designs import KEEPS_ROWS, MOVABLE
from quincunx.resampling.permutation.design import Design
from quincunx.runner import require_memory

_BYTES_PER_CELL = 48  # the table of sizes, with the copies that counting arrangements makes
_MOST_REMEMBERED_ROWS = 2**12


def require_room_for(strata: int, groups: int) -> None:
    require_memory(
        _BYTES_PER_CELL * strata * groups,
        f"shuffling {groups:,} groups within {strata:,} strata",
        "use fewer groups or strata",
    )


def _owners(panels: Sequence[Panel]) -> Array | None:
    return None if panels[0].offsets is None else owners_in(panels)


def _within_sets(owners: Array, codes: Array | None) -> tuple[Array, Offsets]:
    """Codes that no two data sets share, and those of each set."""
    codes = owners if codes is None else cross(owners, codes)
    return codes, Offsets.of_nested(owners, codes)


@functools.lru_cache(maxsize=64)
def _of_one_stratum(lengths: tuple[int, ...], used: int, ordered: bool) -> Design:
    """A design of rows, with no variables yet. A simulation asks for the same one many times."""
    ends = [0, *itertools.accumulate(lengths)]
    places = tuple(map(np.arange, ends[:used], ends[1:]))
    return Design((), np.array([lengths]), places, None, ordered)


def _assemble(
    groups: Sequence[Sequence[Array]],
    owners: Array | None,
    strata: Array | None,
    cluster: Array | None,
    used: int,
    ordered: bool = False,
) -> Design:
    """A design from each group's variables, and labels for all their rows laid end to end."""
    lengths = [group[0].shape[-1] for group in groups]
    pool = [np.concatenate(variable, -1) for variable in zip(*groups)]
    offsets = None
    if owners is not None:
        strata, offsets = _within_sets(owners, strata)
    elif strata is not None:
        strata = compact(strata)
    elif cluster is None:
        is_small = sum(lengths) <= _MOST_REMEMBERED_ROWS
        blank = _of_one_stratum if is_small else _of_one_stratum.__wrapped__
        return blank(tuple(lengths), used, ordered).with_variables(pool, len(pool))
    cell = np.repeat(np.arange(len(groups)), lengths)
    if strata is not None:
        cell += strata * len(groups)
    cells = (int(cell.max()) // len(groups) + 1) * len(groups)
    require_room_for(cells // len(groups), len(groups))
    if cluster is None:
        order, bounds = sort_by(compact(cell))[0], None
        unit = np.empty_like(order)
        unit[order] = np.arange(order.size)
        units, cell_of_unit = np.split(unit, np.cumsum(lengths[:-1], dtype=int)), cell
    else:
        order, bounds = sort_by(cross(cell, cluster))
        cell_of_unit = cell[order[bounds[:-1]]]
        units = [np.flatnonzero(cell_of_unit % len(groups) == g) for g in range(len(groups))]
    sizes = np.bincount(cell_of_unit, minlength=cells).reshape(-1, len(groups))
    pool = [np.take(variable, order, axis=-1) for variable in pool]
    return Design(tuple(pool), sizes, tuple(units[:used]), bounds, ordered, offsets=offsets)


def regrouping(panels: Sequence[Panel]) -> Design:
    """`independent`, without its checks."""
    strata = None if panels[0].strata is None else end_to_end([p.strata for p in panels])
    cluster = None if panels[0].cluster is None else end_to_end([p.cluster for p in panels])
    return _assemble([p.samples for p in panels], _owners(panels), strata, cluster, len(panels))


def _splits_clusters(design: Design, panels: Sequence[Panel]) -> Any:
    """For each data set, whether some cluster has rows in more than one group."""
    if (cluster := end_to_end([p.cluster for p in panels])) is None:
        return False
    strata = end_to_end([p.strata for p in panels])
    nested = cluster if strata is None else cross(strata, cluster)
    return _within_sets(owners_in(panels), nested)[1].sizes < design.unit_sets.sizes


def independent(panels: Sequence[Panel], shared_labels: bool) -> Design:
    """Units change groups within their stratum."""
    design = regrouping(panels)
    if shared_labels and design.bounds is not None and _splits_clusters(design, panels).any():
        raise ValueError(
            "a cluster moves between groups whole, but some clusters have rows in more than "
            "one group; give each cluster its own label (or each sample a tuple's own "
            "labels), or use strata to permute within them"
        )
    if not design.shared_traits & MOVABLE:
        raise ValueError("no stratum holds more than one group, so nothing can be permuted")
    return design


def interleaved(arrays: Sequence[Array]) -> Array:
    """The first row of each, then the second of each, and so on."""
    joined = np.empty((*arrays[0].shape, len(arrays)), np.result_type(*arrays))
    for place, array in enumerate(arrays):
        joined[..., place] = array
    return joined.reshape(*arrays[0].shape[:-1], -1)


def exchanges(groups: Sequence[Sequence[Array]], panel: Panel, used: int) -> Design:
    """Each row's values, or each cluster's together, change samples."""
    n, count = panel.size, len(groups)
    if panel.cluster is not None:
        labels = np.tile(panel.cluster, count)
        return _assemble(groups, _owners([panel] * count), labels, labels, used)
    pool = tuple(map(interleaved, zip(*groups)))
    places = tuple([np.arange(g, n * count, count) for g in range(used)])
    return Design(pool, np.ones((n, count), np.int64), places, offsets=panel.offsets)


def ordering(panel: Panel, is_checked: bool = True) -> Design:
    """Units change places within their stratum. Its pool has all the samples."""
    one = _assemble([panel.samples], _owners([panel]), panel.strata, panel.cluster, 1, ordered=True)
    if is_checked and not one.keeps_rows:
        raise ValueError(
            "clusters can be re-paired whole only if they have equal sizes within each stratum; "
            "test the clusters' means instead"
        )
    return one


def _set_by_set(sets: Offsets, copies: int) -> Any:
    """The order that brings together each data set's part of copies that lie end to end."""
    return slice(None) if sets.count == 1 else sort_by(np.tile(sets.owners(), copies))[0]


def pairings(panel: Panel, keep_last: bool) -> Design:
    """Each sample is shuffled on its own, within strata."""
    one, moved = ordering(panel), len(panel.samples) - keep_last
    fixed, bounds = tuple(one.samples()[moved:]), one.bounds
    if moved == 1:
        one.pool, one.fixed = one.pool[:1], fixed
        return one
    units = _set_by_set(one.unit_sets, moved)
    places = [one.places[0] + index * one.count for index in range(moved)]
    if one.n_sets > 1:
        places = list(np.argsort(units)[places])
    if bounds is not None:
        bounds = Offsets.of_sizes(np.tile(np.diff(bounds), moved)[units]).edges
    return Design(
        pool=(np.concatenate(one.pool[:moved], axis=-1)[..., _set_by_set(one.row_sets, moved)],),
        sizes=np.concatenate([one.sizes] * moved)[_set_by_set(one.strata_sets, moved)],
        places=tuple(places),
        bounds=bounds,
        ordered=True,
        fixed=fixed,
        offsets=one.offsets and Offsets(moved * one.offsets.edges),
    )


def dealing(panel: Panel) -> Design:
    """The rows are dealt among the shuffled values that their stratum holds, as among groups.

    Its variable is the number of each row.
    """
    assert panel.shuffled is not None
    strata, offsets = _within_sets(panel.sets.owners(), panel.strata)
    order, starts = sort_by(cross(strata, panel.shuffled))
    stratum = strata[order[starts[:-1]]]
    group = np.arange(stratum.size) - np.searchsorted(stratum, stratum)
    require_room_for(int(stratum[-1]) + 1, int(group.max()) + 1)
    sizes = np.zeros((stratum[-1] + 1, group.max() + 1), np.int64)
    sizes[stratum, group] = np.diff(starts)
    return Design((order,), sizes, (np.arange(order.size),), offsets=panel.offsets and offsets)


def require_varied(design: Design) -> Design:
    if not design.shared_traits & MOVABLE:
        raise ValueError("what is shuffled varies within no stratum, so nothing can be permuted")
    return design


def of_whole_samples(samples: Samples, kind: str) -> Design:
    """The design in which each resample is built, as for a function of unknown form."""
    if kind == "independent":
        return independent(samples.panels, samples.shared_labels)
    (panel,) = samples.panels
    if kind == "pairings":
        return pairings(panel, keep_last=False)
    forms = panel.samples if samples.paired else (panel.samples[0], -panel.samples[0])
    return exchanges([(form,) for form in forms], panel, used=len(panel.samples))


def surveyed(batch: Samples, kind: str) -> tuple[Design, Array]:
    """A design of blank data with the batch's traits, and which data sets it refuses."""
    panels = [replace(p, samples=(np.empty(p.size, bool),)) for p in batch.panels]
    if kind == "pairings":
        design = ordering(panels[0], is_checked=False)
        return design, design.traits & KEEPS_ROWS == 0
    if kind == "samples":
        forms = [panels[0].samples] * max(2, len(batch.arrays))
        return exchanges(forms, panels[0], used=1), np.zeros(batch.batch_shape, bool)
    design = dealing(panels[0]) if kind == "shuffle" else regrouping(panels)
    is_split = batch.shared_labels and _splits_clusters(design, panels)
    return design, is_split | (design.traits & MOVABLE == 0)
