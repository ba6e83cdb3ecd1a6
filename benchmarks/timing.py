"""Helpers that time graphrl's training loop by itself, without a run folder."""

import contextlib
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any


@contextlib.contextmanager
def training_loop(**settings: Any) -> Iterator[Any]:
    # Imported here, so that scripts can use `summary` in a peer's environment, which lacks graphrl's dependencies.
    from graphrl.config.layers import Layer
    from graphrl.core import backend
    from graphrl.training.plan import make_plan
    from graphrl.training.resolve import resolve

    backend.prepare()
    with contextlib.closing(make_plan(resolve([Layer("benchmark", settings)])).build_loop()) as loop:
        loop.next_event_step = 1e18  # The loop never has to stop for a log row or a checkpoint.
        yield loop


def steps_per_second(loop: Any, *, seconds: float = 0, steps: int = 0) -> float:
    """Train for at least this many seconds and steps, and return the speed."""
    start, first_step = time.perf_counter(), loop.steps
    while loop.steps < first_step + steps or time.perf_counter() < start + seconds:
        loop.advance()
    return (loop.steps - first_step) / (time.perf_counter() - start)


def summary(values: Sequence[float]) -> str:
    """Format measurements as their median and range."""
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"
