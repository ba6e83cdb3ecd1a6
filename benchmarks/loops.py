"""Timing graphrl's training loop by itself, without a run folder."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from graphrl.config.layers import Layer
from graphrl.core import backend
from graphrl.training.plan import make_plan
from graphrl.training.resolve import resolve


@contextlib.contextmanager
def started(**settings: Any) -> Iterator[Any]:
    backend.prepare()
    with contextlib.closing(make_plan(resolve([Layer("benchmark", settings)])).build_loop()) as loop:
        loop.horizon = 1e18  # As in a run that logs seldom.
        yield loop


def rate(loop: Any, seconds: float) -> float:
    start, steps = time.perf_counter(), loop.steps
    while time.perf_counter() - start < seconds:
        loop.advance()
    return (loop.steps - steps) / (time.perf_counter() - start)


def spread(rates: list[float]) -> str:
    return f"{statistics.median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"
