"""Helpers that time graphrl's training loop by itself, without a run folder."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np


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


def floors(loop: Any, warm_up: int, steps: int) -> tuple[Callable[[], float], Callable[[], float]]:
    """Return functions that time the parts of `steps` steps: the environments with random actions, and the updates."""
    from graphrl.data.exploration import uniform_actions

    envs, learner, rng = loop.collector.envs, loop.learner, np.random.default_rng(0)
    loop.next_event_step = 0  # No update then runs in the background, so that all of them can be recorded.
    steps_per_second(loop, steps=warm_up)
    with mock.patch.object(learner, "update", wraps=learner.update) as update:
        steps_per_second(loop, steps=steps)
    actions = [uniform_actions(envs.specs.action, envs.count, rng, None) for _ in range(steps // envs.count)]

    def environments() -> float:
        start = time.perf_counter()
        for action in actions:
            envs.step(action)
        return time.perf_counter() - start

    def updates() -> float:
        start = time.perf_counter()
        for call in update.call_args_list:
            learner.update(*call.args)
        learner.collect_stats()  # This waits for a GPU to finish.
        return time.perf_counter() - start

    return environments, updates


def summary(values: Sequence[float]) -> str:
    """Format measurements as their median and range."""
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"
