"""The speed benchmark's workloads. Both sides read their settings from here, under graphrl's names."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Workload:
    algo: str
    env: str
    settings: dict[str, Any]
    warm_up: int  # Steps before the clock starts: they take in start-up and compiling.
    steps: int


_ACTOR_CRITIC = {"hidden_sizes": [256, 256], "batch_size": 256, "learning_starts": 256, "buffer_size": 1_000_000}

WORKLOADS = {
    "sac-step": Workload("sac", "HalfCheetah-v5", _ACTOR_CRITIC | {"train_freq": 1, "gradient_steps": 1}, 512, 1536),
}
