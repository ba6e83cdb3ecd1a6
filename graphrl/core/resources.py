"""How much memory and how many cores this process may take."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from graphrl.core.errors import InputError, byte_size

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def available_bytes() -> int:
    """The machine's free memory, or where that is lower, what the limits of a container or a cluster's job leave."""
    held = psutil.Process().memory_info().rss
    return min([int(psutil.virtual_memory().available), *(max(limit - held, 0) for limit in _limits())])


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require(needed: int, what: str, cure: str) -> None:
    if needed > (available := available_bytes()):
        raise InputError(f"{what} needs {byte_size(needed)}, and {byte_size(available)} of memory is free. {cure}")


def _limits() -> Iterator[int]:
    """Of this process's group and of each one above it, in both versions of cgroups."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root, name = (CGROUPS / "memory", "memory.limit_in_bytes") if controllers else (CGROUPS, "memory.max")
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with contextlib.suppress(OSError, ValueError):  # No such group here, or its limit is "max".
                yield int((root / folder / name).read_text())
