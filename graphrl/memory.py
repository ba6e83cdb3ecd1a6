"""How much memory this process may still take."""

from pathlib import Path

import psutil


def available_bytes() -> int:
    """The machine's free memory, or the container's limit where that is lower."""
    available = int(psutil.virtual_memory().available)
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            available = min(available, int(Path(limit).read_text()))
        except (OSError, ValueError):  # No such group, or its limit is "max".
            continue
    return available
