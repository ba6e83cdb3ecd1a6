"""Independent random streams, all derived from the run's seed."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """The generator for one purpose, and within it for one environment or worker.

    Streams are found by name rather than spawned in turn, so adding one never shifts another.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *indices)))


def graph_seed(seed: int, purpose: str, *indices: int) -> int:
    """A seed for the graph's stateless random ops, with room to add an offset within an int64."""
    return int(stream(seed, purpose, *indices).integers(1 << 62))
