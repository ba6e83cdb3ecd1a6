"""Independent random streams, all derived from the run's seed."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """Return the generator for one purpose, and with `indices` for one environment or worker.

    Streams are keyed by name instead of spawned in order, so adding one never changes another.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *indices)))


def graph_seed(seed: int, purpose: str, *indices: int) -> int:
    """Return a seed for the graph's stateless random ops. It leaves room to add an offset within an int64."""
    return int(stream(seed, purpose, *indices).integers(1 << 62))
