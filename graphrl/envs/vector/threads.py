"""Starting a native batch's threads so that each step is shared out among the cores at once."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def without_preemption() -> Iterator[None]:
    """Threads that are started inside do not push their waker off its core.

    Otherwise the first one to be woken for a step runs before the others have been handed theirs.
    """
    if not hasattr(os, "SCHED_BATCH") or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    with contextlib.suppress(OSError):  # A sandbox may forbid it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def thread_options(count: int, cores: int) -> dict[str, int]:
    """ALE's and EnvPool's arguments for a batch of `count`. Threads are pinned only if every core gets one."""
    threads = min(count, cores)
    return {"num_threads": threads, "thread_affinity_offset": 0 if threads == os.cpu_count() else -1}
