"""Thread options that let a native batch spread each step over all cores at once."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def without_preemption() -> Iterator[None]:
    """Start threads under SCHED_BATCH, so that they do not preempt the thread that wakes them.

    Otherwise the first worker to be woken for a step runs before the others have been handed their work.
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
    """Return the thread arguments for ALE and EnvPool. Threads are pinned to cores only if every core gets one."""
    threads = min(count, cores)
    return {"num_threads": threads, "thread_affinity_offset": 0 if threads == os.cpu_count() else -1}
