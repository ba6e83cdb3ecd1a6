"""The memory and the CPU cores that this process may use."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from graphrl.core.errors import InputError, format_bytes

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def available_bytes() -> int:
    """Return the free memory, capped by what the cgroup limits of a container or a cluster job leave."""
    used = psutil.Process().memory_info().rss
    return min([int(psutil.virtual_memory().available), *(max(limit - used, 0) for limit in _cgroup_limits())])


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_memory(needed: int, what: str, cure: str) -> None:
    if needed > (available := available_bytes()):
        raise InputError(
            f"{what} needs {format_bytes(needed)}, and {format_bytes(available)} of memory is free. {cure}"
        )


def _cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's cgroup and its ancestors, under cgroups v1 or v2."""
    if not OWN_CGROUPS.exists():
        return
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, name = (CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (CGROUPS, "memory.max")
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with contextlib.suppress(OSError, ValueError):  # No such group here, or its limit is "max".
                yield int((root / folder / name).read_text())
