"""How much RAM this process may use."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

import psutil


def ram_limit(root: Path = Path("/")) -> tuple[int, str]:
    """The lowest limit in bytes, and whose it is."""
    limits = [(psutil.virtual_memory().total, "this machine")]
    limits += [(limit, "this container or job") for limit in _lowest_cgroup(root)]
    # Some clusters have no cgroups, and instead kill a job that they see using more.
    per_core = _number("SLURM_MEM_PER_CPU") * _number("SLURM_CPUS_ON_NODE")
    if megabytes := _number("SLURM_MEM_PER_NODE") or per_core:
        limits.append((megabytes * 2**20, "this Slurm job"))
    return min(limits)


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


@functools.cache
def _lowest_cgroup(root: Path) -> list[int]:
    return sorted(_cgroup_limits(root))[:1]


def _cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's cgroup and of those above it, in versions 1 and 2."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        group = Path(name.lstrip("/"))
        file = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # Hidden from a container, or "max".
                yield int((root / "sys/fs/cgroup" / controllers / folder / file).read_text())
