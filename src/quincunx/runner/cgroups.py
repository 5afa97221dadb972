"""The limits that Linux control groups put on this process: a container's, or a batch job's.

A limit may stand on the process's own group or on any above it, as Slurm's does. joblib and Dask
each read one level only, and psutil none. The files are those of the kernel's cgroup-v1 and
cgroup-v2 manuals.
"""

import contextlib
import functools
import math
import os
import re
from pathlib import Path

_PROCESS = Path("/proc/self")


def _text(path: str) -> str:
    """Empty where there is no such file: on another system, or under the other version."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def _groups(controller: str) -> list[str]:
    """The folders of this process's group and of those above it, as far up as is mounted."""
    return _folders(controller, _text(f"{_PROCESS}/cgroup"), _text(f"{_PROCESS}/mountinfo"))


@functools.lru_cache(maxsize=4)
def _folders(controller: str, groups: str, mounted: str) -> list[str]:
    places, folders = {}, list[str]()
    for line in groups.splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            places["cgroup" if controllers else "cgroup2"] = Path(path)
    mounts = r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$"
    for root, mount, kind, options in re.findall(mounts, mounted, re.M):
        if kind in places and (kind == "cgroup2" or controller in options.split(",")):
            with contextlib.suppress(ValueError):  # this mount shows another part of the tree
                place = places[kind].relative_to(_unescaped(root))
                folders += (str(_unescaped(mount) / level) for level in (place, *place.parents))
    return folders


def _first(group: str, *names: str) -> list[str]:
    """The words in whichever of these files the group has."""
    return next(filter(None, (_text(f"{group}/{name}") for name in names)), "").split()


def free_memory() -> float:
    """The bytes that can still be used, given what all the processes in each group hold."""
    free = math.inf
    for group in _groups("memory"):
        limit = _first(group, "memory.max", "memory.limit_in_bytes")
        if not limit or limit == ["max"]:
            continue
        words = _first(group, "memory.stat")
        counts = dict(zip(words[::2], map(int, words[1::2])))
        # The kernel drops cached files before it kills. Version 1 counts subgroups in "total_".
        cached = sum(
            counts.get(f"total_{name}", counts.get(name, 0))
            for name in ("active_file", "inactive_file", "slab_reclaimable")
        )
        used = sum(map(int, _first(group, "memory.current", "memory.usage_in_bytes")))
        # Version 1 also tells of a limit above the mount.
        most = min(int(limit[0]), counts.get("hierarchical_memory_limit", math.inf))
        free = min(free, most - max(0, used - cached))
    return max(0, free)


def cpu_quota() -> float:
    """The CPUs' worth of time that may be used, which need not be a whole number."""
    least = math.inf
    for group in _groups("cpu"):
        words = _first(group, "cpu.max", "cpu.cfs_quota_us") + _first(group, "cpu.cfs_period_us")
        if len(words) == 2 and words[0] not in ("max", "-1"):
            least = min(least, int(words[0]) / int(words[1]))
    return least
